"""The check of a saved model's boxes accepts rounding, and nothing more."""

import numpy as np
import pytest

from medeval_utils.training.probe import are_boxes_close

BOXES = 16.0 * np.random.default_rng(0).integers(4, 30, (6, 8, 4))
BOXES[0, :3] = np.nan


def add_to_boxes(index, change):
    boxes = BOXES.copy()
    boxes[index] += change
    return boxes


@pytest.mark.parametrize(
    "actual",
    [
        BOXES + 1e-3,
        add_to_boxes(np.s_[1:4, :2], [16, 0, -16, 16]),
        add_to_boxes(np.s_[1, 1], 300),
    ],
    ids=["float error", "some edges by one grid cell", "one other peak"],
)
def test_rounding_is_accepted(actual):
    assert are_boxes_close(BOXES, actual)


@pytest.mark.parametrize(
    "actual",
    [
        BOXES + [2, 0, 0, 0],
        add_to_boxes(np.s_[:, 5], [32, 0, 0, 0]),
        add_to_boxes(np.s_[:, 5], np.nan),
        np.nan_to_num(BOXES),
        BOXES[:, :7],
        None,
    ],
    ids=["small shift", "one class", "boxes lost", "boxes gained", "other shape", "no boxes"],
)
def test_other_changes_are_refused(actual):
    assert not are_boxes_close(BOXES, actual)
