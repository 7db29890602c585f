"""A run trains from the weights file as it is now, and records its digest."""

import hashlib
import json

import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

from medeval_utils import UserError
from medeval_utils.cli import main
from medeval_utils.runs.notebook_run import Run


def write_weights(path, seed):
    torch.manual_seed(seed)
    save_file(timm.create_model("test_resnet").state_dict(), path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_rerun_trains_from_the_overwritten_weights_file(tmp_path):
    name = f"test_resnet:{tmp_path}/w.safetensors"
    parameters = f"backbone={name} seeds=1 train_images=60 warm_epochs=1 epochs=1"
    scores = []
    for seed in (0, 1):
        digest = write_weights(tmp_path / "w.safetensors", seed)
        assert (
            main(["reproduce", "chest_xray", "--out", str(tmp_path), "--params", parameters]) == 0
        )
        (run,) = tmp_path.glob("phantom/chest_xray*")
        assert json.loads((run / "run.json").read_text())["pretrained_weights"] == {name: digest}
        scores.append(pd.read_csv(run / "final.csv").Mass)
    assert not scores[0].equals(scores[1])


@pytest.mark.parametrize(("paper", "parameter"), [("breast", "backbone"), ("osteosarcoma", "cnn")])
def test_run_refuses_a_weights_file_without_the_encoders_keys(tmp_path, capsys, paper, parameter):
    save_file({"x": torch.ones(1)}, tmp_path / "w.safetensors")
    name = f"resnet18:{tmp_path}/w.safetensors"
    assert main(["reproduce", paper, "--out", str(tmp_path), "-p", parameter, name]) == 2
    assert "lacks the keys conv1.weight" in capsys.readouterr().err


def test_resume_refuses_changed_weights(tmp_path):
    name = f"test_resnet:{tmp_path}/w.safetensors"
    write_weights(tmp_path / "w.safetensors", 0)
    Run("breast", "phantom", output_dir=tmp_path / "run").record_weights(name)
    Run("breast", "phantom", output_dir=tmp_path / "run", resume=True).record_weights(name)
    write_weights(tmp_path / "w.safetensors", 1)
    with pytest.raises(UserError, match="Cannot resume"):
        Run("breast", "phantom", output_dir=tmp_path / "run", resume=True).record_weights(name)
