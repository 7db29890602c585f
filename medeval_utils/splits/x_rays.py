"""Chest X-rays by patient, with a few boxed test patients moved over to supply training boxes."""

import hashlib

import numpy as np
import pandas as pd

from medeval_utils.loaders.nih import SAMPLE_RUN

VALIDATION_SHARE = 0.15  # of the training patients
TEST_SHARE = 0.2  # of all patients, if the table has no split


def _some_patients(patients: pd.Series, share: float, seed: int) -> pd.Series:
    """True for every row of a random share of the patients."""
    names = np.sort(patients.unique())
    shuffled = np.random.default_rng(seed).permutation(names)
    return patients.isin(shuffled[: round(len(names) * share)])


def fifths(patients: pd.Series) -> pd.Series:
    """Each row's fifth, from 0 to 4. A patient's rows stay together, in any order of rows."""
    names = np.random.default_rng(0).permutation(np.sort(patients.unique()))
    return patients.map({name: position % 5 for position, name in enumerate(names)})


def _hashed(patient: str) -> bytes:
    return hashlib.sha256(patient.zfill(8).encode()).digest()


def box_patients(labels: pd.DataFrame, boxes: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The fifth of boxed test patients that supply boxes: two thirds train, and a third validate.

    Ordered by a hash, they are the same for every seed and for any subset of the images. None has
    an image among the sample's consecutive ones, so its AUC test set stays whole.
    """
    is_tested = labels.split.fillna("test") == "test"
    boxed = set(labels.patient[labels.case.isin(boxes.case) & is_tested])
    in_sample = set(labels.patient[labels.case.between(*SAMPLE_RUN)])
    suppliers = sorted(boxed - in_sample, key=_hashed)[: round(len(boxed) / 5)]
    third = len(suppliers) // 3
    return suppliers[third:], suppliers[:third]


def _default_split(labels: pd.DataFrame, boxes: pd.DataFrame) -> np.ndarray:
    has_a_box = labels.patient.isin(labels.patient[labels.case.isin(boxes.case)])
    is_drawn = _some_patients(labels.patient, TEST_SHARE, seed=0)
    return np.where(has_a_box | is_drawn, "test", "train")


def chest_split(labels: pd.DataFrame, boxes: pd.DataFrame, seed: int) -> pd.Series:
    """The given split, with validation cut from training by patient, and the box patients moved.

    Without one, the boxed patients and a fifth of all are the test patients. Of a box patient's
    images, only those with a box are used.
    """
    if labels.split.isna().any():
        labels = labels.assign(split=_default_split(labels, boxes))
    split = labels.split.copy()
    if not (split == "validation").any():
        trains = split == "train"
        is_drawn = _some_patients(labels.patient.where(trains, ""), VALIDATION_SHARE, seed)
        split[trains & is_drawn] = "validation"
    for patients, role in zip(box_patients(labels, boxes), ("train", "validation"), strict=True):
        is_theirs = labels.patient.isin(patients)
        has_a_box = labels.case[is_theirs].isin(boxes.case)
        split[is_theirs] = np.where(has_a_box, role, "")
    return split
