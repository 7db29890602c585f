"""What the index knows of each finished run, and which run leads for its paper."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from medeval_utils.loaders.progress import tell
from medeval_utils.runs.folders import NOTEBOOK, finished_runs, read_record


@dataclass(frozen=True)
class ListedRun:
    folder: Path
    paper: str
    dataset: str
    differences: list[str]  # from the default parameters
    description: str
    started: str
    is_synthetic: bool
    findings: list[str]
    claims: pd.DataFrame
    answer: str
    caveat: str
    measure: str
    figures: pd.DataFrame  # the headline ones: label, value, low, high, n

    @property
    def has_verdicts(self) -> bool:
        return bool(self.claims.verdict.notna().any())

    def standing(self) -> tuple[bool, ...]:
        """The greatest leads."""
        is_default = not self.differences
        return (
            self.has_verdicts and is_default,
            not self.is_synthetic,
            self.has_verdicts,
            is_default,
            self.dataset == "full",
            self.dataset == "sample",
        )


def _differences(folder: Path, record: dict[str, Any]) -> list[str]:
    """A record need not hold them. The folder's name then does, unless someone has changed it."""
    if "changed" in record:
        return [f"{name}={value}" for name, value in record["changed"].items()]
    paper, *named = folder.name.split("__")
    if paper == record["paper"] and (folder / NOTEBOOK).exists():
        return named
    return ["parameters as in its run.json"]


def _summary(record: dict[str, Any], claims: pd.DataFrame) -> dict[str, Any]:
    """If the notebook gave none, its first finding and first measured claim stand in."""
    if record.get("summary"):
        return record["summary"] | {"figures": pd.DataFrame(record["summary"]["figures"])}
    measured = claims.dropna(subset="ours").head(1)
    return {
        "answer": next(iter(record["findings"]), ""),
        "caveat": record["description"],
        "measure": "",
        "figures": measured.rename(columns={"claim": "label", "ours": "value"}),
    }


def _listed(folder: Path) -> ListedRun:
    record = read_record(folder)
    claims = pd.read_csv(folder / "claims.csv", dtype={"published": str})
    claims = claims[["claim", "published", "ours", "low", "high", "n", "verdict", "note"]]
    return ListedRun(
        folder=folder,
        paper=record["paper"],
        dataset=str(record["parameters"]["dataset"]),
        differences=_differences(folder, record),
        description=str(record["description"]),
        started=str(record["started"]),
        is_synthetic=bool(record["synthetic"]),
        findings=list(map(str, record["findings"])),
        claims=claims.astype(dict.fromkeys(["ours", "low", "high", "n"], float)),
        **_summary(record, claims),
    )


def listed_runs(out: Path) -> tuple[list[ListedRun], list[str]]:
    """The runs, leaders first and otherwise the newest, and a message for each damaged one."""
    runs = []
    messages = []
    for folder in finished_runs(out):
        if not (folder / "claims.csv").exists():
            continue
        try:
            runs.append(_listed(folder))
        except KeyError, TypeError, ValueError, AttributeError:
            messages.append(
                f"The run.json or claims.csv of {folder.relative_to(out)} is damaged. "
                "Restore it, or run again."
            )
            tell(messages[-1])
    return sorted(runs, key=lambda run: (run.standing(), run.started), reverse=True), messages
