"""Scoring boxes: formats, frames, and which boxes count."""

import numpy as np
import pandas as pd
import pytest
import torch
from torchvision.ops import box_convert

from medeval_utils import UserError, score_chest_xray, score_multilabel
from medeval_utils.scoring.rows import select_rows

XYWH = ["x", "y", "width", "height"]
XYXY = ["xmin", "ymin", "xmax", "ymax"]
COORDINATES = np.random.default_rng(0).uniform([0, 0, 40, 40], [800, 800, 200, 200], (30, 4))


def make_boxes(box_format="xywh", columns=XYWH, frame=1024, class_name="Mass"):
    values = box_convert(torch.tensor(COORDINATES), "xywh", box_format).numpy() * frame / 1024
    return pd.DataFrame(values, columns=columns).assign(image=range(30), label=class_name)


def get_pooled_values(metrics, **filters):
    """Return the distinct fractions of boxes found, over all IoU thresholds."""
    return set(select_rows(metrics, "all", **filters).value)


@pytest.mark.parametrize(
    ("box_format", "columns"),
    [
        ("xyxy", XYWH),
        ("cxcywh", XYWH),
        ("xyxy", XYXY),
        ("xyxy", ["x1", "y1", "x2", "y2"]),
        ("xyxy", ["x0", "y0", "x1", "y1"]),
        ("xywh", ["x1", "y1", "w", "h"]),
        ("cxcywh", ["x_center", "y_center", "w", "h"]),
    ],
)
@pytest.mark.parametrize(
    ("score", "class_name"), [(score_chest_xray, "Mass"), (score_multilabel, "cyst")]
)
def test_formats_match_torchvision(score, class_name, box_format, columns):
    metrics = score(
        boxes=make_boxes(box_format, columns, class_name=class_name),
        true_boxes=make_boxes(class_name=class_name),
        box_format=box_format if columns == XYWH else None,
        box_frame=1024,
    )
    assert get_pooled_values(metrics) == {1}


def test_corner_columns_take_precedence_over_the_image_size():
    true_boxes = make_boxes("xyxy", XYXY).assign(width=1024, height=1024)
    assert get_pooled_values(score_chest_xray(boxes=make_boxes(), true_boxes=true_boxes)) == {1}


def test_box_format_must_agree_with_the_column_names():
    corners = make_boxes("xyxy", XYXY)
    with pytest.raises(UserError, match="xyxy"):
        score_chest_xray(boxes=corners, true_boxes=corners, box_format="cxcywh")


@pytest.mark.parametrize(("frame", "box_frame"), [(1024, 1024), (512, None)])
def test_corners_in_the_size_columns_are_refused(frame, box_frame):
    boxes = make_boxes("xyxy", frame=frame)
    with pytest.raises(UserError, match="--box-format xyxy"):
        score_chest_xray(boxes=boxes, true_boxes=make_boxes(), box_frame=box_frame)


@pytest.mark.parametrize("box_count", [3, 30])
@pytest.mark.parametrize("names", [("sizes", "corners"), ("corners", "sizes"), ("corners",) * 2])
def test_refusal_names_the_file_with_corners(tmp_path, names, box_count):
    sizes = pd.DataFrame({"image": range(box_count), "class": "Mass", "x": 600, "y": 500})
    sizes.assign(width=150, height=200).to_csv(tmp_path / "sizes.csv")
    sizes.assign(width=750, height=700).to_csv(tmp_path / "corners.csv")
    boxes, true_boxes = (tmp_path / f"{name}.csv" for name in names)

    with pytest.raises(UserError, match="corners.csv: "):
        score_chest_xray(boxes=boxes, true_boxes=true_boxes)


def test_true_boxes_that_seem_to_share_box_format_are_refused():
    centres = make_boxes("cxcywh")
    with pytest.raises(UserError, match="true boxes.*cxcywh"):
        score_chest_xray(boxes=centres, true_boxes=centres, box_format="cxcywh", box_frame=1024)


def test_point_that_may_separate_thousands_is_refused():
    boxes = make_boxes()[:2].assign(x=["1.000", "512"], y=0, width=9, height=9)
    with pytest.raises(UserError, match="thousands"):
        score_chest_xray(boxes=boxes, true_boxes=boxes)


@pytest.mark.parametrize("score", [score_chest_xray, score_multilabel])
@pytest.mark.parametrize("box_count", [8, 30])
@pytest.mark.parametrize("frame", [512, 640, 2048])
def test_box_frame_needs_true_box_frame(score, frame, box_count):
    boxes = make_boxes(frame=frame)[:box_count]

    with pytest.raises(UserError, match="--true-box-frame"):
        score(boxes=boxes, true_boxes=boxes, box_frame=frame)
    with_both = score(boxes=boxes, true_boxes=boxes, box_frame=frame, true_box_frame=frame)
    with_neither = score(boxes=boxes, true_boxes=boxes)

    assert get_pooled_values(with_both) == get_pooled_values(with_neither) == {1}


@pytest.mark.parametrize(("frame", "true_frame"), [(512, 1024), (224, 640), (1, 3000), (640, 1)])
def test_boxes_are_scaled_to_the_true_frame(frame, true_frame):
    metrics = score_multilabel(
        boxes=make_boxes(frame=frame),
        true_boxes=make_boxes(frame=true_frame),
        box_frame=frame,
        true_box_frame=true_frame,
    )
    assert get_pooled_values(metrics) == {1}


def test_box_frame_1024_alone_means_the_same_pixels():
    boxes = make_boxes(frame=640)
    assert get_pooled_values(score_multilabel(boxes=boxes, true_boxes=boxes, box_frame=1024)) == {1}


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (512, {}),
        (640, {}),
        (768, {}),
        (1, {}),
        (1024, {"box_frame": 224, "true_box_frame": 1024}),
        (1024, {"true_box_frame": 640}),
    ],
)
def test_boxes_in_an_undeclared_frame_are_refused(frame, options):
    with pytest.raises(UserError, match="--box-frame"):
        score_chest_xray(boxes=make_boxes(frame=frame), true_boxes=make_boxes(), **options)


@pytest.mark.parametrize("frame", [0, -1, np.nan])
def test_frame_must_be_positive(frame):
    boxes = make_boxes()
    with pytest.raises(UserError, match="frame"):
        score_multilabel(boxes=boxes, true_boxes=boxes, box_frame=1024, true_box_frame=frame)


def test_box_files_may_have_different_frames():
    metrics = score_chest_xray(
        boxes=make_boxes(frame=256),
        box_frame=256,
        against_boxes=make_boxes(),
        against_box_frame=1024,
        true_boxes=make_boxes(frame=640),
        true_box_frame=640,
        metric="all",
    )
    assert get_pooled_values(metrics) == {1}
    assert get_pooled_values(metrics, against=...) == {0}


def test_only_the_top_scoring_box_counts_and_a_missing_box_is_a_miss():
    true_boxes = pd.DataFrame({"image": list("abc"), "class": "Infiltrate", "x": 0, "y": 0})
    true_boxes = true_boxes.assign(width=100, height=100)
    boxes = true_boxes.iloc[[0, 0, 1]].assign(x=[0, 400, 0], score=[0.1, 0.9, 0.5])

    rows = select_rows(score_chest_xray(boxes=boxes, true_boxes=true_boxes), "all")

    assert set(rows.value) == {1 / 3}
    assert set(rows.n) == {3}


def test_box_images_may_have_a_header_and_row_numbers(tmp_path):
    path = tmp_path / "list.csv"
    pd.DataFrame({"image": range(5, 30)}).to_csv(path)

    metrics = score_chest_xray(boxes=make_boxes()[5:], true_boxes=make_boxes(), box_images=path)

    assert get_pooled_values(metrics) == {1}
    assert set(select_rows(metrics, "all").n) == {25}


def test_box_images_without_a_true_box_are_refused(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("11,12")
    with pytest.raises(UserError, match="--box-images.*11,12"):
        score_chest_xray(boxes=make_boxes(), true_boxes=make_boxes(), box_images=path)


def test_seeds_with_disjoint_images_need_seeds_in_the_true_boxes():
    boxes = make_boxes().assign(seed=np.arange(30) // 10)

    rows = select_rows(score_chest_xray(boxes=boxes[1:], true_boxes=boxes), "all")

    assert np.allclose(rows.value, 29 / 30)
    assert set(rows.n) == {30}
    with pytest.raises(UserError, match="column seed"):
        score_chest_xray(boxes=boxes, true_boxes=make_boxes())
