"""Which column identifies a case, and how rows are matched and deduplicated by it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary, score_breast, score_multiclass, score_multilabel
from medeval_utils.scoring.rows import select_rows
from medeval_utils.splits.audit import audit

Y_TRUE = np.arange(24) % 2
Y_SCORE = (0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random(24)).round(3)
IDS = [f"case-{index}" for index in range(24)]
TABLE = pd.DataFrame({"label": Y_TRUE, "score": Y_SCORE})
EXPECTED = (pytest.approx(roc_auc_score(Y_TRUE, Y_SCORE)), 24)


def get_auc_and_count(metrics):
    row = select_rows(metrics).iloc[0]
    return row.value, row.n


@pytest.mark.parametrize("id_name", ["image", "lesion_id", "slide_id", "Study", "patientId"])
def test_any_id_column_joins_the_truth_table(id_name):
    table = TABLE.assign(**{id_name: IDS})
    scores = table.drop(columns="label")
    truth = table.drop(columns="score")[::-1]

    binary = score_binary(scores, truth=truth)
    multilabel = score_multilabel(
        scores.rename(columns={"score": "cyst"}), truth=truth.rename(columns={"label": "cyst"})
    )

    assert get_auc_and_count(binary) == get_auc_and_count(multilabel) == EXPECTED


@pytest.mark.parametrize(
    ("finer", "coarser"),
    [("image", "lesion"), ("lesion", "slide"), ("slide", "study"), ("study", "patient")],
)
def test_finest_id_column_identifies_a_case(finer, coarser):
    table = TABLE.assign(**{coarser: np.arange(24) // 4, finer: IDS})
    assert get_auc_and_count(score_binary(table)) == EXPECTED


def test_labels_per_patient_apply_to_each_image():
    patients = np.arange(24) % 12
    scores = TABLE[["score"]].assign(image=IDS, patient=patients)
    truth = pd.DataFrame({"patient": range(12), "label": Y_TRUE[:12]})

    metrics = score_binary(scores, truth=truth)

    assert get_auc_and_count(metrics) == EXPECTED
    assert select_rows(metrics).n_patients.item() == 12


def test_image_takes_precedence_over_id_and_directories_distinguish_images():
    paths = [f"p{index // 2}/{index % 2}.png" for index in range(24)]

    metrics = score_binary(TABLE.assign(id=7, image=paths, prediction=1))

    assert get_auc_and_count(metrics) == EXPECTED
    assert "id, prediction" in " ".join(metrics.attrs["notes"])


def test_unused_blank_slide_column_does_not_affect_lesions():
    assert get_auc_and_count(score_breast(TABLE.assign(lesion=IDS, slide=""))) == EXPECTED


def test_table_without_an_id_has_one_case_per_row(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("label,score\n1,0.8\n1,0.8\n1,0.2\n0,0.5\n")
    classes = pd.DataFrame({"label": list("aab"), "prediction": list("aaa")})

    assert get_auc_and_count(score_binary(path)) == (pytest.approx(2 / 3), 4)
    assert score_multiclass(classes).value[0] == pytest.approx(2 / 3)


def test_repeated_patients_without_a_finer_id_are_clusters():
    metrics = score_binary(TABLE.assign(patient=np.arange(24) // 3))
    assert get_auc_and_count(metrics) == EXPECTED
    assert select_rows(metrics).n_patients.item() == 8


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE[["score"]], {"truth": TABLE[["label"]]}),
        (TABLE, {"against": TABLE}),
        (TABLE.assign(seed=np.arange(24) // 12), {}),
    ],
    ids=["truth", "against", "seeds"],
)
def test_rows_are_never_matched_by_position(table, options):
    with pytest.raises(UserError, match="--columns"):
        score_binary(table, **options)


def test_directory_selects_among_labels_with_one_file_name():
    test_rows = TABLE.assign(image=[f"test/{index}.png" for index in range(24)])
    train_rows = TABLE.assign(image=[f"train/{index}.png" for index in range(24)], label=1 - Y_TRUE)
    truth = pd.concat([train_rows, test_rows])
    scores = test_rows.drop(columns="label")

    assert get_auc_and_count(score_binary(scores, truth=truth)) == EXPECTED
    with pytest.raises(UserError, match="row 1 .*column image"):
        score_binary(scores.assign(image=range(24)), truth=truth)


def test_duplicates_that_differ_by_float32_rounding_count_once():
    table = TABLE.assign(image=IDS)
    copies = table.assign(score=np.nextafter(Y_SCORE.astype("f4"), np.float32(1)))
    assert get_auc_and_count(score_binary(pd.concat([table, copies[:5]]))) == EXPECTED


@pytest.mark.parametrize("change", [{"score": Y_SCORE + 0.001}, {"label": 1 - Y_TRUE}])
def test_duplicates_with_other_values_are_refused(change):
    table = TABLE.assign(image=IDS)
    with pytest.raises(UserError, match="row 25, column image"):
        score_binary(pd.concat([table, table.assign(**change)[:1]]))


@pytest.mark.parametrize("name", ["null", "NA", "None"])
def test_missing_value_marker_can_be_a_model_name(tmp_path, name):
    path = tmp_path / "predictions.csv"
    TABLE.assign(image=IDS, model=name).to_csv(path, index=False)

    metrics = score_binary(path)

    assert metrics.model.item() == name
    assert get_auc_and_count(metrics) == EXPECTED


def count_patients(first, second):
    """Return the number of patients for the scorer, and for the audit."""
    table = TABLE[:2].assign(image=IDS[:2], patient=[first, second])
    scorer_count = select_rows(score_binary(table)).n_patients.item()
    leaks = audit(table.assign(split=["train", "test"])).leaks
    return scorer_count, 2 - len(leaks)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("007", "7", 1), ("7.0", "7", 1), ("Ab", " aB ", 1), ("７", "7", 1), ("70", "7", 2)],
)
def test_patient_spellings(first, second, expected):
    assert count_patients(first, second) == (expected, expected)


PATIENT_IDS = st.sampled_from(["7", "07", "7.0", "70", "7 ", "p7", "P7", "p07", "p-7", "p 7"])


@given(PATIENT_IDS, PATIENT_IDS)
def test_scorer_and_audit_identify_patients_alike(first, second):
    scorer_count, audit_count = count_patients(first, second)
    assert scorer_count == audit_count


IMAGE_IDS = st.sampled_from(["a", "A.png", "a.JPG", "x/a.png", "X\\a", "y/a.png", "b", "07", "7"])


@given(IMAGE_IDS, IMAGE_IDS)
def test_scorer_and_audit_identify_images_alike(first, second):
    table = pd.DataFrame({"image": [first, second], "label": 1, "score": 0.5})
    leaks = audit(table.assign(split=["train", "test"])).leaks
    assert score_binary(table).n.item() == 2 - len(leaks)


@given(st.permutations(range(24)), st.permutations(range(24)))
@settings(max_examples=12)
def test_row_order_changes_no_value_or_bound(score_order, truth_order):
    table = TABLE.assign(image=IDS, patient=np.arange(24) // 3)
    scores = table.drop(columns="label")
    columns = ["value", "low", "high"]
    expected = select_rows(score_binary(table))[columns]

    metrics = score_binary(scores.iloc[score_order], truth=table.iloc[truth_order])

    assert get_auc_and_count(metrics) == EXPECTED
    assert np.allclose(select_rows(metrics)[columns], expected)


LETTER_CASES = st.sampled_from([str.lower, str.upper, str.title])


@given(st.sampled_from(["image", "lesion", "study", "patient"]), LETTER_CASES, LETTER_CASES)
@settings(max_examples=12)
def test_letter_case_of_names_ids_and_labels_is_ignored(id_name, score_case, truth_case):
    scores = pd.DataFrame({id_name: map(score_case, IDS), "score": Y_SCORE})
    labels = map(truth_case, np.where(Y_TRUE, "yes", "no"))
    truth = pd.DataFrame({id_name: map(truth_case, IDS), "label": labels})

    metrics = score_binary(
        scores.rename(columns=score_case), truth=truth.rename(columns=truth_case)
    )

    assert get_auc_and_count(metrics) == EXPECTED
