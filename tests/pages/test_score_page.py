"""The worst errors, images and figures of `medeval score --report`."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from PIL import Image

from medeval_utils.cli import main

BINARY = pd.DataFrame(
    {
        "image": ["Scan A.png", "b.png", "<i>c.png", "d.png", "e.png", "f.png"],
        "label": [1, 1, 0, 0, 0, 1],
        "score": [0.1, 0.95, 0.9, 0.3, 0.05, 0.97],
    }
)


@pytest.fixture
def write_report(tmp_path):
    def write(task, table, *arguments):
        table.to_csv(tmp_path / "mine.csv", index=False)
        command = ["score", task, str(tmp_path / "mine.csv"), "--resamples=100", *arguments]
        assert main([*command, f"--report={tmp_path / 'report'}"]) == 0
        return BeautifulSoup((tmp_path / "report/report.html").read_text(), "html.parser")

    return write


def read_error_rows(details):
    return [[value.text for value in row.find_all("td")] for row in details.find_all("tr")[1:]]


def test_binary_errors_are_ordered_by_misranked_fraction(write_report):
    rows = read_error_rows(write_report("binary", BINARY).details)
    assert [(row[0], row[-1]) for row in rows] == [
        ("Scan A.png", "0.667"),
        ("<i>c.png", "0.333"),
        ("d.png", "0.333"),
    ]


def test_multiclass_errors_start_with_most_confident(write_report):
    table = pd.DataFrame({"image": list("abc"), "label": ["cat", "cat", "dog"]})
    table = table.assign(cat=[0.4, 0.8, 0.9], dog=[0.6, 0.2, 0.1])
    rows = read_error_rows(write_report("multiclass", table).details)
    assert rows == [["c", "dog", "cat", "0.9"], ["a", "cat", "dog", "0.6"]]


def test_each_model_has_its_own_errors(write_report):
    table = pd.concat(
        [BINARY.assign(model="weak"), BINARY.assign(model="ideal", score=BINARY.label)]
    )
    weak, ideal = write_report("binary", table).find_all("details")
    assert (weak.summary.text, len(read_error_rows(weak))) == ("weak", 3)
    assert (ideal.summary.text, read_error_rows(ideal)) == ("ideal", [])


def test_box_errors_are_lowest_ious(write_report, tmp_path):
    true_boxes = pd.DataFrame({"image": list("abc"), "class": "cat", "x": 0, "y": 0})
    true_boxes = true_boxes.assign(width=10, height=10)
    true_boxes.to_csv(tmp_path / "true.csv")
    true_boxes.assign(x=[0, 5, 50]).to_csv(tmp_path / "boxes.csv")
    table = pd.DataFrame({"image": list("abc"), "cat": [1, 1, 0], "cat_pred": [0.9, 0.8, 0.1]})
    arguments = [f"--boxes={tmp_path / 'boxes.csv'}", f"--true-boxes={tmp_path / 'true.csv'}"]
    details = write_report("multilabel", table, *arguments).find_all("details")[-1]
    assert read_error_rows(details) == [["c", "cat", "0.0"], ["b", "cat", "0.333"]]


def test_images_match_by_id_and_unreadable_ones_are_marked(write_report, tmp_path):
    directory = tmp_path / "images" / "nested"
    directory.mkdir(parents=True)
    Image.new("L", (20, 20), 200).save(directory / "scan a.jpg")
    (directory / "d.png").write_text("not an image")
    page = write_report("binary", BINARY, f"--images={tmp_path / 'images'}")
    matched, missing, unreadable = page.details.find_all("figure")
    content = base64.b64decode(matched.img["src"].partition(",")[2])
    assert np.asarray(Image.open(io.BytesIO(content))).mean() == pytest.approx(200, abs=2)
    assert missing.img is None and unreadable.img is None
    assert missing.b.text == "<i>c.png"


def test_images_need_report(tmp_path, capsys):
    assert main(["score", "binary", "mine.csv", f"--images={tmp_path}"]) == 2
    assert "--report" in capsys.readouterr().err


def test_leak_precedes_results_and_other_notes_follow(write_report):
    table = BINARY.assign(patient=[1, 2, 3, 1, 4, 5], split=["train"] * 3 + ["test"] * 3)
    text = write_report("binary", table).main.text
    assert text.index("LEAK") < text.index("Metrics") < text.index("SHA-256")


def test_draw_count_is_independent_of_model_count(write_report, monkeypatch):
    """Each draw renders every panel, so a draw per model makes time and memory quadratic."""
    draws = []
    draw = Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda *arguments: draws.append(draw(*arguments)))
    counts = []
    for model_count in (2, 6):
        draws.clear()
        write_report("binary", pd.concat(BINARY.assign(model=i) for i in range(model_count)))
        counts.append(len(draws))
    assert 0 < counts[0] == counts[1]


def test_confusion_title_names_threshold_of_zero(write_report):
    page = write_report("binary", BINARY.assign(score=BINARY.score - 0.5), "--threshold=0")
    assert page.find("img", alt="Confusion matrices, at a threshold of 0")
