"""The cases that a model gets most wrong, on average over its seeds."""

import pandas as pd

from medeval_utils.metrics.clusters import split_by_seed
from medeval_utils.metrics.delong import placements
from medeval_utils.scoring.task import Task

ERROR_COUNT = 10


def _list_ranking_errors(cases: pd.DataFrame, task: Task) -> pd.DataFrame:
    """`misranked` is the fraction of the other label's cases that a case is misordered with."""
    parts = [pd.DataFrame(columns=["name", "class", "label", "score", "misranked"])]
    for rows in split_by_seed(cases).values():
        for class_name, (y_true, y_score, _) in task.split_by_class(cases.iloc[rows]).items():
            if 0 < y_true.mean() < 1 and pd.notna(y_score).all():
                values = {"label": y_true.astype(int), "score": y_score, "class": class_name}
                errors = cases[["name"]].iloc[rows].assign(**values)
                parts.append(errors.assign(misranked=1 - placements(y_true, y_score)))
    means = pd.concat(parts[1:] or parts).groupby(["name", "class", "label"], as_index=False).mean()
    ordered = means[means.misranked > 0].sort_values(["label", "misranked"], ascending=False)
    return ordered.groupby("label").head(ERROR_COUNT // 2)


def _list_misclassified(cases: pd.DataFrame) -> pd.DataFrame:
    """`probability` is that of the predicted class, and `seeds` counts those that predict it."""
    errors = cases[cases.label != cases.prediction]
    errors = errors.assign(probability=errors.filter(like="probability_").max(axis=1))
    groups = errors.groupby(["name", "label", "prediction"], as_index=False)
    summary = groups.agg(probability=("probability", "mean"), seeds=("seed", "count"))
    ordered = summary.sort_values(["seeds", "probability"], ascending=False).head(ERROR_COUNT)
    return ordered.loc[:, (ordered.notna() & (ordered != 0)).any()]


def list_worst_errors(cases: pd.DataFrame, task: Task) -> pd.DataFrame:
    """For one model, experiment and split. `name` is a case's ID as its table spells it."""
    if "iou" in cases:
        means = cases.groupby(["name", "class"], as_index=False).iou.mean()
        return means[means.iou < 0.5].nsmallest(ERROR_COUNT, "iou")
    return (
        _list_misclassified(cases) if "prediction" in cases else _list_ranking_errors(cases, task)
    )
