"""The pieces that figures are made of. No figure enters pyplot's global state."""

import io
import math
import textwrap
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from numpy.typing import ArrayLike

from medeval_utils.scoring.curves import RocCurve

# The first eight are after Okabe and Ito. Functions take a colour's position in this list.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#444444", "#D55E00", "#56B4E9", "#B8A900"]
COLOURS += ["#6A3D9A", "#8C510A", "#999999", "#004D40"]
DISTINCT_COLOURS = 8  # later ones also differ in their line and their marker
GREEN = 2
GREY = 4
RED = 5
SKY = 6
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": ":", "linewidth": 1, "zorder": 0}
BAND: dict[str, Any] = {"alpha": 0.13, "linewidth": 0}
FONT_POINTS = 9  # the smallest
DPI = 160  # at which that is 20 px, as a slide needs
SCREEN_DPI = 96
FONTS = ["DejaVu Sans", "Noto Sans CJK JP", "Hiragino Sans", "Noto Sans", "Arial Unicode MS"]
STYLE = {
    "font.size": FONT_POINTS,
    "figure.titlesize": 10.5,
    "axes.titlesize": FONT_POINTS,
    "axes.labelsize": FONT_POINTS,
    "axes.linewidth": 0.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": FONT_POINTS,
    "ytick.labelsize": FONT_POINTS,
    "legend.fontsize": FONT_POINTS,
    "legend.frameon": False,
    "text.parse_math": False,  # users' text stays text
    "svg.fonttype": "none",  # text can be edited, and a browser finds a font for any script
    "svg.hashsalt": "medeval",  # the same figure gives the same file
}
BAR_SPACING = 12  # in points of a ROC band
SLIDE_INCHES = 7.6  # a figure this wide fills a slide
LEAST_INCHES = 4.2
TITLE_INCHES = 0.4
LINE_INCHES = 0.17
CHARACTER_INCHES = 0.075
HANDLE_INCHES = 0.5
LABEL_LINES = 3


def use_style() -> None:
    installed = [name for name in FONTS if name in fontManager.get_font_names()]
    sns.set_theme(
        "notebook", "ticks", COLOURS, rc=STYLE | {"font.family": [*installed, "sans-serif"]}
    )


def _letters(text: str) -> int:
    """Its width, in which a Chinese or Japanese character counts twice."""
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def fitted(name: object, width: int = 34, most_lines: int = LABEL_LINES) -> str:
    """A name in lines of `width` letters. A very long one loses its middle."""
    text = str(name)
    width = max(2, round(width * len(text) / max(1, _letters(text))))
    lines = [line for part in text.splitlines() for line in textwrap.wrap(part, width)]
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], "…" + text[1 - width :].replace("\n", " ")]
    if text.startswith("_"):  # which would keep it out of a legend
        lines[0] = "\N{ZERO WIDTH SPACE}" + lines[0]
    return "\n".join(lines)


def _set_title(figure: Figure, title: str, **style: Any) -> None:
    """Wrap `title` to the figure's width. matplotlib's `wrap=True` parses `$...$` as mathtext."""
    text = figure.suptitle(title.replace("\n", " "), **style)
    with warnings.catch_warnings(action="ignore"):  # of missing glyphs
        width_ratio = text.get_window_extent().width / figure.bbox.width
    if width_ratio > 1:
        text.set_text(textwrap.fill(title, int(0.9 * len(title) / width_ratio)))


def grid(
    title: str, count: int = 1, columns: int = 4, size: Sequence[float] = (3, 3)
) -> tuple[Figure, list[Axes]]:
    """A titled figure with `count` axes, each of `size` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width = max(size[0] * columns, LEAST_INCHES)
    height = size[1] * rows + TITLE_INCHES
    figure = Figure((width, height), DPI, layout="constrained")
    _set_title(figure, title)
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def mark_synthetic(figure: Figure) -> None:
    _set_title(figure, f"{figure.get_suptitle()} (synthetic data)", color=COLOURS[RED])


def _saved(figure: Figure, **options: Any) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        figure.savefig(content, dpi=DPI, **options)
    figure.set_layout_engine("none")  # a second format need not work it out again
    return content.getvalue()


def png(figure: Figure) -> bytes:
    return _saved(figure, format="png")


def svg(figure: Figure) -> bytes:
    return _saved(figure, format="svg", metadata={"Date": None})


def shown(figure: Figure) -> Any:
    """As a cell's result, at its size on a screen."""
    from IPython.display import Image  # slow to import, and scoring does not need it

    width = round(SCREEN_DPI * figure.get_figwidth())
    return Image(png(figure), width=width, alt=figure.get_suptitle())


def shared_legend(figure: Figure) -> Figure:
    """One legend under all the panels. The figure grows, so that they keep their size."""
    handle_of: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        handle_of |= dict(zip(labels, handles, strict=True))
    if not handle_of:
        return figure
    lines = [line for label in handle_of for line in label.splitlines()]
    letters = max(map(_letters, lines))
    columns = max(1, int(figure.get_figwidth() / (HANDLE_INCHES + CHARACTER_INCHES * letters)))
    legend = figure.legend(
        list(handle_of.values()),
        list(handle_of),
        loc="outside lower center",
        ncols=columns,
        handlelength=1.5,
        columnspacing=1,
    )
    with warnings.catch_warnings(action="ignore"):  # of missing glyphs
        figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / DPI)
    return figure


def _line(colour: int) -> dict[str, Any]:
    return {"color": f"C{colour}", "linestyle": "-" if colour < DISTINCT_COLOURS else "--"}


def curve(
    ax: Axes, x: ArrayLike, rows: pd.DataFrame, label: str, colour: int = 0, bars: bool = False
) -> None:
    """Metrics rows as a line over `x`, with their intervals as a band or as `bars`."""
    ax.plot(x, rows.value, marker=".", label=fitted(label), **_line(colour))
    if bars:
        ax.vlines(x, rows.low, rows.high, color=f"C{colour}", linewidth=0.8)
    else:
        ax.fill_between(x, rows.low, rows.high, color=f"C{colour}", **BAND)


def roc(
    ax: Axes, found: RocCurve | None, model: str = "", colour: int = GREY, bars: bool = False
) -> None:
    """A ROC curve with its band, if it has one. The legend gives the model and its AUC.

    Bands that overlap would blur, so with `bars` each colour gets error bars at rates of its own.
    """
    if not ax.lines:
        ax.plot([0, 1], [0, 1], **GUIDE)
        ax.set(xlabel="1 - specificity", ylabel="sensitivity")
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if found is None:
        return
    label = f"{model} {found.auc:.2f}" if model else f"AUC {found.auc:.3f}"
    ax.plot(found.fpr, found.tpr, label=fitted(label), **_line(colour))
    if found.band is not None and bars:
        some = found.band.iloc[3 + colour % BAR_SPACING :: BAR_SPACING]
        ax.vlines(some.fpr, some.low, some.high, color=f"C{colour}", linewidth=0.8)
    elif found.band is not None:
        band = found.band
        ax.fill_between(band.fpr, band.low, band.high, color=f"C{colour}", **BAND)
    ax.legend(loc="lower right", handlelength=1)


def confusion(ax: Axes, counts: pd.DataFrame, title: str) -> None:
    """Counts with a row for each true class, shaded by their share of it."""
    shades = counts.div(counts.sum(axis=1).clip(1), axis=0)
    ax.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shades.iat[row, column] > 0.55 else "0.15"
        ax.text(column + 0.5, row + 0.5, f"{count:,}", color=colour, ha="center", va="center")
    positions = np.arange(len(counts)) + 0.5
    ax.set_xticks(positions, counts.columns, rotation=0 if len(counts) <= 4 else 90)
    ax.set_yticks(positions, counts.index)
    ax.set(aspect="equal", ylim=(len(counts), 0), frame_on=False)
    ax.set(
        xlabel="predicted",
        ylabel="true",
        title=f"{fitted(title, 22)}\nn = {counts.sum(axis=None):,}",
    )


def forest(
    ax: Axes,
    rows: pd.DataFrame,
    by: str,
    hue: str | None,
    label: str,
    guide: float | None = None,
    order: Sequence[str] = (),
) -> None:
    """Metrics rows as dots with intervals: a line for each `by`, and a colour for each `hue`.

    A hue that is in `order` takes the colour of its place there.
    """
    lines = list(rows[by].unique())
    groups = list(rows.groupby(hue, sort=False)) if hue else [("", rows)]
    for number, (name, part) in enumerate(groups):
        offset = 0.7 * (number - (len(groups) - 1) / 2) / len(groups)
        heights = part[by].map(lines.index).to_numpy(float) + offset
        colour = order.index(name) if name in order else number if hue else GREY
        marker = "o" if colour < DISTINCT_COLOURS else "s"
        ax.hlines(heights, part.low, part.high, color=f"C{colour}")
        ax.plot(part.value, heights, marker, color=f"C{colour}", markersize=4, label=fitted(name))
    for place in range(1, len(lines), 2):
        ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=-1)
    sizes = rows.groupby(by, sort=False).n.max()
    ax.set_yticks(range(len(lines)), [f"{fitted(line)} (n = {n:,})" for line, n in sizes.items()])
    ax.set(xlabel=label, ylim=(len(lines) - 0.5, -0.5))
    if guide is not None:
        ax.axvline(guide, **GUIDE)
