"""The frame that every page shares."""

from base64 import b64encode
from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from medeval_utils.plots import panels

INDEX_FROM_A_RUN = "../../index.html"
INTERVALS = (
    "Intervals are 95%. They cover the sampling of test cases, and of training runs where there "
    "are several seeds."
)
SYNTHETIC = (
    '<p class="notice">These results come from synthetic phantoms, '
    "and say nothing about real patients.</p>"
)
OPENING = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1"><title>'
)


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def page(title: str, body: str, style: str) -> bytes:
    head = f"{OPENING}{escape(title)}</title><style>{asset('style.css')}{style}</style></head>"
    return f"{head}<body><main>{body}</main></body></html>\n".encode()


def is_our_page(path: Path, title: str) -> bool:
    """Whether a file opens as our pages do, with a title that starts with `title`."""
    opening = OPENING + escape(title)
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(opening)) == opening


def bullets(items: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def wide(content: str) -> str:
    """On a narrow screen, it scrolls by itself."""
    return f'<div class="wide">{content}</div>'


def folded(summary: str, content: str) -> str:
    return f"<details><summary>{escape(summary)}</summary>{content}</details>"


def image(svg: bytes, figure: Figure, description: str = "") -> str:
    """The `svg` of a figure, at its size on a screen. The browser sets its text, in any script."""
    source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    width = round(panels.SCREEN_DPI * figure.get_figwidth())
    alternative = escape(description or figure.get_suptitle())
    return f'<img alt="{alternative}" style="--width: {width}px" src="{source}">'


def table(rows: pd.DataFrame) -> str:
    return wide(rows.to_html(na_rep="", float_format="{:z.3g}".format, border=0))
