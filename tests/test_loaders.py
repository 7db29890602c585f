import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medeval_utils import UserError
from medeval_utils.loaders import breast_usg, cbis, images, nih, nih_boxes, osteosarcoma, pairs
from medeval_utils.metrics.ranking import auc
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs import data_choice


def test_nih_counts(data, reference, capsys):
    cases, boxes = (
        nih.load(data / "nih", nih.load_labels(data / "nih")),
        nih_boxes.load(data / "nih"),
    )
    assert (len(cases), len(boxes), boxes.patient.nunique()) == (10833, 984, 726)
    assert "101,287 are absent" in capsys.readouterr().out
    assert (boxes["class"] == "Infiltration").sum() == 123
    assert (~cases[[*nih.CLASSES, "no_finding"]].any(axis=1)).sum() == 486
    assert images.load_images(
        map(str, (reference / "nih_originals").glob("*.png")), 32
    ).pixels.shape == (11, 1, 32, 32)


def test_osteosarcoma_counts(data):
    labels, features = osteosarcoma.load_features(data / "osteosarcoma")
    assert features.shape == (1144, 62) and features.isna().any(axis=1).sum() == 1
    assert labels.groupby("patient").slide.nunique().to_dict() == {
        "Case-3": 10,
        "Case-4": 10,
        "Case-48": 13,
        "P9": 8,
    }
    assert list(pd.crosstab(labels.patient, labels.label).loc["Case-4", osteosarcoma.CLASSES]) == [
        78,
        90,
        87,
        22,
    ]
    assert list(osteosarcoma.load(data / "osteosarcoma").label.value_counts()) == [20, 20, 20]


def test_breast_counts(data, reference):
    found, expected = cbis.load(data / "cbis-ddsm"), pd.read_csv(reference / "cbis_pairs.csv")
    for view in ("path_cc", "path_mlo"):
        assert list(found[view]) == [
            str(data / "cbis-ddsm" / path)
            for path in expected.sort_values(["patient", "side"])[view]
        ]
    assert (found.patient.nunique(), found.label.sum(), (found.split == "train").sum()) == (
        601,
        291,
        474,
    )
    scans = breast_usg.load(data / "breast-usg")
    assert (len(scans), scans.label.sum()) == (252, 98)
    assert [auc(t.label, t.birads) for t in (found, scans)] == pytest.approx(
        [0.835, 0.930], abs=5e-4
    )


def test_tiles_in_class_folders_with_spaces(tmp_path, monkeypatch):
    tiles = osteosarcoma.load(phantom_folder("osteosarcoma"))
    monkeypatch.setattr(osteosarcoma, "ALL_IMAGES", len(tiles))
    for tile in tiles.itertuples():
        (folder := tmp_path / osteosarcoma.SPELLINGS[tile.label][0].replace(":", "")).mkdir(
            exist_ok=True
        )
        Image.open(tile.path).save(folder / f"{tile.case.replace('-', ' ', 2)}.tiff")
    found = osteosarcoma.load(
        data_choice.resolve(PAPERS["osteosarcoma"], "full", str(tmp_path)).path
    )
    assert found.drop(columns="path").equals(tiles.drop(columns="path"))


def test_own_pairs_crop_to_masks_and_list_every_bad_file(tmp_path):
    lesion = np.pad(np.ones((10, 10), "u1"), 45)
    for name, pixels in {
        "a.png": lesion * 200,
        "one.png": lesion,
        "full.png": lesion * 255,
    }.items():
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "p.csv").write_text(
        "Lesion;Label;US;US mask\n1;benign;a.png;one.png\n2;1;a.png;full.png\n"
    )
    paths, masks = pairs.files(pairs.load(tmp_path / "p.csv"))
    pixels = images.load_images(paths, 14, masks=masks).pixels
    assert (pixels[0] == pixels[1]).all() and (pixels[0] == 200).sum() == 100
    (tmp_path / "cut.png").write_bytes(b"junk")
    with pytest.raises(UserError, match="(?s)gone.png.*cut.png"):
        images.load_images([str(tmp_path / name) for name in ("gone.png", "a.png", "cut.png")], 8)


def test_the_cache_follows_content(tmp_path):
    for level in (10, 20):
        Image.new("L", (8, 8), level).save(tmp_path / "a.png")
        assert images.load_images([str(tmp_path / "a.png")], 8).pixels.max() == level


def test_only_auto_falls_back_to_phantoms(tmp_path, monkeypatch):
    monkeypatch.delenv("MEDEVAL_DATASET")
    assert "synthetic" in data_choice.resolve(PAPERS["osteosarcoma"], "auto", str(tmp_path)).notice
    shutil.copytree(phantom_folder("osteosarcoma"), tmp_path / "cbis-ddsm")
    for paper, dataset in (("osteosarcoma", "sample"), ("breast", "auto")):
        with pytest.raises(UserError, match="MEDEVAL_OFFLINE"):
            data_choice.resolve(PAPERS[paper], dataset, str(tmp_path))


@pytest.fixture
def accept_partial_copies(monkeypatch):
    monkeypatch.setattr(data_choice, "_check_complete", lambda data_set, directory: None)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("paper", "name"),
    [("chest_xray", "00000013_005.png"), ("osteosarcoma", "Case 3 A10-10547-25283.tiff")],
)
@pytest.mark.parametrize("place", ["", "images_001/images/"])
@pytest.mark.usefixtures("accept_partial_copies")
def test_a_copy_is_known_by_its_files_names(tmp_path, paper, name, place):
    touch(tmp_path, "holiday/beach.jpg", "scans/20240101_001.png", "cover.png")
    with pytest.raises(UserError, match="MEDEVAL_OFFLINE"):
        data_choice.resolve(PAPERS[paper], "full", str(tmp_path))
    touch(tmp_path, place + name)
    assert data_choice.resolve(PAPERS[paper], "full", str(tmp_path)).path == tmp_path


@pytest.mark.usefixtures("accept_partial_copies")
def test_a_copy_beside_the_sample_is_found_with_its_labels_and_kept_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(nih, "SAMPLE_IMAGES", 1)
    touch(tmp_path, "nih/images/00000001_000.png", "xrays/images/00000001_000.png")
    with pytest.raises(UserError, match="MEDEVAL_OFFLINE"):
        data_choice.resolve(PAPERS["chest_xray"], "full", str(tmp_path))
    touch(tmp_path, "xrays/images/00000002_000.png")
    found = nih.images_in(data_choice.resolve(PAPERS["chest_xray"], "full", str(tmp_path)).path)
    assert found["00000001_000"] == str(tmp_path / "xrays/images/00000001_000.png")
    touch(tmp_path, "xrays/Data_Entry_2017.csv")
    assert (
        data_choice.resolve(PAPERS["chest_xray"], "full", str(tmp_path)).path == tmp_path / "xrays"
    )
