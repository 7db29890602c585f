"""Intersection over union, against hand calculations."""

import numpy as np

from medeval_utils.metrics.boxes import iou, is_hit


def test_iou_of_overlapping_empty_and_missing_boxes():
    boxes = [[0, 0, 2, 2], [0, 0, 0, 0], [np.nan] * 4]
    assert list(iou(boxes, [1, 1, 2, 2])) == [1 / 7, 0, 0]


def test_rounding_error_at_the_threshold_is_not_a_hit():
    assert not is_hit(iou([0, 0, 0.1 + 0.2, 1], [0, 0, 1, 1]), 0.3)
    assert is_hit(iou([0, 0, 0.31, 1], [0, 0, 1, 1]), 0.3)
