"""Tables with a `seed` column: means over seeds, and paired differences."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from medeval_utils import UserError, score_binary, score_multiclass
from medeval_utils.scoring.curves import compute_roc_curves
from medeval_utils.scoring.predictions import load_predictions
from medeval_utils.scoring.rows import select_rows


def make_table(seed=0, separation=1.0, row_count=120):
    y_true = np.arange(row_count) % 2
    y_score = separation * y_true + np.random.default_rng(seed).normal(size=row_count)
    return pd.DataFrame({"id": range(row_count), "label": y_true, "score": y_score})


def make_seeded_table(separations):
    return pd.concat(
        make_table(seed, separation).assign(seed=seed)
        for seed, separation in enumerate(separations)
    )


def compute_seed_aucs(table):
    return [roc_auc_score(rows.label, rows.score) for _, rows in table.groupby("seed")]


def test_value_is_the_mean_over_seeds_and_its_interval_covers_seed_variance():
    table = make_seeded_table([0, 1, 2, 3, 0.5])
    expected = compute_seed_aucs(table)

    metrics = score_binary(table, details=True, resamples=100)
    seed_rows = select_rows(metrics, metric="auc", subgroup=...)
    mean_row = select_rows(metrics, metric="auc").iloc[0]

    assert list(seed_rows.subgroup) == [f"seed={seed}" for seed in range(5)]
    assert list(seed_rows.value) == pytest.approx(expected)
    assert (mean_row.value, mean_row.n) == (pytest.approx(np.mean(expected)), 120)
    assert "5 seeds" in mean_row.method
    assert mean_row.high - mean_row.low > 1.5 * (seed_rows.high - seed_rows.low).max()


def test_roc_curve_is_the_mean_over_seeds():
    table = make_seeded_table([0, 1, 2, 3, 0.5])
    classification = load_predictions("binary", table).classification

    curves = compute_roc_curves(classification.cases, classification.task)
    (curve,) = curves["positive: 60 of 120"].values()

    assert curve.auc == pytest.approx(np.mean(compute_seed_aucs(table)))
    assert np.trapezoid(curve.tpr, curve.fpr) == pytest.approx(curve.auc, abs=0.01)


def test_identical_seeds_give_the_interval_of_one():
    table = make_table()
    copies = pd.concat(table.assign(seed=seed) for seed in range(5))
    columns = ["value", "low", "high"]

    expected = select_rows(score_binary(table))[columns]

    assert np.allclose(select_rows(score_binary(copies))[columns], expected)


def test_seeds_with_disjoint_cases_count_all_cases():
    table = make_table(row_count=500).assign(patient=np.arange(500) // 2)

    pooled = select_rows(score_binary(table)).iloc[0]
    seeded = select_rows(score_binary(table.assign(seed=table.patient % 5))).iloc[0]

    assert (seeded.n, seeded.n_patients) == (500, 250)
    assert 0.95 < (seeded.high - seeded.low) / (pooled.high - pooled.low) < 2


def test_only_equal_seeds_are_paired():
    first = make_seeded_table([0.2, 1, 2, 0.5, 1.5])
    second = first.assign(score=first.score - 0.3 * first.label)
    expected = np.subtract(compute_seed_aucs(first), compute_seed_aucs(second))

    paired = score_binary(first, against=second, metric="all")
    unpaired = score_binary(first, against=second.assign(seed=second.seed + 5))
    paired_row = select_rows(paired, against=...).iloc[0]
    unpaired_row = select_rows(unpaired, against=...).iloc[0]

    assert [paired_row.value, unpaired_row.value] == pytest.approx([expected.mean()] * 2)
    assert paired_row.low > 0 > unpaired_row.low
    assert list(select_rows(paired, against=..., subgroup=...).value) == pytest.approx(expected)


def test_model_without_seeds_is_compared_with_a_seeded_model():
    seeded = make_seeded_table([1, 1, 1]).assign(model="net")
    unseeded = make_table(9, separation=0).assign(model="average")
    expected = roc_auc_score(unseeded.label, unseeded.score) - np.mean(compute_seed_aucs(seeded))

    metrics = score_binary(pd.concat([seeded, unseeded]))

    assert select_rows(metrics, against=...).value.item() == pytest.approx(expected)


def test_blank_seed_in_a_seeded_model_is_refused():
    with pytest.raises(UserError, match="row 241.*column seed"):
        score_binary(pd.concat([make_seeded_table([1, 1]), make_table()]))


def test_model_without_seeds_is_scored_on_the_cases_of_each_fold():
    y_true = np.arange(100) % 2
    y_pred = np.where(np.random.default_rng(0).random(100) < 0.7, y_true, 1 - y_true)
    table = pd.DataFrame({"id": range(100), "label": y_true, "prediction": y_pred})

    metrics = score_multiclass(table.assign(seed=table.id // 5), against=table, metric="all")

    assert set(select_rows(metrics, against=...).value.dropna().round(12)) == {0}


def test_paired_seeds_must_have_the_same_cases():
    table = make_table().assign(seed=np.arange(120) // 60)
    with pytest.raises(UserError, match="seed 0"):
        score_binary(table, against=table.assign(seed=1 - table.seed))
