"""The independent sampling units of a set of cases: patients, slides or single cases."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

MIN_CLUSTERS = 5  # fewer patients do not support inference about new patients
OBSERVED_PATIENTS_ONLY = "these patients only"
INDEPENDENT_ROWS = "rows treated as independent"


@dataclass(frozen=True)
class Clusters:
    """Each row's cluster, case and patient as an index. Equal IDs give equal cluster indices."""

    indices: np.ndarray
    count: int
    case_indices: np.ndarray
    patient_indices: np.ndarray | None
    unit: str  # patients, slides or rows
    caveat: str = ""

    def select_rows(self, rows: np.ndarray) -> Clusters:
        """Return a subset of the rows. Their indices stay the same."""
        patient_indices = None if self.patient_indices is None else self.patient_indices[rows]
        return replace(
            self,
            indices=self.indices[rows],
            case_indices=self.case_indices[rows],
            patient_indices=patient_indices,
        )


def count_unique(indices: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(indices)))


def _encode_ids(cases: pd.DataFrame, column: str, sort: bool = True) -> np.ndarray | None:
    """Return None unless every row has a value in `column`."""
    if column not in cases:
        return None
    indices, _ = pd.factorize(cases[column], sort=sort)
    return None if (indices < 0).any() else indices


def find_clusters(cases: pd.DataFrame) -> Clusters:
    """Cluster by `patient` if there are five, else by `slide` if there are five, else by `case`."""
    patients = _encode_ids(cases, "patient")
    has_enough_patients = patients is not None and patients.max() + 1 >= MIN_CLUSTERS
    case_indices = _encode_ids(cases, "case", sort=not has_enough_patients)  # sorting is slow
    if case_indices is None:
        case_indices = np.arange(len(cases))
    case_count = int(case_indices.max()) + 1
    by_case = Clusters(case_indices, case_count, case_indices, patients, "rows", INDEPENDENT_ROWS)
    if patients is None:
        return by_case
    if has_enough_patients:
        return Clusters(patients, patients.max() + 1, case_indices, patients, "patients")
    by_case = replace(by_case, caveat=OBSERVED_PATIENTS_ONLY)
    slides = _encode_ids(cases, "slide")
    if slides is None or slides.max() + 1 < MIN_CLUSTERS:
        return by_case
    return replace(by_case, indices=slides, count=slides.max() + 1, unit="slides")


def split_by_seed(cases: pd.DataFrame) -> dict[str | None, np.ndarray]:
    """Return each seed's row indices, in numeric order. Without seeds, the only key is None."""
    if "seed" not in cases or pd.isna(cases.seed.iloc[0]):
        return {None: np.arange(len(cases))}
    indices = {str(seed): rows for seed, rows in cases.groupby("seed").indices.items()}
    return {seed: indices[seed] for seed in sorted(indices, key=lambda seed: (len(seed), seed))}
