"""The models that a run keeps for new images: what they are, and how their parts are read back."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save
from torch import nn

from medeval_utils.backbones import Backbone
from medeval_utils.loaders.masks import MARGIN
from medeval_utils.training.checkpoints import Weights, weights_of
from medeval_utils.training.features import FrozenEncoder
from medeval_utils.training.trainer import Trainer

MANIFEST = "weights/models.json"
Part = nn.Module | FrozenEncoder | dict[str, np.ndarray]


class Reading(NamedTuple):
    """One way to decode an image, as `read_image` takes it."""

    size: int
    channels: int = 1
    margin: float = MARGIN


@dataclass(frozen=True)
class Model:
    name: str
    trained_on: str  # in words
    outputs: Sequence[str]  # the columns of its scores
    readings: Sequence[Reading]
    modalities: Sequence[str] = ()  # if a case has images of several kinds
    facts: dict[str, Any] = field(default_factory=dict)  # for the notebook's own `Predictor`
    probe: list[list[float]] = field(default_factory=list)  # its scores on the probe images
    probe_boxes: list | None = None  # its boxes on them, with None for NaN


class Answer(NamedTuple):
    chances: np.ndarray  # (case, output)
    maps: np.ndarray | None = None  # (case, output, rows, columns)
    boxes: np.ndarray | None = None  # (case, output, 4), in the frame of the true boxes


Predict = Callable[[list[np.ndarray], np.ndarray], Answer]
"""Takes the pixels of each reading, by row and then by modality, and each row's case number."""


def part_file(name: str) -> str:
    return f"weights/{name}.safetensors"


def serialised(part: Part, metadata: dict[str, str]) -> bytes:
    if isinstance(part, dict):
        tensors = {name: torch.tensor(np.ascontiguousarray(part[name])) for name in part}
        return save(tensors, metadata)
    return save(weights_of(part.backbone if isinstance(part, FrozenEncoder) else part), metadata)


def manifest(models: Sequence[Model], encoders: dict[str, Any]) -> bytes:
    content = {
        "models": [asdict(model) for model in models],
        "encoders": encoders,
        "resizes_to_whole_patches": True,
    }
    return json.dumps(content, indent=1).encode()


class Saved:
    """A run's `models`, and their parts. `read` gives the content of a file of the run."""

    def __init__(
        self, read: Callable[[str], bytes], parameters: dict[str, Any], trainer: Trainer
    ) -> None:
        content = json.loads(read(MANIFEST))
        self.models = [
            Model(**entry | {"readings": [Reading(*reading) for reading in entry["readings"]]})
            for entry in content["models"]
        ]
        self.setting = SimpleNamespace(**parameters)
        self.trainer = trainer
        self._read = read
        self._recipes = content["encoders"]
        self._resizes_to_whole_patches = content.get("resizes_to_whole_patches", False)
        self._encoders: dict[str, FrozenEncoder] = {}

    def weights(self, name: str) -> Weights:
        return load(self._read(part_file(name)))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {key: values.numpy() for key, values in self.weights(name).items()}

    def fill[Network: nn.Module](self, name: str, network: Network) -> Network:
        """`network` with these weights, ready to predict. It need not use them all."""
        weights = self.weights(name)
        network.load_state_dict({key: weights[key] for key in network.state_dict()})
        for module in network.modules():
            if isinstance(module, Backbone) and not self._resizes_to_whole_patches:
                module.covered_size = module.size  # the preprocessing that 0.3.0 trained with
        self.trainer.place(network.eval().requires_grad_(False))
        return network

    def encoder(self, name: str) -> FrozenEncoder:
        """It leaves nothing in the cache."""
        if name not in self._encoders:
            encoder = FrozenEncoder(
                self.trainer, **self._recipes[name], pretrained=False, cached=False
            )
            self.fill(name, encoder.backbone)
            self._encoders[name] = encoder
        return self._encoders[name]
