"""Intervals and p-values at their limits: few patients, few positives and few discordant cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from medeval_utils import score_binary, score_chest_xray, score_multiclass
from medeval_utils.metrics.intervals import adjust_holm
from medeval_utils.scoring.claims import claim
from medeval_utils.scoring.rows import select_rows


def make_binary_table(row_count, separation=1.0):
    y_true = np.arange(row_count) % 2
    y_score = separation * y_true + np.random.default_rng(0).normal(size=row_count)
    return pd.DataFrame({"id": range(row_count), "label": y_true, "score": y_score})


def make_multiclass_table(is_correct):
    y_true = np.arange(len(is_correct)) % 2
    y_pred = np.where(is_correct, y_true, 1 - y_true)
    return pd.DataFrame({"id": range(len(y_true)), "label": y_true, "prediction": y_pred})


def test_holm_adjustment_skips_nan():
    adjusted = adjust_holm([0.01, np.nan, 0.04, 0.03])
    assert adjusted == pytest.approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)


def test_accuracy_of_many_independent_cases_has_the_wilson_interval():
    row = score_multiclass(make_multiclass_table(np.arange(2000) < 1900)).iloc[0]
    expected = stats.binomtest(1900, 2000).proportion_ci(method="wilson")
    assert [row.low, row.high] == pytest.approx(list(expected), abs=2e-5)


def test_interval_width_is_continuous_at_twenty_patients():
    table = make_binary_table(630).assign(patient=np.arange(630) // 30)
    table["score"] += np.random.default_rng(1).normal(size=(21, 2))[table.patient, table.label]

    smaller = select_rows(score_binary(table[table.patient < 19])).iloc[0]
    larger = select_rows(score_binary(table[table.patient < 20])).iloc[0]

    assert smaller.method == larger.method == "jackknife of patients"
    assert smaller.high - smaller.low == pytest.approx(larger.high - larger.low, rel=0.15)


def test_intervals_from_four_patients_apply_only_to_them():
    table = make_multiclass_table(np.arange(80) % 5 > 0).assign(patient=np.arange(80) // 20)

    metrics = score_multiclass(table)
    verdict = claim("accurate", "", select_rows(metrics, "all"), above=0.5)

    assert set(metrics.subgroup.dropna()) == {f"patient={index}" for index in range(4)}
    assert metrics.method.dropna().str.endswith("these patients only").all()
    assert "these patients only" in verdict["note"]


@pytest.mark.parametrize("separation", [1, 99])
@pytest.mark.parametrize("negative_patient_count", [1, 10])
def test_one_positive_patient_gives_no_interval(negative_patient_count, separation):
    table = make_binary_table(40, separation)
    table["patient"] = np.where(table.label, -1, table.id // 2 % negative_patient_count)

    row = select_rows(score_binary(table)).iloc[0]

    assert row.value > 0.5
    assert np.isnan(row.low)
    assert "too few" in row.note


def test_perfect_auc_has_the_exact_lower_bound():
    row = score_binary(make_binary_table(18, separation=99)).iloc[0]
    assert (row.value, row.low) == (1, pytest.approx(0.025 ** (1 / 9)))


def test_one_positive_row_gives_no_interval_and_none_gives_no_value():
    table = pd.DataFrame({"label": [0, 0, 1], "score": [0.1, 0.9, 0.5]})

    one_positive = score_binary(table).iloc[0]
    no_positives = score_binary(table[:2]).iloc[0]

    assert one_positive.value == 0.5
    assert "no interval" in one_positive.note
    assert np.isnan(no_positives.value)
    assert "no positives" in no_positives.note


@pytest.mark.parametrize(
    ("wins", "losses", "ties"), [(4, 0, 4), (5, 0, 95), (15, 5, 80), (9, 1, 2)]
)
def test_p_value_is_at_least_mcnemars_and_agrees_with_the_interval(wins, losses, ties):
    outcomes = np.repeat([1, -1, 0], [wins, losses, ties])
    first = make_multiclass_table(outcomes >= 0)
    second = make_multiclass_table(outcomes <= 0)

    differences = select_rows(score_multiclass(first, against=second, metric="all"), against=...)
    accuracy = differences[differences.metric == "accuracy"].iloc[0]

    assert accuracy.p_value >= stats.binomtest(wins, wins + losses).pvalue - 1e-12
    assert (accuracy.low > 0) == (accuracy.p_value < 0.05) == (wins > 5)
    assert differences.p_value.min() >= 2 / 2 ** (wins + losses)


def test_models_that_agree_on_few_cases_have_a_wide_difference_interval():
    table = make_multiclass_table(np.arange(20) > 2)
    row = select_rows(score_multiclass(table, against=table), "all", against=...).iloc[0]
    assert (row.value, row.p_value) == (0, 1)
    assert row.high > 0.1


def test_one_box_gives_the_exact_bound_of_one_row():
    box = pd.DataFrame([dict(image="a", label="Mass", x=500, y=500, width=100, height=90)])

    rows = select_rows(score_chest_xray(boxes=box, true_boxes=box), ["mean", "all"])

    assert set(zip(rows.low, rows.high, strict=True)) == {(0.025, 1)}
    assert rows.method.str.contains(r"\b1 row\b").all()


@pytest.mark.parametrize("is_overestimate", [True, False])
def test_calibration_bias_interval_lies_within_minus_one_and_one(is_overestimate):
    y_true = np.array([0, 0, 0, 1, 1, 0])
    y_score = np.array([0.97, 0.93, 0.96, 0.9, 0.04, 0.99])
    if not is_overestimate:
        y_true, y_score = 1 - y_true, 1 - y_score

    table = pd.DataFrame({"label": y_true, "score": y_score})
    row = score_binary(table, metric="calibration_bias", resamples=100).iloc[0]

    assert row.value == pytest.approx(np.mean(y_score - y_true))
    assert -1 <= row.low < row.value < row.high <= 1
