"""From tables to cases: assign columns, read rows, join labels, and validate the scores."""

from dataclasses import replace

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import values
from medeval_utils.loaders.box_tables import BOX_ALIASES
from medeval_utils.loaders.class_names import SCORE_AFFIXES, remove_affix
from medeval_utils.loaders.column_names import select_overrides
from medeval_utils.loaders.ids import find_id_role
from medeval_utils.loaders.tables import Source, Table, read_table
from medeval_utils.scoring import case_columns, labels, run_files
from medeval_utils.scoring.comparison import CaseSet, get_default_model_names
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.task import GROUP, LABEL_ROLES, SCORE_ROLES, Task, TaskConfig

MAX_VALUES = 30_000_000  # rows times classes
NO_ID_NOTE = (
    "No column identifies a case, so each row counts as one. If an unused column names the case, "
    "the model or the seed, give it by --columns."
)
INLINE_LABELS_NOTE = "The labels come from the file, so coverage of a test set cannot be checked."


def _read_predictions(config: TaskConfig, source: Source, options: ScoringOptions) -> Table:
    aliases = {**case_columns.ALIASES, **config.task_type.get_aliases(config, options)}
    columns = None if run_files.get_directory(source) else options.columns
    overrides = select_overrides(columns, aliases, lambda role: role not in BOX_ALIASES)
    return read_table(run_files.find_predictions(source), aliases, (), overrides)


def _read_truth(config: TaskConfig, source: Source, options: ScoringOptions) -> Table:
    def is_label_role(role: str) -> bool:
        return role not in BOX_ALIASES and not remove_affix(role, SCORE_AFFIXES)

    aliases = {**case_columns.CASE_ALIASES, **config.task_type.truth_aliases}
    overrides = select_overrides(options.columns, aliases, is_label_role)
    return read_table(source, aliases, (), overrides)


def _read_outputs(task: Task, table: Table) -> pd.DataFrame:
    """Return the scores and any predicted class. A multiclass model may leave a class blank."""
    if len(table) * len(task.classes.names) > MAX_VALUES:
        raise UserError(f"{table.source}: rows times classes must not exceed {MAX_VALUES:,}.")
    roles = table.find_roles(SCORE_ROLES)
    outputs = {role: values.read_numbers(table, role, task.allows_blank_scores) for role in roles}
    if "prediction" in table:
        outputs["prediction"] = task.classes.read_column(table, "prediction")
    return pd.DataFrame(outputs)


def _check_threshold(cases: pd.DataFrame, options: ScoringOptions) -> list[str]:
    """Refuse a threshold on another scale than the scores. Return notes on how it applies."""
    threshold = options.threshold
    if threshold is None:
        return []
    has_probability = cases.filter(regex="^probability").notna().any(axis=1)
    is_probability = 0 < threshold < 1 if options.logits else 0 <= threshold <= 1
    if not np.isfinite(threshold) or (has_probability.any() and not is_probability):
        raise UserError(
            f"--threshold must lie between 0 and 1, even with --logits; got {threshold}."
        )
    if models := format_list(cases.model[~has_probability].unique()):
        return [f"The scores of {models} are not probabilities. If they are logits, give --logits."]
    return [f"A probability of {threshold:g} or more is predicted positive."]


def _read_rows(
    task: Task, table: Table, role: str, name: str, label_roles: list[str]
) -> pd.DataFrame:
    """Return the table's own values, without duplicates. `role` is its ID's, or empty."""
    options = task.options
    rows = case_columns.read_groups(table, name, options)
    needs_id = not label_roles or options.truth is not None or options.against is not None
    rows["case"] = case_columns.read_case_ids(table, role, rows, needs_id)
    attributes = case_columns.read_attributes(table, task.config)
    rows = rows.join(
        [attributes.drop(columns="split", errors="ignore"), _read_outputs(task, table)]
    )
    case_columns.check_no_summary_row(table, rows)
    if label_roles:
        rows = rows.join(task.read_labels(table))
    if not task.config.modalities:
        return values.drop_duplicate_rows(table, rows, [*GROUP, "case"], role)
    # Repeated rows will be averaged, so only their scores may differ.
    for key, pattern in ((["experiment", "case"], "^(label|patient)$"), ([*GROUP, "case"], "^by_")):
        values.drop_duplicate_rows(table, rows[key].join(rows.filter(regex=pattern)), key, role)
    return rows


def _build_cases(task: Task, table: Table, truth: Table | None, name: str, logits: bool) -> CaseSet:
    """Process one file. `name` is its default model name."""
    label_roles = table.find_roles(LABEL_ROLES if task.options.truth is None else "^label$")
    if not label_roles and truth is None:
        advice = table.format_advice("label")
        raise UserError(f"{table.source} has no labels. Give --truth. {advice}")
    role = find_id_role(table, task.config.id_roles) or ""
    rows = _read_rows(task, table, role, name, label_roles)
    notes = table.describe([role, *label_roles, *rows], len(rows))
    has_ids = rows.case.iloc[0] != f"row {rows.index[0]}"
    if not has_ids:
        notes.append(NO_ID_NOTE)
    if task.options.details:  # for a report's list of errors
        rows["name"] = values.read_text(table, role) if has_ids else rows.case

    if truth and (task.options.truth is not None or not label_roles):
        rows, label_notes = labels.join_labels(task, table, rows, truth)
        notes += label_notes
    else:
        notes += [table.format_origin(), INLINE_LABELS_NOTE]
        if task.has_doubtful_labels(table, rows):
            notes += labels.verify_labels(task, table, rows)
    cases = task.build_cases(table, rows, logits)
    notes += _check_threshold(cases, task.options)
    notes += case_columns.describe_cases(rows, cases)
    return CaseSet(task, name, cases, notes, [table, *filter(None, [truth])], role)


def load_cases(config: TaskConfig, source: Source, options: ScoringOptions) -> list[CaseSet]:
    """Read `source` and any `against`. A run's directory ignores `columns` and `logits`."""
    sources = [source] if options.against is None else [source, options.against]
    tables = [_read_predictions(config, path, options) for path in sources]
    truth = None if options.truth is None else _read_truth(config, options.truth, options)
    id_roles = {find_id_role(table, config.id_roles) for table in (*tables, truth) if table}
    unused_roles = {"lesion", "study"} - id_roles  # such a column may be a class's
    tables = [table.drop_roles(*unused_roles) for table in tables]
    truth = truth and truth.drop_roles(*unused_roles)

    task = config.task_type(config, options, tables, truth)
    tables = [task.assign_columns(table) for table in tables]
    if truth:
        truth = labels.assign_truth_columns(task, truth)
    elif config.official and not all(table.find_roles(LABEL_ROLES) for table in tables):
        truth = labels.read_official_table(task)
    names = get_default_model_names(source, options.against)
    files = []
    for path, table, name in zip(sources, tables, names, strict=False):
        table = case_columns.assign_subgroups(table, options.by)
        logits = options.logits and not run_files.get_directory(path)
        file = _build_cases(task, table, truth, name, logits)
        files.append(replace(file, notes=file.notes + run_files.describe_run(path)))
    return files
