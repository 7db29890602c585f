"""The cases of one file, and their combination with those of a second file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.demographics import DEMOGRAPHICS
from medeval_utils.loaders.ids import normalize_id
from medeval_utils.loaders.tables import Source, Table
from medeval_utils.metrics.clusters import find_clusters
from medeval_utils.scoring.task import LABEL_ROLES, Pair

CASE_KEY = ["experiment", "split", "case"]


@dataclass(frozen=True)
class CaseSet:
    """Validated, labelled predictions: one row of `cases` per group and case."""

    task: Any  # a `Task`, or a `BoxTask`
    name: str  # of the file, and of its model if it has no column `model`
    cases: pd.DataFrame
    notes: list[str]
    tables: list[Table]  # those that were read
    id_role: str = "image"
    pairs: Sequence[Pair] = ()

    def get_test_cases(self) -> pd.DataFrame:
        if not (self.cases.split == "test").any():
            raise UserError("The predictions have no rows with split='test'.")
        return self.cases[self.cases.split == "test"]


def get_default_model_names(first: Source, second: Source | None) -> list[str]:
    """Return the default model names of two files. Equal stems get their directories' names."""
    paths = [
        Path(
            re.sub(r"\.(gz|zip)$", "", str(source)) if isinstance(source, str | Path) else default
        ).absolute()
        for source, default in ((first, "model"), (second, "against"))
    ]
    if paths[0].stem == paths[1].stem and paths[0].parent.name != paths[1].parent.name:
        return [f"{path.parent.name}/{path.stem}" for path in paths]
    return [path.stem for path in paths]


def _select_shared_experiments(first: pd.DataFrame, second: pd.DataFrame) -> list[pd.DataFrame]:
    keys = [pd.MultiIndex.from_frame(cases[["experiment", "split"]]) for cases in (first, second)]
    shared = keys[0].unique().intersection(keys[1].unique())
    if shared.empty:
        names = [format_list(cases.experiment.unique(), 20) for cases in (first, second)]
        raise UserError(
            f"The two files share no experiment and split. The experiments are {names[0]}; and "
            f"{names[1]}. For a file without the column, name one by --experiment."
        )
    return [first[keys[0].isin(shared)], second[keys[1].isin(shared)]]


def _check_agreement(first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Both tables have one row per case, indexed by `CASE_KEY`."""
    shared = first.index.intersection(second.index)
    if shared.empty:
        raise UserError("The two files share no case. Give both the same IDs.")
    first = first.loc[shared]
    second = second.loc[shared]
    for column in first.filter(regex=LABEL_ROLES).columns.intersection(second.columns):
        if (differs := first[column] != second[column]).any():
            names = shared[differs].get_level_values("case")
            raise UserError(f"The two files give different labels for {format_list(names)}.")
    first_clusters = find_clusters(first)
    second_clusters = find_clusters(second)
    pair_count = len(set(zip(first_clusters.indices, second_clusters.indices, strict=True)))
    is_same = pair_count == first_clusters.count == second_clusters.count
    is_same &= first_clusters.patient_indices is not None
    if second_clusters.patient_indices is not None and not is_same:
        raise UserError(
            "The second file groups the cases into patients or slides, and the first does not, or "
            "groups them differently. Give both the same column, or --columns patient=NAME."
        )


def combine_files(first: CaseSet, second: CaseSet) -> CaseSet:
    """Keep the shared experiments. Pair the models of the same name, or else each with each."""
    cases, other_cases = _select_shared_experiments(first.cases, second.cases)
    spellings = {normalize_id(case, first.id_role): case for case in cases.case.unique()}
    keys = other_cases.case.map(partial(normalize_id, role=first.id_role))
    other_cases = other_cases.assign(case=keys.map(spellings).fillna(other_cases.case))
    unique_cases = cases.drop_duplicates(CASE_KEY).set_index(CASE_KEY)
    _check_agreement(unique_cases, other_cases.drop_duplicates(CASE_KEY).set_index(CASE_KEY))

    models = list(cases.model.unique())
    other_models = dict.fromkeys(other_cases.model.unique())
    renames = {model: f"against:{model}" for model in models if model in other_models}
    pairs = list(renames.items()) or [(model, other) for model in models for other in other_models]

    # The first file describes the cases of both, so that both are resampled alike.
    attributes = unique_cases.filter(["patient", "slide", *DEMOGRAPHICS])
    other_cases = other_cases.assign(model=other_cases.model.replace(renames))
    other_cases = other_cases.drop(columns=attributes.columns, errors="ignore")
    cases = pd.concat([cases, other_cases.join(attributes, on=CASE_KEY)], ignore_index=True)
    notes = [f"For {second.name}: {note}" for note in second.notes if note not in first.notes]
    return replace(first, cases=cases, notes=first.notes + notes, pairs=[*first.pairs, *pairs])
