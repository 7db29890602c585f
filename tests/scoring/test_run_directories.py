"""A run's results directory, as the predictions or after `against`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

from medeval_utils import UserError, score_binary, score_chest_xray, score_osteosarcoma
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.array(["NT", "VT"] * 30)
Y_PRED = np.where(np.arange(60) % 7 < 2, Y_TRUE[::-1], Y_TRUE)
TILES = pd.DataFrame({"image": range(60), "patient": np.arange(60) // 6, "label": Y_TRUE})
TRUE_BOXES = pd.DataFrame({"image": range(10), "class": "Mass", "x": range(100, 600, 50), "y": 300})
TRUE_BOXES = TRUE_BOXES.assign(width=80, height=120)
X_RAYS = pd.DataFrame({"image": range(10), "true_findings": ["Mass", "No Finding"] * 5})
X_RAYS["Mass"] = np.linspace(0, 1, 10)


def write_run(directory, **tables):
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    (directory / "run.json").write_text(json.dumps({"synthetic": True}))
    return directory


@pytest.fixture
def tile_run(tmp_path):
    shared = TILES.assign(experiment="by_tile", model="hybrid", prediction=Y_PRED)
    unshared = shared.assign(experiment="by_patient", image=TILES.image + 100)
    return write_run(tmp_path, predictions=pd.concat([shared, unshared]))


@pytest.fixture
def chest_run(tmp_path):
    """Its model finds 6 of the 10 true boxes."""
    predictions = X_RAYS.assign(model="kacl")
    boxes = TRUE_BOXES[:6].assign(model="kacl")
    return write_run(tmp_path, predictions=predictions, boxes=boxes, true_boxes=TRUE_BOXES)


def test_directory_without_predictions_is_refused(tmp_path):
    with pytest.raises(UserError, match="predictions.csv"):
        score_binary(tmp_path)


def test_against_a_run_scores_the_shared_experiment_with_unchanged_intervals(tile_run):
    table = TILES.assign(experiment="by_tile", prediction=Y_TRUE)
    alone = select_rows(score_osteosarcoma(tile_run), "all", experiment="by_tile").iloc[0]

    metrics = score_osteosarcoma(table, against=tile_run)
    row = select_rows(metrics, model="hybrid").iloc[0]

    assert set(metrics.experiment) == {"by_tile"}
    assert (row.value, row.n_patients) == (pytest.approx(accuracy_score(Y_TRUE, Y_PRED)), 10)
    assert [row.low, row.high] == pytest.approx([alone.low, alone.high])
    assert "synthetic" in " ".join(metrics.attrs["notes"])


def test_columns_do_not_apply_to_a_run(tile_run):
    table = TILES.rename(columns={"label": "prediction"}).assign(answer=Y_TRUE)
    columns = "label=prediction,prediction=answer"

    metrics = score_osteosarcoma(table, against=tile_run, experiment="by_tile", columns=columns)

    expected = 1 - accuracy_score(Y_TRUE, Y_PRED)
    assert select_rows(metrics, against="hybrid").value.item() == pytest.approx(expected)


def test_run_includes_its_boxes(chest_run):
    rows = select_rows(score_chest_xray(chest_run), "all", metric="iou_accuracy")
    assert set(rows.value) == {0.6}


@pytest.mark.parametrize("predictions", [None, X_RAYS], ids=["boxes", "boxes and scores"])
@pytest.mark.parametrize("frame", [None, 256])
def test_boxes_are_compared_with_those_of_a_run(chest_run, frame, predictions):
    boxes = TRUE_BOXES[:9].copy()
    if frame:
        boxes[["x", "y", "width", "height"]] *= frame / 1024

    metrics = score_chest_xray(predictions, boxes=boxes, box_frame=frame, against=chest_run)
    row = select_rows(metrics, metric="iou_accuracy", against="kacl").iloc[0]

    assert (row.value, row.threshold, row.n) == (pytest.approx(0.3), 0.1, 10)


def test_scores_alone_are_compared_with_a_run_that_has_boxes(chest_run):
    metrics = score_chest_xray(X_RAYS, against=chest_run)
    assert set(metrics.metric) == {"auc"}
    assert select_rows(metrics, against="kacl").value.item() == 0
