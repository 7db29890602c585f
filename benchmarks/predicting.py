"""Seconds an X-ray for `predict` with DenseNet-121, beside a bare forward pass and torchxrayvision.

The time does not depend on the weights, so ours trains briefly on phantoms, and the peers are
untrained. All three stop after the third dense block, where our maps are taken. Loading a model is
left out of each, by timing more images than a first few and taking the difference.
"""

import io
import os
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import skimage
import torch
import torchvision
import torchxrayvision as xrv
from PIL import Image

from benchmarks import Row, seconds
from benchmarks.inputs import medeval, original_x_rays
from medeval_utils.backbones import Backbone
from medeval_utils.loaders import nih
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs.predicting import BATCH_SIZE, predict
from medeval_utils.training.trainer import Trainer

FEW = 16
COUNT = 256
PEER_COUNT = 32
SIZE = 224
BRIEFLY = f"backbone=densenet121.tv_in1k size={SIZE} seeds=1 warm_epochs=1 epochs=1 preset=quick"


def _folder_of(paths: list[str], folder: Path) -> Path:
    folder.mkdir()
    for number, path in enumerate(paths):
        os.symlink(path, folder / f"{number}.png")
    return folder


@torch.no_grad()
def _bare_forward(network: Backbone, batch: torch.Tensor) -> None:
    for _ in range(COUNT // len(batch)):
        network(batch).cpu()


@torch.no_grad()
def _torchxrayvision(network: torch.nn.Module, paths: list[str]) -> None:
    """The steps of its README."""
    steps = [xrv.datasets.XRayCenterCrop(), xrv.datasets.XRayResizer(SIZE)]
    transform = torchvision.transforms.Compose(steps)
    for path in paths:
        image = xrv.datasets.normalize(skimage.io.imread(path), 255)
        grey = image.mean(2) if image.ndim == 3 else image
        network(torch.from_numpy(transform(grey[None]))[None])


def _beside_peers(name: str, run: Path, paths: list[str], place: Path) -> Iterator[Row]:
    trainer = Trainer()
    backbone = Backbone("densenet121", SIZE, pretrained=False, blocks=[-2])
    trainer.place(backbone)
    peer = xrv.models.DenseNet(weights=None, apply_sigmoid=True).eval()
    peer.features = peer.features[:-3]
    ours_on = partial(predict, run, out=place / "out", model="kacl")
    with redirect_stderr(io.StringIO()):
        few, many, bare, theirs = seconds(
            partial(ours_on, _folder_of(paths[:FEW], place / f"few {name}")),
            partial(ours_on, _folder_of(paths, place / f"many {name}")),
            partial(
                _bare_forward, backbone, trainer.tensor(torch.zeros(BATCH_SIZE, 1, SIZE, SIZE))
            ),
            partial(_torchxrayvision, peer, paths[:PEER_COUNT]),
            repeats=2,
        )
    ours = (many - few) / COUNT
    yield Row(f"predicting, an image of {name}", ours, theirs / PEER_COUNT, "torchxrayvision", 2)
    yield Row(f"predicting, overhead at {name}", ours, bare / COUNT, "bare forward", 0.9)
    yield Row(f"predicting, loading and {FEW} images of {name}", few)


def _briefly_trained(place: Path) -> Path:
    source = phantom_folder("chest_xray")
    labels = nih.load(source, nih.load_labels(source)).drop_duplicates("patient")[:24]
    labels.rename(columns={"path": "image"})[["image", "patient", "findings"]].to_csv(
        place / "t.csv"
    )
    data = ["-p", "dataset", place / "t.csv"]
    medeval("reproduce", "chest_xray", *data, f"--params={BRIEFLY}", f"--out={place}")
    return next(place.glob("t/chest_xray*"))


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        place = Path(name)
        trained = _briefly_trained(place)
        originals = original_x_rays(FEW + COUNT)
        Image.open(originals[0]).resize((SIZE, SIZE)).save(place / "small.png")
        yield from _beside_peers("1024 px", trained, originals, place)
        yield from _beside_peers("224 px", trained, [f"{place}/small.png"] * len(originals), place)
