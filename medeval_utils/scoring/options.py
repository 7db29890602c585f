"""The options of `medeval score` and of the `score_*` functions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from medeval_utils.loaders.tables import Source
from medeval_utils.metrics.bootstrap import RESAMPLES

type Names = str | Sequence[object] | None
"""A list, or comma-separated text."""

COMMON_OPTIONS = (
    *("against", "columns", "logits", "experiment", "model", "metric", "by"),
    *("details", "resamples", "seed"),
)
BOX_OPTIONS = (
    *("boxes", "true_boxes", "box_images", "box_frame", "true_box_frame", "box_format"),
    *("against_boxes", "against_box_frame", "against_box_format"),
)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """Each option is a flag of `medeval score`, which docs/scoring.md describes."""

    against: Source | None = None
    truth: Source | None = None
    columns: str | Mapping[str, str] | None = None
    logits: bool = False
    threshold: float | None = None
    positive: str | int | None = None
    scores: Names = None
    classes: Names = None
    task: int | None = None
    data_dir: str | Path | None = None
    boxes: Source | None = None
    true_boxes: Source | None = None
    box_images: str | Path | Iterable[str] | None = None
    box_frame: float | None = None
    true_box_frame: float | None = None
    box_format: str | None = None
    against_boxes: Source | None = None
    against_box_frame: float | None = None
    against_box_format: str | None = None
    experiment: Names = None
    model: Names = None
    metric: Names = None
    by: Names = None
    details: bool = False
    resamples: int = RESAMPLES
    seed: int = 0
