"""`score_multiclass`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from medeval_utils import UserError, score_multiclass
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.arange(60) % 3
ONE_HOT = np.eye(3)[Y_TRUE]
PROBABILITIES = softmax(ONE_HOT + np.random.default_rng(0).normal(size=(60, 3)), axis=1)
Y_PRED = PROBABILITIES.argmax(1)
ACCURACY = sk.accuracy_score(Y_TRUE, Y_PRED)
TRUTH = pd.DataFrame({"image": range(60), "label": Y_TRUE})
CLASS_NAMES = [
    ["cat", "dog", "Fox terrier"],
    ["0", "1", "10"],
    ["A+", "A-", "B+"],
    ["1.5", "15", "-1"],
    ["猫", "Hündin", "C<b>"],
]


def make_table(values, names, template="{}"):
    table = pd.DataFrame(values, columns=[template.format(name) for name in names])
    return table.assign(image=range(len(table)))


@pytest.mark.parametrize("template", ["{}", "prob_{}", "{}_score", "P({})"])
@pytest.mark.parametrize("names", CLASS_NAMES)
def test_any_class_names_match_scikit_learn(names, template):
    table = make_table(PROBABILITIES, names, template)
    table = table.assign(label=np.array(names)[Y_TRUE], weight=0.77)

    metrics = score_multiclass(table, details=True, resamples=100)
    values = select_rows(metrics, ["all", "mean"]).set_index("metric").value

    assert values["accuracy"] == pytest.approx(ACCURACY)
    assert values["f1"] == pytest.approx(sk.f1_score(Y_TRUE, Y_PRED, average="macro"))
    assert values["auc"] == pytest.approx(sk.roc_auc_score(ONE_HOT, PROBABILITIES))


@pytest.mark.parametrize("name", ["lesion", "study"])
def test_class_may_have_the_name_of_an_unused_id_role(name):
    names = [name, "normal", "artifact"]
    table = make_table(PROBABILITIES, names).assign(label=np.array(names)[Y_TRUE])
    assert score_multiclass(table).value[0] == pytest.approx(ACCURACY)


@pytest.mark.parametrize("template", ["{}", "prob_{}"])
def test_class_that_is_never_true_can_be_predicted(template):
    probabilities = np.array([[0.3, 0.2, 0.5], [0.1, 0.8, 0.1]])
    table = make_table(probabilities, "abc", template).assign(label=["a", "b"])
    logit_table = make_table(np.log(probabilities), "abc", template).assign(label=["a", "b"])

    assert score_multiclass(table).value[0] == 0.5
    assert score_multiclass(table, classes="a,b").value[0] == 1
    assert score_multiclass(logit_table, classes="a,b,c").value[0] == 0.5
    with pytest.raises(UserError, match="--classes"):
        score_multiclass(logit_table)


def test_classes_match_across_letter_case_and_number_formats():
    table = pd.DataFrame({"case": list("pqr"), "prediction": ["CAT", "2.0", "cat"]})
    truth = pd.DataFrame({"case": list("rqp"), "label": [2, 2, "Cat"]})
    assert score_multiclass(table, truth=truth).value[0] == pytest.approx(2 / 3)


def test_labels_and_predictions_without_a_common_class_are_refused():
    with pytest.raises(UserError, match="class names"):
        score_multiclass(TRUTH.assign(prediction=np.array(list("xyz"))[Y_PRED]))


def test_scores_in_the_prediction_column_are_refused():
    table = pd.DataFrame({"id": range(2000), "label": 1, "pred": np.linspace(0, 1, 2000)})
    with pytest.raises(UserError, match="1,000 classes"):
        score_multiclass(table)


@pytest.mark.parametrize("name", ["NA", "null", "None"])
def test_missing_value_marker_can_be_a_class(tmp_path, name):
    names = np.array([name, "EU", "AS"])
    path = tmp_path / "predictions.csv"
    TRUTH.assign(label=names[Y_TRUE], prediction=names[Y_PRED]).to_csv(path, index=False)

    row = score_multiclass(path).iloc[0]

    assert (row.value, row.n) == (pytest.approx(ACCURACY), 60)


@pytest.mark.parametrize("marker", ["NA", "#N/A", ""])
def test_missing_label_that_no_model_predicts_is_refused(marker):
    table = TRUTH.assign(label=[0, marker, *Y_TRUE[2:]], prediction=Y_PRED)
    with pytest.raises(UserError, match="row 2, column label"):
        score_multiclass(table)


@pytest.mark.parametrize("rank_count", [2, 3])
def test_top_k_layout_is_refused_until_the_prediction_is_named(rank_count):
    indices = np.argsort(-PROBABILITIES)[:, :rank_count]
    probabilities = np.take_along_axis(PROBABILITIES, indices, axis=1)
    table = make_table(indices, range(rank_count), "index_{}")
    table = table.merge(make_table(probabilities, range(rank_count), "prob_{}"))

    with pytest.raises(UserError, match="index_0"):
        score_multiclass(table, truth=TRUTH)
    metrics = score_multiclass(table, truth=TRUTH, columns="prediction=index_0")

    assert metrics.value[0] == pytest.approx(ACCURACY)


@pytest.mark.parametrize("template", ["{}", "true_{}"])
@pytest.mark.parametrize("dtype", [float, int, bool])
def test_truth_table_may_be_one_hot(dtype, template):
    truth = make_table(ONE_HOT.astype(dtype), "abc", template)
    metrics = score_multiclass(make_table(PROBABILITIES, "abc"), truth=truth[::-1])
    assert metrics.value[0] == pytest.approx(ACCURACY)


@pytest.mark.parametrize("indicators", [[0, 0, 0], [1, 1, 0]])
def test_one_hot_row_without_exactly_one_class_is_refused(indicators):
    truth = make_table(np.vstack([ONE_HOT[:-1], indicators]), "abc")
    with pytest.raises(UserError, match="row 60"):
        score_multiclass(make_table(PROBABILITIES, "abc"), truth=truth)


def test_vector_in_one_column_is_refused_with_its_value():
    table = TRUTH.assign(prob="[0.5 0.25 0.25]")
    with pytest.raises(UserError, match=r"prob.*\[0.5 0.25"):
        score_multiclass(table)


def test_one_hot_truth_may_have_other_indicator_columns():
    table = pd.DataFrame({"image": ["a", "b"], "cat": [0.8, 0.7], "dog": [0.2, 0.3]})
    truth = table.assign(cat=[1, 0], dog=[0, 1], weight=1)
    assert score_multiclass(table, truth=truth).value[0] == 0.5
