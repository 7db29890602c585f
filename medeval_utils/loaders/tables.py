"""The one table reader: a file or a DataFrame, whose columns are looked up by role."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.column_names import (
    FALLBACK_NAMES,
    ROLE_ALIASES,
    SPLIT_LOOKUP,
    Aliases,
    Normalizer,
    build_lookup,
    normalize_class_name,
    normalize_name,
    parse_overrides,
)
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.table_files import MAX_ROWS, parse_file

type Source = str | Path | pd.DataFrame

SAMPLE_ROWS = 1000  # inspected to find what kind of values a column holds
MAX_SPLITS = 20  # a column with more distinct values is not a split
SPLIT_FLAG = re.compile(r"(is|in)(train|training|test|valid|validation|val)")
DIRECTORY_OR_EXTENSION = re.compile(r".*[/\\]|\.[A-Za-z]{3,5}$")
ROLE_GROUPS = {
    "score_": "scores",
    "true_": "labels",
    "path_": "modalities",
    "mask_": "masks",
    "by_": "subgroups",
}


@dataclass(frozen=True)
class Table:
    """Raw values, by role. The functions of `values` and `ids` parse and validate them."""

    path: Path | None
    data: pd.DataFrame  # indexed by row number, with the file's own column names
    names: list[str]  # the column names after `overrides`
    overrides: Mapping[str, str] | None  # None if the caller has no --columns option
    overridden_indices: set[int]
    notes: list[str]
    roles: Mapping[str, list[int]] = field(default_factory=dict)  # candidate column indices

    @property
    def source(self) -> str:
        return str(self.path or "the table")

    @property
    def file_name(self) -> str:
        return Path(self.source).name

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __len__(self) -> int:
        return len(self.data)

    def find_roles(self, pattern: str) -> list[str]:
        return [role for role in self.roles if re.match(pattern, role)]

    def find_index(self, role: str) -> int:
        """Return the index of the column for `role`. Several candidates must be equal."""
        first, *others = self.roles[role]
        for other in others:
            if not self.data.iloc[:, first].equals(self.data.iloc[:, other]):
                raise UserError(
                    f"{self.source}: columns '{self.data.columns[first]}' and "
                    f"'{self.data.columns[other]}' could both be {role}. {self.format_advice(role)}"
                )
        return first

    def get_column(self, role: str) -> pd.Series:
        return self.data.iloc[:, self.find_index(role)]

    def get_name(self, role: str) -> str:
        """Return the name that gave a column its `role`."""
        return self.names[self.find_index(role)]

    def is_overridden(self, role: str) -> bool:
        return self.find_index(role) in self.overridden_indices

    def is_fallback(self, role: str) -> bool:
        return normalize_name(self.get_name(role)) in FALLBACK_NAMES[role]

    def get_unassigned(self) -> dict[int, str]:
        """Return the names of the columns without a role, by index."""
        assigned = {index for indices in self.roles.values() for index in indices}
        return {index: name for index, name in enumerate(self.names) if index not in assigned}

    def set_roles(self, roles: Mapping[str, list[int]]) -> Table:
        return replace(self, roles={**self.roles, **roles})

    def drop_roles(self, *roles: str) -> Table:
        return replace(self, roles={key: self.roles[key] for key in self.roles if key not in roles})

    def assign_roles(self, aliases: Aliases, normalize: Normalizer = normalize_name) -> Table:
        """Give unassigned columns their roles. Overrides go first, and fallback names last."""
        overrides = self.overrides or {}
        lookup = build_lookup(aliases, normalize)
        candidates: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, name in self.get_unassigned().items():
            role = lookup.get(normalize(name))
            if role is None or overrides.get(role) == "":
                continue
            priorities = ["", *FALLBACK_NAMES.get(role, [])]
            priority = priorities.index(normalize(name)) if normalize(name) in priorities else 0
            candidates[role][-1 if index in self.overridden_indices else priority].append(index)
        best = {
            role: candidates[role][min(candidates[role])] for role in aliases if role in candidates
        }
        return self.set_roles({role: [*self.roles.get(role, []), *best[role]] for role in best})

    def select_rows(self, mask: pd.Series | list[bool]) -> Table:
        return replace(self, data=self.data[mask])

    def format_advice(self, role: str) -> str:
        """Say how to name the column for `role`, and list the unused ones with a value each."""
        advice = f"Name the column with --columns {role}=NAME."
        if self.overrides is None:
            advice = f"Name exactly one column {role}."
        unassigned = self.get_unassigned().items()
        examples = [f"{name} ('{str(self.data.iat[0, index])[:30]}')" for index, name in unassigned]
        return f"{advice} Unused columns: {format_list(examples, 20)}." if examples else advice

    def require_roles(self, *roles: str) -> None:
        for role in roles:
            if role not in self:
                name = role.removeprefix("score_")
                raise UserError(f"{self.source} has no column {name}. {self.format_advice(role)}")

    def reject_rows(self, is_invalid: pd.Series | ArrayLike, role: str, problem: str) -> None:
        """Raise an error that names the first invalid row, if any. A Series may cover a subset."""
        if not np.any(is_invalid):
            return
        index = is_invalid.index if isinstance(is_invalid, pd.Series) else self.data.index
        row_numbers = index[np.asarray(is_invalid)]
        location = f"{self.source}, row {row_numbers[0]}"
        if len(row_numbers) > 1:
            location += f" (and {len(row_numbers) - 1:,} more)"
        column = self.get_column(role)
        value = str(column[row_numbers[0]])[:80]
        raise UserError(f"{location}, column {column.name}: '{value}' {problem}")

    def describe(self, used_roles: Iterable[str], row_count: int | None = None) -> list[str]:
        """Return notes on the columns used and not used. `row_count` excludes repeated rows."""
        file_name = self.file_name
        indices = {role: self.find_index(role) for role in used_roles if role in self}
        names_by_group = defaultdict(list)
        for role, index in indices.items():
            prefix, separator, _ = role.partition("_")
            group = ROLE_GROUPS.get(prefix + separator, role)
            names_by_group[group].append(self.data.columns[index])
        parts = [
            group if names == [group] else f"{group} from {format_list(names, 40)}"
            for group, names in names_by_group.items()
        ]
        notes = [f"Read {len(self):,} rows of {file_name}: {'; '.join(parts)}."]
        unused = [name or "(unnamed)" for name in self.data.columns.delete(list(indices.values()))]
        if unused:
            notes.append(f"Columns of {file_name} not used: {format_list(unused, 40)}.")
        if row_count is not None and row_count < len(self):
            repeat_count = len(self) - row_count
            notes.append(f"{repeat_count:,} rows of {file_name} are duplicates, and count once.")
        return notes + [f"{file_name}: {note}" for note in self.notes]

    def format_origin(self, content: str = "Labels") -> str:
        """Identify the file by its digest, so that a score can be traced to one version."""
        if self.path is None:
            return f"{content}: a DataFrame."
        return f"{content}: {self.path.name}, SHA-256 {file_digest(self.path)}."


def _holds_splits(column: pd.Series) -> bool:
    """Whether a column separates training rows from others, or validation from test rows."""
    if column.iloc[:SAMPLE_ROWS].astype(str).nunique() > MAX_SPLITS:
        return False
    values = set(map(normalize_name, set(map(str, column.tolist()))))
    splits = {SPLIT_LOOKUP[value] for value in values if value in SPLIT_LOOKUP}
    is_flag = SPLIT_FLAG.fullmatch(normalize_name(column.name))
    return len(values) > 1 and bool("train" in splits or len(splits) > 1 or is_flag)


def _resolve_split(table: Table) -> Table:
    """Refuse a split column of an unknown name. Beside `split`, `set` may mean something else."""
    if "split" in table:
        candidates = table.roles["split"]
        exact = [index for index in candidates if normalize_name(table.names[index]) == "split"]
        plausible = [index for index in candidates if _holds_splits(table.data.iloc[:, index])]
        return table.set_roles({"split": sorted({*exact, *plausible})}) if exact else table
    for index, name in table.get_unassigned().items():
        if _holds_splits(table.data.iloc[:, index]):
            opt_out = "remove it" if table.overrides is None else "give --columns split="
            raise UserError(
                f"{table.source}: column '{name or index + 1}' seems to hold the split. "
                f"{table.format_advice('split')} To ignore it, {opt_out}."
            )
    return table


def _resolve_image(table: Table) -> Table:
    """Of several columns with the same file names, such as a name and a path, take the longest."""
    if len(table.roles.get("image", [])) < 2:
        return table
    columns = {index: table.data.iloc[:, index].astype(str) for index in table.roles["image"]}
    stems = [
        column.str.strip().str.replace(DIRECTORY_OR_EXTENSION, "", regex=True)
        for column in columns.values()
    ]
    if not all(stem.equals(stems[0]) for stem in stems):
        return table
    return table.set_roles({"image": [max(columns, key=lambda i: columns[i].str.len().sum())]})


def check_overrides(columns: str | Mapping[str, str] | None, tables: Iterable[Table]) -> None:
    """Refuse an override that gave no column of `tables` a role."""
    applied = {
        normalize_class_name(table.data.columns[index])
        for table in tables
        for index in table.overridden_indices.difference(table.get_unassigned())
    }
    for role, name in parse_overrides(columns).items():
        is_valid = (
            normalize_class_name(name) in applied if name else role.casefold() in ROLE_ALIASES
        )
        if not is_valid:
            raise UserError(
                f"--columns {role}={name} has no effect: no table has that column, or '{role}' is "
                "not a role in this task. The roles are listed in docs/scoring.md."
            )


def _join_list(value: Any) -> Any:
    is_list = isinstance(value, list | tuple | set) or (
        isinstance(value, np.ndarray) and value.ndim
    )
    return "|".join(map(str, value)) if is_list else value


def _number_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Treat a DataFrame like a file: a named index is a column, and blank rows are dropped."""
    index_names = [name for name in frame.index.names if name and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    frame = frame.set_axis(range(1, len(frame) + 1))
    for index, dtype in enumerate(frame.dtypes):
        if dtype == np.dtype(object):
            frame.isetitem(
                index, pd.Series(map(_join_list, frame.iloc[:, index]), frame.index, object)
            )
    return frame.set_axis(list(map(str, frame.columns)), axis=1).dropna(how="all")


def read_table(
    source: Source,
    aliases: Aliases,
    required: Sequence[str] = (),
    overrides: Mapping[str, str] | None = None,
) -> Table:
    """Read a file or a DataFrame, and assign the roles in `aliases` to its columns.

    Args:
        source: A CSV, TSV, gzip, zip or xlsx file, or a DataFrame.
        aliases: The roles to look for, and the column names for each.
        required: The roles that must have a column.
        overrides: Column names by role, as `--columns` gives them.
    """
    role_by_name = {name: role for role, name in (overrides or {}).items() if name}
    path = None
    notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        data = _number_rows(source)
    else:
        path = Path(source)
        override_roles = {normalize_name(name): role for name, role in role_by_name.items()}
        data, notes = parse_file(path, build_lookup(aliases) | override_roles)

    renames = {normalize_class_name(name): role for name, role in role_by_name.items()}
    keys = list(map(normalize_class_name, data.columns))
    names = [renames.get(key, name) for key, name in zip(keys, data.columns, strict=True)]
    overridden_indices = {index for index, key in enumerate(keys) if key in renames}
    table = Table(path, data, names, overrides, overridden_indices, notes).assign_roles(aliases)
    if not 0 < len(table) <= MAX_ROWS:
        raise UserError(f"{table.source} has {len(table):,} rows; expected 1 to {MAX_ROWS:,}.")
    table = _resolve_image(table)
    table.require_roles(*required)
    if "split" in aliases and (overrides or {}).get("split") != "":
        table = _resolve_split(table)
    return table
