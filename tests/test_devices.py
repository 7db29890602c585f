"""The choice of device, with torch's view of the hardware simulated."""

import pytest
import torch

from medeval_utils import UserError, backbones
from medeval_utils.backbones import Backbone
from medeval_utils.cli import main
from medeval_utils.training import devices
from medeval_utils.training.trainer import Trainer

GPUS = {"V100": (7, 0), "T4": (7, 5), "L4": (8, 9), "future": (13, 0)}


@pytest.fixture
def machine(monkeypatch):
    def install(*names, builds=("sm_75", "sm_80", "sm_86", "sm_120", "compute_120")):
        def name_of(device):
            return names[getattr(device, "index", device)]

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(names))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(builds))
        monkeypatch.setattr(torch.cuda, "get_device_name", name_of)
        monkeypatch.setattr(
            torch.cuda, "get_device_capability", lambda device: GPUS[name_of(device)]
        )
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield install
    backbones.has_bfloat16.cache_clear()
    torch.use_deterministic_algorithms(False)


def test_auto_passes_over_a_gpu_without_kernels_and_says_why(machine):
    machine("V100")
    trainer = Trainer()
    assert trainer.device.type == "cpu"
    assert "Passed over cuda:0 (V100)" in trainer.announcement() and "7.0" in trainer.announcement()
    with pytest.raises(UserError, match="no kernels"):
        Trainer("cuda")
    machine("V100", builds=["sm_70"])
    assert Trainer().device.type == "cuda"


def test_each_process_gets_a_usable_gpu_and_asks_it_for_bfloat16(machine):
    machine("V100", "T4", "L4", "future")
    chosen = [devices.choose_device("auto", 3, rank)[0] for rank in range(3)]
    assert [device.index for device in chosen] == [1, 2, 3]
    assert [backbones.has_bfloat16(device) for device in chosen] == [False, True, True]
    assert (
        Trainer("cuda:2")
        .announcement()
        .startswith("Device: cuda:2 (L4), with encoders in bfloat16")
    )


def test_more_processes_than_gpus_are_refused(machine, tmp_path, capsys):
    machine("V100", "T4")
    assert main(["reproduce", "breast", "--processes=2", f"--out={tmp_path}"]) == 2
    assert "2 processes need a GPU each" in capsys.readouterr().err


def test_a_gpu_is_made_strictly_deterministic(machine):
    machine("T4")
    Trainer()
    assert (
        torch.are_deterministic_algorithms_enabled()
        and not torch.is_deterministic_algorithms_warn_only_enabled()
    )
    with pytest.raises(UserError, match="needs put_"), devices.repeatable():
        torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))  # refused on the CPU too


def test_mps_never_gets_channels_last():
    assert backbones.memory_format(torch.device("mps")) == torch.contiguous_format
    assert backbones.memory_format(torch.device("cpu")) == torch.channels_last


@pytest.mark.parametrize(
    ("name", "size"), [("inception_v3", 32), ("densenet121", 16), ("test_vit", 8)]
)
def test_a_backbone_that_cannot_take_the_size_says_so(name, size):
    with pytest.raises(UserError, match=f"'{name}' cannot take {size} px images.*Try size="):
        Backbone(name, size, pretrained=False)
