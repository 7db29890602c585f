"""Seeded look-alikes of the data sets, with a planted signal, written in the real formats."""

import shutil
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from medeval_utils.loaders.cache import digest, modules_digest
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.paths import cache_folder


def _content(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return digest([(path.relative_to(folder), file_digest(path)) for path in files]).encode()


def phantom_folder(paper: str) -> Path:
    """The paper's phantom data set, drawn into the cache on first use, and again if damaged."""
    code = modules_digest(sorted(Path(__file__).parent.glob("*.py")))
    folder = cache_folder("phantoms") / f"{paper}-{code[:12]}"
    seal = folder.with_suffix(".sha256")
    with FileLock(folder.with_suffix(".lock")):
        if not seal.exists() or seal.read_bytes() != _content(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            import_module(f"{__name__}.{paper}").write(folder)
            seal.write_bytes(_content(folder))
    return folder
