"""The columns that identify and describe a case: its group, ID, clusters and subgroups."""

import re

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import column_names
from medeval_utils.loaders.column_names import ID_ROLES, SPLITS, get_aliases, normalize_name
from medeval_utils.loaders.demographics import DEMOGRAPHICS, read_demographics
from medeval_utils.loaders.ids import get_suffix, match_ids, read_ids
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import read_choices, read_seeds
from medeval_utils.metrics.clusters import MIN_CLUSTERS
from medeval_utils.scoring.options import Names, ScoringOptions
from medeval_utils.scoring.task import GROUP, SCORE_ROLES, TaskConfig

CASE_ALIASES = get_aliases(*ID_ROLES, "split", *DEMOGRAPHICS)
ALIASES = CASE_ALIASES | get_aliases(*GROUP)
STANDARD_SUBGROUPS = column_names.build_lookup(get_aliases("patient", "slide", *DEMOGRAPHICS))
AGE_BANDS = {"0-39": 0, "40-59": 40, "60+": 60}  # with their lower bounds
SUMMARY_ID = re.compile(r"((grand)?totals?|sum|mean|average|overall|all|count)(n\d+)?")
MAX_SEEDS = 100
MAX_SUBGROUPS = 100
NO_SEED = ""


def read_groups(table: Table, model: str, options: ScoringOptions) -> pd.DataFrame:
    """Return the columns of `GROUP`. Without its column, the experiment is the one selected."""
    experiments = column_names.split_list(options.experiment)
    experiment = experiments[0] if len(experiments) == 1 else "test"
    defaults = {"experiment": experiment, "split": "test", "model": model, "seed": NO_SEED}
    rows = pd.DataFrame(defaults, table.data.index, dtype=object)
    for role in ("experiment", "model"):
        if role in table:
            rows[role] = read_ids(table, role)
    if "split" in table:
        rows["split"] = read_choices(table, "split", SPLITS)
    if "seed" not in table:
        return rows
    rows["seed"] = read_seeds(table)
    seed_counts = rows.groupby(["experiment", "model"]).seed.transform("nunique")
    problem = "is blank, but the model's other rows have a seed."
    table.reject_rows((seed_counts > 1) & (rows.seed == NO_SEED), "seed", problem)
    if seed_counts.max() > MAX_SEEDS:
        raise UserError(
            f"{table.source}: a model has more than {MAX_SEEDS} seeds. "
            "If the column is not a training seed, ignore it with --columns seed=."
        )
    return rows


def assign_subgroups(table: Table, by: Names) -> Table:
    """Give each column in `by` the role `by_<name>`, unless it is a standard attribute."""
    for name in column_names.split_list(by):
        key = normalize_name(name)
        indices = [i for i, column in enumerate(table.data) if normalize_name(column) == key]
        if indices and key not in STANDARD_SUBGROUPS:
            table = table.set_roles({f"by_{name}": indices})
    return table


def fill_subgroup_columns(cases: pd.DataFrame, by: Names) -> pd.DataFrame:
    """Add `by_<name>`. A row without a value takes that of another model's row of its case."""
    for name in column_names.split_list(by):
        column = STANDARD_SUBGROUPS.get(normalize_name(name), f"by_{name}")
        if column not in cases:
            raise UserError(f"--by: neither the predictions nor the labels have a column '{name}'.")
        values = cases.groupby(["experiment", "case"])[column].transform("first")
        values = cases[column].fillna(values)
        if values.nunique() > MAX_SUBGROUPS:
            raise UserError(
                f"--by: '{name}' has over {MAX_SUBGROUPS} values. Group them in ranges."
            )
        cases = cases.assign(**{f"by_{name}": values.fillna("").replace("", "unknown")})
    return cases


def read_attributes(table: Table, config: TaskConfig) -> pd.DataFrame:
    """Return any patient, slide, split, demographics and subgroups."""
    attributes = config.read_cluster_ids(table).join(read_demographics(table))
    for role in table.find_roles("^by_"):
        attributes[role] = read_ids(table, role, allow_blank=True)
    if "split" in table:
        attributes["split"] = read_choices(table, "split", SPLITS)
    if "age" in attributes:
        edges = [*AGE_BANDS.values(), np.inf]
        bands = pd.cut(attributes.age.astype(float), edges, right=False, labels=list(AGE_BANDS))
        attributes["age"] = bands.astype(object)
    return attributes


def read_case_ids(table: Table, role: str, groups: pd.DataFrame, needs_id: bool) -> pd.Series:
    """Return the IDs of `role`. An image's directory counts only if it distinguishes two rows.

    Unless it `needs_id`, a table without an ID, or with several rows per patient and no finer ID,
    has one case per row. Such rows cannot be matched across seeds.
    """

    def count_duplicates(ids: pd.Series) -> int:
        return groups.drop(columns="split").assign(id=ids).duplicated().sum()

    if role:
        ids = read_ids(table, role)
        names = ids.map(get_suffix).astype(object) if role == "image" else ids
        if not names.equals(ids):
            return ids if count_duplicates(names) > count_duplicates(ids) else names
        if role != "patient" or needs_id or not count_duplicates(ids):
            return ids
    if needs_id or groups.seed.nunique() > 1:
        raise UserError(
            f"{table.source} needs an ID column, to match its rows with labels, seeds or another "
            f"file. {table.format_advice('image')}"
        )
    return pd.Series([f"row {number}" for number in groups.index], groups.index, dtype=object)


def check_no_summary_row(table: Table, rows: pd.DataFrame) -> None:
    """Refuse a last row that is named like a summary, or whose scores are the columns' sums."""
    scores = rows.filter(regex=SCORE_ROLES).to_numpy(float)
    is_outlier = len(scores) > 5 and (scores[-1] > 1.5 * scores[:-1].max(0).clip(1)).any()
    is_sum = is_outlier and np.allclose(scores[-1], scores[:-1].sum(0), rtol=1e-3)
    if is_sum or SUMMARY_ID.fullmatch(normalize_name(rows.case.iloc[-1])):
        raise UserError(
            f"{table.source}, row {rows.index[-1]} is a summary, not a case. Remove it."
        )


def match_rows(table: Table, role: str, rows: pd.DataFrame, reference_ids: pd.Series) -> pd.Series:
    """Return each row's index in `reference_ids`, or -1. A group's images must not share one."""
    ids = read_ids(table, role)[rows.index]
    indices = pd.Series(match_ids(ids, reference_ids, role), ids.index)
    if role == "image" and ids.nunique() > indices.nunique():
        matches = rows[GROUP].assign(id=ids, index=indices)[indices >= 0].drop_duplicates()
        problem = "has the file name of another image. Give the labels the directories too."
        table.reject_rows(matches.duplicated([*GROUP, "index"]), role, problem)
    return indices


def describe_cases(rows: pd.DataFrame, cases: pd.DataFrame) -> list[str]:
    """Return notes on the `rows` that are not `cases` of their own, and on what intervals cover."""
    notes = []
    if averaged_count := rows.duplicated([*GROUP, "case"], keep=False).sum():
        notes.append(f"{averaged_count:,} rows share their case with another, and were averaged.")
    elif len(cases) < len(rows):
        notes.append(f"{len(rows) - len(cases):,} rows of classes outside the task were excluded.")
    if "patient" not in cases or cases.patient.isna().any():
        notes.append("Patients are not known for every row, so rows were treated as independent.")
    elif cases.patient.nunique() < MIN_CLUSTERS:
        notes.append("With fewer than five patients, no interval applies to new patients.")
    if "patient" in cases and (is_train := cases.split == "train").any():
        keys = [cases[name] for name in ("experiment", "model", "seed", "patient")]
        shared = cases.patient[is_train.groupby(keys).transform("nunique") > 1].unique()
        if len(shared):
            notes.append(
                f"LEAK: {len(shared):,} patients have both training and held-out rows, so the "
                f"results are optimistic: {format_list(shared, 10)}."
            )
    if (cases.seed != NO_SEED).any():
        notes.append("A value is the unweighted mean over seeds, and its interval covers them too.")
    return notes
