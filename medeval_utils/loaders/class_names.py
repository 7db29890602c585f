"""A task's class names, and the names of the columns that hold a class's labels or scores."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.column_names import (
    Aliases,
    Normalizer,
    build_lookup,
    normalize_class_name,
)
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import (
    SPREADSHEET_ERRORS,
    normalize_choice,
    normalize_number,
    read_text,
)
from medeval_utils.metrics.specs import SUMMARY_CLASSES

MAX_CLASSES = 1000
LABEL_AFFIXES = ("true", "truth", "label", "gt", "target", "y_true")
SCORE_AFFIXES = (
    *("prob", "proba", "probability", "p", "score", "pred", "prediction", "logit"),
    *("y_prob", "y_score", "y_pred"),
)


def add_affixes(names: Iterable[str], affixes: Sequence[str]) -> list[str]:
    """Return each name with each affix, as a prefix and as a suffix."""
    pairs = [(name, affix) for name in names for affix in affixes]
    return [text for name, affix in pairs for text in (f"{affix} {name}", f"{name} {affix}")]


def remove_affix(column_name: str, affixes: Sequence[str]) -> str:
    """Return `column_name` without its affix, or "" if it has none of `affixes`."""
    for affix in sorted(affixes, key=len, reverse=True):  # the class of P_pred is P
        pattern = rf"\.?{affix}[ _.:(-](.+?)\)?|(.+?) ?[ _.:(-]{affix}\)?"
        if match := re.fullmatch(pattern, column_name.strip(), re.IGNORECASE):
            return (match[1] or match[2]).strip()
    return ""


def list_values(tables: Iterable[Table | None], role: str) -> list[str]:
    """Return the distinct values of `role` in each table that has it. NA may be one."""
    columns = [
        read_text(table, role, missing=SPREADSHEET_ERRORS)
        for table in tables
        if table and role in table
    ]
    return [value for column in columns for value in sorted(column.unique())]


def _get_natural_sort_key(name: str) -> list[object]:
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _normalize_label(value: object) -> str:
    return normalize_class_name(normalize_number(str(value)))


class ClassNames:
    """An ordered set of classes. Letter case and spaces never distinguish two of them."""

    def __init__(self, aliases: Aliases, normalize: Normalizer = normalize_choice) -> None:
        self.aliases = {name: (name, *spellings) for name, spellings in aliases.items()}
        self.names = list(aliases)
        self.normalize = normalize
        self._lookup = build_lookup(aliases, normalize)

    @classmethod
    def from_values(cls, values: Iterable[str]) -> ClassNames:
        """Make each distinct value a class, under its first spelling, in natural sort order."""
        name_by_key: dict[str, str] = {}
        for value in filter(None, values):
            name = normalize_number(value)
            name = name.upper() if name in SUMMARY_CLASSES else name
            name_by_key.setdefault(_normalize_label(name), name)
            if len(name_by_key) > MAX_CLASSES:
                raise UserError(
                    f"There are more than {MAX_CLASSES:,} classes, such as '{value}'. "
                    "Labels and predictions must be classes, not scores or IDs."
                )
        names = sorted(name_by_key.values(), key=_get_natural_sort_key)
        return cls(dict.fromkeys(names, ()), _normalize_label)

    def get_subset(self, names: Iterable[str]) -> ClassNames:
        return ClassNames({name: self.aliases[name][1:] for name in names}, self.normalize)

    def find(self, text: str) -> str | None:
        return self._lookup.get(self.normalize(text))

    def select(self, texts: Iterable[str]) -> list[str]:
        """Return the classes that `texts` name, without duplicates."""
        names = {}
        for text in texts:
            name = self.find(text)
            if name is None:
                raise UserError(f"'{text}' is not a class. Use {format_list(self.names, 20)}.")
            names[name] = text
        return list(names)

    def read_column(self, table: Table, role: str, advice: str = "") -> pd.Series:
        texts = read_text(table, role, missing=SPREADSHEET_ERRORS)
        names = texts.map({text: self.find(text) for text in texts.unique()})
        advice = advice or f"Use one of {format_list(self.names, 20)}."
        table.reject_rows(names.isna(), role, f"is not recognised. {advice}")
        return names

    def find_scored(self, tables: Iterable[Table]) -> list[str]:
        """Return the classes that have a score column in any of `tables`."""
        roles = {
            role
            for table in tables
            for role in self.assign_columns(table, "score_", SCORE_AFFIXES).roles
        }
        return [name for name in self.names if f"score_{name}" in roles]

    def assign_columns(
        self, table: Table, prefix: str, affixes: Sequence[str], allow_bare: bool = True
    ) -> Table:
        """Give the role `<prefix><class>` to columns named after a class, with an affix or bare."""
        aliases = {
            prefix + name: [*add_affixes(spellings, affixes), *(spellings if allow_bare else ())]
            for name, spellings in self.aliases.items()
        }
        return table.assign_roles(aliases, self.normalize)
