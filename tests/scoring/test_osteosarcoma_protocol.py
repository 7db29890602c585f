"""`score_osteosarcoma`: its classes, tasks, tile names and official labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from medeval_utils import UserError, score_osteosarcoma
from medeval_utils.scoring.rows import select_rows


@given(st.integers(0, 10**6))
def test_macro_metrics_match_scikit_learn(seed):
    y_true, y_pred = np.random.default_rng(seed).choice(["NT", "VT", "NVT", "NVR"], (2, 9))
    table = pd.DataFrame({"image": range(9), "label": y_true, "prediction": y_pred})
    macro = sk.precision_recall_fscore_support(y_true, y_pred, average="macro", zero_division=0)

    values = select_rows(score_osteosarcoma(table), ["all", "mean"]).value

    assert list(values) == pytest.approx([sk.accuracy_score(y_true, y_pred), *macro[:3]])


def test_true_class_without_scores_is_refused():
    table = pd.DataFrame({"image": ["a", "b"], "label": ["NVT", "VT"]})
    table = table.assign(NT=0.1, necrosis=[0.7, 0.1], VT=[0.2, 0.8])
    with pytest.raises(UserError, match="score_NVT"):
        score_osteosarcoma(table)


def test_task_excludes_other_classes_and_tile_names_give_patients_and_slides():
    names = [
        f"Case {patient} A{slide}-1-{tile}"
        for patient in (4, 48)
        for slide in range(3)
        for tile in range(3)
    ]
    labels = ["Viable", "Non-Tumor", "NVT"] * 6
    table = pd.DataFrame({"image": names, "label": labels, "prediction": "VT"})

    metrics = score_osteosarcoma(table, task=2)
    method = select_rows(metrics, "VT", metric="recall").method.item()

    assert (metrics.value[0], metrics.n[0]) == (0.5, 12)
    assert set(metrics.subgroup.dropna()) == {"patient=Case-4", "patient=Case-48"}
    assert "6 rows" in " ".join(metrics.attrs["notes"])
    assert method.endswith("slides; these patients only")


def test_predicted_classes_are_not_read_as_labels(tmp_path):
    names = ["Case-4-A1-1-1", "Case-4-A1-1-2"]
    table = pd.DataFrame({"image": names, "NT": [0.9, 0.2], "VT": [0.1, 0.8]})
    table[["image"]].assign(label="VT").to_csv(tmp_path / "ML_Features_1144.csv")

    assert score_osteosarcoma(table.assign(label="VT"), data_dir=tmp_path).value[0] == 0.5
    with pytest.raises(UserError, match="TCIA"):
        score_osteosarcoma(table.assign(label=["NT", "VT"]), data_dir=tmp_path)


def test_one_hot_labels_are_not_read_as_scores():
    table = pd.DataFrame({"image": list("abc"), "label": ["NT", "VT", "VT"]})
    table = table.assign(NT=[1, 0, 0], VT=[0, 1, 1], out_0=[0.1, 0.8, 0.9])
    with pytest.raises(UserError, match="true labels"):
        score_osteosarcoma(table)


def test_split_of_the_truth_table_applies_to_predictions_without_one():
    table = pd.DataFrame({"image": list("abcd"), "prediction": ["VT", "NT", "NT", "VT"]})
    truth = table[["image"]].assign(label=["VT", "NT"] * 2, set=["train"] * 2 + ["test"] * 2)

    row = select_rows(score_osteosarcoma(table, truth=truth), "all").iloc[0]

    assert (row.value, row.n) == (0, 2)
