"""Lesion masks as drawing tools save them, and the crop around one."""

from pathlib import Path

import numpy as np

from medeval_utils.errors import UserError
from medeval_utils.loaders.image_files import make_upright, open_picture, read_pixels

MARGIN = 0.2  # of a mask's longer side, added on each side of the crop
MAX_LABELS = 16  # a layer with more shades than this has been blurred or compressed


def _layers(path: str | Path) -> list[np.ndarray]:
    """Where a file may keep its mask: in its opacity, a palette's indices, or its brightness."""
    brightness = np.atleast_3d(read_pixels(path)).max(2)
    layers = []
    with open_picture(path) as image:
        if image is not None and image.has_transparency_data:
            make_upright(image)
            layers.append(np.asarray(image.convert("RGBA").getchannel("A")))
        if image is not None and image.mode == "P":
            make_upright(image)
            layers.append(np.asarray(image))
    return [*layers, brightness]


def _marked(layer: np.ndarray) -> np.ndarray:
    """Every label counts as lesion. A blurred mask is cut at half its range."""
    shades = np.unique(layer).astype(float)
    if len(shades) <= MAX_LABELS and layer.dtype.kind != "f":
        return layer > shades[0]
    return layer > (shades[0] + shades[-1]) / 2


def _share_of_border(inside: np.ndarray) -> float:
    return np.concatenate([inside[0], inside[-1], inside[:, 0], inside[:, -1]]).mean()


def read_mask(path: str | Path) -> np.ndarray:
    """True inside the lesion, by the first layer that marks something other than the background."""
    for layer in _layers(path):
        inside = _marked(layer)
        if inside.any() and _share_of_border(inside) <= 0.5:
            return inside
    raise UserError(
        f"{path}: the mask is empty, or covers the image's whole border or most of it. "
        "Draw the lesion white on black"
    )


def is_mask(path: str | Path) -> bool:
    """Whether a file holds a drawn shape, and not a scan."""
    try:
        layers = _layers(path)
    except UserError:
        return False  # decoding will name it, together with every other such file
    if not any(np.ptp(layer) for layer in layers):
        return False
    brightness = layers[-1]
    _, counts = np.unique(brightness, return_counts=True)
    has_few_shades = np.sort(counts)[-4:].sum() > 0.97 * brightness.size
    if has_few_shades or brightness.dtype != np.uint8:
        return bool(has_few_shades)
    is_grey = (brightness > 25) & (brightness < 230)  # JPEG blurs a mask, but only at its edge
    return bool(brightness.max() >= 230 and is_grey.mean() < 0.02)


def around_mask(values: np.ndarray, mask_path: str | Path, margin: float = MARGIN) -> np.ndarray:
    """A square centred on the mask. Where it leaves the image, the edge's pixels are repeated."""
    inside = read_mask(mask_path)
    if inside.shape != values.shape[:2]:
        raise UserError(f"{mask_path}: the mask's size differs from its image's")
    rows = np.flatnonzero(inside.any(axis=1))
    columns = np.flatnonzero(inside.any(axis=0))
    start = np.array([rows[0], columns[0]])
    end = np.array([rows[-1], columns[-1]]) + 1
    side = round((end - start).max() * (1 + 2 * margin))
    top, left = (start + end - side) // 2
    values = values.take(top + np.arange(side), axis=0, mode="clip")
    return values.take(left + np.arange(side), axis=1, mode="clip")
