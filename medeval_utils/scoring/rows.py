"""The metrics table's columns, and functions to build and select its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medeval_utils.metrics.estimates import Estimate
from medeval_utils.metrics.intervals import Interval

type Row = dict[str, Any]

KEY = ["experiment", "model", "split", "subgroup", "against", "metric", "class", "threshold"]
COLUMNS = [*KEY, "value", "low", "high", "p_value", "n", "n_patients", "method", "note"]
DTYPES = {
    **dict.fromkeys(COLUMNS, object),
    **dict.fromkeys(["threshold", "value", "low", "high", "p_value"], float),
    **dict.fromkeys(["n", "n_patients"], "Int64"),
}


def build_table(rows: Sequence[Row]) -> pd.DataFrame:
    """Return `rows` with every column of `metrics.csv`."""
    return pd.DataFrame(rows, columns=COLUMNS).astype(DTYPES)


def build_row(estimate: Estimate, interval: Interval, **keys: Any) -> Row:
    spec = estimate.spec
    return {
        "metric": spec.metric,
        "class": spec.class_name,
        "threshold": spec.threshold,
        "value": estimate.value,
        "n": estimate.size.case_count,
        "n_patients": estimate.size.patient_count,
        **interval._asdict(),
        "note": "; ".join(filter(None, [spec.note, interval.note])) or None,
        **keys,
    }


def build_spread_row(draws: ArrayLike, metric: str, n: int, **keys: Any) -> Row:
    """Summarize a repeated experiment by the mean of its `draws`, and their middle 95%."""
    values = np.asarray(draws, float)
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return {
        "split": "test",
        "metric": metric,
        "class": "all",
        "value": np.nanmean(values),
        "low": low,
        "high": high,
        "n": n,
        "method": f"middle 95% of {len(values)} draws",
        **keys,
    }


def _match_values(column: pd.Series, expected: Any) -> pd.Series:
    if expected is ...:
        return column.notna()
    values = expected if isinstance(expected, list) else [expected]
    return column.isin(values) | (column.isna() & (None in values))


def select_rows(
    metrics: pd.DataFrame, class_name: str | list[str] | None = None, **filters: Any
) -> pd.DataFrame:
    """Select by class and by column. By default: the test split, no subgroup, no difference.

    A list matches any of its values, None matches a missing value, and `...` any other value.
    """
    filters = {"split": "test", "subgroup": None, "against": None, **filters}
    if class_name:
        filters["class"] = class_name
    mask = np.ones(len(metrics), bool)
    for column, expected in filters.items():
        mask &= _match_values(metrics[column], expected).to_numpy()
    return metrics[mask]
