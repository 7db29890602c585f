"""Tables of boxes, given by a corner and a size, by two corners, or by the centre and a size."""

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.class_names import ClassNames
from medeval_utils.loaders.column_names import get_aliases, normalize_name
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import (
    drop_duplicate_rows,
    read_numbers,
    read_seeds,
)

FRAME = 1024  # the side of the image that NIH's boxes and a run's boxes refer to
BOX = ["x", "y", "width", "height"]
FORMATS = {  # by torchvision's names
    "xywh": "top left corner, width and height",
    "xyxy": "top left and bottom right corner",
    "cxcywh": "centre, width and height",
}
BOX_ALIASES = {
    **get_aliases("image", "seed"),
    "class": ("finding label", "finding", "label", "disease"),
    "x": ("bbox [x", "xmin", "left", "x0"),
    "y": ("ymin", "top", "y0"),
    "width": ("w",),
    "height": ("h",),
    "x1": (),
    "y1": (),
    "right": ("xmax", "x2"),
    "bottom": ("ymax", "y2"),
    "cx": ("xc", "x center", "center x", "x centre", "centre x"),
    "cy": ("yc", "y center", "center y", "y centre", "centre y"),
}
TRUE_BOX_ALIASES = BOX_ALIASES | get_aliases("patient")
# Corners come first, because a width and a height beside them are often the image's.
LAYOUTS = [
    (["x", "y", "right", "bottom"], "xyxy"),
    (["x1", "y1", "right", "bottom"], "xyxy"),
    (["x", "y", "x1", "y1"], "xyxy"),
    (BOX, "xywh"),
    (["x1", "y1", "width", "height"], "xywh"),
    (["cx", "cy", "width", "height"], "cxcywh"),
]
MIN_BOXES_FOR_CHECKS = 20  # fewer boxes can look like another format or frame by chance


def find_layout(table: Table) -> tuple[list[str], str]:
    """Return the roles of the four coordinate columns, and the format that their names imply."""
    for roles, box_format in LAYOUTS:
        if all(role in table for role in roles):
            return roles, box_format
    raise UserError(
        f"{table.source} needs the columns x, y, width and height; or xmin, ymin, xmax and ymax; "
        f"or cx, cy, width and height. {table.format_advice('x')}"
    )


def has_generic_layout(table: Table) -> bool:
    """Whether the columns are x, y, width and height, which could hold any format."""
    roles, _ = find_layout(table)
    return roles == BOX and normalize_name(table.get_name("x")) == "x"


def resolve_format(table: Table, box_format: str | None) -> str:
    if box_format not in (None, *FORMATS):
        raise UserError(f"box_format must be one of {format_list(FORMATS)}; got '{box_format}'.")
    roles, implied_format = find_layout(table)
    if box_format not in (None, implied_format) and not has_generic_layout(table):
        raise UserError(
            f"{table.source}: the columns {format_list(map(table.get_name, roles))} imply "
            f"{implied_format}, but the format is given as {box_format}. Omit the option."
        )
    return box_format or implied_format


def _read_coordinate_values(table: Table, roles: list[str], allow_blank: bool) -> np.ndarray:
    values = pd.DataFrame({role: read_numbers(table, role, allow_blank) for role in roles})
    has_any_value = values.notna().any(axis=1)
    for role in roles:
        texts = table.get_column(role).astype(str).str.strip()
        may_be_thousands = texts.str.fullmatch(r"[1-9]\.\d{3}")
        is_integer = texts.str.fullmatch(r"\d+")
        if is_integer.any() and (may_be_thousands | is_integer | values[role].isna()).all():
            problem = "may be a decimal or thousands. Write thousands without a point."
            table.reject_rows(may_be_thousands, role, problem)
        problem = "is blank. Give four numbers, or none for a miss."
        table.reject_rows(values[role].isna() & has_any_value, role, problem)
    return values.to_numpy()


def _look_like_corners(boxes: np.ndarray, frame: float) -> bool:
    """Whether every size exceeds its corner, in many boxes or in boxes that overshoot the frame."""
    unique_boxes = np.unique(boxes[np.isfinite(boxes).all(axis=1)], axis=0)
    corners, sizes = np.hsplit(unique_boxes, 2)
    if not corners.any() or (corners >= sizes).any() or sizes.max() > 1.02 * frame:
        return False
    return len(unique_boxes) >= MIN_BOXES_FOR_CHECKS or (corners + sizes).max() > 1.1 * frame


def convert_to_xywh(boxes: np.ndarray, box_format: str) -> np.ndarray:
    first, second = np.hsplit(boxes, 2)
    sizes = second - first if box_format == "xyxy" else second
    corners = first - sizes / 2 if box_format == "cxcywh" else first
    return np.hstack([corners, sizes])


def read_coordinates(
    table: Table, box_format: str | None = None, frame: float = FRAME, is_predicted: bool = False
) -> pd.DataFrame:
    """Return the columns of `BOX`. A predicted box may be blank, which counts as a miss."""
    roles, _ = find_layout(table)
    resolved_format = resolve_format(table, box_format)
    values = _read_coordinate_values(table, roles, allow_blank=is_predicted)
    if resolved_format == "xywh" and not box_format and _look_like_corners(values, frame):
        advice = "If so, name them xmax and ymax."
        if is_predicted:
            advice = "Give --box-format xyxy if so, and xywh if not."
        raise UserError(f"{table.source}: width and height seem to hold the far corner. {advice}")

    boxes = convert_to_xywh(values, resolved_format)
    for role, sides in zip(roles[2:], boxes.T[2:], strict=True):
        problem = f"makes a side negative, if the boxes give their {FORMATS[resolved_format]}."
        table.reject_rows(sides < 0, role, problem)
    return pd.DataFrame(boxes, table.data.index, BOX)


def read_true_boxes(
    table: Table, ids: pd.DataFrame, classes: ClassNames, frame: float = FRAME
) -> tuple[pd.DataFrame, list[str]]:
    """Return `ids` with `BOX`, `class` and any `seed`, and notes on what was read.

    There is at most one box per `case` in `ids`, class and seed.
    """
    boxes = ids.join(read_coordinates(table, frame=frame))
    boxes["class"] = classes.read_column(table, "class")
    if "seed" in table:
        boxes["seed"] = read_seeds(table)
    key = list(boxes.columns.intersection(["case", "class", "seed"]))
    boxes = drop_duplicate_rows(table, boxes, key, "image").reset_index(drop=True)
    roles, box_format = find_layout(table)
    notes = table.describe(["image", "class", *roles, "patient", "seed"], len(boxes))
    return boxes, [*notes, f"True boxes were read as {FORMATS[box_format]}."]
