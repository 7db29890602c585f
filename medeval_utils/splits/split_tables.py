"""Read a table of splits, and find the values that cross its splits."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import class_folders, nih, osteosarcoma
from medeval_utils.loaders.column_names import (
    ID_ROLES,
    SPLIT_LOOKUP,
    get_aliases,
    normalize_name,
    select_overrides,
)
from medeval_utils.loaders.ids import find_id_role, read_cluster_ids, read_ids
from medeval_utils.loaders.multilabel import holds_indicators
from medeval_utils.loaders.tables import Source, Table, check_overrides, read_table
from medeval_utils.loaders.values import convert_to_text, read_text

ALIASES = get_aliases(*ID_ROLES, "split", "experiment", "fold", "label", "findings")


def _list_directory(directory: Path) -> pd.DataFrame:
    listing = class_folders.listing(directory)
    table = listing.filter(["image", "split"])
    labels = listing.folders.str[0]
    return table.assign(label=labels) if labels.notna().any() else table


def _stack_split_columns(table: Table) -> Table:
    """Convert a table with one column of IDs per split. Any other table is returned unchanged."""
    names = {index: name for index, name in table.get_unassigned().items() if name}
    indices = [index for index in names if normalize_name(names[index]) in SPLIT_LOOKUP]
    if len(indices) < 2 or all(holds_indicators(table, index) for index in indices):
        return table
    if unknown := [names[index] for index in names if index not in indices]:
        raise UserError(
            f"{table.source} has a column per split, but also {format_list(unknown)}. "
            "Give one column of IDs and a column split, which may have any values."
        )
    groups = {role: table.get_column(role) for role in table.find_roles("experiment$|fold$")}
    parts = []
    for index in indices:
        ids = convert_to_text(table.data.iloc[:, index])
        parts.append(pd.DataFrame({"image": ids, "split": names[index], **groups})[ids != ""])
    notes = [*table.notes, f"Each of the columns {format_list(names.values())} lists one split."]
    return replace(read_table(pd.concat(parts), ALIASES, (), {}), path=table.path, notes=notes)


def _is_fold_assignment(rows: pd.DataFrame) -> pd.Series:
    """Whether `fold` assigns each case to one fold, rather than listing each fold's splits.

    If no fold has several splits, a few cases in several folds are leaks, not such a listing.
    """
    in_folds = rows[rows.fold != ""]
    fold_counts = in_folds.groupby(["experiment", "id"]).fold.nunique().groupby("experiment")
    split_counts = in_folds.groupby(["experiment", "fold"]).split.nunique().groupby("experiment")
    is_assignment = (fold_counts.max() == 1) | (
        (fold_counts.median() == 1) & (split_counts.max() == 1)
    )
    is_assignment |= (rows.split == "").all()
    is_assignment &= split_counts.size() > 1
    return rows.experiment.isin(is_assignment.index[is_assignment])


def read_split_table(source: Source, columns: str | Mapping[str, str] | None) -> tuple[Table, str]:
    """Return the table, and the role of its finest ID column."""
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        source = _list_directory(Path(source))
    table = read_table(source, ALIASES, (), select_overrides(columns, ALIASES))
    check_overrides(columns, [table])
    if find_id_role(table) is None and "split" not in table:
        table = _stack_split_columns(table)
    id_role = find_id_role(table) or "image"
    table.require_roles(id_role)
    return table.drop_roles(*{"study"} - {id_role}), id_role


def read_partitions(table: Table, id_role: str, needs_split: bool) -> pd.DataFrame:
    """Return each row's `id`, `experiment`, `fold` and `split`.

    Where `fold` assigns each case to one fold, each fold counts as a split. A row with `is_global`
    is outside the folds, and is compared with every fold.
    """
    rows = read_ids(table, id_role).to_frame("id").assign(experiment="", fold="", split="")
    for role in ("experiment", "fold"):
        if role in table:
            rows[role] = read_ids(table, role, allow_blank=role == "fold")
    if needs_split and "fold" not in table:
        table.require_roles("split")
    if "split" in table:
        texts = read_text(table, "split")
        names = {text: normalize_name(text) for text in texts.unique()}
        rows["split"] = texts.map(names).replace(SPLIT_LOOKUP)
    is_assigned = _is_fold_assignment(rows)
    rows.loc[is_assigned, "split"] = rows.split + "/" + rows.fold
    rows.loc[is_assigned, "fold"] = ""
    if needs_split or "split" in table:
        is_only_split = rows.groupby("experiment").split.transform("nunique") < 2
        problem = "is its experiment's only split. List the training rows too."
        if is_only_split.any():
            table.require_roles("split")
        table.reject_rows(is_only_split, "split", problem)

    folds = rows.assign(is_train=rows.split == "train").groupby(["experiment", "fold"])
    fold_has_train = folds.is_train.transform("any")
    lacks_train = fold_has_train.groupby(rows.experiment).transform("any") & ~fold_has_train
    has_one_split = folds.split.transform("nunique") < 2
    return rows.assign(is_global=(rows.fold == "") | has_one_split | lacks_train)


def read_group_ids(table: Table) -> dict[str, pd.Series]:
    """Return each row's patient and slide, from their columns or from NIH's and TCIA's names."""
    if "image" in table:
        ids = osteosarcoma.identify(table)
        ids["patient"] = ids.patient.astype(object).fillna(nih.patient_names(table, ids.case))
    else:
        ids = read_cluster_ids(table).reindex(columns=["patient", "slide"])
    groups = {"patients": ids.patient, "slides": ids.slide}
    # Known patients cover their lesions, whose numbers may restart for each patient.
    if "lesion" in table and ids.patient.isna().any():
        groups["lesions"] = read_ids(table, "lesion")
    return groups


def find_shared_values(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Mark the `rows` whose value also occurs in another split of their experiment and fold."""
    rows = rows.assign(value=values).dropna(subset="value")
    in_fold = rows.groupby(["experiment", "fold", "value"]).split.transform("nunique") > 1
    in_experiment = rows.groupby(["experiment", "value"]).split.transform("nunique") > 1
    is_shared = in_fold | (in_experiment & rows.is_global)
    return is_shared.reindex(values.index, fill_value=False)
