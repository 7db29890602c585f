"""A user's own table of breast lesions, with an image column for each modality."""

import os
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import class_folders, new_images
from medeval_utils.loaders.column_names import (
    SPLITS,
    get_aliases,
    normalize_name,
)
from medeval_utils.loaders.ids import (
    read_ids,
)
from medeval_utils.loaders.locate import IMAGE_EXTENSION, paths_in
from medeval_utils.loaders.progress import announce
from medeval_utils.loaders.tables import Table, read_table
from medeval_utils.loaders.values import drop_duplicate_rows, read_choices, read_text

LESION_COLUMNS = get_aliases("lesion", "patient", "split", label=["malignant"])
KNOWN_COLUMNS = LESION_COLUMNS | get_aliases("birads")
LABELS = {"benign": ("0", "false", "benign_without_callback"), "malignant": ("1", "true")}
BIRADS = {"0": 0, "1": 1, "2": 2, "3": 3, "4": 4, "4a": 4, "4b": 4.25, "4c": 4.5, "5": 5, "6": 6}
RESERVED = ("average", "learned", "end_to_end", "improved", "radiologist")  # names of models
FILES_TO_INSPECT = 5  # of a modality, to see whether they are masks


def read_lesions(table: Table) -> pd.DataFrame:
    """`lesion`, `label` (1 is malignant) and, if the table has it, `patient`."""
    lesions = pd.DataFrame({"lesion": read_ids(table, "lesion")})
    lesions["label"] = (read_choices(table, "label", LABELS) == "malignant").astype(int)
    if "patient" in table:
        lesions["patient"] = read_ids(table, "patient")
    return lesions


def birads_rank(table: Table) -> pd.Series:
    """BI-RADS categories as numbers in their order. Blanks are NaN."""
    assessed = table.select_rows(read_text(table, "birads", allow_blank=True) != "")
    categories = read_choices(assessed, "birads", dict.fromkeys(BIRADS, ()))
    return categories.map(BIRADS).reindex(table.data.index).astype(float)


def modalities(cases: pd.DataFrame) -> list[str]:
    return [name.removeprefix("path_") for name in cases if name.startswith("path_")]


def files(cases: pd.DataFrame) -> tuple[list[str], list[object]]:
    """Every image's path and its mask's, by lesion and then by modality. No mask is NaN or None."""
    paths = cases[[f"path_{name}" for name in modalities(cases)]]
    masks = cases.reindex(columns=[f"mask_{name}" for name in modalities(cases)])
    return paths.to_numpy().ravel().tolist(), masks.to_numpy().ravel().tolist()


def source_images(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each source image: its `lesion` and its `file`."""
    path_columns = [name for name in cases if name.startswith("path")]
    images = cases.melt("lesion", path_columns, value_name="file")
    return images.dropna(subset="file")[["lesion", "file"]].drop_duplicates()


def _names_files(table: Table, column: str) -> bool:
    paths = paths_in(table, column, allow_blank=True).dropna()
    return any(IMAGE_EXTENSION.search(path) or os.path.isfile(path) for path in paths)


def _assign_file_columns(table: Table) -> tuple[Table, list[str]]:
    """Give each column of file paths its lower-case name as a role. Also return those roles."""
    candidates: dict[str, list[int]] = {}
    for index, name in table.get_unassigned().items():
        candidates.setdefault(name.casefold(), []).append(index)
    roles = [
        name for name in candidates if name and _names_files(table.set_roles(candidates), name)
    ]
    return table.set_roles({name: candidates[name] for name in roles}), roles


def _read_lesion_columns(table: Table, lesions: pd.Series) -> pd.DataFrame:
    """Return the other columns that have one value per lesion, indexed by lesion."""
    table, _ = _assign_file_columns(table)
    columns = new_images.read_other_columns(table, ["mammography", "ultrasound"])
    groups = columns.groupby(lesions)
    return groups.first().loc[:, (groups.nunique() == 1).all()]


def _masks_by_modality(path: Path, images: list[str], masks: list[str]) -> dict[str, str]:
    mask_of = {}
    for mask in masks:
        owners = images
        if len(images) > 1:
            owners = [
                name
                for name in images
                if normalize_name(name) == normalize_name(mask.replace("mask", ""))
            ]
        if len(owners) != 1 or owners[0] in mask_of:
            raise UserError(
                f"{path}: which images is column '{mask}' for? "
                f"Name one mask like '{images[0]}_mask'."
            )
        mask_of[owners[0]] = mask
    return mask_of


def _refuse_masks(table: Table, modality: str) -> None:
    """An outline that a radiologist drew would pass for an image, and give the diagnosis away."""
    from medeval_utils.loaders.masks import is_mask  # slow to import, and scoring does not need it

    paths = paths_in(table, modality, allow_blank=True).dropna().tolist()
    if all(map(is_mask, paths[:FILES_TO_INSPECT])):
        raise UserError(
            f"{table.source}: column '{table.get_name(modality)}' holds masks, "
            "and would be taken for a modality. Name it after its images, like 'ultrasound_mask'."
        )


def _refuse_masks_among(paths: pd.Series) -> None:
    """In a folder, a mask under another name would pass for an image."""
    from medeval_utils.loaders.masks import is_mask

    for path in filter(is_mask, paths[: 4 * FILES_TO_INSPECT]):
        raise UserError(
            f"{path} seems to be a mask. Name it after its image, like scan_mask.png, "
            "or give a table with a column of masks."
        )


def _without_blanks(table: Table, cases: pd.DataFrame) -> pd.DataFrame:
    """A lesion with a blank image gets a row for each pairing of its images.

    So each image of a modality still counts as much as any other.
    """
    names = modalities(cases)
    has_blank = cases[[f"path_{name}" for name in names]].isna().any(axis=1)
    is_uneven = cases.lesion.isin(cases.lesion[has_blank])
    uneven = cases[is_uneven]
    paired = uneven.filter(["lesion", "label", "patient", "split", "birads"]).drop_duplicates()
    for name in names:
        own = uneven.filter(["lesion", f"path_{name}", f"mask_{name}"])
        own = own.dropna(subset=f"path_{name}").drop_duplicates()
        problem = f"has no image under '{name}' in any row. Add one, or remove the lesion."
        table.reject_rows(is_uneven & ~cases.lesion.isin(own.lesion), "lesion", problem)
        paired = paired.merge(own, on="lesion")
    return pd.concat([cases[~is_uneven], paired]).drop_duplicates()


def _with_images(path: Path, table: Table, cases: pd.DataFrame) -> pd.DataFrame:
    """`cases` with the paths that `table` has for them, in the order of their lesions."""
    table, file_columns = _assign_file_columns(table)
    images = [name for name in file_columns if "mask" not in name]
    masks = [name for name in file_columns if "mask" in name]
    if len(images) not in (1, 2) or set(images) & set(RESERVED):
        raise UserError(
            f"{path} needs one or two columns of image paths, not named {format_list(RESERVED)}. "
            f"Found: {format_list(images) or 'none'}."
        )
    mask_of = _masks_by_modality(path, images, masks)
    for modality in images:
        cases[f"path_{modality}"] = paths_in(table, modality, allow_blank=True)
        if modality in mask_of:
            cases[f"mask_{modality}"] = paths_in(table, mask_of[modality], allow_blank=True)
        else:
            _refuse_masks(table, modality)

    file_roles = {f"path_{name}": table.roles[name] for name in images}
    file_roles |= {f"mask_{name}": table.roles[name] for name in masks}
    used_roles = [*KNOWN_COLUMNS, *file_roles]
    notes = table.set_roles(file_roles).describe(used_roles, len(cases.drop_duplicates()))
    cases = _without_blanks(table, cases)
    if repeated := cases.lesion[cases.lesion.duplicated()].nunique():
        notes.append(f"{repeated:,} lesions have several images, whose scores are averaged.")
    announce(*notes)
    return cases.sort_values(["lesion", *(f"path_{name}" for name in images)], ignore_index=True)


def _load_folder(folder: Path) -> pd.DataFrame:
    """Each mask is a lesion, and so is each image without one. A further subfolder is a patient."""
    found = class_folders.labelled(folder, LABELS).explode("masks", ignore_index=True)
    cases = pd.DataFrame({"lesion": found.masks.fillna(found.image)})
    cases["label"] = (found.label == "malignant").astype(int)
    cases["patient"] = found.folders.str[0].astype(object).fillna(found.image)
    cases["path_image"] = [str(folder / name) for name in found.image]
    _refuse_masks_among(cases.path_image)
    cases["mask_image"] = found.masks.map(lambda name: str(folder / name), na_action="ignore")
    announce(
        f"Read {len(cases):,} lesions from {folder.name}, {found.masks.count():,} with a mask. "
        "An image counts as a patient of its own unless it lies in <class>/<patient>/."
    )
    return cases.join(found.filter(["split"]))


def load(path: Path) -> pd.DataFrame:
    """A row for each appearance of a lesion, with `path_<modality>` and any `mask_<modality>`.

    A modality is any further column that names image files. Without `patient`, each lesion is its
    own patient. `birads` is the highest of a lesion's rows. `path` is a table, or a folder with a
    subfolder for each class.
    """
    if path.is_dir():
        return _load_folder(path)
    table = read_table(path, KNOWN_COLUMNS, ["lesion", "label"])
    cases = read_lesions(table)
    if "patient" not in cases:
        announce("Without a column patient, each lesion is taken to be a different patient's.")
        cases["patient"] = cases.lesion
    if "split" in table:
        cases["split"] = read_choices(table, "split", SPLITS)
    drop_duplicate_rows(table, cases, ["lesion"], "lesion")  # its rows must agree on all these
    if "birads" in table:
        cases["birads"] = birads_rank(table).groupby(cases.lesion).transform("max")
    return _with_images(path, table, cases)


def load_new(source: Path, modality: str) -> pd.DataFrame:
    """Like `load`, but labels are optional. `modality` is that of a file or a folder."""
    if new_images.is_table(source):
        table = read_table(source, KNOWN_COLUMNS, ["lesion"])
        cases = new_images.carried(table, LESION_COLUMNS)
        cases["lesion"] = read_ids(table, "lesion")
        drop_duplicate_rows(table, cases, ["lesion"], "lesion")
        others = _read_lesion_columns(table, cases.lesion)
        return _with_images(source, table, cases).join(others, on="lesion")
    found = class_folders.with_any_labels(source, LABELS).explode("masks", ignore_index=True)
    folder = source if source.is_dir() else source.parent
    _refuse_masks_among(found.path)
    cases = found.filter(["label", "patient", "split"])
    cases.insert(0, "lesion", found.masks.fillna(found.image))
    cases[f"path_{modality}"] = found.path
    cases[f"mask_{modality}"] = found.masks.map(lambda name: str(folder / name), na_action="ignore")
    return cases
