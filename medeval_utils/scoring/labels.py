"""Labels from outside the predictions table: a user's truth table, or a data set's official one."""

import pandas as pd

from medeval_utils.errors import OfflineError
from medeval_utils.loaders.class_names import LABEL_AFFIXES
from medeval_utils.loaders.ids import find_id_role, get_suffix, read_ids
from medeval_utils.loaders.locate import case_set, official_table
from medeval_utils.loaders.tables import Table, read_table
from medeval_utils.loaders.values import drop_duplicate_rows
from medeval_utils.scoring.case_columns import (
    CASE_ALIASES,
    assign_subgroups,
    match_rows,
    read_attributes,
)
from medeval_utils.scoring.task import LABEL_ROLES, Task


def read_official_table(task: Task) -> Table:
    official = task.config.official
    assert official
    path = official_table(official.data_set, official.label_files, task.options.data_dir)
    return assign_truth_columns(task, read_table(path, {**CASE_ALIASES, **task.truth_aliases}))


def assign_truth_columns(task: Task, truth: Table) -> Table:
    if "label" not in truth:
        truth = task.classes.assign_columns(truth, "true_", LABEL_AFFIXES)
    return assign_subgroups(truth, task.options.by)


def _read_label_rows(task: Task, truth: Table, role: str, cases: pd.Series) -> pd.DataFrame:
    """Return one row per `id`, with its labels and attributes."""
    official = task.config.official if task.options.truth is None else None
    if official and official.test_list and role == "image":  # parse only the rows of `cases`
        file_names = set(map(get_suffix, cases.tolist()))
        is_needed = [name.partition(".")[0] in file_names for name in truth.get_column(role)]
        truth = truth.select_rows(is_needed) if any(is_needed) else truth
    rows = read_attributes(truth, task.config).join(task.read_labels(truth))
    rows["id"] = read_ids(truth, role)
    return drop_duplicate_rows(truth, rows, ["id"], role).reset_index(drop=True)


def _describe_coverage(task: Task, rows: pd.DataFrame, labels: pd.DataFrame) -> str:
    """Compare each model's test rows with the official test list, or else with `labels`."""
    official = task.config.official if task.options.truth is None else None
    if "split" in labels:
        labels = labels[labels.split == "test"]
    if "label" in labels and task.selected_classes:
        labels = labels[labels.label.isin(task.selected_classes)]
    expected = set(labels.id.tolist())
    content = "labelled test cases"
    if official and official.test_list:
        content = "images of the official test list"
        try:
            expected = case_set(
                official_table(official.data_set, [official.test_list], task.options.data_dir)
            )
        except OfflineError:
            return "Coverage was not checked: the official test list is not on disk."
    ids = rows.label_id.where(rows.split == "test")
    is_expected = ids.isin(expected)
    counts = ids.where(is_expected).groupby([rows.experiment, rows.model]).nunique()
    covered = " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))
    note = f"Coverage: {covered} of {len(expected):,} {content}."
    other_count = ids[~is_expected].nunique()
    return f"{note} Another {other_count:,} test cases are not among them." if other_count else note


def join_labels(
    task: Task, table: Table, rows: pd.DataFrame, truth: Table
) -> tuple[pd.DataFrame, list[str]]:
    """Add the labels and attributes of `truth` by the finest ID that both tables have."""
    roles = [role for role in task.config.id_roles if role in truth] or ["image"]
    role = find_id_role(table, roles) or roles[0]
    truth.require_roles(role)
    table.require_roles(role)
    labels = _read_label_rows(task, truth, role, rows.case)
    indices = match_rows(table, role, rows, labels.id)
    problem = f"has no single match in {truth.file_name}. Correct it, or give its label by --truth."
    table.reject_rows(indices < 0, role, problem)
    matched = labels.rename(columns={"id": "label_id"}).iloc[indices].set_axis(rows.index)
    if "label" in rows:
        problem = (
            f"differs from {truth.file_name}. For predictions, give --columns prediction=NAME."
        )
        table.reject_rows(rows.label != matched.label, "label", problem)
    prediction_columns = [name for name in rows if name in table or name not in matched]
    rows = rows[prediction_columns].join(matched.drop(columns=prediction_columns, errors="ignore"))
    notes = [truth.format_origin(), _describe_coverage(task, rows, labels)]
    if task.options.truth is not None:
        notes = (
            truth.describe([role, "findings", *truth.find_roles(LABEL_ROLES), *labels], len(labels))
            + notes
        )
    return rows.drop(columns="label_id"), notes


def verify_labels(task: Task, table: Table, rows: pd.DataFrame) -> list[str]:
    """Refuse labels in `rows` that contradict the official ones. Return notes."""
    official = task.config.official
    if not official or not rows.case.map(get_suffix).str.fullmatch(official.image_pattern).any():
        return []
    try:
        labels = _read_label_rows(task, read_official_table(task), "image", rows.case)
    except OfflineError:
        return [f"The labels were not compared with {official.name}, which are not on disk."]
    indices = match_rows(table, "image", rows, labels.id)
    problem = (
        f"contradicts {official.name}. If the column holds predictions, remove it. "
        "If it holds your own labels, give the file as --truth too."
    )
    for column in rows.filter(regex=LABEL_ROLES):
        differs = (rows[column] != labels[column].to_numpy()[indices]) & (indices >= 0)
        table.reject_rows(differs, column if column in table else "findings", problem)
    return []
