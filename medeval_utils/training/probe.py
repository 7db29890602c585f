"""A saved model's outputs on fixed images, which reveal whether its code has changed."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from medeval_utils.backbones import in_float32
from medeval_utils.loaders.box_tables import FRAME
from medeval_utils.training.saved import Answer, Model, Predict, Reading

CASE_COUNT = 6
LOGIT_TOLERANCE = 0.03
GRID_CELL = FRAME / 64  # the step of a Grad-CAM box's coordinates
# Rounding breaks ties at the map's threshold, which moves a box's edge by one grid cell.
MAX_MOVED_SHARE = 1 / 3
MAX_DISPLACED_BOXES = 1  # that may move further, as when two peaks tie


def draw_probe_images(reading: Reading, count: int) -> np.ndarray:
    """Ripple patterns. Runs store their outputs on these, so the formula must never change."""
    across = np.linspace(-1, 1, reading.size)
    radius = np.hypot(across, across[:, None] - 0.3)
    pitch = 9 + 14 * np.arange(count).reshape(-1, 1, 1, 1)
    phase = np.arange(reading.channels).reshape(-1, 1, 1)
    return (128 + 60 * np.sin(pitch * radius + phase) + 40 * across).astype(np.uint8)


def run_probe(model: Model, predict: Predict, case_count: int) -> Answer:
    image_count = case_count * max(1, len(model.modalities))
    pixels = [draw_probe_images(reading, image_count) for reading in model.readings]
    with in_float32(), torch.no_grad():
        return predict(pixels, np.arange(case_count))


def record_probe(model: Model, predict: Predict) -> Model:
    """Return `model` with its scores, and any boxes, on the probe images."""
    output = run_probe(model, predict, CASE_COUNT)
    model = replace(model, probe=output.chances.tolist())
    if output.boxes is None:
        return model
    boxes = output.boxes.round(3).astype(object)
    boxes[np.isnan(output.boxes)] = None  # JSON has no NaN
    return replace(model, probe_boxes=boxes.tolist())


def are_scores_close(expected: np.ndarray, actual: np.ndarray) -> bool:
    if expected.shape != actual.shape:
        return False
    logits = logit(np.clip([expected, actual], 1e-5, 1 - 1e-5))
    return np.allclose(logits[0], logits[1], atol=LOGIT_TOLERANCE)


def are_boxes_close(expected: np.ndarray, actual: np.ndarray | None) -> bool:
    """Compare boxes (case, output, 4), allowing for rounding. NaN means no box."""
    if actual is None or expected.shape != actual.shape:
        return False
    exists = ~np.isnan(expected[..., 0]) | ~np.isnan(actual[..., 0])
    corners = np.array([expected[exists], actual[exists]])
    corners[..., 2:] += corners[..., :2]
    distances = np.abs(corners[0] - corners[1]).max(axis=-1)
    distances = np.nan_to_num(distances, nan=np.inf)
    moved_count = np.sum(distances > 0.01)
    displaced_count = np.sum(distances > GRID_CELL + 0.01)
    max_moved_count = max(1, MAX_MOVED_SHARE * len(distances))
    return bool(moved_count <= max_moved_count and displaced_count <= MAX_DISPLACED_BOXES)


def find_probe_mismatch(model: Model, predict: Predict) -> str | None:
    """Return "scores" or "boxes" if `predict` gives other ones than the run recorded."""
    output = run_probe(model, predict, len(model.probe))
    if not are_scores_close(np.array(model.probe), output.chances):
        return "scores"
    if model.probe_boxes and not are_boxes_close(np.array(model.probe_boxes, float), output.boxes):
        return "boxes"
    return None
