"""Load predictions and boxes, combine compared files, and compute their metrics table."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders import column_names
from medeval_utils.loaders.tables import Source, check_overrides
from medeval_utils.metrics.specs import DETAIL_METRICS
from medeval_utils.scoring import case_columns, run_files, selection
from medeval_utils.scoring.boxes import load_boxes
from medeval_utils.scoring.comparison import CaseSet, combine_files
from medeval_utils.scoring.metrics_table import compute_metrics
from medeval_utils.scoring.options import BOX_OPTIONS, ScoringOptions
from medeval_utils.scoring.pipeline import load_cases
from medeval_utils.scoring.protocols import TASKS
from medeval_utils.scoring.task import TaskConfig

LEAKAGE_NOTE = "Leakage was not checked beyond these rows. Give the split to medeval audit."


@dataclass(frozen=True)
class Predictions:
    options: ScoringOptions
    classification: CaseSet | None
    boxes: CaseSet | None

    def compute_metrics(self) -> pd.DataFrame:
        """Return the metrics table, with notes on what was read in `attrs["notes"]`."""
        settings = self.options.details, self.options.resamples, self.options.seed
        tables = []
        notes = []
        for part in filter(None, [self.classification, self.boxes]):
            tables.append(
                compute_metrics(part.cases, part.task.define_metrics, part.pairs, *settings)
            )
            notes += part.notes
        metrics = selection.select_metrics(pd.concat(tables), self.options).reset_index(drop=True)
        if self.options.metric is None and len(metrics) < sum(map(len, tables)):
            notes.append("Only the primary metrics are shown. For the rest, give --metric all.")
        metrics.attrs = {"notes": [*dict.fromkeys(notes), LEAKAGE_NOTE]}
        return metrics


def _select_and_combine(
    files: list[CaseSet], config: TaskConfig, options: ScoringOptions
) -> CaseSet | None:
    files = selection.select_cases(files, options)
    if not files or any(file.cases.empty for file in files):
        return None
    models = dict.fromkeys(files[0].cases.model.unique())
    pairs = [pair for pair in config.list_pairs(list(models)) if models.keys() >= set(pair)]
    combined = replace(files[0], pairs=pairs)
    if len(files) > 1:
        combined = combine_files(combined, files[1])
    cases = combined.cases.reset_index(drop=True)
    cases["seed"] = cases.seed.mask(cases.seed == case_columns.NO_SEED)
    return replace(combined, cases=cases)


def load_predictions(
    task_name: str, predictions: Source | None = None, **arguments: Any
) -> Predictions:
    """Read and validate the inputs of `score_<task_name>`, which takes the same `arguments`."""
    config = TASKS[task_name]
    options = ScoringOptions(**arguments)
    if config.has_option("boxes"):
        options = run_files.add_run_boxes(predictions, options)
    detail_metrics = {"auc", *DETAIL_METRICS} - {config.task_type.primary_metric[0]}
    if detail_metrics.intersection(map(str.lower, column_names.split_list(options.metric))):
        options = replace(options, details=True)
    if options.boxes is None and any(getattr(options, name) is not None for name in BOX_OPTIONS):
        raise UserError("An option that concerns boxes needs --boxes.")
    is_against_unused = options.against is not None and options.against_boxes is None
    if predictions is None and (options.boxes is None or is_against_unused or options.by):
        raise UserError("Give a predictions file, or only --boxes and perhaps --against-boxes.")

    files = [] if predictions is None else load_cases(config, predictions, options)
    box_files = [] if options.boxes is None else load_boxes(config, predictions, options)
    check_overrides(options.columns, [table for file in files + box_files for table in file.tables])
    selection.check_selection(files + box_files, options)
    classification = _select_and_combine(files, config, options)
    if classification:
        cases = case_columns.fill_subgroup_columns(classification.cases, options.by)
        classification = replace(classification, cases=cases)
    boxes = _select_and_combine(box_files, config, options)
    if classification is None and boxes is None:
        raise UserError("--experiment and --model select no rows that the files share.")
    return Predictions(options, classification, boxes)
