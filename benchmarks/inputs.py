"""What several benchmarks need."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from medeval_utils.loaders.paths import absolute


def reference(name: str) -> Path:
    path = absolute(os.environ.get("MEDEVAL_REFERENCE", "reference")) / name
    if not path.exists():
        sys.exit(
            f"This benchmark needs {path}. "
            "Set MEDEVAL_REFERENCE; docs/performance.md says what it holds."
        )
    return path


def original_x_rays(count: int) -> list[str]:
    """Paths of 1024 px images, repeated as often as it takes."""
    paths = sorted(map(str, reference("nih_originals").glob("*.png")))
    return [paths[number % len(paths)] for number in range(count)]


def peak_gigabytes(usage: resource.struct_rusage) -> float:
    bytes_a_unit = 1 if sys.platform == "darwin" else 1000
    return usage.ru_maxrss * bytes_a_unit / 1e9


def medeval(*arguments: object) -> float:
    """Run the command in a process of its own. Returns its peak memory in GB."""
    command = [sys.executable, "-m", "medeval_utils", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return peak_gigabytes(usage)
