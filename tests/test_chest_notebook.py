"""The chest notebook's own definitions."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from medeval_utils.metrics.boxes import iou
from medeval_utils.papers import PAPERS
from medeval_utils.runs import notebooks
from medeval_utils.scoring.claims import claims_together
from medeval_utils.scoring.rows import build_table
from medeval_utils.splits.x_rays import fifths
from medeval_utils.training.trainer import Trainer

PATH = PAPERS["chest_xray"].notebook


@pytest.fixture(scope="module")
def chest():
    return notebooks.load_definitions(PATH)


def parts(chest, backbone=None):
    """Eight phantoms, of which the first has a true box, and an untrained classifier."""
    torch.manual_seed(0)
    pixels, _ = chest.phantoms(32)
    inputs = pixels if backbone else np.random.default_rng(0).random((8, 4, 4, 6), np.float32)
    boxes = np.full((8, 9, 4), np.nan)
    boxes[0, 0] = 0.1, 0.2, 0.3, 0.4
    model = chest.new_classifier(inputs, SimpleNamespace(backbone=backbone, size=32, frozen=0))
    return chest.XRays(pixels, inputs, np.eye(8, 9), boxes), model


def test_focal_loss_is_torchvisions_without_alpha(chest):
    logits, targets = torch.randn(5, 9), torch.eye(9)[:5]
    expected = sigmoid_focal_loss(logits, targets, alpha=-1, reduction="sum") / 5
    torch.testing.assert_close(chest.focal_loss(logits, targets), expected)


@pytest.mark.parametrize("backbone", [None, "small_cnn"])
def test_the_contrastive_gradient_reaches_the_encoder_and_not_the_start(chest, backbone):
    batch, start = parts(chest, backbone)
    model = chest.KACL(start, 0.1).train()
    model(batch)["contrastive"].backward()
    for layer in (model.encoder, model.radiomic_encoder):
        weights = [value for value in layer.parameters() if value.ndim > 1]
        assert all(value.grad.abs().max() > 0 for value in weights)
    assert model.outputs.weight.grad is None
    assert all(value.grad is None for value in start.parameters())


def test_a_true_box_is_the_loops_region_and_grad_cam_gives_the_others(chest):
    batch, model = parts(chest)
    features, windows = model.eval().encode(batch)
    regions = chest.choose_regions(model, features, windows, batch)
    from_maps = chest.map_boxes(chest.heat_maps(model, features, np.arange(8)), 0.5, 32)
    has_a_map = np.isfinite(from_maps[:, 0]) & (np.arange(8) > 0)
    assert list(regions[0]) == [0.1, 0.2, 0.3, 0.4] and has_a_map.sum() > 2
    assert np.allclose(regions[has_a_map], from_maps[has_a_map])


def test_each_ablation_breaks_its_link(chest):
    batch, start = parts(chest)
    model = chest.KACL(start, 0.1).eval()
    partners = {}
    for model.arm in chest.ARMS[1:]:
        _, partners[model.arm] = model.pairs(*model.encode(batch), batch)
    torch.testing.assert_close(partners["shuffled_radiomics"], partners["kacl"].roll(1, 0))
    assert not torch.isclose(partners["random_regions"], partners["kacl"]).all(1).any()


def test_every_arm_gets_the_same_batches_and_the_boxed_image_twice(chest, monkeypatch):
    batch, start = parts(chest)
    setting = SimpleNamespace(
        contrastive_weight=0.1, epochs=1, learning_rate=1e-3, restart=1, batch_size=4
    )
    lesson = chest.Lesson(Trainer("cpu"), setting, batch, np.arange(8), np.arange(8), "seed0")
    seen = []
    take = chest.XRays.take
    monkeypatch.setattr(chest, "diagnose", lambda *_: {})
    monkeypatch.setattr(chest.KACL, "forward", chest.Classifier.forward)
    monkeypatch.setattr(chest.XRays, "take", lambda *both: seen.extend(both[1]) or take(*both))
    for arm in chest.ARMS:
        chest.go_on(lesson, start, arm, pd.DataFrame())
    first, *others = np.reshape(seen, (4, -1))
    assert list(np.bincount(first)) == [2] + [1] * 7 and (others == first).all()


def test_without_evidence_the_safest_box_is_the_usual_one(chest):
    boxes = pd.DataFrame([[300, 400, 450, 350]] * 3, columns=chest.BOX).assign(kind=chest.HEART)
    priors = [chest.Prior(chest.plausible_boxes(boxes, kind), 8) for kind in range(8)]
    first, second = chest.safest_boxes(priors, boxes.kind[:2], np.zeros((2, 64)))
    assert (first == second).all() and iou(first, [300, 400, 450, 350]) > 0.8


def test_fifths_keep_patients_whole_in_any_order():
    patients = pd.Series(np.random.default_rng(0).integers(0, 50, 400).astype(str))
    parts = fifths(patients)
    assert set(patients.groupby(parts).nunique()) == {10}
    assert fifths(patients[::-1]).sort_index().equals(parts)


def test_several_tests_of_one_claim_are_corrected_together():
    row = dict(experiment="test", model="a", against="b", metric="auc", value=0.1, low=0.01, n=9)
    rows = build_table([row | {"class": "all", "high": 0.2, "p_value": p} for p in (0.04, 0.001)])
    rows = pd.concat([rows, rows[:1]])
    verdicts = [claim["verdict"] for claim in claims_together("a beats b", "", rows)]
    assert verdicts == ["inconclusive", "supported", "inconclusive"]


def test_each_disease_gets_its_own_cut(chest):
    axis = np.linspace(-1, 1, 32)
    hill = np.exp(-(axis**2 + axis[:, None] ** 2) / 0.3)
    wide, narrow = (1024 * chest.map_boxes(hill[None], cut)[0] for cut in (0.2, 0.9))
    wanted = pd.DataFrame([wide, wide, narrow], columns=chest.BOX).assign(kind=[0, 0, 5])
    cuts = chest.best_cuts(np.array([hill] * 3), wanted)
    assert cuts[0] <= 0.3 and cuts[5] == 0.9 and cuts[7] == cuts[0]
