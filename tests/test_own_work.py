"""A user's own folders, notebooks and weights."""

import shutil

import nbformat
import pandas as pd
import pytest
import timm
import torch
from nbformat.v4 import new_code_cell, new_notebook
from safetensors.torch import save_file

from medeval_utils import UserError
from medeval_utils.backbones import Backbone
from medeval_utils.cli import main
from medeval_utils.loaders import breast_usg, osteosarcoma, pairs
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs import plans


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def test_class_folders_with_masks_run_through_the_breast_notebook(tmp_path, capsys):
    scans = breast_usg.load(phantom_folder("breast") / "breast-usg")[:21]
    folder = tmp_path / "My scans"
    for scan in scans.itertuples():
        stem = (
            f"{'normal' if scan.Index == 20 else ['Benign', 'malignant'][scan.label]}/{scan.lesion}"
        )
        copy(scan.path_ultrasound, folder / f"{stem}.png")
        copy(scan.mask_ultrasound, folder / f"{stem}_mask.png")
    copy(scans.mask_ultrasound[1], folder / "malignant/case000_mask_1.png")
    cases = pairs.load(folder)
    assert (len(cases), cases.patient.nunique(), cases.mask_image.nunique()) == (21, 20, 21)
    assert cases.label.sum() == scans.label[:20].sum() + 1
    assert "left out: normal" in capsys.readouterr().out

    text = f"dataset='{folder}' preset=quick seeds=1 backbone=small_cnn fine_tune=false size=32"
    assert main(["reproduce", "breast", f"--params={text}", f"--out={tmp_path}/out"]) == 0
    (predictions,) = tmp_path.glob("out/My scans/*/predictions.csv")
    assert pd.read_csv(predictions).query("model == 'improved'").lesion.nunique() == 21


@pytest.mark.parametrize(
    ("place", "patients"), [("{case}", 4), ("{patient}/{Index}", 4), ("{Index}", 1)]
)
def test_tiles_in_folders_get_their_patient_or_count_as_ones(tmp_path, place, patients):
    tiles = osteosarcoma.load(phantom_folder("osteosarcoma"))[::6]
    for tile in tiles.itertuples():
        copy(tile.path, tmp_path / tile.label / f"{place.format(**tile._asdict())}.jpg")
    found = osteosarcoma.load_table(tmp_path)
    assert sorted(found.label) == sorted(tiles.label) and found.patient.nunique() == patients


def test_a_folder_without_classes_is_refused(tmp_path):
    copy(next(phantom_folder("osteosarcoma").rglob("*.jpg")), tmp_path / "cats" / "a.jpg")
    with pytest.raises(UserError, match="a subfolder for each class: benign, malignant"):
        pairs.load(tmp_path)


def test_an_edited_notebook_runs_with_its_own_defaults_into_its_own_folder(tmp_path):
    declared = 'dataset: str = "phantom"\npreset: str | None = "standard"\nanswer: int = 1\n'
    declared += "data_dir: str | None = None\npredictions: str | None = None\n"
    declared += "output_dir: str | None = None"
    code = "from medeval_utils.runs.notebook_run import Run\n"
    code += 'Run("breast", dataset, preset=preset, output_dir=output_dir).finish([f"is {answer}"])'
    cells = [new_code_cell(declared, metadata={"tags": ["parameters"]}), new_code_cell(code)]
    nbformat.write(new_notebook(cells=cells), path := tmp_path / "mine.ipynb")
    assert main(["reproduce", str(path), "-p", "answer", "42", f"--out={tmp_path}"]) == 0
    (record,) = tmp_path.glob("phantom/breast__answer=42__notebook=mine.ipynb*/run.json")
    assert "is 42" in record.read_text() and "Preset standard" in record.read_text()

    nbformat.write(new_notebook(cells=cells[:1]), path)
    assert main(["reproduce", str(path)]) == main(["reproduce", "brest"]) == 2


def test_a_backbone_takes_a_files_weights_as_they_are_now(tmp_path):
    path = tmp_path / "mine.safetensors"
    for _ in range(2):
        weights = timm.create_model("resnet10t", num_classes=3).state_dict()
        save_file(weights, path)
        found = Backbone(f"resnet10t:{path}", 32).network.state_dict()
        assert all(torch.equal(found[name], weights[name]) for name in found)
    with pytest.raises(UserError, match="does not hold the weights of a resnet18"):
        Backbone(f"resnet18:{path}", 32)
    with pytest.raises(UserError, match="safetensors file"):
        Backbone(f"resnet10t:{shutil.copy(path, tmp_path / 'mine.pt')}", 32)


def test_the_announced_time_grows_with_the_table(tmp_path):
    said = []
    for count in (50, 5000):
        rows = pd.DataFrame({"image": range(count), "patient": 1, "Finding Labels": "Mass"})
        rows.to_csv(path := tmp_path / "mine.csv", index=False)
        said.append(
            plans.make_plan(PAPERS["chest_xray"], {"dataset": str(path)}, tmp_path).expected_time
        )
    assert said == ["up to 2 minutes on two cores", "up to 11 minutes on two cores"]
