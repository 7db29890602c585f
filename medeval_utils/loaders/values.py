"""Parse a table's column as text, numbers or choices, or raise an error that names the bad row."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from medeval_utils.errors import format_list
from medeval_utils.loaders.column_names import Aliases, build_lookup, fold_case, normalize_name
from medeval_utils.loaders.table_files import FORMULA_PREFIXES, NUMBER
from medeval_utils.loaders.tables import SAMPLE_ROWS, Table

INVISIBLE_CHARACTERS = " \0\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}"
SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
MISSING_MARKERS = {"na", "n/a", "nan", "null"} | SPREADSHEET_ERRORS
FLOAT32_TOLERANCE = 1e-6  # relative, between two copies of one row
IS_BLANK = "is blank or a missing value. Fill it in."


def clean_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip().strip(INVISIBLE_CHARACTERS)
    is_escaped_formula = text[:1] == "'" and text[1:].startswith(FORMULA_PREFIXES)
    return text[1:] if is_escaped_formula else text


def is_missing_marker(text: str) -> bool:
    return text.casefold() in MISSING_MARKERS


def convert_to_text(column: pd.Series, missing: Collection[str] = MISSING_MARKERS) -> pd.Series:
    """Return stripped text, which is empty for NaN and for the markers in `missing`."""
    indices, unique_values = pd.factorize(column)
    texts = map(clean_text, unique_values.tolist())
    cleaned = ["" if text.casefold() in missing else text for text in texts]
    cleaned.append("")  # for the index -1, which marks NaN
    return pd.Series(np.array(cleaned, object)[indices], column.index, dtype=object)


def read_text(
    table: Table, role: str, allow_blank: bool = False, missing: Collection[str] = MISSING_MARKERS
) -> pd.Series:
    texts = convert_to_text(table.get_column(role), missing)
    if not allow_blank:
        table.reject_rows(texts.to_numpy() == "", role, IS_BLANK)
    return texts


def _parse_localized_numbers(table: Table, role: str) -> pd.Series:
    """Parse numbers with blanks, decimal commas or full-width digits."""
    texts = read_text(table, role, allow_blank=True).str.normalize("NFKC")
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    with_points = texts.str.replace(",", ".").mask(texts == "")
    is_invalid = with_points.notna() & pd.to_numeric(with_points, errors="coerce").isna()
    table.reject_rows(is_invalid, role, "is not a single number.")
    has_comma = texts.str.contains(",")
    if texts.str.contains(".", regex=False).any():
        table.reject_rows(has_comma, role, "has a comma where others have a point. Use one only.")
    may_be_thousands = texts.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}")
    if may_be_thousands.equals(has_comma) and texts.str.fullmatch(r"-?\d+").any():
        problem = "may be a decimal or thousands. Write it with a point, or without a comma."
        table.reject_rows(may_be_thousands, role, problem)
    return with_points.astype(float)


def read_numbers(table: Table, role: str, allow_blank: bool = False) -> pd.Series:
    """Return finite floats. Blanks are refused, or are NaN with `allow_blank`."""
    column = table.get_column(role)
    try:
        numbers = pd.Series(column.to_numpy().astype(float), column.index)
    except TypeError, ValueError:
        numbers = _parse_localized_numbers(table, role)
    table.reject_rows(np.isinf(numbers), role, "is not finite.")
    if not allow_blank:
        table.reject_rows(numbers.isna(), role, IS_BLANK)
    return numbers


def sample_numeric_columns(table: Table) -> pd.DataFrame:
    """Return the first rows of the unassigned columns that hold only numbers there, by index."""
    columns = {}
    for index in table.get_unassigned():
        texts = convert_to_text(table.data.iloc[:SAMPLE_ROWS, index]).str.replace(",", ".")
        numbers = pd.to_numeric(texts, errors="coerce")
        if numbers.notna().any() and numbers.notna().equals(texts != ""):
            columns[index] = numbers
    return pd.DataFrame(columns)


def normalize_number(text: str) -> str:
    """Spell a number by its value, so that `.00` and `0e+00` are 0. Other text is unchanged."""
    if text.isdecimal():  # it may have more digits than a float holds
        return fold_case(text).lstrip("0") or "0"
    if NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')):z}".removesuffix(".0")
    return text


def normalize_choice(value: object) -> str:
    """Like `normalize_name`, but -1 and 0.1 remain different from 1."""
    text = normalize_number(str(value))
    return text if re.fullmatch(r"[-\d.,]+", text) else normalize_name(text)


def map_choices(texts: pd.Series, choices: Aliases) -> pd.Series:
    """Map each spelling to its key in `choices`, and other text to NaN."""
    lookup = build_lookup(choices)
    return texts.map({text: lookup.get(normalize_choice(text)) for text in texts.unique()})


def read_choices(table: Table, role: str, choices: Aliases) -> pd.Series:
    values = map_choices(read_text(table, role), choices)
    problem = f"is not recognised. Use one of {format_list(choices, 20)}."
    table.reject_rows(values.isna(), role, problem)
    return values


def drop_duplicate_rows(
    table: Table, rows: pd.DataFrame, key: list[str], role: str
) -> pd.DataFrame:
    """Keep one of the `rows` for each `key`, and refuse those that differ. `role` is their ID."""
    has_duplicate = rows.duplicated(key, keep=False)
    if not has_duplicate.any():
        return rows
    duplicates = rows[has_duplicate]
    group_indices = duplicates.groupby(key, sort=False, dropna=False).ngroup()
    first_rows = duplicates.drop_duplicates(key).iloc[group_indices].set_axis(duplicates.index)
    is_equal = (duplicates == first_rows) | (duplicates.isna() & first_rows.isna())
    for name in duplicates.select_dtypes(float):
        is_equal[name] |= np.isclose(duplicates[name], first_rows[name], FLOAT32_TOLERANCE, atol=0)
    names = format_list(is_equal.columns[~is_equal.all()].str.removeprefix("by_"))
    problem = f"appears earlier with other values of {names}. Keep one row, or use another ID."
    table.reject_rows(~is_equal.all(axis=1), role, problem)
    return rows.drop(duplicates.index[duplicates.duplicated(key)])


def read_seeds(table: Table) -> pd.Series:
    """Return the column `seed` as text, in which 1.0 is 1. Blanks stay empty."""
    texts = read_text(table, "seed", allow_blank=True)
    return texts.map({text: normalize_number(text).casefold() for text in texts.unique()})
