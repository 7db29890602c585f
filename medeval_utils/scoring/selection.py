"""Choose what is scored and returned: `experiment`, `model` and `metric`."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.column_names import fold_case, split_list
from medeval_utils.metrics.boxes import THRESHOLDS
from medeval_utils.metrics.specs import SUMMARY_CLASSES
from medeval_utils.scoring.comparison import CaseSet
from medeval_utils.scoring.options import Names, ScoringOptions

PRIMARY_METRICS = ["auc", "accuracy"]
PRIMARY_IOU_THRESHOLD = THRESHOLDS[0]


def _match_names(values: pd.Series, names: Names) -> pd.Series:
    keys = set(map(fold_case, split_list(names)))
    return values.isin([value for value in values.unique() if fold_case(value) in keys])


def _check_names(option: str, names: Names, available: Iterable[str]) -> None:
    choices = list(dict.fromkeys(available))
    keys = set(map(fold_case, choices))
    if unknown := [name for name in split_list(names) if fold_case(name) not in keys]:
        raise UserError(f"--{option} must be among {format_list(choices, 30)}; got '{unknown[0]}'.")


def check_selection(files: list[CaseSet], options: ScoringOptions) -> None:
    for column, names in (("experiment", options.experiment), ("model", options.model)):
        _check_names(
            column, names, (name for file in files for name in file.cases[column].unique())
        )


def select_cases(files: list[CaseSet], options: ScoringOptions) -> list[CaseSet]:
    """Filter each file's cases. Of two files, one without any of the models keeps all its own."""
    has_model = [_match_names(file.cases.model, options.model).any() for file in files]
    selected = []
    for file, is_filtered in zip(files, has_model, strict=True):
        cases = file.cases
        if options.model is not None and (is_filtered or not any(has_model)):
            cases = cases[_match_names(cases.model, options.model)]
        if options.experiment is not None:
            cases = cases[_match_names(cases.experiment, options.experiment)]
        selected.append(replace(file, cases=cases))
    return selected


def select_subgroups(metrics: pd.DataFrame, by: Names) -> pd.DataFrame:
    """Keep the overall rows, and the subgroups of the columns in `by`."""
    prefixes = tuple(f"{name}=" for name in split_list(by))
    return metrics[metrics.subgroup.isna() | metrics.subgroup.fillna("").str.startswith(prefixes)]


def select_metrics(metrics: pd.DataFrame, options: ScoringOptions) -> pd.DataFrame:
    """Keep the rows of `metric`. For a comparison, the default is the primary metrics."""
    if split_list(options.metric) == ["all"]:
        return metrics
    if options.metric is not None:
        _check_names("metric", options.metric, metrics.metric)
        return metrics[_match_names(metrics.metric, options.metric)]
    if options.details or (options.against is None and options.against_boxes is None):
        return metrics
    is_of_boxes = metrics.metric == "iou_accuracy"
    is_primary = metrics.metric.isin(PRIMARY_METRICS) | (metrics.threshold.notna() & ~is_of_boxes)
    is_primary &= metrics["class"].isin(SUMMARY_CLASSES)
    is_primary |= (
        is_of_boxes & (metrics["class"] == "all") & (metrics.threshold == PRIMARY_IOU_THRESHOLD)
    )
    return select_subgroups(metrics[is_primary], options.by)
