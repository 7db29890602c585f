"""Whole figures of estimates, for the notebooks and for the report of `medeval score`.

A function gives None where there is nothing to draw.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from medeval_utils.plots import panels
from medeval_utils.scoring.claims import format_score_name
from medeval_utils.scoring.curves import Curves, RocCurve
from medeval_utils.scoring.rows import select_rows

MOST_WITH_BARS = 6  # the error bars of more curves would hide them
NAMES_IN_A_COLUMN = 6


def _axes_for(curves: Curves, title: str) -> tuple[Figure, list[Axes]]:
    size = (5, 4) if len(curves) == 1 else (2.5, 2.6)
    figure, axes = panels.grid(title, len(curves), 4 if len(curves) in (4, 7, 8) else 3, size)
    for ax, question in zip(axes, curves, strict=True):
        ax.set_title(panels.fitted(question, 28))
    return figure, axes


def _with_colours[Curve](
    by_model: dict[str, Curve], only: Collection[str] | None
) -> Iterator[tuple[str, Curve, int]]:
    """A model keeps its colour when others are left out."""
    for colour, (model, curve) in enumerate(by_model.items()):
        if only is None or model in only:
            yield model, curve, colour


def roc(
    curves: Curves[RocCurve],
    title: str = "ROC curves with 95% intervals",
    only: Collection[str] | None = None,
) -> Figure | None:
    """A panel per question, and a curve for each model, or for `only` some."""
    if not curves:
        return None
    if max(map(len, curves.values())) > MOST_WITH_BARS and not only:
        title = title.removesuffix(" with 95% intervals")
    figure, axes = _axes_for(curves, f"{title}; the numbers are AUCs")
    for ax, by_model in zip(axes, curves.values(), strict=True):
        entries = _with_colours(by_model, only)
        drawn = [(model, curve, colour) for model, curve, colour in entries if curve is not None]
        panels.roc(ax, None)
        for model, curve, colour in drawn:
            plain = replace(curve, band=None) if len(drawn) > MOST_WITH_BARS else curve
            panels.roc(ax, plain, model, colour, bars=len(by_model) > 1)
            ax.lines[-1].set_label(panels.fitted(model))
        ax.legend(
            ax.lines[1:],
            [f"{curve.auc:.2f}" for _, curve, _ in drawn],
            loc="lower right",
            ncols=1 if len(drawn) <= NAMES_IN_A_COLUMN else 2,
            handlelength=0.8,
            handletextpad=0.3,
            labelspacing=0.1,
            columnspacing=0.5,
            borderaxespad=0.1,
            frameon=True,
            edgecolor="none",
        )
    return panels.shared_legend(figure)


def calibration(
    curves: Curves[pd.DataFrame],
    title: str = "Calibration, with 95% intervals",
    only: Collection[str] | None = None,
) -> Figure | None:
    """The observed rate against the predicted, for each model or for `only` some."""
    if not curves:
        return None
    figure, axes = _axes_for(curves, title)
    for ax, by_model in zip(axes, curves.values(), strict=True):
        ax.axline((0, 0), slope=1, label="perfect", **panels.GUIDE)
        ax.set(xlabel="predicted probability", ylabel="observed rate")
        for model, bins, colour in _with_colours(by_model, only):
            if bins is not None:
                panels.curve(ax, bins.predicted, bins, model, colour, bars=len(by_model) > 1)
    return panels.shared_legend(figure)


def confusions(
    counts_by_model: dict[str, pd.DataFrame], title: str = "Confusion matrices"
) -> Figure | None:
    """One matrix per model."""
    count = len(counts_by_model)
    if not count:
        return None
    side = max(2.3, 0.9 + 0.35 * len(next(iter(counts_by_model.values()))))
    figure, axes = panels.grid(title, count, 3 if count in (5, 6) else 4, (side, side + 0.2))
    for ax, (model, counts) in zip(axes, counts_by_model.items(), strict=True):
        panels.confusion(ax, counts, model)
    return figure


def operating_point(
    counts: pd.DataFrame, curve: RocCurve | None, threshold: float, model: str = ""
) -> Figure:
    """A threshold's point on the ROC curve, beside its confusion matrix `counts`."""
    title = f"Calling a score of {threshold:.2f} or more {counts.columns[1]}"
    figure, (roc_ax, matrix_ax) = panels.grid(title, 2, size=(3.8, 3.3))
    fpr, tpr = counts.iloc[:, 1] / counts.sum(axis=1).clip(1)
    panels.roc(roc_ax, curve)
    roc_ax.set_title(panels.fitted(model))
    roc_ax.plot(fpr, tpr, "o", color=f"C{panels.RED}", markersize=9)
    panels.confusion(matrix_ax, counts, f"sensitivity {tpr:.2f}\nspecificity {1 - fpr:.2f}")
    return figure


def iou_curves(metrics: pd.DataFrame) -> Figure:
    """Boxes found against T in one experiment and split: pooled, as a mean, and for each class."""
    rows = select_rows(metrics, metric="iou_accuracy", split=...)
    summaries = {"all": "pooled", "mean": "mean of classes"}
    titles = {name: summaries.get(name, name) for name in rows["class"].unique()}
    title = "Boxes found against the IoU threshold T, with 95% bands"
    size = (3.8, 3) if len(titles) <= 2 else (2.3, 2.1)
    figure, axes = panels.grid(title, len(titles), size=size)
    for ax, name in zip(axes, titles, strict=True):
        own = rows[rows["class"] == name]
        for colour, (model, line) in enumerate(own.groupby("model", sort=False)):
            panels.curve(ax, line.threshold, line, model, colour)
        ax.set_title(panels.fitted(f"{titles[name]}, n = {own.n.max():,}", 26))
        ax.set(xlabel="T", ylabel="share with IoU > T", ylim=(0, 1.02))
    return panels.shared_legend(figure)


def _lines_of(labels: pd.Series) -> int:
    return max(len(panels.fitted(label).splitlines()) for label in labels.unique())


def forest(
    title: str,
    rows: pd.DataFrame,
    by: str,
    hue: str,
    label: str,
    guide: float | None = None,
    order: Sequence[str] = (),
) -> Figure:
    """`panels.forest` as a figure of its own."""
    step = max(0.1 + panels.LINE_INCHES * _lines_of(rows[by]), 0.09 * rows[hue].nunique())
    step = max(step, min(0.5, 2.4 / rows[by].nunique()))  # a few lines get more room
    size = (panels.SLIDE_INCHES, 0.6 + step * rows[by].nunique())
    figure, (ax,) = panels.grid(f"{title}, with 95% intervals", size=size)
    panels.forest(ax, rows, by, hue, label, guide, order)
    return panels.shared_legend(figure)


def headline(ax: Axes, measure: str, figures: pd.DataFrame) -> None:
    """A run's few main figures, each under its `label`. The bars are 95% intervals."""
    figures = figures.astype(dict.fromkeys(["value", "low", "high"], float))
    for place, row in enumerate(figures.itertuples()):
        colour = f"C{place}"
        ax.hlines(place, row.low, row.high, color=colour, linewidth=2.5)
        ax.plot(row.value, place, "o", color=colour, markersize=7)
        label = f"{panels.fitted(row.label, 40)}: {row.value:.3f}"
        ax.text(0.01, place - 0.2, label, transform=ax.get_yaxis_transform(), va="bottom")
    ax.set(xlabel=f"{measure}, n = {figures.n.max():,}", ylim=(len(figures) - 0.6, -0.8), yticks=[])
    ax.spines.left.set_visible(False)
    ax.locator_params("x", nbins=5)


def subgroups(metrics: pd.DataFrame, metric: str, name: str, split: str = "test") -> Figure | None:
    """One `metric` of the class `name`, for each subgroup and model of one experiment."""
    rows = select_rows(metrics, name, metric=metric, subgroup=..., split=split)
    if rows.empty:
        return None
    experiment = rows.experiment.iloc[0]
    title = f"Subgroups of the {split} cases"
    if experiment != "test":
        title += f" of {experiment}"
    order = list(metrics.model.unique())
    return forest(title, rows, "subgroup", "model", format_score_name(rows.iloc[0]), order=order)
