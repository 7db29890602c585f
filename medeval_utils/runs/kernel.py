"""Run one notebook through papermill, in this environment's own kernel."""

import re
import sys
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell
from papermill import execute_notebook
from papermill.exceptions import PapermillExecutionError

from medeval_utils.errors import NotebookError, OfflineError, UserError
from medeval_utils.loaders.ownership import write_file
from medeval_utils.loaders.progress import tell
from medeval_utils.runs import notebooks

INJECTED = "injected-parameters"
KERNEL_ENVIRONMENT = {
    "MEDEVAL_HEADLESS": "1",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    "GOMP_SPINCOUNT": "10000",  # idle threads otherwise spin, and two runs starve each other
    # glibc otherwise returns each batch's memory to the system, and faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(64 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}
# A closing kernel stops its workers abruptly. Their trackers tidy up, and need not say so.
PYTHON_OPTIONS = ["-W", "ignore:resource_tracker"]
KERNEL_OPTIONS = [
    "--IPKernelApp.capture_fd_output=False",  # so that progress bars go straight to the terminal
    "--IPKernelApp.log_level=CRITICAL",
    "--HistoryManager.enabled=False",
    # A closing kernel sometimes logs that it has dropped a task of its own.
    "--IPKernelApp.exec_lines=__import__('logging').getLogger('asyncio').disabled = True",
]


class _OwnKernelManager(AsyncKernelManager):
    """Starts this Python, whichever kernel the notebook names."""

    @property
    def kernel_spec(self) -> KernelSpec:
        launcher = [sys.executable, *PYTHON_OPTIONS, "-m", "ipykernel_launcher"]
        command = [*launcher, "-f", "{connection_file}", *KERNEL_OPTIONS]
        return KernelSpec(argv=command, language="python", env=KERNEL_ENVIRONMENT)


def _announce_section(cell: NotebookNode, **_: Any) -> None:
    if cell.cell_type == "markdown":
        for heading in re.findall(r"^## (.*)", cell.source, re.MULTILINE):
            tell(f"  {heading}")


def _inject(notebook: NotebookNode, parameters: dict[str, Any]) -> None:
    """Parameters enter as Python literals, so a user's text stays text."""
    declares = ["parameters" in notebooks.tags(cell) for cell in notebook.cells]
    assignments = "\n".join(f"{name} = {value!r}" for name, value in parameters.items())
    cell = new_code_cell(assignments, metadata={"tags": [INJECTED]})
    notebook.cells.insert(declares.index(True) + 1, cell)


def _run(notebook: NotebookNode, name: str, saved_as: Path) -> None:
    try:
        execute_notebook(
            notebook,
            saved_as,
            kernel_name="python3",
            language="python",
            kernel_manager_class=_OwnKernelManager,
            progress_bar=False,
            request_save_on_cell_execute=False,
            on_cell_start=_announce_section,
        )
    except PapermillExecutionError as error:
        if error.ename in (UserError.__name__, OfflineError.__name__):
            raise UserError(error.evalue) from None
        raise NotebookError(f"{name} stopped with {error.ename}: {error.evalue}") from None
    except DeadKernelError:
        raise NotebookError(f"The kernel of {name} died, perhaps for lack of memory.") from None


def execute(
    path: Path, output: Path | None, parameters: dict[str, Any], leave_out: Collection[str] = ()
) -> None:
    """Run a notebook, less the cells that have one of the tags `leave_out`.

    It is saved as `output` even if it fails, since it then shows the error.
    """
    notebook = notebooks.without_tags(notebooks.read(path), leave_out)
    _inject(notebook, parameters)
    with TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        try:
            _run(notebook, path.name, draft)
        finally:
            if output and draft.exists():
                write_file(output, draft.read_bytes())
