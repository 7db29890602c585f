"""Results folders: which ones a run may use, and how new results replace the earlier ones."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from medeval_utils.errors import UserError
from medeval_utils.loaders import ownership
from medeval_utils.loaders.progress import tell
from medeval_utils.papers import PAPERS

FORMAT_VERSION = 1
RECORD = "run.json"
NOTEBOOK = "notebook.ipynb"
CHECKPOINTS = "checkpoints"
UNFINISHED = ".unfinished"
TABLES = ("splits", "predictions", "boxes", "true_boxes", "final", "metrics", "claims")
RUN_FILES = {RECORD, NOTEBOOK, "report.html", "box_images.txt", *(f"{name}.csv" for name in TABLES)}


def read_json(path: Path, remedy: str) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error


def read_record(folder: Path) -> dict[str, Any]:
    remedy = "Restore it, or move the folder away and run again."
    record = read_json(folder / RECORD, remedy)
    names_a_paper = isinstance(record, dict) and record.get("paper") in list(PAPERS)
    if not names_a_paper or "synthetic" not in record:
        raise UserError(f"{folder / RECORD} is damaged, or another program wrote it. {remedy}")
    return record


def comes_from_phantoms(source: str | Path) -> bool:
    """Whether this is the folder of a run on synthetic data, or a file that such a run wrote."""
    path = Path(source)
    folder = path if path.is_dir() else path.parent
    if not (folder / RECORD).is_file() or (path != folder and path.name not in RUN_FILES):
        return False
    try:
        return bool(read_record(folder)["synthetic"])
    except UserError:
        return False


def finished_runs(out: Path) -> list[Path]:
    """At any depth and under any name. One whose record cannot be read gets a message."""
    folders = []
    for path in sorted(out.glob(f"*/**/{RECORD}")):
        names = path.parent.relative_to(out).parts
        if any(name.startswith((".", "kept-")) or name.endswith(UNFINISHED) for name in names):
            continue
        try:
            read_record(path.parent)
        except UserError as error:
            tell(f"A run is left out: {error}")
        else:
            folders.append(path.parent)
    return folders


def _refuse_other_work(folder: Path, paper: str) -> None:
    if (folder / RECORD).exists():
        earlier = read_record(folder)["paper"]
        if earlier != paper:
            raise UserError(f"{folder} holds a run of {earlier}. Choose another folder.")
        return
    has_begun = (folder / CHECKPOINTS / ownership.LEDGER).exists()
    was_a_run = RECORD in ownership.read_ledger(folder)
    holds_anything = folder.is_file() or any(path.is_file() for path in folder.rglob("[!.]*"))
    if holds_anything and not has_begun and not was_a_run:
        raise UserError(f"{folder} holds files that no run wrote. Choose a new or empty folder.")


def refuse_inputs(folder: Path, inputs: Iterable[Path]) -> None:
    at_risk = {folder / name for name in (*RUN_FILES, *ownership.read_ledger(folder))}
    for path in inputs:
        if path in at_risk:
            raise UserError(
                f"{path} is an input, and results in {folder} would replace it. "
                "Choose another folder."
            )


def check_usable(folder: Path, paper: str, inputs: Iterable[Path]) -> None:
    """Stop before any work if `folder` holds someone else's, or one of the run's `inputs`."""
    _refuse_other_work(folder, paper)
    refuse_inputs(folder, inputs)


def _earlier_results(folder: Path) -> set[str]:
    """The names that would pass for a new run's results. A user's additions are not among them."""
    written = set(ownership.read_ledger(folder))
    if RECORD not in written:  # format 1 need not have a ledger
        written |= RUN_FILES
    return {name for name in written if name in RUN_FILES or ownership.is_ours(folder, name)}


def write_results(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the results in `folder`, whole or not at all. The record, which marks them, is last.

    Earlier results that these do not replace are set aside.
    """
    ordered = {name: files[name] for name in sorted(files, key=lambda name: name == RECORD)}
    ownership.write_files(folder, ordered, outdated=sorted(_earlier_results(folder) - set(files)))


def discard_checkpoints(folder: Path) -> None:
    """For a fresh start. What is pinned beside them stays, and is overwritten as the run goes."""
    written = ownership.read_ledger(folder / CHECKPOINTS)
    ownership.discard(
        folder / CHECKPOINTS, [name for name in written if not name.endswith(".json")]
    )
