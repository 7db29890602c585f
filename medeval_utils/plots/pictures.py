"""Images, with heat maps and boxes over them."""

from collections.abc import Sequence
from itertools import batched
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from medeval_utils.plots import panels
from medeval_utils.plots.panels import COLOURS, GREEN, SKY

CAPTION_LINES = 4


def _outline(ax: Axes, box: ArrayLike, label: str, colour: int, line: str) -> None:
    x, y, width, height = np.nan_to_num(np.asarray(box, float))
    outline = Rectangle((x, y), width, height, fill=False, label=label)
    outline.set(color=COLOURS[colour], linestyle=line, linewidth=2)
    ax.add_patch(outline)


def picture(
    ax: Axes,
    pixels: np.ndarray,
    title: str,
    heat: np.ndarray | None = None,
    frame: float = 1,
    true: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
) -> None:
    """An image (channels, height, width) from 0 to 255, under a map from 0 to 1 and two boxes.

    The boxes are x, y, width, height in a frame of side `frame`. Under a map, colour turns grey.
    """
    extent = (0, frame, frame, 0)
    in_colour = len(pixels) == 3 and heat is None
    shown = np.moveaxis(pixels, 0, -1) if in_colour else pixels.mean(0)
    ax.imshow(shown, cmap="gray", vmin=0, vmax=255, extent=extent)
    if heat is not None:
        ax.imshow(heat, cmap="inferno", alpha=0.6 * heat, vmin=0, vmax=1, extent=extent)
    if true is not None:
        _outline(ax, true, "true", GREEN, "-")
    if predicted is not None:
        _outline(ax, predicted, "predicted", SKY, "--")
    ax.set_title(title)
    ax.set_axis_off()


def gallery(
    title: str,
    images: Sequence[np.ndarray] | np.ndarray,
    captions: Sequence[str],
    columns: int = 6,
    heats: np.ndarray | None = None,
) -> Figure:
    """A `picture` for each image."""
    side = min(1.7, panels.SLIDE_INCHES / min(columns, len(images)))
    width = round(side / panels.CHARACTER_INCHES) - 2
    captions = [panels.fitted(text, width, CAPTION_LINES) for text in captions]
    rows = batched(captions, columns, strict=False)
    lines = fmean(max(len(text.splitlines()) for text in row) for row in rows)
    size = (side, side + lines * panels.LINE_INCHES)
    figure, axes = panels.grid(title, len(images), columns, size)
    for number, ax in enumerate(axes):
        heat = None if heats is None else heats[number]
        picture(ax, images[number], captions[number], heat)
    return figure
