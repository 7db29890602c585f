"""Carry out a plan: run its notebook out of sight, and publish the results once they are whole."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from medeval_utils.errors import NotebookError, UserError
from medeval_utils.loaders import ownership
from medeval_utils.loaders.progress import tell
from medeval_utils.runs import folders, kernel, notebooks, record
from medeval_utils.runs.folders import CHECKPOINTS, NOTEBOOK, RECORD, UNFINISHED
from medeval_utils.runs.plans import Plan

AddPages = Callable[[Path, Path], None]
"""Writes pages into a finished run's folder, given that and the folder that it will replace."""


def unfinished(folder: Path) -> Path:
    return folder.with_name(folder.name + UNFINISHED)


def execute(plan: Plan, saved_as: Path | None = None) -> None:
    """Only run the notebook. Under torchrun, that is all that the later processes do."""
    values = plan.values | {"output_dir": str(unfinished(plan.folder))}
    leave_out = [] if plan.trains else [notebooks.NEEDS_TRAINING]
    kernel.execute(plan.paper.notebook, saved_as, values, leave_out)


def _explain_fresh_start(plan: Plan) -> None:
    """If a run of the paper with other parameters is unfinished, the user probably meant that."""
    for other in sorted(plan.folder.parent.glob(f"{plan.paper.name}*{UNFINISHED}")):
        record.refuse_change(other / CHECKPOINTS, "parameters", plan.changed)
    tell("There is no unfinished run to resume, so this one starts afresh.")


def _prepare(plan: Plan, workplace: Path) -> None:
    resume = plan.values.get("resume", False)
    folders.check_usable(plan.folder, plan.paper.name, plan.inputs)
    folders.refuse_inputs(workplace, plan.inputs)
    if resume and not workplace.exists():
        _explain_fresh_start(plan)
    if not resume:
        ownership.discard_all(workplace / CHECKPOINTS)
    code = notebooks.digest_of_code(notebooks.read(plan.paper.notebook))
    record.pin(workplace / CHECKPOINTS, "parameters", plan.changed, resume)
    record.pin(workplace / CHECKPOINTS, "code", code, resume)
    ownership.discard_all(workplace)  # what an earlier try wrote beside its checkpoints


def _execute_to_the_end(plan: Plan, workplace: Path) -> None:
    try:
        execute(plan, workplace / NOTEBOOK)
        if not (workplace / RECORD).exists():
            name = plan.paper.notebook.name
            raise NotebookError(f"{name} ended before it had written its results.")
    except NotebookError as error:
        raise NotebookError(
            f"{error}\nSee {workplace / NOTEBOOK}. Add resume=true to continue."
        ) from None


def _record_changes(plan: Plan, workplace: Path) -> None:
    """Only the runner knows which parameters were changed, and the folder may be renamed."""
    facts = folders.read_record(workplace) | {"changed": plan.changed}
    ownership.write_file(workplace / RECORD, json.dumps(facts, indent=1).encode())


def _publish(workplace: Path, folder: Path) -> None:
    written = [workplace / name for name in (*ownership.read_ledger(workplace), RECORD)]
    files = {
        path.relative_to(workplace).as_posix(): path.read_bytes()
        for path in written
        if path.exists()
    }
    folders.write_results(folder, files)
    ownership.discard_all(workplace / CHECKPOINTS)
    ownership.discard_all(workplace)
    if workplace.exists():
        tell(f"{workplace} holds files that this run did not write. Delete it when you like.")


def run(plan: Plan, add_pages: AddPages) -> None:
    """The last good results stay as they are until the new ones are complete."""
    started = time.monotonic()
    name = plan.paper.name
    if plan.data.notice or plan.data.is_synthetic:
        tell(plan.data.notice or "These data are synthetic phantoms.")
    tell(f"{name}: preset {plan.preset} on {plan.data.name}. Expect {plan.expected_time}.")

    workplace = unfinished(plan.folder)
    plan.folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(plan.folder.with_name(f".{plan.folder.name}.lock"), timeout=0):
            _prepare(plan, workplace)
            _execute_to_the_end(plan, workplace)
            _record_changes(plan, workplace)
            try:
                add_pages(workplace, plan.folder)
            except Exception as error:  # no fault in a page may cost the results
                tell(f"A page could not be made, but the results are whole: {error!r}")
            _publish(workplace, plan.folder)
    except Timeout:
        raise UserError(
            f"Another run is writing {plan.folder}. Wait for it, or choose another --out."
        ) from None
    minutes = (time.monotonic() - started) / 60
    tell(f"{name}: done in {minutes:.1f} minutes. Open {plan.folder / 'report.html'}")
