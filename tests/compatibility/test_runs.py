"""Results directories that release 0.3.0 wrote still score, appear in the index, and predict.

MEDEVAL_RELEASED_RUNS names another output directory of record_runs.py to check.
"""

import json
import os
import shutil
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from medeval_utils import predict
from medeval_utils.backbones import in_float32
from medeval_utils.cli import main
from medeval_utils.pages.index import write_index

IMAGES = Path(__file__).with_name("images")
RECORDED = Path(os.environ.get("MEDEVAL_RELEASED_RUNS") or Path(__file__).with_name("phantom"))
PAPERS = ["breast", "osteosarcoma", "chest_xray"]
EXPECTED_DIRECTORIES = sorted(RECORDED.glob("expected/*/*/*"))
KEY = ["experiment", "model", "split", "subgroup", "against", "metric", "class", "threshold"]
NUMBERS = ["value", "n", "n_patients"]
BOX = ["x", "y", "width", "height"]
GRID_CELL = 1024 / 64


def index_metrics(table):
    key = table[KEY].astype(object).fillna("").astype(str)
    return table.set_index(pd.MultiIndex.from_frame(key))[NUMBERS].astype(float)


def assert_same_boxes(actual_path, expected_path):
    """Another processor's rounding can move a few boxes by one cell of the 64 x 64 grid."""
    actual = pd.read_csv(actual_path, index_col=["image", "class"])
    expected = pd.read_csv(expected_path, index_col=["image", "class"])
    assert actual.index.equals(expected.index)
    distances = (actual[BOX] - expected[BOX]).abs().max(axis=1)
    assert np.mean(distances > 0.01) <= 0.15
    assert distances.max() <= 2 * GRID_CELL


def test_every_paper_has_expected_predictions():
    assert {directory.parts[-3] for directory in EXPECTED_DIRECTORIES} >= set(PAPERS)


@pytest.mark.parametrize("paper", PAPERS)
def test_run_scores_as_stored(paper, capsys):
    run = RECORDED / "runs" / paper
    assert main(["score", paper, str(run), "--json"]) == 0
    actual = index_metrics(pd.DataFrame(json.loads(capsys.readouterr().out)))
    stored = index_metrics(pd.read_csv(run / "metrics.csv"))
    pd.testing.assert_frame_equal(actual, stored.loc[actual.index], rtol=0, atol=1e-9)

    experiments = set(pd.read_csv(run / "predictions.csv", usecols=["experiment"]).experiment)
    assert set(actual.index.get_level_values("experiment")) == experiments
    has_boxes = "iou_accuracy" in actual.index.get_level_values("metric")
    assert has_boxes == (paper == "chest_xray")


def test_runs_appear_in_index(tmp_path):
    for paper in PAPERS:
        without_weights = shutil.ignore_patterns("*.safetensors")
        shutil.copytree(RECORDED / "runs" / paper, tmp_path / "old" / paper, ignore=without_weights)
    page = write_index(tmp_path).read_text()
    for paper in PAPERS:
        record = json.loads((RECORDED / "runs" / paper / "run.json").read_text())
        assert f"old/{paper}/metrics.csv" in page
        assert escape(record["summary"]["answer"]) in page


@pytest.mark.parametrize(
    "expected_directory", EXPECTED_DIRECTORIES, ids=lambda path: "/".join(path.parts[-3:])
)
def test_saved_model_predicts_as_in_release(expected_directory, tmp_path):
    run_name, model, table_name = expected_directory.parts[-3:]
    run = RECORDED / "runs" / run_name
    with in_float32():
        predict(run, IMAGES / f"{table_name}.csv", tmp_path, model, device="cpu")

    actual = pd.read_csv(tmp_path / "predictions.csv")
    expected = pd.read_csv(expected_directory / "predictions.csv")
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=1e-4)
    if (expected_directory / "boxes.csv").exists():
        assert_same_boxes(tmp_path / "boxes.csv", expected_directory / "boxes.csv")
