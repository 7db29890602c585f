"""Image encoders behind one interface: pixels from 0 to 255 in, a float32 feature map out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from medeval_utils.backbones.networks import build_network, make_size_error

Statistics = tuple[Sequence[float], Sequence[float]]
"""Each channel's mean and deviation, on a scale of 0 to 1."""

NEUTRAL: Statistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_MAY_MIX_PRECISIONS = ContextVar("may_mix_precisions", default=True)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether this very device computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        return generation >= 8
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return False


@contextmanager
def in_float32() -> Iterator[None]:
    """For results that must agree between machines."""
    earlier = _MAY_MIX_PRECISIONS.set(False)
    try:
        yield
    finally:
        _MAY_MIX_PRECISIONS.reset(earlier)


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS older torch then gives BatchNorm wrong gradients.

    See https://github.com/pytorch/pytorch/issues/175189.
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def _pretraining_statistics(network: nn.Module) -> Statistics:
    config = getattr(network, "pretrained_cfg", None)
    return (config["mean"], config["std"]) if config else NEUTRAL


def _get_stride(network: nn.Module, blocks: Sequence[int]) -> int:
    """The pixels per cell of a timm network's feature map, or 1 for any other network."""
    stages = getattr(network, "feature_info", None)
    if not stages:
        return 1
    return stages[blocks[-1] if blocks else -1]["reduction"]


class Backbone(nn.Module):
    """An encoder whose maps have `width` channels. Only it runs in mixed precision.

    Args:
        network: `small_cnn` (from scratch), `googlenet`, any timm name, or a network of your own
            that returns a map. `<timm name>:<file>.safetensors` takes the weights from that file.
        size: The side of the network's input, in pixels. If the network drops partial patches,
            images are resized to the whole patches (`covered_size`), so that the map covers them.
        pretrained: Whether a named network gets its published weights.
        frozen: The share of the parameter tensors, from the input on, that do not train. The
            BatchNorm statistics of those layers are frozen too.
        blocks: A transformer's layers, whose maps are stacked as channels.
        statistics: To normalise by, if not those of the pretraining.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        network: str | nn.Module,
        size: int,
        pretrained: bool = True,
        frozen: float = 0,
        blocks: Sequence[int] = (),
        statistics: Statistics | None = None,
    ) -> None:
        super().__init__()
        name = network if isinstance(network, str) else type(network).__name__
        self.network: Any = (
            build_network(name, size, pretrained) if isinstance(network, str) else network
        )
        self.size = size
        self.covered_size = size
        self.blocks = list(blocks)

        mean, deviation = statistics or _pretraining_statistics(self.network)
        self.register_buffer("mean", 255 * torch.tensor(mean).float().view(3, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).float().view(3, 1, 1))
        parameters = list(self.network.parameters())
        for parameter in parameters[: round(frozen * len(parameters))]:
            parameter.requires_grad = False

        self.eval()
        try:
            with torch.no_grad():
                _, self.width, cell_count, _ = self(torch.zeros(1, 3, size, size)).shape
        except (RuntimeError, AssertionError, ValueError) as error:
            raise make_size_error(name, size, error) from error
        stride = _get_stride(self.network, self.blocks)
        if cell_count == size // stride:
            self.covered_size = cell_count * stride

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Frozen norm layers stay in eval mode, and so keep their statistics."""
        super().train(mode)
        is_frozen = False  # a layer without parameters follows the layer before it
        for module in self.network.modules():
            if parameters := list(module.parameters(recurse=False)):
                is_frozen = not any(parameter.requires_grad for parameter in parameters)
            if is_frozen and getattr(module, "track_running_stats", False):
                module.eval()
        return self

    def _normalised(self, pixels: Tensor) -> Tensor:
        images = pixels.float()
        shape = (self.covered_size, self.covered_size)
        if images.shape[-2:] != shape:
            images = functional.interpolate(images, shape, mode="bicubic", antialias=True)
        images = (images - self.mean) / self.deviation
        if remainder := self.size - self.covered_size:
            images = functional.pad(images, (0, remainder, 0, remainder))
        return images.contiguous(memory_format=memory_format(images.device))

    def _encoded(self, images: Tensor) -> Tensor:
        if self.blocks:
            maps = self.network.forward_intermediates(
                images, self.blocks, norm=True, stop_early=True, intermediates_only=True
            )
            return torch.cat(maps, dim=1)
        encode = getattr(self.network, "forward_features", self.network)
        features = encode(images)
        if features.ndim == 3:  # a transformer's tokens
            patches = features[:, getattr(self.network, "num_prefix_tokens", 0) :]
            side = round(patches.shape[1] ** 0.5)
            return patches.transpose(1, 2).unflatten(2, (side, -1))
        if getattr(self.network, "output_fmt", "") == "NHWC":
            return features.permute(0, 3, 1, 2)
        return features

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, 1 or 3, any, any) to (batch, width, rows, columns)."""
        images = self._normalised(pixels)
        device = images.device
        is_mixed = has_bfloat16(device) and _MAY_MIX_PRECISIONS.get()
        with torch.autocast(device.type, torch.bfloat16, enabled=is_mixed):
            return self._encoded(images).float()
