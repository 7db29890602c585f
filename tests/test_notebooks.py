"""The real notebooks, on phantoms."""

import json
import re
import shutil
import subprocess
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from safetensors.torch import load_file

from medeval_utils import predict
from medeval_utils.backbones import Backbone
from medeval_utils.cli import main
from medeval_utils.loaders import osteosarcoma as tiles
from medeval_utils.pages.html import SYNTHETIC
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder
from medeval_utils.runs.notebooks import STORED_CODE, digest_of_code, load_definitions
from medeval_utils.runs.stored import LEFT_OUT
from medeval_utils.scoring.rows import KEY, select_rows

LEARNED = {  # a result that must lie between chance and perfection
    "breast": (0.65, dict(experiment="leave_one_out", model="average", metric="auc")),
    "osteosarcoma": (0.4, dict(experiment="4class_tile", model="improved", metric="accuracy")),
    "chest_xray": (0.7, dict(class_name="mean", experiment="test", model="kacl", metric="auc")),
}


def reproduce(paper, out, text=""):
    assert main(["reproduce", paper, "--out", str(out), "--params", text]) == 0
    return next(out.glob(f"*/{paper}*"))


@pytest.fixture(params=PAPERS)
def finished(request, run_of):
    return request.param, run_of(request.param)


def test_phantoms_are_learned_and_get_no_verdict(finished):
    paper, folder = finished
    floor, key = LEARNED[paper]
    assert floor < select_rows(pd.read_csv(folder / "metrics.csv"), **key).value.item() < 1
    assert (
        pd.read_csv(folder / "claims.csv").verdict.isna().all() and (folder / "splits.csv").exists()
    )
    for page in (folder / "report.html", folder.parents[1] / "index.html"):
        assert SYNTHETIC in page.read_text()


@pytest.mark.parametrize("finished", ["chest_xray"], indirect=True)
def test_every_chest_network_and_its_boxes_pass_a_floor(finished):
    metrics = pd.read_csv(finished[1] / "metrics.csv")
    networks = ["baseline", "kacl", "shuffled_radiomics", "random_regions"]
    experiments = ["test", "cross_validation"]
    aucs = select_rows(metrics, "mean", metric="auc", model=networks, experiment=experiments)
    assert len(aucs) == 8 and aucs.value.min() > 0.85
    boxes = select_rows(metrics, "all", threshold=0.1, experiment="test").set_index("model").value
    assert boxes[networks].min() > 0.35 and boxes.improved > boxes.blind + 0.15 > 0.55


@pytest.mark.parametrize("finished", ["breast"], indirect=True)
def test_every_breast_network_passes_a_floor_and_fusion_gains(finished):
    aucs = select_rows(pd.read_csv(finished[1] / "metrics.csv"), metric="auc")
    aucs = aucs.pivot(index="experiment", columns="model", values="value")
    singles = aucs[["mammography", "ultrasound"]].dropna()
    assert list(singles.index) == ["all_pairs", "fine_tuned", "leave_one_out", "lesions_60"]
    assert singles.min(axis=None) > 0.65 and aucs.improved.all_pairs > 0.85
    for fused in ("average", "learned"):
        assert aucs[fused][singles.index].mean() > singles.max(axis=1).mean() + 0.02


@pytest.mark.parametrize("finished", ["osteosarcoma"], indirect=True)
def test_every_tile_network_passes_a_floor_and_the_patient_alone_does_not(finished):
    metrics = pd.read_csv(finished[1] / "metrics.csv")
    found = (
        select_rows(metrics, metric="accuracy", experiment="2class_tile").set_index("model").value
    )
    assert found[["cnn", "resnet50", "vit", "hybrid", "improved"]].min() > 0.9 > found.commonest
    hybrid = select_rows(metrics, metric="accuracy", model="hybrid").set_index("experiment")
    assert hybrid.n["4class_matched"] == 120 and hybrid.value["4class_tile"] > 0.4


def test_scoring_a_run_gives_back_its_figures(finished, capsys):
    paper, folder = finished
    assert main(["score", paper, str(folder), "--json"]) == 0
    tables = pd.DataFrame(json.loads(capsys.readouterr().out)), pd.read_csv(folder / "metrics.csv")
    again, stored = (
        table.set_index(table[KEY].astype(object).fillna("").astype(str).agg("|".join, axis=1))
        for table in tables
    )
    assert ("iou_accuracy" in set(again.metric)) == (folder / "boxes.csv").exists()
    numbers = ["value", "low", "high", "n"]
    assert np.allclose(
        again[numbers].astype(float), stored.loc[again.index, numbers], equal_nan=True
    )


def test_predictions_need_no_images(finished, tmp_path):
    paper, folder = finished
    table = pd.read_csv(folder / "predictions.csv")
    table[table.experiment == LEARNED[paper][1]["experiment"]].to_csv(tmp_path / "p.csv")
    scored = reproduce(
        paper,
        tmp_path,
        f"dataset=sample data_dir={tmp_path}/none preset=quick predictions={tmp_path}/p.csv",
    )
    values = [
        select_rows(pd.read_csv(run / "metrics.csv"), **LEARNED[paper][1]).value.item()
        for run in (folder, scored)
    ]
    assert values[0] == pytest.approx(values[1]) and not (scored / "weights").exists()
    assert SYNTHETIC not in (scored / "report.html").read_text()


def test_own_table_of_one_modality_repeats_for_any_workers(tmp_path):
    source = phantom_folder("breast")
    table = pd.read_csv(source / "pairs.csv")[:26].filter(["lesion", "label", "ultrasound"])
    table.assign(ultrasound=f"{source}/" + table.ultrasound).to_csv(tmp_path / "mine.csv")
    text = f"dataset={tmp_path}/mine.csv preset=quick backbone=small_cnn size=32 seeds=1"
    text += " fusion=end_to_end"
    first, second = (
        reproduce("breast", tmp_path / str(n), f"{text} workers={n}") / "metrics.csv"
        for n in (1, 3)
    )
    assert first.parents[1].name == "mine" and first.read_bytes() == second.read_bytes()
    assert select_rows(pd.read_csv(first), experiment="leave_one_out", metric="auc").n.item() == 20
    final = pd.read_csv(first.with_name("final.csv")).query("model == 'ultrasound'")
    found = predict(first.parent, tmp_path / "mine.csv", model="ultrasound")
    assert np.allclose(found.score, final.score, atol=0.01)


@pytest.mark.parametrize("masked", [False, True])
def test_one_source_image_in_two_given_splits_stops_the_breast_notebook(tmp_path, capsys, masked):
    source = phantom_folder("breast")
    table = pd.read_csv(source / "pairs.csv")[:16].filter(
        ["lesion", "label", "mammography", "ultrasound"]
    )
    table[["mammography", "ultrasound"]] = f"{source}/" + table[["mammography", "ultrasound"]]
    table.loc[1, "ultrasound"] = shutil.copy(table.ultrasound[0], f"{tmp_path}/copy.png")
    if masked:  # the two crops then have no pixel in common
        table["ultrasound_mask"] = ["0.png", "1.png"] * 8
        for number, margins in enumerate([(10, 76), (76, 10)]):
            Image.fromarray(np.pad(np.ones((10, 10), bool), margins)).save(
                tmp_path / f"{number}.png"
            )
    table.assign(
        split=["test", "train"] + ["train", "train", "test", "test"] * 3 + ["train"] * 2
    ).to_csv(tmp_path / "mine.csv")
    text = f"dataset={tmp_path}/mine.csv preset=quick backbone=small_cnn size=32"
    assert main(["reproduce", "breast", "--out", str(tmp_path), "--params", text]) == 2
    assert "LEAK in fine_tuned: 1 identical images" in capsys.readouterr().err


def test_own_chest_table_without_boxes_in_two_processes(tmp_path):
    source = phantom_folder("chest_xray")
    table = pd.read_csv(source / "Data_Entry_2017.csv")[:150].filter(
        ["Image Index", "Patient ID", "Finding Labels"]
    )
    table["Image Index"] = f"{source}/images/" + table["Image Index"]
    table.to_csv(tmp_path / "mine.csv")
    notebook = f"--params=dataset={tmp_path}/mine.csv preset=quick backbone=small_cnn size=32"
    notebook += " seeds=1"
    assert main(["reproduce", "chest_xray", notebook, "--processes=2", f"--out={tmp_path}"]) == 0
    (folder,) = tmp_path.glob("mine/chest_xray*processes=2*")
    tested = pd.read_csv(folder / "splits.csv").query("split == 'test' == experiment").image
    scored = (
        pd.read_csv(folder / "predictions.csv")
        .query("split == 'test' == experiment and model == 'kacl'")
        .image
    )
    assert sorted(scored) == sorted(tested) and not (folder / "boxes.csv").exists()
    assert set(pd.read_csv(folder / "splits.csv").box_only) == {False}
    found = predict(folder, table["Image Index"][0], tmp_path / "new")
    assert len(found) == 1 and (tmp_path / "new" / "boxes.csv").exists()


def test_several_rows_of_a_lesion_give_it_one_score(tmp_path):
    source = phantom_folder("breast")
    table = pd.read_csv(source / "pairs.csv")[:60].filter(["label", "mammography", "ultrasound"])
    table[["mammography", "ultrasound"]] = f"{source}/" + table[["mammography", "ultrasound"]]
    table["lesion"] = table.index % 24
    table.loc[50:, "mammography"] = None
    table.to_csv(tmp_path / "mine.csv", index=False)
    folder = reproduce("breast", tmp_path, f"dataset={tmp_path}/mine.csv preset=quick seeds=1")
    predictions = pd.read_csv(folder / "predictions.csv").query("experiment == 'all_pairs'")
    assert (predictions.groupby("model").lesion.agg(["size", "nunique"]) == 24).all(axis=None)
    claims = " ".join(pd.read_csv(folder / "claims.csv").claim)
    assert "Two images beat one" in claims and not re.search("radiologist|BI-RADS|analogue", claims)


def test_own_tiles_are_fine_tuned(tmp_path):
    table = tiles.load(phantom_folder("osteosarcoma")).query("label in ['NT', 'VT']")[:40]
    ImageOps.mirror(Image.open(table.path.iloc[0])).save(tmp_path / "twin.png")
    table = pd.concat([table, table[:1].assign(path=f"{tmp_path}/twin.png", patient="other")])
    table[["path", "label", "patient"]].rename(columns={"path": "image"}).to_csv(
        tmp_path / "mine.csv"
    )
    text = f"dataset={tmp_path}/mine.csv preset=quick fine_tune=true size=32 epochs=1 folds=2"
    text += " cnn=small_cnn vit=small_cnn resnet50=small_cnn"
    folder = reproduce("osteosarcoma", tmp_path, text)
    notebook = load_definitions(PAPERS["osteosarcoma"].notebook)
    model = notebook.TileNetwork(Backbone("small_cnn", 32), 128, 2)
    model.load_state_dict(load_file(folder / "weights" / "2class_tile_fold0_cnn.safetensors"))
    final = pd.read_csv(folder / "final.csv").query("model == 'hybrid'").set_index("image").VT
    found = predict(folder, tmp_path / "mine.csv", model="hybrid")
    assert np.allclose(found.VT, final[found.image.map(tiles.tile_name)], atol=0.03)
    splits = pd.read_csv(folder / "splits.csv").query("~experiment.str.endswith('matched')")
    twins = splits[splits.image.isin(["twin", table.case.iloc[0]])]
    assert (twins.groupby(["experiment", "fold"]).split.agg(["size", "nunique"]) == [2, 1]).all(
        axis=None
    )
    assert "99.08" not in (folder / "claims.csv").read_text()


@pytest.mark.parametrize("paper", PAPERS)
def test_stored_notebooks_hold_a_standard_run_and_no_data(paper):
    notebook = nbformat.read(PAPERS[paper].notebook, 4)
    message = "The code has changed since its run. Use `make notebooks`."
    assert notebook.metadata[STORED_CODE] == digest_of_code(notebook), message
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert "Preset standard on the real sample" in cells[0].outputs[0].data["text/html"]
    for cell in cells:
        if "shows-data" in cell.metadata.get("tags", []):
            assert [output.data for output in cell.outputs] == [{"text/plain": LEFT_OUT}]
    assert PAPERS[paper].notebook.stat().st_size < 3e6


def test_nbval_fails_when_a_metric_is_wrong(tmp_path):
    notebook = nbformat.read(PAPERS["chest_xray"].notebook, 4)
    example = next(
        cell for cell in notebook.cells if "nbval-check-output" in cell.metadata.get("tags", [])
    )
    right = nbformat.v4.new_code_cell("from medeval_utils.metrics.ranking import auc")
    wrong = nbformat.v4.new_code_cell(
        "true_auc = auc\nauc = lambda truth, scores: 1 - true_auc(truth, scores)"
    )
    notebook.cells = [right, example, wrong, nbformat.from_dict({**example, "id": "again"})]
    nbformat.write(notebook, tmp_path / "n.ipynb")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval-lax",
        "--nbval-current-env",
        "-q",
        "n.ipynb",
    ]
    assert (
        "1 failed, 3 passed"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    )
