"""`score_binary` and `score_breast`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn import metrics as sk

from medeval_utils import UserError, score_binary, score_breast
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.arange(60) % 5 < 2
Y_SCORE = (0.01 + 0.25 * Y_TRUE + 0.73 * np.random.default_rng(0).random(60)).round(2)
TABLE = pd.DataFrame({"id": range(60), "label": 1 * Y_TRUE, "score": Y_SCORE})
AUC = sk.roc_auc_score(Y_TRUE, Y_SCORE)


@given(st.floats(0.2, 0.7), st.booleans())
def test_threshold_metrics_match_scikit_learn(threshold, logits):
    threshold = round(threshold, 2) + 0.005 * logits  # logits do not preserve exact ties
    table = TABLE.assign(score=logit(Y_SCORE)) if logits else TABLE
    y_pred = threshold <= Y_SCORE
    expected = {
        "auc": AUC,
        "sensitivity": sk.recall_score(Y_TRUE, y_pred),
        "specificity": sk.recall_score(~Y_TRUE, ~y_pred),
        "ppv": sk.precision_score(Y_TRUE, y_pred),
        "npv": sk.precision_score(~Y_TRUE, ~y_pred),
        "f1": sk.f1_score(Y_TRUE, y_pred),
    }

    metrics = score_binary(table, threshold=threshold, logits=logits).set_index("metric")

    assert metrics.value.to_dict() == pytest.approx(expected)
    assert (metrics.low < metrics.high).all()
    assert metrics.value.between(metrics.low, metrics.high).all()


@given(st.integers(0, 10**6))
def test_detail_metrics_match_scikit_learn_with_ties(seed):
    y_score = np.random.default_rng(seed).integers(0, 9, 60) / 8
    table = TABLE.assign(score=y_score, patient=TABLE.id // 3)
    fpr, tpr, _ = sk.roc_curve(Y_TRUE, y_score, drop_intermediate=False)

    metrics = select_rows(score_binary(table, details=True, resamples=100))
    values = metrics.set_index("metric").value

    assert values["average_precision"] == pytest.approx(sk.average_precision_score(Y_TRUE, y_score))
    assert values["sensitivity_at_90_specificity"] == pytest.approx(tpr[fpr <= 0.1].max())
    assert values["brier"] == pytest.approx(sk.brier_score_loss(Y_TRUE, y_score))


def test_auc_below_one_half_is_not_flipped():
    table = pd.DataFrame({"lesion": range(4), "label": [0, 0, 1, 1], "score": [0.9, 0.5, 0.6, 0.1]})
    assert score_breast(table).value.item() == 0.25


def test_positive_names_the_class_of_high_scores():
    table = TABLE.assign(label=np.where(Y_TRUE, "Relapse", "Stable"))

    one_table = score_binary(table, positive="relapse")
    two_tables = score_binary(table[["id", "score"]], truth=table[::-1], positive="Stable")

    assert one_table.value.item() == pytest.approx(AUC)
    assert two_tables.value.item() == pytest.approx(1 - AUC)


@pytest.mark.parametrize("positive", [None, "Relaps"])
def test_missing_or_misspelt_positive_is_refused(positive):
    table = TABLE.assign(label=np.where(Y_TRUE, "Relapse", "Stable"))
    with pytest.raises(UserError, match="--positive"):
        score_binary(table, positive=positive)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"threshold": 50}, "--threshold"),
        (TABLE.assign(score=Y_SCORE - 0.5), {"threshold": 0, "logits": True}, "--threshold"),
        (TABLE, {"scores": "x"}, "column x"),
    ],
)
def test_invalid_options_are_refused(table, options, message):
    with pytest.raises(UserError, match=message):
        score_binary(table, **options)


def test_predicted_classes_are_not_read_as_scores():
    table = TABLE.assign(y_pred=1 * (Y_SCORE > 0.5))
    assert score_binary(table.rename(columns={"score": "y_prob"})).value[0] == pytest.approx(AUC)
    with pytest.raises(UserError, match="risk"):
        score_binary(table.rename(columns={"score": "risk"}))


@pytest.mark.parametrize("column_name", ["index", "prediction", "class"])
def test_probability_of_the_predicted_class_is_refused(column_name):
    table = pd.DataFrame({"id": TABLE.id, "prob": np.maximum(Y_SCORE, 1 - Y_SCORE)})
    table[column_name] = 1 * (Y_SCORE >= 0.5)
    with pytest.raises(UserError, match=f"column {column_name}"):
        score_binary(table, truth=TABLE)


def test_high_scores_are_accepted_if_the_predicted_class_follows_them():
    table = TABLE.assign(score=0.5 + Y_SCORE / 2, prediction=1 * (Y_SCORE > 0.5))
    assert score_binary(table).value.item() == pytest.approx(AUC)


def test_columns_can_ignore_a_predicted_class():
    table = TABLE.assign(score=0.5 + Y_SCORE / 2, index=TABLE.id % 2)
    assert score_binary(table, columns="prediction=").value.item() == pytest.approx(AUC)


def test_large_logits_keep_their_order_and_are_averaged_as_probabilities():
    table = pd.DataFrame({"lesion": list("abcd"), "label": [0, 1, 0, 1]})
    table = table.assign(mammography=[800, 900, 100, 2], ultrasound=[800, 900, -1, 2])

    values = select_rows(score_breast(table, logits=True)).set_index("model").value

    assert (values["mammography"], values["average"]) == (0.5, 0.75)


def test_patients_in_training_and_test_rows_are_named():
    patients = [f"p{index:02}" for index in range(60)]
    table = TABLE.assign(patient=patients, split=["train"] * 30 + ["test"] * 30)
    leaking = table.replace({"p58": "p03", "p59": "p17"})

    notes = score_binary(leaking).attrs["notes"]
    (leak_note,) = (note for note in notes if "LEAK" in note)

    assert [patient for patient in patients if patient in leak_note] == ["p03", "p17"]
    assert not any("LEAK" in note for note in score_binary(table).attrs["notes"])


def test_float32_score_at_threshold_is_predicted_positive():
    table = pd.DataFrame({"label": [0, 0, 1, 1], "score": np.float32([0.1, 0.2, 0.7, 0.7])})
    assert score_binary(table, threshold=0.7).set_index("metric").value["sensitivity"] == 1


def test_predicted_class_named_label_is_not_compared_with_truth():
    table = pd.DataFrame({"id": list("abc"), "label": [0, 1, 1], "score": [0.2, 0.9, 0.6]})
    truth = table[["id"]].assign(label=[0, 0, 1])
    assert score_binary(table, truth=truth, columns="prediction=label").value.item() == 0.5
