"""Rows of the metrics table as tables for a reader."""

import pandas as pd
from tabulate import tabulate

from medeval_utils.plots.text import intervals, p_value

UNBREAKABLE_TO = "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}"
IN_WORDS = {
    "auc": "AUC",
    "f1": "F1",
    "average_precision": "average precision",
    "sensitivity_at_90_specificity": "sensitivity at 90% specificity",
    "brier": "Brier score",
    "calibration_bias": "calibration bias",
    "cross_validation": "cross-validation",
}


def as_html(table: pd.DataFrame) -> str:
    """With metrics in words, and one row of headings. Text is escaped."""
    table = table.rename(index=IN_WORDS, columns=IN_WORDS)
    corner = [table.index.name] * table.columns.nlevels
    table = table.rename_axis(index=[None] * table.index.nlevels, columns=corner)
    return table.to_html(na_rep="", float_format="{:z.3f}".format, border=0)


def _without_gaps(table: pd.DataFrame) -> pd.DataFrame:
    """Empty columns are left out, and empty cells are empty text."""
    return table.dropna(axis=1, how="all").astype(object).fillna("")


def compact(rows: pd.DataFrame, index: str | list[str], columns: str | None = None) -> pd.DataFrame:
    """Estimates with their intervals and n, by `index` and `columns`, in the rows' own order."""
    index = [index] if isinstance(index, str) else index
    rows = rows.assign(estimate=[text.replace(" to ", UNBREAKABLE_TO) for text in intervals(rows)])
    rows[index] = rows[index].astype(object).fillna("")
    if columns is None:
        rows["p_value"] = rows.p_value.map(p_value, na_action="ignore")
        details = ["estimate", "p_value", "n", "n_patients", "method", "note"]
        return _without_gaps(rows.set_index(index)[details])

    sizes = rows.groupby(index, sort=False).n.max()
    table = pd.DataFrame(index=sizes.index)
    for name, part in rows.groupby(columns, sort=False):
        table[name] = part.set_index(index).estimate
    return table.assign(n=sizes)


def printable(metrics: pd.DataFrame) -> str:
    """The table for a terminal. What is the same in every row becomes a heading.

    A single seed's rows for single classes are left out.
    """
    is_of_a_seed = metrics.subgroup.fillna("").str.startswith("seed=")
    metrics = metrics[~is_of_a_seed | metrics["class"].isin(["all", "mean"])]
    table = metrics.assign(value=intervals(metrics)).drop(columns=["low", "high"])
    table["threshold"] = table.threshold.map("{:g}".format, na_action="ignore")
    table["p_value"] = table.p_value.map(p_value, na_action="ignore")
    table = _without_gaps(table).rename(columns={"value": "value (95% interval)"})

    candidates = table.filter(["experiment", "model", "split", "method"])
    constant = [name for name in candidates if table[name].nunique() == 1]
    heading = "   ".join(f"{name}: {table[name].iloc[0]}" for name in constant)
    body = tabulate(
        table.drop(columns=constant), "keys", "plain", showindex=False, disable_numparse=True
    )
    return f"{heading}\n{body}".strip()
