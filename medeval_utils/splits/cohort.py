"""Habib et al.'s balanced cohort of lesions, and the lesions kept back for tuning."""

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError

COHORT = 120
TUNING = 33
LEAST_IN_COHORT = 3  # of each class
LEAST_FOR_TUNING = 2


def draw_cohort(cases: pd.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Row positions of 120 lesions, half malignant, and of 33 for tuning. No patient comes twice.

    With fewer lesions, both parts shrink in proportion.
    """
    shuffled = np.random.default_rng(seed).permutation(len(cases))
    is_patients_second = pd.Series(cases.patient.to_numpy()[shuffled]).duplicated().to_numpy()
    candidates = shuffled[~is_patients_second]
    labels = cases.label.to_numpy()[candidates]
    classes = [candidates[labels == 0], candidates[labels == 1]]

    available = min(len(candidates), COHORT + TUNING)
    wanted_per_class = round(available * COHORT / (COHORT + TUNING) / 2)
    per_class = min(wanted_per_class, min(map(len, classes)) - LEAST_FOR_TUNING)
    if per_class < LEAST_IN_COHORT:
        raise UserError(
            "Leave-one-out needs five or more patients with a benign lesion, and as many malignant."
        )

    cohort = np.concatenate([rows[:per_class] for rows in classes])
    tuning = np.concatenate([rows[per_class:][:LEAST_FOR_TUNING] for rows in classes])
    unused = candidates[~np.isin(candidates, np.concatenate([cohort, tuning]))]
    still_wanted = max(0, round(len(cohort) * TUNING / COHORT) - len(tuning))
    tuning = np.concatenate([tuning, unused[:still_wanted]])
    return np.sort(cohort), np.sort(tuning)
