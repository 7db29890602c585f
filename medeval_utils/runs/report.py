"""What a notebook shows its reader: sentences, tables, figures and explorers."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape

import ipywidgets
import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from medeval_utils.loaders.progress import is_headless
from medeval_utils.plots import panels
from medeval_utils.plots.claims import claims_html
from medeval_utils.plots.tables import as_html

FINDINGS = "findings"


def findings_here() -> None:
    """Reserve the place for the findings, which a headless run fills.

    A live kernel cannot reach this place once the page has been reloaded, so the findings of an
    earlier pass would stay there. It shows them under the last cell alone.
    """
    panels.use_style()  # for the figures that come before the run
    placeholder = "<p><em>The findings appear under the last cell, once it has run.</em></p>"
    display(HTML(placeholder), display_id=FINDINGS)


def _still_until_live(png: bytes, name: str, width: int) -> HTML:
    """A saved notebook keeps a widget's place but not the widget, so a still takes that place."""
    still = f"still-{name}"
    area = f".jp-OutputArea:has(.{still})"
    is_live = f":has(.explore-{name})"
    hidden = f'{area}{is_live} .{still}, {area}:not({is_live}) [data-mime-type*="widget-view"]'
    source = f"data:image/png;base64,{b64encode(png).decode()}"
    picture = f'<img class="{still}" alt="{name}" width="{width}" src="{source}">'
    return HTML(f"<style>{hidden} {{ display: none }}</style>{picture}")


def _explorer(
    render: Callable[[], Figure], first: Image, controls: dict[str, ipywidgets.Widget]
) -> ipywidgets.VBox:
    picture = ipywidgets.Image(value=first.data, width=first.width)

    def redraw(_: object) -> None:
        picture.value = panels.png(render())

    for name, control in controls.items():
        control.description = control.description or name.replace("_", " ")
        control.style.description_width = "initial"
        control.observe(redraw, "value")
    row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
    return ipywidgets.VBox([row, picture])


class Report:
    """Text is escaped. With `synthetic`, every table and figure says so."""

    def __init__(self, synthetic: bool, keeps_figures: bool = False) -> None:
        self.synthetic = synthetic
        self._keeps_figures = keeps_figures
        self.figures: dict[str, bytes] = {}  # by the file's name
        panels.use_style()

    def say(self, *paragraphs: object) -> None:
        """Each argument as a paragraph."""
        texts = [escape(str(paragraph)).replace("\n", "<br>") for paragraph in paragraphs]
        if texts:
            display(HTML("".join(f"<p>{text}</p>" for text in texts)))

    def _captioned(self, table: str, caption: str, folded: bool) -> None:
        caption = escape(caption)
        if self.synthetic:
            caption += " (synthetic data)"
        if folded:
            display(HTML(f"<details><summary>{caption}</summary>{table}</details>"))
        else:
            display(HTML(table.replace("<thead>", f"<caption>{caption}</caption><thead>", 1)))

    def table(self, table: pd.DataFrame, caption: str, folded: bool = False) -> None:
        """A table under its caption. If `folded`, it opens on a click."""
        self._captioned(as_html(table), caption, folded)

    def claims(self, claims: pd.DataFrame, caption: str, folded: bool = False) -> None:
        """Rows of `claims_table`, if there are any."""
        if len(claims):
            self._captioned(claims_html(claims), caption, folded)

    def _marked(self, figure: Figure) -> Figure:
        if self.synthetic:
            panels.mark_synthetic(figure)
        return figure

    def _kept(self, figure: Figure, name: str) -> Image:
        image = panels.shown(figure)
        if self._keeps_figures:
            self.figures[f"{name}.png"] = image.data
            self.figures[f"{name}.svg"] = panels.svg(figure)
        return image

    def show(self, figure: Figure | None, name: str) -> None:
        """Display a figure, and keep it. None stands for one that these data cannot give."""
        if figure is not None:
            display(self._kept(self._marked(figure), name))

    def explore(
        self, draw: Callable[..., Figure], name: str, **controls: ipywidgets.Widget
    ) -> None:
        """Redraw `draw(**values)` as the widgets move. With no kernel, the first figure stands."""

        def render() -> Figure:
            values = {argument: control.value for argument, control in controls.items()}
            return self._marked(draw(**values))

        first = self._kept(render(), name)
        if is_headless():
            display(first)
            return
        widget = _explorer(render, first, controls)
        widget.add_class(f"explore-{name}")
        display(widget._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        display(_still_until_live(first.data, name, first.width))

    def findings(self, description: str, findings: Iterable[str]) -> None:
        items = "".join(f"<li>{escape(finding)}</li>" for finding in findings)
        summary = HTML(f"<p>{escape(description)}</p><ul>{items}</ul>")
        display(summary)
        if is_headless():
            display(summary, display_id=FINDINGS, update=True)
