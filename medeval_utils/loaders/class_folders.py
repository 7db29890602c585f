"""A user's images in folders, whose names give each one's class and, if they like, its split."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.column_names import (
    SPLIT_LOOKUP,
    Aliases,
    build_lookup,
    normalize_name,
)
from medeval_utils.loaders.locate import IMAGE_EXTENSION, image_paths, image_stem
from medeval_utils.loaders.progress import announce

MASK_ENDING = r"_mask(_\d+)?$"


def _splits(paths: list[Path]) -> list[str] | None:
    named = [
        {SPLIT_LOOKUP.get(normalize_name(name), "") for name in path.parent.parts} - {""}
        for path in paths
    ]
    if not any(named):
        return None
    if unclear := [path for path, own in zip(paths, named, strict=True) if len(own) != 1]:
        raise UserError(
            f"{format_list(unclear)} must lie below one folder named train, validation or test, "
            "as the others do. Move them, or give a table."
        )
    return [own.pop() for own in named]


def listing(folder: Path) -> pd.DataFrame:
    """The images below `folder`, as paths from there.

    The columns are `image`, the list of its `masks`, any `split`, and its other `folders`.
    """
    return _listed(folder, [Path(path).relative_to(folder) for path in image_paths(folder)])


def _listed(folder: Path, paths: list[Path]) -> pd.DataFrame:
    stems = pd.Series([str(path.parent / image_stem(path.name)) for path in paths], dtype=object)
    owners = stems.str.replace(MASK_ENDING, "", case=False, regex=True)
    images = {}
    masks = defaultdict(list)
    for path, stem, owner in zip(paths, stems, owners, strict=True):
        if stem == owner:
            images[path] = stem
        else:
            masks[owner].append(path.as_posix())
    if not images:
        raise UserError(f"{folder} holds no images.")

    found = pd.DataFrame({"image": [path.as_posix() for path in images]})
    found["masks"] = [masks[stem] for stem in images.values()]
    found["folders"] = [
        [name for name in path.parent.parts if normalize_name(name) not in SPLIT_LOOKUP]
        for path in images
    ]
    splits = _splits(list(images))
    return found.assign(split=splits) if splits else found


def _with_its_masks(file: Path) -> pd.DataFrame:
    is_its_mask = re.compile(re.escape(image_stem(file.name)) + MASK_ENDING, re.IGNORECASE).match
    names = [path.name for path in sorted(file.parent.iterdir())]
    masks = [
        name for name in names if IMAGE_EXTENSION.search(name) and is_its_mask(image_stem(name))
    ]
    return _listed(file.parent, [Path(name) for name in (file.name, *masks)])


def _labels(found: pd.DataFrame, classes: Aliases) -> pd.Series:
    return (
        found.folders.str[0]
        .astype(object)
        .fillna("")
        .map(normalize_name)
        .map(build_lookup(classes))
    )


def _format_unlabelled_directories(images: pd.DataFrame) -> str:
    names = images.folders[images.label.isna()].str[0].astype(object).fillna("the folder itself")
    return format_list(names.unique())


def _say_what_is_passed_over(folder: Path) -> None:
    """DICOM files often have no ending, or a number for one."""
    unnamed = [
        path.name
        for path in folder.rglob("[!.]*")
        if not path.suffix[1:].strip("0123456789") and path.is_file()
    ]
    if unnamed:
        announce(
            f"{len(unnamed):,} files are not named like images, and are left out: "
            f"{format_list(unnamed)}. If they are DICOM, add .dcm, or list them in a table."
        )


def with_any_labels(source: Path, classes: Aliases) -> pd.DataFrame:
    """A file's or a folder's `image`, `path` and `masks`, and what the folders say of each.

    That is any `split`, and with class folders the `label` and perhaps the `patient`. An image
    outside the class folders has no label.
    """
    folder = source if source.is_dir() else source.parent
    if source.is_dir():
        _say_what_is_passed_over(source)
    found = listing(source) if source.is_dir() else _with_its_masks(source)
    found["label"] = _labels(found, classes)
    is_in_words = ~found.folders.str[0].astype(str).str.isdigit()  # 1 may be a patient's number
    has_class_directories = found.label.notna().all() or found.label[is_in_words].notna().any()
    if not has_class_directories:
        found["label"] = None
    elif unlabelled_count := found.label.isna().sum():
        announce(
            f"{unlabelled_count:,} images are in no class's directory, so their label is blank: "
            f"{_format_unlabelled_directories(found)}. The classes are {', '.join(classes)}."
        )
    patients = found.folders.str[1]
    if has_class_directories and patients[found.label.notna()].notna().all():
        found["patient"] = patients
    found["path"] = [str(folder / name) for name in found.image]
    return found.drop(columns="folders").dropna(axis=1, how="all")


def labelled(folder: Path, classes: Aliases) -> pd.DataFrame:
    """`listing`, with the first of each image's `folders` taken out as its `label`."""
    found = listing(folder)
    found["label"] = _labels(found, classes)
    if found.label.isna().all():
        raise UserError(f"{folder} needs a subfolder for each class: {', '.join(classes)}.")
    if unlabelled_count := found.label.isna().sum():
        announce(
            f"{unlabelled_count:,} images lie in no class's folder, and are left out: "
            f"{_format_unlabelled_directories(found)}."
        )
    found = found.dropna(subset="label", ignore_index=True)
    return found.assign(folders=found.folders.str[1:])
