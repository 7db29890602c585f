"""The `experiment`, `model` and `metric` options, and their defaults with `against`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary, score_multiclass, score_multilabel
from medeval_utils.scoring.rows import select_rows

Y_TRUE = np.arange(40) % 2
SCORES = 0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random((5, 40))
AUCS = [roc_auc_score(Y_TRUE, y_score) for y_score in SCORES]
LABELS = pd.DataFrame({"image": range(40), "label": Y_TRUE})
KEYS = [("inner", "cnn"), ("inner", "vit"), ("outer", "cnn"), ("outer", "vit")]
TABLE = pd.concat(
    LABELS.assign(experiment=experiment, model=model, score=y_score)
    for (experiment, model), y_score in zip(KEYS, SCORES, strict=False)
)
NEW_MODEL = LABELS.assign(model="new", score=SCORES[4])


def get_aucs(metrics):
    return select_rows(metrics, metric="auc").set_index(["experiment", "model"]).value.to_dict()


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({}, [0, 1, 2, 3]),
        ({"experiment": "outer"}, [2, 3]),
        ({"model": "VIT"}, [1, 3]),
        ({"experiment": ["inner"], "model": "cnn, vit"}, [0, 1]),
    ],
)
def test_experiment_and_model_select_rows(options, indices):
    expected = {KEYS[index]: AUCS[index] for index in indices}
    assert get_aucs(score_binary(TABLE, **options)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("option", "valid_name"), [("experiment", "outer"), ("model", "vit"), ("metric", "auc")]
)
def test_unknown_name_is_refused_with_the_valid_ones(option, valid_name):
    with pytest.raises(UserError, match=f"--{option}.*{valid_name}"):
        score_binary(TABLE, **{option: "absent"})


def test_empty_selection_is_refused():
    table = TABLE.query("experiment == 'inner' or model == 'cnn'")
    with pytest.raises(UserError, match="--experiment"):
        score_binary(table, experiment="outer", model="vit")


@pytest.mark.parametrize("names", [["auc"], ["sensitivity", "f1"], ["brier"]])
def test_metric_selects_rows(names):
    metrics = score_binary(NEW_MODEL, threshold=0.5, metric=",".join(names), resamples=100)
    assert list(metrics.metric) == names


def test_metric_selects_a_multiclass_auc():
    table = LABELS.assign(prob_0=1 - SCORES[0], prob_1=SCORES[0])
    metrics = score_multiclass(table, metric="auc", resamples=100)
    assert select_rows(metrics, "mean").value.item() == pytest.approx(AUCS[0])


def test_against_scores_only_shared_experiments():
    metrics = score_binary(NEW_MODEL.assign(experiment="outer"), against=TABLE)
    differences = select_rows(metrics, against=...).set_index("against").value

    assert set(metrics.experiment) == {"outer"}
    assert differences.to_dict() == pytest.approx(
        {"cnn": AUCS[4] - AUCS[2], "vit": AUCS[4] - AUCS[3]}
    )


def test_experiment_applies_to_a_table_without_the_column():
    with pytest.raises(UserError, match="--experiment"):
        score_binary(NEW_MODEL, against=TABLE)
    metrics = score_binary(NEW_MODEL, against=TABLE, experiment="inner", model="vit")

    expected = {("inner", "new"): AUCS[4], ("inner", "vit"): AUCS[1]}
    assert get_aucs(metrics) == pytest.approx(expected)


def test_models_of_the_same_name_are_paired():
    first = TABLE[TABLE.experiment == "inner"]
    second = TABLE[TABLE.experiment == "outer"].assign(experiment="inner")

    metrics = score_binary(first, against=second)
    differences = select_rows(metrics, against=...).set_index("model").value

    assert differences.to_dict() == pytest.approx(
        {"cnn": AUCS[0] - AUCS[2], "vit": AUCS[1] - AUCS[3]}
    )


def test_against_returns_only_the_accuracy_of_a_multiclass_task():
    first, second = (LABELS.assign(prediction=1 * (y_score > 0.5)) for y_score in SCORES[:2])

    default = score_multiclass(first, against=second)
    everything = score_multiclass(first, against=second, metric="all")

    assert list(default.metric) == ["accuracy"] * 3
    assert set(everything.metric) == {"accuracy", "precision", "recall", "f1"}


def test_against_returns_only_the_mean_auc_of_a_multilabel_task():
    labels = LABELS[["image"]].assign(true_cat=Y_TRUE, true_dog=Y_TRUE)
    first = labels.assign(cat=SCORES[0], dog=SCORES[1])
    second = labels.assign(cat=SCORES[2], dog=SCORES[3])
    means = [np.mean(AUCS[:2]), np.mean(AUCS[2:4])]

    default = score_multilabel(first, against=second)
    everything = score_multilabel(first, against=second, metric="all")

    assert list(default.value) == pytest.approx([*means, means[0] - means[1]])
    assert set(everything["class"]) == {"cat", "dog", "mean"}


def test_against_keeps_the_metrics_of_a_threshold():
    metrics = score_binary(NEW_MODEL, against=LABELS.assign(score=SCORES[0]), threshold=0.5)
    assert {"auc", "sensitivity", "specificity"} <= set(select_rows(metrics, against=...).metric)


def test_against_changes_no_single_model_interval():
    first = NEW_MODEL.assign(patient=np.arange(40) // 4)
    second = first.assign(model="old", score=SCORES[0])
    columns = ["value", "low", "high", "n", "n_patients"]
    expected = pd.concat(select_rows(score_binary(table)) for table in (first, second))

    metrics = select_rows(score_binary(first, against=second))

    assert np.allclose(metrics[columns].astype(float), expected[columns].astype(float))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (NEW_MODEL.assign(patient=np.arange(40) // 4), "patient"),
        (NEW_MODEL.assign(label=1 - Y_TRUE), "labels"),
        (NEW_MODEL[:-1], "39"),
    ],
    ids=["patients", "labels", "cases"],
)
def test_files_that_disagree_are_refused(other, message):
    with pytest.raises(UserError, match=message):
        score_binary(NEW_MODEL, against=other)


def test_files_of_the_same_name_are_named_by_their_directories(tmp_path):
    paths = [tmp_path / version / "preds.csv" for version in ("v1", "v2")]
    for path, y_score in zip(paths, SCORES, strict=False):
        path.parent.mkdir()
        LABELS.assign(score=y_score).to_csv(path, index=False)

    metrics = score_binary(paths[0], against=paths[1])

    expected = {("test", "v1/preds"): AUCS[0], ("test", "v2/preds"): AUCS[1]}
    assert get_aucs(metrics) == pytest.approx(expected)
