"""The metrics table in Markdown or LaTeX, fit for a paper. Users' text stays text."""

import re
from collections.abc import Iterator

import pandas as pd
from tabulate import tabulate

from medeval_utils.errors import UserError
from medeval_utils.plots.text import intervals, p_value
from medeval_utils.scoring.claims import format_metric_name
from medeval_utils.scoring.options import Names
from medeval_utils.scoring.selection import select_subgroups

LATEX_NAMES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a row's end, they would be its options
}


def _as_latex(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(LATEX_NAMES))
    return re.sub(r"(^|[ (])-(?=\d)", r"\1$-$", escaped)


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#!@])", r"\\\1", " ".join(text.split()))


def _lines(rows: pd.DataFrame) -> pd.DataFrame:
    """What names each row: a metric and a class, and whatever else varies."""
    names = pd.DataFrame(index=rows.index)
    for column in ("experiment", "split"):
        if rows[column].nunique() > 1:
            names[column.capitalize()] = rows[column]
    if rows.subgroup.notna().any():
        names["Subgroup"] = rows.subgroup.fillna("all")
    names["Metric"] = [
        name[0].upper() + name[1:] for name in rows.apply(format_metric_name, axis=1)
    ]
    if (rows["class"] != "all").any():
        names["Class"] = rows["class"]
    return names


def _of_models(rows: pd.DataFrame) -> pd.DataFrame:
    """A column for each model. Where their n differ, a line's n lists them."""
    lines = _lines(rows)
    keys = [lines[column] for column in lines]
    cells = rows.assign(estimate=intervals(rows))
    estimates = {
        model: own.set_index([key[own.index] for key in keys]).estimate
        for model, own in cells.groupby("model", sort=False)
    }
    sizes = rows.groupby(keys, sort=False).n.agg(
        lambda counts: " / ".join(f"{n:,}" for n in counts.unique())
    )
    columns = [*(own.reindex(sizes.index) for own in estimates.values()), sizes]
    table = pd.concat(columns, axis=1, keys=[*estimates, "n"])
    return table.fillna("").reset_index(allow_duplicates=True)


def _of_differences(rows: pd.DataFrame) -> pd.DataFrame:
    return _lines(rows).assign(
        Comparison=rows.model + " minus " + rows.against,
        Difference=intervals(rows),
        p=rows.p_value.map(p_value, na_action="ignore").fillna(""),
        n=rows.n.map("{:,}".format),
    )


def _how(rows: pd.DataFrame) -> str:
    """What the intervals cover, and every note on a figure that is missing or incomplete."""
    methods = " ".join(rows.method.dropna())
    scopes = ["rows treated as independent", "these patients only"]
    facts = [scope for scope in scopes if scope in methods]
    seeds = [int(count) for count in re.findall(r"(\d+) seeds", methods)]
    if seeds:
        facts.append(f"means over {'up to ' * (len(set(seeds)) > 1)}{max(seeds)} seeds")
    sentences = [f"with 95% intervals ({'; '.join(facts)})." if facts else "with 95% intervals."]
    noted = rows[rows.note.fillna("").str.contains("undefined|no interval")]
    for note, own in noted.groupby("note", sort=False):
        sentences.append(f"For {', '.join(own['class'].unique())}: {note}.")
    return " ".join(sentences)


def _captioned(rows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, str]]:
    alone = rows[rows.against.isna()]
    paired = rows[rows.against.notna()]
    yield _of_models(alone), f"Estimates {_how(alone)}"
    if len(paired):
        caption = f"Paired differences {_how(paired)}"
        if not paired["class"].isin(["all", "mean"]).all():
            caption += " The p-values of single classes are Holm-adjusted."
        yield _of_differences(paired), caption


def format_table(metrics: pd.DataFrame, style: str = "markdown", by: Names = None) -> str:
    """Format a metrics table as `markdown`, or as `latex` for the booktabs package.

    It includes only the subgroups of the columns in `by`.
    """
    if style not in ("markdown", "latex"):
        raise UserError(f"The style '{style}' is unknown. Choose markdown or latex.")
    escape = _as_latex if style == "latex" else _as_markdown
    blocks = []
    for table, caption in _captioned(select_subgroups(metrics, by).reset_index(drop=True)):
        cells = table.astype(str).map(escape).to_numpy().tolist()
        headings = [escape(str(heading)) for heading in table.columns]
        if style == "markdown":
            blocks += [tabulate(cells, headings, "pipe", disable_numparse=True), escape(caption)]
            continue
        body = tabulate(cells, headings, "latex_raw", disable_numparse=True)
        for rule in ("toprule", "midrule", "bottomrule"):
            body = re.sub(r"(?m)^\\hline$", rf"\\{rule}", body, count=1)
        opening = f"\\begin{{table}}\n\\centering\n\\caption{{{escape(caption)}}}"
        blocks.append(f"{opening}\n{body}\n\\end{{table}}")
    return "\n\n".join(blocks)
