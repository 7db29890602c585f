"""How much independent information a metric rests on."""

from dataclasses import dataclass, replace

import numpy as np

from medeval_utils.metrics.clusters import Clusters, count_unique
from medeval_utils.metrics.specs import MetricSpec


@dataclass(frozen=True)
class SampleSize:
    """For a ranking metric, clusters are counted in the rarer class."""

    case_count: int
    patient_count: int | None
    cluster_count: int = 0  # 0 for a ranking metric with one patient in a class
    effective_count: float = 1  # Kish's number of clusters
    trial_count: float = 1  # the denominator of a proportion with the same resolution
    variance_correction: float = 0  # for few clusters, as a fraction of p(1 - p)
    degrees_of_freedom: float = 0  # 0 if the variance cannot be estimated


def _compute_kish_count(sizes: np.ndarray) -> float:
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _compute_class_size(size: SampleSize, spec: MetricSpec, clusters: Clusters) -> SampleSize:
    masks = [spec.mask]
    trials_per_row = spec.ratio[1][spec.mask].mean() if spec.ratio else 1
    if spec.ranking:
        y_true, _ = spec.ranking
        masks = [y_true, ~y_true]
        trials_per_row = 3 * y_true.var()  # the Mann-Whitney null variance is 1 / (4 * trials)
    sizes = min((np.bincount(clusters.indices[mask]) for mask in masks), key=_compute_kish_count)
    effective_count = _compute_kish_count(sizes)
    owners = clusters.indices if clusters.patient_indices is None else clusters.patient_indices
    has_single_patient = spec.ranking and any(np.ptp(owners[mask]) == 0 for mask in masks)
    return replace(
        size,
        cluster_count=0 if has_single_patient else int(np.count_nonzero(sizes)),
        effective_count=effective_count,
        trial_count=trials_per_row * size.case_count,
        variance_correction=0.5 / effective_count**2,
    )


def _compute_mean_size(size: SampleSize, parts: list[SampleSize], class_count: int) -> SampleSize:
    return replace(
        size,
        cluster_count=min(part.cluster_count for part in parts),
        effective_count=len(parts) / sum(1 / part.effective_count for part in parts),
        trial_count=class_count**2 / sum(1 / part.trial_count for part in parts),
        variance_correction=sum(part.variance_correction for part in parts) / class_count**2,
    )


def compute_sample_size(spec: MetricSpec, clusters: Clusters) -> SampleSize:
    patient_count = None
    if clusters.patient_indices is not None:
        patient_count = count_unique(clusters.patient_indices[spec.mask])
    size = SampleSize(count_unique(clusters.case_indices[spec.mask]), patient_count)
    if parts := [compute_sample_size(part, clusters) for part in spec.parts if part.is_defined]:
        size = _compute_mean_size(size, parts, len(spec.parts))
    elif spec.is_defined and spec.mask.any():
        size = _compute_class_size(size, spec, clusters)
    total_count = count_unique(clusters.indices[spec.mask])
    if total_count < 2 or not any(part.cluster_count for part in parts or [size]):
        return size
    return replace(size, degrees_of_freedom=min(size.effective_count + 1, total_count))
