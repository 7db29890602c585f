"""Cells as HTML, through nbconvert. Equations become MathML, which needs no script or network."""

import re
from html import escape
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from pygments.formatters.html import HtmlFormatter

from medeval_utils.runs import notebooks
from medeval_utils.runs.folders import NOTEBOOK

CODE_STYLE = HtmlFormatter().get_style_defs(".highlight")
ARGUMENT_TAGS = {"method", "nbval-check-output"}
NEEDS_A_KERNEL = "live"
WIDGET = "application/vnd.jupyter.widget-view+json"


def _mathml(tex: str, display: str) -> str:
    try:
        return convert(tex, display=display)
    except Exception:  # it has many kinds of error, with no common base
        return f"<code>{escape(tex)}</code>"


class _Renderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return f'<div class="math">{_mathml(body, "block")}</div>'

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")


def _markdown(cell: NotebookNode) -> str:
    renderer = _Renderer(escape=False, anchor_link_text="#", attachments=cell.get("attachments"))
    return MarkdownWithMath(renderer).render(cell.source)


def _is_for_the_reader(output: NotebookNode) -> bool:
    """Warnings and progress bars are not."""
    data = output.get("data", {})
    is_bar = WIDGET in data or re.search(r"\d%\|", data.get("text/plain", ""))
    return output.get("name") != "stderr" and not is_bar


def read_for_pages(folder: Path) -> NotebookNode:
    """A run's notebook, less what makes sense only while it runs.

    The metadata `is_open` marks the code that is part of the argument.
    """
    notebook = notebooks.without_tags(notebooks.read(folder / NOTEBOOK), [NEEDS_A_KERNEL])
    for cell in notebooks.code_cells(notebook):
        cell.outputs = list(filter(_is_for_the_reader, cell.outputs))
        cell.metadata.is_open = bool(ARGUMENT_TAGS & notebooks.tags(cell))
    return notebook


def to_html(notebook: NotebookNode, exporter: type[HTMLExporter], **resources: Any) -> str:
    """The cells alone, in the markup of the exporter's own template."""
    converter = exporter(
        template_file=str(Path(__file__).with_name("cells.html.j2")),
        exclude_input_prompt=True,
        exclude_output_prompt=True,
    )
    resources["base"] = f"{exporter().template_name}/base.html.j2"
    converter.register_filter("markdown", _markdown)
    return converter.from_notebook_node(notebook, resources)[0]
