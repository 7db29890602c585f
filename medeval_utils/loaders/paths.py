"""Where a user's paths, the data and the cache are."""

import os
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

from medeval_utils.errors import UserError
from medeval_utils.papers import RESOURCES


def absolute(path: str | Path) -> Path:
    """Resolve a user's path. In the checkout's `notebooks/`, it counts from the checkout's root."""
    start = RESOURCES if Path.cwd() == RESOURCES / "notebooks" else Path.cwd()
    return (start / Path(path).expanduser()).resolve()


def data_folder(data_dir: str | Path | None = None) -> Path:
    return absolute(data_dir or os.environ.get("MEDEVAL_DATA") or "data")


def cache_root() -> Path:
    return absolute(os.environ.get("MEDEVAL_CACHE") or user_cache_path("medeval"))


def cache_folder(kind: str) -> Path:
    """A folder of the cache that can be written to."""
    folder = cache_root() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Point MEDEVAL_CACHE elsewhere."
        ) from error
    return folder
