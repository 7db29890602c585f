"""Read zip and tar.gz archives without trusting the paths in them."""

import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from medeval_utils.errors import UserError

MAX_MEMBER_BYTES = 64 * 2**20

Wanted = Callable[[str, int], bool]
"""Whether to read a member, given its name and size."""


def _zip_members(archive: Path, wanted: Wanted) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            if wanted(member.filename, member.file_size):
                yield member.filename, zipped.read(member)


def _tar_members(archive: Path, wanted: Wanted) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            is_wanted = member.isfile() and wanted(member.name, member.size)
            file = tar.extractfile(member) if is_wanted else None
            if file:
                yield member.name, file.read()


def members(archive: Path, pattern: str, top_folder: bool = False) -> Iterator[tuple[str, bytes]]:
    """The path and content of each regular file whose path matches, less any `top_folder`.

    Links and devices are skipped. Callers write under a member's base name, so that none can
    escape its folder. A corrupt archive is deleted.
    """

    def path_of(name: str) -> str:
        return name.partition("/")[2] if top_folder else name

    def wanted(name: str, size: int) -> bool:
        matches = bool(re.fullmatch(pattern, path_of(name)))
        return matches and "\\" not in name and size <= MAX_MEMBER_BYTES

    read = _zip_members if archive.suffix == ".zip" else _tar_members
    try:
        for name, content in read(archive, wanted):
            yield path_of(name), content
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()
        raise UserError(
            f"{archive.name} is corrupt ({error}) and was discarded. Run again."
        ) from error


def content_digest(files: dict[str, bytes]) -> str:
    """One SHA-256 for members by path, since a host may repack the same files into other bytes."""
    lines = [f"{hashlib.sha256(files[path]).hexdigest()}  {path}\n" for path in sorted(files)]
    return hashlib.sha256("".join(lines).encode()).hexdigest()
