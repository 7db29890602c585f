"""`predict`: a finished run's model, on new images."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medeval_utils.errors import UserError
from medeval_utils.loaders import image_stream, new_images
from medeval_utils.loaders.paths import absolute
from medeval_utils.loaders.progress import progress, tell
from medeval_utils.papers import PAPERS, Paper
from medeval_utils.runs import folders, model_choice, prediction_files
from medeval_utils.training.saved import Answer, Model, Predict, Reading
from medeval_utils.training.trainer import Trainer

BATCH_SIZE = 16
PICTURE = Reading(256)  # under a heat map


def _read_cases(paper: Paper, source: Path, modality: str | None) -> pd.DataFrame:
    if not source.exists():
        raise UserError(f"{source} does not exist. Name an image, a folder or a table.")
    if modality and new_images.is_table(source):
        raise UserError("A table's headings name its modalities. Leave out --modality.")
    loader = import_module(f"medeval_utils.loaders.{paper.own_loader}")
    return loader.load_new(source, modality)


def _files(cases: pd.DataFrame, model: Model) -> list[image_stream.Row]:
    endings = [f"_{name}" for name in model.modalities] or [""]
    paths = cases[[f"path{ending}" for ending in endings]].to_numpy()
    masks = cases.reindex(columns=[f"mask{ending}" for ending in endings])
    masks = masks.astype(object).fillna("").to_numpy()
    return [list(zip(*row, strict=True)) for row in zip(paths, masks, strict=True)]


@torch.no_grad()
def _answers(
    cases: pd.DataFrame, model: Model, predict: Predict, with_pictures: bool
) -> Iterator[tuple[Answer, np.ndarray]]:
    """For each batch, with the pictures to draw its maps on. A case's rows stay in one batch."""
    numbers, names = pd.factorize(cases.iloc[:, 0])
    starts = np.arange(0, len(names), BATCH_SIZE)
    batches = np.split(numbers, np.searchsorted(numbers, starts[1:]))
    readings = [*model.readings, PICTURE] if with_pictures else model.readings
    stream = image_stream.in_batches(_files(cases, model), readings, list(map(len, batches)))
    bar = None
    for batch, pixels in zip(batches, stream, strict=True):
        if bar is None:  # all the images have now been checked
            bar = progress(None, "Predicting", total=len(names))
        answer = predict(pixels[: len(model.readings)], batch - batch[0])
        yield answer, pixels[-1]
        bar.update(len(answer.chances))
    if bar is not None:
        bar.close()


def _notes(record: dict[str, Any], model: Model, cases: pd.DataFrame) -> list[str]:
    notes = [
        f"Model {model.name}, trained on {model.trained_on}. {record['description']}",
        "Scores on images that it trained on are no test. Other scanners or patients may fool it.",
    ]
    if record["synthetic"]:
        notes.append("It has seen only synthetic phantoms, and knows nothing of real patients.")
    masks = cases.reindex(columns=[f"mask_{name}" for name in model.modalities])
    if unmasked := masks.isna().to_numpy().sum():
        notes.append(f"{unmasked:,} images have no mask, and are taken as crops around a lesion.")
    return [*notes, prediction_files.NOTICE]


def predict(
    run: str | Path,
    images: str | Path,
    out: str | Path | None = None,
    model: str | None = None,
    *,
    modality: str | None = None,
    heat_maps: bool = False,
    notebook: str | Path | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Score new images with a model that a run saved. Not for clinical use.

    Args:
        run: A results folder.
        images: An image, a folder, or a table like those to train on, with or without labels.
        out: A folder for `predictions.csv` and, if the model locates findings, `boxes.csv`.
        model: By default `improved`, or else the first that takes these modalities.
        modality: What the images in a file or a folder are, if the run knows several kinds.
        heat_maps: Also draw each image under its maps, in `out`.
        notebook: Your edited copy, if that made the run. Its definitions are executed.
        device: As for a run.

    Returns:
        The predictions, with a row for each image or lesion.
    """
    folder = absolute(run)
    source = absolute(images)
    destination = absolute(out) if out else None
    if heat_maps and not destination:
        raise UserError("Heat maps need a folder. Give out.")
    saved = model_choice.open_run(folder, Trainer(device))
    record = folders.read_record(folder)
    paper = PAPERS[record["paper"]]
    if heat_maps and not paper.has_boxes:
        raise UserError(f"The models of {paper.name} give no heat maps. Leave the option out.")
    if destination:
        prediction_files.check_folder(destination, source)

    if not new_images.is_table(source):
        modality = model_choice.modality_of_files(saved.models, model, modality)
    cases = _read_cases(paper, source, modality)
    chosen = model_choice.choose(saved.models, model, cases)
    code = absolute(notebook) if notebook else paper.notebook
    predict_batch = model_choice.build(saved, chosen, code)

    files = prediction_files.Collected(cases, chosen, destination)
    for answer, pictures in _answers(cases, chosen, predict_batch, heat_maps):
        if heat_maps:
            files.draw(answer, pictures)
        files.add(answer)
    notes = _notes(record, chosen, cases)
    predictions = files.finish(notes)
    tell("\n".join(notes))
    return predictions
