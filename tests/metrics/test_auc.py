"""The AUC and its variance, against scikit-learn and pROC."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary
from medeval_utils.metrics import compare_roc_auc, delong, roc_auc_interval
from medeval_utils.metrics.jackknife import estimate_auc
from medeval_utils.metrics.ranking import auc
from medeval_utils.scoring.rows import select_rows

SIGNS = np.array([-1, 1])
MARKER_PAIRS = ["wfns-s100b", "wfns-ndka", "ndka-s100b"]
Y_TRUE = np.arange(90) % 3 == 0
PATIENTS = np.arange(90) // 5
SCORES_A, SCORES_B = (Y_TRUE + np.random.default_rng(0).normal(size=(2, 90))).round(1)


@pytest.fixture
def asah(reference):
    table = pd.read_csv(reference / "proc_asah/aSAH.csv")
    return table.assign(label=table.outcome == "Poor")


@pytest.fixture
def proc_values(reference):
    values = json.loads((reference / "proc_asah/expected.json").read_text())
    return values["published_in_pROC_tests"]


@given(st.integers(0, 10**6))
def test_auc_matches_scikit_learn_with_ties(seed):
    y_score = np.random.default_rng(seed).integers(0, 9, len(Y_TRUE))
    assert auc(Y_TRUE, y_score) == pytest.approx(roc_auc_score(Y_TRUE, y_score))


def test_auc_is_nan_with_one_class():
    assert np.isnan(auc([1, 1], [0.2, 0.7]))


@given(st.integers(0, 10**6))
def test_jackknife_equals_leaving_each_patient_out(seed):
    rng = np.random.default_rng(seed)
    patients = np.r_[np.arange(8), rng.integers(0, 8, 50)]
    y_true = np.r_[[True, False] * 4, rng.random(50) < 0.3]
    y_score = rng.integers(0, 7, 58) / 6
    masks = [patients != patient for patient in range(8)]
    partial_aucs = np.array([roc_auc_score(y_true[mask], y_score[mask]) for mask in masks])
    is_positive = np.isin(range(8), patients[y_true])
    counts = np.where(is_positive, len(set(patients[y_true])), len(set(patients[~y_true])))

    value, deviations = estimate_auc(y_true, y_score, patients)

    assert value == pytest.approx(roc_auc_score(y_true, y_score))
    assert deviations == pytest.approx((value - partial_aucs) * np.sqrt(1 - 1 / counts))


@pytest.mark.parametrize("marker", ["wfns", "ndka", "s100b"])
def test_delong_and_jackknife_variances_match_proc(asah, proc_values, marker):
    y_true = asah.label.to_numpy()
    y_score = asah[marker].to_numpy(float)
    expected = pytest.approx(proc_values["delong_variance"][marker])

    _, deviations = estimate_auc(y_true, y_score, np.arange(len(asah)))

    assert deviations @ deviations == expected
    assert delong.variance(y_true, delong.placements(y_true, y_score)) == expected


@pytest.mark.parametrize("pair", MARKER_PAIRS)
def test_paired_delong_test_matches_proc(asah, proc_values, pair):
    y_true = asah.label.to_numpy()
    first, second = (asah[marker].to_numpy(float) for marker in pair.split("-"))
    indices = np.arange(len(asah))
    expected = proc_values["paired_delong"][pair]

    placements = delong.placements(y_true, first) - delong.placements(y_true, second)
    difference = placements[y_true].mean()
    error = delong.variance(y_true, placements) ** 0.5
    deviations = estimate_auc(y_true, first, indices)[1] - estimate_auc(y_true, second, indices)[1]

    assert 2 * stats.norm.sf(abs(difference) / error) == pytest.approx(expected["p"])
    assert difference + SIGNS * delong.Z_95 * error == pytest.approx(expected["ci95"])
    assert deviations @ deviations == pytest.approx(error**2)


def test_roc_auc_interval_is_close_to_proc(asah, proc_values):
    value, low, high = roc_auc_interval(asah.label, asah.ndka)
    assert value == pytest.approx(proc_values["auc"]["ndka"])
    assert [low, high] == pytest.approx(proc_values["delong_ci95"]["ndka"], abs=0.015)


@pytest.mark.parametrize("pair", MARKER_PAIRS)
def test_compare_roc_auc_is_at_most_six_percent_wider_than_proc(asah, proc_values, pair):
    first, second = pair.split("-")
    expected = proc_values["paired_delong"][pair]
    expected_low, expected_high = expected["ci95"]

    result = compare_roc_auc(asah.label, asah[first], asah[second])

    assert result.difference == pytest.approx((expected_low + expected_high) / 2)
    assert 0.999 < (result.high - result.low) / (expected_high - expected_low) < 1.06
    assert result.p_value == pytest.approx(expected["p"], abs=0.01)


def test_compare_roc_auc_of_identical_scores_has_p_value_one():
    result = compare_roc_auc(Y_TRUE, SCORES_A, SCORES_A)
    assert (result.difference, result.p_value) == (0, 1)


@pytest.mark.parametrize("groups", [None, PATIENTS], ids=["rows", "patients"])
def test_array_functions_equal_score_binary(groups):
    table = pd.DataFrame({"image": range(90), "label": Y_TRUE, "score": SCORES_A})
    if groups is not None:
        table["patient"] = groups
    metrics = score_binary(table, against=table.assign(score=SCORES_B))
    single = select_rows(metrics, model="model").iloc[0]
    paired = select_rows(metrics, against=...).iloc[0]

    interval = roc_auc_interval(Y_TRUE, SCORES_A, groups)
    comparison = compare_roc_auc(Y_TRUE, SCORES_A, SCORES_B, groups)

    assert interval.value == pytest.approx(roc_auc_score(Y_TRUE, SCORES_A))
    assert comparison.difference == pytest.approx(interval.value - roc_auc_score(Y_TRUE, SCORES_B))
    assert list(interval) == pytest.approx(list(single[["value", "low", "high"]]))
    assert list(comparison) == pytest.approx(list(paired[["value", "low", "high", "p_value"]]))


def test_swapping_the_models_negates_the_comparison():
    difference, low, high, p_value = compare_roc_auc(Y_TRUE, SCORES_A, SCORES_B)
    swapped = compare_roc_auc(Y_TRUE, SCORES_B, SCORES_A)
    assert list(swapped) == pytest.approx([-difference, -high, -low, p_value])


def test_copies_of_a_patients_row_do_not_narrow_the_interval():
    indices = np.repeat(range(90), 4)
    expected = roc_auc_interval(Y_TRUE, SCORES_A)
    result = roc_auc_interval(Y_TRUE[indices], SCORES_A[indices], groups=indices)
    assert list(result) == pytest.approx(list(expected), abs=0.005)


def test_lists_and_series_are_read_by_position():
    index = range(90, 0, -1)
    groups = pd.Series([f"p{patient}" for patient in PATIENTS], index)
    result = roc_auc_interval(list(1 * Y_TRUE), pd.Series(SCORES_A, index), groups)
    assert list(result) == pytest.approx(list(roc_auc_interval(Y_TRUE, SCORES_A, PATIENTS)))


def test_bounds_are_nan_with_one_positive_patient():
    result = roc_auc_interval(Y_TRUE, SCORES_A, np.where(Y_TRUE, -1, PATIENTS))
    assert np.isnan([result.low, result.high]).all()


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ((Y_TRUE, SCORES_A[1:]), "y_score"),
        ((Y_TRUE, np.c_[SCORES_A, SCORES_B]), "y_score"),
        ((Y_TRUE, np.r_[np.nan, SCORES_A[1:]]), "y_score"),
        ((Y_TRUE + 1, SCORES_A), "y_true"),
        ((np.ones(90), SCORES_A), "y_true"),
        ((Y_TRUE, SCORES_A, PATIENTS[1:]), "groups"),
        ((Y_TRUE, SCORES_A, PATIENTS % 4), "groups"),
        ((Y_TRUE, SCORES_A, np.r_[np.nan, PATIENTS[1:]]), "groups"),
    ],
)
def test_invalid_arrays_are_refused(arguments, parameter):
    with pytest.raises(UserError, match=parameter):
        roc_auc_interval(*arguments)
