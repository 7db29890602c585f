"""From a PNG, JPEG, TIFF or DICOM file to its pixels, as a viewer would show them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile
from pydicom.misc import is_dicom

from medeval_utils.errors import UserError
from medeval_utils.loaders import dicom

MAX_PIXELS = 80_000_000
FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "WEBP"]
WHITE_IS_ZERO = 0


@contextmanager
def _decoding(path: str | Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the decoders raise many kinds, and each means the same to the user
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _check_shape(width: int, height: int, frames: int) -> None:
    if width * height > MAX_PIXELS:
        limit = f"{MAX_PIXELS // 10**6} million pixels"
        raise ValueError(f"{width} x {height} is more than {limit}; crop or shrink it")
    if frames > 1:
        raise ValueError(f"it has {frames} frames; export the one that shows the finding")


def _is_accessory(page: TiffImageFile, width: int, height: int) -> bool:
    """Whether a page is a smaller level, or the label, of a slide of this size."""
    is_marked_as_reduced = page.tag_v2.get(Tag.NewSubfileType, 0) & 1
    has_the_same_shape = abs(page.width * height / width - page.height) <= 2
    is_tiny = page.width * page.height < width * height / 4
    return page.width < width and (is_marked_as_reduced or has_the_same_shape or is_tiny)


def _count_pictures(image: Image.Image) -> int:
    if image.format == "MPO":  # a photograph with its previews
        return 1
    if not isinstance(image, TiffImageFile):
        return getattr(image, "n_frames", 1)
    width, height = image.size
    pictures = 0
    for page in range(image.n_frames):
        image.seek(page)
        if not _is_accessory(image, width, height):
            pictures += 1
    image.seek(0)
    return pictures


@contextmanager
def open_picture(path: str | Path) -> Iterator[Image.Image | None]:
    """The file as Pillow opens it, not yet decoded, or None if it can only be DICOM."""
    # Given a name, Pillow would map the file into memory, and then scramble a turned TIFF.
    with open(path, "rb") as file:
        try:
            image = None if is_dicom(path) else Image.open(file, formats=FORMATS)
        except UnidentifiedImageError:
            image = None
        yield image


def make_upright(image: Image.Image) -> None:
    """Decode the image's one picture, and turn it as its EXIF orientation says."""
    _check_shape(*image.size, _count_pictures(image))
    ImageOps.exif_transpose(image, in_place=True)


def _is_white_at_zero(image: Image.Image) -> bool:
    if not isinstance(image, TiffImageFile):
        return False
    return image.tag_v2.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO


def _pixels_of(image: Image.Image) -> np.ndarray:
    is_deep_grey = image.mode.startswith(("I", "F"))
    has_16_bit_samples = re.search(";16[BLN]", str(getattr(image, "tile", "")))
    make_upright(image)
    if is_deep_grey and _is_white_at_zero(image):  # Pillow inverts only up to 8 bits
        return -np.asarray(image, np.float32)
    if is_deep_grey:
        return np.asarray(image)
    values = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    if has_16_bit_samples and values.max() < 128:  # Pillow keeps only each sample's upper byte
        raise ValueError(
            "its 16-bit colour leaves the upper bits unused; save it as 16-bit grey or 8-bit colour"
        )
    return values


def read_pixels(path: str | Path) -> np.ndarray:
    """(height, width) or (height, width, 3) at the file's own depth, brighter being higher.

    Alpha is ignored.
    """
    with _decoding(path), open_picture(path) as image:
        if image is not None:
            return _pixels_of(image)
        header = dicom.read_header(str(path))
        _check_shape(header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
        return dicom.render_image(header)
