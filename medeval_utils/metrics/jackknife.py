"""The leave-one-cluster-out jackknife, in closed form.

`clusters` holds each row's cluster index, without gaps. Each function returns the metric and one
deviation per cluster. The squared deviations sum to the metric's variance, and the deviations of a
mean or a difference of metrics are the mean or the difference of theirs.
"""

import numpy as np

from medeval_utils.metrics.bootstrap import divide
from medeval_utils.metrics.delong import placements


def _compute_scale(cluster_sizes: np.ndarray) -> float:
    cluster_count = np.count_nonzero(cluster_sizes)
    return ((cluster_count - 1) / cluster_count) ** 0.5


def estimate_ratio(
    numerator: np.ndarray, denominator: np.ndarray, clusters: np.ndarray
) -> tuple[float, np.ndarray]:
    """Estimate sum(numerator) / sum(denominator): accuracy, recall or any mean."""
    numerators = np.bincount(clusters, numerator)
    denominators = np.bincount(clusters, denominator)
    value = numerators.sum() / denominators.sum()
    left_out = divide(numerators.sum() - numerators, denominators.sum() - denominators, value)
    return float(value), (value - left_out) * _compute_scale(denominators)


def _count_concordant_pairs_within_clusters(
    y_true: np.ndarray, y_score: np.ndarray, clusters: np.ndarray, cluster_count: int
) -> np.ndarray:
    """Count each cluster's own positive-negative pairs that are in order. A tie counts half."""
    levels, ranks = np.unique(y_score, return_inverse=True)
    cluster_offsets = clusters * len(levels)
    sort_keys = cluster_offsets + ranks
    negatives = np.sort(sort_keys[~y_true])
    in_earlier_clusters = negatives.searchsorted(cluster_offsets[y_true])
    below = negatives.searchsorted(sort_keys[y_true], "left")
    below_or_tied = negatives.searchsorted(sort_keys[y_true], "right")
    concordant = (below + below_or_tied) / 2 - in_earlier_clusters
    return np.bincount(clusters[y_true], concordant, cluster_count)


def estimate_auc(
    y_true: np.ndarray, y_score: np.ndarray, clusters: np.ndarray
) -> tuple[float, np.ndarray]:
    """Needs both classes. With one row per cluster, the variance equals DeLong's."""
    cluster_count = clusters.max() + 1
    positives = np.bincount(clusters[y_true], minlength=cluster_count)
    negatives = np.bincount(clusters[~y_true], minlength=cluster_count)
    pairs_per_row = np.where(y_true, negatives.sum(), positives.sum())
    concordant_per_row = np.rint(2 * placements(y_true, y_score) * pairs_per_row) / 2
    concordant = concordant_per_row[y_true].sum()
    value = concordant / positives.sum() / negatives.sum()

    is_mixed = ((positives > 0) & (negatives > 0))[clusters]
    within_clusters = _count_concordant_pairs_within_clusters(
        y_true[is_mixed], y_score[is_mixed], clusters[is_mixed], cluster_count
    )
    remaining_concordant = concordant - np.bincount(clusters, concordant_per_row) + within_clusters
    remaining_pairs = (positives.sum() - positives) * (negatives.sum() - negatives)
    left_out = divide(remaining_concordant, remaining_pairs, value)
    scales = np.where(positives > 0, _compute_scale(positives), _compute_scale(negatives))
    return float(value), (value - left_out) * scales
