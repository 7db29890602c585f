"""`score_chest_xray`: its classes, official labels and published reference values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from medeval_utils import UserError, score_chest_xray
from medeval_utils.loaders.nih import CLASSES, DISEASES
from medeval_utils.scoring.rows import select_rows

RNG = np.random.default_rng(0)
Y_TRUE = RNG.random((60, 14)) < 0.4
Y_SCORE = (0.25 * Y_TRUE + 0.75 * RNG.random((60, 14))).round(2)
AUCS = list(roc_auc_score(Y_TRUE, Y_SCORE, average=None))


def make_table(values, names, template="{}"):
    table = pd.DataFrame(values[:, : len(names)], columns=map(template.format, names))
    return table.assign(image=range(60))


@pytest.fixture
def nih_table(tmp_path):
    """Synthetic labels under NIH's image names, also saved as the official table, and scores."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"image": [f"{patient:08}_000.png" for patient in range(1, 81)]})
    table["Finding Labels"] = rng.choice(["Mass", "Nodule", "No Finding"], 80)
    table.to_csv(tmp_path / "Data_Entry_2017.csv", index=False)
    return table.assign(Mass=rng.random(80))


def test_default_is_eight_classes_and_all_is_fourteen():
    table = make_table(1 * Y_TRUE, DISEASES).merge(make_table(Y_SCORE, DISEASES, "{}_pred"))
    macro_f1 = f1_score(Y_TRUE, Y_SCORE >= 0.5, average="macro")

    default = score_chest_xray(table)
    metrics = score_chest_xray(table, classes="all", threshold=0.5)

    assert list(default.value) == pytest.approx([*AUCS[:8], np.mean(AUCS[:8])])
    assert list(select_rows(metrics, metric="auc").value) == pytest.approx([*AUCS, np.mean(AUCS)])
    assert select_rows(metrics, "mean", metric="f1").value.item() == pytest.approx(macro_f1)


def test_truth_needs_only_the_listed_classes():
    truth = make_table(np.where(Y_TRUE, "YES", "NO"), ["Effusion"])
    scores = make_table(Y_SCORE, ["Effusion"], "prob_{}")
    metrics = score_chest_xray(scores, truth=truth, classes="Effusion")
    assert select_rows(metrics, "mean").value.item() == pytest.approx(AUCS[0])


def test_eight_aucs_match_chexnet(data, reference):
    expected = pd.read_csv(reference / "chexnet/aucs.csv").set_index("label").auc

    metrics = score_chest_xray(reference / "chexnet/preds.csv").set_index("class")
    mean = metrics.loc["mean"]

    assert list(metrics.value[CLASSES]) == pytest.approx(list(expected[CLASSES]), abs=1e-9)
    assert [mean.low, mean.high] == pytest.approx([0.815, 0.828], abs=1e-3)
    assert (mean.n, mean.n_patients) == (22433, 6187)


def test_fourteen_aucs_match_chexnet(data, reference):
    expected = pd.read_csv(reference / "chexnet/aucs.csv").set_index("label").auc
    metrics = score_chest_xray(reference / "chexnet/preds.csv", classes="all").set_index("class")
    assert list(metrics.value[DISEASES]) == pytest.approx(list(expected[DISEASES]))


def test_rows_match_by_file_name_and_the_mean_counts_undefined_classes():
    truth = pd.DataFrame({"image": ["a.png", "b.png", "c.png"]})
    truth["Finding Labels"] = ["Mass", "No Finding", "Edema"]
    scores = pd.DataFrame(dict.fromkeys(CLASSES, [0.2, 0.5, 0.7]))
    scores["image"] = ["x/C.jpg", "x/A.jpg", "x/B.jpg"]

    mean = select_rows(score_chest_xray(scores, truth=truth), "mean").iloc[0]

    assert mean.value == 0.5
    assert "1 of 8" in mean.note
    with pytest.raises(UserError, match="row 1, column image"):
        score_chest_xray(scores, truth=truth[:2])


def test_indicators_are_scores_only_if_they_differ_from_the_labels():
    truth = pd.DataFrame({"image": list("abc"), "Finding Labels": ["Mass", "No Finding", "Edema"]})
    table = pd.DataFrame({"image": list("abc"), "Mass": [1, 0, 0], "Mass_output": [0.2, 0.5, 0.7]})

    with pytest.raises(UserError, match="Mass_output"):
        score_chest_xray(table, truth=truth)
    metrics = score_chest_xray(table.assign(Mass=[0, 1, 0]), truth=truth)

    assert select_rows(metrics, "Mass").value.item() == 0.25


@pytest.mark.parametrize("relabelled_count", [0, 1])
def test_labels_of_another_version_are_not_read_as_scores(nih_table, tmp_path, relabelled_count):
    indicators = 1 * (nih_table["Finding Labels"] == "Mass")
    indicators[:relabelled_count] = 1 - indicators[:relabelled_count]
    indicators[79] = -1  # uncertain
    images = nih_table[["image"]]

    with pytest.raises(UserError, match="true labels"):
        score_chest_xray(nih_table.assign(Mass=indicators), data_dir=tmp_path)
    with pytest.raises(UserError, match="true labels"):
        score_chest_xray(images.assign(Mass=indicators, pred_0=nih_table.Mass), data_dir=tmp_path)
    metrics = score_chest_xray(images.assign(prob_Mass=indicators), data_dir=tmp_path)

    assert select_rows(metrics, "Mass").value.item() > 0.9


def test_predicted_findings_are_not_read_as_labels(nih_table, tmp_path):
    expected = pytest.approx(roc_auc_score(nih_table["Finding Labels"] == "Mass", nih_table.Mass))
    predicted = nih_table.copy()
    predicted["Finding Labels"] = np.where(nih_table.Mass > 0.5, "Mass", "No Finding")

    with pytest.raises(UserError, match="NIH.*--truth"):
        score_chest_xray(predicted, data_dir=tmp_path)
    with pytest.raises(UserError, match="--truth"):
        score_chest_xray(predicted, data_dir=tmp_path / "empty")
    with_truth = score_chest_xray(predicted, truth=nih_table)
    with_inline_labels = score_chest_xray(nih_table, data_dir=tmp_path)

    assert select_rows(with_truth, "Mass").value.item() == expected
    assert select_rows(with_inline_labels, "Mass").value.item() == expected


def test_thresholded_scores_are_not_read_as_labels():
    table = make_table(1 * (Y_SCORE > 0.5), CLASSES).merge(make_table(Y_SCORE, CLASSES, "{}_prob"))

    with pytest.raises(UserError, match="--truth"):
        score_chest_xray(table)
    metrics = score_chest_xray(table, truth=make_table(1 * Y_TRUE, CLASSES))

    assert select_rows(metrics, "mean").value.item() == pytest.approx(np.mean(AUCS[:8]))


def test_class_with_scores_and_no_labels_is_refused():
    table = make_table(1 * Y_TRUE, CLASSES[:7]).merge(make_table(Y_SCORE, CLASSES, "{}_pred"))
    with pytest.raises(UserError, match="Pneumothorax"):
        score_chest_xray(table)


def test_indicator_column_must_agree_with_the_label_list(nih_table):
    scores = nih_table[["image", "Mass"]]
    is_positive = nih_table["Finding Labels"] == "Mass"

    metrics = score_chest_xray(
        scores, truth=nih_table.assign(Mass=np.where(is_positive, "YES", "NO"))
    )

    expected = roc_auc_score(is_positive, scores.Mass)
    assert select_rows(metrics, "Mass").value.item() == pytest.approx(expected)
    with pytest.raises(UserError, match="column Mass.*Finding Labels"):
        score_chest_xray(scores, truth=nih_table.assign(Mass=["YES"] * 79 + [-1]))


def test_split_of_the_truth_table_applies_to_predictions_without_one():
    table = pd.DataFrame({"image": list("abcd"), "Mass": [0.9, 0.1, 0.2, 0.8]})
    truth = table[["image"]].assign(label=["Mass", "Edema"] * 2, set=["train"] * 2 + ["test"] * 2)

    row = select_rows(score_chest_xray(table, truth=truth), "Mass").iloc[0]

    assert (row.value, row.n) == (0, 2)
