"""DeLong's variance of an AUC, or of a paired difference of two. Rows must be independent."""

import numpy as np

Z_95 = 1.959963984540054


def placements(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the fraction of the other class that it is correctly ranked against.

    `truth` is boolean. Ties count half.
    """
    _, ranks = np.unique(scores, return_inverse=True)
    counts = np.bincount(2 * ranks + truth, minlength=2 * ranks.max() + 2)
    negatives, positives = counts.reshape(-1, 2).T
    negatives_below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    positives_above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    return np.where(truth, negatives_below[ranks], positives_above[ranks])


def variance(truth: np.ndarray, shares: np.ndarray) -> float:
    """`shares` are one model's placements, or the difference of two. Needs two rows per class."""
    positives = shares[truth]
    negatives = shares[~truth]
    return float(positives.var(ddof=1) / len(positives) + negatives.var(ddof=1) / len(negatives))
