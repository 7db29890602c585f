"""The osteosarcoma notebook's own definitions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from medeval_utils.loaders import osteosarcoma
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs.notebooks import load_definitions
from medeval_utils.training.trainer import Trainer


@pytest.fixture(scope="module")
def tiles():
    return load_definitions(PAPERS["osteosarcoma"].notebook)


@pytest.fixture(scope="module")
def folds(tiles):
    cases = osteosarcoma.load(phantom_folder("osteosarcoma"))
    found = {}
    for fold in tiles.folds_on(cases, 3, range(1)):
        found.setdefault(fold.experiment, []).append(fold)
    return found


def lesson_on(tiles, y):
    random = np.random.default_rng(0)
    kinds = [*tiles.BASELINES, "colour"]
    features = {kind: random.normal(np.eye(4, 12)[y] * 2).astype("f4") for kind in kinds}
    return tiles.Lesson(
        Trainer("cpu"), SimpleNamespace(steps=60, fine_tune=False), None, features, {}
    )


def test_a_head_reaches_scikit_learns_optimum(tiles):
    seen = pd.DataFrame({"case": range(90), "y": np.repeat([0, 1, 2], [50, 25, 15])})
    lesson = lesson_on(tiles, seen.y)
    values = 7 + 3 * lesson.features["cnn"]
    torch.manual_seed(0)
    found = tiles.guess(lesson, values, seen, seen, tiles.Recipe(3, 0.1))
    spread = values.std(0)
    scaled = (values - values.mean(0)) / (spread + 0.1 * spread.mean()) / 12**0.5
    with_bias = np.c_[scaled, np.ones(90)]
    expected = LogisticRegression(alpha=0.2, fit_intercept=False, class_weight="balanced", tol=1e-8)
    assert np.allclose(found, expected.fit(with_bias, seen.y).predict_proba(with_bias), atol=0.02)


def test_a_class_that_was_never_seen_is_never_named(tiles):
    seen = pd.DataFrame({"case": range(20), "y": [0, 2] * 10})
    lesson = lesson_on(tiles, seen.y)
    found = tiles.guess(lesson, lesson.features["cnn"], seen, seen, tiles.Recipe(3, 1, hidden=8))
    assert found[:, 1].max() == 0


def test_the_test_tiles_labels_change_no_answer(tiles, folds):
    fold = folds["4class_patient"][0]
    lesson = lesson_on(tiles, fold.cases.y)
    crops = np.stack([lesson.features[kind] for kind in tiles.BASELINES], axis=1)
    is_test = fold.cases.role == "test"
    wrong = fold.cases.assign(
        y=fold.cases.y.mask(is_test, 0), label=fold.cases.label.mask(is_test, "NT")
    )
    answers = [
        tiles.answer_fold(lesson, crops, each) for each in (fold, fold._replace(cases=wrong))
    ]
    assert (answers[0] == answers[1]).all() and np.allclose(answers[0].sum(1), 1, atol=1e-5)


def test_the_matched_split_starves_the_classes_alike_and_keeps_the_patient(folds):
    by_patient = {fold.having("test").patient.iloc[0]: fold for fold in folds["4class_patient"]}
    tested = []
    for fold in folds["4class_matched"]:
        (patient,) = set(fold.having("test").patient)
        expected = by_patient[patient].having("train", "validation").label
        assert sorted(fold.having("train").label) == sorted(expected)
        assert patient in set(fold.having("train").patient)
        tested += list(fold.having("test").case)
    assert sorted(tested) == sorted(fold.cases.case)


def test_the_control_knows_the_patient_and_nothing_else(tiles):
    cases = pd.DataFrame({"patient": [*"aaabbbb", "a", "c"], "role": ["train"] * 7 + ["test"] * 2})
    cases["label"] = ["VT", "VT", "NT", "NT", "NT", "NT", "NT", "NT", "VT"]
    found = tiles.commonest(tiles.Fold("", 0, 0, cases, ["NT", "VT"]))
    assert np.allclose(found, [[1 / 3, 2 / 3], [5 / 7, 2 / 7]])


def test_weights_by_patient_even_out_each_class(tiles):
    seen = pd.DataFrame({"y": [0, 0, 0, 1], "patient": [*"aaba"]})
    assert list(tiles.balanced(seen, by_patient=True)) == [1 / 8, 1 / 8, 1 / 4, 1 / 2]


def test_normalising_undoes_a_change_of_stain(tiles):
    tile = torch.from_numpy(tiles.phantom("VT")[None]).float()
    darker = tiles.restain(tile, torch.tensor([[1.3, 1.1, 1.2]]))
    one, other = (tiles.three_stains(version)[1] for version in (tile, darker))
    assert (one - other).abs().mean() < 1 < 5 < (tile - darker).abs().mean()
