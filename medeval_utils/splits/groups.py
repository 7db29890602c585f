"""Cases that must stay in one split, because they share a patient or a picture."""

import numpy as np
import pandas as pd

from medeval_utils.errors import format_list
from medeval_utils.loaders.progress import announce
from medeval_utils.splits import fingerprints
from medeval_utils.splits.near_copies import components


def linked(values: pd.DataFrame) -> np.ndarray:
    """For each row, the position of the first row that it is linked to, even through others.

    Two rows are linked if they agree in any column. Missing values link nothing.
    """
    rows = pd.Series(range(len(values)), values.index)
    links = [
        np.c_[rows, rows.groupby(column).transform("min").fillna(rows)]
        for _, column in values.items()
    ]
    return components(len(values), np.vstack(links).astype(int))


def keep_together(cases: pd.DataFrame) -> pd.DataFrame:
    """A user's cases, in which patients who share a picture have become one, and so have slides.

    The files are in the columns that begin with `path`. The new column `picture` has one value for
    all the rows that share one.
    """
    files = cases.filter(regex="^path").reset_index(drop=True).stack().droplevel(1)
    prints = fingerprints.compare(files)
    by_file = pd.DataFrame({"row": files.index, "picture": files.map(prints.pictures).to_numpy()})
    first_rows = by_file.row.iloc[linked(by_file)].to_numpy()
    grouped = cases.assign(picture=first_rows[~by_file.row.duplicated()])
    for unit in cases.filter(["patient", "slide"]):
        grouped[unit] = cases[unit].to_numpy()[linked(grouped[[unit, "picture"]])]

    joined = cases.patient.groupby(grouped.patient).unique()
    several = [" with ".join(patients) for patients in joined if len(patients) > 1]
    if several:
        announce(
            f"These patients share a picture or a near copy, and count as one: "
            f"{format_list(several)}."
        )
    return grouped
