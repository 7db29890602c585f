"""Start-up, and each whole notebook from an empty cache, against its budget. It has no peer."""

import os
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks import Row, seconds
from benchmarks.inputs import medeval
from medeval_utils.papers import PAPERS

BUDGET_MINUTES = {"breast": 10, "osteosarcoma": 8, "chest_xray": 22}


def _cold_run(paper: str, dataset: str, preset: str) -> float:
    parameters = f"--params=dataset={dataset} preset={preset}"
    with TemporaryDirectory() as folder, patch.dict(os.environ, MEDEVAL_CACHE=f"{folder}/cache"):
        command = partial(medeval, "reproduce", paper, parameters, f"--out={folder}")
        (taken,) = seconds(command, repeats=1)
    return taken


def run() -> Iterator[Row]:
    (start_up,) = seconds(partial(medeval, "--help"))
    yield Row("start-up", start_up)
    for paper in PAPERS.values():
        budgets = {
            ("phantom", "quick"): 60,
            ("sample", "quick"): 120,
            ("sample", "standard"): 60 * BUDGET_MINUTES[paper.name],
        }
        for (dataset, preset), budget in budgets.items():
            taken = _cold_run(paper.name, dataset, preset)
            yield Row(f"{paper.name}, {preset} on {dataset}", taken, budget, "budget", 1)
