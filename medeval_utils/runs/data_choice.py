"""Decide what the `dataset` parameter means, and make sure that those data are on disk."""

import os
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from medeval_utils.errors import OfflineError, UserError
from medeval_utils.loaders import class_folders, public_sets
from medeval_utils.loaders.column_names import get_aliases
from medeval_utils.loaders.images import read_image
from medeval_utils.loaders.locate import find_file
from medeval_utils.loaders.paths import absolute, data_folder
from medeval_utils.loaders.tables import read_table
from medeval_utils.papers import Paper
from medeval_utils.phantoms import phantom_folder

NAMED = {"sample": "the real sample", "full": "the full data set", "phantom": "synthetic phantoms"}
GET_REAL_DATA = (
    "For the real sample, run `make data` (or `medeval data`) online, "
    "or point MEDEVAL_DATA at a copy."
)


@dataclass(frozen=True)
class Dataset:
    kind: str  # one of NAMED, or "table"
    path: Path  # the data set's folder, the folder that holds several, or the user's own
    notice: str = ""

    @property
    def is_synthetic(self) -> bool:
        return self.kind == "phantom"

    @property
    def in_words(self) -> str:
        own_kind = "folder" if self.path.is_dir() else "table"
        return NAMED.get(self.kind, f"the {own_kind} {self.path.name}")

    def count_rows(self) -> int:
        """Of a user's own data."""
        if self.path.is_dir():
            return len(class_folders.listing(self.path))
        return len(read_table(self.path, get_aliases("image", "lesion")))

    @property
    def name(self) -> str:
        """Of the folder for its results."""
        if self.kind != "table":
            return self.kind
        stem = self.path.name.removesuffix(".gz").rpartition(".")[0] or self.path.name
        would_mislead = stem.casefold() in NAMED or stem.startswith(".")
        return f"{stem}-table" if would_mislead else stem


def requested(dataset: str) -> str:
    if dataset == "auto":
        return os.environ.get("MEDEVAL_DATASET") or "auto"
    return dataset


def _own_copy(data_set: str, root: Path) -> Path | None:
    """A full set already on disk: our download, an outgrown sample, or any other copy in `root`."""
    loader = import_module(f"medeval_utils.loaders.{data_set}")
    download = root / f"{data_set}-full"
    sample = root / data_set
    if download.exists():
        return download
    if len(loader.images_in(sample)) > loader.SAMPLE_IMAGES or any(sample.glob("images_0*")):
        return sample
    images = list(loader.images_in(root).values())
    mere_strays = loader.SAMPLE_IMAGES if sample.exists() else 0
    if len(images) <= mere_strays:
        return None
    # A copy that was unpacked into a folder of its own has its label table there.
    common = Path(os.path.commonpath([os.path.dirname(path) for path in images]))
    for folder in (common, *common.parents):
        if folder == root or find_file(folder, loader.LABEL_FILES):
            return folder
    return root


def _sample_folder(paper: Paper, root: Path) -> Path:
    return root / paper.data[0] if len(paper.data) == 1 else root


def _sample(paper: Paper, root: Path, may_fall_back: bool) -> Dataset:
    try:
        for data_set in paper.data:
            public_sets.get(data_set, root)
    except OfflineError as error:
        has_some_data = any((root / data_set).exists() for data_set in paper.data)
        if has_some_data or not may_fall_back:
            raise OfflineError(f"{error} {GET_REAL_DATA}") from error
        notice = f"Using synthetic phantoms: {error} {GET_REAL_DATA}"
        return Dataset("phantom", phantom_folder(paper.name), notice)
    return Dataset("sample", _sample_folder(paper, root))


def _check_complete(data_set: str, directory: Path) -> None:
    """Refuse a copy that lacks any image of the full set, or the label of one."""
    loader = import_module(f"medeval_utils.loaders.{data_set}")
    count = len(loader.images_in(directory))
    counted = "images"
    if count >= loader.ALL_IMAGES:
        count = loader.count_cases(directory)
        counted = "labelled images"
    if count < loader.ALL_IMAGES:
        raise UserError(
            f"{directory} holds {count:,} {counted}, but dataset='full' has {loader.ALL_IMAGES:,}. "
            "Complete the copy, or move it away to download the set. "
            "To train on a subset, give a table as dataset."
        )


def _whole_set(paper: Paper, root: Path) -> Path:
    """A complete copy that decodes, or else a download that does not wait for a failing host."""
    data_set = paper.data[0]
    loader = import_module(f"medeval_utils.loaders.{data_set}")
    folder = _own_copy(data_set, root)
    if folder is None or len(loader.images_in(folder)) < loader.ALL_IMAGES:
        folder = public_sets.get(data_set, root, full=True, retry=False)
    _check_complete(data_set, folder)
    read_image(next(iter(loader.images_in(folder).values())), 8)
    return folder


def _full_or_sample(paper: Paper, root: Path) -> Dataset:
    try:
        return Dataset("full", _whole_set(paper, root))
    except UserError as error:
        reason = str(error).rstrip(".")
    found = _sample(paper, root, may_fall_back=True)
    notice = f"dataset='full' is unavailable, so this run uses dataset='sample'. {reason}."
    return replace(found, notice=found.notice or notice)


def resolve(
    paper: Paper, dataset: str = "auto", data_dir: str | None = None, need_images: bool = True
) -> Dataset:
    """Only `auto` falls back.

    It goes from a small full set to the sample on any failure, and on to phantoms only when offline
    with none of the data on disk.
    """
    dataset = requested(dataset)
    root = data_folder(data_dir)
    if dataset not in (*NAMED, "auto"):
        is_class_folder = paper.takes_class_folders and absolute(dataset).is_dir()
        if not absolute(dataset).is_file() and not is_class_folder:
            raise UserError(
                f"dataset '{dataset}' is not a file. "
                "Give sample, full, phantom, auto or a table's path."
            )
        return Dataset("table", absolute(dataset))
    if dataset == "phantom":
        return Dataset("phantom", phantom_folder(paper.name))

    wants_full_set = dataset == "full" and paper.has_full_set
    if not need_images:
        return Dataset("full" if wants_full_set else "sample", _sample_folder(paper, root))
    if wants_full_set:
        data_set = paper.data[0]
        folder = _own_copy(data_set, root) or public_sets.get(data_set, root, full=True)
        _check_complete(data_set, folder)
        return Dataset("full", folder)
    if dataset == "auto" and paper.full_minutes:
        return _full_or_sample(paper, root)
    return _sample(paper, root, may_fall_back=dataset == "auto")
