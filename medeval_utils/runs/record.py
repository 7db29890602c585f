"""What a run's results depend on. It goes into `run.json`, and must not change on resuming."""

import json
import os
import platform
import shutil
import subprocess
import time
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders.cache import digest
from medeval_utils.loaders.ownership import write_file
from medeval_utils.loaders.progress import is_first_process
from medeval_utils.papers import RESOURCES
from medeval_utils.runs.folders import FORMAT_VERSION, read_json


def _as_json(value: Any) -> str:
    return json.dumps(value, default=str)


def _changes(then: Any, now: Any) -> str:
    if not isinstance(then, dict) or not isinstance(now, dict):
        return ""
    return "".join(
        f"; {key} was {then.get(key, 'the default')}, not {now.get(key, 'the default')}"
        for key in then | now
        if then.get(key) != now.get(key)
    )


def refuse_change(checkpoints: Path, name: str, value: Any) -> None:
    """Stop if the checkpoints were made with another value of `name`."""
    path = checkpoints / f"{name}.json"
    if not path.exists():
        return
    then = read_json(path, "Run without resume.")
    now = json.loads(_as_json(value))
    if then != now:
        raise UserError(
            f"Cannot resume {checkpoints.parent}: it had other {name}{_changes(then, now)}. "
            "Restore them, or run without resume."
        )


def pin(checkpoints: Path, name: str, value: Any, resume: bool) -> None:
    """Note something that the checkpoints depend on. On resuming, it must be as it was."""
    if resume:
        refuse_change(checkpoints, name, value)
    if is_first_process():
        write_file(checkpoints / f"{name}.json", _as_json(value).encode())


def _commit() -> str | None:
    if not (RESOURCES / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(RESOURCES), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _get_versions() -> dict[str, str]:
    packages = sorted((package.name, package.version) for package in distributions())
    return {"python": platform.python_version(), **dict(packages)}


def _environment() -> dict[str, Any]:
    return {
        "commit": _commit(),
        "hardware": {
            "system": platform.platform(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
        },
        "versions": _get_versions(),
    }


class Record:
    """Collects the parameters and the input digests, and pins each beside the `checkpoints`."""

    def __init__(self, checkpoints: Path | None, resume: bool) -> None:
        self._checkpoints = checkpoints
        self._resume = resume
        self._started = time.time()
        self.parameters: dict[str, Any] = {}
        self.digests: dict[str, str] = {}
        self.weights_digests: dict[str, str] = {}

    def _pin(self, name: str, value: Any) -> None:
        if self._checkpoints:
            pin(self._checkpoints, name, value, self._resume)

    def add_parameters(self, parameters: dict[str, Any]) -> None:
        self.parameters |= parameters
        self._pin("settings", self.parameters)

    def add_digest(self, name: str, value: str) -> None:
        self.digests[name] = value
        self._pin(name, value)

    def add_weights(self, encoder_name: str, weights_digest: str) -> None:
        self.weights_digests[encoder_name] = weights_digest
        self._pin(f"weights-{digest(encoder_name)[:8]}", {encoder_name: weights_digest})

    def add_table(self, name: str, table: pd.DataFrame) -> None:
        """Keep a digest of a table that the results depend on. Its paths may change."""
        path_columns = table.filter(regex="^(path|mask)").columns
        self.add_digest(name, digest(table.drop(columns=path_columns).to_csv(index=False)))

    def as_json(self, data_path: Path, **facts: Any) -> bytes:
        """`run.json`, with the `facts` that the run knows about itself."""
        started = datetime.fromtimestamp(self._started, UTC)
        record = {
            "format_version": FORMAT_VERSION,
            **facts,
            "parameters": self.parameters,
            "data": {"path": str(data_path), "digests": self.digests},
            "pretrained_weights": self.weights_digests,
            **_environment(),
            "seconds": round(time.time() - self._started, 1),
            "started": started.isoformat(timespec="seconds"),
        }
        return json.dumps(record, indent=1).encode()
