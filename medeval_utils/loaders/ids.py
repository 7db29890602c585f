"""The one rule for IDs, which the scorer and the audit share.

Letter case and character width never distinguish two IDs, nor do a patient number's leading zeros.
Nor does an image's or a slide's file extension. A suffix of an image's path names the same image.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from medeval_utils.loaders.column_names import (
    ID_ROLES,
    build_lookup,
    fold_case,
    get_aliases,
    normalize_name,
)
from medeval_utils.loaders.table_files import open_text
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import MISSING_MARKERS, SPREADSHEET_ERRORS, read_text

IMAGE_EXTENSIONS = {"png", "jpg", "jpeg", "tif", "tiff", "dcm", "dicom", "bmp", "webp"}
DATA_EXTENSION = re.compile(r"\.(svs|ndpi|mrxs|nii|nii\.gz|nrrd|mha|mhd|npy|npz|h5|pt)$")
INTEGER = re.compile(r"0*(\d+)(\.0+)?")
SPACES_AND_HYPHENS = re.compile(r"[\s-]+")  # TCIA writes one tile's name with either


def remove_image_extension(path: str) -> str:
    stem, dot, extension = path.rpartition(".")
    return stem if dot and extension.lower() in IMAGE_EXTENSIONS else path


def normalize_id(text: str, role: str) -> str:
    """Return the key by which two IDs of one `role` are compared."""
    key = text.lower() if text.isascii() else fold_case(text)
    if role in ("patient", "fold"):
        return match[1] if (match := INTEGER.fullmatch(key)) else key
    if role in ("image", "slide"):
        key = DATA_EXTENSION.sub("", remove_image_extension(key))
    if role != "image":
        return key
    if "/" in key or "\\" in key:
        key = posixpath.normpath(key.replace("\\", "/")).lstrip("/")
    return SPACES_AND_HYPHENS.sub("-", key) if " " in key or "--" in key else key


def get_suffix(path: str, depth: int = 1) -> str:
    """Return the last `depth` components of a normalized path."""
    return "/".join(path.split("/")[-depth:]) if "/" in path else path


def _merge_suffixes(paths: list[str]) -> list[str]:
    """Replace each path by its shortest suffix that is also among `paths`."""
    listed = set(paths)

    def find_shortest(path: str) -> str:
        suffixes = (get_suffix(path, depth) for depth in range(1, path.count("/") + 2))
        return next(suffix for suffix in suffixes if suffix in listed)

    return [find_shortest(path) if "/" in path else path for path in paths]


def find_id_role(table: Table, roles: Iterable[str] = ID_ROLES) -> str | None:
    """Return the first of `roles` that `table` has. By default, that is its finest ID column."""
    return next((role for role in roles if role in table), None)


def read_ids(table: Table, role: str, allow_blank: bool = False) -> pd.Series:
    """Return one spelling per ID: an image's normalized path, or else the first in sort order."""
    missing = MISSING_MARKERS if role in (*ID_ROLES, "fold") else SPREADSHEET_ERRORS
    texts = read_text(table, role, allow_blank, missing)
    indices, unique_values = pd.factorize(texts.to_numpy())
    spellings = unique_values.tolist()
    keys = [normalize_id(text, role) for text in spellings]
    if role == "image":
        ids = _merge_suffixes(keys)
    else:
        spelling_by_key: dict[str, str] = {}
        for key, text in zip(keys, spellings, strict=True):
            spelling_by_key[key] = min(spelling_by_key.get(key, text), text)
        ids = [spelling_by_key[key] for key in keys]
    return pd.Series(np.array(ids, object)[indices], texts.index, dtype=object)


def read_cluster_ids(table: Table, roles: Iterable[str] = ("patient", "slide")) -> pd.DataFrame:
    """Return any `patient` and `slide`. A slide's ID includes its patient's."""
    ids = {role: read_ids(table, role) for role in roles if role in table}
    if len(ids) == 2:
        ids["slide"] = ids["patient"] + "/" + ids["slide"]
    return pd.DataFrame(ids, table.data.index)


def match_ids(ids: pd.Series, reference_ids: pd.Series, role: str) -> np.ndarray:
    """Return each ID's index in the unique `reference_ids`, or -1 if it has no single match.

    Both come from `read_ids`. Images match by the shortest path suffix that is unambiguous.
    """
    indices, unique_values = pd.factorize(ids.to_numpy())
    if role != "image":
        index_by_key = {normalize_id(text, role): i for i, text in enumerate(reference_ids)}
        matches = [index_by_key.get(normalize_id(text, role), -1) for text in unique_values]
        return np.array(matches, int)[indices]

    positions = np.full(len(unique_values), -1)
    pending = dict(enumerate(unique_values.tolist()))
    references = reference_ids.tolist()
    depth = 1
    while pending:
        suffixes = [get_suffix(path, depth) for path in references]
        counts = Counter(suffixes)
        index_by_suffix = {suffix: index for index, suffix in enumerate(suffixes)}
        ambiguous = {}
        for index, path in pending.items():
            suffix = get_suffix(path, depth)
            if counts[suffix] == 1:
                positions[index] = index_by_suffix[suffix]
            elif counts[suffix] and suffix != path:
                ambiguous[index] = path
        pending = ambiguous
        depth += 1
    return positions[indices]


def read_image_list(images: str | Path | Iterable[str]) -> list[str]:
    """Accept names, or a file with one per line that may have a header and row numbers."""
    if not isinstance(images, str | Path):
        return list(map(str, images))
    content = open_text(Path(images)).read()
    has_row_numbers = re.match(r'("")?[,;\t]', content)  # their column has no name
    if has_row_numbers:
        content = re.sub(r'(?m)^"?\d+"?[,;\t]', "", content)
    lines = (line.strip(' \t",;') for line in content.splitlines())
    names = [line for line in lines if line]
    has_header = names and normalize_name(names[0]) in build_lookup(get_aliases("image"))
    return names[1:] if has_header else names
