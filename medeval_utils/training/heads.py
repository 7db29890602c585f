"""Small networks on fixed features, which train on all their rows at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from medeval_utils.training.trainer import scheduled_rate

BETAS = (0.8, 0.9)  # exact gradients need little memory, and Adam's usual one takes far more steps


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Threads gain little on such small steps, and wait for each other if a core is busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Adam:
    """torch's Adam without an Optimizer's bookkeeping, which takes a fifth of so small a step."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.states = [
            (values, torch.zeros_like(values), torch.zeros_like(values), values.new_zeros(()))
            for values in model.parameters()
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Also clears the gradients. A parameter that has none stays as it is."""
        used = [state for state in self.states if state[0].grad is not None]
        parameters, means, squares, counts = map(list, zip(*used, strict=True))
        adam(
            parameters,
            [parameter.grad for parameter in parameters],
            means,
            squares,
            max_exp_avg_sqs=[],
            state_steps=counts,
            lr=rate,
            beta1=BETAS[0],
            beta2=BETAS[1],
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            fused=True,
        )
        for parameter in parameters:
            parameter.grad = None


@on_one_thread()
def converge(
    model: nn.Module, loss: Callable[[], Tensor], penalty: float, steps: int, learning_rate: float
) -> np.ndarray:
    """Minimise `loss()` plus `penalty` times the sum of the squared parameters, with Adam.

    Under torchrun, every process does the same. Returns `loss()` at each step.
    """
    optimizer = _Adam(model, weight_decay=2 * penalty)
    losses = []
    for step in range(steps):
        value = loss()
        value.backward()
        optimizer.step(scheduled_rate(learning_rate, (step + 0.5) / steps))
        losses.append(value.detach())
    return torch.stack(losses).cpu().numpy()


@torch.no_grad()
def absorb_scaling(layer: nn.Linear, centre: Tensor, scale: Tensor) -> None:
    """Make a layer that trained on `(features - centre) / scale` take the features themselves."""
    layer.weight.div_(scale)
    layer.bias.sub_(layer.weight @ centre)
