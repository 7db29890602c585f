"""Simulated studies of two models, `a` and `b`, whose true figures are known."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from medeval_utils.metrics import specs
from medeval_utils.metrics.specs import MetricSpec
from medeval_utils.scoring.metrics_table import (
    Estimator,
    build_difference_rows,
    build_model_rows,
)
from medeval_utils.scoring.rows import Row, build_table, select_rows

CLASS_SHARES = {"common": 0.5, "middling": 0.35, "rare": 0.15}
BOX_SHARES = dict(zip("ABCDEFGH", [0.2, 0.17, 0.16, 0.12, 0.1, 0.09, 0.08, 0.08], strict=True))
PREVALENCES = (0.02, 0.03, 0.04, 0.05, 0.08, 0.12, 0.2, 0.25)
FIGURES = {  # the metric and the class of each figure's row
    "AUC": ("auc", "0"),
    "mean AUC": ("auc", "mean"),
    "accuracy": ("accuracy", "all"),
    "macro F1": ("f1", "mean"),
    "boxes": ("iou_accuracy", "all"),
    "mean of boxes": ("iou_accuracy", "mean"),
}


@dataclass(frozen=True)
class Design:
    figure: str
    patients: int
    images: int | None  # of each patient; None draws numbers as uneven as NIH's
    levels: tuple[float, float]  # each model's true AUC, accuracy or share of boxes found
    positives: float = 0.3  # below 1 a share of images, or else a number of patients
    alike: float = 0.5  # the correlation of a model's errors within a patient
    agreement: float = 0.6  # of the two models' errors
    seeds: int = 1
    luck: float = 0  # the deviation of a seed's skill, on the probit scale
    own_cases: bool = False  # whether each seed has other patients

    def __str__(self) -> str:
        words = [f"{self.figure} {self.levels[0]} and {self.levels[1]}"]
        words.append(f"{self.patients} patients x {self.images or 'uneven'}")
        if self.positives >= 1:
            words.append(f"{self.positives:g} positive")
        if self.seeds > 1:
            whose = "own" if self.own_cases else "shared"
            words.append(f"{self.seeds} seeds with luck {self.luck} and {whose} cases")
        return ", ".join(words)

    def truth(self, level: float) -> float:
        """Over all patients and all seeds."""
        if self.figure != "macro F1":
            return level
        shares = np.array(list(CLASS_SHARES.values()))
        called = level * shares + (1 - level) * (1 - shares) / (len(shares) - 1)
        return float(np.mean(2 * level * shares / (shares + called)))


class _Cohort:
    """Test patients, and noise in which a patient's images are alike."""

    def __init__(self, design: Design, random: np.random.Generator) -> None:
        self.design = design
        self.random = random
        uneven = np.ceil(random.lognormal(1.1, 1.4, design.patients)).clip(max=184).astype(int)
        self.patient = np.repeat(np.arange(design.patients), design.images or uneven)

    def noise(self) -> np.ndarray:
        of_patients = self.random.normal(size=self.design.patients)[self.patient]
        of_images = self.random.normal(size=len(self.patient))
        return self.design.alike**0.5 * of_patients + (1 - self.design.alike) ** 0.5 * of_images

    def errors(self, shared: np.ndarray) -> np.ndarray:
        agreement = self.design.agreement
        return agreement**0.5 * shared + (1 - agreement) ** 0.5 * self.noise()

    def classes(self, shares: dict[str, float]) -> np.ndarray:
        edges = np.cumsum(list(shares.values()))[:-1]
        return edges.searchsorted(ndtr(self.noise()))

    def sick(self, positives: float) -> np.ndarray:
        return self.patient < positives if positives >= 1 else ndtr(self.noise()) < positives


def _answers(
    cohort: _Cohort, truths: list[np.ndarray], hardness: list[np.ndarray], skill: float
) -> dict[str, np.ndarray]:
    """One model's columns. `skill` is its AUC or its share of hits, on the probit scale."""
    figure = cohort.design.figure
    errors = [cohort.errors(shared) for shared in hardness]
    if "AUC" in figure:
        columns: dict[str, np.ndarray] = {}
        for name, (sick, error) in enumerate(zip(truths, errors, strict=True)):
            columns |= {f"true_{name}": sick, f"score_{name}": 2**0.5 * skill * sick + error}
        return columns
    (label,) = truths
    is_right = errors[0] < skill
    if "boxes" in figure:
        return {"class": np.array(list(BOX_SHARES))[label], "iou": 1.0 * is_right}
    names = np.array(list(CLASS_SHARES))
    other = (label + cohort.random.integers(1, len(names), len(label))) % len(names)
    return {"label": names[label], "prediction": names[np.where(is_right, label, other)]}


def _truths(cohort: _Cohort) -> list[np.ndarray]:
    design = cohort.design
    if design.figure == "AUC":
        return [cohort.sick(design.positives)]
    if design.figure == "mean AUC":
        return [cohort.sick(prevalence) for prevalence in PREVALENCES]
    return [cohort.classes(BOX_SHARES if "boxes" in design.figure else CLASS_SHARES)]


def simulate_study(design: Design, random: np.random.Generator) -> list[pd.DataFrame]:
    """Each model's cases."""
    parts: list[list[pd.DataFrame]] = [[], []]
    for seed in range(design.seeds):
        if seed == 0 or design.own_cases:
            cohort = _Cohort(design, random)
            truths = _truths(cohort)
            hardness = [cohort.noise() for _ in truths]
            names = {"case": np.arange(len(cohort.patient)), "patient": cohort.patient}
            names = {column: values + seed * 10**6 for column, values in names.items()}
        for own, level in zip(parts, design.levels, strict=True):
            # Widened, so that the mean over seeds is the level itself.
            skill = ndtri(level) * (1 + design.luck**2) ** 0.5 + design.luck * random.normal()
            key = {"seed": seed} if design.seeds > 1 else {}
            own.append(pd.DataFrame(key | names | _answers(cohort, truths, hardness, skill)))
    return [pd.concat(own) for own in parts]


def _define_metrics(figure: str, cases: pd.DataFrame, details: bool) -> list[MetricSpec]:
    """Define only the rows that `figure` needs."""
    if "AUC" in figure:
        names = [column.removeprefix("true_") for column in cases.filter(like="true_")]
        arrays = {
            name: (cases[f"true_{name}"].to_numpy(), cases[f"score_{name}"].to_numpy())
            for name in names
        }
        return specs.append_means(
            [specs.define_ranking("auc", name, *arrays[name]) for name in names]
        )
    if "boxes" in figure:
        hits = cases.iou.to_numpy() > 0
        masks = {name: (cases["class"] == name).to_numpy() for name in BOX_SHARES}
        ratios = [
            specs.define_ratio("iou_accuracy", name, hits & mask, mask)
            for name, mask in masks.items()
        ]
        return [*specs.append_means(ratios), specs.define_ratio("iou_accuracy", "all", hits, 1)]
    y_true = cases.label.to_numpy()
    y_pred = cases.prediction.to_numpy()
    if figure == "accuracy":
        return [specs.define_ratio("accuracy", "all", y_true == y_pred, 1)]
    names = [name for name in CLASS_SHARES if name in y_true or name in y_pred]
    f1_specs = [specs.define_f1(name, y_true == name, y_pred == name) for name in names]
    return specs.append_means(f1_specs, undefined_as_zero=True)


def share_held(rows: pd.DataFrame, truth: float) -> float:
    """Of the rows that have an interval."""
    rows = rows.dropna(subset="low")
    return float(((rows.low <= truth) & (truth <= rows.high)).mean())


def coverage(design: Design, studies: int, seed: int = 0) -> tuple[float, float]:
    """How often the interval holds the true figure of `a`, and the true difference from `b`."""
    random = np.random.default_rng(seed)
    estimator = Estimator(partial(_define_metrics, design.figure))
    rows: list[Row] = []
    for _ in range(studies):
        a, b = (estimator.estimate_model(cases) for cases in simulate_study(design, random))
        rows += build_model_rows({None: a[None]})
        rows += [{"against": "b", **row} for row in build_difference_rows(a, b)]
    metrics = build_table(rows).assign(split="test")
    metric, name = FIGURES[design.figure]
    ours, theirs = map(design.truth, design.levels)
    alone = select_rows(metrics, name, metric=metric)
    paired = select_rows(metrics, name, metric=metric, against="b")
    return share_held(alone, ours), share_held(paired, ours - theirs)
