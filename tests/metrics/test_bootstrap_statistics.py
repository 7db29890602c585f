"""A bootstrap statistic equals scikit-learn's metric under the resample's weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_curve

from medeval_utils.metrics import ranking
from medeval_utils.metrics.clusters import find_clusters

Y_TRUE = np.arange(60) % 3 == 0
PATIENTS = np.arange(60) // 4
CLUSTERS = find_clusters(pd.DataFrame({"patient": PATIENTS}))


@given(st.integers(0, 10**6))
def test_weighted_statistics_match_scikit_learn_with_ties(seed):
    generator = np.random.default_rng(seed)
    y_score = generator.integers(0, 9, 60) / 8
    weights = generator.integers(0, 4, (15, 1)).astype(np.float32)
    sample_weight = weights[PATIENTS, 0]
    fpr, tpr, _ = roc_curve(Y_TRUE, y_score, sample_weight=sample_weight, drop_intermediate=False)

    average_precision = ranking.build_average_precision(Y_TRUE, y_score, CLUSTERS)(weights)
    expected = average_precision_score(Y_TRUE, y_score, sample_weight=sample_weight)
    assert average_precision == pytest.approx([expected])

    sensitivity = ranking.build_sensitivity(Y_TRUE, y_score, CLUSTERS, 0.75)(weights)
    assert sensitivity == pytest.approx([tpr[fpr <= 0.25].max()])

    rates = np.array([0.13, 0.57])
    points = ranking.build_roc_points(Y_TRUE, y_score, CLUSTERS, rates)(weights)
    assert points[:, 0] == pytest.approx(np.interp(rates, fpr, tpr))
