"""`score_multilabel`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_multilabel

RNG = np.random.default_rng(0)
Y_TRUE = RNG.random((60, 3)) < 0.4
Y_SCORE = (0.25 * Y_TRUE + 0.75 * RNG.random((60, 3))).round(2)
AUCS = list(roc_auc_score(Y_TRUE, Y_SCORE, average=None))
ANIMALS = ["cat", "dog", "fox"]
CLASS_NAMES = [
    ["cat", "dog", "Fox terrier"],
    ["0", "1", "10"],
    ["A+", "A-", "B+"],
    ["1.5", "15", "-1"],
    ["猫", "Hündin", "C<b>"],
    ["NA", "K", "P"],
]


def make_table(values, names=ANIMALS, template="{}"):
    table = pd.DataFrame(values, columns=[template.format(name) for name in names])
    return table.assign(image=range(len(table)))


def make_list_table(names=ANIMALS):
    lists = ["|".join(np.array(names)[row]) for row in Y_TRUE]
    return pd.DataFrame({"image": range(60), "labels": lists})


def get_aucs(metrics):
    return metrics.set_index("class").value.to_dict()


def build_expected_aucs(names):
    aucs = AUCS[: len(names)]
    return pytest.approx(dict(zip(names, aucs, strict=True), mean=np.mean(aucs)))


@pytest.mark.parametrize("templates", [("{}", "{}_pred"), ("{}", "prob {}"), ("true_{}", "{}")])
@pytest.mark.parametrize("names", CLASS_NAMES)
def test_any_class_names_in_one_table_or_two(names, templates):
    labels = make_table(1 * Y_TRUE, names, templates[0]).assign(is_frontal=1)
    scores = make_table(Y_SCORE, names, templates[1])
    expected = build_expected_aucs(names)

    assert get_aucs(score_multilabel(labels.merge(scores))) == expected
    assert get_aucs(score_multilabel(scores, truth=labels[::-1])) == expected
    assert get_aucs(score_multilabel(scores, truth=make_list_table(names))) == expected


@pytest.mark.parametrize("name", ["Lesion", "Study"])
def test_class_may_have_the_name_of_an_unused_id_role(name):
    names = [name, "Edema", "Fracture"]
    metrics = score_multilabel(make_table(Y_SCORE, names), truth=make_table(1 * Y_TRUE, names))
    assert get_aucs(metrics) == build_expected_aucs(names)


def test_class_named_na_is_read_from_a_file(tmp_path):
    names = ["NA", "K", "CL"]
    path = tmp_path / "predictions.csv"
    make_list_table(names).merge(make_table(Y_SCORE, names)).to_csv(path, index=False)
    assert get_aucs(score_multilabel(path)) == build_expected_aucs(names)


def test_labels_may_be_python_lists():
    truth = make_list_table()
    truth["labels"] = [str(np.array(ANIMALS)[row].tolist()) for row in Y_TRUE]
    metrics = score_multilabel(make_table(Y_SCORE), truth=truth)
    assert get_aucs(metrics) == build_expected_aucs(ANIMALS)


@pytest.mark.parametrize("classes", [None, "cat,dog"])
@pytest.mark.parametrize("value", ["#N/A", "NaN", "cat/dog", "cat dog", "cat+dog"])
def test_missing_or_wrongly_joined_labels_are_refused(value, classes):
    table = make_list_table().merge(make_table(Y_SCORE, template="prob_{}"))
    table.loc[1, "labels"] = value
    with pytest.raises(UserError, match="row 2, column labels"):
        score_multilabel(table, classes=classes)


def test_label_without_scores_is_refused_until_classes_are_listed():
    scores = make_table(Y_SCORE).drop(columns="fox")

    with pytest.raises(UserError, match="--classes"):
        score_multilabel(scores, truth=make_list_table())
    metrics = score_multilabel(scores, truth=make_list_table(), classes="cat,dog")

    assert get_aucs(metrics) == build_expected_aucs(["cat", "dog"])


def test_blank_indicator_is_refused_only_in_a_scored_class():
    truth = make_table(np.where(Y_TRUE, "1e0", "0e0"))
    truth.loc[0, "dog"] = "n/a"

    with pytest.raises(UserError, match="row 1, column dog"):
        score_multilabel(make_table(Y_SCORE), truth=truth)
    metrics = score_multilabel(make_table(Y_SCORE), truth=truth, classes="cat")

    assert get_aucs(metrics) == build_expected_aucs(["cat"])


def test_scores_without_labels_are_refused():
    labels = make_table(1 * Y_TRUE, ["cat", "dog", "fix"])
    with pytest.raises(UserError, match="fox"):
        score_multilabel(labels.merge(make_table(Y_SCORE, template="{}_pred")))


def test_thresholded_scores_are_not_read_as_labels():
    table = make_table(1 * (Y_SCORE > 0.5)).merge(make_table(Y_SCORE, template="{}_prob"))

    with pytest.raises(UserError, match="--truth"):
        score_multilabel(table)
    metrics = score_multilabel(table, truth=make_table(1 * Y_TRUE))

    assert get_aucs(metrics) == build_expected_aucs(ANIMALS)


@pytest.mark.parametrize(
    ("name", "statistic"), [("Total", "sum"), ("Mean", "mean"), ("Gesamt", "sum")]
)
def test_summary_row_is_refused(name, statistic):
    table = make_list_table().merge(make_table(Y_SCORE))
    summary = {"image": name, "labels": "", **table[ANIMALS].agg(statistic)}
    with pytest.raises(UserError, match="row 61"):
        score_multilabel(pd.concat([table, pd.DataFrame([summary])]))


@pytest.mark.parametrize("value", ["about 0.5", None])
def test_invalid_score_is_refused_and_never_drops_its_class(value):
    table = pd.DataFrame({"cat": [0, 1], "dog": [1, 0], "dog_pred": [0.9, 0.2]})
    with pytest.raises(UserError, match="cat_pred"):
        score_multilabel(table.assign(cat_pred=[value, value]))


def test_negative_label_needs_no_scores():
    table = pd.DataFrame({"labels": ["cat", "Normal", "none"], "prob_cat": [0.5, 0.7, 0.1]})
    assert score_multilabel(table).value.tolist() == [0.5, 0.5]


def test_dataframe_may_hold_list_objects_as_labels():
    table = pd.DataFrame({"labels": [["cat"], ["cat", "dog"], []]})
    table = table.assign(cat=[0.9, 0.1, 0.5], dog=[0.2, 0.8, 0.1])
    assert score_multilabel(table).value.tolist() == [0.5, 1, 0.75]
