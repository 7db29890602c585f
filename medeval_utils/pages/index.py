"""`results/index.html`: each paper's answer at a glance, then its claims and all its runs."""

from functools import partial
from html import escape
from pathlib import Path
from urllib.parse import quote

from medeval_utils.loaders.ownership import refuse_foreign, write_file
from medeval_utils.pages import html
from medeval_utils.pages.listed_runs import ListedRun, listed_runs
from medeval_utils.papers import PAPERS, Paper
from medeval_utils.plots import charts, panels
from medeval_utils.plots.claims import claims_html
from medeval_utils.plots.text import interval

INDEX = "index.html"
TITLE = "Three papers, reproduced"
INTRODUCTION = "Bars and brackets are 95% intervals. Not for clinical use."
VERDICTS = (
    "A claim is supported, or not supported, only when the whole interval lies on one side of it. "
    f"{html.INTERVALS}"
)
PAGES = {"report.html": "Report", "slides.html": "Slides"}


def _link(path: Path, out: Path, text: str) -> str:
    return f'<a href="{quote(path.relative_to(out).as_posix())}">{escape(text)}</a>'


def _page_links(run: ListedRun, out: Path) -> list[str]:
    paths = {run.folder / name: text for name, text in PAGES.items()}
    return [_link(path, out, text) for path, text in paths.items() if path.exists()]


def _picture(run: ListedRun) -> str:
    if not run.measure or run.figures.empty:
        return "<div></div>"
    figure, (ax,) = panels.grid("", size=(panels.LEAST_INCHES, 2.1))
    charts.headline(ax, run.measure, run.figures)
    figure.set_figwidth(3.7)
    return html.image(panels.svg(figure), figure, f"The headline figures in {run.measure}")


def _warnings(run: ListedRun) -> str:
    notices = [html.SYNTHETIC] if run.is_synthetic else []
    if run.differences:
        text = escape(", ".join(run.differences))
        notices.append(f'<p class="notice">Not a default run: {text}.</p>')
    return "".join(notices)


def _card(paper: Paper, runs: list[ListedRun], out: Path) -> str:
    parts = [f"<h2>{paper.question}</h2>", f"<small>{paper.title}</small>"]
    if not runs:
        parts.append(f"<p>No run yet. Try <code>make reproduce PAPER={paper.name}</code>.</p>")
    for run in runs[:1]:
        links = [*_page_links(run, out), f'<a href="#{paper.name}">Details</a>']
        parts += [
            _picture(run),
            f'<p class="answer">{escape(run.answer)}</p>',
            f'<div class="caveat">{_warnings(run)}{escape(run.caveat)}</div>',
            f"<p>{' · '.join(links)}</p>",
        ]
    return f'<section class="card">{"".join(parts)}</section>'


def _row(run: ListedRun, out: Path, leads: bool) -> str:
    name = escape(run.folder.relative_to(out).as_posix())
    figures = [
        escape(f"{row.label}: {interval(row.value, row.low, row.high)}")
        for row in run.figures.astype(dict.fromkeys(["value", "low", "high"], float)).itertuples()
    ]
    if figures:
        about = ", ".join(filter(None, [run.measure, f"n = {run.figures.n.max():,.0f}"]))
        figures.append(f"<small>{escape(about)}</small>")
    cells = [
        f"{f'<b>{name}</b> (shown above)' if leads else name}<br>"
        + " · ".join(_page_links(run, out)),
        escape(run.dataset),
        escape(", ".join(run.differences)) or "nothing",
        escape(run.started[:16].replace("T", " ")),
        "yes" if run.has_verdicts else "none",
        "<br>".join(figures),
    ]
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _comparison(runs: list[ListedRun], out: Path) -> str:
    headings = ["Run", "Data", "What differs", "Date (UTC)", "Verdicts", "Headline figures"]
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    rows = "".join(_row(run, out, run is runs[0]) for run in runs)
    return html.wide(f'<table class="runs"><tr>{head}</tr>{rows}</table>')


def _results(run: ListedRun) -> str:
    parts = [_warnings(run), f"<p>{escape(run.description)}</p>", html.bullets(run.findings)]
    is_ours = run.claims.claim.astype(str).str.startswith("Our check")
    if not is_ours.all():
        parts.append(html.wide(claims_html(run.claims[~is_ours])))
    if is_ours.any():
        parts.append(html.folded("Our further checks", html.wide(claims_html(run.claims[is_ours]))))
    return "".join(parts)


def _files(run: ListedRun, out: Path) -> str:
    paths = sorted(run.folder.rglob("[!.]*"), key=lambda path: (len(path.parts), path))
    links = [
        f"<li>{_link(path, out, path.relative_to(run.folder).as_posix())}</li>"
        for path in paths
        if path.is_file()
    ]
    return f'<ul class="files">{"".join(links)}</ul>'


def _details(paper: Paper, runs: list[ListedRun], out: Path) -> str:
    parts = [f'<h2 id="{paper.name}">{paper.title}</h2>', _results(runs[0])]
    parts += ["<h3>Runs</h3>", _comparison(runs, out)]
    for run in runs:
        name = run.folder.relative_to(out).as_posix()
        if run is runs[0]:
            parts.append(html.folded(f"The files of {name}", _files(run, out)))
        else:
            content = _results(run) + _files(run, out)
            parts.append(html.folded(f"The findings and files of {name}", content))
    return "\n".join(parts)


def check_index(out: Path) -> None:
    refuse_foreign(out / INDEX, partial(html.is_our_page, title=TITLE))


def write_index(out: Path) -> Path:
    check_index(out)
    panels.use_style()
    runs, damage = listed_runs(out)
    runs_of = {paper: [run for run in runs if run.paper == paper.name] for paper in PAPERS.values()}
    cards = "".join(_card(paper, own, out) for paper, own in runs_of.items())
    parts = [f"<h1>{TITLE}</h1>", f"<p>{INTRODUCTION}</p>", f'<div class="cards">{cards}</div>']
    parts += [f'<p class="notice">{escape(message)}</p>' for message in damage]
    parts += [_details(paper, own, out) for paper, own in runs_of.items() if own]
    parts.append(f"<hr><p>{VERDICTS}</p>")
    write_file(out / INDEX, html.page(TITLE, "\n".join(parts), html.asset("page.css")))
    return out / INDEX
