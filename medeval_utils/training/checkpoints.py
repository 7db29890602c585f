"""What an interrupted run needs to go on: each model's last epoch, and each finished fold."""

import io
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import Optimizer

from medeval_utils.loaders.ownership import discard, write_files
from medeval_utils.loaders.progress import announce, is_first_process

History = list[dict[str, Any]]
Weights = dict[str, Tensor]
Code = dict[str, str]
"""Digests of the pieces of code that have run, by name."""


@dataclass
class Progress:
    """How far the training of one model has come."""

    history: History = field(default_factory=list)
    best_weights: Weights = field(default_factory=dict)


def weights_of(model: nn.Module) -> Weights:
    """A copy on the CPU, laid out as safetensors needs it."""
    return {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in model.state_dict().items()
    }


def _serialised(model: nn.Module, optimizer: Optimizer, progress: Progress) -> bytes:
    """Tensors named `model/...`, `best/...`, and `<parameter's number>/...` for the optimiser."""
    parts = {"model": weights_of(model), "best": progress.best_weights}
    parts |= optimizer.state_dict()["state"]
    tensors = {}
    for part, values in parts.items():
        for name, value in values.items():
            tensors[f"{part}/{name}"] = value.cpu().contiguous()
    return save(tensors, metadata={"history": json.dumps(progress.history)})


def _restore_optimizer(optimizer: Optimizer, state: dict[int, Weights]) -> None:
    parameters = optimizer.param_groups[0]["params"]
    for number, values in state.items():
        for name, value in values.items():
            if value.ndim:  # fused kernels need each moment laid out in memory as its parameter is
                values[name] = torch.empty_like(parameters[number]).copy_(value)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def load_state(path: Path, model: nn.Module, optimizer: Optimizer) -> Progress:
    """Restore the model and the optimiser from a checkpoint."""
    with safe_open(path, "pt") as file:
        history = json.loads(file.metadata()["history"])
    parts: dict[str, Weights] = defaultdict(dict)
    for key, value in load_file(path).items():
        part, _, name = key.partition("/")
        parts[part][name] = value.clone()
    model.load_state_dict(parts.pop("model"))
    best_weights = parts.pop("best", {})
    _restore_optimizer(optimizer, {int(number): values for number, values in parts.items()})
    return Progress(history, best_weights)


class Checkpoints:
    """Saves to `folder` if there is one, and reads back if `resume` and the code is unchanged.

    `code` tells what has run so far. It is saved beside each checkpoint.
    """

    def __init__(
        self, folder: Path | None = None, resume: bool = False, code: Callable[[], Code] = dict
    ) -> None:
        self.folder = folder
        self.resume = resume
        self.code = code

    def _save(self, file: str, content: Callable[[], bytes]) -> None:
        if self.folder and is_first_process():
            code = json.dumps(self.code()).encode()
            write_files(self.folder, {file: content(), f"{file}.code": code})

    def _was_made_by_this_code(self, path: Path) -> bool:
        """A piece that only one of the two has, such as a later cell's function, is no change."""
        now = self.code()
        note = path.with_name(f"{path.name}.code")
        if not note.exists():
            return not now
        then = json.loads(note.read_text())
        return all(then[name] == now[name] for name in then.keys() & now.keys())

    def _load(self, file: str, read: Callable[[Path], Any]) -> Any:
        """What `read` makes of a checkpoint, or None if there is none to go on from."""
        if not (self.folder and self.resume and (self.folder / file).exists()):
            return None
        path = self.folder / file
        try:
            if self._was_made_by_this_code(path):
                return read(path)
            announce(f"{path.stem} is computed again: other code made its checkpoint.")
        except SafetensorError, ValueError, EOFError:
            announce(f"{path.stem} is computed again: its checkpoint is damaged.")
        return None

    def save_epoch(
        self, name: str, model: nn.Module, optimizer: Optimizer, progress: Progress
    ) -> None:
        self._save(f"{name}.safetensors", lambda: _serialised(model, optimizer, progress))

    def load_epoch(self, name: str, model: nn.Module, optimizer: Optimizer) -> Progress:
        """Restore the last epoch of the model called `name`, if there is one to resume."""
        found = self._load(f"{name}.safetensors", lambda path: load_state(path, model, optimizer))
        return found or Progress()

    def once(self, name: str, compute: Callable[..., ArrayLike], *arguments: Any) -> np.ndarray:
        """One fold's result, `compute(*arguments)`, which is read back if the run resumes.

        It replaces the checkpoints of the models named `<name>-...`.
        """
        earlier = self._load(f"{name}.npy", np.load)
        if earlier is not None:
            return earlier
        result = np.asarray(compute(*arguments))
        content = io.BytesIO()
        np.save(content, result, allow_pickle=False)
        self._save(f"{name}.npy", content.getvalue)
        if self.folder and is_first_process():
            discard(self.folder, [path.name for path in self.folder.glob(f"{name}-*.safetensors*")])
        return result
