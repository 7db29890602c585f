"""Radiomics, Grad-CAM and the cost of the feedback loop, on NIH originals."""

from collections.abc import Iterator
from types import SimpleNamespace

import fastrad
import numpy as np
import timm
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

from benchmarks import Row, seconds
from benchmarks.inputs import original_x_rays
from medeval_utils.backbones import Backbone
from medeval_utils.loaders.images import load_images
from medeval_utils.papers import PAPERS
from medeval_utils.runs.notebooks import load_definitions
from medeval_utils.training.maps import enlarge, grad_cam
from medeval_utils.training.radiomics import radiomics
from medeval_utils.training.trainer import Trainer

BATCH = 32
SIZE = 224
DISEASES = 8
PEER_FAMILIES = ["firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"]  # not its 3-D shapes


def _pixels(count: int, size: int) -> np.ndarray:
    return np.array(load_images(original_x_rays(count), size).pixels)


def _radiomics() -> Row:
    pixels = _pixels(BATCH, SIZE)
    boxes = np.random.default_rng(0).integers([0, 0, 16, 16], SIZE // 2, (BATCH, 4))
    settings = fastrad.FeatureSettings(PEER_FAMILIES, device="cpu", force2D=True)
    extractor = fastrad.FeatureExtractor(settings)

    def theirs() -> None:
        for image, (x, y, width, height) in zip(pixels, boxes, strict=True):
            mask = torch.zeros(1, SIZE, SIZE)
            mask[:, y : y + height, x : x + width] = 1
            extractor.extract(fastrad.MedicalImage(torch.tensor(image).float()), fastrad.Mask(mask))

    ours, peer = seconds(lambda: radiomics(pixels[:, 0], boxes), theirs, repeats=2)
    return Row("radiomics, a box at 224 px", ours / BATCH, peer / BATCH, "fastrad", 20)


def _maps(count: int = 4) -> Row:
    batch = torch.tensor(_pixels(count, SIZE)).float()
    encoder = Backbone("resnet18", SIZE, pretrained=False)
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(encoder.width, DISEASES))
    Trainer("cpu").place(encoder)
    plain = timm.create_model("resnet18", num_classes=DISEASES + 1).eval()
    camera = GradCAM(plain, [plain.layer4])

    @torch.no_grad()
    def our_maps() -> None:
        classes = torch.arange(DISEASES).expand(count, DISEASES)
        maps = grad_cam(encoder(batch), head, classes)
        enlarge(maps.flatten(0, 1), SIZE)

    def their_maps() -> None:
        for disease in range(DISEASES):
            camera(batch.expand(-1, 3, -1, -1) / 255, [ClassifierOutputTarget(disease)] * count)

    ours, peer = seconds(our_maps, their_maps, repeats=2)
    return Row("eight maps, an image at 224 px", ours / count, peer / count, "pytorch-grad-cam", 25)


def _loop() -> Row:
    """With the end-to-end CNN, and a disease in every image."""
    notebook = load_definitions(PAPERS["chest_xray"].notebook)
    pixels = _pixels(BATCH, 128)
    targets = np.eye(DISEASES + 1)[np.arange(BATCH) % DISEASES]
    batch = notebook.XRays(pixels, pixels, targets, np.full((*targets.shape, 4), np.nan))
    setting = SimpleNamespace(backbone="resnet18", size=128, frozen=0.25)
    baseline = notebook.new_classifier(pixels, setting, pretrained=False)
    kacl = notebook.KACL(baseline, 0.1)
    for model in (baseline, kacl):
        Trainer("cpu").place(model.train())
    ours, peer = seconds(
        lambda: kacl(batch)["total"].backward(),
        lambda: baseline(batch)["total"].backward(),
        repeats=4,
    )
    return Row("kacl step", ours, peer, "baseline step", 0.8)


def run() -> Iterator[Row]:
    yield _radiomics()
    yield _maps()
    yield _loop()
