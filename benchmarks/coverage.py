"""How often a 95% interval holds the truth, in simulated studies and in draws of real patients."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import Row
from benchmarks.inputs import reference
from benchmarks.studies import FIGURES, Design, coverage, share_held
from medeval_utils.scoring.metrics_table import compute_metrics
from medeval_utils.scoring.predictions import load_predictions
from medeval_utils.scoring.rows import select_rows

STUDIES = 1000
LEVELS = {
    "AUC": (0.8, 0.75),
    "mean AUC": (0.7, 0.68),
    "accuracy": (0.85, 0.8),
    "macro F1": (0.85, 0.8),
    "boxes": (0.2, 0.15),
    "mean of boxes": (0.2, 0.15),
}
FEW_OR_UNEVEN = [(5, 30), (5, None), (10, None), (19, 30), (20, 30), (91, None)]
HIGH = (0.94, 0.92)


def _easy() -> Iterator[Design]:
    for figure in FIGURES:
        patients = 1500 if figure == "mean AUC" else 300
        yield Design(figure, patients, 1, LEVELS[figure])
        yield Design(figure, patients // 2, 4, LEVELS[figure])


def _hard() -> Iterator[Design]:
    for figure in FIGURES:
        for patients, images in FEW_OR_UNEVEN:
            yield Design(figure, patients, images, LEVELS[figure])
    for positives in (5, 10, 20):
        yield Design("AUC", 300, 1, (0.9, 0.85), positives)
        yield Design("AUC", 300, 1, HIGH, positives)
    yield Design("AUC", 120, 1, HIGH, 60)
    yield Design("AUC", 20, 30, HIGH, 10)
    for figure in ("AUC", "accuracy"):
        yield Design(figure, 91, None, HIGH)
    yield Design("accuracy", 20, 1, HIGH)


def _with_seeds() -> Iterator[Design]:
    for figure in ("AUC", "accuracy"):
        design = Design(figure, 100, 3, LEVELS[figure], seeds=5)
        for luck in (0, 0.1, 0.4):
            yield replace(design, luck=luck)
            yield replace(design, luck=luck, own_cases=True)
        yield replace(design, seeds=3, luck=0.2)


def _real_patients(count: int) -> Iterator[Row]:
    """CheXNet's 6,187 test patients are the population, and its AUC on all of them the truth."""
    scored = load_predictions("chest_xray", reference("chexnet/preds.csv"))
    assert scored.classification
    truths = select_rows(scored.compute_metrics()).set_index("class").value
    patients = list(scored.classification.cases.groupby("patient").indices.values())
    random = np.random.default_rng(0)
    studies = []
    for number in range(STUDIES):
        drawn = random.choice(len(patients), count, replace=False)
        rows = np.concatenate([patients[patient] for patient in drawn])
        studies.append(scored.classification.cases.iloc[rows].assign(experiment=number))
    metrics = select_rows(
        compute_metrics(pd.concat(studies), scored.classification.task.define_metrics)
    )
    held = {name: share_held(rows, truths[name]) for name, rows in metrics.groupby("class")}
    name = f"coverage, {count} of CheXNet's patients"
    yield Row(f"{name}: mean AUC", held.pop("mean"))
    yield Row(f"{name}: the worst disease's AUC", min(held.values()))


def run() -> Iterator[Row]:
    for kind, some_designs in (("easy", _easy), ("hard", _hard), ("seeds", _with_seeds)):
        designs = list(some_designs())
        results = Parallel(-1)(
            delayed(coverage)(design, STUDIES, seed) for seed, design in enumerate(designs)
        )
        for design, (alone, paired) in zip(designs, results, strict=True):
            yield Row(f"coverage, {kind}: {design}", alone)
            yield Row(f"coverage, {kind}: {design}, difference", paired)
    for count in (91, 300):
        yield from _real_patients(count)
