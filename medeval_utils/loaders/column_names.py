"""The roles that a table's columns can have, and the column names that identify each role."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping

from medeval_utils.errors import UserError

type Aliases = Mapping[str, Iterable[str]]
"""Each canonical name, of a role or a value, with its alternative spellings."""

type Normalizer = Callable[[object], str]

ID_ROLES = ("image", "lesion", "slide", "study", "patient")  # finest first
ROLE_ALIASES: dict[str, tuple[str, ...]] = {
    "image": (
        *("image index", "image name", "image id", "image path"),
        *("filename", "file", "path", "tile", "case", "id"),
    ),
    "lesion": ("lesion id",),
    "slide": ("slide id",),
    "study": ("study id",),
    "patient": ("patient id", "subject", "subject id"),
    "split": ("set", "subset", "partition"),
    "experiment": (),
    "fold": (),
    "model": (),
    "seed": ("random seed", "training seed"),
    "label": (
        *("truth", "true label", "true class", "ground truth", "y_true"),
        *("target", "pathology", "classification"),
    ),
    "findings": ("true findings", "finding labels"),
    "prediction": ("predicted", "pred", "predicted class", "predicted label", "y_pred"),
    "score": ("probability", "prob", "logit", "y_score"),
    "sex": ("patient gender", "patient sex", "gender"),
    "age": ("patient age",),
    "view": ("view position",),
    "birads": ("assessment",),
}
FALLBACK_NAMES = {"image": ["case", "id"], "score": ["pred", "prediction", "ypred"]}
"""Generic names, in order of preference. They take a role only if no other column does."""

SPLITS = {
    "train": ("training", "training set", "train set", "train_val"),
    "validation": ("val", "valid", "validation set", "dev"),
    "test": ("testing", "test set"),
}
WORD_SEPARATOR = re.compile(r"[\s_:()\[\]]+|(?<!\d)\.|(?<=[^\W\d_])-(?=[^\W\d_])")


def get_aliases(*roles: str, **extra_aliases: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the standard aliases of `roles`, and of the roles that get `extra_aliases`."""
    standard = {role: ROLE_ALIASES[role] for role in roles}
    extended = {role: (*ROLE_ALIASES[role], *names) for role, names in extra_aliases.items()}
    return standard | extended


def fold_case(text: object) -> str:
    return unicodedata.normalize("NFKC", str(text)).casefold()


def normalize_name(name: object) -> str:
    """Remove letter case, character width, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", fold_case(name))


def normalize_class_name(name: object) -> str:
    """Like `normalize_name`, but keep signs: A+ and A- are different classes, as are 1.5 and 15."""
    folded = fold_case(name)
    return WORD_SEPARATOR.sub("", folded) or folded


def build_lookup(aliases: Aliases, normalize: Normalizer = normalize_name) -> dict[str, str]:
    """Map each normalized spelling to its canonical name."""
    lookup = {}
    for name, spellings in aliases.items():
        for spelling in (name, *spellings):
            lookup[normalize(spelling)] = name
    return lookup


SPLIT_LOOKUP = build_lookup(SPLITS)


def split_list(names: str | Iterable[object] | None) -> list[str]:
    """Accept a list, comma-separated text or None."""
    parts = names.split(",") if isinstance(names, str) else [] if names is None else names
    return [str(part).strip() for part in parts]


def parse_overrides(columns: str | Mapping[str, str] | None) -> dict[str, str]:
    """Parse `ROLE=NAME,...` into column names by role. An empty NAME disables the role."""
    if isinstance(columns, Mapping):
        pairs = [[str(role), str(name)] for role, name in columns.items()]
    else:
        pairs = [item.split("=", 1) for item in split_list(columns)]
    if any(len(pair) != 2 or not pair[0].strip() for pair in pairs):
        raise UserError(f"--columns must have the form ROLE=NAME,...; got '{columns}'.")
    overrides = {role.strip(): name.strip() for role, name in pairs}
    names = [normalize_class_name(name) for name in overrides.values() if name]
    if len(overrides) < len(pairs) or len(set(names)) < len(names):
        raise UserError(f"--columns must name each role and each column once; got '{columns}'.")
    return overrides


def select_overrides(
    columns: str | Mapping[str, str] | None,
    aliases: Aliases,
    is_class_role: Callable[[str], bool] | None = None,
) -> dict[str, str]:
    """Keep the overrides that apply to a table with `aliases`, and those that disable a role."""
    other_roles = ROLE_ALIASES.keys() - aliases.keys()
    lookup = {key: role for key, role in build_lookup(aliases).items() if key not in other_roles}
    if "findings" in aliases and "label" not in aliases:
        lookup |= {"label": "findings", "labels": "findings"}
    selected = {}
    for role, name in parse_overrides(columns).items():
        key = normalize_name(role)
        if key in lookup or not name:
            selected[lookup.get(key, key)] = name
        elif is_class_role and key not in build_lookup(ROLE_ALIASES) and is_class_role(role):
            selected[role] = name
    return selected
