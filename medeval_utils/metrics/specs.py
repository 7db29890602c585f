"""What to estimate: one `MetricSpec` per row of the metrics table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from medeval_utils.metrics import ranking

BOOTSTRAP_METRICS = {
    "average_precision": ranking.build_average_precision,
    "sensitivity_at_90_specificity": ranking.build_sensitivity,
}
DETAIL_METRICS = [*BOOTSTRAP_METRICS, "brier", "calibration_bias"]
"""The metrics that `details` adds to an AUC."""

SUMMARY_CLASSES = ("all", "mean")  # pooled, and the mean over classes
PROPORTION = (0.0, 1.0)
UNBOUNDED = (-np.inf, np.inf)

type MetricKey = tuple[str, str, float | None]


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """A `ratio` of sums, a `ranking` metric, or a mean of `parts`. With none, it is undefined."""

    metric: str
    class_name: str
    mask: np.ndarray  # the rows that count
    note: str = ""
    threshold: float | None = None
    ratio: tuple[np.ndarray, np.ndarray] | None = None  # each row's numerator and denominator
    ranking: tuple[np.ndarray, np.ndarray] | None = None  # y_true and y_score
    parts: Sequence[MetricSpec] = ()
    bounds: tuple[float, float] = PROPORTION

    @property
    def key(self) -> MetricKey:
        return self.metric, self.class_name, self.threshold

    @property
    def is_defined(self) -> bool:
        return bool(self.ratio or self.ranking or self.parts)


class BinaryPredictions(NamedTuple):
    """One class against the rest. Scores and probabilities are NaN where a model gives none."""

    y_true: np.ndarray
    y_score: np.ndarray
    probabilities: np.ndarray

    def apply_threshold(self, threshold: float) -> np.ndarray:
        """Compare probabilities where they exist, so that logits take the same `threshold`."""
        values = np.where(np.isnan(self.probabilities), self.y_score, self.probabilities)
        return (values >= threshold) | (values == np.float32(threshold))  # 0.7 is less in float32


def define_ratio(
    metric: str, class_name: str, numerator: np.ndarray, denominator: ArrayLike, reason: str = ""
) -> MetricSpec:
    """Define sum(numerator) / sum(denominator). `reason` explains a denominator of 0."""
    denominators = np.broadcast_to(denominator, numerator.shape)
    mask = denominators != 0
    if not mask.any():
        return MetricSpec(metric, class_name, mask, f"undefined: {reason}")
    return MetricSpec(metric, class_name, mask, ratio=(numerator, denominators))


def define_f1(class_name: str, y_true: np.ndarray, y_pred: np.ndarray) -> MetricSpec:
    numerator = 2 * (y_true & y_pred).astype(np.int8)
    denominator = y_true.astype(np.int8) + y_pred
    reason = "no positives, and never predicted"
    return define_ratio("f1", class_name, numerator, denominator, reason)


def define_ranking(
    metric: str, class_name: str, y_true: np.ndarray, y_score: np.ndarray
) -> MetricSpec:
    spec = MetricSpec(metric, class_name, np.broadcast_to(True, y_true.shape))
    if np.isnan(y_score).any():
        return replace(spec, note="undefined: no scores")
    if not y_true.any():
        return replace(spec, note="undefined: no positives")
    if y_true.all():
        return replace(spec, note="undefined: no negatives")
    return replace(spec, ranking=(y_true, y_score))


def _define_detail_metrics(class_name: str, predictions: BinaryPredictions) -> list[MetricSpec]:
    y_true, y_score, probabilities = predictions
    specs = [define_ranking(metric, class_name, y_true, y_score) for metric in BOOTSTRAP_METRICS]
    errors = probabilities - y_true
    is_known = np.isfinite(errors).all()
    reason = "the scores are not probabilities"
    brier = define_ratio("brier", class_name, errors**2, is_known, reason)
    bias = define_ratio("calibration_bias", class_name, errors, is_known, reason)
    return [*specs, brier, replace(bias, bounds=(-1, 1))]


def _define_threshold_metrics(
    class_name: str, predictions: BinaryPredictions, threshold: float
) -> list[MetricSpec]:
    y_true = predictions.y_true
    y_pred = predictions.apply_threshold(threshold)
    true_positives = y_true & y_pred
    true_negatives = ~y_true & ~y_pred
    specs = [
        define_ratio("sensitivity", class_name, true_positives, y_true, "no positives"),
        define_ratio("specificity", class_name, true_negatives, ~y_true, "no negatives"),
        define_ratio("ppv", class_name, true_positives, y_pred, "never predicted"),
        define_ratio("npv", class_name, true_negatives, ~y_pred, "always predicted"),
        define_f1(class_name, y_true, y_pred),
    ]
    if np.isnan(predictions.y_score).any():
        specs = [replace(spec, ratio=None, note="undefined: no scores") for spec in specs]
    return [replace(spec, threshold=threshold) for spec in specs]


def define_binary_metrics(
    class_name: str, predictions: BinaryPredictions, details: bool, threshold: float | None = None
) -> list[MetricSpec]:
    """Define the AUC, the `DETAIL_METRICS` if `details`, and the metrics at any `threshold`."""
    specs = [define_ranking("auc", class_name, predictions.y_true, predictions.y_score)]
    if details:
        specs += _define_detail_metrics(class_name, predictions)
    if threshold is not None:
        specs += _define_threshold_metrics(class_name, predictions, threshold)
    return specs


def _define_mean(specs: list[MetricSpec], undefined_as_zero: bool) -> MetricSpec:
    parts = specs if undefined_as_zero else [spec for spec in specs if spec.is_defined]
    undefined = ", ".join(spec.class_name for spec in specs if not spec.is_defined)
    note = ""
    if undefined_as_zero:
        note = f"mean of {', '.join(spec.class_name for spec in specs)}"
        if undefined:
            note += f"; 0 is counted for {undefined} (undefined), as in scikit-learn"
    elif undefined:
        note = f"mean of {len(parts)} of {len(specs)} classes, without {undefined} (undefined)"
    mask = np.any([spec.mask for spec in specs], axis=0)
    first = specs[0]
    return MetricSpec(
        first.metric, "mean", mask, note, first.threshold, parts=parts, bounds=first.bounds
    )


def append_means(specs: list[MetricSpec], undefined_as_zero: bool = False) -> list[MetricSpec]:
    """Group per-class `specs` by metric, and follow each group with its macro average."""
    specs_by_metric = defaultdict(list)
    for spec in specs:
        specs_by_metric[spec.metric].append(spec)
    result = []
    for class_specs in specs_by_metric.values():
        result += [*class_specs, _define_mean(class_specs, undefined_as_zero)]
    return result
