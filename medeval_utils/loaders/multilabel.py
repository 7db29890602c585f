"""Labels of cases with any number of classes: a list in one column, or a 0/1 column per class."""

import re

import numpy as np
import pandas as pd

from medeval_utils.errors import format_list
from medeval_utils.loaders.class_names import LABEL_AFFIXES, ClassNames, remove_affix
from medeval_utils.loaders.column_names import normalize_name
from medeval_utils.loaders.tables import SAMPLE_ROWS, Table
from medeval_utils.loaders.values import convert_to_text, map_choices, read_choices, read_text

NO_FINDING = "No Finding"
INDICATORS = {"1": ("true", "yes", "y"), "0": ("false", "no", "n")}


def parse_list(text: str) -> list[str]:
    """Split a value like `Mass|Nodule` or `['cat', 'dog']`."""
    names = (name.strip(" []'\"") for name in re.split("[|,;]", text))
    return [name for name in names if name and normalize_name(name) != normalize_name(NO_FINDING)]


def holds_indicators(table: Table, index: int) -> bool:
    """Whether at least half of a column's first values are 0, 1, yes, no, true or false."""
    texts = convert_to_text(table.data.iloc[:SAMPLE_ROWS, index])
    return bool(map_choices(texts, INDICATORS).notna().mean() >= 0.5)


def find_indicator_classes(table: Table) -> list[str]:
    """Return the class that each unassigned 0/1 column is named after."""
    names = [name for i, name in table.get_unassigned().items() if holds_indicators(table, i)]
    return [remove_affix(name, LABEL_AFFIXES) or name for name in names]


def _read_label_lists(table: Table, classes: ClassNames, allow_blank: bool) -> pd.DataFrame:
    list_indices, texts = pd.factorize(read_text(table, "findings", allow_blank, missing=()))
    column_by_class = {name: index for index, name in enumerate([*classes.names, None])}
    indicators = np.zeros((len(texts), len(column_by_class)), bool)
    for row, text in enumerate(texts):
        columns = [column_by_class[classes.find(name)] for name in parse_list(text)]
        indicators[row, columns] = True
    problem = (
        f"has a label that is unknown or has no scores. Use {format_list(classes.names, 20)} or "
        f"'{NO_FINDING}', joined by |."
    )
    if table.overrides is not None:
        problem += " To ignore labels without scores, list the classes by --classes."
    table.reject_rows(indicators[list_indices, -1], "findings", problem)
    return pd.DataFrame(indicators[list_indices, :-1], table.data.index, classes.names)


def _check_agreement(table: Table, role: str, is_listed: pd.Series) -> None:
    """A class's own column must agree with the label list, unless it holds scores."""
    texts = read_text(table, role, allow_blank=True)
    indicators = map_choices(texts, INDICATORS)
    if texts[indicators.isna()].nunique() <= 2:  # such as a blank, and a code for "uncertain"
        list_name = table.get_column("findings").name
        problem = f"contradicts {list_name}. Keep only the column that holds the labels."
        table.reject_rows(indicators.notna() & ((indicators == "1") != is_listed), role, problem)


def read_indicators(
    table: Table, classes: ClassNames, names: list[str], allow_blank: bool = False
) -> pd.DataFrame:
    """Return a boolean column for each of `names` that `findings` or `true_<class>` labels.

    With `allow_blank`, an empty list means that no class applies.
    """
    roles = {name: f"true_{name}" for name in names if f"true_{name}" in table}
    if "findings" not in table:
        columns = {name: read_choices(table, roles[name], INDICATORS) == "1" for name in roles}
        return pd.DataFrame(columns, table.data.index)
    indicators = _read_label_lists(table, classes, allow_blank)
    for name, role in roles.items():
        _check_agreement(table, role, indicators[name])
    return indicators[names]
