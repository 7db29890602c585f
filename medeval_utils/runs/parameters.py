"""A notebook's parameters, read from its source so that a mistake is caught before it runs."""

import ast
import math
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from medeval_utils.errors import UserError
from medeval_utils.runs import notebooks

SHARED = ("dataset", "data_dir", "preset", "seed", "device", "resume", "workers")
"""These may be set for all papers at once."""

PATHS = ("data_dir", "predictions", "boxes", "true_boxes", "box_images", "truth")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
KIND_IN_WORDS = {"int": "a whole number", "float": "a number", "bool": "true or false"}


class Parameter(NamedTuple):
    kind: str  # the annotation, such as "int | None"
    default: Any


def _declaration(line: ast.stmt) -> tuple[str, Parameter]:
    if not isinstance(line, ast.AnnAssign) or line.value is None:
        raise ValueError(line)
    default = ast.literal_eval(line.value)
    # papermill parses `Optional[int]`, but not `int | None`.
    annotation = re.sub(r"^Optional\[(.*)\]$", r"\1 | None", ast.unparse(line.annotation))
    return ast.unparse(line.target), Parameter(annotation, default)


def declared(notebook: Path) -> dict[str, Parameter]:
    """The cell tagged `parameters`, which holds only lines like `name: type = constant`."""
    cells = notebooks.code_cells(notebooks.read(notebook))
    source = "\n".join(cell.source for cell in cells if "parameters" in notebooks.tags(cell))
    found = {}
    for line in ast.parse(source).body:
        try:
            name, parameter = _declaration(line)
        except ValueError:
            raise UserError(
                f"{notebook.name}: `{ast.unparse(line)}` cannot be a parameter. "
                "Write it as `name: type = constant`, and derive values in the next cell."
            ) from None
        found[name] = parameter
    return found


def _as_kind(kind: str, text: str) -> Any:
    if kind.startswith("list["):
        item_kind = kind.removeprefix("list[").removesuffix("]")
        return [_as_kind(item_kind, item.strip(" '\"")) for item in text.strip("[]").split(",")]
    if kind == "bool":
        return BOOLEANS[text.casefold()]
    if kind == "float" and not math.isfinite(float(text)):
        raise ValueError(text)
    return {"int": int, "float": float, "str": str}[kind](text)


def convert(name: str, text: str, known: dict[str, Parameter]) -> Any:
    """A value typed on the command line, as its parameter's type. Lists are split at commas."""
    if name not in known:
        close = get_close_matches(name, known, n=1)
        remedy = f"Did you mean '{close[0]}'?" if close else f"Choose from {', '.join(known)}."
        raise UserError(f"Unknown parameter '{name}'. {remedy}")
    is_optional = known[name].kind.endswith(" | None")
    if is_optional and text.casefold() in ("none", "null", ""):
        return None
    kind = known[name].kind.removesuffix(" | None")
    try:
        return _as_kind(kind, text)
    except KeyError, ValueError:
        wanted = KIND_IN_WORDS.get(kind, kind)
        raise UserError(f"Parameter {name} must be {wanted}, not '{text}'.") from None
