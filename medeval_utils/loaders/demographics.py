"""Sex, age and view, from any table that has them."""

import re

import numpy as np
import pandas as pd

from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import read_text

DEMOGRAPHICS = ["sex", "age", "view"]
UNITS_PER_YEAR = {"": 1, "Y": 1, "M": 12, "W": 52, "D": 365}
MAX_AGE = 120  # NIH's first table has ages such as 411


def _parse_age(text: str) -> float:
    """Return years, from a number or from DICOM's form `058Y`."""
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?([YMWD]?)", text.upper())
    if not match:
        return np.nan
    number, unit = match.groups()
    years = float(number.replace(",", ".")) / UNITS_PER_YEAR[unit]
    return years if years <= MAX_AGE else np.nan


def _parse_category(text: str) -> str | None:
    return text.upper() or None


def read_demographics(table: Table) -> pd.DataFrame:
    """Return any of `sex`, `age` in years and `view`. Blanks are missing values."""
    demographics = pd.DataFrame(index=table.data.index)
    for role in table.roles:
        if role in DEMOGRAPHICS:
            texts = read_text(table, role, allow_blank=True)
            parse = _parse_age if role == "age" else _parse_category
            demographics[role] = texts.map({text: parse(text) for text in texts.unique()})
    return demographics
