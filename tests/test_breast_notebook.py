"""The breast notebook's own definitions, and the tables and comparisons that it relies on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_curve
from sklearn.preprocessing import StandardScaler

from medeval_utils import UserError
from medeval_utils.loaders import pairs
from medeval_utils.loaders.images import read_image
from medeval_utils.papers import PAPERS
from medeval_utils.runs.notebooks import load_definitions
from medeval_utils.scoring.readers import compare_with_reader
from medeval_utils.scoring.rows import select_rows
from medeval_utils.training.trainer import Trainer

LABELS = np.arange(60) % 2
INPUTS = np.random.default_rng(0).normal(LABELS[:, None, None] / 3, 1, (60, 2, 80)).astype("f4")


@pytest.fixture(scope="module")
def breast():
    return load_definitions(PAPERS["breast"].notebook)


def lesson_on(breast, inputs=INPUTS, labels=LABELS, lesions=range(60)):
    views = breast.Views(inputs, labels, np.array(lesions))
    setting = SimpleNamespace(steps=60, fusion="two_stage")
    return breast.Lesson(Trainer("cpu"), setting, views, breast.PENALTIES)


def one_fold(breast, lesson, test=(58, 59)):
    errors = np.tile(np.abs(np.log(breast.PENALTIES / 0.25)), 2)
    return breast.step(lesson, "fold", breast.held_out, np.arange(50), np.array(test), errors)


def test_principal_axes_keep_every_dot_product_with_the_training_images(breast):
    seen, other = breast.on_principal_axes(INPUTS[:50], INPUTS[50:])
    scaler = StandardScaler().fit(INPUTS[:50, 1])
    expected = scaler.transform(INPUTS[50:, 1]) @ scaler.transform(INPUTS[:50, 1]).T / 80
    assert np.allclose(other[:, 1] @ seen[:, 1].T, expected, atol=0.005)


def test_training_reaches_scikit_learns_optimum(breast):
    lesson = lesson_on(breast)
    (seen,) = lesson.prepared(np.arange(45))
    seen = seen._replace(inputs=seen.inputs[:, 0])
    torch.manual_seed(0)
    model = torch.nn.Linear(45, 1, bias=False)
    breast.fit_features(lesson, model, seen, penalty=0.25)
    expected = LogisticRegression(alpha=0.5, fit_intercept=False, class_weight="balanced", tol=1e-8)
    expected.fit(seen.inputs, seen.labels)
    assert np.allclose(model.weight.detach(), expected.coef_, rtol=0.02, atol=0.01)


def test_a_held_out_lesion_has_no_say_in_anothers_score_nor_its_label_in_its_own(breast):
    changed = INPUTS.copy()
    changed[59] *= 100
    labels = np.r_[LABELS[:50], 1 - LABELS[50:]]
    before = one_fold(breast, lesson_on(breast))
    after = one_fold(breast, lesson_on(breast, changed, labels))
    assert np.allclose(before[0], after[0], atol=1e-6) and not np.allclose(before[1], after[1])


def test_a_lesions_score_is_the_mean_over_its_appearances(breast):
    apart = one_fold(breast, lesson_on(breast), (57, 59))
    together = one_fold(breast, lesson_on(breast, lesions=[*range(59), 57]), (57,))
    assert np.allclose(together, apart.mean(0), atol=1e-6)


def test_a_lesion_counts_once_and_the_classes_alike(breast):
    views = breast.Views(None, np.array([0, 0, 0, 1]), np.array([0, 0, 1, 2]))
    assert list(breast.row_weights(views)) == [1 / 8, 1 / 8, 1 / 4, 1 / 2]


def test_the_second_stage_learns_fusion_and_leaves_the_single_networks_alone(breast):
    lesson = lesson_on(breast)
    seen, unseen = lesson.prepared(np.arange(40), np.arange(40, 60))
    torch.manual_seed(0)
    model = breast.first_stage(lesson, seen, 0.25)
    before = breast.chances(lesson, model, unseen)
    breast.second_stage(lesson, model, breast.joined_features(lesson, model, seen), 0.25)
    after = breast.chances(lesson, model, unseen)
    assert (before[:, :2] == after[:, :2]).all()
    assert ((after[:, 2] > 0.5) == unseen.labels).mean() >= 0.9


def test_no_job_tunes_on_a_patient_whom_it_tests(breast):
    cases = pd.DataFrame({"label": np.arange(300) % 2, "patient": np.arange(300) % 250})
    protocol = breast.leave_one_out(cases, 1)
    assert [len(train) for job in protocol for train, _ in job.folds] == [119] * 120
    others = breast.cross_validation(cases, 10, 1) + breast.on_fewer(cases, 60, 1)
    for job in protocol + others + breast.official_split(cases, 1):
        for train, test in job.folds:
            assert not set(cases.patient[test]) & set(
                cases.patient[np.r_[train, job.train, job.tuning]]
            )


def test_the_pitfalls_ridge_is_scikit_learns_and_scales_without_the_cohort(breast):
    values, tuners = INPUTS[:40, 0].astype(float), INPUTS[40:, 0].astype(float)
    y = 2 * LABELS - 1
    found = breast.ridge_leave_one_out(values, tuners, y[:40], y[40:])[0]
    scaled = StandardScaler().fit(tuners).transform(values)
    refitted = [
        KernelRidge(penalty, kernel="poly", degree=1).fit(scaled[1:], y[1:40]).predict(scaled[:1])
        for penalty in (0.3, 1, 3, 10)
    ]
    assert np.abs(np.array(refitted) - found).min() < 1e-3


def test_rings_work_on_any_grid(breast):
    for side in (1, 4, 12):
        assert torch.allclose(
            breast.rings(torch.ones(1, 1, side, side)), torch.tensor([1.0, 1, 1, 0])
        )


def table_of(tmp_path, rows):
    (tmp_path / "p.csv").write_text("lesion,label,patient,birads,mg,us\n" + rows.replace(" ", "\n"))
    return pairs.load(tmp_path / "p.csv")


def test_with_blanks_each_image_of_a_lesion_still_counts_alike(tmp_path):
    found = table_of(
        tmp_path, "a,1,p,3,1.png,x.png a,1,p,5,2.png,y.png a,1,p,,,z.png b,0,q,2,3.png,w.png"
    )
    own = found[found.lesion == "a"]
    assert (
        list(own.path_mg.value_counts()) == [3, 3] and list(own.path_us.value_counts()) == [2] * 3
    )
    assert set(own.birads) == {5} and len(found) == 7


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a,0,p,3,2.png,y.png", "other values"),
        ("a,1,q,3,2.png,y.png", "other values"),
        ("b,1,q,3,,y.png", "no image under 'mg'"),
    ],
)
def test_a_lesions_rows_must_agree_and_cover_both_modalities(tmp_path, second, message):
    with pytest.raises(UserError, match=message):
        table_of(tmp_path, f"a,1,p,3,1.png,x.png {second}")


def test_a_lesion_at_the_edge_stays_in_the_middle_of_its_crop(tmp_path):
    lesion = np.pad(np.full((10, 10), 255, "u1"), [(1, 49), (30, 20)])
    Image.fromarray(lesion).save(path := tmp_path / "a.png")
    assert (read_image(path, 22, mask=path, margin=0.6)[0] == np.pad(lesion[1:11, 30:40], 6)).all()


def study(random, count=300):
    """A reader who flags an impression above 1, and a model whose scores lie 1.5 apart."""
    label = np.arange(count) % 2
    shared = random.normal(size=count)
    impression = 1.2 * label + 0.6 * shared + 0.8 * random.normal(size=count)
    cases = pd.DataFrame({"case": range(count), "patient": range(count), "label": label})
    ours = cases.assign(model="ours", score=1.5 * label + shared)
    theirs = cases.assign(model="reader", score=np.where(impression > 1, 5, 3))
    return pd.concat([ours, theirs]).assign(experiment="test")


def test_a_readers_point_agrees_with_scikit_learn():
    cases = study(np.random.default_rng(0))
    ours, theirs = cases[cases.model == "ours"], cases[cases.model == "reader"]
    specificity, sensitivity = recall_score(theirs.label, theirs.score >= 5, average=None)
    false_rates, true_rates, _ = roc_curve(ours.label, ours.score)
    matched = true_rates[false_rates <= 1 - specificity + 1e-9].max()
    found = compare_with_reader(cases, "ours", "reader", [5], 100).value
    assert list(found) == pytest.approx([specificity, sensitivity, matched, matched - sensitivity])


def test_the_interval_at_a_readers_point_holds_the_truth():
    random = np.random.default_rng(0)
    truth = norm.cdf(0.5) - norm.cdf(0.2)
    found = pd.concat(
        compare_with_reader(study(random), "ours", "reader", [5], 100) for _ in range(150)
    )
    gaps = select_rows(found, against=...)
    assert 0.92 <= ((gaps.low < truth) & (truth < gaps.high)).mean() < 1


def test_ridge_as_a_linear_model_equals_kernel_ridge(breast):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"label": [0, 1] * 40, "patient": range(80), "number": range(80)})
    values = 5 + random.normal(table.label.to_numpy()[:, None] / 2, size=(80, 12)) * range(1, 13)
    seen = table[20:]
    gram = breast.kernel(values, values[20:])
    _, penalty, to_chance = breast.choose_ridge([gram], seen)
    model = KernelRidge(penalty, kernel="precomputed").fit(gram[20:, 20:], 2 * seen.label - 1)
    expected = to_chance.predict_proba(model.predict(gram[:20, 20:])[:, None])[:, 1]
    assert np.allclose(breast.ridge_fold([values], table, table.patient[:20]), expected)
