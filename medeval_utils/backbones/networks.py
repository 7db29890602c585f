"""Build an encoder from its name, with published weights or those of a user's file."""

import hashlib
from copy import deepcopy
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import nn
lazy import timm
lazy from torchvision.models import GoogLeNet_Weights, googlenet

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.paths import absolute

SMALL_CNN = "small_cnn"
GOOGLENET = "googlenet"
EXAMPLE_NAME = "resnet18.tv_in1k"


def build_small_cnn() -> nn.Sequential:
    """Four convolutions, of which the first three halve the image."""
    layers: list[nn.Module] = []
    for (before, after), stride in zip(pairwise([3, 16, 32, 64, 128]), [2, 2, 2, 1], strict=True):
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        nn.init.kaiming_normal_(convolution.weight)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


def _build_googlenet(pretrained: bool) -> nn.Module:
    network = googlenet(init_weights=False)
    if pretrained:
        weights = GoogLeNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True, weights_only=True)
        network.load_state_dict(weights)
    layers = [
        layer
        for name, layer in network.named_children()
        if name.startswith(("conv", "maxpool", "inception"))
    ]
    return nn.Sequential(*layers)


def _build_timm_model(name: str, size: int | None, pretrained: bool, file: Path | None) -> Any:
    options: dict[str, Any] = {"num_classes": 0}
    if size and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    if file:
        options["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    return timm.create_model(name, pretrained=pretrained, **options)


def _check_file_keys(network: Any, file: Path) -> None:
    """Raise ValueError unless `file` holds exactly the layers of a timm `network`.

    timm loads with strict=False, which leaves missing layers random and drops the extra layers of
    a deeper architecture. Keys of a classifier, or of modules outside the encoder, are allowed.
    """
    with safe_open(file, "pt") as weights:
        file_keys = set(weights.keys())
    network_keys = network.state_dict().keys()
    missing_keys = [
        key
        for key in network_keys
        if key not in file_keys and not key.endswith("num_batches_tracked")
    ]
    if missing_keys:
        raise ValueError(f"it lacks the keys {format_list(missing_keys)}")

    top_level_names = {key.partition(".")[0] for key in network_keys}
    classifier_prefixes = network.pretrained_cfg.get("classifier") or ()
    unexpected_keys = [
        key
        for key in sorted(file_keys - network_keys - dict(network.named_buffers()).keys())
        if key.partition(".")[0] in top_level_names and not key.startswith(classifier_prefixes)
    ]
    if unexpected_keys:
        raise ValueError(f"it has the unexpected keys {format_list(unexpected_keys)}")


def _check_architecture(name: str) -> None:
    if name != GOOGLENET and not timm.is_model(name):
        raise UserError(
            f"Unknown backbone '{name}'. "
            f"Give {SMALL_CNN}, {GOOGLENET} or a timm name like {EXAMPLE_NAME}."
        )
    if "." in name and name not in timm.list_pretrained():
        raise UserError(
            f"Cannot get the weights of '{name}': timm lists none by that name. Try {EXAMPLE_NAME}."
        )


def make_size_error(name: str, size: int | None, error: Exception) -> UserError:
    config = timm.get_pretrained_cfg(name)
    remedy = f"Try size={config.input_size[-1]}" if config else "Raise size"
    reason = str(error).strip()[:200] or type(error).__name__
    return UserError(
        f"Backbone '{name}' cannot take {size} px images ({reason}). {remedy}, or choose another."
    )


def parse_name(name: str) -> tuple[str, Path | None]:
    """Split `<architecture>:<file>.safetensors`. Without a colon, the file is None."""
    architecture, _, file = name.partition(":")
    if not file:
        return architecture, None
    path = absolute(file)
    is_safetensors_file = path.suffix == ".safetensors" and path.is_file()
    if architecture in (SMALL_CNN, GOOGLENET) or not is_safetensors_file:
        raise UserError(
            f"Backbone '{name}' must be a timm name, a colon, and a .safetensors file that exists."
        )
    return architecture, path


def _build_untrained(architecture: str, size: int | None) -> nn.Module:
    if architecture == SMALL_CNN:
        return build_small_cnn()
    _check_architecture(architecture)
    if architecture == GOOGLENET:
        return _build_googlenet(pretrained=False)
    try:
        return _build_timm_model(architecture, size, pretrained=False, file=None)
    except Exception as error:  # timm's models raise many types for an unsupported size
        raise make_size_error(architecture, size, error) from error


def _build_from_file(architecture: str, size: int | None, file: Path) -> nn.Module:
    untrained_network = _build_untrained(architecture, size)
    try:
        _check_file_keys(untrained_network, file)
        return _build_timm_model(architecture, size, pretrained=True, file=file)
    except Exception as error:  # safetensors and timm raise many types
        reason = str(error).strip()[:400]
        raise UserError(
            f"{file} does not hold the weights of a {architecture}: {reason}"
        ) from error


def _build_published(architecture: str, size: int | None) -> nn.Module:
    _check_architecture(architecture)
    try:
        if architecture == GOOGLENET:
            return _build_googlenet(pretrained=True)
        return _build_timm_model(architecture, size, pretrained=True, file=None)
    except Exception as error:  # the hub clients and the models raise many types
        _build_untrained(architecture, size)  # raises if `size` is the cause
        raise UserError(
            f"Cannot get the weights of '{architecture}': {str(error).strip()[:200]}. Connect to "
            f"the network once, or choose another backbone ({SMALL_CNN} needs no download)."
        ) from error


_get_cached_published = cache(_build_published)


def build_network(name: str, size: int, pretrained: bool) -> nn.Module:
    """Build the encoder `name` for `size` px images. Unless `pretrained`, no weights are read."""
    if not pretrained or name == SMALL_CNN:
        return _build_untrained(name.partition(":")[0], size)
    architecture, file = parse_name(name)
    with torch.random.fork_rng([]):  # a cache miss must leave the same RNG state as a hit
        if file:
            return _build_from_file(architecture, size, file)
        return deepcopy(_get_cached_published(architecture, size))


def compute_weights_digest(name: str) -> str:
    """Validate the pretrained weights of `name`, and return their SHA-256.

    For a user's weights it is that of the file. For published weights it is that of the encoder's
    state dict in the safetensors format, at the input size of its pretraining.
    """
    architecture, file = parse_name(name)
    with torch.random.fork_rng([]):
        if file:
            _build_from_file(architecture, None, file)
            return file_digest(file)
        network = _build_published(architecture, None)
    state_dict = {key: tensor.contiguous().clone() for key, tensor in network.state_dict().items()}
    return hashlib.sha256(save(state_dict)).hexdigest()
