import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn

from medeval_utils import UserError
from medeval_utils.backbones import Backbone
from medeval_utils.backbones.networks import build_small_cnn
from medeval_utils.training import augment
from medeval_utils.training.maps import enlarge, grad_cam, map_boxes, to_frame
from medeval_utils.training.radiomics import radiomics
from medeval_utils.training.winograd import Conv3x3


def test_radiomics_match_pyradiomics(data, reference):
    table = pd.read_csv(reference / "radiomics.csv")
    pixels = [np.asarray(Image.open(data / "nih/images" / name)) for name in table.image]
    found = radiomics(pixels, np.c_[table.x0, table.y0, table.x1 - table.x0, table.y1 - table.y0])
    assert found.shape == (64, 102)
    np.testing.assert_allclose(found[table.columns[5:]], table.iloc[:, 5:], rtol=1e-6)


@given(st.integers(0, 12), st.integers(0, 12), st.sampled_from([1, 60, 256]))
def test_radiomics_are_finite_and_ignore_transposition(width, height, levels):
    image = np.random.default_rng(width).integers(0, levels, (9, 9), "u1")
    found = radiomics([image, image.T], [[1, 1, width, height], [1, 1, height, width]]).to_numpy()
    assert np.isfinite(found).all() and np.allclose(*found, atol=1e-6)


def test_maps_match_pytorch_grad_cam():
    torch.manual_seed(0)
    model = nn.Sequential(
        build_small_cnn(), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 3))
    ).eval()
    batch = torch.randn(2, 3, 64, 64)
    ours = grad_cam(model[0](batch), model[1], torch.arange(3).expand(2, 3))
    with GradCAM(model, [model[0]]) as peer:
        for kind in range(3):
            assert np.allclose(
                enlarge(ours[:, kind], 64),
                peer(batch, [ClassifierOutputTarget(kind)] * 2),
                atol=2e-3,
            )
    assert ours.max() > 0


def test_boxes_return_to_the_frame_through_any_crop():
    image, windows = torch.zeros(2, 1, 128, 128), torch.tensor([[0, 0, 1, 1], [0.2, 0.1, 0.6, 0.7]])
    image[..., 32:64, 48:96] = 1
    found = to_frame(map_boxes(augment.crop(image, windows)[:, 0], 0.5, 128), 1024, windows.numpy())
    assert np.allclose(found, [384, 256, 384, 256], atol=6)
    assert np.isnan(map_boxes(np.zeros((1, 4, 4)), 0.5)).all()


@pytest.mark.parametrize(
    ("name", "shape"),
    [("googlenet", (1024, 2, 2)), ("resnet18", (512, 2, 2)), ("test_vit", (64, 4, 4))],
)
def test_backbones_give_maps(name, shape):
    assert Backbone(name, 64, pretrained=False)(torch.zeros(1, 1, 50, 50)).shape[1:] == shape


def test_missing_weights_are_an_error():
    with pytest.raises(UserError, match="Cannot get the weights"):
        Backbone("resnet18.no_such_weights", 64)


@given(st.sampled_from([4, 6, 8, 12]), st.integers(1, 5), st.integers(1, 9))
def test_the_fast_convolution_and_its_gradients_are_torchs(side, batch, width):
    torch.manual_seed(0)
    layer = Conv3x3(width)
    maps = torch.randn(batch, width, side, side, requires_grad=True)
    upstream = torch.randn_like(maps)
    ours, theirs = (
        [result, *torch.autograd.grad(result, [maps, layer.weight], upstream)]
        for result in (layer(maps), torch.conv2d(maps, layer.weight, padding=1))
    )
    torch.testing.assert_close(ours, theirs, atol=5e-4, rtol=1e-4)
