"""Every test, nbval's kernels included, runs offline on phantoms with a cache of its own."""

import atexit
import os
import re
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import nbformat
import pytest
from hypothesis import settings

ROOT = Path(__file__).parent
SHARED = {
    name: (ROOT / os.environ.get(f"MEDEVAL_{name.upper()}", f"../shared/{name}")).resolve()
    for name in ("data", "reference")
}
if "PYTEST_XDIST_WORKER" not in os.environ:
    os.environ["MEDEVAL_CACHE"] = tempfile.mkdtemp(prefix="medeval-tests-")
    atexit.register(shutil.rmtree, os.environ["MEDEVAL_CACHE"], ignore_errors=True)
os.environ.update(
    MEDEVAL_DATASET="phantom", MEDEVAL_OFFLINE="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
)
os.environ.update({f"MEDEVAL_{name.upper()}": str(path) for name, path in SHARED.items()})
os.environ.pop("MEDEVAL_MIRROR", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:  # a notebook's cells share a kernel, and a file's tests share its fixtures
        group = "runs" if "run_of" in getattr(item, "fixturenames", ()) else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def shared(name):
    if not SHARED[name].is_dir():
        (pytest.fail if os.environ.get("MEDEVAL_REQUIRE_SHARED") else pytest.skip)(
            f"needs MEDEVAL_{name.upper()}"
        )
    return SHARED[name]


@pytest.fixture(scope="session")
def data():
    return shared("data")


@pytest.fixture(scope="session")
def reference():
    return shared("reference")


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """The folder of a paper's run on phantoms, with its exercises' solutions as further cells."""
    from medeval_utils.cli import main
    from medeval_utils.papers import PAPERS

    @cache
    def run(paper):
        out = tmp_path_factory.mktemp("results")
        notebook = nbformat.read(PAPERS[paper].notebook, 4)
        text = "\n".join(cell.source for cell in notebook.cells)
        solutions = re.findall(r"(?s)```python\n(.*?)```", text)
        assert len(solutions) >= 3
        left_out = {"slideshow": {"slide_type": "skip"}}
        notebook.cells += [nbformat.v4.new_code_cell(code, metadata=left_out) for code in solutions]
        nbformat.write(notebook, out / "solved.ipynb")
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(PAPERS, paper, replace(PAPERS[paper], notebook=out / "solved.ipynb"))
            assert main(["reproduce", paper, "--out", str(out)]) == 0
        return out / "phantom" / paper

    return run
