"""An executed notebook as an article, with its contents and a way back to the index."""

from html import escape
from pathlib import Path

from bs4 import BeautifulSoup
from nbconvert import HTMLExporter
from nbformat import NotebookNode

from medeval_utils.loaders.ownership import write_file
from medeval_utils.pages import export, html
from medeval_utils.papers import PAPERS
from medeval_utils.runs.folders import read_record

REPORT = "report.html"


def _is_folded(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and not cell.metadata.is_open


def _fold_neighbours_together(notebook: NotebookNode) -> None:
    cells: list[NotebookNode] = []
    for cell in notebook.cells:
        if cells and _is_folded(cell) and _is_folded(cells[-1]) and not cells[-1].outputs:
            cell.source = f"{cells.pop().source}\n\n\n{cell.source}"
        cells.append(cell)
    notebook.cells = cells


def _contents(body: str) -> str:
    lines = []
    for heading in BeautifulSoup(body, "html.parser").select(".prose :is(h2, h3)[id]"):
        address = escape(str(heading["id"]))
        text = escape(heading.get_text().removesuffix("#"))
        lines.append(f'<a class="{heading.name}" href="#{address}">{text}</a>')
    return "".join(lines)


def write_report(folder: Path) -> Path:
    """The method and the worked examples stand open, and other code is folded."""
    record = read_record(folder)
    notebook = export.read_for_pages(folder)
    _fold_neighbours_together(notebook)
    cells = export.to_html(notebook, HTMLExporter, folds_code=True)
    parts = [
        f'<nav class="bar"><a href="{html.INDEX_FROM_A_RUN}">← All papers</a>',
        '<a href="#contents">Contents</a></nav>',
        f"<article>{html.SYNTHETIC if record['synthetic'] else ''}{cells}</article>",
        f'<nav id="contents" aria-label="Contents">{_contents(cells)}</nav>',
    ]
    title = PAPERS[record["paper"]].title
    style = html.asset("page.css") + export.CODE_STYLE
    write_file(folder / REPORT, html.page(title, "\n".join(parts), style))
    return folder / REPORT
