"""The numbers behind the figures: ROC curves, calibration curves and confusion matrices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from sklearn.metrics import roc_curve

from medeval_utils.metrics.bootstrap import run_bootstrap
from medeval_utils.metrics.clusters import find_clusters, split_by_seed
from medeval_utils.metrics.estimates import average_seeds, create_estimate, fill_from_bootstrap
from medeval_utils.metrics.intervals import compute_interval
from medeval_utils.metrics.ranking import auc, build_roc_points
from medeval_utils.metrics.specs import define_ranking
from medeval_utils.scoring.binary import BinaryTask
from medeval_utils.scoring.metrics_table import compute_mean_row
from medeval_utils.scoring.rows import build_table
from medeval_utils.scoring.task import Task

BAND_RESAMPLES = 200
BAND_FPR = np.linspace(0, 1, 51)
CALIBRATION_QUANTILES = [0.2, 0.4, 0.6, 0.8]

type Curves[Curve] = dict[str, dict[str, Curve | None]]
"""By a class's title, and then by model. A curve that is undefined is None."""


@dataclass(frozen=True)
class RocCurve:
    fpr: np.ndarray
    tpr: np.ndarray
    auc: float
    band: pd.DataFrame | None  # `fpr`, with the `value`, `low` and `high` of the curve there


def _compute_band(
    y_true: np.ndarray, y_score: np.ndarray, cases: pd.DataFrame, seed_rows: list[np.ndarray]
) -> pd.DataFrame:
    clusters = find_clusters(cases)
    statistics = [
        build_roc_points(y_true[rows], y_score[rows], clusters.select_rows(rows), BAND_FPR)
        for rows in seed_rows
    ]
    curves = run_bootstrap(statistics, clusters.count, BAND_RESAMPLES)
    empty = create_estimate(define_ranking("tpr", "all", y_true, y_score), clusters)
    points = []
    for index, fpr in enumerate(BAND_FPR):
        terms = [fill_from_bootstrap(empty, tpr[index], spread[index]) for tpr, spread in curves]
        estimate = average_seeds(empty, terms)
        interval = compute_interval(estimate)
        points.append((fpr, estimate.value, interval.low, interval.high))
    return pd.DataFrame(points, columns=["fpr", "value", "low", "high"])


def compute_roc(
    y_true: ArrayLike, y_score: ArrayLike, cases: pd.DataFrame | None = None
) -> RocCurve | None:
    """Return None without both classes and all scores.

    With `cases`, the curve is the mean over their seeds, and has a pointwise 95% band.
    """
    labels = np.asarray(y_true, bool)
    scores = np.asarray(y_score, float)
    rows_by_seed = split_by_seed(pd.DataFrame(index=range(len(scores))) if cases is None else cases)
    seed_rows = [rows for rows in rows_by_seed.values() if 0 < labels[rows].mean() < 1]
    if not seed_rows or np.isnan(scores).any():
        return None
    mean_auc = float(np.mean([auc(labels[rows], scores[rows]) for rows in seed_rows]))
    band = None if cases is None else _compute_band(labels, scores, cases, seed_rows)
    if band is not None and len(rows_by_seed) > 1:
        return RocCurve(np.r_[0, band.fpr], np.r_[0, band.value], mean_auc, band)
    fpr, tpr, _ = roc_curve(labels, scores)
    return RocCurve(fpr, tpr, mean_auc, band)


def _compute_calibration(
    y_true: np.ndarray, probabilities: np.ndarray, cases: pd.DataFrame
) -> pd.DataFrame | None:
    """Return metrics rows of the observed rate in five quantile bins, with the mean `predicted`."""
    if np.isnan(probabilities).any():
        return None
    bins = np.quantile(probabilities, CALIBRATION_QUANTILES).searchsorted(probabilities)
    masks = [bins == index for index in np.unique(bins)]
    rates = build_table([compute_mean_row(y_true[mask], cases[mask], "") for mask in masks])
    return rates.assign(predicted=[probabilities[mask].mean() for mask in masks])


def _compute_curves[Curve](
    cases: pd.DataFrame,
    task: Task,
    attribute: str,
    compute_curve: Callable[[np.ndarray, np.ndarray, pd.DataFrame], Curve | None],
) -> Curves[Curve]:
    """Compute a curve per model, for each class whose predictions have any `attribute`."""
    curves: Curves[Curve] = {}
    ids = cases.filter(["case", "patient", "slide", "seed"]).reset_index(drop=True)
    models = list(ids.groupby(cases.model.to_numpy(), sort=False))
    for name, predictions in task.split_by_class(cases).items():
        y_true = predictions.y_true
        values = getattr(predictions, attribute)
        if not np.isnan(values).all():
            title = f"{name}: {ids.case[y_true].nunique():,} of {ids.case.nunique():,}"
            curves[title] = {
                model: compute_curve(y_true[rows.index], values[rows.index], rows)
                for model, rows in models
            }
    return curves


def compute_roc_curves(cases: pd.DataFrame, task: Task) -> Curves[RocCurve]:
    """For the cases of one experiment and split."""
    return _compute_curves(cases, task, "y_score", compute_roc)


def compute_calibration_curves(cases: pd.DataFrame, task: Task) -> Curves[pd.DataFrame]:
    """For the cases of one experiment and split."""
    return _compute_curves(cases, task, "probabilities", _compute_calibration)


def compute_confusion(y_true: ArrayLike, y_pred: ArrayLike, classes: list[str]) -> pd.DataFrame:
    """Count cases, with a row per true class. Labels are names in `classes`, or booleans."""
    labels = [False, True] if np.asarray(y_true).dtype == bool else classes
    counts = pd.crosstab(np.asarray(y_true), np.asarray(y_pred))
    counts = counts.reindex(index=labels, columns=labels, fill_value=0)
    return pd.DataFrame(counts.to_numpy(), index=classes, columns=classes)


def compute_confusions(cases: pd.DataFrame, task: Task) -> dict[str, pd.DataFrame]:
    """Return each model's confusion matrix, summed over seeds, for one experiment and split.

    A binary task without a threshold predicts by its probabilities, at 0.5.
    """
    rows = cases
    if isinstance(task, BinaryTask):
        (predictions,) = task.split_by_class(cases).values()
        threshold = task.options.threshold
        y_pred = predictions.apply_threshold(0.5 if threshold is None else threshold)
        names = np.array(task.classes.names, object)
        rows = cases.assign(label=names[cases.label], prediction=names[y_pred.astype(int)])
        rows = rows[cases.probability.notna() | (threshold is not None)]
    if "prediction" not in rows:
        return {}
    used_classes = {*rows.label.unique(), *rows.prediction.unique()}
    classes = [name for name in task.classes.names if name in used_classes]
    return {
        model: compute_confusion(model_rows.label, model_rows.prediction, classes)
        for model, model_rows in rows.groupby("model", sort=False)
    }
