"""Ranking metrics. Labels are boolean, and a higher score means positive."""

import numpy as np
from numpy.typing import ArrayLike

from medeval_utils.metrics.bootstrap import Statistic, build_count_matrix, divide
from medeval_utils.metrics.clusters import Clusters
from medeval_utils.metrics.delong import placements


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve, ties counting half. NaN unless both classes are present."""
    y_true = np.asarray(truth, bool)
    if y_true.all() or not y_true.any():
        return np.nan
    return float(placements(y_true, np.asarray(scores, float))[y_true].mean())


def _build_counter(y_true: np.ndarray, y_score: np.ndarray, clusters: Clusters) -> Statistic:
    """With each positive score as threshold, highest first: its positives, and the false positives.

    The shape is (2, thresholds + 1, resamples). The last threshold lies below every score.
    """
    thresholds = np.unique(-y_score[y_true])
    bin_count = len(thresholds) + 1
    bins = thresholds.searchsorted(-y_score) + bin_count * ~y_true
    matrix = build_count_matrix(bins, 2 * bin_count, clusters)

    def count_rows(weights: np.ndarray) -> np.ndarray:
        counts = (matrix @ weights).reshape(2, bin_count, -1)
        np.cumsum(counts[1], axis=0, out=counts[1])
        return counts

    return count_rows


def build_average_precision(
    y_true: np.ndarray, y_score: np.ndarray, clusters: Clusters
) -> Statistic:
    """The mean, over positives, of the precision at that positive's score. No interpolation."""
    count_rows = _build_counter(y_true, y_score, clusters)

    def compute_average_precision(weights: np.ndarray) -> np.ndarray:
        positives, false_positives = count_rows(weights).astype(float)
        true_positives = positives.cumsum(0)
        predicted_positives = np.maximum(true_positives + false_positives, 1)
        precision_sum = (positives * true_positives / predicted_positives).sum(0)
        return divide(precision_sum, true_positives[-1])

    return compute_average_precision


def build_sensitivity(
    y_true: np.ndarray, y_score: np.ndarray, clusters: Clusters, specificity: float = 0.9
) -> Statistic:
    """The highest sensitivity whose specificity is at least `specificity`."""
    count_rows = _build_counter(y_true, y_score, clusters)

    def compute_sensitivity(weights: np.ndarray) -> np.ndarray:
        positives, false_positives = count_rows(weights)
        negative_count = false_positives[-1].astype(float)
        limit = np.floor((1 - specificity) * negative_count + 1e-6).astype(np.float32)
        true_positives = (positives * (false_positives <= limit)).sum(0, dtype=float)
        sensitivity = divide(true_positives, positives.sum(0, dtype=float))
        return np.where(negative_count > 0, sensitivity, np.nan)

    return compute_sensitivity


def build_positive_rate(y_pred: np.ndarray, clusters: Clusters) -> Statistic:
    """The fraction of rows that are predicted positive, with the shape (1, resamples)."""
    matrix = build_count_matrix(y_pred.astype(int), 2, clusters)

    def compute_rate(weights: np.ndarray) -> np.ndarray:
        counts = matrix @ weights
        return divide(counts[1:], counts.sum(0))

    return compute_rate


def build_roc_points(
    y_true: np.ndarray, y_score: np.ndarray, clusters: Clusters, rates: np.ndarray | Statistic
) -> Statistic:
    """The true positive rate at each false positive rate in `rates`, interpolating through ties.

    `rates` are fixed, or are computed from each resample.
    """
    thresholds, ranks = np.unique(-y_score, return_inverse=True)
    bin_count = len(thresholds) + 1  # the first bin stays empty, so that the curve starts at 0
    matrix = build_count_matrix(ranks + 1 + bin_count * y_true, 2 * bin_count, clusters)

    def compute_points(weights: np.ndarray) -> np.ndarray:
        counts = (matrix @ weights).reshape(2, bin_count, -1).cumsum(1)
        fpr, tpr = divide(counts, counts[:, -1:])
        target_rates = rates(weights).T if callable(rates) else [rates] * weights.shape[1]
        curves = zip(target_rates, fpr.T, tpr.T, strict=True)
        return np.column_stack([np.interp(*curve) for curve in curves])

    return compute_points
