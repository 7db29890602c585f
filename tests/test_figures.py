"""The numbers behind figures, the figures' agreement with them, and the verdicts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from medeval_utils.plots import charts
from medeval_utils.plots.text import compared
from medeval_utils.scoring import curves
from medeval_utils.scoring.claims import claim, claims_table
from medeval_utils.scoring.predictions import load_predictions
from medeval_utils.scoring.rows import build_table, select_rows

RANDOM = np.random.default_rng(0)
LESIONS = pd.DataFrame({"lesion": range(200), "label": [0, 1] * 100})
LESIONS["mammography"] = (0.3 * LESIONS.label + 0.7 * RANDOM.random(200)).round(2)
LESIONS["ultrasound"] = RANDOM.random(200)


@pytest.fixture(scope="module")
def scored():
    return load_predictions("breast", LESIONS)


def test_the_drawn_roc_curve_encloses_the_auc_in_its_legend(scored):
    (ax,) = charts.roc(
        curves.compute_roc_curves(scored.classification.cases, scored.classification.task)
    ).axes
    assert ax.get_title() == "malignant: 100 of 200"
    numbers = [text.get_text() for text in ax.get_legend().texts]
    for line, number, model in zip(
        ax.lines[1:], numbers, ["mammography", "ultrasound"], strict=False
    ):
        expected = roc_auc_score(LESIONS.label, LESIONS[model])
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(expected)
        assert line.get_label() == model and number == f"{expected:.2f}"


def test_a_band_holds_its_curve_and_widens_when_rows_repeat_a_patient():
    copies = pd.concat([LESIONS] * 9, ignore_index=True)
    by_row = curves.compute_roc(copies.label, copies.ultrasound, copies)
    by_patient = curves.compute_roc(
        copies.label, copies.ultrasound, copies.assign(patient=copies.lesion)
    )
    band = by_patient.band[1:-1]
    heights = np.interp(band.fpr, by_patient.fpr, by_patient.tpr)
    assert ((band.low <= heights) & (heights <= band.high)).all()
    widths = [(found.band.high - found.band.low).mean() for found in (by_patient, by_row)]
    assert widths[0] / widths[1] == pytest.approx(3, rel=0.2)


def test_calibration_matches_scikit_learn(scored):
    observed, predicted = calibration_curve(
        LESIONS.label, LESIONS.mammography, n_bins=5, strategy="quantile"
    )
    (ax,) = charts.calibration(
        curves.compute_calibration_curves(scored.classification.cases, scored.classification.task)
    ).axes
    (line,) = (line for line in ax.lines if line.get_label() == "mammography")
    assert np.allclose(line.get_xydata(), np.column_stack([predicted, observed]))


def test_a_confusion_matrix_has_the_truth_in_its_rows():
    tiles = pd.DataFrame({"image": range(6), "label": ["NT"] * 4 + ["VT"] * 2})
    scored = load_predictions(
        "osteosarcoma", tiles.assign(prediction=["NT", "VT", "VT", "VT", "VT", "NVT"])
    )
    (ax,) = charts.confusions(
        curves.compute_confusions(scored.classification.cases, scored.classification.task)
    ).axes
    assert [text.get_text() for text in ax.texts] == list("103000011")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["NT", "NVT", "VT"]
    assert ax.get_ylabel() == "true" and ax.get_title().endswith("n = 6")


def test_scores_that_are_no_probabilities_get_a_roc_curve_only():
    scored = load_predictions(
        "breast", LESIONS[["lesion", "label"]].assign(score=9 * LESIONS.ultrasound)
    )
    assert curves.compute_roc_curves(scored.classification.cases, scored.classification.task)
    assert not curves.compute_calibration_curves(
        scored.classification.cases, scored.classification.task
    )
    assert curves.compute_confusions(scored.classification.cases, scored.classification.task) == {}


def test_operating_point_follows_confusion_matrix():
    y_true, y_pred = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]], bool)
    counts = curves.compute_confusion(y_true, y_pred, ["no", "yes"])
    assert counts.to_numpy().tolist() == [[2, 1], [1, 1]]
    dot = charts.operating_point(counts, None, 0.5).axes[0].lines[-1]
    assert np.allclose(dot.get_xydata(), [[1 / 3, 1 / 2]])


def test_differences_are_drawn_with_their_own_intervals(scored):
    rows = select_rows(scored.compute_metrics(), against=...)
    (ax,) = charts.forest("Leads", rows.assign(all="all"), "against", "all", "AUC").axes
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert np.array_equal(ends, rows[["low", "high"]])
    assert np.array_equal(ax.lines[0].get_xdata(), rows.value)


def difference(value, low, high):
    names = {"model": "a", "against": "b", "metric": "auc", "class": "all", "n": 9}
    return build_table([{"value": value, "low": low, "high": high, **names}])


@pytest.mark.parametrize(
    ("row", "verdict", "words"),
    [
        ((0.2, 0.1, 0.3), "supported", "is ahead of"),
        ((-0.2, -0.3, -0.1), "not supported", "is behind"),
        ((0.2, -0.1, 0.5), "inconclusive", "cannot be told apart"),
        ((0.2, 0.0, 0.4), "inconclusive", "cannot be told apart"),
        ((-0.2, -0.4, 0.0), "inconclusive", "cannot be told apart"),
        ((0.9, np.nan, np.nan), "inconclusive", "cannot be told apart"),
        ((np.nan, np.nan, np.nan), "not testable", "undefined"),
    ],
)
def test_only_an_interval_that_excludes_the_value_decides_a_claim(row, verdict, words):
    assert claim("a beats b", "better", difference(*row))["verdict"] == verdict
    assert words in compared(difference(*row))[0]


def test_a_claim_is_held_against_its_own_value_and_some_runs_get_no_verdict():
    below = claim("reaches 0.94", "0.94", difference(0.8, 0.7, 0.9), above=0.94)
    assert below["verdict"] == "not supported"
    assert claim("absent", "", build_table([]))["verdict"] == "not testable"
    withheld = claims_table([below], no_verdict="a quick run").iloc[0]
    assert pd.isna(withheld.verdict) and withheld.ours == 0.8 and "quick" in withheld.note
