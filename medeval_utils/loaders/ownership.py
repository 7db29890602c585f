"""Write files without losing anyone else's.

A folder that we write to has a ledger of each file's name and SHA-256. Only a file that matches
its line there is ever replaced or deleted. Any other file stays where it is or, if it must make
way, moves to a folder `kept-<time>`.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from medeval_utils.errors import UserError
from medeval_utils.loaders.progress import tell

LEDGER = ".medeval-files"


def file_digest(path: str | Path, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def read_ledger(folder: Path) -> dict[str, set[str]]:
    """The digests of all that we wrote under each name. Names count from `folder`."""
    digests: dict[str, set[str]] = {}
    if not (folder / LEDGER).is_file():
        return digests
    for line in (folder / LEDGER).read_text(encoding="utf-8", errors="replace").splitlines():
        digest, _, name = line.partition("  ")
        is_inside_folder = name and not os.path.isabs(name) and ".." not in Path(name).parts
        if is_inside_folder:
            digests.setdefault(name, set()).add(digest)
    return digests


def is_ours(folder: Path, name: str) -> bool:
    """Whether we wrote this file, and nobody has changed it since."""
    return _matches(folder / name, read_ledger(folder).get(name))


def _matches(path: Path, digests: set[str] | None) -> bool:
    if not digests or path.is_symlink() or not path.is_file():
        return False
    return file_digest(path) in digests


def refuse_foreign(path: Path, resembles_ours: Callable[[Path], bool]) -> None:
    """Stop if a user's own file stands where one of ours would go. An edited copy of ours may."""
    if not os.path.lexists(path):
        return
    if not path.is_file() or not resembles_ours(path):
        raise UserError(
            f"{path} is not a file that medeval wrote, so it stays. "
            "Move it, or choose another folder."
        )


def _new_kept_folder(folder: Path) -> Path:
    stem = datetime.now().strftime("kept-%Y-%m-%d-%H%M%S")
    kept = folder / stem
    number = 1
    while kept.exists():
        number += 1
        kept = folder / f"{stem}-{number}"
    return kept


def _set_aside(folder: Path, names: list[str]) -> None:
    if not names:
        return
    kept = _new_kept_folder(folder)
    for name in names:
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, kept / name)
    tell(f"Moved {len(names)} earlier or edited file(s) to {kept}. Delete it when you like.")


def _enter_in_ledger(folder: Path, files: Mapping[str, bytes]) -> None:
    with (folder / LEDGER).open("a", encoding="utf-8") as ledger:
        for name, content in files.items():
            # The line break comes first, so that a line cut short by a full disk spoils no other.
            ledger.write(f"\n{hashlib.sha256(content).hexdigest()}  {name}")


def write_files(folder: Path, files: Mapping[str, bytes], outdated: Iterable[str] = ()) -> None:
    """Write all of `files`, or none of them if the disk is full.

    The `outdated` files would pass for part of the new ones, and are set aside. The last of `files`
    vouches for the others: it is taken away first and put in place last.
    """
    is_new_folder = not folder.exists()
    drafts = {name: (folder / name).with_name(f".{uuid4().hex}.part") for name in files}
    try:
        for name, content in files.items():
            drafts[name].parent.mkdir(parents=True, exist_ok=True)
            drafts[name].write_bytes(content)
        ledger = read_ledger(folder)
        in_the_way = [
            name for name in reversed(drafts) if not _matches(folder / name, ledger.get(name))
        ]
        _enter_in_ledger(folder, files)
        if len(files) > 1 and list(files)[-1] not in in_the_way:
            (folder / list(files)[-1]).unlink()
        leaving = [name for name in (*in_the_way, *outdated) if os.path.lexists(folder / name)]
        _set_aside(folder, leaving)
        for name, draft in drafts.items():
            draft.replace(folder / name)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Free space, or name another folder."
        ) from error
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()
        if is_new_folder:
            _remove_empty_folders(folder)


def write_file(path: Path, content: bytes) -> None:
    write_files(path.parent, {path.name: content})


def _remove_empty_folders(folder: Path) -> None:
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(inner)


def discard(folder: Path, names: Iterable[str]) -> None:
    """Delete those of these files that are ours."""
    ledger = read_ledger(folder)
    for name in names:
        if _matches(folder / name, ledger.get(name)):
            (folder / name).unlink()


def discard_all(folder: Path) -> None:
    """Delete every file that is ours, the ledger, and then each folder that is empty."""
    discard(folder, read_ledger(folder))
    (folder / LEDGER).unlink(missing_ok=True)
    _remove_empty_folders(folder)
