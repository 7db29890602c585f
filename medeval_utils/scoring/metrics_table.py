"""Compute the metrics table: each model alone, by seed, by subgroup, and against other models."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.demographics import DEMOGRAPHICS
from medeval_utils.metrics import estimates, intervals, specs
from medeval_utils.metrics.bootstrap import RESAMPLES
from medeval_utils.metrics.clusters import find_clusters, split_by_seed
from medeval_utils.metrics.estimates import Estimate
from medeval_utils.scoring.rows import KEY, Row, build_row, build_table
from medeval_utils.scoring.task import Pair

MIN_RESAMPLES = 100
MAX_RESAMPLES = 100_000
MAX_PATIENT_SUBGROUPS = 19

type DefineMetrics = Callable[[pd.DataFrame, bool], list[specs.MetricSpec]]
type ModelEstimates = dict[str | None, dict[specs.MetricKey, Estimate]]
"""By subgroup: None for the whole model, and then `seed=<seed>` for each seed."""


@dataclass(frozen=True)
class Estimator:
    define_metrics: DefineMetrics
    details: bool = False
    resamples: int = RESAMPLES
    seed: int = 0  # of the bootstrap

    def estimate_model(self, cases: pd.DataFrame) -> ModelEstimates:
        """For one model, experiment and split."""
        clusters = find_clusters(cases)
        by_seed: ModelEstimates = {}
        for seed, rows in split_by_seed(cases).items():
            seed_specs = self.define_metrics(cases.iloc[rows], self.details)
            results = estimates.estimate_specs(
                seed_specs, clusters.select_rows(rows), self.resamples, self.seed
            )
            by_seed[seed and f"seed={seed}"] = {result.spec.key: result for result in results}
        if None in by_seed:
            return by_seed
        overall = {}
        for spec in self.define_metrics(
            cases, self.details
        ):  # pooled rows give only the sample size
            terms = [results[spec.key] for results in by_seed.values() if spec.key in results]
            counts = Counter(term.spec.note for term in terms)
            counts += Counter(undefined=len(by_seed) - len(terms))
            notes = [
                f"for {counts[note]} of {len(by_seed)} seeds, {note}"
                for note in counts
                if note not in ("", spec.note)
            ]
            spec = replace(spec, note="; ".join(filter(None, [spec.note, *notes])))
            overall[spec.key] = estimates.average_seeds(
                estimates.create_estimate(spec, clusters), terms
            )
        return {None: overall, **by_seed}


def build_model_rows(model: ModelEstimates) -> Iterator[Row]:
    for subgroup, results in model.items():
        for estimate in results.values():
            yield build_row(estimate, intervals.compute_interval(estimate), subgroup=subgroup)


def _build_difference_row(first: Estimate, second: Estimate, difference: Estimate) -> Row:
    note = first.spec.note or second.spec.note
    classes = [[part.class_name for part in term.spec.parts] for term in (first, second)]
    if classes[0] != classes[1]:
        note = "undefined: the two means cover different classes"
        difference = replace(difference, value=np.nan)
    interval = intervals.compute_paired_interval(first, second, difference)
    return build_row(replace(difference, spec=replace(first.spec, note=note)), interval)


def build_difference_rows(first: ModelEstimates, second: ModelEstimates) -> list[Row]:
    """Subtract `second` from `first`, seed by seed if both have the same seeds."""
    seeds = list(first)[1:] if list(first) == list(second) else []
    seed_differences: dict[specs.MetricKey, list[Estimate]] = defaultdict(list)
    rows: dict[str | None, list[Row]] = {}
    for subgroup in [*seeds, None]:
        rows[subgroup] = []
        for key, estimate in first[subgroup].items():
            if other := second[subgroup].get(key):
                difference = estimates.subtract_estimates(estimate, other)
                if seeds and subgroup is None:
                    difference = estimates.average_seeds(estimate, seed_differences[key])
                seed_differences[key].append(difference)
                rows[subgroup].append(_build_difference_row(estimate, other, difference))
    return [row | {"subgroup": subgroup} for subgroup in [None, *seeds] for row in rows[subgroup]]


def _align_models(
    pair: Pair,
    cases: dict[str, pd.DataFrame],
    models: dict[str, ModelEstimates],
    estimator: Estimator,
) -> list[ModelEstimates]:
    """Require the same cases. A model without seeds is scored on each of the other's seeds."""
    first, second = (models[name] for name in pair)
    key = ["case", "seed"] if len(first) > 1 and list(first) == list(second) else ["case"]
    first_ids, second_ids = (set(cases[name][key].itertuples(False, None)) for name in pair)
    if unshared := sorted(first_ids ^ second_ids):
        names = [f"{case} (seed {seed[0]})" if seed else case for case, *seed in unshared]
        raise UserError(
            f"{' and '.join(pair)} must cover the same cases. Only one has {format_list(names)}."
        )
    aligned = [first, second]
    for index, (name, other) in enumerate([pair, pair[::-1]]):
        if len(models[name]) == 1 < len(models[other]):
            unseeded = cases[name].drop(columns="seed")
            aligned[index] = estimator.estimate_model(
                cases[other][["case", "seed"]].merge(unseeded)
            )
    return aligned


def _build_default_subgroup_rows(cases: pd.DataFrame, estimator: Estimator) -> Iterator[Row]:
    """The first metric for each of a few patients and, with `details`, by sex, age and view."""

    def define_first_metric(members: pd.DataFrame, details: bool) -> list[specs.MetricSpec]:
        all_specs = estimator.define_metrics(members, details)
        return [spec for spec in all_specs if spec.metric == all_specs[0].metric]

    columns = list(DEMOGRAPHICS) if estimator.details else []
    has_patients = "patient" in cases and cases.patient.notna().all()
    if has_patients and cases.patient.nunique() <= min(MAX_PATIENT_SUBGROUPS, len(cases) - 1):
        columns.insert(0, "patient")
    for column in columns:
        if column in cases and f"by_{column}" not in cases and cases[column].nunique() > 1:
            for value, members in cases.groupby(cases[column].fillna("unknown")):
                overall = Estimator(define_first_metric).estimate_model(members)[None]
                yield from build_model_rows({f"{column}={value}": overall})


def _build_rows(
    cases: pd.DataFrame, estimator: Estimator, pairs: Sequence[Pair], subgroup: str | None
) -> Iterator[Row]:
    """Yield each model's rows, and then the differences. A `subgroup` has no further subgroups."""
    cases_by_model = dict(list(cases.groupby("model", sort=False)))
    paired_models = {name for pair in pairs for name in pair}
    models = {}
    rows = []
    for name, model_cases in cases_by_model.items():
        model = estimator.estimate_model(model_cases)
        default_rows = () if subgroup else _build_default_subgroup_rows(model_cases, estimator)
        rows += [row | {"model": name} for row in (*build_model_rows(model), *default_rows)]
        if name in paired_models:
            models[name] = model
    for pair in pairs:
        if pair[0] in models and pair[1] in models:
            differences = build_difference_rows(
                *_align_models(pair, cases_by_model, models, estimator)
            )
            rows += [row | {"model": pair[0], "against": pair[1]} for row in differences]
    for row in rows:
        if not (subgroup and row["subgroup"]):
            yield row | {"subgroup": subgroup or row["subgroup"]}


def compute_metrics(
    cases: pd.DataFrame,
    define_metrics: DefineMetrics,
    pairs: Sequence[Pair] = (),
    details: bool = False,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pd.DataFrame:
    """Return the metrics table, with a paired difference for each of `pairs` that is present.

    `cases` have one row per `experiment`, `split`, `model`, any `seed`, and `case`. A column
    `by_<name>` adds a subgroup for each of its values. `define_metrics` is a task's method.
    """
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES or seed < 0:
        raise UserError(
            f"resamples must be {MIN_RESAMPLES} to {MAX_RESAMPLES:,}, and seed 0 or more."
        )
    estimator = Estimator(define_metrics, details, resamples, seed)
    rows = []
    for (experiment, split), split_cases in cases.groupby(["experiment", "split"], sort=False):
        subgroups: dict[str | None, pd.DataFrame] = {None: split_cases}
        for column in split_cases.filter(regex="^by_"):
            for value, members in split_cases.groupby(column):
                subgroups[f"{column.removeprefix('by_')}={value}"] = members
        keys = {"experiment": experiment, "split": split}
        for subgroup, members in subgroups.items():
            rows += [row | keys for row in _build_rows(members, estimator, pairs, subgroup)]
    metrics = build_table(rows)

    is_class_test = metrics.p_value.notna() & ~metrics["class"].isin(specs.SUMMARY_CLASSES)
    families = metrics[is_class_test].groupby(
        [name for name in KEY if name != "class"], dropna=False
    )
    metrics.loc[is_class_test, "p_value"] = families.p_value.transform(intervals.adjust_holm)
    return metrics


def compute_mean_row(
    values: ArrayLike, cases: pd.DataFrame, metric: str, class_name: str = "all", **keys: Any
) -> Row:
    """Return a row for the mean of one value per case, with the interval of any other metric.

    `cases` may give each row's `patient`, `slide`, `case` and `seed`. `keys` fill further columns.
    """
    row: Row = {"metric": metric, "class": class_name, "n": 0, "note": "undefined: no cases"}
    numbers = np.asarray(values, float)
    is_proportion = np.isin(numbers, [0, 1]).all() and not keys.get("against")

    def define_mean(rows: pd.DataFrame, details: bool) -> list[specs.MetricSpec]:
        spec = specs.define_ratio(metric, class_name, rows.value.to_numpy(), 1)
        return [spec if is_proportion else replace(spec, bounds=specs.UNBOUNDED)]

    if len(cases):
        rows = cases.filter(["case", "patient", "slide", "seed"]).assign(value=numbers)
        row = next(build_model_rows(Estimator(define_mean).estimate_model(rows)))
    return {"split": "test", **row, **keys}
