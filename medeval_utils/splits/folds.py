"""Folds that keep groups whole. A split gives each case "train", "validation", "test" or ""."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.model_selection import StratifiedGroupKFold

from medeval_utils.errors import UserError

VALIDATION_PARTS = 5


def _codes(groups: ArrayLike) -> np.ndarray:
    return pd.factorize(np.asarray(groups), sort=True)[0]


def group_folds(labels: ArrayLike, groups: ArrayLike, folds: int, seed: int) -> np.ndarray:
    """Each case's fold, with every group in one fold and the labels spread as evenly as can be.

    There are fewer than `folds` if the groups or the cases are too few.
    """
    codes = _codes(groups)
    _, class_sizes = np.unique(labels, return_counts=True)
    count = min(folds, codes.max() + 1, class_sizes.max())
    if count < 2:
        raise UserError("There are too few independent cases to split. Add patients or slides.")

    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    fold_of = np.zeros(len(codes), int)
    with warnings.catch_warnings():
        # A rare class is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held_out) in enumerate(splitter.split(codes, labels, codes)):
            fold_of[held_out] = fold
    return _codes(fold_of)  # in case a fold stayed empty


def _validation_part_of_each_fold(fold_of: np.ndarray, part_of: np.ndarray) -> np.ndarray:
    """A part may lie almost wholly in one fold's test cases, and leave it nothing to validate on.

    So parts are matched to the folds in which they come nearest to a fifth of the other cases.
    """
    overlap = pd.crosstab(fold_of, part_of).to_numpy()  # (fold, part)
    outside_fold = overlap.sum(0) - overlap
    shares = outside_fold / outside_fold.sum(1, keepdims=True)
    is_unusable = (shares == 0) | (shares == 1)
    costs = (shares - 1 / VALIDATION_PARTS) ** 2 + len(shares) * is_unusable
    folds, parts = linear_sum_assignment(costs)
    if len(folds) < len(shares) or is_unusable[folds, parts].any():
        raise UserError(
            "There are too few slides or patients to keep some back for validation. Add more."
        )
    return parts


def cross_validation(
    labels: ArrayLike, groups: ArrayLike, validation_groups: ArrayLike, folds: int, seed: int
) -> list[np.ndarray]:
    """One split per fold. Every case is tested once, and validates at most once.

    With no more groups than `folds`, each group is a fold.
    """
    fold_of = _codes(groups)
    if fold_of.max() >= folds:
        fold_of = group_folds(labels, groups, folds, seed)
    part_of = group_folds(labels, validation_groups, max(VALIDATION_PARTS, folds), seed + 1)
    parts = _validation_part_of_each_fold(fold_of, part_of)
    return [
        np.select([fold_of == fold, part_of == part], ["test", "validation"], "train")
        for fold, part in enumerate(parts)
    ]


def splits_table(
    experiment: str, cases: pd.DataFrame, splits: Sequence[ArrayLike], image: str = "case"
) -> pd.DataFrame:
    """The rows of `splits.csv` for one experiment, given a split for each fold."""
    rows = pd.DataFrame(
        {"experiment": experiment, "fold": 0, "image": cases[image], "patient": cases.patient}
    )
    folds = [rows.assign(fold=fold, split=np.asarray(split)) for fold, split in enumerate(splits)]
    table = pd.concat(folds, ignore_index=True)
    return table[table.split != ""]
