"""`audit` on tables of IDs, splits and folds."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medeval_utils import UserError
from medeval_utils.splits.audit import audit

IDENTICAL = "identical images under different names"
TWO_IMAGES = pd.DataFrame({"image": ["a", "b"], "split": ["train", "test"]})


@pytest.fixture
def audit_lines(tmp_path):
    def write_and_audit(*lines):
        (tmp_path / "split.csv").write_text("\n".join(lines))
        return audit(tmp_path / "split.csv")

    return write_and_audit


def get_leaks(result):
    """Return the examples of each kind of leak."""
    return result.leaks.set_index("kind").examples.to_dict()


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (["00000001_000.png", "00000001_001.png"], ["patients"]),
        (["Case 4 A1-1-2", "Case-4-A1-3-4.jpg"], ["patients", "slides"]),
        (["Case-4-A1-1-2", "Case-48-A1-1-2"], []),
        (["a.png", "copy.tif"], [IDENTICAL]),
        (["b.png", "B.jpg"], ["images"]),
    ],
)
def test_leaks_are_found_by_image_names_and_pixels(tmp_path, audit_lines, names, kinds):
    Image.new("L", (4, 4), 9).save(tmp_path / "a.png")
    Image.new("RGB", (4, 4), (9, 9, 9)).save(tmp_path / "copy.tif")
    result = audit_lines(",image,split", f"0,{names[0]},Train", f"1,{names[1]},test")
    assert list(result.leaks.kind) == kinds


@pytest.mark.parametrize("has_external_set", [False, True])
@pytest.mark.parametrize(
    ("patient", "fold", "leak_count"),
    [("1", "-1", 1), ("001", "", 1), ("2.0", "", 1), ("10", "", 0)],
)
def test_test_set_outside_the_folds_is_compared_with_every_fold(
    audit_lines, patient, fold, leak_count, has_external_set
):
    lines = ["a,1,train,0", "b,2,val,0", "a,1,val,1", "b,2,train,1", f"c,{patient},test,{fold}"]
    if has_external_set:
        lines.append(f"d,20,external,{fold}")
    assert len(audit_lines("image,patient,split,fold", *lines).leaks) == leak_count


@pytest.mark.parametrize(
    ("lines", "kinds"),
    [
        (["p1/scan.png,1,train,", "p2/scan.png,2,test,"], [IDENTICAL]),
        (["gone/scan.png,1,train,", "./Gone\\scan.png,2,test,"], ["images"]),
        (["gone/scan.png,1,train,", "scan.png,2,test,"], ["images"]),
        (["anna/visit/front.jpg,1,train,", "ben/visit/front.jpg,2,test,"], []),
        (["a,1,train,", "b,1,test,0", "c,2,train,0"], ["patients"]),
        (["a,1\0,train,0", "b,1,test,0"], ["patients"]),
        (["a,1,train,-1", "b,1,test,0", "c,2,train,0"], ["patients"]),
        (["a,1,train,", "d,3,test,", "b,1,val,0", "c,2,train,0"], ["patients"]),
        (["a,1,train,0.0", "d,3,test,0.0", "b,1,test,0", "c,2,train,0"], ["patients"]),
        (["a,3,train,", "b,1,test,0", "c,2,train,0", "b,1,train,1", "c,2,test,1"], []),
    ],
)
def test_directories_and_folds_neither_hide_nor_create_a_leak(tmp_path, audit_lines, lines, kinds):
    for name in ("p1", "p2"):
        (tmp_path / name).mkdir()
        Image.radial_gradient("L").save(tmp_path / name / "scan.png")
    assert list(audit_lines("image,patient,split,fold", *lines).leaks.kind) == kinds


def test_ambiguous_file_name_is_refused_and_a_directory_resolves_it(tmp_path):
    for name, intensity in {"train/0.png": 1, "test/0.png": 2, "test/copy.tif": 1}.items():
        path = tmp_path / "all" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), intensity).save(path)

    with pytest.raises(UserError, match="0.png"):
        audit(TWO_IMAGES.assign(image=["0.png", "copy.tif"]), tmp_path)
    for name in ("train/0.png", "train\\0.dcm", "elsewhere/train/0.png"):
        result = audit(TWO_IMAGES.assign(image=[name, "copy.tif"]), tmp_path)
        assert list(result.leaks.kind) == [IDENTICAL]


def test_summary_names_the_columns_and_ends_with_what_was_not_checked(tmp_path, audit_lines):
    Image.radial_gradient("L").save(tmp_path / "a.png")

    result = audit_lines("File,pid,set", "a.png,1,train", "b.png,1,test")
    first, second, *_, last = str(result).splitlines()

    assert "image from File" in first
    assert "split from set" in first
    assert "not used: pid" in second
    assert "not checked: patients, slides, the pixels of 1" in last


def test_lesions_are_checked_unless_patients_are_known():
    table = TWO_IMAGES.assign(lesion_id=7)
    assert get_leaks(audit(table)) == {"lesions": "7"}
    assert get_leaks(audit(table.drop(columns="image"))) == {"lesions": "7"}
    assert audit(table.assign(patient=[1, 2])).leaks.empty


@pytest.mark.parametrize(
    ("id_name", "kind"),
    [("patientId", "patients"), ("slide_id", "slides"), ("Study ID", "studies")],
)
def test_any_id_column_is_sufficient(audit_lines, id_name, kind):
    lines = [f"{id_name},split", "k1,train", "k2,train", "k3,test"]
    assert audit_lines(*lines).leaks.empty
    assert get_leaks(audit_lines(*lines, "k2,test")) == {kind: "k2"}


def test_blank_study_ids_do_not_prevent_an_audit_of_images():
    table = pd.DataFrame({"image": list("abca"), "study_id": ["", "", "1", "2"]})
    result = audit(table.assign(split=["train", "train", "test", "test"]))
    assert get_leaks(result) == {"images": "a"}


def test_table_may_have_one_column_per_split(audit_lines):
    lines = [",train,val,test", "0,k1,k4,k5", "1,k2,,k6"]
    assert audit_lines(*lines, "2,k3,,").leaks.empty
    assert get_leaks(audit_lines(*lines, "2,k6,,")) == {"images": "k6"}


def test_indicator_columns_per_split_are_not_read_as_ids():
    table = pd.DataFrame({"name": list("abc"), "train": [1, 1, 0], "test": [0, 0, 1]})
    with pytest.raises(UserError, match="--columns"):
        audit(table)


def test_name_and_path_columns_must_agree():
    table = TWO_IMAGES.assign(path=["scans/a.jpg", "scans/b.jpg"], lesion="k1")
    assert get_leaks(audit(table)) == {"lesions": "k1"}
    with pytest.raises(UserError, match="--columns image="):
        audit(table.assign(path=["scans/c.jpg", "scans/d.jpg"]))


@pytest.mark.parametrize("split", [None, "train", ["train"] * 10 + ["test"] * 2])
def test_patient_in_two_assigned_folds_is_a_leak(split):
    table = pd.DataFrame({"image": range(12), "patient": np.repeat(list("pqrstu"), 2)})
    table["fold"] = np.arange(12) // 2 % 3
    if split:
        table["split"] = split

    assert audit(table).leaks.empty
    table.loc[0, "fold"] = 1
    assert get_leaks(audit(table)) == {"patients": "p"}


def test_image_in_two_assigned_folds_is_a_leak():
    table = pd.DataFrame({"image": list("abcdea"), "fold": [0, 0, 1, 1, 2, 2]})
    assert get_leaks(audit(table)) == {"images": "a"}


def test_experiments_are_audited_separately():
    first = TWO_IMAGES.assign(experiment="first")
    second = TWO_IMAGES.assign(experiment="second", split=["test", "train"])
    assert audit(pd.concat([first, second])).leaks.empty


def test_table_with_one_split_is_refused():
    with pytest.raises(UserError, match="column split"):
        audit(TWO_IMAGES.assign(split="test"))


@pytest.mark.parametrize("as_text", [True, False])
def test_columns_name_the_roles(as_text):
    table = pd.DataFrame({"scan": ["a", "b"], "pid": "p", "usage": ["train", "test"]})
    columns = {"image": "scan", "patient": "pid", "split": "usage"}
    if as_text:
        columns = ",".join(map("=".join, columns.items()))
    assert get_leaks(audit(table, columns=columns)) == {"patients": "p"}


def test_empty_name_ignores_a_column():
    assert audit(TWO_IMAGES.assign(subject="chest"), columns="patient=").leaks.empty


@pytest.mark.parametrize("columns", ["patient=absent", "colour=pid", "score=pid"])
def test_override_without_effect_is_refused(columns):
    with pytest.raises(UserError, match=f"--columns {columns}"):
        audit(TWO_IMAGES.assign(pid="p"), columns=columns)


@pytest.mark.parametrize(("role", "name"), [("slide", "a.svs"), ("image", "A.nii.gz")])
def test_extension_of_slide_or_volume_hides_no_leak(role, name):
    assert len(audit(pd.DataFrame({role: [name, "a"], "split": ["train", "test"]})).leaks) == 1


def test_split_columns_keep_their_fold_and_drop_no_other_column():
    table = pd.DataFrame({"fold": [0, 1], "train": ["a", "b"], "val": ["b", "a"]})
    assert audit(table).leaks.empty
    with pytest.raises(UserError, match="external"):
        audit(table.assign(external=["a", "c"]))


def test_patient_listed_in_two_folds_without_split_is_leak():
    table = pd.DataFrame({"patient": ["a", "a", "b"], "fold": [0, 1, 1]})
    assert audit(table).leaks.examples.tolist() == ["a"]
