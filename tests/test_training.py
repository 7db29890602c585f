import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from medeval_utils.training.checkpoints import Checkpoints
from medeval_utils.training.heads import BETAS, converge
from medeval_utils.training.trainer import Trainer, scheduled_rate

INPUTS = torch.randn(37, 2, 4, 4, generator=torch.Generator().manual_seed(0))


def fitted(trainer, stop_at=None):
    trainer.reseed("model")
    model = nn.Sequential(
        nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Dropout(0.2), nn.Flatten(), nn.Linear(12, 1)
    )
    steps = []

    def loss_of(network, batch):
        steps.append(batch)
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        return (network(INPUTS[batch]) - 1).square().mean()

    def validate():
        return -np.square(
            trainer.predict(model, lambda batch: model(INPUTS[batch]), range(5)) - 1
        ).mean()

    trainer.fit(
        model,
        loss_of,
        range(37),
        epochs=4,
        batch_size=10,
        learning_rate=0.01,
        validate=validate,
        name="m",
    )
    return (
        np.concatenate([value.flatten().numpy() for value in model.state_dict().values()]),
        len(steps),
        model,
    )


def test_resuming_equals_an_unbroken_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fitted(Trainer("cpu", 0, Checkpoints(tmp_path)), stop_at=10)
    resumed, steps, _ = fitted(Trainer("cpu", 0, Checkpoints(tmp_path, resume=True)))
    assert steps == 8 and np.array_equal(resumed, fitted(Trainer("cpu"))[0])
    assert not np.array_equal(resumed, fitted(Trainer("cpu", seed=1))[0])


def test_a_fold_is_reused_only_when_asked(tmp_path):
    answers = [
        Checkpoints(tmp_path, resume).once("fold", np.array, [n])
        for n, resume in enumerate([False, False, True])
    ]
    assert np.ravel(answers).tolist() == [0, 1, 1]


def test_a_checkpoint_of_format_1_opens_whole_and_resumes(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format_1_checkpoint") / "m.safetensors", tmp_path)
    model = fitted(Trainer("cpu", seed=1))[2]
    optimizer = torch.optim.AdamW(model.parameters())
    checkpoints = Checkpoints(tmp_path, resume=True)
    progress = checkpoints.load_epoch("m", model, optimizer)
    Checkpoints(tmp_path / "again").save_epoch("m", model, optimizer, progress)
    again = load_file(tmp_path / "again" / "m.safetensors")
    torch.testing.assert_close(again, load_file(path), rtol=0, atol=0)
    assert len(progress.history) == 2 and fitted(Trainer("cpu", 0, checkpoints))[1] == 8


def test_a_damaged_checkpoint_is_computed_again(tmp_path):
    (tmp_path / "m.safetensors").write_bytes(b"cut")
    (tmp_path / "fold.npy").write_bytes(b"")
    checkpoints = Checkpoints(tmp_path, resume=True)
    assert fitted(Trainer("cpu", 0, checkpoints))[1] == 16
    assert checkpoints.once("fold", np.array, 7) == 7


@pytest.mark.parametrize(
    ("scores", "patience", "epochs_run", "best_epoch"),
    [
        ([1, 3, 2, 2, 9, 9], 2, 4, 2),
        ([1, 3, 2, 4, 4, 1], 2, 6, 4),  # a tie is no gain
        ([1, 3, 2, 2, 2, 2], None, 6, 2),
        ([np.nan, 1, np.nan, 0, 0, 0], 3, 5, 2),
    ],
)
def test_training_stops_early_and_keeps_the_best_weights(scores, patience, epochs_run, best_epoch):
    model = nn.Linear(1, 1)
    weights_after_epoch = []

    def validate():
        weights_after_epoch.append(model.weight.item())
        return scores[len(weights_after_epoch) - 1]

    history = Trainer("cpu").fit(
        model,
        lambda network, batch: network(torch.ones(len(batch), 1)).mean(),
        range(4),
        epochs=6,
        learning_rate=0.1,
        validate=validate,
        patience=patience,
    )
    assert len(history) == len(set(weights_after_epoch)) == epochs_run
    assert model.weight.item() == weights_after_epoch[best_epoch - 1]


def test_watching_changes_nothing_and_survives_a_resume(tmp_path):
    def train(**options):
        trainer = Trainer("cpu", checkpoints=Checkpoints(tmp_path, options.pop("resume", False)))
        trainer.reseed("model")
        model = torch.nn.Linear(1, 1)

        def loss_of(network, batch):
            return network(trainer.tensor(batch[:, None])).square().mean()

        plan = dict(epochs=2, learning_rate=0.1, batch_size=2, name="m")
        return trainer.fit(model, loss_of, range(16), **plan, **options)

    plain = train()
    watched = train(watch=lambda: {"seen": 1.0})
    assert list(watched.loss) == pytest.approx(list(plain.loss))
    assert [entry["step"] for entry in watched.watched.sum()] == list(range(2, 17, 2))
    assert train(resume=True, watch=dict).watched.equals(watched.watched)


def test_two_processes_keep_equal_weights_and_score_each_row_once(tmp_path):
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    subprocess.run(
        [sys.executable, *torchrun, "--local-addr=127.0.0.1", __file__, tmp_path],
        check=True,
        timeout=200,
    )
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in (0, 1))
    assert (
        np.array_equal(first["weights"], second["weights"])
        and len(first["seen"])
        and len(second["seen"])
    )
    assert sorted([*first["seen"], *second["seen"]]) == first["scores"].tolist() == list(range(37))


if __name__ == "__main__":
    shared, seen = Trainer("cpu"), []
    weights, _, network = fitted(shared)
    scores = shared.predict(
        network, lambda batch: seen.extend(batch) or torch.tensor(batch), range(37), 5
    )
    np.savez(f"{sys.argv[1]}/{shared.rank}.npz", weights=weights, seen=seen, scores=scores)


def test_converging_takes_the_steps_of_torchs_adam():
    def layers():
        torch.manual_seed(0)
        return nn.ModuleList(nn.Linear(INPUTS.shape[-1], 2) for _ in ("used", "unused"))

    ours, theirs = layers(), layers()
    converge(ours, lambda: (ours[0](INPUTS) - 1).square().mean(), 0.1, 10, 0.2)
    optimizer = torch.optim.Adam(theirs.parameters(), betas=BETAS, weight_decay=0.2)
    for step in range(10):
        optimizer.param_groups[0]["lr"] = scheduled_rate(0.2, (step + 0.5) / 10)
        optimizer.zero_grad()
        (theirs[0](INPUTS) - 1).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
