"""`claims.csv` as an HTML table, in which the tests of one claim stand together."""

from html import escape

import pandas as pd

from medeval_utils.plots.text import interval

LOOKS = {  # a sign and a colour for each kind of verdict
    "supported": ("✓", "#c9ecdc"),
    "not supported": ("✗", "#fbd5c0"),
    "inconclusive": ("?", "#fdf0bd"),
    "not comparable": ("≠", "#dbe9f6"),
    "not testable": ("–", "#e6e6e6"),
}
TEST_IN_BRACKETS = r"^(?P<text>.*?)(?: \((?P<test>[^()]*)\))?$"
NO_FIGURE = ("", "not available", "not claimed")


def _verdict(verdict: str) -> str:
    if not verdict:
        return ""
    sign, colour = LOOKS.get(verdict, ("", "#e6e6e6"))
    style = f"background: {colour}; color: #1d2329; padding: 0 0.4em; white-space: nowrap"
    return f'<b style="{style}">{sign} {escape(verdict)}</b>'


def _row(subject: str, claim: pd.Series) -> str:
    ours = ""
    if pd.notna(claim.ours):
        ours = f"{interval(claim.ours, claim.low, claim.high)}, n = {int(claim.n):,}"
    return f"<tr><td>{subject}</td><td>{ours}</td><td>{_verdict(claim.verdict)}</td></tr>"


def _remarks(notes: list[str]) -> str:
    text = "; ".join(filter(None, notes))
    return f" <small>({escape(text)})</small>" if text else ""


def _group(text: str, tests: pd.DataFrame) -> str:
    """What all its tests' notes share is said once."""
    notes = [note.split("; ") for note in tests.note]
    shared = [part for part in notes[0] if all(part in own for own in notes)]
    published = tests.published.iloc[0]
    remarks = shared
    if published not in NO_FIGURE:
        ours = "; ".join(filter(None, shared))
        remarks = [f"published: {published}", ours and f"here: {ours}"]
    heading = f"<b>{escape(text)}</b>{_remarks(remarks)}"
    if len(tests) == 1 and not tests.test.iloc[0]:
        return _row(heading, tests.iloc[0])
    rows = [f'<tr><td colspan="3">{heading}</td></tr>']
    for (_, claim), own in zip(tests.iterrows(), notes, strict=True):
        further = [part for part in own if part not in shared and " minus " not in part]
        rows.append(_row(f"&emsp;{escape(claim.test)}{_remarks(further)}", claim))
    return "".join(rows)


def claims_html(claims: pd.DataFrame) -> str:
    """Text is escaped."""
    words = claims[["published", "verdict", "note"]].astype(object).fillna("")
    parts = claims.claim.astype(object).str.extract(TEST_IN_BRACKETS).fillna("")
    claims = claims.assign(**words, **parts)
    body = "".join(_group(text, tests) for text, tests in claims.groupby("text", sort=False))
    head = "<tr><th>Claim</th><th>Ours, with its 95% interval</th><th>Verdict</th></tr>"
    return f'<table class="claims"><thead>{head}</thead><tbody>{body}</tbody></table>'
