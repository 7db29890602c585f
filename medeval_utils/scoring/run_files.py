"""A run's results directory, given in place of its predictions and boxes."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from medeval_utils.errors import UserError
from medeval_utils.loaders.box_tables import FRAME
from medeval_utils.loaders.tables import Source
from medeval_utils.scoring.options import ScoringOptions


def get_directory(source: Source | None) -> Path | None:
    if isinstance(source, str | Path) and Path(source).is_dir():
        return Path(source)
    return None


def find_predictions(source: Source) -> Source:
    directory = get_directory(source)
    if directory is None:
        return source
    if not (directory / "predictions.csv").is_file():
        raise UserError(
            f"{directory} is a directory without predictions.csv. "
            "Name a file, or the directory of a run that trained its models."
        )
    return directory / "predictions.csv"


def describe_run(source: Source) -> list[str]:
    directory = get_directory(source)
    if directory is None or not (directory / "run.json").is_file():
        return []
    try:
        is_synthetic = json.loads((directory / "run.json").read_bytes())["synthetic"]
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(f"{directory / 'run.json'} is damaged. Name the files instead.") from error
    return [f"The run {directory.name} used synthetic phantoms."] if is_synthetic else []


def _get_true_box_options(run: Path, options: ScoringOptions) -> dict[str, Any]:
    if options.true_boxes is not None or not (run / "run.json").is_file():
        return {}
    if (run / "true_boxes.csv").is_file():
        return {"true_boxes": run / "true_boxes.csv", "true_box_frame": FRAME}
    return {"box_images": run / "box_images.txt"}


def _find_directory_with_boxes(source: Source | None) -> Path | None:
    directory = get_directory(source)
    return directory if directory and (directory / "boxes.csv").is_file() else None


def add_run_boxes(predictions: Source | None, options: ScoringOptions) -> ScoringOptions:
    """Fill the box options that were not given, so that a run's boxes score as in that run."""
    run = _find_directory_with_boxes(predictions)
    defaults: dict[str, Any] = {}
    if options.boxes is None:
        if run is None or not (run / "run.json").is_file():
            return options
        defaults = {"boxes": run / "boxes.csv", "box_frame": FRAME, "box_format": "xywh"}
        defaults |= _get_true_box_options(run, options)
    other_run = _find_directory_with_boxes(options.against)
    if other_run and options.against_boxes is None:
        defaults = defaults or _get_true_box_options(other_run, options)
        defaults["against_boxes"] = other_run / "boxes.csv"
        defaults |= {"against_box_frame": FRAME, "against_box_format": "xywh"}
    missing = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return replace(options, **missing)
