"""Verdicts on claims, from rows of the metrics table."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from medeval_utils.metrics.clusters import OBSERVED_PATIENTS_ONLY
from medeval_utils.metrics.intervals import ALPHA, adjust_holm

CLAIM_COLUMNS = ["claim", "published", "ours", "low", "high", "n", "verdict", "note"]
type Claim = dict[str, Any]


def format_metric_name(row: pd.Series) -> str:
    """Such as `AUC`, `sensitivity at 0.5` or `boxes found at T = 0.1`."""
    if row.metric == "iou_accuracy":
        return f"boxes found at T = {row.threshold}"
    is_short = row.metric in ("auc", "ppv", "npv", "f1")
    name = row.metric.upper() if is_short else row.metric.replace("_", " ")
    return name if pd.isna(row.threshold) else f"{name} at {row.threshold:g}"


def format_score_name(row: pd.Series) -> str:
    """What a metrics row measures, such as `mean AUC`."""
    name = format_metric_name(row)
    return name if row["class"] == "all" else f"{row['class']} {name}"


def get_verdict(low: float, high: float, above: float) -> str:
    """On the claim that a value lies `above` another. Only an interval that excludes it decides."""
    if low > above:
        return "supported"
    if high < above:
        return "not supported"
    return "inconclusive"


def untestable(text: str, published: str, why: str) -> Claim:
    """A claim that these data cannot judge."""
    return {"claim": text, "published": published, "verdict": "not testable", "note": why}


def not_comparable(text: str, published: str, rows: pd.DataFrame, why: str) -> Claim:
    """A published figure from other data, beside the one metrics row in `rows`."""
    result = claim(text, published, rows, note=why)
    return result | {"verdict": "not comparable"} if "ours" in result else result


def claim(text: str, published: str, rows: pd.DataFrame, above: float = 0, note: str = "") -> Claim:
    """The claim that the one metrics row in `rows` lies `above` a value."""
    if rows.empty or pd.isna(rows.value.iloc[0]):
        return untestable(text, published, "this run has no such result")
    if len(rows) > 1:
        raise ValueError(f"A claim rests on one row, but '{text}' was given {len(rows)}.")
    row = rows.iloc[0]
    if not note and pd.notna(row.against):
        note = f"{row.model} minus {row.against} in {format_score_name(row)}"
    scope = (
        []
        if pd.isna(row.method)
        else re.findall(rf"\d+ seeds|{OBSERVED_PATIENTS_ONLY}", row.method)
    )
    if pd.notna(row.against) and not any("seeds" in item for item in scope):
        scope.insert(0, "one seed")
    return {
        "claim": text,
        "published": published,
        "ours": row.value,
        "low": row.low,
        "high": row.high,
        "n": row.n,
        "verdict": get_verdict(row.low, row.high, above),
        "note": "; ".join(filter(None, [note, *scope])),
    }


def _format_test_names(rows: pd.DataFrame) -> list[str]:
    """Name each row by the columns in which the rows differ."""
    parts = pd.DataFrame(
        {
            "experiment": rows.experiment.str.replace("_", " "),
            "model": rows.model,
            "against": "against " + rows.against,
            "score": rows.apply(format_score_name, axis=1),
        }
    )
    return [", ".join(row) for row in parts.loc[:, parts.nunique() > 1].to_numpy()]


def verdicts_together(rows: pd.DataFrame) -> list[str]:
    """On whether each paired difference lies above 0, with Holm's correction for their number."""
    tests = zip(rows.low, rows.high, adjust_holm(rows.p_value), strict=True)
    return [get_verdict(low, high, 0) if p < ALPHA else "inconclusive" for low, high, p in tests]


def claims_together(text: str, published: str, rows: pd.DataFrame) -> list[Claim]:
    """One claim that several paired differences test."""
    if len(rows) < 2:
        return [claim(text, published, rows)]
    claims = []
    tests = _format_test_names(rows)
    for index, corrected in enumerate(verdicts_together(rows)):
        result = claim(f"{text} ({tests[index]})", published, rows.iloc[[index]])
        if result["verdict"] != "not testable":
            result["note"] += f"; corrected for {len(rows)} tests"
            result["verdict"] = corrected
        claims.append(result)
    return claims


def claims_table(claims: Sequence[Claim], no_verdict: str = "") -> pd.DataFrame:
    """`claims.csv`. If `no_verdict` gives a reason, that replaces every verdict."""
    table = pd.DataFrame(claims, columns=CLAIM_COLUMNS)
    table = table.astype({"ours": float, "low": float, "high": float, "n": "Int64"})
    if no_verdict:
        return table.assign(verdict=None, note=f"no verdict from {no_verdict}")
    return table
