"""One function per task. Its signature has the `ScoringOptions` that apply to that task."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from medeval_utils.loaders.tables import Source
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.predictions import load_predictions
from medeval_utils.scoring.protocols import TASKS

DOCSTRING = """Score predictions, with 95% intervals. Task: {title}.

`predictions` is a DataFrame, a file or a run's directory, with {columns}.

Each keyword is a flag of `medeval score`, as `medeval score --help` and docs/scoring.md describe
them. `details=True` adds the metrics of `--report`.

Returns the metrics table. Its `attrs["notes"]` describe what was read.
"""


def _create_scorer(task_name: str, columns: str) -> Callable[..., pd.DataFrame]:
    def score(predictions: Source | None = None, **options: Any) -> pd.DataFrame:
        signature.bind(predictions, **options)  # raises TypeError for another task's option
        return load_predictions(task_name, predictions, **options).compute_metrics()

    config = TASKS[task_name]
    all_options = inspect.signature(ScoringOptions).parameters.values()
    parameters = [option for option in all_options if config.has_option(option.name)]
    first_parameter, _ = inspect.signature(score).parameters.values()
    signature = inspect.signature(score).replace(parameters=[first_parameter, *parameters])
    vars(score)["__signature__"] = signature
    score.__name__ = score.__qualname__ = f"score_{task_name}"
    score.__module__ = __name__
    score.__doc__ = DOCSTRING.format(title=config.title, columns=columns)
    return score


score_binary = _create_scorer("binary", "`label` and `score`")
score_multiclass = _create_scorer("multiclass", "`label`, and `prediction` or a score per class")
score_multilabel = _create_scorer("multilabel", "a 0/1 column and a score per class")
score_breast = _create_scorer("breast", "`lesion`, `label` and a score per modality")
score_osteosarcoma = _create_scorer("osteosarcoma", "`image`, and `prediction` or class scores")
score_chest_xray = _create_scorer("chest_xray", "`image` and a score per disease")
