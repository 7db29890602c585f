"""A notebook as a document: its cells, their tags, and the definitions in them."""

import ast
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import nbformat
from nbformat import NotebookNode

from medeval_utils.errors import UserError
from medeval_utils.loaders.cache import digest

NEEDS_TRAINING = "training"
"""The tag of the cells that are left out when `predictions` is given."""
STORED_CODE = "medeval_stored_code"
"""In a notebook's metadata: the digest of the code that made its stored outputs."""


def read(path: Path) -> NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise UserError(f"{path} is damaged, and cannot be read as a notebook.") from error


def tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", []))


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def digest_of_code(notebook: NotebookNode) -> str:
    return digest([cell.source for cell in code_cells(notebook)])


def without_tags(notebook: NotebookNode, unwanted: Collection[str]) -> NotebookNode:
    """The notebook less every cell, of code or of prose, that has one of these tags."""
    cells = [cell for cell in notebook.cells if tags(cell).isdisjoint(unwanted)]
    return nbformat.from_dict({**notebook, "cells": cells})


def defined_name(statement: ast.stmt) -> str | None:
    """Of the function, the class or the constant in capitals that a statement defines."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        target = statement.targets[0]
    elif isinstance(statement, ast.AnnAssign):
        target = statement.target
    else:
        return None
    name = ast.unparse(target)
    return name if name.isupper() and isinstance(target, ast.Name | ast.Tuple) else None


def load_definitions(path: Path, **names: Any) -> ModuleType:
    """A notebook's imports, functions, classes and constants, with nothing else of it run.

    `names` stand in for any globals that its functions read.
    """
    from IPython.core.inputtransformer2 import TransformerManager  # slow to import

    module = ModuleType(path.stem)
    vars(module).update(names)
    for cell in code_cells(read(path)):
        source = TransformerManager().transform_cell(cell.source)  # magics become Python
        definitions = [
            statement
            for statement in ast.parse(source).body
            if isinstance(statement, ast.Import | ast.ImportFrom) or defined_name(statement)
        ]
        code = compile(ast.Module(definitions, type_ignores=[]), path.name, "exec")
        exec(code, vars(module))
    return module
