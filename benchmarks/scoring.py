"""Intervals by patient for eight AUCs on CheXNet's predictions.

The peer needs 2,000 resamples. It runs fewer, and its time is scaled.
"""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import Row, seconds
from benchmarks.inputs import medeval, reference
from medeval_utils.loaders.nih import CLASSES, NO_FINDING
from medeval_utils.metrics.bootstrap import RESAMPLES
from medeval_utils.scoring.predictions import load_predictions

LARGE_FILES = {"ten times the rows": 224_330, "a million rows": 1_000_000}
LOOP_RESAMPLES = 40


def _scikit_learn_loop(cases: pd.DataFrame) -> None:
    random = np.random.default_rng(0)
    arrays = [
        (cases[f"true_{name}"].to_numpy(), cases[f"score_{name}"].to_numpy()) for name in CLASSES
    ]
    patients = list(cases.groupby("patient").indices.values())
    for _ in range(LOOP_RESAMPLES):
        drawn = random.integers(len(patients), size=len(patients))
        rows = np.concatenate([patients[number] for number in drawn])
        for y_true, y_score in arrays:
            roc_auc_score(y_true[rows], y_score[rows])


def enlarged(cases: pd.DataFrame, rows: int) -> pd.DataFrame:
    """Copies under other names, with the labels in the file and no exact ties."""
    labels = cases[[f"true_{name}" for name in CLASSES]].to_numpy()
    findings = ["|".join(np.array(CLASSES)[row]) or NO_FINDING for row in labels]
    table = cases.assign(findings=findings)
    table = table[["case", "patient", "findings", *(f"score_{name}" for name in CLASSES)]]
    table.columns = ["image", "patient", "true_findings", *CLASSES]
    copies = pd.concat(
        table.assign(image=f"{copy}-" + table.image, patient=f"{copy}-" + table.patient)
        for copy in range(rows // len(table) + 1)
    )[:rows]
    copies[CLASSES] *= np.random.default_rng(0).uniform(0.99, 1, (rows, 1))
    return copies


def _large_file(name: str, table: pd.DataFrame) -> Iterator[Row]:
    peaks = []
    with TemporaryDirectory() as folder:
        path = f"{folder}/large.csv"
        table.to_csv(path, index=False, float_format="%.8g")
        (taken,) = seconds(lambda: peaks.append(medeval("score", "chest_xray", path)), repeats=2)
    yield Row(f"medeval score, {name}", taken)
    yield Row(f"medeval score, {name}, GB", peaks[0])


def run() -> Iterator[Row]:
    path = reference("chexnet/preds.csv")
    predictions = load_predictions("chest_xray", path)
    assert predictions.classification
    ours, loop, whole = seconds(
        predictions.compute_metrics,
        partial(_scikit_learn_loop, predictions.classification.cases),
        partial(medeval, "score", "chest_xray", path),
        repeats=2,
    )
    loop *= RESAMPLES / LOOP_RESAMPLES
    yield Row("intervals", ours, loop, "scikit-learn loop", 100)
    yield Row("medeval score", whole, loop, "scikit-learn loop", 80)
    for name, rows in LARGE_FILES.items():
        yield from _large_file(name, enlarged(predictions.classification.cases, rows))
