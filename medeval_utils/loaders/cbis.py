"""CBIS-DDSM masses: the CC and MLO views of one lesion, as a pair."""

from pathlib import Path

import pandas as pd

from medeval_utils.loaders.locate import find_images, find_table, present
from medeval_utils.loaders.tables import read_table
from medeval_utils.loaders.values import read_numbers, read_text

COLUMNS = {
    "patient": ("patient_id",),
    "side": ("left or right breast",),
    "view": ("image view",),
    "abnormality": ("abnormality id",),
    "pathology": (),
    "film": ("image file path",),
    "assessment": (),
}
CROP_NAME = r"(?P<patient>p_\d+)_image(?P<film>\d+)_mass\d+_is_benign_(?P<benign>[01])"
END_OF_UID = r"\.(\d+)/[^/]*$"  # in a film's path; a crop's name has the same number


def load_crops(folder: Path) -> pd.DataFrame:
    """Every crop on disk, paired or not: `path`, and by its name `patient`, `film` and `label`."""
    paths = pd.Series(find_images(folder / "crops"), dtype=object)
    from_name = paths.index.astype(str).str.extract(CROP_NAME)
    crops = pd.DataFrame(
        {
            "path": paths.to_numpy(),
            "patient": from_name.patient.str.upper(),
            "film": from_name.film,
            "label": (from_name.benign == "0").astype(int),
        }
    )
    return crops.dropna().reset_index(drop=True)


def _films(folder: Path, split: str) -> pd.DataFrame:
    path = find_table("cbis-ddsm", [f"mass_case_description_{split}_set.csv"], folder)
    table = read_table(path, COLUMNS, list(COLUMNS))
    films = pd.DataFrame({name: read_text(table, name) for name in COLUMNS})
    films["film"] = films.film.str.extract(END_OF_UID)[0]
    films["assessment"] = read_numbers(table, "assessment")
    films["split"] = split
    return films


def load(folder: Path) -> pd.DataFrame:
    """One row per pair. A film with several table rows or several crops is left out as ambiguous.

    `birads` is the higher of the two assessments, with 0 (incomplete) lowest.
    """
    crops = load_crops(folder)
    films = pd.concat([_films(folder, "train"), _films(folder, "test")])
    films = films.drop_duplicates(["patient", "side", "view"], keep=False)
    with_several_crops = crops.film[crops.film.duplicated()]
    films = films[~films.film.isin(with_several_crops)]
    films = films.merge(crops[["film", "path"]], how="left")

    cc = films[films.view == "CC"]
    mlo = films[films.view == "MLO"].drop(columns="split")
    same_lesion = ["patient", "side", "abnormality", "pathology"]
    pairs = cc.merge(mlo, on=same_lesion, suffixes=("_cc", "_mlo"))
    pairs["lesion"] = pairs.patient + "_" + pairs.side
    pairs["label"] = (pairs.pathology == "MALIGNANT").astype(int)
    pairs["birads"] = pairs[["assessment_cc", "assessment_mlo"]].max(axis=1)
    cases = pairs[["lesion", "patient", "label", "split", "birads", "path_cc", "path_mlo"]]
    return present(cases.sort_values("lesion"), "CC and MLO pairs", folder)
