"""A user's table of training images, or of new images to predict on."""

import pandas as pd
import pytest
from PIL import Image

from medeval_utils.loaders import nih, nih_boxes, osteosarcoma, pairs

IMAGE_NAMES = ["a.png", "b.png"]


@pytest.fixture
def write_table(tmp_path):
    for name in IMAGE_NAMES:
        Image.radial_gradient("L").save(tmp_path / name)

    def write_columns(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return write_columns


@pytest.fixture(params=["nih", "osteosarcoma", "pairs"])
def load_new(request, write_table):
    """Load two new images with further columns, by one data set's loader."""

    def load_with_columns(**columns):
        if request.param == "pairs":
            path = write_table(lesion=["a", "b"], ultrasound=IMAGE_NAMES, **columns)
            return pairs.load_new(path, "ultrasound")
        loader = {"nih": nih, "osteosarcoma": osteosarcoma}[request.param]
        return loader.load_new(write_table(image=IMAGE_NAMES, **columns))

    return load_with_columns


def test_tile_table_reports_unused_columns_and_duplicates(write_table, capsys):
    path = write_table(image=["a.png"] * 2, label="NT", patient=1, set="train")

    assert len(osteosarcoma.load_table(path)) == 1

    output = capsys.readouterr().out
    assert "not used: set" in output
    assert "duplicates" in output


def test_box_table_reports_boxes_on_unlisted_images(write_table, capsys):
    cases = nih.load_table(write_table(image=["a.png"], patient=1, label="Mass"))
    path = write_table(image=["other.png"], label="Mass", x=1, y=1, w=9, h=9)

    nih_boxes.load_table(path, cases)

    assert "1 boxes" in capsys.readouterr().out


def test_unknown_columns_are_passed_on_as_text(load_new):
    cases = load_new(scanner=["007", "NA"], site=["east", ""])
    assert list(cases.scanner) == ["007", "NA"]
    assert list(cases.site) == ["east", ""]


@pytest.mark.parametrize("name", ["model", "Seed", "experiment", "score", "prediction", "prob_x"])
def test_reserved_names_get_a_prefix(load_new, name):
    cases = load_new(**{name: ["1", "2"]})
    assert name not in cases
    assert list(cases[f"input_{name}"]) == ["1", "2"]


def test_tile_column_named_after_a_class_gets_a_prefix(write_table):
    cases = osteosarcoma.load_new(write_table(image=IMAGE_NAMES, VT=["0.2", "0.9"]))
    assert "VT" not in cases
    assert list(cases.input_VT) == ["0.2", "0.9"]


@pytest.mark.parametrize("loader", [nih, osteosarcoma])
def test_unknown_columns_stay_aligned_after_duplicates_are_dropped(write_table, loader):
    path = write_table(image=["a.png", "a.png", "b.png"], site=["east", "east", "west"])
    cases = loader.load_new(path)
    assert cases.set_index("image").site.to_dict() == {"a.png": "east", "b.png": "west"}


def test_only_columns_with_one_value_per_lesion_are_passed_on(write_table):
    path = write_table(lesion="a", ultrasound=IMAGE_NAMES, site="east", plane=["axial", "radial"])

    cases = pairs.load_new(path, "ultrasound")

    assert list(cases.site) == ["east", "east"]
    assert "plane" not in cases


def test_long_label_list_is_not_taken_for_header(tmp_path):
    findings = "Atelectasis|Effusion|Infiltration|Mass|Nodule"
    (tmp_path / "cases.csv").write_text(f"image,label\na.png,Mass\nb.png,{findings}\n")
    assert nih.load_new(tmp_path / "cases.csv").true_findings.tolist() == ["Mass", findings]
