"""A partial copy of a data set never passes for `dataset=full`."""

import shutil

import pytest

from medeval_utils import UserError
from medeval_utils.loaders import nih, osteosarcoma
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs.data_choice import resolve


@pytest.mark.parametrize("subdirectory", ["", "{}-full"])
@pytest.mark.parametrize(
    ("paper", "loader", "label_file"),
    [
        ("chest_xray", nih, "Data_Entry_2017.csv"),
        ("osteosarcoma", osteosarcoma, "ML_Features_1144.csv"),
    ],
)
def test_full_needs_every_image_and_label(
    tmp_path, monkeypatch, paper, loader, label_file, subdirectory
):
    directory = tmp_path / subdirectory.format(PAPERS[paper].data[0])
    shutil.copytree(phantom_folder(paper), directory, dirs_exist_ok=True)
    image_count = len(loader.images_in(directory))
    with pytest.raises(UserError, match=f"holds {image_count:,} images, but dataset='full' has"):
        resolve(PAPERS[paper], "full", str(tmp_path))

    monkeypatch.setattr(loader, "ALL_IMAGES", image_count)
    assert resolve(PAPERS[paper], "full", str(tmp_path)).path == directory

    lines = (directory / label_file).read_text().splitlines()
    (directory / label_file).write_text("\n".join(lines[:51]))
    with pytest.raises(UserError, match="holds 50 labelled images"):
        resolve(PAPERS[paper], "full", str(tmp_path))


def test_auto_takes_the_sample_beside_a_partial_copy(tmp_path, monkeypatch):
    monkeypatch.delenv("MEDEVAL_DATASET")
    (tmp_path / "osteosarcoma").mkdir()
    shutil.copytree(phantom_folder("osteosarcoma"), tmp_path / "osteosarcoma-full")
    dataset = resolve(PAPERS["osteosarcoma"], "auto", str(tmp_path))
    assert dataset.kind == "sample"
    assert "holds 120 images" in dataset.notice
