"""Messages and progress bars: in the notebook, or on the terminal of a headless run."""

import io
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any

TERMINAL_SECONDS = 0.5  # between updates of a bar
LOG_FILE_SECONDS = 20
_BAR_LOCK = threading.RLock()  # tqdm's own is a semaphore, of which a closing kernel warns
_IS_HELD_BACK = ContextVar("is_held_back", default=False)


def is_headless() -> bool:
    """Whether this is a kernel that `medeval reproduce` started, so that nobody sees widgets."""
    return "MEDEVAL_HEADLESS" in os.environ


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def tell(message: str) -> None:
    """A line for whoever started the run: on the terminal, even from a headless kernel."""
    if is_first_process():
        print(message, file=sys.__stderr__ if is_headless() else sys.stderr, flush=True)


def announce(*lines: str) -> None:
    """Lines for a notebook's output that a headless run also shows on the terminal."""
    for line in lines:
        print(line)
        if is_headless() and not _IS_HELD_BACK.get():
            tell(f"    {line}")


@contextmanager
def held_back() -> Iterator[io.StringIO]:
    """In a worker process: collect what is printed or announced, and show no bar."""
    with _IS_HELD_BACK.set(True), redirect_stdout(io.StringIO()) as printed:
        yield printed


class _NotebookLine:
    """One line of a cell's output. It is text, so a saved notebook holds no broken widget."""

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = {"text/plain": text.strip()}
        if self._handle:
            self._handle.update(line, raw=True)
        elif text.strip():
            self._handle = display(line, raw=True, display_id=True)

    def flush(self) -> None:
        """Nothing is held back."""


def progress(items: Iterable[Any] | None, label: str, disable: bool = False, **options: Any) -> Any:
    """A bar with the time remaining, which appears only if the work takes a while."""
    import tqdm  # slow to import, and scoring does not need it

    tqdm.tqdm.set_lock(_BAR_LOCK)
    is_unseen = _IS_HELD_BACK.get() or not is_first_process()
    options |= {"desc": label, "leave": False, "disable": disable or is_unseen}
    if "ipykernel" in sys.modules and not is_headless():
        line: Any = _NotebookLine()
        options |= {"position": 0, "ncols": 90, "mininterval": TERMINAL_SECONDS}
        return tqdm.tqdm(items, file=line, delay=1, **options)
    stream = sys.__stderr__
    pause = TERMINAL_SECONDS if stream and stream.isatty() else LOG_FILE_SECONDS
    return tqdm.tqdm(items, file=stream, delay=pause, mininterval=pause, maxinterval=60, **options)
