"""Choose the device to compute on, and make its results repeatable."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from medeval_utils.errors import UserError


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Machine code (`sm`) runs on later GPUs of its own generation, and PTX on any later GPU."""
    builds = torch.cuda.get_arch_list()
    if torch.version.hip or not builds:  # nothing to compare with
        return True
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(builds)):
        is_old_enough = (int(major), int(minor)) <= capability
        is_portable = kind == "compute" or int(major) == capability[0]
        if is_old_enough and is_portable:
            return True
    return False


def _why_no_cuda() -> list[str]:
    if torch.cuda.device_count():
        return [f"Passed over the GPU: its driver cannot run CUDA {torch.version.cuda}."]
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return ["Passed over the GPU: this torch was built without CUDA."]
    return []


def _cuda_gpus() -> tuple[list[torch.device], list[str]]:
    """The GPUs that this torch can compute on, and why it passes over each of the others."""
    if not torch.cuda.is_available():
        return [], _why_no_cuda()
    usable = []
    reasons = []
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if _has_kernels((major, minor)):
            usable.append(torch.device("cuda", index))
        else:
            reasons.append(
                f"Passed over cuda:{index} ({torch.cuda.get_device_name(index)}): this torch has "
                f"no kernels for compute capability {major}.{minor}. "
                "To use it, install a build of torch that has."
            )
    return usable, reasons


def usable_devices(name: str) -> tuple[list[torch.device], list[str]]:
    """The devices that `name` stands for, all of one type, and why any GPU is not among them."""
    if name == "cpu":
        return [torch.device("cpu")], []
    gpus, reasons = _cuda_gpus()
    options = {}  # the best first
    if gpus:
        options["cuda"] = gpus
    if torch.backends.mps.is_available():
        options["mps"] = [torch.device("mps")]
    options["cpu"] = [torch.device("cpu")]
    options["auto"] = next(iter(options.values()))
    options |= {str(gpu): [gpu] for gpu in gpus}
    if name not in options:
        remedy = f"Choose from {', '.join(options)}."
        raise UserError(" ".join([f"device '{name}' is not available.", *reasons, remedy]))
    return options[name], reasons


def choose_device(name: str, processes: int = 1, rank: int = 0) -> tuple[torch.device, list[str]]:
    """The device for process `rank` of this machine's `processes`, and why a GPU was passed by."""
    devices, reasons = usable_devices(name)
    if devices[0].type == "cpu":
        return devices[0], reasons
    if processes > len(devices):
        problem = (
            f"{processes} processes need a GPU each, but device '{name}' gives {len(devices)}. "
            "Use fewer processes, or device=cpu."
        )
        raise UserError(" ".join([problem, *reasons]))
    return devices[rank], reasons


def make_current(device: torch.device) -> None:
    """Make a GPU the default one, and its results repeatable."""
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.cuda.set_device(device)
        # With `warn_only`, attention would keep its unrepeatable gradient.
        torch.use_deterministic_algorithms(True)


@contextmanager
def repeatable() -> Iterator[None]:
    """Put torch's refusal of an unrepeatable operation in a user's terms."""
    try:
        yield
    except RuntimeError as error:
        refusal = re.match(r"(.*) does not have a deterministic implementation", str(error))
        if not refusal:
            raise
        raise UserError(
            f"This model needs {refusal[1]}, which gives other results in each run on a GPU. "
            "Choose another backbone, or device=cpu."
        ) from error


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
