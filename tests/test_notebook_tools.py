"""Loading a notebook's definitions, storing its outputs, and resuming in a live kernel."""

import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from nbformat.v4 import new_code_cell, new_notebook, new_output
from traitlets.config import Config

from medeval_utils import UserError
from medeval_utils.backbones import Backbone
from medeval_utils.papers import PAPERS
from medeval_utils.runs.notebooks import load_definitions
from medeval_utils.runs.stored import LEFT_OUT, store_outputs


def saved(path, *cells):
    nbformat.write(new_notebook(cells=list(cells)), path)
    return path


def test_definitions_load_and_nothing_else_runs(tmp_path):
    first = new_code_cell("%matplotlib inline\nimport math\nTURN = 2 * math.pi\nresult = 1 / 0")
    second = new_code_cell("def arc(radius):\n    return share * TURN * radius\n\narc(missing)")
    notebook = load_definitions(saved(tmp_path / "n.ipynb", first, second), share=0.5)
    assert notebook.arc(1) == pytest.approx(3.14159) and not hasattr(notebook, "result")


@pytest.mark.parametrize(
    ("paper", "model"),
    [("breast", "PairNetwork"), ("osteosarcoma", "TileNetwork"), ("chest_xray", "KACL")],
)
def test_each_papers_model_loads_without_a_run(paper, model):
    notebook = load_definitions(PAPERS[paper].notebook)
    assert isinstance(getattr(notebook, model), type) and not hasattr(notebook, "run")


def test_stored_outputs_hold_no_data_and_no_warning(tmp_path):
    def picture(name):
        return new_output("display_data", {"image/svg+xml": name})

    def cells(*outputs):
        chart = new_code_cell("chart()", outputs=list(outputs[:2]))
        scan = new_code_cell("scan()", metadata={"tags": ["shows-data"]}, outputs=list(outputs[2:]))
        return chart, scan

    warning = new_output("stream", name="stderr", text="a warning")
    row = new_output("stream", name="stdout", text="a patient's row")
    injected = new_code_cell("seed = 1", metadata={"tags": ["injected-parameters"]})
    executed = saved(
        tmp_path / "e.ipynb", injected, *cells(picture("AUC"), warning, picture("PIXELS"), row)
    )
    stored = saved(tmp_path / "s.ipynb", *cells(picture("old"), warning, picture("OLD PIXELS")))
    store_outputs(executed, stored)
    notice = new_output("display_data", {"text/plain": LEFT_OUT})
    assert [cell.outputs for cell in nbformat.read(stored, 4).cells] == [[picture("AUC")], [notice]]
    with pytest.raises(UserError, match="has changed"):
        store_outputs(executed, saved(stored, new_code_cell("other()")))


@pytest.fixture
def kernel(tmp_path):
    """Runs cells as JupyterLab does, and gives the fold's result and whether it was computed."""

    def run(*cells, restart=True):
        if restart:
            InteractiveShell.clear_instance()
        shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
        shell.user_ns.update(folder=str(tmp_path / "run"), computed=[])
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["result"].item(), bool(shell.user_ns["computed"])

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a shell replaces
        yield run
    InteractiveShell.clear_instance()


START = """
from medeval_utils.runs.notebook_run import Run
run = Run("breast", "phantom", output_dir=folder, resume=resume)
"""
SCALE = "scale = 10"
MODEL = "def fold():\n    computed.append(1)\n    return 1 * scale"
TRAIN = "result = run.trainer.checkpoints.once('fold', fold)"
LATER = "def draw():\n    pass"


@pytest.mark.parametrize("restart", [True, False])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([SCALE, MODEL + "  # a new comment", TRAIN], (10, False)),
        ([SCALE, MODEL.replace("1 *", "2 *"), TRAIN], (20, True)),
        (["scale = 30", MODEL, TRAIN], (30, True)),
        ([SCALE, MODEL, TRAIN, MODEL.replace("1 *", "4 *"), TRAIN], (40, True)),
    ],
)
def test_resuming_in_a_live_kernel_never_reuses_other_codes_folds(kernel, restart, cells, expected):
    assert kernel("resume = False", START, SCALE, MODEL, TRAIN, LATER) == (10, True)
    assert kernel("resume = True", START, *cells, restart=restart) == expected


def test_a_definition_edited_above_the_run_counts_too(kernel):
    kernel("resume = False", MODEL, START, SCALE, TRAIN)
    assert kernel("resume = True", MODEL.replace("1 *", "2 *"), START, SCALE, TRAIN) == (20, True)


def test_weights_of_format_1_fit_the_models_that_the_manual_names():
    folder = Path(__file__).parent
    manual = (folder.parent / "docs" / "predicting.md").read_text()
    exec(re.findall(r"(?s)```python\n(.*?)```", manual)[-1], names := {})
    cnns = [Backbone("small_cnn", 32) for _ in range(2)]
    models = {
        "tile_cnn": load_definitions(PAPERS["osteosarcoma"].notebook).TileNetwork(
            names["encoder"], 96, 3
        ),
        "fine_tuned": load_definitions(PAPERS["breast"].notebook).PairNetwork(cnns, 128),
    }
    for name, shapes in json.loads((folder / "format_1_weights.json").read_text()).items():
        assert {
            key: list(value.shape) for key, value in models[name].state_dict().items()
        } == shapes
