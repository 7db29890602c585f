"""Decode image files to 8-bit squares, once, into a memory-mapped array."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL
import pydicom
from joblib import Parallel, delayed
from PIL import Image

from medeval_utils.errors import UserError
from medeval_utils.loaders import dicom, image_files, masks
from medeval_utils.loaders.cache import cached_array, digest, modules_digest
from medeval_utils.loaders.image_files import read_pixels
from medeval_utils.loaders.masks import MARGIN, around_mask
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.progress import progress

MAX_THREADS = 32
FILES_PER_TASK = 16  # a task of one small file would cost more than its work
DECODER = (__file__, image_files.__file__, dicom.__file__, masks.__file__)


@dataclass(frozen=True)
class Images:
    pixels: np.ndarray  # uint8, (images, channels, size, size)
    digest: str  # of the files' content and the settings


class _Crop(NamedTuple):
    path: str
    mask: str | None
    margin: float


def _to_8_bits(values: np.ndarray, path: str | Path) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    values = values.astype(np.float32)
    if not np.isfinite(values).all():
        raise UserError(f"{path}: some pixels are not finite numbers")
    scale = 255 / (np.ptp(values) or 1)
    return np.rint((values - values.min()) * scale).astype(np.uint8)


def read_image(
    path: str | Path,
    size: int,
    channels: int = 1,
    mask: str | Path | None = None,
    margin: float = MARGIN,
) -> np.ndarray:
    """uint8 of shape (channels, size, size), cropped to a square around `mask` if there is one.

    `margin` is added on each side of that square, as a share of the mask's longer side. Deeper
    images are scaled from their own range, never clipped.
    """
    return as_square(read_pixels(path), path, size, channels, mask, margin)


def as_square(
    values: np.ndarray,
    path: str | Path,
    size: int,
    channels: int,
    mask: str | Path | None,
    margin: float,
) -> np.ndarray:
    """`read_image` for the `values` that were decoded from `path`."""
    if mask:
        values = around_mask(values, mask, margin)
    image = Image.fromarray(_to_8_bits(values, path))
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((size, size), Image.Resampling.BICUBIC)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def each_file[Job, Result](
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    label: str | None,
    workers: int | None = None,
) -> Iterator[Result | UserError]:
    """`work(job)` for every job, in threads and in order. A job that fails gives its error.

    Without a `label` there is no progress bar.
    """

    def attempt(job: Job) -> Result | UserError:
        try:
            return work(job)
        except UserError as error:
            return error

    def attempt_some(start: int) -> list[Result | UserError]:
        return [attempt(job) for job in jobs[start : start + FILES_PER_TASK]]

    threads = workers or min(MAX_THREADS, os.cpu_count() or 1)
    pool = Parallel(threads, backend="threading", return_as="generator")
    tasks = (delayed(attempt_some)(start) for start in range(0, len(jobs), FILES_PER_TASK))
    yield from progress(chain.from_iterable(pool(tasks)), label or "", not label, total=len(jobs))


def _content(crop: _Crop) -> str:
    try:
        if crop.mask:
            return f"{file_digest(crop.path)}+{file_digest(crop.mask)}+{crop.margin}"
        return file_digest(crop.path)
    except OSError:
        return "unreadable"  # decoding will name it, together with every other such file


def refuse_unreadable(problems: list[str]) -> None:
    if problems:
        heading = "These files cannot be used. Repair them, or leave them out:"
        raise UserError("\n  ".join([heading, *problems]))


def _decode(
    crops: list[_Crop], size: int, channels: int, workers: int | None
) -> Iterator[np.ndarray]:
    """Each image as a block of one. Every file that cannot be read is listed at the end."""

    def read(crop: _Crop) -> np.ndarray:
        return read_image(crop.path, size, channels, crop.mask, crop.margin)

    problems = []
    for crop, result in zip(crops, each_file(read, crops, "Decoding images", workers), strict=True):
        if not isinstance(result, UserError):
            yield result[None]
            continue
        problems.append(str(result))
        if crop.mask and crop.mask not in str(result) and not os.path.exists(crop.mask):
            problems.append(f"{crop.mask}: No such file or directory")
    refuse_unreadable(problems)


def load_images(
    paths: Iterable[str],
    size: int,
    channels: int = 1,
    masks: Iterable[object] | None = None,
    workers: int | None = None,
    margin: float = MARGIN,
) -> Images:
    """Decode `paths`, each cropped to its mask. A mask that is None or NaN means no crop."""
    if masks is None:
        crops = [_Crop(path, None, margin) for path in paths]
    else:
        pairs = zip(paths, masks, strict=True)
        crops = [
            _Crop(path, mask if isinstance(mask, str) else None, margin) for path, mask in pairs
        ]
    contents = list(each_file(_content, crops, "Checking images", workers))
    content = digest(contents, size, channels)
    key = digest(content, modules_digest(DECODER), PIL.__version__, pydicom.__version__)
    pixels = cached_array(key, len(crops), lambda: _decode(crops, size, channels, workers))
    return Images(pixels, content)
