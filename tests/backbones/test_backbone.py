"""`Backbone`: resizing, frozen layers, and weights from a file."""

import hashlib

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn

from medeval_utils import UserError
from medeval_utils.backbones import Backbone
from medeval_utils.backbones.networks import compute_weights_digest


def create_state_dict(architecture):
    return timm.create_model(architecture, num_classes=3).state_dict()


@given(st.sampled_from([16, 32, 64]), st.sampled_from([16, 32, 64]))
def test_input_of_any_shape_is_resized(height, width):
    maps = Backbone("small_cnn", 32)(torch.zeros(1, 1, height, width))
    assert maps.shape == (1, 128, 4, 4)


@pytest.mark.parametrize(
    ("name", "size", "stride"),
    [("test_vit3", 168, 16), ("test_vit3", 64, 16), ("test_convnext", 84, 32)],
)
def test_feature_map_covers_the_image(name, size, stride):
    """The network's whole patches must hold a border that is drawn around the image."""
    backbone = Backbone(name, size, pretrained=False)
    network_inputs = []
    first_layer = next(layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d))
    first_layer.register_forward_pre_hook(lambda _, inputs: network_inputs.append(inputs[0]))
    image = torch.full((1, 1, size, size), 255.0)
    image[..., 3:-3, 3:-3] = 0

    side = backbone(image).shape[-1] * stride
    covered = network_inputs[0][0, 0, :side, :side]
    torch.testing.assert_close(covered, covered.flip(0, 1), atol=0.02, rtol=0)
    assert covered[-1, -1] > covered[side // 2, side // 2] + 1


@pytest.mark.parametrize(("frozen", "frozen_layer_count"), [(0, 0), (0.25, 5), (0.5, 10), (1, 20)])
def test_frozen_layers_keep_their_batch_norm_statistics(frozen, frozen_layer_count):
    model = nn.Sequential(Backbone("resnet18", 32, pretrained=False, frozen=frozen)).train()
    model(255 * torch.rand(4, 3, 32, 32))
    layers = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    is_updated = [bool(layer.running_mean.any()) for layer in layers]
    assert is_updated == [layer.weight.requires_grad for layer in layers]
    assert is_updated.count(False) == frozen_layer_count


@pytest.mark.parametrize(("frozen", "expected"), [(0, [True, True]), (0.5, [True, False])])
def test_norm_layer_without_parameters_follows_the_layer_before_it(frozen, expected):
    norm_layers = [nn.BatchNorm2d(3, affine=False) for _ in range(2)]
    network = nn.Sequential(norm_layers[0], nn.Conv2d(3, 3, 1), norm_layers[1], nn.Conv2d(3, 3, 1))
    Backbone(network, 8, frozen=frozen).train()
    assert [layer.training for layer in norm_layers] == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: {"x": torch.ones(1)}, "lacks the keys conv1.weight"),
        (lambda state: {f"module.{key}": state[key] for key in state}, "lacks the keys conv1"),
        (lambda state: create_state_dict("test_vit"), "lacks the keys conv1.weight"),
        (lambda state: create_state_dict("resnet34"), r"unexpected keys layer1\.2\."),
        (
            lambda state: {key: state[key] for key in state if key != "bn1.running_var"},
            "lacks the keys bn1.running_var$",
        ),
    ],
    ids=["unrelated", "prefixed", "other architecture", "deeper architecture", "one key missing"],
)
def test_weights_file_with_other_keys_is_refused(tmp_path, edit, message):
    save_file(edit(create_state_dict("resnet18")), tmp_path / "w.safetensors")
    with pytest.raises(UserError, match=message):
        Backbone(f"resnet18:{tmp_path}/w.safetensors", 32)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_convnext", "test_vit3"])
def test_weights_file_may_hold_a_classifier_and_other_modules(tmp_path, architecture):
    state = create_state_dict(architecture)
    state = {key: state[key] for key in state if not key.endswith("num_batches_tracked")}
    save_file(state | {"decoder.weight": torch.ones(1)}, tmp_path / "w.safetensors")
    backbone = Backbone(f"{architecture}:{tmp_path}/w.safetensors", 64)
    for key, parameter in backbone.network.named_parameters():
        assert key == "pos_embed" or torch.equal(parameter, state[key])


def test_weights_digest_is_the_files_sha256_and_keeps_the_rng_state(tmp_path):
    path = tmp_path / "w.safetensors"
    save_file(create_state_dict("test_resnet"), path)
    rng_state = torch.get_rng_state()
    digest = compute_weights_digest(f"test_resnet:{path}")
    assert digest == hashlib.sha256(path.read_bytes()).hexdigest()
    assert torch.equal(torch.get_rng_state(), rng_state)
