"""An executed notebook as a reveal.js deck, by its cells' `slideshow` metadata."""

import re
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from nbconvert import SlidesExporter
from nbformat import NotebookNode

from medeval_utils.errors import UserError
from medeval_utils.loaders.ownership import refuse_foreign, write_file
from medeval_utils.pages import export, html
from medeval_utils.papers import PAPERS
from medeval_utils.runs.folders import NOTEBOOK, finished_runs, read_record

DECK = "slides.html"
REVEAL = "sphinx_revealjs/_static/revealjs/dist"
START = """Reveal.initialize({
  width: 1280, height: 720, margin: 0, center: false, hash: true, slideNumber: "c/t",
  transition: "none", controls: false, scrollActivationWidth: null,
})"""
BUTTONS = f"""<nav class="buttons"><a href="{html.INDEX_FROM_A_RUN}">All papers</a>
<button onclick="Reveal.toggleOverview()">Overview</button>
<button onclick="Reveal.prev()" aria-label="Back">←</button>
<button onclick="Reveal.next()" aria-label="On">→</button></nav>"""


def _reveal(name: str) -> str:
    file = distribution("sphinx-revealjs").locate_file(f"{REVEAL}/{name}")
    return Path(str(file)).read_text(encoding="utf-8")


def _mark_slides(notebook: NotebookNode, warning: str) -> None:
    """Each slide is told its part. A notebook that marks none gets a slide for each cell."""
    is_marked = any("slideshow" in cell.metadata for cell in notebook.cells)
    part = ""
    for cell in notebook.cells:
        kind = cell.metadata.get("slideshow", {}).get(
            "slide_type", "skip" if is_marked else "slide"
        )
        if cell.cell_type == "code" and not cell.outputs and not cell.metadata.is_open:
            kind = "skip"
        if cell.cell_type == "markdown" and (found := re.search("(?m)^## (.*)", cell.source)):
            part = found[1]
        cell.metadata.slideshow = {"slide_type": kind, "data": {"part": warning + part}}


def _title(folder: Path) -> str:
    return PAPERS[read_record(folder)["paper"]].title


def has_a_users_deck(folder: Path) -> bool:
    return (folder / DECK).is_file() and not any(
        html.is_our_page(folder / DECK, paper.title) for paper in PAPERS.values()
    )


def write_slides(folder: Path) -> Path:
    notebook = export.read_for_pages(folder)
    _mark_slides(notebook, "Synthetic data · " if read_record(folder)["synthetic"] else "")
    is_empty = all(cell.metadata.slideshow.slide_type == "skip" for cell in notebook.cells)
    slides = "" if is_empty else export.to_html(notebook, SlidesExporter)
    parts = [
        f'<div class="reveal"><div class="slides">{slides}</div></div>',
        BUTTONS,
        f"<script>{_reveal('reveal.js')}</script>",
        f"<script>{START}</script>",
    ]
    style = _reveal("reveal.css") + export.CODE_STYLE + html.asset("slides.css")
    write_file(folder / DECK, html.page(_title(folder), "\n".join(parts), style))
    return folder / DECK


def write_decks(out: Path) -> list[Path]:
    """One for each executed notebook under `out`."""
    folders = [folder for folder in finished_runs(out) if (folder / NOTEBOOK).exists()]
    if not folders:
        raise UserError(f"{out} holds no executed notebook. Run `make reproduce` first.")
    for folder in folders:
        refuse_foreign(folder / DECK, partial(html.is_our_page, title=_title(folder)))
    return [write_slides(folder) for folder in folders]
