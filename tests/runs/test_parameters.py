"""papermill and the runner read the same parameters from each notebook."""

import ast

import nbformat
import papermill
import pytest

from medeval_utils.papers import PAPERS
from medeval_utils.runs import parameters


@pytest.mark.parametrize("paper", PAPERS)
def test_papermill_sees_every_parameter(paper):
    path = PAPERS[paper].notebook
    inspected = papermill.inspect_notebook(path)
    actual = {name: ast.literal_eval(inspected[name]["default"]) for name in inspected}
    expected = {name: declared.default for name, declared in parameters.declared(path).items()}
    assert actual == expected
    assert set(parameters.SHARED) < set(actual)
    assert all(parameter["help"] for parameter in inspected.values())


@pytest.mark.parametrize("annotation", ["Optional[list[int]]", "list[int] | None"])
def test_both_spellings_of_an_optional_type_convert(tmp_path, annotation):
    cell = nbformat.v4.new_code_cell(
        f"sizes: {annotation} = None", metadata={"tags": ["parameters"]}
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "n.ipynb")
    declared = parameters.declared(tmp_path / "n.ipynb")
    assert parameters.convert("sizes", "1,2", declared) == [1, 2]
    assert parameters.convert("sizes", "none", declared) is None
