"""A run's saved models on new images."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medeval_utils import UserError, predict
from medeval_utils.cli import main
from medeval_utils.loaders import breast_usg, image_stream, nih, pairs
from medeval_utils.loaders import osteosarcoma as tiles
from medeval_utils.loaders.box_tables import BOX
from medeval_utils.loaders.images import read_image
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms import phantom_folder

CLOSE = 0.02  # bfloat16 rounds a little differently in another batch


def stored(folder, file, query):
    return pd.read_csv(folder / f"{file}.csv", low_memory=False).query(query)


def table_of(rows, paths, tmp_path):
    rows.assign(image=rows.image.map(paths)).to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


@pytest.fixture
def lesions(tmp_path):
    source = phantom_folder("breast")
    table = pd.read_csv(source / "pairs.csv").filter(
        ["lesion", "label", "mammography", "ultrasound"]
    )
    table[["mammography", "ultrasound"]] = f"{source}/" + table[["mammography", "ultrasound"]]
    table.to_csv(tmp_path / "lesions.csv", index=False)
    return tmp_path / "lesions.csv"


@pytest.mark.parametrize(
    ("model", "file", "query"),
    [
        (None, "predictions", "model == 'improved' and split == 'test'"),
        ("kacl_seed0", "predictions", "model == 'kacl' and seed == 0 and experiment == split"),
        ("kacl", "final", "model == 'kacl'"),
    ],
)
def test_x_rays_get_their_stored_scores(run_of, tmp_path, model, file, query):
    run = run_of("chest_xray")
    rows = stored(run, file, query)[:40]
    paths = nih.images_in(phantom_folder("chest_xray"))
    source = table_of(rows[["image", "true_findings"]], paths, tmp_path)
    found = predict(run, source, tmp_path / "out", model)
    assert np.allclose(found[nih.CLASSES], rows[nih.CLASSES], atol=CLOSE)
    assert rows[nih.CLASSES].std().min() > 2 * CLOSE
    assert main(["score", "chest_xray", str(tmp_path / "out")]) == 0


@pytest.mark.parametrize(("model", "name"), [("improved", "improved"), ("kacl_seed0", "kacl")])
def test_x_rays_get_their_stored_boxes(run_of, tmp_path, model, name):
    run = run_of("chest_xray")
    rows = stored(run, "boxes", f"model == '{name}' and seed != 1").dropna(subset="x")[:40]
    paths = nih.images_in(phantom_folder("chest_xray"))
    predict(run, table_of(rows[["image"]], paths, tmp_path), tmp_path / "out", model)
    found = pd.read_csv(tmp_path / "out" / "boxes.csv").set_index(["image", "class"])
    found = found.loc[list(zip(rows.image.map(paths), rows["class"], strict=True))]
    assert np.isclose(found[BOX], rows[BOX], atol=0.01).all(1).mean() > 0.9
    boxes = ["--boxes", tmp_path / "out" / "boxes.csv", "--true-boxes", run / "true_boxes.csv"]
    assert main(["score", "chest_xray", *map(str, boxes)]) == 0


def test_heat_maps_are_drawn_on_request_and_never_taken_for_images(run_of, tmp_path, capsys):
    for path in list(nih.images_in(phantom_folder("chest_xray")).values())[:2]:
        shutil.copy(path, tmp_path)
    command = ["predict", str(run_of("chest_xray")), str(tmp_path), "--out", str(tmp_path / "out")]
    assert main([*command, "--heat-maps"]) == main([*command, "--heat-maps"]) == 0
    assert "2 predictions" in capsys.readouterr().out.splitlines()[-1]
    assert len(list(tmp_path.glob("out/heat_maps/*.png"))) == 2
    for name in ("predictions.csv", "boxes.csv", "about.txt"):
        assert "Not for clinical use" in (tmp_path / "out" / name).read_text()
    assert main(command) == 0 and not (tmp_path / "out" / "heat_maps").exists()


@pytest.mark.parametrize("model", ["improved", "hybrid", "resnet50", "4class_tile_fold0_hybrid"])
def test_tiles_get_their_stored_scores(run_of, tmp_path, model):
    run = run_of("osteosarcoma")
    rows = stored(run, "final", f"model == '{model}'")[::4]
    if "fold0" in model:
        where = "experiment == '4class_tile' and split == 'test'"
        tested = stored(run, "splits", f"{where} and fold == 0").image
        rows = stored(run, "predictions", f"{where} and model == 'hybrid'")
        rows = rows[rows.image.isin(tested)]
    paths = tiles.images_in(phantom_folder("osteosarcoma"))
    source = table_of(rows[["image", "label"]], paths, tmp_path)
    found = predict(run, source, tmp_path / "out", model)
    assert len(rows) >= 30 and np.allclose(found[tiles.CLASSES], rows[tiles.CLASSES], atol=CLOSE)
    assert main(["score", "osteosarcoma", str(tmp_path / "out")]) == 0


@pytest.mark.parametrize("model", ["improved", "learned", "average", "ultrasound", "fine_tuned"])
def test_lesions_get_their_stored_scores(run_of, lesions, tmp_path, model):
    run = run_of("breast")
    rows = stored(run, "final", f"model == '{model}' and experiment == 'all_pairs'")
    if model == "fine_tuned":
        rows = stored(run, "predictions", "model == 'learned' and experiment == 'fine_tuned'")
    found = predict(run, lesions, tmp_path / "out", model).set_index("lesion").score
    assert rows.score.std() > 0.1
    assert np.allclose(found[rows.lesion.astype(str)], rows.score, atol=CLOSE)
    assert main(["score", "breast", str(tmp_path / "out")]) == 0


def test_the_modalities_choose_the_model(run_of, lesions, tmp_path):
    run = run_of("breast")
    scans = breast_usg.load(phantom_folder("breast") / "breast-usg")
    names = {"path_ultrasound": "Ultrasound", "mask_ultrasound": "ultrasound mask"}
    scans.rename(columns=names)[["lesion", *names.values()]].to_csv(tmp_path / "scans.csv")
    expected = stored(run, "final", "experiment == 'ultrasound_only'").set_index("lesion").score
    found = predict(run, tmp_path / "scans.csv").set_index("lesion").score
    assert np.allclose(found, expected[found.index], atol=CLOSE)

    image = shutil.copy(scans.path_ultrasound[0], tmp_path / "a.png")
    shutil.copy(scans.mask_ultrasound[0], tmp_path / "a_mask.png")
    alone = predict(run, image, modality="ultrasound").score.item()
    assert alone == pytest.approx(expected[scans.lesion[0]], abs=CLOSE)
    with pytest.raises(UserError, match="Give --modality"):
        predict(run, image, model="improved")
    pd.read_csv(lesions).rename(columns={"mammography": "mri"}).to_csv(lesions)
    with pytest.raises(UserError, match="No model has learned from mri with ultrasound"):
        predict(run, lesions)


def test_columns_match_by_name_and_a_lesions_rows_give_one_score(run_of, lesions):
    table = pd.read_csv(lesions)[:40]
    table.to_csv(lesions)
    single = predict(run_of("breast"), lesions, model="learned").set_index("lesion").score
    twice = table.assign(lesion=table.index % 20).iloc[::-1, ::-1].drop(columns="label")
    twice.to_csv(lesions)
    found = predict(run_of("breast"), lesions, model="learned").set_index("lesion").score
    expected = single[table.lesion.astype(str)].to_numpy().reshape(2, 20).mean(0)
    assert np.allclose(found[list(map(str, range(20)))], expected, atol=CLOSE)


def test_other_code_than_the_runs_is_refused(run_of, lesions, tmp_path):
    edited = PAPERS["breast"].notebook.read_text().replace("nn.Tanh()", "nn.ReLU()")
    (tmp_path / "edited.ipynb").write_text(edited)
    with pytest.raises(UserError, match="was not made by the code"):
        predict(run_of("breast"), lesions, model="average", notebook=tmp_path / "edited.ipynb")


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [
        ("kacl", "map_boxes(maps[cuts == cut], cut)", "map_boxes(maps[cuts == cut], cut + 0.1)"),
        ("improved", "(beliefs @ self.overlaps).argmax(1)", "beliefs.argmax(1)"),
    ],
)
def test_edited_box_code_is_refused(run_of, tmp_path, model, old, new):
    source = PAPERS["chest_xray"].notebook.read_text()
    assert old in source
    (tmp_path / "edited.ipynb").write_text(source.replace(old, new))
    image = next(iter(nih.images_in(phantom_folder("chest_xray")).values()))
    with pytest.raises(UserError, match="its boxes on the probe images differ"):
        predict(run_of("chest_xray"), image, model=model, notebook=tmp_path / "edited.ipynb")


def test_heat_map_title_is_not_parsed_as_mathtext(run_of, tmp_path):
    image = next(iter(nih.images_in(phantom_folder("chest_xray")).values()))
    source = shutil.copy(image, tmp_path / "scan$_$1.png")
    predict(run_of("chest_xray"), source, tmp_path / "out", heat_maps=True)
    assert (tmp_path / "out" / "heat_maps" / "1_scan$_$1.png").is_file()


def test_images_outside_class_directories_are_predicted_without_a_label(run_of, tmp_path):
    names = ["benign/a.png", "benign/b.png", "loose.png", "malign/c.png"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(phantom_folder("breast") / "ultrasound" / "L000.png", tmp_path / name)
    predictions = predict(run_of("breast"), tmp_path, modality="ultrasound").set_index("lesion")
    assert predictions.label.fillna("")[names].tolist() == ["benign", "benign", "", ""]
    assert predictions.score.notna().all()


def test_every_unreadable_image_is_listed_and_nothing_is_written(run_of, tmp_path):
    good = Path(next(iter(tiles.images_in(phantom_folder("osteosarcoma")).values())))
    shutil.copy(good, tmp_path)
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:900])
    (tmp_path / "text.png").write_text("no picture")
    with pytest.raises(UserError, match=r"(?s)cut\.jpg.*text\.png"):
        predict(run_of("osteosarcoma"), tmp_path, tmp_path / "out", "cnn")
    assert not (tmp_path / "out").exists()


def test_no_run_and_no_file_of_a_user_is_replaced(run_of, lesions, tmp_path):
    run = run_of("breast")
    with pytest.raises(UserError, match="holds a run"):
        predict(run, lesions, run)
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(UserError, match="not a file that medeval wrote"):
        predict(run, lesions, tmp_path)


def test_a_run_of_format_1_is_told_what_it_lacks(tmp_path, capsys):
    run = Path(__file__).with_name("format_1")
    assert main(["predict", str(run), str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "lacks weights/models.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["benign/a.png", "benign/a_MASK.png"], {"benign/a_MASK.png": "benign"}),
        (["0/a.png", "1/a.png"], {"0/a.png": "benign", "1/a.png": "malignant"}),
        (["1/a.png", "2/a.png"], {"1/a.png": None, "2/a.png": None}),
    ],
)
def test_only_class_folders_give_labels(tmp_path, names, labels):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    cases = pairs.load_new(tmp_path, "ultrasound")
    assert {row["lesion"]: row.get("label") for row in cases.to_dict("records")} == labels


def test_masks_under_another_name_are_not_taken_for_scans():
    with pytest.raises(UserError, match="_tumor.png seems to be a mask"):
        pairs.load_new(phantom_folder("breast") / "breast-usg", "ultrasound")


@pytest.mark.parametrize("spool", [0, 20_000, 2**30])
def test_the_stream_gives_what_read_image_does(tmp_path, monkeypatch, spool):
    monkeypatch.setattr(image_stream, "SPOOL_BYTES", spool)
    paths = [str(tmp_path / f"{number}.png") for number in range(14)]
    for number, path in enumerate(paths):
        Image.fromarray(
            np.random.default_rng(number).integers(256, size=(9, 7, 3), dtype="u1")
        ).save(path)
    rows = [
        [(first, ""), (second, "")] for first, second in zip(paths[::2], paths[1::2], strict=True)
    ]
    batches = list(image_stream.in_batches(rows, [(32, 3, 0.2), (5, 1, 0.2)], [3, 4]))
    for found, reading in zip(zip(*batches, strict=True), [(32, 3), (5, 1)], strict=True):
        assert np.array_equal(np.vstack(found), [read_image(path, *reading) for path in paths])


def test_the_streams_memory_does_not_grow_with_the_images(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    peaks = []
    for count in (320, 1280):
        tracemalloc.start()
        rows = [[(str(tmp_path / "a.png"), "")]] * count
        for _ in image_stream.in_batches(rows, [(256, 1, 0.2)], [16] * (count // 16)):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
