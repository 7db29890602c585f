"""The AUC with its interval, and the paired comparison of two AUCs, from arrays."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medeval_utils.errors import UserError
from medeval_utils.metrics.clusters import MIN_CLUSTERS, find_clusters
from medeval_utils.metrics.estimates import Estimate, estimate_specs, subtract_estimates
from medeval_utils.metrics.intervals import compute_interval, compute_paired_interval
from medeval_utils.metrics.specs import define_ranking


class AucInterval(NamedTuple):
    value: float
    low: float
    high: float


class AucComparison(NamedTuple):
    difference: float
    low: float
    high: float
    p_value: float


def _estimate_auc(y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike | None) -> Estimate:
    labels = np.asarray(y_true)
    scores = np.asarray(y_score, float)
    cases = pd.DataFrame(index=range(labels.size))
    if labels.ndim != 1 or scores.shape != labels.shape:
        raise UserError(
            f"y_true and y_score must have one 1-D shape; got {labels.shape} and {scores.shape}."
        )
    if set(labels.tolist()) != {0, 1}:
        raise UserError("y_true must hold both 0 and 1, or False and True, and nothing else.")
    if not np.isfinite(scores).all():
        raise UserError("y_score must be finite.")
    if groups is not None:
        if np.shape(groups) != labels.shape:
            raise UserError(f"groups must have the shape {labels.shape}; got {np.shape(groups)}.")
        cases["patient"] = np.asarray(groups)
        if cases.patient.isna().any() or cases.patient.nunique() < MIN_CLUSTERS:
            raise UserError(f"groups needs {MIN_CLUSTERS} or more distinct values, and no NaN.")
    spec = define_ranking("auc", "all", labels.astype(bool), scores)
    (estimate,) = estimate_specs([spec], find_clusters(cases))
    return estimate


def roc_auc_interval(
    y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike | None = None
) -> AucInterval:
    """Return the AUC and its 95% interval, as `medeval score binary` computes them.

    Args:
        y_true: Labels, as 0 and 1 or as booleans.
        y_score: Scores, which are higher for the positive class.
        groups: Each row's patient. By default, rows are independent.

    The bounds are NaN if a class has only one patient.
    """
    estimate = _estimate_auc(y_true, y_score, groups)
    interval = compute_interval(estimate)
    return AucInterval(estimate.value, float(interval.low), float(interval.high))


def compare_roc_auc(
    y_true: ArrayLike, y_score_a: ArrayLike, y_score_b: ArrayLike, groups: ArrayLike | None = None
) -> AucComparison:
    """Return the AUC of `y_score_a` minus that of `y_score_b`, with its 95% interval and p-value.

    Both score the same rows. The arguments are otherwise those of `roc_auc_interval`.
    """
    first = _estimate_auc(y_true, y_score_a, groups)
    second = _estimate_auc(y_true, y_score_b, groups)
    difference = subtract_estimates(first, second)
    low, high, p_value, *_ = compute_paired_interval(first, second, difference)
    return AucComparison(difference.value, float(low), float(high), p_value)
