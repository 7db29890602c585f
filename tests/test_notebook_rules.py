"""What makes every notebook safe to work in."""

import ast
import builtins
import dis
import inspect

import pandas as pd
import pytest

from medeval_utils.papers import PAPERS
from medeval_utils.runs import notebooks

SMALL = {  # changes to the preset for phantoms
    "breast": dict(lesions=24, steps=4, epochs=1, size=32, folds=3),
    "osteosarcoma": dict(
        tiles=48, steps=2, size=32, trees=2, vit="small_cnn", resnet50="small_cnn"
    ),
    "chest_xray": dict(seeds=1, train_images=100, warm_epochs=2, epochs=1),
}
EDITS = {
    "breast": ("nn.Tanh()", "nn.ReLU()"),
    "osteosarcoma": ('class_weight="balanced"', "max_depth=1"),
    "chest_xray": ("gamma: float = 2", "gamma: float = 0"),
}
GROWING = {"tables", "inputs", "source", "pitfalls", "findings"}  # training cells add to these


def code_of(paper):
    return notebooks.code_cells(notebooks.read(PAPERS[paper].notebook))


def steps_of(code):
    """Also those of the functions and comprehensions within."""
    for step in dis.get_instructions(code):
        yield step
        if inspect.iscode(step.argval):
            yield from steps_of(step.argval)


@pytest.mark.parametrize("paper", PAPERS)
def test_definitions_read_no_variable_of_the_notebook(paper):
    path = PAPERS[paper].notebook
    notebook = notebooks.load_definitions(path)
    classes = [value for value in vars(notebook).values() if inspect.isclass(value)]
    members = [value for owner in (notebook, *classes) for value in vars(owner).values()]
    functions = filter(inspect.isfunction, map(inspect.unwrap, filter(callable, members)))
    ours = [function for function in functions if function.__code__.co_filename == path.name]
    assert len(ours) > 30
    for function in ours:
        read = {step.argval for step in steps_of(function.__code__) if step.opname == "LOAD_GLOBAL"}
        assert read <= {*vars(notebook), *vars(builtins)}, function


@pytest.mark.parametrize("paper", PAPERS)
def test_no_cell_replaces_what_it_or_an_earlier_cell_takes_in(paper):
    """Otherwise that cell would give something else when it is run again."""
    taken_in = set()
    replaced = []
    for cell in code_of(paper):
        assigned = set()
        for step in steps_of(compile(cell.source, "cell", "exec")):
            if step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in assigned:
                taken_in.add(step.argval)
            elif step.opname == "STORE_NAME":
                assigned.add(step.argval)
        tree = ast.parse(cell.source)
        classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
        members = {getattr(node, "name", "") for owner in classes for node in owner.body}
        # Python itself keeps names like `__conditional_annotations__`.
        is_variable = [name for name in assigned & taken_in if name.islower() and name[0] != "_"]
        definitions = {notebooks.defined_name(node) for node in tree.body}
        replaced += sorted(set(is_variable) - members - definitions - GROWING)
    assert replaced == []


def run_on(paper, sources, first, names):
    """Up to the predictions table. A second pass leaves out the figures, which take longest."""
    last = max(number for number, source in enumerate(sources) if "tables = " in source)
    for source in sources[first : last + 1]:
        if first == 0 or "report.show" not in source:
            exec(source, names)
        if "presets = {" in source:
            names["presets"]["phantom"] |= SMALL[paper]
    return names["tables"]


def assert_same(one, other):
    assert list(one) == list(other) and one["predictions"] is not other["predictions"]
    for name in one:
        pd.testing.assert_frame_equal(one[name], other[name], check_exact=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("paper", PAPERS)
def test_running_on_equals_a_fresh_run_with_and_without_an_edit(paper):
    cells = code_of(paper)
    sources = [cell.source for cell in cells]
    names = {}
    fresh = run_on(paper, sources, 0, names)
    starts = [number for number, cell in enumerate(cells) if "model" in notebooks.tags(cell)]
    assert len(starts) >= 3
    for first in starts:
        assert_same(run_on(paper, sources, first, names), fresh)

    old, new = EDITS[paper]
    (first,) = (number for number, source in enumerate(sources) if old in source)
    sources[first] = sources[first].replace(old, new)
    edited = run_on(paper, sources, first, names)
    assert not edited["predictions"].equals(fresh["predictions"])
    assert_same(edited, run_on(paper, sources, 0, {}))
