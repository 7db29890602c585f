"""Which of a run's models fits the new images, and building it from a notebook's definitions."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders import pairs
from medeval_utils.loaders.ownership import is_ours, read_ledger
from medeval_utils.runs import folders, notebooks
from medeval_utils.training.probe import find_probe_mismatch
from medeval_utils.training.saved import MANIFEST, Model, Predict, Saved
from medeval_utils.training.trainer import Trainer


def open_run(folder: Path, trainer: Trainer) -> Saved:
    if not (folder / folders.RECORD).is_file():
        raise UserError(f"{folder} holds no run. Name the folder that has its {folders.RECORD}.")
    parameters = folders.read_record(folder).get("parameters", {})
    if parameters.get("predictions"):
        raise UserError(f"{folder} scored a file, and trained nothing. Name a run that trained.")
    if not (folder / MANIFEST).is_file():
        raise UserError(
            f"{folder} lacks {MANIFEST}, and with it the final models, cuts, calibration and box "
            "priors. Runs before 0.3.0 did not save them, so run the paper again. "
            "docs/predicting.md shows how to load the weights that it has."
        )
    written = read_ledger(folder)

    def read(name: str) -> bytes:
        if not (folder / name).is_file() or (name in written and not is_ours(folder, name)):
            raise UserError(f"{folder / name} is missing or changed. Restore it, or run again.")
        return (folder / name).read_bytes()

    return Saved(read, parameters, trainer)


def _on_offer(models: Sequence[Model]) -> str:
    names: dict[str, list[str]] = {}
    for model in models:
        names.setdefault(" with ".join(model.modalities), []).append(model.name)
    parts = [
        f"{', '.join(own)} for {kind}" if kind else ", ".join(own) for kind, own in names.items()
    ]
    return f"This run has {'; '.join(parts)}."


def modality_of_files(models: Sequence[Model], name: str | None, given: str | None) -> str | None:
    """A file or a folder does not say what kind its images are, and a guess could be wrong."""
    known = {modality for model in models for modality in model.modalities}
    if given and not known:
        raise UserError("This paper's models take one kind of image. Leave out --modality.")
    if given:
        return given.casefold()
    if name in known:
        return name
    if len(known) > 1:
        raise UserError(
            "What kind of images are these? Give --modality, or a table with a column for each "
            f"modality. {_on_offer(models)}"
        )
    return next(iter(known), None)


def choose(models: Sequence[Model], name: str | None, cases: pd.DataFrame) -> Model:
    """The first that takes just these modalities. A model that is named may leave one out."""
    named = [model for model in models if name in (None, model.name)]
    if not named:
        raise UserError(f"There is no model '{name}'. {_on_offer(models)}")
    given = pairs.modalities(cases)
    fitting = [model for model in named if set(model.modalities) == set(given)]
    if name and not fitting:
        fitting = [model for model in named if list(model.modalities) == [name] and name in given]
    if not fitting:
        subject = f"The model {name} has not" if name else "No model has"
        raise UserError(f"{subject} learned from {' with '.join(given)}. {_on_offer(models)}")
    return fitting[0]


def build(saved: Saved, model: Model, notebook: Path) -> Predict:
    """With the `Predictor` of `notebook`, which must give the run's scores and boxes."""
    problem = f"The model {model.name} was not made by the code in {notebook}"
    remedy = "If you edited the notebook, name the copy that made the run with --notebook."
    try:
        predict = notebooks.load_definitions(notebook).Predictor(saved, model)
        mismatch = find_probe_mismatch(model, predict)
    except UserError, OSError:
        raise
    except Exception as error:  # code and weights that do not fit can fail in any way
        raise UserError(f"{problem} ({str(error)[:200]}). {remedy}") from error
    if mismatch:
        raise UserError(f"{problem}: its {mismatch} on the probe images differ. {remedy}")
    return predict
