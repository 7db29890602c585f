"""BrEaST: ultrasound images of breast lesions, with masks."""

from pathlib import Path

import pandas as pd

from medeval_utils.loaders.locate import find_images, find_table, image_stem, present
from medeval_utils.loaders.pairs import birads_rank
from medeval_utils.loaders.tables import read_table
from medeval_utils.loaders.values import read_text

LABEL_TABLE = "BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx"
COLUMNS = {"image": ("Image_filename",), "label": ("Classification",), "birads": ()}


def load(folder: Path) -> pd.DataFrame:
    """One row per lesion and patient. The normal cases have no lesion, and are left out."""
    table = read_table(find_table("breast-usg", [LABEL_TABLE], folder), COLUMNS, list(COLUMNS))
    table = table.select_rows(read_text(table, "label") != "normal")
    names = read_text(table, "image").map(image_stem).str.casefold()
    paths = find_images(folder)

    cases = pd.DataFrame({"lesion": names, "patient": names})
    cases["label"] = (read_text(table, "label") == "malignant").astype(int)
    cases["birads"] = birads_rank(table)
    cases["mask_ultrasound"] = (names + "_tumor").map(paths)
    cases["path_ultrasound"] = names.map(paths).where(cases.mask_ultrasound.notna())
    return present(cases, "ultrasound lesions", folder)
