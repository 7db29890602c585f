"""Train one model in several processes, on exactly the objective that one process would have.

Every process draws the same batch and computes the whole loss. Only the encoders, where the time
goes, are divided: each process encodes its share of the images, and the feature maps are joined
again. So class weights, contrastive negatives and batch statistics all cover the whole batch, and
no loss needs to know how many processes there are.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from medeval_utils.backbones import Backbone

LONGEST_WAIT = timedelta(hours=6)  # one process may fill the cache while the others wait

Forward = Callable[[Tensor], Tensor]


def join_processes(device: torch.device) -> None:
    if not distributed.is_initialized():
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=LONGEST_WAIT)


def gather_dicts(own: dict[Any, Any]) -> dict[Any, Any]:
    """The union of every process's dict."""
    parts: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(parts, own)
    return {key: value for part in parts for key, value in part.items()}


def _summed(values: Tensor) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total)
    return total


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return _summed(values)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _summed(gradients[0])


@contextmanager
def _own_random_stream(device: torch.device, call: int) -> Iterator[None]:
    """For dropout in an encoder, so that the stream that the processes share stays in step."""
    seed = hash((torch.initial_seed(), call, distributed.get_rank()))
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
        yield


@dataclass
class _Shares:
    """Divides the batch that is being encoded. With too few images, each process takes them all."""

    start: int = 0
    stop: int = 0
    total: int = 0
    calls: int = 0

    def _joined(self, share: Tensor) -> Tensor:
        before = share.new_zeros(self.start, *share.shape[1:])
        after = share.new_zeros(self.total - self.stop, *share.shape[1:])
        return _SumOverProcesses.apply(torch.cat([before, share, after]))

    def encode(self, forward: Forward, pixels: Tensor) -> Tensor:
        rank = distributed.get_rank()
        processes = distributed.get_world_size()
        self.total = len(pixels)
        if self.total < processes:
            self.start = 0
            self.stop = self.total
            return forward(pixels)
        self.start = self.total * rank // processes
        self.stop = self.total * (rank + 1) // processes
        self.calls += 1
        with _own_random_stream(pixels.device, self.calls):
            share = forward(pixels[self.start : self.stop])
        return self._joined(share)

    def normalise(self, forward: Forward, share: Tensor) -> Tensor:
        """What SyncBatchNorm does on GPUs, which it does not offer on the CPU."""
        if self.stop - self.start == self.total:
            return forward(share)
        return forward(self._joined(share))[self.start : self.stop]


def _encoders(model: nn.Module) -> list[Backbone]:
    return [module for module in model.modules() if isinstance(module, Backbone)]


def use_sync_batch_norm(model: nn.Module) -> None:
    """By timm's converter. Torch's drops the activation that some of timm's norm layers hold."""
    from timm.layers import convert_sync_batchnorm

    for encoder in _encoders(model):
        if not any(isinstance(layer, nn.SyncBatchNorm) for layer in encoder.modules()):
            encoder.network = convert_sync_batchnorm(encoder.network)


def averaging_gradients(model: nn.Module, device: torch.device) -> nn.Module:
    if device.type == "cuda":
        use_sync_batch_norm(model)
    return DistributedDataParallel(model, find_unused_parameters=True)


@contextmanager
def dividing_encoders(model: nn.Module) -> Iterator[None]:
    """Within this, every process must give the model the same batches."""
    shares = _Shares()
    wrappers: dict[nn.Module, Callable[..., Tensor]] = {}
    for encoder in _encoders(model):
        wrappers[encoder] = shares.encode
        for layer in encoder.modules():
            if isinstance(layer, _BatchNorm) and not isinstance(layer, nn.SyncBatchNorm):
                wrappers[layer] = shares.normalise
    for module, wrapper in wrappers.items():
        module.forward = partial(wrapper, module.forward)
    try:
        yield
    finally:
        for module in wrappers:
            del module.forward
