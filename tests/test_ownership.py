"""No file is replaced or deleted unless we can show that we wrote it."""

import errno
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from torch import nn

from medeval_utils import UserError
from medeval_utils.cli import main
from medeval_utils.loaders import ownership
from medeval_utils.pages.index import write_index
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs import folders
from medeval_utils.runs.notebook_run import Run

FORMAT_1 = Path(__file__).with_name("format_1")
SCORES = "lesion,label,score\na,0,0.1\nb,1,0.7\n"


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def kept(folder):
    return {
        name.split("/", 1)[1]: content
        for name, content in contents(folder).items()
        if name.startswith("kept-")
    }


def run_in_jupyter(folder, value=1, paper="breast", **options):
    run = Run(paper, "phantom", output_dir=str(folder), **options)
    run.report.figures["roc.png"] = bytes([value])
    if run.trains:
        run.keep_weights("model", nn.Linear(1, 1))
    run.finish(
        [], metrics=pd.DataFrame({"value": [value]}), predictions=pd.DataFrame({"score": [value]})
    )


def report(tmp_path, folder, name="p.csv"):
    (tmp_path / name).write_text(SCORES)
    return main(["score", "breast", str(tmp_path / name), "--report", str(folder)])


@pytest.mark.parametrize("name", ["metrics.csv", "report.html"])
def test_a_report_leaves_a_users_file_alone(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert report(tmp_path, tmp_path) == 2
    assert name in capsys.readouterr().err
    assert contents(tmp_path) == {name: b"mine", "p.csv": SCORES.encode()}


def test_a_report_never_replaces_its_input(tmp_path):
    assert report(tmp_path, tmp_path) == 0
    assert report(tmp_path, tmp_path, "metrics.csv") == 2
    assert (tmp_path / "metrics.csv").read_text() == SCORES


def test_a_report_replaces_its_own_files_and_keeps_edited_ones(tmp_path):
    folder = tmp_path / "report"
    assert report(tmp_path, folder) == report(tmp_path, folder) == 0
    assert not kept(folder)
    edited = (folder / "metrics.csv").read_bytes() + b"my remark\n"
    (folder / "metrics.csv").write_bytes(edited)
    assert report(tmp_path, folder) == 0
    assert kept(folder) == {"metrics.csv": edited}


def test_a_report_without_a_ledger_is_kept_and_renewed(tmp_path):
    folder = tmp_path / "report"
    report(tmp_path, folder)
    (folder / ownership.LEDGER).unlink()
    before = contents(folder)
    assert report(tmp_path, folder) == 0
    assert kept(folder) == before


@pytest.mark.parametrize("earlier", [False, True])
def test_a_full_disk_leaves_no_part_of_a_report(tmp_path, monkeypatch, capsys, earlier):
    folder = tmp_path / "report"
    if earlier:
        report(tmp_path, folder, "earlier.csv")
    before = contents(folder)
    write_bytes = Path.write_bytes

    def small_disk(path, content):
        write_bytes(path, content[:2000])
        if len(content) > 2000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", small_disk)
    assert report(tmp_path, folder) == 2
    assert "No space left" in capsys.readouterr().err
    assert contents(folder) == before and folder.exists() == earlier


def test_a_users_index_stops_a_run_before_it_starts(tmp_path, capsys):
    (tmp_path / "index.html").write_text("my site")
    assert main(["reproduce", "breast", "--out", str(tmp_path)]) == 2
    assert "index.html" in capsys.readouterr().err
    assert contents(tmp_path) == {"index.html": b"my site"}


def test_a_rerun_keeps_what_was_added_in_place_and_what_was_edited_aside(tmp_path):
    folder = tmp_path / "run"
    run_in_jupyter(folder)
    added = {
        "figures/thesis.png": b"a",
        "weights/best.safetensors": b"b",
        "figures/mine/x.svg": b"c",
        "notes": b"d",
    }
    for name, content in (added | {"metrics.csv": b"edited"}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    run_in_jupyter(folder, 2)
    assert added.items() <= contents(folder).items()
    assert kept(folder) == {"metrics.csv": b"edited"}
    assert (folder / "figures/roc.png").read_bytes() == bytes([2])
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_linked_folder_is_not_emptied(tmp_path):
    folder = tmp_path / "run"
    run_in_jupyter(folder)
    (folder / "weights").rename(tmp_path / "large disk")
    (folder / "weights").symlink_to(tmp_path / "large disk")
    (tmp_path / "large disk" / "mine").write_bytes(b"mine")
    run_in_jupyter(folder, 2)
    assert set(contents(tmp_path / "large disk")) == {"mine", "model.safetensors"}


def test_a_folder_of_format_1_loses_nothing(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    (folder / "figures").mkdir()
    (folder / "figures/thesis.png").write_bytes(b"mine")
    run_in_jupyter(folder)
    assert kept(folder) == contents(FORMAT_1)
    assert (folder / "figures/thesis.png").read_bytes() == b"mine"
    assert not (folder / "claims.csv").exists()  # it would pass for the new run's


@pytest.mark.parametrize("record", ['{"status": "COMPLETED"}', '{"paper": "bre', "[]", ""])
def test_another_programs_folder_is_refused(tmp_path, record):
    (tmp_path / "run.json").write_text(record)
    (tmp_path / "metrics.csv").write_text("theirs")
    with pytest.raises(UserError, match="run.json is damaged"):
        run_in_jupyter(tmp_path)
    assert contents(tmp_path) == {"run.json": record.encode(), "metrics.csv": b"theirs"}


def test_another_papers_run_is_refused(tmp_path):
    run_in_jupyter(tmp_path / "run")
    with pytest.raises(UserError, match="holds a run of breast"):
        run_in_jupyter(tmp_path / "run", paper="osteosarcoma")


@pytest.mark.parametrize("as_truth", [False, True])
@pytest.mark.parametrize("with_ledger", [False, True])
def test_a_run_is_not_rescored_in_place(tmp_path, as_truth, with_ledger):
    folder = tmp_path / "run"
    run_in_jupyter(folder) if with_ledger else shutil.copytree(FORMAT_1, folder)
    before = contents(folder)
    inside = str(folder / "predictions.csv")
    with pytest.raises(UserError, match="is an input"):
        run_in_jupyter(
            folder, predictions="p.csv" if as_truth else inside, other_inputs=[inside] * as_truth
        )
    assert contents(folder) == before


def test_weights_outlive_a_run_that_writes_none(tmp_path):
    folder = tmp_path / "run"
    run_in_jupyter(folder)
    weights = (folder / "weights/model.safetensors").read_bytes()
    run_in_jupyter(folder, predictions="elsewhere.csv")
    assert kept(folder) == {"weights/model.safetensors": weights}


def test_a_fresh_start_discards_only_our_checkpoints(tmp_path):
    folder = tmp_path / "run"
    checkpoints = folder / "checkpoints"
    ownership.write_file(checkpoints / "model.safetensors", b"ours")
    shutil.copy(checkpoints / "model.safetensors", checkpoints / "rescued.safetensors")
    run_in_jupyter(folder)
    assert contents(checkpoints) == {"rescued.safetensors": b"ours"}


@pytest.mark.parametrize("moves", range(7))
def test_a_kill_while_writing_loses_nothing_and_leaves_no_mixed_run(tmp_path, monkeypatch, moves):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    (folder / "notes").write_bytes(b"mine")
    before = contents(folder)
    new = {name: content + b"\n" for name, content in contents(FORMAT_1).items()}
    move, done = os.replace, []

    def until_killed(source, target):
        if len(done) == moves:
            raise KeyboardInterrupt
        done.append(move(source, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", until_killed)
        patch.setattr(os, "replace", until_killed)
        folders.write_results(folder, new)
    assert before.items() <= (contents(folder) | kept(folder)).items()
    assert (folder / "run.json").exists() == (moves == 0)
    folders.check_usable(folder, "breast", [])


@pytest.mark.parametrize("record", ["{", json.dumps({"paper": "breast", "synthetic": True})])
def test_a_damaged_record_is_named_and_other_runs_are_still_listed(tmp_path, capsys, record):
    shutil.copytree(FORMAT_1, tmp_path / "phantom/breast")
    damaged = shutil.copytree(FORMAT_1, tmp_path / "phantom/breast__seed=1")
    (damaged / "run.json").write_text(record)
    assert "reaches the published AUC" in write_index(tmp_path).read_text()
    message = capsys.readouterr().err
    assert "seed=1" in message and "damaged" in message


def test_damaged_phantoms_are_drawn_again(tmp_path, monkeypatch):
    monkeypatch.setenv("MEDEVAL_CACHE", str(tmp_path))
    folder = phantom_folder("osteosarcoma")
    before = contents(folder)
    next(folder.rglob("*.jpg")).unlink()
    assert contents(phantom_folder("osteosarcoma")) == before
