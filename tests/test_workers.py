"""Jobs side by side, and the notebooks that hand theirs out."""

import os
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial

import nbformat
import pytest
import torch

from medeval_utils import UserError
from medeval_utils.cli import main
from medeval_utils.papers import PAPERS
from medeval_utils.training.checkpoints import Checkpoints
from medeval_utils.training.trainer import Trainer
from medeval_utils.training.workers import Pool

FAILED = "The workers failed"
SMALL = {  # changes to the preset for phantoms
    "breast": dict(lesions=24, steps=4, epochs=1, size=32, folds=3, draws=3),
    "osteosarcoma": dict(seeds=1, tiles=48, steps=2, size=32, trees=2, resnet50="small_cnn"),
    "chest_xray": dict(seeds=1, train_images=100, warm_epochs=1, epochs=1, draws=3),
}
EDITED_AFTERWARDS = """
from medeval_utils.training.trainer import Trainer
from medeval_utils.training.workers import Pool

class Model:
    def answer(self):
        return FACTOR

FACTOR = 1
(model,) = Pool(Trainer("cpu"), 2).run("Models", {"only": Model}).values()
FACTOR = 2
assert type(model) is Model and model.answer() == Model().answer() == 2
"""


def draws(workers, job=lambda: torch.rand(1).item()):
    """Three jobs' random numbers, and then the caller's next."""
    found = Pool(Trainer("cpu", seed=3), workers).run("Draws", dict.fromkeys("cab", job))
    return [*found.items(), torch.rand(1).item()]


def test_any_number_of_workers_gives_the_same_random_numbers():
    found = draws(2)
    assert found == draws(1) == draws(0)
    assert list(dict(found[:3])) == ["c", "a", "b"] and len(set(dict(found[:3]).values())) == 3


def test_jobs_run_elsewhere_and_all_that_they_print_is_shown(capsys):
    def job():
        print("a remark")
        return os.getpid()

    assert os.getpid() not in dict(draws(2, job)[:3]).values()
    assert capsys.readouterr().out == 3 * "a remark\n"


def test_a_jobs_error_reaches_the_caller():
    def job():
        raise UserError("Lower the learning rate.")

    with pytest.raises(UserError, match="Lower the learning rate"):
        draws(2, job)


@pytest.mark.parametrize("held", [None, threading.Lock()], ids=["dies", "cannot be copied"])
def test_one_process_takes_over_from_failing_workers(held, capsys):
    def job(caller, held):
        if os.getpid() != caller:
            os._exit(1)
        return torch.rand(1).item()

    assert draws(2, partial(job, os.getpid(), held)) == draws(1)
    assert FAILED in capsys.readouterr().out


def test_a_returned_model_follows_later_edits():
    done = subprocess.run([sys.executable, "-c", EDITED_AFTERWARDS], capture_output=True, text=True)
    assert done.returncode == 0 and FAILED not in done.stdout, done.stderr


def test_a_run_resumes_from_its_workers_checkpoints(tmp_path):
    def folds(resume, compute):
        trainer = Trainer("cpu", 0, Checkpoints(tmp_path, resume))
        jobs = {n: partial(trainer.checkpoints.once, f"fold{n}", compute, n) for n in range(20)}
        return list(Pool(trainer, 2).run("Folds", jobs).values())

    assert folds(False, lambda n: n + 1) == folds(True, lambda n: 0) == list(range(1, 21))


@pytest.mark.parametrize("paper", PAPERS)
def test_a_notebooks_workers_give_the_results_of_one_process(paper, tmp_path, monkeypatch, capfd):
    notebook = nbformat.read(PAPERS[paper].notebook, 4)
    (presets,) = (cell for cell in notebook.cells if "presets = {" in cell.source)
    presets.source += f"\npresets['phantom'] |= {SMALL[paper]}"
    last = max(n for n, cell in enumerate(notebook.cells) if "tables = " in cell.source)
    notebook.cells[last + 1 :] = [nbformat.v4.new_code_cell("run.finish([], **tables)")]
    nbformat.write(notebook, tmp_path / "small.ipynb")
    monkeypatch.setitem(PAPERS, paper, replace(PAPERS[paper], notebook=tmp_path / "small.ipynb"))

    found = []
    for workers in (1, 2):
        out = tmp_path / str(workers)
        text = f"preset=standard workers={workers}"
        assert main(["reproduce", paper, "--out", str(out), "--params", text]) == 0
        found.append(next(out.glob("*/*/predictions.csv")).read_bytes())
    assert found[0] == found[1]
    printed = capfd.readouterr().err
    assert FAILED not in printed and "leaked" not in printed
