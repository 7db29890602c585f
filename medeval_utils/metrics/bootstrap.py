"""The cluster bootstrap as sparse matrix products, for metrics that are not smooth.

A resample is a vector of weights: how often each cluster was drawn. A statistic sorts and bins its
rows once, and then evaluates a block of resamples with one product.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy from scipy import sparse

from medeval_utils.metrics.clusters import Clusters

type Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps weights (clusters, resamples) to values (..., resamples), which are NaN where undefined."""

RESAMPLES = 2000
BLOCK_SIZE = 64  # resamples in memory at once


def divide(numerator: np.ndarray, denominator: np.ndarray, default: float = np.nan) -> np.ndarray:
    """Divide elementwise, with `default` where `denominator` is 0."""
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.divide(numerator, denominator, out=np.full(shape, default), where=denominator != 0)


def build_count_matrix(bins: np.ndarray, bin_count: int, clusters: Clusters) -> Any:
    """Count the rows per (bin, cluster). Counts are exact in float32 up to 16 million rows."""
    ones = np.ones(len(bins), np.float32)
    return sparse.csc_array((ones, (bins, clusters.indices)), shape=(bin_count, clusters.count))


def run_bootstrap(
    statistics: Sequence[Statistic], cluster_count: int, resamples: int, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each statistic's value and deviations, whose squares sum to its variance.

    The draws depend only on `seed` and `cluster_count`, so two models' deviations are paired.
    """
    generator = np.random.default_rng(seed)
    blocks = []
    for start in range(0, resamples, BLOCK_SIZE):
        shape = (min(BLOCK_SIZE, resamples - start), cluster_count)
        draws = generator.integers(cluster_count, size=shape)
        draw_counts = [np.bincount(draw, minlength=cluster_count) for draw in draws]
        weights = np.array(draw_counts, np.float32).T.copy()
        blocks.append([statistic(weights) for statistic in statistics])

    unit_weights = np.ones((cluster_count, 1), np.float32)
    results = []
    for statistic, values in zip(statistics, zip(*blocks, strict=True), strict=True):
        value = statistic(unit_weights)
        deviations = np.concatenate(values, axis=-1) - value
        defined_count = np.isfinite(deviations).sum(-1, keepdims=True).clip(1)
        results.append((value[..., 0], np.nan_to_num(deviations) / np.sqrt(defined_count)))
    return results
