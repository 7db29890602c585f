"""The cohorts and folds of the papers' protocols."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from medeval_utils.loaders import nih, nih_boxes, osteosarcoma
from medeval_utils.splits.cohort import draw_cohort
from medeval_utils.splits.folds import cross_validation
from medeval_utils.splits.x_rays import box_patients, chest_split


@given(st.integers(0, 999))
def test_cohort_is_balanced_and_has_no_patient_twice(seed):
    cases = pd.DataFrame({"patient": np.arange(400) * 3 // 4, "label": np.arange(400) % 5 // 3})

    cohort_indices, tuning_indices = draw_cohort(cases, seed)

    assert (len(cohort_indices), len(tuning_indices)) == (120, 33)
    assert cases.label[cohort_indices].sum() == 60
    assert cases.patient[np.r_[cohort_indices, tuning_indices]].is_unique


@given(st.integers(0, 999))
def test_each_case_is_tested_once_and_no_slide_is_split(seed):
    slides = np.arange(90) // 3

    folds = np.array(cross_validation(np.arange(90) % 4, slides, slides, 5, seed))

    assert ((folds == "test").sum(0) == 1).all()
    assert ((folds == "validation").sum(0) <= 1).all()
    assert (folds[:, ::3] == folds[:, 2::3]).all()


def test_every_fold_has_a_validation_set_with_three_classes(data):
    tiles, _ = osteosarcoma.load_features(data / "osteosarcoma")
    for unit in ("slide", "patient"):
        for splits in cross_validation(tiles.label, tiles[unit], tiles.slide, 5, 0):
            validation_tiles = tiles[splits == "validation"]
            assert 0.1 < len(validation_tiles) / (splits != "test").sum() < 0.3
            assert validation_tiles.label.nunique() >= 3


def test_chest_test_set_is_fixed_and_no_patient_is_split(data):
    labels = nih.load_labels(data / "nih")
    boxes = nih_boxes.load(data / "nih")

    first, second = (chest_split(labels, boxes, seed) for seed in (0, 1))

    assert sum(map(len, box_patients(labels, boxes))) == 145
    assert ((first == "test") == (second == "test")).all()
    assert (first != second).any()
    assert (first[labels.case.between(*nih.SAMPLE_RUN)] == "test").sum() == 1492
    assert first[first != ""].groupby(labels.patient).nunique().max() == 1
