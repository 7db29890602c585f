"""Images to predict on, named by a file, a folder or a table. Labels only travel with them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from medeval_utils.loaders import class_folders
from medeval_utils.loaders.class_names import SCORE_AFFIXES, remove_affix
from medeval_utils.loaders.column_names import (
    Aliases,
    build_lookup,
    get_aliases,
    normalize_name,
)
from medeval_utils.loaders.locate import paths_in
from medeval_utils.loaders.progress import announce
from medeval_utils.loaders.tables import Table, read_table
from medeval_utils.loaders.values import convert_to_text, drop_duplicate_rows, read_text

OUTPUT_ALIASES = get_aliases("prediction", "model", "seed", "experiment", score=["notice"])
TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".gz", ".xlsx", ".xlsm", ".xls", ".ods")


def is_table(source: Path) -> bool:
    return not source.is_dir() and source.suffix.lower() in TABLE_ENDINGS


def carried(table: Table, names: Iterable[str]) -> pd.DataFrame:
    """Those of these columns that hold anything, as text. Scoring will check them."""
    texts = {name: read_text(table, name, allow_blank=True) for name in names if name in table}
    return pd.DataFrame({name: text for name, text in texts.items() if any(text)}, table.data.index)


def _is_reserved(name: str, output_names: Iterable[str]) -> bool:
    """Whether a column of this name would be taken for a model's output, or for a file."""
    reserved = build_lookup(OUTPUT_ALIASES | dict.fromkeys(output_names, ()))
    has_affix = bool(remove_affix(name, SCORE_AFFIXES))
    return normalize_name(name) in reserved or has_affix or name.startswith(("path", "mask"))


def read_other_columns(table: Table, output_names: Iterable[str]) -> pd.DataFrame:
    """Return the columns without a role, as text. A reserved name gets the prefix `input_`."""
    columns = {}
    for index, name in table.get_unassigned().items():
        if name:
            key = f"input_{name}" if _is_reserved(name, output_names) else name
            columns[key] = convert_to_text(table.data.iloc[:, index], missing=())
    return pd.DataFrame(columns, table.data.index)


def load(source: Path, columns: Aliases, classes: Aliases) -> pd.DataFrame:
    """`image`, `path`, and every other column that is given. Folders may name the `classes`."""
    if not is_table(source):
        return class_folders.with_any_labels(source, classes).drop(columns="masks")
    table = read_table(source, columns, ["image"])
    rows = carried(table, columns).assign(path=paths_in(table, "image"))
    rows = drop_duplicate_rows(table, rows, ["path"], "image")
    other_columns = read_other_columns(table, build_lookup(classes))
    announce(*table.describe(rows.columns, len(rows)))
    return rows.join(other_columns).reset_index(drop=True)
