"""Start one run in several processes, through torchrun."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medeval_utils.errors import UserError

ON_THIS_MACHINE = [
    "--nnodes=1",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def is_under_torchrun() -> bool:
    return "WORLD_SIZE" in os.environ


def count_to_start(values: Mapping[str, Any], asked: int | None) -> int:
    """As many as were asked for, if each can have a GPU. By default one, or all for `paper`."""
    if asked is not None and asked < 1:
        raise UserError("--processes must be 1 or more.")
    wants_one = asked == 1 or (asked is None and values.get("preset") != "paper")
    if wants_one or is_under_torchrun():
        return 1
    from medeval_utils.training.devices import choose_device, usable_devices  # torch is slow

    device = values.get("device", "auto")
    devices, _ = usable_devices(device)
    count = asked or len(devices)
    choose_device(device, count)  # refuses more processes than GPUs
    return count


def start(count: int, paper: str, texts: Mapping[str, str], out: Path) -> int:
    """`medeval reproduce` in each of `count` processes. Returns the exit status."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    assignments = shlex.join(f"{name}={text}" for name, text in texts.items())
    medeval = ["-m", "medeval_utils", "reproduce", paper, f"--out={out}", f"--params={assignments}"]
    return subprocess.run([*torchrun, *ON_THIS_MACHINE, *medeval]).returncode
