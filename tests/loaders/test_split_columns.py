"""The scorer, the loaders and the audit find the split column by one rule."""

import pandas as pd
import pytest

from medeval_utils import UserError, score_breast, score_chest_xray, score_osteosarcoma
from medeval_utils.loaders import nih, pairs
from medeval_utils.splits.audit import audit

SPLIT_NAMES = ["Split", "set", "subset", "partition"]
LESIONS = pd.DataFrame({"lesion": ["a", "b"], "label": [0, 1], "patient": 1})
X_RAYS = pd.DataFrame({"image": ["a.png", "b.png"], "patient": [1, 2], "true_findings": "Mass"})
TILES = pd.DataFrame({"image": ["a", "b"], "label": "NT", "prediction": "NT"})
READERS = {
    "score_breast": (score_breast, LESIONS.assign(score=0.5)),
    "score_chest_xray": (score_chest_xray, X_RAYS.assign(Mass=0.5)),
    "score_osteosarcoma": (score_osteosarcoma, TILES),
    "nih.load_table": (nih.load_table, X_RAYS),
    "pairs.load": (pairs.load, LESIONS.assign(us=["a.png", "b.png"])),
}


@pytest.fixture(params=READERS)
def read_splits(request, tmp_path):
    """Add columns to a table of two cases, and return the splits that one reader finds."""
    reader, table = READERS[request.param]

    def read_with_columns(columns):
        table.assign(**columns).to_csv(tmp_path / "table.csv", index=False)
        return list(reader(tmp_path / "table.csv").split.unique())

    return read_with_columns


@pytest.mark.parametrize("column_name", SPLIT_NAMES)
def test_every_reader_accepts_every_split_name(read_splits, column_name):
    assert read_splits({column_name: ["Test", "training"]}) == ["test", "train"]


@pytest.mark.parametrize("column_name", SPLIT_NAMES)
def test_audit_accepts_every_split_name(column_name):
    table = pd.DataFrame({"image": ["a", "b"], "subject": 1, column_name: ["test", "train"]})
    assert list(audit(table).leaks.kind) == ["patients"]


@pytest.mark.parametrize(
    "columns", [{"usage": ["holdout", "Training set"]}, {"is_test": [1, 0]}, {"": ["val", "test"]}]
)
def test_split_under_an_unknown_name_is_refused(read_splits, columns):
    with pytest.raises(UserError, match="the split"):
        read_splits(columns)


def test_set_beside_split_may_have_another_meaning(read_splits):
    assert read_splits({"split": ["test", "train"], "set": ["set1", "set2"]}) == ["test", "train"]


def test_two_split_columns_are_refused():
    table = pd.DataFrame({"image": ["a", "b"], "split": [0, 1], "subset": ["train", "val"]})
    with pytest.raises(UserError, match="subset"):
        audit(table)
