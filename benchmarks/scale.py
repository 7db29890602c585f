"""Small generated files under NIH's whole label table, from loading to scoring."""

import os
import resource
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import Row, seconds
from benchmarks.inputs import peak_gigabytes
from medeval_utils import score_chest_xray
from medeval_utils.backbones import Backbone
from medeval_utils.loaders import nih, nih_boxes
from medeval_utils.loaders.images import load_images
from medeval_utils.papers import PAPERS
from medeval_utils.runs.data_choice import resolve
from medeval_utils.splits import audit, fingerprints
from medeval_utils.splits.folds import splits_table
from medeval_utils.splits.x_rays import chest_split
from medeval_utils.training.trainer import Trainer

SIZE = 32


def _pipeline(folder: Path) -> None:
    labels = nih.load_labels(folder)
    labels["split"] = chest_split(labels, nih_boxes.load(folder), seed=0)
    cases = nih.load(folder, labels)
    pixels = load_images(cases.path, SIZE).pixels
    splits = splits_table("test", cases, [cases.split])
    audit.require_no_leak(splits, fingerprints.of_arrays(cases.case, pixels))

    trainer = Trainer("cpu")
    targets = trainer.tensor(cases[nih.CLASSES])
    encoder = Backbone("small_cnn", SIZE)
    outputs = nn.Linear(encoder.width, len(nih.CLASSES))
    model = nn.Sequential(encoder, nn.AdaptiveAvgPool2d(1), nn.Flatten(), outputs)

    def logits_of(batch: np.ndarray) -> Tensor:
        return model(trainer.tensor(pixels[batch]))

    def loss_of(_: nn.Module, batch: np.ndarray) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits_of(batch), targets[batch])

    training_rows = np.flatnonzero(cases.split == "train")
    test_rows = np.flatnonzero(cases.split == "test")
    trainer.fit(model, loss_of, training_rows[::20], epochs=1, learning_rate=1e-3)
    scores = pd.DataFrame(trainer.predict(model, logits_of, test_rows), columns=nih.CLASSES)
    score_chest_xray(scores.assign(image=cases.case.to_numpy()[test_rows]), data_dir=folder)


def _measure(step: int) -> tuple[float, float]:
    """Seconds and peak GB for every `step`th image."""
    sample = resolve(PAPERS["chest_xray"], "sample").path
    random = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["MEDEVAL_CACHE"] = str(folder / ".cache")
        for table in sample.glob("*.*"):
            shutil.copyfile(table, folder / table.name)
        for case in nih.load_labels(folder).case[::step]:
            noise = random.integers(0, 256, (16, 16), np.uint8)
            Image.fromarray(noise).save(folder / f"{case}.png")
        (taken,) = seconds(partial(_pipeline, folder), repeats=1)
    return taken, peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def run() -> Iterator[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        (quarter, _), (whole, memory) = pool.map(_measure, [4, 1])
    yield Row("112,120 images", whole, 4 * quarter, "four times a quarter of them", 1)
    yield Row("112,120 images, GB", memory, 6, "budget", 1)
