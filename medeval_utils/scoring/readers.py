"""A model against a human reader's ordinal ratings, at the reader's own operating points."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from medeval_utils.metrics.bootstrap import RESAMPLES, run_bootstrap
from medeval_utils.metrics.clusters import find_clusters, split_by_seed
from medeval_utils.metrics.estimates import (
    average_seeds,
    create_estimate,
    fill_from_bootstrap,
    subtract_estimates,
)
from medeval_utils.metrics.intervals import compute_interval, compute_paired_interval
from medeval_utils.metrics.ranking import build_positive_rate, build_roc_points
from medeval_utils.metrics.specs import define_ranking
from medeval_utils.scoring.metrics_table import compute_mean_row
from medeval_utils.scoring.rows import Row, build_row, build_table


def _compare_at_point(
    cases: pd.DataFrame, reader_positives: np.ndarray, reader: str, resamples: int
) -> list[Row]:
    """The reader's specificity is an estimate too, so it is matched again in every resample."""
    y_true = cases.label.to_numpy(bool)
    y_score = cases.score.to_numpy(float)
    clusters = find_clusters(cases)
    reader_fpr = build_positive_rate(reader_positives[~y_true], clusters.select_rows(~y_true))
    statistics = [build_positive_rate(reader_positives[y_true], clusters.select_rows(y_true))]
    for rows in split_by_seed(cases).values():
        seed_clusters = clusters.select_rows(rows)
        statistics.append(build_roc_points(y_true[rows], y_score[rows], seed_clusters, reader_fpr))

    empty = create_estimate(define_ranking("sensitivity", "all", y_true, y_score), clusters)
    reader_estimate, *seed_estimates = (
        fill_from_bootstrap(empty, value[0], deviations[0])
        for value, deviations in run_bootstrap(statistics, clusters.count, resamples)
    )
    estimate = average_seeds(empty, seed_estimates)
    difference = subtract_estimates(estimate, reader_estimate)
    interval = compute_paired_interval(estimate, reader_estimate, difference, use_floor=False)
    return [
        build_row(estimate, compute_interval(estimate)),
        build_row(difference, interval, against=reader),
    ]


def compare_with_reader(
    cases: pd.DataFrame,
    model: str,
    reader: str,
    thresholds: Sequence[float],
    resamples: int = RESAMPLES,
) -> pd.DataFrame:
    """Return the reader's sensitivity and specificity at each of `thresholds`, as metrics rows.

    The model gets its sensitivity at the same specificity, and the paired difference. `cases` are
    of one binary experiment and split, in which both scored every case.
    """
    model_cases = cases[cases.model == model]
    reader_cases = cases[cases.model == reader].drop_duplicates("case")
    ratings = model_cases.case.map(reader_cases.set_index("case").score).to_numpy()
    positives = reader_cases[reader_cases.label == 1]
    negatives = reader_cases[reader_cases.label == 0]
    rows = []
    for threshold in thresholds:
        keys = {"experiment": cases.experiment.iloc[0], "split": "test", "threshold": threshold}
        reader_keys = keys | {"model": reader}
        rows += [
            compute_mean_row(negatives.score < threshold, negatives, "specificity", **reader_keys),
            compute_mean_row(positives.score >= threshold, positives, "sensitivity", **reader_keys),
        ]
        for row in _compare_at_point(model_cases, ratings >= threshold, reader, resamples):
            rows.append(row | keys | {"model": model})
    return build_table(rows)
