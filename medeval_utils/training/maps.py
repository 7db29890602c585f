"""From a network's features to a map, and from a map to one box."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional


def grad_cam(features: Tensor, head: Callable[[Tensor], Tensor], classes: Tensor) -> Tensor:
    """Maps (batch, k, height, width) for `classes` (batch, k), where `head(features)` is logits.

    The gradient passes through the head alone, so no backbone runs again.
    """
    with torch.enable_grad(), torch.autocast(features.device.type, enabled=False):
        features = features.detach().float().requires_grad_()
        # Images do not affect each other, so one gradient of their sum serves them all.
        summed_logits = head(features).gather(1, classes).sum(0)
        channel_weights = []
        for logit in summed_logits:
            (gradient,) = torch.autograd.grad(logit, features, retain_graph=True)
            channel_weights.append(gradient.mean((2, 3)))
        maps = torch.einsum("kbc,bchw->bkhw", torch.stack(channel_weights), features.detach())
    return maps.relu()


def enlarge(maps: Tensor | np.ndarray, size: int) -> np.ndarray:
    """Maps (n, height, width), enlarged to `size` and scaled from 0 to 1. A flat map becomes 0."""
    small = torch.as_tensor(maps).float().cpu()
    varies = small.amax((1, 2), keepdim=True) > small.amin((1, 2), keepdim=True)
    large = functional.interpolate(small[:, None], (size, size), mode="bilinear")[:, 0]
    large = large - large.amin((1, 2), keepdim=True)
    large = large / large.amax((1, 2), keepdim=True)
    return torch.where(varies, large.nan_to_num(), 0).numpy()


def region_boxes(heat: np.ndarray, threshold: float) -> np.ndarray:
    """The box around each connected region above `threshold`, in fractions of the square map.

    Boxes are x, y, width, height, and the one that holds the peak comes first.
    """
    regions, count = ndimage.label(heat > threshold)
    boxes = np.zeros((count, 4))
    for number, (rows, columns) in enumerate(ndimage.find_objects(regions)):
        width = columns.stop - columns.start
        height = rows.stop - rows.start
        boxes[number] = columns.start, rows.start, width, height
    peak_position = regions.flat[heat.argmax()] - 1  # regions count from 1
    return np.roll(boxes, -peak_position, axis=0) / len(heat)


def map_boxes(maps: Tensor | np.ndarray, threshold: float, size: int = 64) -> np.ndarray:
    """For each map, the box around the region above `threshold` of its range that holds its peak.

    Boxes are x, y, width, height in fractions of the map, in steps of 1 / `size`. A flat map gives
    NaN.
    """
    boxes = np.full((len(maps), 4), np.nan)
    for number, heat in enumerate(enlarge(maps, size)):
        candidates = region_boxes(heat, threshold)
        if len(candidates):
            boxes[number] = candidates[0]
    return boxes


def to_frame(boxes: np.ndarray, frame: float, windows: np.ndarray | None = None) -> np.ndarray:
    """Fractions of a network's input as pixels of the whole image, whose side is `frame`.

    `windows` are the crops that the network was shown.
    """
    if windows is None:
        return frame * boxes
    corners, sizes = np.hsplit(boxes, 2)
    window_corners, window_sizes = np.hsplit(windows, 2)
    return frame * np.hstack([window_corners + corners * window_sizes, sizes * window_sizes])
