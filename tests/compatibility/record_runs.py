"""Record results directories of release 0.3.0, and the predictions of their saved models.

Run this with the Python of that release: record_runs.py phantom|sample OUTPUT_DIRECTORY
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from medeval_utils import predict
from medeval_utils.backbones import in_float32
from medeval_utils.cli import main
from medeval_utils.loaders.ownership import LEDGER, write_file

RELEASE_COMMIT = "93d3d66"
IMAGES = Path(__file__).with_name("images")
RUN_PARAMETERS = {
    "sample": {
        "breast": "preset=quick",
        "osteosarcoma": "preset=quick",
        "chest_xray": "preset=quick",
    },
    "phantom": {
        "breast": "",
        "breast-end_to_end": "fine_tune=true fusion=end_to_end size=32 epochs=1",
        # size=40 is no multiple of the ViT's 16 px patches.
        "osteosarcoma": "resnet50=small_cnn vit=test_vit3 size=40",
        "osteosarcoma-end_to_end": "resnet50=small_cnn vit=small_cnn fine_tune=true size=32",
        "chest_xray": "seeds=1 train_images=400",
        "chest_xray-end_to_end": "seeds=1 train_images=400 backbone=small_cnn",
    },
}
# To save space, these runs keep only the listed models, their weights files, and no tables.
PARTIAL_RUNS = {
    "breast-end_to_end": (["learned", "average", "ultrasound"], ["final"]),
    "osteosarcoma-end_to_end": (["hybrid", "cnn", "vit"], ["hybrid", "cnn", "vit"]),
    "chest_xray-end_to_end": (["kacl"], ["kacl"]),
}


def copy_run(source: Path, destination: Path, patterns: list[str]) -> None:
    """Copy the files that match `patterns`, without the data's absolute path in run.json."""
    (destination / "weights").mkdir(parents=True)
    for pattern in (LEDGER, "run.json", "weights/models.json", *patterns):
        for path in source.glob(pattern):
            shutil.copyfile(path, destination / path.relative_to(source))
    record = json.loads((destination / "run.json").read_text())
    if not record["commit"].startswith(RELEASE_COMMIT) or record["commit"].endswith("dirty"):
        sys.exit(f"Expected medeval at commit {RELEASE_COMMIT}; got {record['commit']}.")
    record["data"]["path"] = record["parameters"]["dataset"]
    write_file(destination / "run.json", json.dumps(record, indent=1).encode())


def record_predictions(run: Path, paper: str, model: dict, expected_directory: Path) -> None:
    """Write `<model>/<input table>/predictions.csv`, and any `boxes.csv`."""
    table_name = "-".join([paper, *model["modalities"]])
    destination = expected_directory / model["name"] / table_name
    destination.mkdir(parents=True)
    with TemporaryDirectory() as directory, in_float32():
        predict(run, IMAGES / f"{table_name}.csv", directory, model["name"], device="cpu")
        for path in Path(directory).glob("*.csv"):
            shutil.copy(path, destination)


def record_run(name: str, dataset: str, output_directory: Path) -> None:
    paper = name.partition("-")[0]
    run = output_directory / "runs" / name
    model_names, weights_names = PARTIAL_RUNS.get(name, (None, ["*"]))
    patterns = [f"weights/{weights_name}.safetensors" for weights_name in weights_names]
    if model_names is None:
        patterns += ["*.csv", "*.txt"]

    parameters = f"dataset={dataset} {RUN_PARAMETERS[dataset][name]}"
    with TemporaryDirectory() as directory:
        if main(["reproduce", paper, "--params", parameters, "--out", directory]):
            sys.exit(f"The run {name} failed.")
        (source,) = Path(directory).glob(f"{dataset}/{paper}*")
        copy_run(source, run, patterns)

    for model in json.loads((run / "weights" / "models.json").read_text())["models"]:
        if model_names is None or model["name"] in model_names:
            record_predictions(run, paper, model, output_directory / "expected" / name)


if __name__ == "__main__":
    dataset, output_directory = sys.argv[1:]
    for name in RUN_PARAMETERS[dataset]:
        record_run(name, dataset, Path(output_directory).resolve())
