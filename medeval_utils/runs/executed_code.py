"""What this kernel has run, so that a checkpoint of other code is never taken for this code's."""

import ast
from functools import cache, partial

from IPython.core.getipython import get_ipython

from medeval_utils.loaders.cache import code_digest, digest
from medeval_utils.runs.notebooks import defined_name
from medeval_utils.training.checkpoints import Code


def _cells_run() -> list[str]:
    """Up to and with the one that is running."""
    shell = get_ipython()
    if shell is None or shell.history_manager is None:
        return []
    return shell.history_manager.input_hist_parsed


@cache
def _digests(cell: str) -> tuple[str, Code]:
    """Of the whole cell, and of each definition in it."""
    try:
        statements = ast.parse(cell).body
    except SyntaxError:  # then nothing of it has run
        return "", {}
    named = {defined_name(statement): ast.unparse(statement) for statement in statements}
    return code_digest(cell), {name: code_digest(named[name]) for name in named if name}


class ExecutedCode:
    """Calling it gives a digest of the cells run since it was made, and one of each definition.

    The cells above that one hold the parameters, of which `resume` differs in a resumed run. Their
    definitions count, and so do those that are left from an earlier pass through the notebook.
    """

    def __init__(self) -> None:
        self.first_cell = max(0, len(_cells_run()) - 1)

    def __reduce__(self) -> tuple:
        """A worker process has run no cells, so it is handed the answer."""
        return partial, (dict, self())

    def __call__(self) -> Code:
        cells = [_digests(cell) for cell in _cells_run()]
        if not cells:
            return {}
        code: Code = {}
        for _, definitions in cells:
            code |= definitions
        code["the cells"] = digest([whole for whole, _ in cells[self.first_cell :]])
        return code
