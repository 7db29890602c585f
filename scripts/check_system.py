"""Stop `make` early where the pins cannot be installed. Any Python 3 can run this file."""

import platform
import sys

SUPPORTED = """\
The pinned packages install with Python 3.15, on
  Linux (x86-64 or ARM64, glibc 2.28 or newer), also under Windows through WSL, and
  macOS 14 or newer on Apple silicon.
Name another Python with PYTHON=, or get Python 3.15 from environment.yml with conda.
On another system, try `pip install .` without the pins."""


def numbers(version: str) -> tuple:
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def is_supported(python: tuple, system: str, machine: str, release: str) -> bool:
    """`release` is that of glibc on Linux, and of the system itself on macOS."""
    if python[:2] != (3, 15):
        return False
    if system == "Linux":
        return machine in ("x86_64", "aarch64") and numbers(release) >= (2, 28)
    return system == "Darwin" and machine == "arm64" and numbers(release) >= (14,)


if __name__ == "__main__":
    system, machine = platform.system(), platform.machine()
    library, library_release = platform.libc_ver()
    release = library_release if library == "glibc" else platform.mac_ver()[0]
    if not is_supported(tuple(sys.version_info[:3]), system, machine, release):
        found = " ".join(["This is Python", platform.python_version(), "on", platform.platform()])
        sys.exit(found + ".\n" + SUPPORTED)
