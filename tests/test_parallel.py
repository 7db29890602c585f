"""Two CPU processes take the same step as one, on the notebooks' own losses."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from medeval_utils import backbones
from medeval_utils.backbones import Backbone
from medeval_utils.papers import PAPERS
from medeval_utils.runs.notebooks import load_definitions
from medeval_utils.training import augment, parallel
from medeval_utils.training.trainer import Trainer

COUNT = 7  # so that the shares are unequal
PIXELS = np.random.default_rng(0).integers(0, 256, (COUNT, 1, 32, 32), "u1")
CLASSES = np.array([0, 0, 0, 0, 0, 1, 2])


def definitions(paper):
    return load_definitions(PAPERS[paper].notebook)


def weighted_cross_entropy(trainer):
    notebook = definitions("osteosarcoma")
    model = notebook.TileNetwork(Backbone("small_cnn", 32), 128, 3, hidden=8)
    y = trainer.tensor(CLASSES)
    weights = trainer.tensor(1 / np.bincount(CLASSES)[CLASSES])

    def loss_of(network, batch):
        logits = network(augment.jumble(trainer.tensor(PIXELS[batch])))
        return notebook.tile_loss(logits, y[batch], weights[batch])

    return model, loss_of


def contrastive(trainer):
    notebook = definitions("chest_xray")
    start = notebook.Classifier(notebook.Encoder(128, 4, Backbone("small_cnn", 32)))
    x_rays = notebook.XRays(PIXELS, PIXELS, np.eye(9)[CLASSES], np.full((COUNT, 9, 4), np.nan))
    return notebook.KACL(start, 0.5), lambda network, batch: network(x_rays.take(batch))["total"]


def two_encoders(trainer):
    model = definitions("breast").PairNetwork(
        [Backbone("small_cnn", 32, frozen=0.5) for _ in range(2)], 128
    )
    both = trainer.tensor(np.stack([PIXELS, 255 - PIXELS], axis=1))
    return (
        model,
        lambda network, batch: (
            (network(both[batch]) - trainer.tensor(CLASSES[batch, None])).square().mean()
        ),
    )


def fewer_images_than_processes(trainer):
    model = Backbone("small_cnn", 32)
    return model, lambda network, batch: network(trainer.tensor(PIXELS[batch[:1]])).square().mean()


PROBLEMS = [weighted_cross_entropy, contrastive, two_encoders, fewer_images_than_processes]


def one_step(problem):
    """The step's gradients, the batch statistics after it, and how many images were encoded."""
    trainer = Trainer("cpu")
    trainer.reseed("model")
    model, loss_of = problem(trainer)
    found, encoded = {}, []

    def keep_gradients(*_):
        found.update(
            {
                name: value.grad.clone()
                for name, value in model.named_parameters()
                if value.grad is not None
            }
        )

    first_layer = next(layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    first_layer.register_forward_pre_hook(lambda _, inputs: encoded.append(len(inputs[0])))
    with register_optimizer_step_pre_hook(keep_gradients), pytest.MonkeyPatch.context() as patch:
        patch.setattr(backbones, "has_bfloat16", lambda device: False)
        history = trainer.fit(model, loss_of, range(COUNT), epochs=1, learning_rate=1e-3)
    found |= dict(model.named_buffers()) | {
        "loss": torch.tensor(history.loss),
        "encoded": torch.tensor(encoded),
    }
    return {name: value.contiguous() for name, value in found.items()}


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    options = [
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, __file__, folder],
        check=True,
        timeout=300,
    )
    return folder


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_steps_gradient_equals_one_processes(two_processes, problem):
    alone = one_step(problem)
    together = [load_file(two_processes / f"{problem.__name__}-{rank}") for rank in (0, 1)]
    shares = [step.pop("encoded").item() for step in together]
    assert shares == ([3, 4] if alone.pop("encoded") == COUNT else [1, 1])
    assert any("weight" in name and value.abs().max() > 1e-3 for name, value in alone.items())
    for step in together:
        torch.testing.assert_close(step, alone, rtol=1e-3, atol=1e-5)


def test_sync_batch_norm_keeps_a_networks_function_and_names():
    encoder = Backbone(
        "test_efficientnet", 32, pretrained=False, frozen=0.5
    )  # its norm layers hold activations
    pixels = torch.tensor(PIXELS)
    expected, names = encoder(pixels), list(encoder.state_dict())
    trainable = [parameter.requires_grad for parameter in encoder.parameters()]
    for _ in range(2):
        parallel.use_sync_batch_norm(encoder)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in encoder.modules())
    assert torch.equal(encoder.eval()(pixels), expected) and list(encoder.state_dict()) == names
    assert [parameter.requires_grad for parameter in encoder.parameters()] == trainable


if __name__ == "__main__":
    for problem in PROBLEMS:
        step = one_step(problem)
        save_file(step, f"{sys.argv[1]}/{problem.__name__}-{torch.distributed.get_rank()}")
