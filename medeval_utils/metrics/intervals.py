"""From an estimate to a 95% interval and, for a paired difference, a p-value.

docs/metrics.md gives the rules, and `make bench ONLY=coverage` measures their coverage.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from medeval_utils.metrics.clusters import MIN_CLUSTERS, count_unique
from medeval_utils.metrics.estimates import Estimate
from medeval_utils.metrics.specs import PROPORTION, MetricSpec

ALPHA = 0.05
TOLERANCE = 1e-12


class Interval(NamedTuple):
    """Where there is no interval, the bounds are NaN and `note` gives the reason."""

    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan
    method: str | None = None
    note: str = ""


NO_VARIANCE = Interval(note="no interval: the cases show no variation")
TOO_FEW_PATIENTS = Interval(note="no interval: fewer than five patients")


def _compute_critical_value(degrees_of_freedom: float) -> float:
    return float(special.stdtrit(degrees_of_freedom, 1 - ALPHA / 2))


def _is_at_bound(estimate: Estimate) -> bool:
    return estimate.spec.bounds == PROPORTION and not TOLERANCE < estimate.value < 1 - TOLERANCE


def _compute_effective_size(estimate: Estimate) -> float:
    """Korn and Graubard's effective sample size of a proportion, corrected for few clusters."""
    if _is_at_bound(estimate):
        return estimate.size.effective_count
    relative_variance = estimate.variance / (estimate.value * (1 - estimate.value))
    return 1 / (relative_variance + estimate.size.variance_correction)


def _compute_margin(estimate: Estimate, variance: float, degrees_of_freedom: float) -> float:
    """The cases and the seeds each get their own t quantile. Seeds only widen an interval."""
    case_factor = _compute_critical_value(degrees_of_freedom) ** 2
    seed_factor = _compute_critical_value(max(estimate.seed_count - 1, 1)) ** 2
    seed_term = seed_factor * estimate.seed_variance - case_factor * estimate.overlap_variance
    return (case_factor * variance + max(seed_term, 0)) ** 0.5


def _has_too_few_patients(estimate: Estimate) -> bool:
    """One seed's cases can cover fewer patients than the model's."""
    clusters = estimate.clusters
    return clusters.unit == "patients" and count_unique(clusters.indices) < MIN_CLUSTERS


def _report_too_few_clusters(estimate: Estimate) -> Interval:
    unit = "patients" if estimate.size.patient_count else estimate.clusters.unit
    return Interval(note=f"no interval: too few {unit} in a class")


def _format_method(estimate: Estimate, method: str = "") -> str:
    clusters = estimate.clusters
    if not method:
        method = f"{estimate.method} of {clusters.unit}"
        if estimate.seed_count > 1:
            method += f", with {estimate.seed_count} seeds"
    return f"{method}; {clusters.caveat}" if clusters.caveat else method


def _compute_wilson_bounds(value: float, margin: float) -> tuple[float, float]:
    shrinkage = margin**2 / (value * (1 - value))
    centre = (value + shrinkage / 2) / (1 + shrinkage)
    radius = (margin**2 + shrinkage**2 / 4) ** 0.5 / (1 + shrinkage)
    return centre - radius, centre + radius


def _compute_exact_interval(estimate: Estimate) -> Interval:
    """Clopper-Pearson, for a proportion of 0 or 1."""
    count = estimate.size.cluster_count
    if not count:
        return _report_too_few_clusters(estimate)
    bound = (ALPHA / 2) ** (1 / count)
    low, high = (bound, 1.0) if estimate.value > 0.5 else (0.0, 1 - bound)
    unit = estimate.clusters.unit if count > 1 else estimate.clusters.unit.removesuffix("s")
    return Interval(low, high, method=_format_method(estimate, f"exact bound from {count} {unit}"))


def compute_interval(estimate: Estimate) -> Interval:
    value = estimate.value
    if np.isnan(value):
        return Interval()
    if _has_too_few_patients(estimate):
        return TOO_FEW_PATIENTS
    if _is_at_bound(estimate):
        return _compute_exact_interval(estimate)
    degrees_of_freedom = estimate.size.degrees_of_freedom
    if not degrees_of_freedom:
        return _report_too_few_clusters(estimate)
    if estimate.spec.bounds == PROPORTION:
        variance = value * (1 - value) / _compute_effective_size(estimate)
        margin = _compute_margin(estimate, variance, degrees_of_freedom)
        low, high = _compute_wilson_bounds(value, margin)
    else:
        margin = _compute_margin(estimate, estimate.variance, degrees_of_freedom)
        low, high = np.clip([value - margin, value + margin], *estimate.spec.bounds)
    if margin < TOLERANCE:
        return NO_VARIANCE
    return Interval(low, high, method=_format_method(estimate))


def _compute_variance_floor(first: Estimate, second: Estimate) -> float:
    """The variance from one discordant row, or from a quarter of an effective trial if larger."""
    if first.spec.bounds != PROPORTION:
        return 0
    row_weight = 1 / min(first.size.trial_count, second.size.trial_count)
    trial_weight = (1 / _compute_effective_size(first) + 1 / _compute_effective_size(second)) / 2
    return max(row_weight, trial_weight / 4) ** 2


def _sum_by_cluster(spec: MetricSpec, estimate: Estimate) -> np.ndarray:
    """Sum the two arrays of `spec` in each cluster, averaged over seeds."""
    clusters = estimate.clusters
    seed_counts = np.bincount(clusters.case_indices)[clusters.case_indices]
    arrays = spec.ratio or spec.ranking or (spec.mask, spec.mask)
    return np.array(
        [np.bincount(clusters.indices, x / seed_counts, clusters.count) for x in arrays]
    )


def _run_sign_test(wins: int, losses: int) -> float:
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def _compute_p_value_floor(first: Estimate, second: Estimate) -> float:
    """The smallest p-value of a permutation test that swaps the models within clusters.

    If all discordant clusters have the same weight, that is McNemar's exact test.
    """
    is_discordant = np.zeros(first.clusters.count, bool)
    parts = zip(first.spec.parts or [first.spec], second.spec.parts or [second.spec], strict=True)
    for first_part, second_part in parts:
        differences = _sum_by_cluster(first_part, first) - _sum_by_cluster(second_part, second)
        is_discordant |= (np.abs(differences) > TOLERANCE).any(axis=0)
    if first.spec.ratio and is_discordant.any():
        gains, denominator_changes = differences[:, is_discordant]
        if np.allclose(np.abs(gains), abs(gains[0])) and np.allclose(denominator_changes, 0):
            return _run_sign_test((gains > 0).sum(), (gains < 0).sum())
    return _run_sign_test(int(is_discordant.sum()), 0)


def compute_paired_interval(
    first: Estimate, second: Estimate, difference: Estimate, use_floor: bool = True
) -> Interval:
    """For `difference`, which is `first` minus `second`. It excludes 0 only if p < 0.05."""
    value = difference.value
    if np.isnan(value):
        return Interval()
    if _has_too_few_patients(first):
        return TOO_FEW_PATIENTS
    degrees_of_freedom = min(first.size.degrees_of_freedom, second.size.degrees_of_freedom)
    if not degrees_of_freedom:
        return _report_too_few_clusters(first)
    variance = max(difference.variance, _compute_variance_floor(first, second))
    margin = _compute_margin(difference, variance, degrees_of_freedom)
    if margin < TOLERANCE:
        return NO_VARIANCE

    seed_variance = max(difference.seed_variance - difference.overlap_variance, 0)
    standard_error = (variance + seed_variance) ** 0.5
    combined_degrees = special.stdtridf(1 - ALPHA / 2, margin / standard_error)
    p_value = float(2 * special.stdtr(combined_degrees, -abs(value) / standard_error))
    if use_floor:
        p_value = max(p_value, _compute_p_value_floor(first, second))

    limit = np.ptp(first.spec.bounds)
    low, high = np.clip([value - margin, value + margin], -limit, limit)
    if p_value >= ALPHA:
        low, high = min(low, 0), max(high, 0)
    return Interval(low, high, p_value, _format_method(difference))


def adjust_holm(p_values: ArrayLike) -> np.ndarray:
    """Apply Holm's step-down adjustment. NaN stays NaN, and does not count as a test."""
    adjusted = np.array(p_values, float)
    test_count = np.isfinite(adjusted).sum()
    order = np.argsort(adjusted)[:test_count]
    scaled = adjusted[order] * np.arange(test_count, 0, -1)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted
