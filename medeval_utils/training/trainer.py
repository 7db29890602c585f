"""The one training loop: on CUDA, MPS or the CPU, resumable, and data-parallel under torchrun."""

import math
import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from medeval_utils.backbones import has_bfloat16, memory_format
from medeval_utils.errors import UserError
from medeval_utils.loaders.cache import digest
from medeval_utils.loaders.progress import progress
from medeval_utils.training import devices, parallel
from medeval_utils.training.checkpoints import Checkpoints, History, Progress, weights_of

WARM_UP = 0.15  # share of the steps
WATCHES = 4  # in an epoch
QUIET_BATCHES = 20  # predicting on no more than these shows no bar

Loss = Callable[[nn.Module, np.ndarray], Tensor]
"""The loss of a network on a batch of row numbers."""


def scheduled_rate(peak: float, done: float) -> float:
    """The learning rate after a share of all steps: a linear warm-up, and a cosine decay."""
    return peak * min(done / WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


def _epochs_since_best(history: History) -> int:
    scores = np.nan_to_num([epoch["validation"] for epoch in history], nan=-np.inf)
    return len(scores) - 1 - int(scores.argmax())


def _is_finished(state: Progress, epochs: int, patience: int | None) -> bool:
    if len(state.history) >= epochs:
        return True
    if not patience or not state.history:
        return False
    return _epochs_since_best(state.history) >= patience


def _record_epoch(state: Progress, model: nn.Module, loss: float, score: float) -> None:
    state.history.append({"epoch": len(state.history) + 1, "loss": loss, "validation": score})
    if np.isfinite(score) and _epochs_since_best(state.history) == 0:
        state.best_weights = weights_of(model)


class Trainer:
    """Trains and predicts. Both hand batches of row numbers to the notebook's own functions."""

    def __init__(
        self, device: str = "auto", seed: int = 0, checkpoints: Checkpoints | None = None
    ) -> None:
        self.seed = seed
        self.checkpoints = checkpoints or Checkpoints()
        self.rank = int(os.environ.get("RANK", 0))
        self.processes = int(os.environ.get("WORLD_SIZE", 1))
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.device, self.passed_over = devices.choose_device(device, local_processes, local_rank)
        devices.make_current(self.device)
        if self.processes > 1:
            parallel.join_processes(self.device)

    def hardware(self) -> dict[str, Any]:
        return {
            "name": devices.device_name(self.device),
            "bfloat16": has_bfloat16(self.device),
            "threads": torch.get_num_threads(),
        }

    def announcement(self) -> str:
        """Where the work will run, and why not on a GPU that is there."""
        place = str(self.device)
        if self.device.type == "cuda":
            place += f" ({devices.device_name(self.device)})"
        precision = "bfloat16" if has_bfloat16(self.device) else "float32"
        sentence = f"Device: {place}, with encoders in {precision}"
        if self.processes > 1:
            sentence += f", in {self.processes} processes"
        return " ".join([f"{sentence}.", *self.passed_over])

    def reseed(self, *labels: object) -> None:
        """Start a random stream named by `labels`, which does not depend on what ran before."""
        number = int(digest(self.seed, *labels)[:15], 16)
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(number)  # far quicker than seeding every device
        else:
            torch.manual_seed(number)

    def tensor(self, array: ArrayLike) -> Tensor:
        """On the device, as float32. Pixels travel as bytes and are converted there."""
        values = np.array(array)
        if values.dtype == np.float64:  # which MPS does not have
            values = values.astype(np.float32)
        return torch.from_numpy(values).to(self.device).float()

    def place(self, model: nn.Module) -> None:
        """Move a model to the device, in the layout that is fastest there."""
        layout = memory_format(self.device)
        model.to(self.device, memory_format=layout)  # type: ignore[call-overload]

    def _shuffled_batches(
        self, rows: np.ndarray, steps: int, stream: int, epoch: int
    ) -> list[np.ndarray]:
        """Each epoch seeds itself, so that a resumed run equals an unbroken one."""
        self.reseed(stream, epoch)
        shuffled = rows[torch.randperm(len(rows)).numpy()]
        self.reseed(stream, epoch, 0)  # for augmentation and dropout
        return np.array_split(shuffled, steps)

    def _train_steps(
        self,
        network: nn.Module,
        loss_of: Loss,
        optimizer: torch.optim.Optimizer,
        batches: list[np.ndarray],
        rates: list[float],
        bar: Any,
    ) -> float:
        """Returns the summed loss."""
        total = torch.zeros((), device=self.device)
        sharing = parallel.dividing_encoders(network) if self.processes > 1 else nullcontext()
        network.train()
        with devices.repeatable(), sharing:
            for batch, rate in zip(batches, rates, strict=True):
                optimizer.param_groups[0]["lr"] = rate
                loss = loss_of(network, batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.detach()
                bar.update()
        return total.item()

    def fit(
        self,
        model: nn.Module,
        loss_of: Loss,
        rows: ArrayLike,
        *,
        epochs: int,
        learning_rate: float,
        batch_size: int = 32,
        weight_decay: float = 0.01,
        validate: Callable[[], float] | None = None,
        patience: int | None = None,
        watch: Callable[[], dict[str, float]] | None = None,
        name: str | None = None,
    ) -> pd.DataFrame:
        """Train with AdamW, a warm-up and a cosine decay, and leave `model` in evaluation mode.

        Args:
            model: Its parameters that require a gradient are trained.
            loss_of: The loss on a batch. It gets the whole batch in every process.
            rows: The row numbers to train on.
            epochs: At most.
            learning_rate: At its peak.
            batch_size: At most. Batches are of nearly one size, and hold two rows or more.
            weight_decay: AdamW's.
            validate: A score after each epoch, higher being better. The best epoch's weights are
                the ones kept.
            patience: Stop after so many epochs without a better score.
            watch: Diagnostics, which are taken four times in each epoch.
            name: For the progress bar and the checkpoint. Without it there is neither.

        Returns:
            Each `epoch`'s mean `loss` and `validation` score. With `watch`, `watched` lists its
            answers, each with its `step`.
        """
        rows = np.asarray(rows)
        stream = torch.initial_seed()
        steps = max(1, min(math.ceil(len(rows) / batch_size), len(rows) // 2))
        all_steps = epochs * steps

        self.place(model)
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(
            trainable, learning_rate, weight_decay=weight_decay, fused=True
        )
        state = self.checkpoints.load_epoch(name, model, optimizer) if name else Progress()
        network = parallel.averaging_gradients(model, self.device) if self.processes > 1 else model

        steps_done = len(state.history) * steps
        bar = progress(None, f"Training {name}", not name, total=all_steps, initial=steps_done)
        while not _is_finished(state, epochs, patience):
            epoch = len(state.history)
            batches = self._shuffled_batches(rows, steps, stream, epoch)
            midpoints = (epoch * steps + np.arange(steps) + 0.5) / all_steps
            rates = [scheduled_rate(learning_rate, done) for done in midpoints.tolist()]
            loss = 0.0
            watched = []
            for part in np.array_split(range(steps), min(steps, WATCHES if watch else 1)):
                some = slice(part[0], part[-1] + 1)
                loss += self._train_steps(
                    network, loss_of, optimizer, batches[some], rates[some], bar
                )
                if watch:
                    watched.append({"step": int(epoch * steps + some.stop), **watch()})
            if not math.isfinite(loss):
                raise UserError(
                    f"The loss of {name or 'a model'} is no longer finite. Lower the learning rate."
                )
            score = float(validate()) if validate else np.nan
            _record_epoch(state, model, loss / steps, score)
            if watch:
                state.history[-1]["watched"] = watched
            if name:
                self.checkpoints.save_epoch(name, model, optimizer, state)
        bar.close()

        if state.best_weights:
            model.load_state_dict(state.best_weights)
        model.eval()
        model.zero_grad()
        self.reseed(stream, "after")
        return pd.DataFrame(state.history)

    @torch.no_grad()
    def in_batches(
        self,
        compute: Callable[[np.ndarray], Tensor],
        rows: ArrayLike,
        batch_size: int = 64,
        label: str = "Computing",
    ) -> np.ndarray:
        """`compute(batch)` for every row exactly once, in order, as float32 and with no gradient.

        Processes share the batches between them.
        """
        rows = np.asarray(rows)
        starts = range(0, len(rows), batch_size)
        own_starts = starts[self.rank :: self.processes]
        results = {}
        for start in progress(own_starts, label, disable=len(own_starts) <= QUIET_BATCHES):
            results[start] = compute(rows[start : start + batch_size]).float().cpu().numpy()
        if self.processes > 1:
            results = parallel.gather_dicts(results)
        return np.concatenate([results[start] for start in starts])

    def predict(
        self,
        model: nn.Module,
        compute: Callable[[np.ndarray], Tensor],
        rows: ArrayLike,
        batch_size: int = 64,
    ) -> np.ndarray:
        """`in_batches`, with `model` on the device and in evaluation mode."""
        self.place(model.eval())
        return self.in_batches(compute, rows, batch_size, "Predicting")
