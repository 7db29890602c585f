"""The page that `medeval score --report` writes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

from medeval_utils.errors import UserError
from medeval_utils.loaders.ownership import discard, read_ledger, refuse_foreign, write_files
from medeval_utils.loaders.table_files import encode_csv
from medeval_utils.metrics.specs import DETAIL_METRICS
from medeval_utils.pages import html
from medeval_utils.pages.thumbnails import encode_thumbnails
from medeval_utils.plots import charts, panels
from medeval_utils.plots.tables import compact
from medeval_utils.runs.folders import RECORD, comes_from_phantoms
from medeval_utils.scoring import curves
from medeval_utils.scoring.claims import format_metric_name
from medeval_utils.scoring.predictions import Predictions
from medeval_utils.scoring.rows import COLUMNS, select_rows
from medeval_utils.scoring.task import Task
from medeval_utils.scoring.worst_errors import list_worst_errors

TITLE_PREFIX = "Scores for "
PAGE = "report.html"
TABLE = "metrics.csv"
MAX_PLOTTED_CLASSES = 24


class Block(NamedTuple):
    title: str
    table: pd.DataFrame
    figures: dict[str, Figure | None] = {}  # by file name
    text: str = ""


def _build_table(rows: pd.DataFrame, index: list[str], columns: str | None = None) -> pd.DataFrame:
    return compact(rows.assign(metric=rows.apply(format_metric_name, axis=1)), index, columns)


def _build_blocks(cases: pd.DataFrame, task: Task, metrics: pd.DataFrame) -> Iterator[Block]:
    """For one experiment and split."""
    rows = select_rows(metrics, split=...)
    box_rows = rows[rows.metric == "iou_accuracy"]
    detail_rows = rows[rows.metric.isin(DETAIL_METRICS)]
    main_rows = rows.drop(box_rows.index).drop(detail_rows.index)
    has_figures = rows["class"].nunique() <= MAX_PLOTTED_CLASSES + 2
    if len(main_rows):
        block = Block("Metrics", _build_table(main_rows, ["model", "metric", "class"]))
        if has_figures:
            title = "Confusion matrices"
            if "score" in cases:
                threshold = 0.5 if task.options.threshold is None else task.options.threshold
                title += f", at a threshold of {threshold:g}"
            title += ", summed over seeds" if cases.seed.nunique() > 1 else ""
            roc = charts.roc(curves.compute_roc_curves(cases, task))
            confusions = charts.confusions(curves.compute_confusions(cases, task), title)
            yield block._replace(figures={"roc": roc, "confusions": confusions})
        else:
            yield block._replace(text=f"Figures are drawn for up to {MAX_PLOTTED_CLASSES} classes.")
    if len(box_rows):
        figure = charts.iou_curves(metrics) if has_figures else None
        table = compact(box_rows, ["model", "class"], "threshold")
        yield Block("Localisation", table, {"boxes": figure})
    if len(differences := select_rows(metrics, split=..., against=...)):
        text = "Each is model minus against. The p-values of single classes are Holm-adjusted."
        table = _build_table(differences, ["model", "against", "metric", "class"])
        yield Block("Paired differences", table, text=text)
    if len(detail_rows):
        figure = (
            charts.calibration(curves.compute_calibration_curves(cases, task))
            if has_figures
            else None
        )
        table = _build_table(detail_rows, ["model", "class"], "metric")
        text = " ".join(f"{note}." for note in detail_rows.note.dropna().unique())
        yield Block("Precision, sensitivity and calibration", table, {"calibration": figure}, text)
    metric, class_name = task.primary_metric
    filters: dict[str, Any] = {"split": ..., "subgroup": ..., "metric": metric}
    if len(subgroup_rows := select_rows(metrics, class_name, **filters)):
        figure = charts.subgroups(metrics, metric, class_name, subgroup_rows.split.iloc[0])
        table = _build_table(subgroup_rows, ["model", "metric", "subgroup"])
        yield Block("Subgroups", table, {"subgroups": figure})
    if len(differences := select_rows(metrics, class_name, against=..., **filters)):
        table = _build_table(differences, ["model", "against", "metric", "subgroup"])
        yield Block("Paired differences in subgroups", table)


def _list_errors(predictions: Predictions, experiment: str, split: str) -> Iterator[dict[str, Any]]:
    for part, suffix in ((predictions.classification, ""), (predictions.boxes, ": boxes")):
        if part:
            cases = part.cases[(part.cases.experiment == experiment) & (part.cases.split == split)]
            for model, model_cases in cases.groupby("model", sort=False):
                errors = list_worst_errors(model_cases, part.task).round(3)
                yield {"title": f"{model}{suffix}", "rows": errors.to_dict("records")}


def _is_report_table(path: Path) -> bool:
    """Whether a metrics.csv has our columns, and lies where a report was written."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        has_our_columns = file.readline().startswith(",".join(COLUMNS))
    return has_our_columns and (TABLE in read_ledger(path.parent) or path.with_name(PAGE).exists())


def check_report_directory(directory: Path) -> None:
    if (directory / RECORD).exists():
        raise UserError(f"{directory} holds a run, whose report would be replaced. Choose another.")
    refuse_foreign(directory / PAGE, partial(html.is_our_page, title=TITLE_PREFIX))
    refuse_foreign(directory / TABLE, _is_report_table)


def write_report(
    task_title: str,
    sources: list[str],
    predictions: Predictions,
    metrics: pd.DataFrame,
    directory: Path,
    image_directory: Path | None = None,
) -> Path:
    """Write the page, its figures and `metrics.csv`. `sources` name the files that are compared."""
    check_report_directory(directory)
    panels.use_style()
    is_synthetic = any(map(comes_from_phantoms, sources))
    scored = predictions.classification or predictions.boxes
    assert scored
    files = {TABLE: encode_csv(metrics)}
    sections: list[dict[str, Any]] = []
    for number, ((experiment, split), rows) in enumerate(
        metrics.groupby(["experiment", "split"], sort=False), 1
    ):
        cases = scored.cases[
            (scored.cases.experiment == experiment) & (scored.cases.split == split)
        ]
        blocks = []
        for block in _build_blocks(cases, scored.task, rows):
            content = [html.table(block.table)]
            for name, figure in block.figures.items():
                if figure:
                    if is_synthetic:
                        panels.mark_synthetic(figure)
                    svg = files[f"figures/{number}_{name}.svg"] = panels.svg(figure)
                    content.append(html.wide(html.image(svg, figure)))
            blocks.append({"title": block.title, "text": block.text, "content": content})
        title = f"{split.capitalize()} cases" + (
            "" if experiment == "test" else f" of {experiment}"
        )
        errors = list(_list_errors(predictions, experiment, split))
        sections.append({"title": title, "blocks": blocks, "errors": errors})

    names = {row["name"] for part in sections for model in part["errors"] for row in model["rows"]}
    title = TITLE_PREFIX + " against ".join(sources)
    body = Template(html.asset("scores.html.j2"), autoescape=True).render(
        title=title,
        task_title=task_title,
        synthetic_notice=html.SYNTHETIC if is_synthetic else "",
        sections=sections,
        has_images=image_directory is not None,
        images=encode_thumbnails(names, image_directory) if image_directory else {},
        notes=[*metrics.attrs["notes"], html.INTERVALS],
    )
    files[PAGE] = html.page(title, body, html.asset("page.css"))
    earlier_figures = {name for name in read_ledger(directory) if name.startswith("figures/")}
    write_files(directory, files)
    discard(directory, earlier_figures - set(files))
    return directory / PAGE
