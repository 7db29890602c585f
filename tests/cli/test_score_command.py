"""`medeval score`: flags, exit statuses, output formats and the report."""

import hashlib
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import medeval_utils
from medeval_utils.cli import main

TASKS = ["binary", "multiclass", "multilabel", "breast", "osteosarcoma", "chest_xray"]
OUTPUT_FLAGS = {"help", "format", "json", "report", "images"}  # without a function parameter
Y_TRUE = np.arange(40) % 2
Y_SCORE, OTHER_SCORE = 0.25 * Y_TRUE + 0.75 * np.random.default_rng(0).random((2, 40))
TABLE = pd.DataFrame({"image": range(40), "label": Y_TRUE, "score": Y_SCORE})


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_score(capsys):
    """Write each table as `<name>.csv`, run the command, and return its output."""

    def run_command(arguments, status=0, **tables):
        for name, table in tables.items():
            table.to_csv(f"{name}.csv", index=False)
        actual_status = main(["score", *arguments.split()])
        output = capsys.readouterr()
        assert actual_status == status, output.err
        return output

    return run_command


def test_invalid_table_exits_2_and_names_the_row(run_score):
    table = TABLE.assign(score=TABLE.score.mask(TABLE.image == 3))

    output = run_score("binary --seed 1 scores.csv", status=2, scores=table)

    assert "row 5, column score" in output.err
    assert output.out == ""


@pytest.mark.parametrize("task", TASKS)
def test_command_and_function_accept_the_same_options(task, capsys):
    with pytest.raises(SystemExit):
        main(["score", "--help"])
    flags = set(re.findall(r"(?m)^  --([a-z-]+)", capsys.readouterr().out)) - OUTPUT_FLAGS
    values = {"logits": [], "box-format": ["xywh"], "against-box-format": ["xywh"]}
    parameters = inspect.signature(getattr(medeval_utils, f"score_{task}")).parameters

    accepted = {"predictions", "details"}
    for flag in flags:
        assert main(["score", task, "absent.csv", f"--{flag}", *values.get(flag, ["2"])]) == 2
        if f"--{flag} does not apply" not in capsys.readouterr().err:
            accepted.add(flag.replace("-", "_"))

    assert accepted == set(parameters)


def test_flag_of_another_task_is_refused(run_score):
    assert "--task" in run_score("breast scores.csv --task=2", status=2, scores=TABLE).err


def test_notes_name_the_columns_and_the_label_file(run_score):
    truth = pd.DataFrame({"image": list("abb"), "Subject": [1, 2, 2], "site": "east"})
    truth["Finding Labels"] = ["Mass", "No Finding", "No Finding"]
    scores = pd.DataFrame({"File": list("ab"), "prob_Mass": [0.9, 0.2], "prob_Edema": 0.1})
    scores["Set"] = "test"

    notes = run_score("chest_xray scores.csv --truth truth.csv", scores=scores, truth=truth).err

    for name in ("File", "Set", "prob_Mass", "Finding Labels", "Subject"):
        assert f"from {name}" in notes
    assert "not used: prob_Edema" in notes
    assert "not used: site" in notes
    assert "duplicates" in notes
    assert "medeval audit" in notes
    assert hashlib.sha256(Path("truth.csv").read_bytes()).hexdigest() in notes


def test_columns_and_selection_flags(run_score):
    first = TABLE.assign(model="cnn", experiment="inner")
    table = pd.concat([first, first.assign(model="vit"), first.assign(experiment="outer")])
    table = table.rename(columns={"label": "Y", "score": "p_1"})
    flags = "--columns label=Y,score=p_1 --experiment inner --model cnn --metric auc"

    output = run_score(f"binary scores.csv {flags} --threshold 0.5 --json", scores=table)
    (row,) = json.loads(output.out)

    assert (row["experiment"], row["model"]) == ("inner", "cnn")
    assert row["value"] == pytest.approx(roc_auc_score(Y_TRUE, Y_SCORE))


@pytest.mark.parametrize("style", ["text", "markdown", "latex"])
def test_by_prints_each_subgroup(run_score, style):
    table = TABLE.assign(site=["east"] * 20 + ["west"] * 20)

    output = run_score(f"binary scores.csv --by site --format {style}", scores=table)
    (line,) = (line for line in output.out.splitlines() if "site=west" in line)

    assert f"{roc_auc_score(Y_TRUE[20:], Y_SCORE[20:]):.3f}" in line


def test_true_box_frame_flag(run_score):
    boxes = pd.DataFrame([dict(image="a", label="cyst", x=50, y=60, width=20, height=30)])
    command = "multilabel --boxes boxes.csv --true-boxes boxes.csv --box-frame 640 --json"

    assert "--true-box-frame" in run_score(command, status=2, boxes=boxes).err
    rows = json.loads(run_score(f"{command} --true-box-frame 640").out)

    assert {row["value"] for row in rows} == {1}


def test_small_p_value_is_printed_as_a_bound(run_score):
    first = TABLE.assign(score=Y_SCORE + Y_TRUE)
    second = TABLE.assign(score=OTHER_SCORE - 0.5 * Y_TRUE)
    output = run_score("binary first.csv --against second.csv", first=first, second=second)
    assert "<0.001" in output.out


@pytest.mark.parametrize(
    ("task", "table"),
    [
        ("binary --threshold=0.5", TABLE),
        ("multiclass", TABLE[["image", "label"]].assign(prob_0=1 - Y_SCORE, prob_1=Y_SCORE)),
        ("multilabel --threshold=0.5", TABLE[["image"]].assign(cat=Y_TRUE, cat_pred=Y_SCORE)),
    ],
)
def test_each_task_prints_markdown_and_writes_a_report(run_score, task, table):
    seeded = pd.concat([table.assign(seed=1), table.assign(seed=2)])
    flags = "--format=markdown --report=report --resamples=100"

    output = run_score(f"{task} scores.csv {flags}", scores=seeded)

    assert "2 seeds" in output.out
    assert "seed=2" in Path("report/report.html").read_text()


def test_report_escapes_model_names_and_does_not_import_torch():
    name = "=<script>"
    TABLE.assign(model=name).to_csv("scores.csv", index=False)
    code = """
import sys
from medeval_utils.cli import main
assert main(["score", "binary", "scores.csv", "--json", "--report", "."]) == 0
assert "torch" not in sys.modules
"""

    output = subprocess.check_output([sys.executable, "-c", code])
    page = Path("report.html").read_text()

    assert json.loads(output)[0]["model"] == name
    assert f"'{name}" in Path("metrics.csv").read_text()
    assert "<script>" not in page
    assert "medeval audit" in page
    assert "data:image/svg" in page
    assert "=&lt;script&gt;" in Path("figures/1_roc.svg").read_text()
