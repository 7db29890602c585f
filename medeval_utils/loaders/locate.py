"""Find a data set's tables and images on disk, and say which images are absent."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders.ids import (
    IMAGE_EXTENSIONS,
    read_image_list,
    remove_image_extension,
)
from medeval_utils.loaders.ownership import LEDGER
from medeval_utils.loaders.paths import data_folder
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import read_text
from medeval_utils.papers import PAPERS

IMAGE_EXTENSION = re.compile(rf"\.({'|'.join(IMAGE_EXTENSIONS)})$", re.IGNORECASE)
HEAT_MAPS = "heat_maps"
SAMPLE_FOLDERS = [folder for paper in PAPERS.values() for folder in paper.data]


def image_stem(name: str) -> str:
    """A path without its folders, and without its extension if that is an image's."""
    return remove_image_extension(name.replace("\\", "/").rpartition("/")[2])


def image_stems(names: pd.Series) -> pd.Series:
    """Of a column of text, in lower case."""
    stems = [image_stem(name).casefold() for name in names.tolist()]
    return pd.Series(stems, names.index, dtype=object)


def case_set(images: str | Path | Iterable[str]) -> set[str]:
    """The stems of the images in a list, or in a file with one on each line."""
    return {image_stem(name).casefold() for name in read_image_list(images)}


def find_file(directory: Path, file_names: Sequence[str]) -> Path | None:
    """The first of `file_names` that exists in `directory`."""
    paths = (directory / name for name in file_names)
    return next(filter(Path.is_file, paths), None)


def find_table(data_set: str, file_names: Sequence[str], *folders: Path) -> Path:
    """An official table, from the first of `folders` that has it, or else the cache or its host.

    `file_names` are its exact names, in order of preference.
    """
    for folder in folders:
        if path := find_file(folder, file_names):
            return path
    from medeval_utils.loaders.public_sets import cached_table  # slow to import, and seldom needed

    return cached_table(data_set, file_names)


def official_table(
    data_set: str, file_names: Sequence[str], data_dir: str | Path | None = None
) -> Path:
    root = data_folder(data_dir)
    return find_table(data_set, file_names, root / data_set, root / f"{data_set}-full", root)


def _is_link_to_ancestor(path: Path) -> bool:
    """Whether following `path` leads to a directory that the path has passed through, or above."""
    if not path.is_symlink():
        return False
    target = path.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in path.absolute().parents)


def image_paths(folder: Path) -> Iterator[str]:
    """Every image below `folder`, but for hidden ones and the heat maps that we drew.

    Symbolic links are followed, unless they form a cycle.
    """
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and not _is_link_to_ancestor(Path(parent, name))
        ]
        if HEAT_MAPS in folders and Path(parent, HEAT_MAPS, LEDGER).exists():
            folders.remove(HEAT_MAPS)
        for name in sorted(names):
            if IMAGE_EXTENSION.search(name) and not name.startswith("."):
                yield os.path.join(parent, name)


def find_images(folder: Path) -> dict[str, str]:
    """The first path below `folder` for each lower-case stem. Our samples in it are passed over."""
    samples = tuple(os.path.join(folder, name, "") for name in SAMPLE_FOLDERS)
    found: dict[str, str] = {}
    for path in image_paths(folder):
        if not path.startswith(samples):
            found.setdefault(image_stem(path).casefold(), path)
    return found


def paths_in(table: Table, column: str, allow_blank: bool = False) -> pd.Series:
    """A column of paths, taken as relative to the table's own folder. Empty cells become None."""
    folder = Path(table.source).parent
    texts = read_text(table, column, allow_blank)
    paths = [str(folder / text.replace("\\", "/")) if text else None for text in texts]
    return pd.Series(paths, texts.index, dtype=object)


def present(cases: pd.DataFrame, what: str, folder: Path) -> pd.DataFrame:
    """The cases whose images are all on disk. The number absent is printed."""
    path_columns = [name for name in cases if name.startswith("path")]
    kept = cases.dropna(subset=path_columns).reset_index(drop=True)
    if kept.empty:
        raise UserError(
            f"{folder} has no images of the {len(cases):,} {what}. Add them, or remove the folder."
        )
    absent = len(cases) - len(kept)
    print(f"{len(kept):,} of {len(cases):,} {what} are on disk; {absent:,} are absent.")
    return kept
