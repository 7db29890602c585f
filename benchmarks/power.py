"""Power and type I error rate of the paired AUC test, against DeLong's, on independent rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import Row
from benchmarks.studies import Design, simulate_study
from medeval_utils.metrics import compare_roc_auc, delong

STUDY_COUNT = 4000
ALPHA = 0.05
SAMPLE_SIZES = [(300, 10), (300, 20), (300, 30), (300, 60), (300, 100), (120, 60)]
"""The number of rows, and of positives among them."""


def generate_designs() -> Iterator[Design]:
    """Each alternative hypothesis, followed by its null hypothesis at the higher AUC."""
    for row_count, positive_count in SAMPLE_SIZES:
        if positive_count <= 30:
            auc_pairs = [(0.7, 0.57), (0.85, 0.75), (0.94, 0.87)]
        else:
            auc_pairs = [(0.7, 0.62), (0.85, 0.79), (0.94, 0.9)]
        for auc_pair in auc_pairs:
            design = Design("AUC", row_count, 1, auc_pair, positive_count)
            yield design
            yield replace(design, levels=(auc_pair[0], auc_pair[0]))


def is_delong_significant(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    y_true = first.true_0.to_numpy()
    first_placements = delong.placements(y_true, first.score_0.to_numpy())
    differences = first_placements - delong.placements(y_true, second.score_0.to_numpy())
    standard_error = delong.variance(y_true, differences) ** 0.5
    return bool(abs(differences[y_true].mean()) > delong.Z_95 * standard_error)


def compute_rejection_rates(design: Design, study_count: int, seed: int) -> tuple[float, float]:
    """The rejection rates at `ALPHA` of our test and of DeLong's, on the same studies."""
    random = np.random.default_rng(seed)
    rejections = []
    for _ in range(study_count):
        first, second = simulate_study(design, random)
        comparison = compare_roc_auc(first.true_0, first.score_0, second.score_0)
        rejections.append((comparison.p_value < ALPHA, is_delong_significant(first, second)))
    our_rate, delong_rate = np.mean(rejections, axis=0)
    return float(our_rate), float(delong_rate)


def run() -> Iterator[Row]:
    designs = list(generate_designs())
    rates = Parallel(-1)(
        delayed(compute_rejection_rates)(design, STUDY_COUNT, seed)
        for seed, design in enumerate(designs)
    )
    for design, (our_rate, delong_rate) in zip(designs, rates, strict=True):
        quantity = "type I error rate" if design.levels[0] == design.levels[1] else "power"
        yield Row(f"{quantity}: {design}", our_rate, delong_rate, "DeLong's test")
