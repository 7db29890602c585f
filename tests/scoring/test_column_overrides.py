"""The `columns` option of the score functions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, roc_auc_score

from medeval_utils import UserError, score_binary, score_multiclass, score_multilabel
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.arange(24) % 2
Y_SCORE = (0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random(24)).round(3)
TABLE = pd.DataFrame({"image": range(24), "label": Y_TRUE, "score": Y_SCORE})
AUC = pytest.approx(roc_auc_score(Y_TRUE, Y_SCORE))
CLASSES = np.array(["cat", "dog"])
ACCURACY = pytest.approx(accuracy_score(Y_TRUE, Y_SCORE > 0.5))
OUTPUTS = pd.DataFrame({"image": range(24), "out_0": 1 - Y_SCORE, "out_1": Y_SCORE})
COLUMN_NAMES = ["Y", "p_1", "Fall Nr.", "größe", "x", "label", "score", "image", "patient", "set"]


@pytest.mark.parametrize("columns", ["label=Y,score=p_1", {"label": "y", "SCORE": "P_1"}])
def test_columns_may_be_text_or_a_mapping(columns):
    table = pd.DataFrame({"slide_id": range(24), "Y": 1.0 * Y_TRUE, "Y_hat": 1.0 * (Y_SCORE > 0.5)})
    table = table.assign(p_0=1 - Y_SCORE, p_1=Y_SCORE)
    assert score_binary(table, columns=columns).value.item() == AUC


@given(st.lists(st.sampled_from(COLUMN_NAMES), min_size=4, max_size=4, unique=True))
@settings(max_examples=12)
def test_any_renaming_is_reversed_by_columns(tmp_path_factory, names):
    table = TABLE.assign(patient=TABLE.image // 3)
    columns = dict(zip(table.columns, names, strict=True))
    path = tmp_path_factory.mktemp("renamed") / "predictions.csv"
    table.rename(columns=columns).to_csv(path, index=False)

    row = select_rows(score_binary(path, columns=columns)).iloc[0]

    assert (row.value, row.n, row.n_patients) == (AUC, 24, 8)


def test_override_takes_precedence_over_a_standard_name():
    table = TABLE.assign(score=1 - Y_SCORE, calibrated=Y_SCORE)
    assert score_binary(table, columns="score=calibrated").value.item() == AUC


def test_overrides_apply_to_the_truth_table():
    scores = TABLE[["image", "score"]]
    truth = pd.DataFrame({"scan": range(24), "outcome": Y_TRUE})[::-1]
    metrics = score_binary(scores, truth=truth, columns="image=scan,label=outcome")
    assert metrics.value.item() == AUC


def test_multiclass_scores_are_named_by_class():
    table = OUTPUTS.assign(label=CLASSES[Y_TRUE])
    metrics = score_multiclass(table, columns="score_cat=out_0,score_dog=out_1")
    assert metrics.value[0] == ACCURACY


def test_multilabel_scores_and_labels_are_named_by_class():
    table = OUTPUTS.assign(y=Y_TRUE)
    truth = table[["image", "y"]]
    columns = "score_dog=out_1,true_dog=y"

    one_table = score_multilabel(table, columns=columns)
    two_tables = score_multilabel(OUTPUTS, truth=truth, columns=columns)

    assert select_rows(one_table, "dog").value.item() == AUC
    assert select_rows(two_tables, "dog").value.item() == AUC


def test_column_of_label_lists_is_named():
    table = TABLE[["image"]].assign(tags=np.where(Y_TRUE, "dog", ""), prob_dog=Y_SCORE)
    assert score_multilabel(table, columns="labels=tags").value[0] == AUC


def test_label_column_holds_predictions_beside_a_truth_table():
    table = pd.DataFrame({"image": range(24), "label": CLASSES[1 * (Y_SCORE > 0.5)]})
    truth = table.assign(label=CLASSES[Y_TRUE])

    with pytest.raises(UserError, match="--columns prediction="):
        score_multiclass(table, truth=truth)
    metrics = score_multiclass(table, truth=truth, columns="prediction=label")

    assert metrics.value[0] == ACCURACY


def test_binary_prediction_column_never_replaces_the_score():
    table = TABLE.assign(Y_hat=1 * (Y_SCORE > 0.5))
    try:
        assert score_binary(table, columns="prediction=Y_hat").value.item() == AUC
    except UserError as error:
        assert "--columns" in str(error)


def test_box_columns_are_named():
    true_boxes = pd.DataFrame([dict(image="a", label="cyst", x=50, y=60, width=20, height=30)])
    boxes = true_boxes.rename(columns={"label": "finding", "width": "dx"})
    metrics = score_multilabel(boxes=boxes, true_boxes=true_boxes, columns="class=finding,width=dx")
    assert set(metrics.value) == {1}


@pytest.mark.parametrize("column_name", ["split", "usage"])
def test_empty_name_ignores_the_split(column_name):
    table = TABLE.assign(**{column_name: ["train"] * 12 + ["test"] * 12})
    metrics = score_binary(table, columns="split=")
    assert (metrics.value.item(), metrics.n.item()) == (AUC, 24)


def test_split_is_named():
    table = TABLE.assign(usage=["train"] * 12 + ["test"] * 12)
    row = select_rows(score_binary(table, columns="split=usage")).iloc[0]
    assert (row.value, row.n) == (pytest.approx(roc_auc_score(Y_TRUE[12:], Y_SCORE[12:])), 12)


@pytest.mark.parametrize(
    "columns",
    [
        *("patient=absent", "colour=site", "colour=", "score_cat=site"),
        *("label", "=site", "patient=site,slide=site", "patient=site,patient=image"),
    ],
)
def test_override_that_is_malformed_or_has_no_effect_is_refused(columns):
    with pytest.raises(UserError, match="--columns"):
        score_binary(TABLE.assign(site="a"), columns=columns)


@pytest.mark.parametrize(
    ("table", "role"),
    [
        (TABLE.rename(columns={"score": "risk"}), "score"),
        (TABLE.rename(columns={"label": "outcome"}), "label"),
        (TABLE.assign(prob=1 - Y_SCORE), "score"),
        (TABLE.assign(usage=["train", "test"] * 12), "split"),
    ],
)
def test_refusal_about_a_column_points_to_columns(table, role):
    with pytest.raises(UserError, match=f"--columns {role}="):
        score_binary(table)
