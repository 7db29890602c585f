"""Arrays that are computed once and then memory-mapped. Several runs may share the cache."""

import ast
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock, Timeout
from numpy.lib.format import header_data_from_array_1_0, write_array_header_1_0

from medeval_utils.errors import UserError
from medeval_utils.loaders.paths import cache_folder

DEFAULT_LIMIT_GB = 60  # the `paper` preset on NIH's full set needs about 50
CHECKSUM_BYTES = 4
CHUNK_BYTES = 2**20

_bytes_since_pruning: dict[Path, int] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def array_digest(values: np.ndarray) -> str:
    content = hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()
    return digest(content, values.shape, values.dtype)


def code_digest(source: str) -> str:
    """Of what the code does. Comments, docstrings and layout make no difference."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return digest(ast.dump(tree))


def modules_digest(paths: Iterable[str | Path]) -> str:
    return digest([code_digest(Path(path).read_text(encoding="utf-8")) for path in paths])


def _checksum(file: BinaryIO, size: int) -> bytes:
    """The CRC-32 of a file's first `size` bytes."""
    file.seek(0)
    total = 0
    for start in range(0, size, CHUNK_BYTES):
        total = zlib.crc32(file.read(min(CHUNK_BYTES, size - start)), total)
    return total.to_bytes(CHECKSUM_BYTES)


def _is_intact(path: Path) -> bool:
    if not path.is_file() or path.stat().st_size <= CHECKSUM_BYTES:
        return False
    with path.open("rb") as file:
        return _checksum(file, path.stat().st_size - CHECKSUM_BYTES) == file.read()


def _write_array(path: Path, length: int, blocks: Iterable[np.ndarray]) -> None:
    """An npy file, followed by its checksum. A full disk would crash a writable memory map."""
    partial = path.with_suffix(".part")
    try:
        with partial.open("w+b") as file:
            for number, block in enumerate(blocks):
                if number == 0:
                    header = header_data_from_array_1_0(block[:0])
                    header["shape"] = (length, *block.shape[1:])
                    write_array_header_1_0(file, header)
                file.write(block.tobytes())
            file.write(_checksum(file, file.tell()))
        partial.replace(path)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Free space, or move MEDEVAL_CACHE."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def _limit_in_bytes() -> float:
    text = os.environ.get("MEDEVAL_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise UserError(f"MEDEVAL_CACHE_GB must be a number of gigabytes, not '{text}'.")
    return float(text) * 1e9


def _prune(folder: Path, limit: float, keep: Path) -> None:
    """Drop the entries that were used longest ago, until the rest fit the limit."""
    entries = {}
    for path in folder.iterdir():
        if re.fullmatch(r"[0-9a-f]{64}\.(npy|part)", path.name):
            with suppress(FileNotFoundError):  # another run was quicker
                entries[path] = path.stat()
    excess = sum(status.st_size for status in entries.values()) - limit
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns):
        if excess <= 0:
            return
        if path == keep:
            continue
        # An entry that another run is building, or on Windows reading, stays.
        with suppress(Timeout, PermissionError), FileLock(path.with_suffix(".lock"), timeout=0):
            path.unlink(missing_ok=True)
            excess -= entries[path].st_size


def _count_towards_limit(new_entry: Path, limit: float) -> None:
    """Listing the cache after each of many small entries would be slow, so 1% may build up."""
    folder = new_entry.parent
    is_first_entry = folder not in _bytes_since_pruning
    written = _bytes_since_pruning.get(folder, 0) + new_entry.stat().st_size
    if is_first_entry or written > limit / 100:
        _prune(folder, limit, keep=new_entry)
        written = 0
    _bytes_since_pruning[folder] = written


def cached_array(key: str, length: int, blocks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The read-only array of `length` rows that `blocks` make when stacked.

    `key` must cover all that they depend on. An entry that is absent or damaged is computed again.
    """
    limit = _limit_in_bytes()
    path = cache_folder("arrays") / f"{digest(key)}.npy"
    with FileLock(path.with_suffix(".lock")):
        if _is_intact(path):
            with suppress(PermissionError):  # in a shared cache, it may be another user's
                path.touch()
        else:
            _write_array(path, length, blocks())
            _count_towards_limit(path, limit)
        return np.load(path, mmap_mode="r")
