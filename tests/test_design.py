"""The package's layout, and the names that it promises."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from medeval_utils.papers import PAPERS
from medeval_utils.runs import notebooks

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "medeval_utils"
LAYERS = [
    "errors",
    "papers",
    "metrics",
    "loaders",
    "phantoms",
    "splits",
    "scoring",
    "backbones",
    "training",
    "plots",
    "runs",
    "pages",
    "cli",
]
MODULES = [
    path for path in sorted(PACKAGE.rglob("*.py")) if path.parent != PACKAGE or path.stem in LAYERS
]


def imported_names(source):
    """Every dotted name that the code imports, also inside functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_the_package_holds_the_layers_and_nothing_else():
    assert {path.stem for path in PACKAGE.glob("[!_]*")} == {*LAYERS, "py"}


def test_imports_run_one_way():
    for path in MODULES:
        allowed = LAYERS[: LAYERS.index(layer_of(path)) + 1]
        for name in imported_names(path.read_text()):
            package, _, inner = name.partition(".")
            if package == "medeval_utils" and inner != "__version__":
                assert inner.split(".")[0] in allowed, f"{path} imports {name}"


def test_plots_make_no_estimate():
    estimators = ("medeval_utils.metrics", "sklearn", "scipy")
    for path in (PACKAGE / "plots").glob("*.py"):
        for name in imported_names(path.read_text()):
            assert not name.startswith(estimators), f"{path} imports {name}"
            if name.startswith("medeval_utils.scoring"):
                last = name.rpartition(".")[2]
                assert last[0].isupper() or last in (
                    "select_rows",
                    "select_subgroups",
                    "format_score_name",
                    "format_metric_name",
                ), name


def test_no_generic_module_asks_which_paper_it_serves():
    for path in MODULES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare):
                assert not re.search("|".join(f"'{name}'" for name in PAPERS), ast.unparse(node))


def test_nothing_above_the_backbones_needs_torch():
    layers = LAYERS[: LAYERS.index("backbones")]
    paths = [path.relative_to(ROOT).with_suffix("") for path in MODULES if layer_of(path) in layers]
    names = ", ".join(".".join(path.parts) for path in paths)
    code = f"import sys, {names}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def documented_names():
    """In docs/api.md, a row of a table is a module, and then names in it."""
    for line in (ROOT / "docs" / "api.md").read_text().splitlines():
        row = re.match(r"\| `(\w[\w.]*)` \| ([^|]*) \|", line)
        if row:
            for name in re.findall(r"`(\w+)", row[2]):
                yield f"medeval_utils.{row[1]}", name


def test_every_documented_name_exists():
    names = list(documented_names())
    assert len(names) > 50
    for module, name in names:
        assert hasattr(importlib.import_module(module), name), f"{module}.{name}"


@pytest.mark.parametrize("paper", PAPERS.values(), ids=PAPERS)
def test_the_notebooks_import_only_what_is_documented(paper):
    documented = {f"{module}.{name}" for module, name in documented_names()}
    documented |= {module for module, _ in documented_names()}
    documented |= {
        f"medeval_utils.{name}" for name in importlib.import_module("medeval_utils").__all__
    }
    for cell in notebooks.code_cells(notebooks.read(paper.notebook)):
        ours = {name for name in imported_names(cell.source) if name.startswith("medeval_utils")}
        assert ours <= documented
