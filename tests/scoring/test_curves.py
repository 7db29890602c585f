"""ROC curves, calibration curves and confusion matrices, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from medeval_utils.scoring import curves
from medeval_utils.scoring.predictions import load_predictions

Y_TRUE = np.arange(60) % 3 == 0
Y_SCORE = 0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random(60)
TABLE = pd.DataFrame({"image": range(60), "label": Y_TRUE, "score": Y_SCORE})


def test_roc_curve_and_its_band_match_scikit_learn_with_ties():
    y_score = Y_SCORE.round(1)
    classification = load_predictions("binary", TABLE.assign(score=y_score)).classification
    fpr, tpr, _ = sk.roc_curve(Y_TRUE, y_score)

    (by_model,) = curves.compute_roc_curves(classification.cases, classification.task).values()
    curve = by_model["model"]

    assert np.trapezoid(curve.tpr, curve.fpr) == pytest.approx(sk.roc_auc_score(Y_TRUE, y_score))
    assert list(curve.band.value) == pytest.approx(np.interp(curve.band.fpr, fpr, tpr))


def test_calibration_curve_matches_scikit_learn():
    classification = load_predictions("binary", TABLE).classification
    observed, predicted = calibration_curve(Y_TRUE, Y_SCORE, n_bins=5, strategy="quantile")

    result = curves.compute_calibration_curves(classification.cases, classification.task)
    (by_model,) = result.values()

    assert list(by_model["model"].value) == pytest.approx(observed)
    assert list(by_model["model"].predicted) == pytest.approx(predicted)


def test_confusion_matrix_matches_scikit_learn():
    classification = load_predictions("binary", TABLE, threshold=0.4).classification
    matrices = curves.compute_confusions(classification.cases, classification.task)
    assert np.array_equal(matrices["model"], sk.confusion_matrix(Y_TRUE, Y_SCORE >= 0.4))
