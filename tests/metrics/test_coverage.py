"""The coverage of 95% intervals in simulated studies."""

import pytest

from benchmarks.studies import Design, coverage


# With 300 studies, a true coverage of 95% is observed within three points, 49 times in 50.
@pytest.mark.parametrize(
    "design",
    [
        Design("AUC", 300, 1, (0.9, 0.85), positives=5),
        Design("AUC", 120, 1, (0.94, 0.92), positives=60),
        Design("AUC", 19, 30, (0.8, 0.75)),
        Design("mean AUC", 91, None, (0.7, 0.68)),
        Design("accuracy", 5, 30, (0.85, 0.8)),
        Design("macro F1", 10, None, (0.85, 0.8)),
        Design("boxes", 20, None, (0.2, 0.15)),
        Design("AUC", 100, 1, (0.8, 0.75), seeds=5, luck=0.4),
        Design("accuracy", 60, 2, (0.85, 0.8), seeds=5, luck=0.2, own_cases=True),
    ],
    ids=str,
)
def test_coverage_is_at_least_93_percent_in_difficult_designs(design):
    assert min(coverage(design, 300)) >= 0.93


@pytest.mark.parametrize("metric", ["AUC", "accuracy", "macro F1"])
def test_coverage_is_nominal_for_many_independent_cases(metric):
    single, paired = coverage(Design(metric, 300, 1, (0.8, 0.75)), 1000)
    assert 0.93 <= single <= 0.97
    assert 0.93 <= paired <= 0.97
