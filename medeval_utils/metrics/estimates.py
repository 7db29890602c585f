"""A metric's value, with its sampling variance and its seed variance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from medeval_utils.metrics import jackknife
from medeval_utils.metrics.bootstrap import RESAMPLES, run_bootstrap
from medeval_utils.metrics.clusters import Clusters
from medeval_utils.metrics.sample_size import SampleSize, compute_sample_size
from medeval_utils.metrics.specs import BOOTSTRAP_METRICS, MetricSpec


@dataclass(frozen=True)
class Estimate:
    """The squared `deviations` sum to the sampling variance. `value` is NaN if it is undefined."""

    spec: MetricSpec
    clusters: Clusters
    size: SampleSize
    value: float = np.nan
    deviations: np.ndarray = field(default_factory=lambda: np.zeros(0))
    indices: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # clusters or resamples
    method: str = "jackknife"
    seed_count: int = 1
    seed_variance: float = 0  # of the mean over seeds, from the spread of their values
    overlap_variance: float = 0  # the part of the sampling variance that is in that spread too

    @property
    def variance(self) -> float:
        return float(np.square(self.deviations).sum())


def create_estimate(spec: MetricSpec, clusters: Clusters) -> Estimate:
    """Return an estimate that has no value yet."""
    return Estimate(spec, clusters, compute_sample_size(spec, clusters))


def fill_from_bootstrap(estimate: Estimate, value: float, deviations: np.ndarray) -> Estimate:
    return replace(
        estimate,
        value=float(value),
        deviations=deviations,
        indices=np.arange(len(deviations)),
        method="bootstrap",
    )


def _fill_with_sum(estimate: Estimate, terms: Sequence[Estimate], divisor: int) -> Estimate:
    """Give `estimate` the value sum(terms) / divisor. The terms may cover different clusters."""
    indices = np.concatenate([term.indices for term in terms])
    deviations = np.concatenate([term.deviations for term in terms])
    used_indices = np.flatnonzero(np.bincount(indices))
    return replace(
        estimate,
        value=sum(term.value for term in terms) / divisor,
        deviations=np.bincount(indices, deviations)[used_indices] / divisor,
        indices=used_indices,
        method=terms[0].method,
    )


def subtract_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Subtract two estimates on the same cases. Means over seeds count as unpaired in the seeds."""
    negated = replace(second, value=-second.value, deviations=-second.deviations)
    seed_counts = [term.seed_count for term in (first, second) if term.seed_count > 1]
    return replace(
        _fill_with_sum(first, [first, negated], divisor=1),
        seed_count=min(seed_counts, default=1),
        seed_variance=first.seed_variance + second.seed_variance,
        overlap_variance=first.overlap_variance + second.overlap_variance,
    )


def average_seeds(estimate: Estimate, seed_estimates: Sequence[Estimate]) -> Estimate:
    """Give `estimate` the mean of the `seed_estimates` that have a value.

    Equally good seeds differ too, through their own errors on the test cases. The deviations give
    the size of that effect, so that an interval does not count it twice.
    """
    defined = [term for term in seed_estimates if np.isfinite(term.value)]
    if not defined:
        return replace(estimate, value=np.nan)
    seed_count = len(defined)
    mean = _fill_with_sum(estimate, defined, seed_count)
    if seed_count == 1:
        return replace(mean, seed_count=1, seed_variance=0, overlap_variance=0)
    single_seed_variance = np.mean([term.variance for term in defined])
    overlap_variance = (single_seed_variance - mean.variance) / (seed_count - 1)
    return replace(
        mean,
        seed_count=seed_count,
        seed_variance=float(np.var([term.value for term in defined], ddof=1)) / seed_count,
        overlap_variance=max(float(overlap_variance), 0),
    )


def estimate_specs(
    specs: list[MetricSpec], clusters: Clusters, resamples: int = RESAMPLES, seed: int = 0
) -> list[Estimate]:
    """Estimate the metrics of one model and training seed. `seed` is the bootstrap's."""
    statistics = {
        spec: BOOTSTRAP_METRICS[spec.metric](*spec.ranking, clusters)
        for spec in specs
        if spec.ranking and spec.metric in BOOTSTRAP_METRICS
    }
    bootstrap_results = {}
    if statistics:
        results = run_bootstrap(list(statistics.values()), clusters.count, resamples, seed)
        bootstrap_results = dict(zip(statistics, results, strict=True))

    used_clusters, dense_indices = np.unique(clusters.indices, return_inverse=True)
    estimates: dict[MetricSpec, Estimate] = {}
    for spec in specs:
        estimate = create_estimate(spec, clusters)
        if spec in bootstrap_results:
            value, deviations = bootstrap_results[spec]
            estimate = fill_from_bootstrap(estimate, float(value), deviations)
        elif arrays := spec.ratio or spec.ranking:
            estimator = jackknife.estimate_ratio if spec.ratio else jackknife.estimate_auc
            point, deviations = estimator(*arrays, dense_indices)
            estimate = replace(estimate, value=point, deviations=deviations, indices=used_clusters)
        elif terms := [estimates[part] for part in spec.parts if part.is_defined]:
            estimate = _fill_with_sum(estimate, terms, len(spec.parts))
        estimates[spec] = estimate
    return list(estimates.values())
