"""Tables of boxes on chest X-rays: NIH's, and a user's own."""

from pathlib import Path

import pandas as pd

from medeval_utils.errors import format_list
from medeval_utils.loaders import nih
from medeval_utils.loaders.box_tables import BOX, TRUE_BOX_ALIASES, read_true_boxes
from medeval_utils.loaders.class_names import ClassNames
from medeval_utils.loaders.locate import find_table
from medeval_utils.loaders.progress import announce
from medeval_utils.loaders.tables import Source, read_table

BOX_TABLE = "BBox_List_2017.csv"
SPELLINGS = {name: nih.SPELLINGS[name] for name in nih.CLASSES}  # only these eight have boxes


def read_boxes(source: Source) -> pd.DataFrame:
    table = read_table(source, TRUE_BOX_ALIASES, ["image", "class"])
    boxes, notes = read_true_boxes(table, nih.identify(table), ClassNames(SPELLINGS))
    boxes.attrs = {"notes": notes}
    return boxes


def load(folder: Path) -> pd.DataFrame:
    """NIH's true boxes."""
    return read_boxes(find_table("nih", [BOX_TABLE], folder))


def load_table(path: Path | None, cases: pd.DataFrame) -> pd.DataFrame:
    """The true boxes that go with a user's own `cases`, if there is a file of them."""
    if path is None:
        return pd.DataFrame(columns=["case", "class", *BOX])
    boxes = read_boxes(path)
    announce(*boxes.attrs["notes"])
    strays = boxes.case[~boxes.case.isin(cases.case)]
    if len(strays):
        announce(
            f"{len(strays):,} boxes are left out, since their images are not in the table: "
            f"{format_list(strays)}."
        )
    return boxes
