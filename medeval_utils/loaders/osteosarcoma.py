"""TCIA's osteosarcoma tiles and feature table, and a user's own table of tiles."""

import re
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders import class_folders, new_images
from medeval_utils.loaders.column_names import (
    SPLITS,
    build_lookup,
    get_aliases,
    normalize_name,
)
from medeval_utils.loaders.ids import (
    read_ids,
)
from medeval_utils.loaders.locate import find_images, find_table, image_stem, paths_in, present
from medeval_utils.loaders.progress import announce
from medeval_utils.loaders.tables import Source, Table, read_table
from medeval_utils.loaders.values import drop_duplicate_rows, read_choices, read_numbers, read_text

SPELLINGS = {
    "NT": ("Non-Tumor", "Non-Tumour"),
    "NVT": ("Non-Viable-Tumor", "Non-Viable-Tumour", "Non-Viable", "necrotic"),
    "VT": ("Viable", "Viable-Tumor", "Viable-Tumour"),
    "NVR": ("viable: non-viable", "non-viable ratio"),
}
CLASSES = list(SPELLINGS)
TASKS = {2: ["NT", "VT"], 3: ["NT", "NVT", "VT"], 4: CLASSES}

LABEL_TABLE = "ML_Features_1144.csv"
LABEL_FILES = [LABEL_TABLE]
ROW_INDICES = ["x.x", "x.1", "x.y", "imagenumber"]  # they follow the slides' order, so would leak
TCIA_NAME = r"^(?P<slide>(?P<patient>case-\d+|p\d+)-.+)-\d+-\d+$"
SAMPLE_IMAGES = 60
ALL_IMAGES = 1144

TILE_COLUMNS = get_aliases("image", "patient", "slide", "label")
_CLASS_OF = build_lookup(SPELLINGS)


def tile_name(name: str) -> str:
    """What tiles are matched by: a lower-case stem, with runs of spaces and hyphens as a hyphen."""
    return re.sub(r"[\s-]+", "-", image_stem(name).strip()).casefold()


def _within_patient(slides: pd.Series, patients: pd.Series) -> list[str]:
    """Slide codes repeat between patients, so each gets its patient's name in front, once."""
    prefixes = patients.str.casefold() + "-"
    pairs = zip(prefixes, slides, strict=True)
    return [prefix + slide.removeprefix(prefix) for prefix, slide in pairs]


def identify(table: Table) -> pd.DataFrame:
    """`case`, `patient` and `slide`, from their columns or else from names like TCIA's."""
    cases = read_text(table, "image").map(tile_name)
    from_name = cases.str.extract(TCIA_NAME)
    patients = from_name.patient.str.capitalize()
    slides = from_name.slide
    if "patient" in table:
        patients = read_ids(table, "patient")
    if "slide" in table:
        slides = read_text(table, "slide").str.casefold()
        if patients.notna().all():
            slides[:] = _within_patient(slides, patients)
    return pd.DataFrame({"case": cases, "patient": patients, "slide": slides})


def read_labels(source: Source, with_paths: bool = False) -> pd.DataFrame:
    """One row per tile: `case`, `patient`, `slide`, `label`, and either `path` or any `split`.

    `attrs["notes"]` says what was read.
    """
    columns = TILE_COLUMNS | get_aliases(label=["class"])
    if not with_paths:  # for tiles to train on, the notebook draws its own splits
        columns |= get_aliases("split")
    table = read_table(source, columns, ["image", "label"])
    tiles = identify(table)
    tiles["label"] = read_choices(table, "label", SPELLINGS)
    if "split" in table:
        tiles["split"] = read_choices(table, "split", SPLITS)
    if with_paths:
        problem = "is not named like TCIA's tiles. Add a column patient."
        table.reject_rows(tiles.patient.isna(), "image", problem)
        tiles["path"] = paths_in(table, "image")
        tiles["slide"] = tiles.slide.fillna(tiles.patient)
    tiles = drop_duplicate_rows(table, tiles, ["case"], "image").reset_index(drop=True)
    used_roles = ["image", "label", "patient", "slide", "split"]
    tiles.attrs = {"notes": table.describe(used_roles, len(tiles))}
    return tiles


def _table_of(folder: Path) -> pd.DataFrame:
    """A further subfolder, or else a name like TCIA's, gives the patient."""
    found = class_folders.labelled(folder, SPELLINGS)
    table = pd.DataFrame(
        {"image": [str(folder / name) for name in found.image], "label": found.label}
    )
    named_patients = identify(read_table(table, TILE_COLUMNS)).patient.set_axis(table.index)
    patients = found.folders.str[0].astype(object).fillna(named_patients)
    if patients.isna().any():
        announce("Some tiles lie in no <class>/<patient>/, so all count as one patient's.")
        return table.assign(patient="unknown", slide="unknown")
    return table.assign(patient=patients)


def load_table(path: Path) -> pd.DataFrame:
    """A user's table or class folders of tiles: `case`, `patient`, `slide`, `label` and `path`."""
    tiles = read_labels(_table_of(path) if path.is_dir() else path, with_paths=True)
    announce(*tiles.attrs["notes"])
    return tiles


def load_new(source: Path, modality: None = None) -> pd.DataFrame:
    """Tiles to predict on: `image`, `path`, and whatever else scoring can use."""
    columns = TILE_COLUMNS | get_aliases("split", label=["class"])
    return new_images.load(source, columns, SPELLINGS)


def load_features(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every tile's labels, and its hand-crafted features, which are NaN where TCIA has none."""
    path = find_table("osteosarcoma", LABEL_FILES, folder)
    table = read_table(path, TILE_COLUMNS, ["image", "label"])
    roles = {name.casefold(): [index] for index, name in table.get_unassigned().items()}
    table = table.set_roles(roles)
    names = [name for name in roles if name and name not in ROW_INDICES]
    features = pd.DataFrame({name: read_numbers(table, name, allow_blank=True) for name in names})
    return read_labels(table.data), features.reset_index(drop=True)


def images_in(folder: Path) -> dict[str, str]:
    """The paths of the images below `folder` that are named like TCIA's, by `tile_name`."""
    paths = {tile_name(path): path for path in find_images(folder).values()}
    return {name: paths[name] for name in paths if re.fullmatch(TCIA_NAME, name)}


def _label_source(folder: Path, paths: dict[str, str]) -> Source:
    """The tiles' class folders, or TCIA's feature table, or else its tables for each set."""
    by_folder = {
        name: _CLASS_OF.get(normalize_name(Path(path).parent.name)) for name, path in paths.items()
    }
    if all(by_folder.values()):
        return pd.DataFrame({"image": list(by_folder), "label": list(by_folder.values())})
    set_tables = sorted(folder.rglob("PathologistValidation.csv"))
    if (folder / LABEL_TABLE).exists() or not set_tables:
        return find_table("osteosarcoma", LABEL_FILES, folder)
    rows = pd.concat(pd.read_csv(path, names=["image", "label"], dtype=str) for path in set_tables)
    return rows[rows.label.map(normalize_name).isin(_CLASS_OF)]  # some sets have a junk row


def count_cases(folder: Path) -> int:
    """The number of tiles below `folder` that have a label."""
    paths = images_in(folder)
    labels = read_labels(_label_source(folder, paths))
    return int(labels.case.isin(paths).sum())


def load(folder: Path) -> pd.DataFrame:
    """TCIA's tiles below `folder`: `case`, `patient`, `slide`, `label` and `path`."""
    paths = images_in(folder)
    if not paths:
        raise UserError(
            f"No image in {folder} is named like TCIA's tiles. "
            "Give a table of image, label and patient."
        )
    others = len(find_images(folder)) - len(paths)
    if others:
        announce(f"{others:,} images are not named like TCIA's tiles, and are left out.")
    tiles = read_labels(_label_source(folder, paths)).sort_values("case")
    return present(tiles.assign(path=tiles.case.map(paths)), "tiles", folder)
