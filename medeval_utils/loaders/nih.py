"""NIH ChestX-ray14's labels and images, and a user's own table of chest X-rays."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import new_images
from medeval_utils.loaders.class_names import ClassNames
from medeval_utils.loaders.column_names import (
    SPLITS,
    get_aliases,
)
from medeval_utils.loaders.demographics import DEMOGRAPHICS, read_demographics
from medeval_utils.loaders.ids import (
    read_ids,
)
from medeval_utils.loaders.locate import (
    case_set,
    find_file,
    find_images,
    find_table,
    image_stems,
    paths_in,
    present,
)
from medeval_utils.loaders.multilabel import NO_FINDING, read_indicators
from medeval_utils.loaders.progress import announce
from medeval_utils.loaders.tables import Source, Table, read_table
from medeval_utils.loaders.values import drop_duplicate_rows, read_choices, read_numbers, read_text

CLASSES = [
    "Atelectasis",
    "Cardiomegaly",
    "Effusion",
    "Infiltration",
    "Mass",
    "Nodule",
    "Pneumonia",
    "Pneumothorax",
]
OTHER_FINDINGS = ["Consolidation", "Edema", "Emphysema", "Fibrosis", "Pleural_Thickening", "Hernia"]
DISEASES = CLASSES + OTHER_FINDINGS
SPELLINGS: dict[str, tuple[str, ...]] = dict.fromkeys(DISEASES, ())
SPELLINGS["Infiltration"] = ("Infiltrate",)

LABEL_FILES = [  # the later version first
    "Data_Entry_2017_v2020.csv.gz",
    "Data_Entry_2017_v2020.csv",
    "Data_Entry_2017.csv.gz",
    "Data_Entry_2017.csv",
]
IMAGE_NAME = r"000[0-3]\d{4}_\d{3}"  # the patient, of whom there are 30,805, and a counter
PATIENT_AND_COUNTER = re.compile(r"(\d{8})_\d{3}")
SAMPLE_IMAGES = 10_833
ALL_IMAGES = 112_120
SAMPLE_RUN = ("00001336_000", "00003923_013")  # the sample's 10,000 consecutive images

CASE_COLUMNS = get_aliases("image", "patient", "split", *DEMOGRAPHICS)
LABEL_COLUMNS = {
    **CASE_COLUMNS,
    **get_aliases(findings=["labels", "label"]),
    **{f"true_{name}": (name, *spellings) for name, spellings in SPELLINGS.items()},
    "follow_up": ("follow-up #",),
}


def _patient_in_name(case: str) -> str | None:
    parts = PATIENT_AND_COUNTER.fullmatch(case)
    return str(int(parts[1])) if parts else None


def patient_names(table: Table, cases: pd.Series) -> pd.Series:
    """From the patient column; without one, from names like NIH's; failing that, None."""
    if "patient" in table:
        return read_ids(table, "patient")
    return cases.map(_patient_in_name)


def identify(table: Table) -> pd.DataFrame:
    cases = image_stems(read_text(table, "image"))
    return pd.DataFrame({"case": cases, "patient": patient_names(table, cases)})


def _as_lists(marks: pd.DataFrame) -> np.ndarray:
    """Each row's findings in alphabetical order, joined by bars."""
    names = np.sort(marks.columns.to_numpy())
    bits = 2 ** np.arange(len(names))
    codes, combinations = pd.factorize(marks[names].to_numpy() @ bits)
    lists = ["|".join(names[combination & bits > 0]) or NO_FINDING for combination in combinations]
    return np.array(lists, object)[codes]


def read_findings(table: Table) -> pd.DataFrame:
    """A boolean for each disease that the table labels, `no_finding`, and all the `findings`."""
    marks = read_indicators(table, ClassNames(SPELLINGS), DISEASES)
    missing = [name for name in CLASSES if name not in marks]
    if missing:
        raise UserError(
            f"{table.source} needs 'Finding Labels', or a 0/1 column for {format_list(missing, 8)}."
        )
    return marks.assign(no_finding=~marks.any(axis=1), findings=_as_lists(marks))


def read_labels(source: Source, with_paths: bool = False) -> pd.DataFrame:
    """One row per image: `case`, `patient`, the findings, and any demographics and `split`.

    `attrs["notes"]` says what was read.
    """
    table = read_table(source, LABEL_COLUMNS, ["image"])
    labels = pd.concat([identify(table), read_findings(table), read_demographics(table)], axis=1)
    if "follow_up" in table:
        labels["follow_up"] = read_numbers(table, "follow_up", allow_blank=True)
    if with_paths:
        labels["path"] = paths_in(table, "image")
    if "split" in table:
        labels["split"] = read_choices(table, "split", SPLITS)
    labels = drop_duplicate_rows(table, labels, ["case"], "image").reset_index(drop=True)
    label_roles = ["findings"] if "findings" in table else [f"true_{name}" for name in DISEASES]
    used_roles = ["image", *label_roles, "patient", "split", *DEMOGRAPHICS, "follow_up"]
    labels.attrs = {"notes": table.describe(used_roles, len(labels))}
    return labels


def load_labels(folder: Path) -> pd.DataFrame:
    """Every row of the label table, whether or not its image is on disk, with NIH's `split`."""
    labels = read_labels(find_table("nih", LABEL_FILES, folder))
    test_list = case_set(find_table("nih", ["test_list.txt"], folder))
    return labels.assign(split=np.where(labels.case.isin(test_list), "test", "train"))


def images_in(folder: Path) -> dict[str, str]:
    """The paths of the images below `folder` that are named like NIH's, by lower-case stem."""
    has_own_labels = find_file(folder, LABEL_FILES)  # which may number the patients differently
    pattern = r"\d{8}_\d{3}" if has_own_labels else IMAGE_NAME
    paths = find_images(folder)
    return {name: paths[name] for name in paths if re.fullmatch(pattern, name)}


def count_cases(folder: Path) -> int:
    """The number of images below `folder` that have a row in the label table."""
    labels = read_labels(find_table("nih", LABEL_FILES, folder))
    return int(labels.case.isin(images_in(folder)).sum())


def load(folder: Path, labels: pd.DataFrame) -> pd.DataFrame:
    """The rows of `labels` whose image lies anywhere below `folder`, with its `path`."""
    paths = labels.case.map(find_images(folder))
    return present(labels.assign(path=paths), "chest X-rays", folder)


def load_table(path: Path) -> pd.DataFrame:
    """A user's own cases, with `path` and `split`, which is None if the table has none."""
    cases = read_labels(path, with_paths=True)
    if cases.patient.isna().any():
        raise UserError(
            f"{path} needs a column patient. If every image is a different person's, number them."
        )
    announce(*cases.attrs["notes"])
    return cases if "split" in cases else cases.assign(split=None)


def load_new(source: Path, modality: None = None) -> pd.DataFrame:
    """X-rays to predict on: `image`, `path`, and whatever else scoring can use."""
    cases = new_images.load(source, LABEL_COLUMNS, classes={})
    if "findings" in cases:
        cases = cases.drop(columns=cases.filter(like="true_").columns)
    cases = cases.drop(columns="follow_up", errors="ignore")
    return cases.rename(columns={"findings": "true_findings"})
