"""Whether scores are probabilities, percentages or logits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

from medeval_utils import (
    UserError,
    score_binary,
    score_breast,
    score_multiclass,
    score_multilabel,
    score_osteosarcoma,
)
from medeval_utils.scoring.rows import select_rows

PROBABILITIES = np.vstack([np.random.default_rng(0).dirichlet([1, 1, 1], 29), [1, 0, 0]])
CLASSES = ["NT", "NVT", "VT"]
LABELS = pd.DataFrame({"image": range(30), "label": CLASSES * 10})
Y_TRUE = (LABELS.label == "NT").to_numpy()
Y_SCORE = PROBABILITIES[:, 0]
BINARY = pd.DataFrame({"lesion": range(30), "label": Y_TRUE, "score": Y_SCORE})
MULTILABEL = pd.DataFrame({"image": range(30), "true_cat": Y_TRUE, "prob_cat": Y_SCORE})


def make_multiclass_table(scores):
    return LABELS.join(pd.DataFrame(scores, columns=CLASSES))


@pytest.mark.parametrize("factor", [100, 1 + 1e-7])
def test_percentages_and_rounding_errors_are_probabilities(factor):
    table = make_multiclass_table(factor * PROBABILITIES)

    metrics = score_osteosarcoma(table, details=True, resamples=100)
    values = select_rows(metrics, "NT").set_index("metric").value

    assert values["auc"] == pytest.approx(sk.roc_auc_score(Y_TRUE, Y_SCORE))
    assert values["brier"] == pytest.approx(sk.brier_score_loss(Y_TRUE, Y_SCORE))


def test_binary_score_with_a_rounding_error_is_a_probability():
    table = BINARY.assign(score=BINARY.score.replace(1, 1.0000001))
    metrics = score_breast(table, metric="brier", resamples=100)
    assert metrics.value.item() == pytest.approx(sk.brier_score_loss(Y_TRUE, Y_SCORE))


def test_scores_on_an_unknown_scale_give_an_accuracy_but_no_auc():
    votes = pd.DataFrame({"label": ["NT", "VT", "VT"], "NT": [7, 2, 9], "VT": [1, 3, 4]})
    assert score_osteosarcoma(votes).value[0] == pytest.approx(2 / 3)
    with pytest.raises(UserError, match="--logits"):
        score_osteosarcoma(votes, details=True)


def test_multiclass_logits_are_ranked_by_their_softmax():
    logits = np.random.default_rng(1).normal(size=(30, 3))
    expected = sk.roc_auc_score(Y_TRUE, softmax(logits, axis=1)[:, 0])

    table = make_multiclass_table(logits)
    metrics = score_multiclass(table, logits=True, details=True, resamples=100)

    assert select_rows(metrics, "NT", metric="auc").value.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("score", "table", "options"),
    [
        (score_binary, BINARY, {"threshold": 0.5}),
        (score_binary, BINARY, {"details": True}),
        (score_binary, BINARY, {"metric": "brier"}),
        (score_binary, BINARY.assign(other=Y_SCORE[::-1]), {"scores": "score,other"}),
        (score_breast, pd.concat([BINARY, BINARY.assign(score=Y_SCORE / 2)]), {}),
        (score_multilabel, MULTILABEL, {"threshold": 0.5}),
        (score_multiclass, make_multiclass_table(PROBABILITIES), {"details": True}),
    ],
    ids=["threshold", "details", "brier", "columns", "rows", "multilabel", "multiclass"],
)
def test_logits_within_zero_and_one_are_refused_if_the_scale_matters(score, table, options):
    with pytest.raises(UserError, match="--logits"):
        score(table, logits=True, **options)


@pytest.mark.parametrize(
    ("score", "table"), [(score_binary, BINARY), (score_multilabel, MULTILABEL)]
)
def test_logits_within_zero_and_one_give_an_auc(score, table):
    assert score(table, logits=True).value[0] == pytest.approx(sk.roc_auc_score(Y_TRUE, Y_SCORE))


def test_threshold_applies_to_the_sigmoid_of_logits():
    logits = np.r_[-0.01, Y_SCORE[1:]]
    expected = sk.recall_score(~Y_TRUE, expit(logits) < 0.6)

    metrics = score_binary(BINARY.assign(score=logits), logits=True, threshold=0.6)

    assert select_rows(metrics, metric="specificity").value.item() == pytest.approx(expected)
