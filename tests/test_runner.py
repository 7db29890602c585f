import json
import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from medeval_utils import score_breast
from medeval_utils.cli import main
from medeval_utils.pages.index import write_index
from medeval_utils.papers import PAPERS
from medeval_utils.runs import folders, headless

PARAMETERS = """
dataset: str = "auto"
preset: str | None = None
output_dir: str | None = None
predictions: str | None = None
resume: bool = False
name: str = "a=b"  # a second = in the line
flag: bool = True
sizes: list[int] | None = None
"""
BODY = """
import json, os, pathlib, sys
from medeval_utils.loaders.ownership import write_file
if os.environ.get("STOP"):
    sys.exit(0)
record = dict(paper="osteosarcoma", synthetic=True, got=[name, flag, sizes])
write_file(pathlib.Path(output_dir, "run.json"), json.dumps(record).encode())
"""


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), new_code_cell(BODY)]
    cells.insert(1, new_code_cell("sizes = sizes or 'trained'", metadata={"tags": ["training"]}))
    kernel = {"kernelspec": {"name": "absent", "display_name": "absent", "language": "python"}}
    nbformat.write(new_notebook(cells=cells, metadata=kernel), tmp_path / "tiny.ipynb")
    monkeypatch.setitem(
        PAPERS, "osteosarcoma", replace(PAPERS["osteosarcoma"], notebook=tmp_path / "tiny.ipynb")
    )
    return lambda text="": main(
        ["reproduce", "osteosarcoma", "--params", text, "--out", str(tmp_path)]
    )


def test_parameters_keep_their_types_and_name_the_folder(reproduce, tmp_path):
    assert reproduce("name=00000013 flag=false sizes=1,2") == 0
    (folder,) = folders.finished_runs(tmp_path)
    assert folder.name.startswith("osteosarcoma__flag=False__name=00000013")
    assert json.loads((folder / "run.json").read_text())["got"] == ["00000013", False, [1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("nmae=x", "Did you mean 'name'"), ("flag=2", "true or false"), ("preset=x", "quick")],
)
def test_mistakes_are_refused_before_starting(reproduce, tmp_path, capsys, text, message):
    assert (
        reproduce(text) == 2
        and message in capsys.readouterr().err
        and not (tmp_path / "phantom").exists()
    )


def test_a_folder_of_format_1_is_still_listed_and_scored(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "phantom" / "breast")
    assert "the combined score reaches the published AUC" in write_index(tmp_path).read_text()
    stored, again = (
        pd.read_csv(folder / "metrics.csv"),
        score_breast(folder),
    )
    assert list(again) == list(stored)
    assert np.allclose(again[["value", "n"]].astype(float), stored[["value", "n"]])


def test_a_failed_run_leaves_the_last_good_one(reproduce, tmp_path, monkeypatch, capsys):
    folder = tmp_path / "phantom" / "osteosarcoma"
    assert reproduce() == 0
    (folder / "notes.txt").write_text("mine")
    monkeypatch.setenv("STOP", "1")
    assert (
        reproduce() == 1
        and (folder / "run.json").exists()
        and (headless.unfinished(folder) / "notebook.ipynb").exists()
    )
    monkeypatch.delenv("STOP")
    assert (
        reproduce("resume=true flag=no") == 2 and "flag was the default" in capsys.readouterr().err
    )
    assert reproduce("resume=true") == 0 and (folder / "notes.txt").read_text() == "mine"


def test_a_rerun_renews_the_deck(reproduce, tmp_path):
    deck = tmp_path / "phantom" / "osteosarcoma" / "slides.html"
    assert reproduce() == 0
    first = deck.stat().st_mtime_ns
    assert reproduce() == 0 and deck.stat().st_mtime_ns > first
    deck.write_text("my own deck")
    assert reproduce() == 0 and main(["slides", "--out", str(tmp_path)]) == 2
    assert deck.read_text() == "my own deck"


def test_a_windows_path_keeps_its_backslashes(reproduce, tmp_path):
    assert reproduce(r'name="C:\new data\#1\t.csv"') == 0 and reproduce(r"name=\\server\x") == 0
    names = {folders.read_record(folder)["got"][0] for folder in folders.finished_runs(tmp_path)}
    assert names == {r"C:\new data\#1\t.csv", r"\\server\x"}


def test_cells_that_need_training_are_left_out_when_predictions_are_given(reproduce, tmp_path):
    assert reproduce() == 0 and reproduce("predictions=p.csv") == 0
    trained, scored = folders.finished_runs(tmp_path)
    assert folders.read_record(trained)["got"][2] == "trained"
    assert folders.read_record(scored)["got"][2] is None
    assert sorted(path.name for path in trained.parent.glob("[!.]*")) == [trained.name, scored.name]


def test_a_damaged_notebook_gets_a_message(reproduce, tmp_path, capsys):
    assert reproduce() == 0
    (tmp_path / "phantom" / "osteosarcoma" / "notebook.ipynb").write_text('{"cells": [')
    assert main(["slides", "--out", str(tmp_path)]) == 2
    assert "notebook.ipynb is damaged" in capsys.readouterr().err
