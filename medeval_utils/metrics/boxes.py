"""Boxes are (..., 4) arrays of x, y, width and height, continuous from the top-left corner."""

import numpy as np
from numpy.typing import ArrayLike

from medeval_utils.metrics.bootstrap import divide

THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
TOLERANCE = 1e-12


def iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union, broadcasting. An empty box, or one of NaN, gives 0."""
    first_corner, first_size = np.split(np.asarray(first, float), 2, axis=-1)
    second_corner, second_size = np.split(np.asarray(second, float), 2, axis=-1)
    top_left = np.maximum(first_corner, second_corner)
    bottom_right = np.minimum(first_corner + first_size, second_corner + second_size)
    intersection = (bottom_right - top_left).clip(0).prod(-1)
    union = first_size.prod(-1) + second_size.prod(-1) - intersection
    return np.nan_to_num(divide(intersection, union))


def is_hit(overlap: ArrayLike, threshold: ArrayLike) -> np.ndarray:
    """IoU strictly above the threshold. Rounding cannot turn an IoU of exactly T into a hit."""
    return np.asarray(overlap) > np.asarray(threshold) + TOLERANCE
