"""Find leaks between splits: shared images, patients and slides, and duplicate images."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.ids import get_suffix
from medeval_utils.loaders.tables import Source, Table
from medeval_utils.loaders.values import read_text
from medeval_utils.splits import fingerprints
from medeval_utils.splits.groups import linked
from medeval_utils.splits.split_tables import (
    ALIASES,
    find_shared_values,
    read_group_ids,
    read_partitions,
    read_split_table,
)

NEAR_DUPLICATES = "near copies"
DUPLICATES = "identical images under different names"

type Leak = tuple[str, str, int, str]


@dataclass
class Audit:
    leaks: pd.DataFrame  # experiment, kind, shared (a count), examples
    notes: list[str]  # what was read
    checked: list[str]
    unchecked: list[str]
    groups: pd.DataFrame  # each `image`, and a `group` for all that share a patient or pixels

    def __str__(self) -> str:
        """The last line lists what was not checked, so that it never reads as an all-clear."""
        lines = list(self.notes)
        for leak in self.leaks.itertuples():
            location = f" in {leak.experiment}" if leak.experiment else ""
            content = f"{leak.shared:,} {leak.kind}"
            lines.append(f"LEAK{location}: {content} in several splits or folds: {leak.examples}")
        if self.leaks.empty and self.checked:
            lines.append(f"No leak found in what was checked: {', '.join(self.checked)}.")
        lines.append(f"Leaks may remain. These were not checked: {', '.join(self.unchecked)}.")
        return "\n".join(lines)


def _compute_fingerprints(
    table: Table, names: pd.Series, images: str | Path | Mapping[str, str] | None
) -> fingerprints.Prints:
    if isinstance(images, Mapping):
        return fingerprints.Prints(dict(images), {})
    if images is None:
        return fingerprints.of_names(names.unique(), Path(table.source).parent, search=False)
    if not Path(images).is_dir():
        raise UserError(f"--images: {images} is not a directory.")
    return fingerprints.of_names(names.unique(), Path(images), search=True)


def _format_clusters(names: pd.Series, clusters: pd.Series) -> str:
    members = names.groupby(clusters, sort=False).unique()
    return format_list(" ~ ".join(group[:5]) + " ~ ..." * (len(group) > 5) for group in members)


def _find_leaks(rows: pd.DataFrame, kind: str, values: pd.Series, names: pd.Series) -> list[Leak]:
    """For each experiment, count the `values` that cross splits, with examples from `names`."""
    experiments = rows[find_shared_values(rows, values)].groupby("experiment", sort=False)
    return [
        (experiment, kind, values[index].nunique(), format_list(names[index].unique()))
        for experiment, index in experiments.groups.items()
    ]


def _find_near_duplicate_leaks(rows: pd.DataFrame) -> list[Leak]:
    """A cluster of near duplicates counts once for each version beyond the first."""
    version_counts = rows.groupby("cluster").digest.transform("nunique")
    leaking = rows[find_shared_values(rows, rows.cluster.where(version_counts > 1))]
    leaks = []
    for experiment, group in leaking.groupby("experiment", sort=False):
        if count := group.digest.nunique() - group.cluster.nunique():
            examples = _format_clusters(group["name"], group.cluster)
            leaks.append((experiment, NEAR_DUPLICATES, count, examples))
    return leaks


def _describe_duplicates(table: Table, rows: pd.DataFrame, has_duplicate: pd.Series) -> list[str]:
    file_names = rows.id.map(get_suffix)
    shares_name = (rows.groupby(file_names).id.transform("nunique") > 1) & rows.digest.isna()
    masks = {
        "have an exact duplicate, which is a leak only in another split": has_duplicate,
        "share a file name, and count separately because their directories differ": shares_name,
    }
    notes = [
        f"{rows.identity[mask].nunique():,} images {text}: "
        f"{format_list(rows['name'][mask].unique())}."
        for text, mask in masks.items()
        if mask.any() and "image" in table
    ]
    columns = {"have a near duplicate": rows.digest}
    for role in ("label", "findings"):
        if role in table:
            labels = read_text(table, role, allow_blank=True).str.casefold()
            columns[f"have a duplicate whose {role} differs"] = labels.where(labels != "")
    for text, values in columns.items():
        names = rows["name"][values.groupby(rows.cluster).transform("nunique") > 1]
        if len(names):
            examples = _format_clusters(names, rows.cluster)
            notes.append(f"{names.nunique():,} images {text}: {examples}.")
    return notes


def _list_checks(
    rows: pd.DataFrame, unit: str, known: Mapping[str, pd.Series]
) -> tuple[list[str], list[str]]:
    """Return what was checked and what was not, given each row's patient, slide and pixels."""
    total = rows.identity.nunique()
    checked = [f"the names of {total:,} {unit}"]
    unchecked = []
    for kind, values in known.items():
        missing_count = rows.identity[values.isna()].nunique()
        if missing_count == 0:
            checked.append(f"their {kind}")
        elif missing_count == total:
            unchecked.append(kind)
        else:
            checked.append(f"the {kind} of {total - missing_count:,}")
            unchecked.append(f"the {kind} of {missing_count:,} {unit}")
    if compared_count := rows["name"][rows.cluster.notna()].nunique():
        checked.append(f"near duplicates among those {compared_count:,}")
        unchecked.append("cropped, rotated or heavily edited duplicates")
    else:
        unchecked.append("near duplicates")
    if rows.split.nunique() < 2:
        return [], ["splits (none is given)", *unchecked]
    return checked, unchecked


def audit(
    source: Source,
    images: str | Path | Mapping[str, str] | None = None,
    needs_split: bool = True,
    columns: str | Mapping[str, str] | None = None,
) -> Audit:
    """Check a table of IDs and splits, within each `experiment` and `fold` if it has them.

    Args:
        source: That table, or a directory of images.
        images: A directory to search, or fingerprints by name, which exclude near duplicates.
            By default, paths are relative to the table.
        needs_split: If False, a table without a split still gives its duplicates and groups.
        columns: Column names by role, such as `{"patient": "pid"}` or `"patient=pid"`.
    """
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        images = source
        needs_split = False
    table, id_role = read_split_table(source, columns)
    rows = read_partitions(table, id_role, needs_split)
    rows["name"] = read_text(table, id_role)
    prints = _compute_fingerprints(table, rows["name"], images)
    rows["digest"] = rows["name"].map(prints.pixels).astype(object)
    rows["cluster"] = rows["name"].map(prints.pictures).astype(object)
    has_all_digests = rows.digest.notna().groupby(rows.id).transform("all")
    rows["identity"] = rows.id + "\0" + rows.digest.where(has_all_digests, "")  # pixels split an ID
    has_duplicate = rows.groupby("digest").identity.transform("nunique") > 1

    unit = "studies" if id_role == "study" else f"{id_role}s"
    group_ids = {kind: ids for kind, ids in read_group_ids(table).items() if kind != unit}
    leaks = _find_leaks(rows, unit, rows.identity, rows["name"])
    for kind, ids in group_ids.items():
        leaks += _find_leaks(rows, kind, ids, ids)
    leaks += _find_leaks(rows, DUPLICATES, rows.digest.where(has_duplicate), rows["name"])
    leaks += _find_near_duplicate_leaks(rows)

    links = rows[["name", "identity", "digest", "cluster"]].assign(**group_ids).drop_duplicates()
    group_indices, _ = pd.factorize(linked(links))
    groups = pd.DataFrame({"image": links["name"], "group": group_indices + 1})
    return Audit(
        pd.DataFrame(leaks, columns=["experiment", "kind", "shared", "examples"]),
        table.describe(ALIASES) + _describe_duplicates(table, rows, has_duplicate),
        *_list_checks(rows, unit, group_ids | {"pixels": rows.digest}),
        groups.drop_duplicates(),
    )


def require_no_leak(splits: pd.DataFrame, images: Mapping[str, str]) -> Audit:
    """Audit `splits`, given the images' fingerprints by name, and raise an error at a leak."""
    result = audit(splits, images)
    if len(result.leaks):
        raise UserError(
            f"The split leaks. Correct the patients or splits, or remove the duplicates.\n{result}"
        )
    return result
