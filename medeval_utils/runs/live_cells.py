"""In JupyterLab, pass over the cells that the runner would leave out."""

from IPython.core.getipython import get_ipython

from medeval_utils.runs.notebooks import NEEDS_TRAINING


def _unless_it_trains(lines: list[str]) -> list[str]:
    """JupyterLab sends a cell's tags with its code."""
    request = getattr(get_ipython(), "parent_header", {})
    return [] if NEEDS_TRAINING in request.get("metadata", {}).get("tags", []) else lines


def leave_out_training_cells(leave_out: bool) -> None:
    shell = get_ipython()
    if shell is None:
        return
    transformers = shell.input_transformers_cleanup
    if _unless_it_trains in transformers:
        transformers.remove(_unless_it_trains)
    if leave_out:
        transformers.append(_unless_it_trains)
