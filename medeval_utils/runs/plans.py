"""From the command line's parameters to a plan: which data, which values, and which folder."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from medeval_utils.errors import UserError
from medeval_utils.loaders.cache import digest
from medeval_utils.loaders.paths import absolute
from medeval_utils.papers import PAPERS, Paper
from medeval_utils.runs import data_choice, folders, notebooks, parameters
from medeval_utils.runs.data_choice import Dataset
from medeval_utils.runs.presets import choose_preset

LONGEST_NAME = 120
QUICK_MINUTES = 3
PLANNED = ("dataset", "data_dir", "preset", "predictions")  # an edited notebook may set its own
COSTLY = {
    "backbone",
    "trunk",
    "extractor",
    "cnn",
    "vit",
    "resnet50",
    "fine_tune",
    "seeds",
    "epochs",
    "size",
}


@dataclass(frozen=True)
class Plan:
    paper: Paper
    data: Dataset
    preset: str
    values: dict[str, Any]  # the notebook's parameters, with absolute paths
    changed: dict[str, Any]  # those that differ from the defaults
    folder: Path

    @property
    def trains(self) -> bool:
        return self.values.get("predictions") is None

    @property
    def inputs(self) -> list[Path]:
        given = [self.values.get(name) for name in parameters.PATHS]
        return [self.data.path, *(Path(path) for path in given if path)]

    @property
    def expected_time(self) -> str:
        if not self.trains or (self.data.is_synthetic and self.preset == "quick"):
            return "about a minute"
        minutes = self._standard_minutes()
        if minutes is None or self.preset == "paper":
            return "hours on a CPU, so use a GPU; the progress bars show the time left"
        if self.preset == "quick":
            minutes = min(minutes, QUICK_MINUTES)
        longer = ", or longer with these parameters" if self.changed.keys() & COSTLY else ""
        return f"up to {minutes} minutes on two cores{longer}"

    def _standard_minutes(self) -> int | None:
        if self.data.kind == "table":
            least, per_thousand = self.paper.own_minutes
            return math.ceil(least + per_thousand * self.data.count_rows() / 1000)
        return self.paper.full_minutes if self.data.kind == "full" else self.paper.standard_minutes


def paper_of(name: str) -> Paper:
    """A paper by its name, or by the path of an edited copy of its notebook."""
    if name in PAPERS:
        return PAPERS[name]
    path = absolute(name)
    if path.suffix != ".ipynb" or not path.is_file():
        raise UserError(f"'{name}' is no paper and no notebook. Choose from {', '.join(PAPERS)}.")
    cells = notebooks.code_cells(notebooks.read(path))
    call = re.search(r"""\bRun\(\s*["'](\w+)""", "\n".join(cell.source for cell in cells))
    if not call or call[1] not in PAPERS or not parameters.declared(path):
        raise UserError(
            f"{path} needs a cell tagged parameters, and a call of Run with a paper's name. "
            "Start from a copy that `medeval notebooks DIR` makes."
        )
    return replace(PAPERS[call[1]], notebook=path)


def _refuse_one_papers_parameters(texts: Mapping[str, str], known: set[str]) -> None:
    particular = [name for name in texts if name in known and name not in parameters.SHARED]
    dataset = data_choice.requested(texts.get("dataset", "auto"))
    if dataset not in ("auto", "sample", "phantom"):
        particular.append(f"dataset={dataset}")
    if particular:
        raise UserError(
            f"{particular[0]} needs a paper. Name one of {', '.join(PAPERS)} (PAPER= for make)."
        )


def checked_values(papers: Sequence[Paper], texts: Mapping[str, str]) -> list[dict[str, Any]]:
    """Each paper's parameters, converted. Those that belong to one paper need that paper alone."""
    if "output_dir" in texts:
        raise UserError(
            "The runner sets output_dir itself. Choose where results go with --out (OUT= for make)."
        )
    declared = [parameters.declared(paper.notebook) for paper in papers]
    if len(papers) > 1:
        _refuse_one_papers_parameters(texts, {name for known in declared for name in known})
    values = [
        {name: parameters.convert(name, text, known) for name, text in texts.items()}
        for known in declared
    ]
    choose_preset(values[0].get("preset"))  # refuses an unknown one before any download
    return values


def _changed(paper: Paper, data: Dataset, values: dict[str, Any], preset: str) -> dict[str, Any]:
    defaults = {name: known.default for name, known in parameters.declared(paper.notebook).items()}
    defaults |= {"preset": choose_preset(None, data.is_synthetic), "processes": 1}
    actual = values | {"preset": preset, "processes": int(os.environ.get("WORLD_SIZE", 1))}
    if paper.notebook != PAPERS[paper.name].notebook:  # its run must not replace the original's
        defaults["notebook"] = None
        actual["notebook"] = str(paper.notebook)
    return {
        name: value
        for name, value in sorted(actual.items())
        if name not in ("dataset", "resume") and value != defaults[name]
    }


def _folder_name(paper: Paper, changed: dict[str, Any]) -> str:
    """For the paper and what differs. A digest stands in for whatever a name cannot hold."""
    parts = [paper.name]
    paths = {*parameters.PATHS, "notebook"}
    for name, value in changed.items():
        shown = Path(value).name if name in paths else value
        parts.append(f"{name}={shown}")
    whole = "__".join(parts)
    safe = re.sub(r"[^\w.=-]+", "-", whole, flags=re.ASCII)[:LONGEST_NAME]
    says_it_all = safe == whole and changed.keys().isdisjoint(paths)
    return safe if says_it_all else f"{safe}__{digest(changed)[:8]}"


def _holds_a_namesakes_run(folder: Path, data: Dataset) -> bool:
    if data.kind != "table" or not (folder / folders.RECORD).exists():
        return False
    return folders.read_record(folder).get("data", {}).get("path") != str(data.path)


def make_plan(paper: Paper, values: dict[str, Any], out: Path) -> Plan:
    """This gets the data, if they are not on disk."""
    declared = parameters.declared(paper.notebook)
    values = {name: known.default for name, known in declared.items() if name in PLANNED} | values
    paths = {name: str(absolute(values[name])) for name in parameters.PATHS if values.get(name)}
    values = values | paths
    data = data_choice.resolve(
        paper,
        values.get("dataset", "auto"),
        values.get("data_dir"),
        need_images=values.get("predictions") is None,
    )
    preset = choose_preset(values.get("preset"), data.is_synthetic)
    changed = _changed(paper, data, values, preset)
    folder = out / data.name / _folder_name(paper, changed)
    if _holds_a_namesakes_run(folder, data):
        folder = folder.with_name(f"{folder.name}__{digest(data.path)[:8]}")
    values["dataset"] = str(data.path) if data.kind == "table" else data.kind
    return Plan(paper, data, preset, values, changed, folder)
