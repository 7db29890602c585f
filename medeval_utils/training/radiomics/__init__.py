"""102 two-dimensional radiomic features of boxes in 8-bit images, as PyRadiomics 3 defines them.

Grey levels are bins 25 wide, counted from 1 at the box's darkest bin. Directional features are
means over four directions. `counts` reduces each box's pixels to small tables, and `formulas` then
works on all the boxes at once.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medeval_utils.training.radiomics import counts, formulas

BLOCK = 64  # boxes at a time


def _regions(pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    _, height, width = pixels.shape
    size = np.array([width, height])
    corners, sizes = np.hsplit(boxes, 2)
    near = np.rint(corners).clip(0, size - 1).astype(int)
    far = np.rint(corners + sizes).clip(near + 1, size).astype(int)
    return [
        image[top:bottom, left:right]
        for image, (left, top), (right, bottom) in zip(pixels, near, far, strict=True)
    ]


def _features(regions: list[np.ndarray]) -> formulas.Features:
    heights, widths = np.array([region.shape for region in regions], float).T
    longest = int(max(heights.max(), widths.max()))
    grids = [counts.bordered_levels(region) for region in regions]

    histograms = np.array([np.bincount(region.ravel(), minlength=256) for region in regions])
    pairs_and_runs = [counts.pairs_and_runs(grid, longest) for grid in grids]
    pairs, runs = map(np.array, zip(*pairs_and_runs, strict=True))
    neighbourhoods = [counts.neighbourhoods(grid) for grid in grids]
    dependences, differences = map(np.array, zip(*neighbourhoods, strict=True))
    zones, zone_sizes = counts.zones(grids)
    level_counts = dependences.sum(-1)

    families = {
        "shape2D": formulas.shape(widths, heights),
        "firstorder": formulas.first_order(histograms, level_counts),
        "glcm": formulas.cooccurrence(pairs, level_counts),
        "gldm": formulas.dependences(dependences),
        "glrlm": formulas.runs(runs),
        "glszm": formulas.zones(zones, zone_sizes),
        "ngtdm": formulas.grey_tone_differences(level_counts, differences),
    }
    features: formulas.Features = {}
    for family, found in families.items():
        features |= {f"{family}_{name}": values for name, values in found.items()}
    return features


def radiomics(images: ArrayLike, boxes: ArrayLike) -> pd.DataFrame:
    """One row of finite features per image. `images` is uint8 (n, height, width), `boxes` (n, 4).

    Boxes are x, y, width, height in pixels. They are rounded, kept inside the image, and at least
    one pixel in size.
    """
    pixels = np.asarray(images)
    places = np.array(boxes, float)
    are_pictures = pixels.dtype == np.uint8 and pixels.ndim == 3
    are_boxes = places.shape == (len(pixels), 4) and np.isfinite(places).all()
    if not (are_pictures and are_boxes):
        raise ValueError("Give uint8 images (n, height, width), and one finite box for each.")
    regions = _regions(pixels, places)
    blocks = [_features(regions[start : start + BLOCK]) for start in range(0, len(regions), BLOCK)]
    values = np.vstack([np.column_stack(list(block.values())) for block in blocks])
    return pd.DataFrame(values, columns=list(blocks[0]))
