"""Rows of the metrics table as words."""

import numpy as np
import pandas as pd

from medeval_utils.scoring.claims import format_score_name

SMALLEST_P = 0.001


def interval(value: float, low: float, high: float, signed: bool = False) -> str:
    """Like `0.812 (0.770 to 0.851)`."""
    if np.isnan(value):
        return "undefined"
    form = "+z.3f" if signed else "z.3f"
    if np.isnan(low):
        return f"{value:{form}}"
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def intervals(rows: pd.DataFrame) -> list[str]:
    """Each row's value and interval. A difference has a sign."""
    return [
        interval(row.value, row.low, row.high, signed=pd.notna(row.against))
        for row in rows.itertuples()
    ]


def p_value(value: float) -> str:
    """No test is exact that far into the tail, so a small one is only an upper bound."""
    return f"<{SMALLEST_P}" if value < SMALLEST_P else f"{value:.3g}"


def _standing(difference: pd.Series) -> str:
    if difference.low > 0:
        return "is ahead of"
    if difference.high < 0:
        return "is behind"
    return "cannot be told apart from"


def compared(rows: pd.DataFrame) -> list[str]:
    """Each paired difference as a sentence that says which model is ahead."""
    sentences = []
    for (_, row), difference in zip(rows.iterrows(), intervals(rows), strict=True):
        comparison = f"{row.model} {_standing(row)} {row.against}"
        sentences.append(f"In {format_score_name(row)}, {comparison}: {difference}, n = {row.n:,}.")
    return sentences


def effect(difference: pd.Series, subject: str, bound: bool = True) -> str:
    """What `subject` did to a score, as the end of a sentence.

    With `bound`, a null result says how large a gain it rules out.
    """
    name = format_score_name(difference)
    if pd.isna(difference.low):
        return f"the effect of {subject} on {name} cannot be judged."
    size = interval(difference.value, difference.low, difference.high, signed=True)
    if difference.low > 0 or difference.high < 0:
        return f"{subject} {'raised' if difference.low > 0 else 'lowered'} {name}: {size}."
    sentence = f"{subject} made no clear difference to {name}: {size}."
    return f"{sentence} A gain above {difference.high:.3f} is ruled out." if bound else sentence


def listed(rows: pd.DataFrame, by: str | None = "model") -> str:
    """Rows as one phrase with their n, each after its cell in the column `by`."""
    if rows.empty:
        return "not available"
    phrases = intervals(rows)
    if by:
        phrases = [f"{name} {phrase}" for name, phrase in zip(rows[by], phrases, strict=True)]
    sizes = " or ".join(f"{n:,}" for n in rows.n.unique())
    return f"{', '.join(phrases)}; n = {sizes}"
