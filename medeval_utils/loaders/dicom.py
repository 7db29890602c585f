"""A DICOM file's image as a viewer would show it. No header field leaves this module."""

import numpy as np
import pydicom
from pydicom import Dataset, pixels
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from medeval_utils.loaders import dicom_jpeg

TRANSFER_SYNTAXES = {  # by (is_implicit_vr, is_little_endian)
    (True, True): ImplicitVRLittleEndian,
    (False, True): ExplicitVRLittleEndian,
    (False, False): ExplicitVRBigEndian,
}
FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
TRANSFORM_MACROS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")

dicom_jpeg.register_plugin()


def read_header(path: str) -> Dataset:
    """With or without the preamble and the file meta information, which old archives omit."""
    header = pydicom.dcmread(path, defer_size="1 MB", force=True)
    if "Rows" not in header or "Columns" not in header:
        raise ValueError("it holds no PNG, JPEG, TIFF or DICOM picture")
    if "TransferSyntaxUID" not in header.file_meta:
        is_implicit, is_little_endian = map(bool, header.original_encoding)
        header.file_meta.TransferSyntaxUID = TRANSFER_SYNTAXES[is_implicit, is_little_endian]
    return header


def _get_number(header: Dataset, keyword: str, default: float) -> float:
    """A field's first value, or `default` if the field is absent or empty."""
    value = header.get(keyword)
    return default if value in (None, "") else float(np.ravel(value)[0])


def _merge_functional_groups(header: Dataset) -> None:
    """Copy an enhanced image's rescale and VOI fields to the top level of `header`."""
    for groups_keyword in FUNCTIONAL_GROUPS:
        for group in header.get(groups_keyword) or []:
            for macro_keyword in TRANSFORM_MACROS:
                for item in group.get(macro_keyword) or []:
                    header.update(item)


def _get_lut(header: Dataset, keyword: str) -> Dataset | None:
    """The first LUT of the sequence `keyword`, as 16-bit entries.

    pydicom cannot unpack one byte per entry, and it holds a VOI LUT's index in the entries' type.
    """
    lut = next(iter(header.get(keyword) or []), Dataset())
    if not lut.get("LUTDescriptor") or lut.get("LUTData") is None:
        return None
    entry_count, first_input, _ = lut.LUTDescriptor
    words = lut.LUTData
    if isinstance(words, bytes):
        is_little_endian = header.file_meta.TransferSyntaxUID.is_little_endian
        words = np.frombuffer(words, "<u2" if is_little_endian else ">u2")
    entries = np.array(words, "<u2", ndmin=1)
    if len(entries) < (entry_count or 2**16):
        entries = entries.view(np.uint8)
    unpacked = Dataset()
    unpacked.LUTDescriptor = [entry_count, first_input, 16]
    unpacked.add_new("LUTData", "US", entries.tolist())
    return unpacked


def _apply_modality_lut(values: np.ndarray, header: Dataset) -> np.ndarray:
    """Apply the Modality LUT or the rescale. An identity rescale keeps the dtype."""
    transform = Dataset()
    slope = _get_number(header, "RescaleSlope", 1) or 1
    intercept = _get_number(header, "RescaleIntercept", 0)
    if lut := _get_lut(header, "ModalityLUTSequence"):
        transform.ModalityLUTSequence = [lut]
        values = values.astype(int)
    elif (slope, intercept) != (1, 0):
        transform.RescaleSlope = slope
        transform.RescaleIntercept = intercept
    return pixels.apply_modality_lut(values, transform)


def _has_signed_voi_input(header: Dataset) -> bool:
    level_count = 2**header.BitsStored
    lowest = -level_count // 2 if header.PixelRepresentation else 0
    stored_range = np.array([lowest, lowest + level_count - 1])
    return bool(_apply_modality_lut(stored_range, header).min() < 0)


def _apply_voi_table(values: np.ndarray, lut: Dataset, is_signed: bool) -> np.ndarray:
    """Map `values` to 0..255 through a VOI LUT."""
    entry_count, first_input, bit_depth = lut.LUTDescriptor
    if is_signed and first_input >= 2**15:  # implicit VR does not record the sign, PS3.3 C.11.2.1.1
        lut.LUTDescriptor = [entry_count, first_input - 2**16, bit_depth]
    transform = Dataset()
    transform.VOILUTSequence = [lut]
    mapped = pixels.apply_voi(np.rint(values).astype(int), transform)
    used_bits = max(8, max(lut.LUTData).bit_length())  # descriptors often overstate the bit depth
    return mapped * (255 / (2**used_bits - 1))


def _get_window(header: Dataset) -> Dataset | None:
    """The first window, set up so that pydicom maps it to 0..255. None if it is empty or zero."""
    center = _get_number(header, "WindowCenter", np.nan)
    width = _get_number(header, "WindowWidth", 0)
    function = header.get("VOILUTFunction") or "LINEAR"
    if np.isnan(center) or width <= (1 if function == "LINEAR" else 0):
        return None
    window = Dataset()
    window.WindowCenter = center
    window.WindowWidth = width
    window.VOILUTFunction = function
    window.PhotometricInterpretation = "MONOCHROME2"
    window.BitsStored = 8
    window.PixelRepresentation = 0
    return window


def _apply_voi(values: np.ndarray, header: Dataset) -> np.ndarray:
    """Apply the VOI LUT or the window, giving uint8. Without either, return `values` unchanged."""
    if lut := _get_lut(header, "VOILUTSequence"):
        levels = _apply_voi_table(values, lut, _has_signed_voi_input(header))
    elif window := _get_window(header):
        levels = pixels.apply_windowing(values, window)
    else:
        return values
    return np.rint(levels).astype(np.uint8)


def _find_padding(header: Dataset, stored: np.ndarray) -> np.ndarray:
    """A mask of the pixels that hold the Pixel Padding Value, or lie in its range."""
    if header.get("PixelPaddingValue") is None:
        return np.zeros(stored.shape, bool)
    value = _get_number(header, "PixelPaddingValue", 0)
    limits = np.array([value, _get_number(header, "PixelPaddingRangeLimit", value)], int)
    if stored.dtype == np.int16:  # some writers give a signed image's padding as unsigned
        limits = limits.astype(np.int16)
    return (stored >= limits.min()) & (stored <= limits.max())


def render_image(header: Dataset) -> np.ndarray:
    """(height, width) or (height, width, 3), brighter being higher.

    A window or a VOI LUT gives uint8 display values. Padding is as dark as the darkest tissue.
    """
    stored = header.pixel_array
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(pixels.apply_color_lut(stored, header))[..., :3]
    if stored.ndim == 3:
        return stored
    _merge_functional_groups(header)
    values = _apply_modality_lut(stored, header)
    values = _apply_voi(values, header)
    is_monochrome_1 = header.PhotometricInterpretation == "MONOCHROME1"
    if is_monochrome_1 or header.get("PresentationLUTShape") == "INVERSE":
        values = 255 - values if values.dtype == np.uint8 else -values.astype(np.float32)
    padding = _find_padding(header, stored)
    if padding.any() and not padding.all():
        values = np.where(padding, values[~padding].min(), values)
    return values
