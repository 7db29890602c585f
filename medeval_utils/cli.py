"""The `medeval` command. Lazy imports keep its start fast."""

import argparse
import json
import logging
import shlex
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from medeval_utils import __version__
from medeval_utils.errors import NotebookError, UserError
from medeval_utils.loaders.box_tables import FORMATS
from medeval_utils.loaders.paths import absolute
from medeval_utils.loaders.progress import is_first_process, tell
from medeval_utils.metrics.bootstrap import RESAMPLES
from medeval_utils.papers import PAPERS, Paper
from medeval_utils.plots.paper_tables import format_table
from medeval_utils.plots.tables import printable
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.predictions import load_predictions
from medeval_utils.scoring.protocols import TASKS
lazy from medeval_utils.loaders.ownership import refuse_foreign, write_file
lazy from medeval_utils.loaders.table_files import encode_csv
lazy from medeval_utils.pages import article, index, scores, slides
lazy from medeval_utils.runs import data_choice, headless, plans, predicting, processes, stored
lazy from medeval_utils.splits.audit import audit

FOUND_A_FAULT = 1  # exit statuses
USERS_MISTAKE = 2
INTERRUPTED = 130


def _add_pages(finished: Path, earlier: Path) -> None:

    article.write_report(finished)
    if slides.has_a_users_deck(earlier):
        tell(f"{earlier / slides.DECK} is your own, so it stays, and no deck is made.")
    else:
        slides.write_slides(finished)


def _reproduce_here(paper: Paper, values: dict[str, Any], out: Path) -> None:

    index.check_index(out)
    plan = plans.make_plan(paper, values, out)
    if is_first_process():
        headless.run(plan, _add_pages)
        index.write_index(out)
    else:
        headless.execute(plan)


def run_reproduce(arguments: argparse.Namespace) -> int:

    if processes.is_under_torchrun() and not arguments.paper:
        raise UserError("Under torchrun, name one paper.")
    papers = [plans.paper_of(arguments.paper)] if arguments.paper else list(PAPERS.values())
    texts = dict(arguments.given)
    for paper, values in zip(papers, plans.checked_values(papers, texts), strict=True):
        count = processes.count_to_start(values, arguments.processes)
        if count == 1:
            _reproduce_here(paper, values, absolute(arguments.out))
            continue
        status = processes.start(count, arguments.paper or paper.name, texts, arguments.out)
        if status:
            return status
    return 0


def _get_scoring_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given. Those of another task are refused."""
    values = vars(arguments) | {"details": bool(arguments.report)}
    names = [field.name for field in fields(ScoringOptions) if values.get(field.name) is not None]
    for name in names:
        if not TASKS[arguments.what].has_option(name):
            raise UserError(f"--{name.replace('_', '-')} does not apply to {arguments.what}.")
    return {name: values[name] for name in names}


def _format_metrics(metrics: pd.DataFrame, style: str, by: str | None) -> str:
    if style == "json":
        rows = metrics.astype(object).where(metrics.notna(), None)
        return json.dumps(rows.to_dict("records"))
    return printable(metrics) if style == "text" else format_table(metrics, style, by)


def run_score(arguments: argparse.Namespace) -> int:
    options = _get_scoring_options(arguments)
    main_file = arguments.file or arguments.boxes
    if not main_file:
        raise UserError("Name a predictions file.")
    if arguments.images and not (arguments.report and arguments.images.is_dir()):
        raise UserError(f"--images needs --report, and a directory; got {arguments.images}.")
    if arguments.report:
        scores.check_report_directory(arguments.report)

    predictions = load_predictions(arguments.what, arguments.file, **options)
    metrics = predictions.compute_metrics()
    print(_format_metrics(metrics, arguments.format, arguments.by))
    print(*metrics.attrs["notes"], sep="\n", file=sys.stderr)
    if arguments.report:
        title = TASKS[arguments.what].title
        sources = list(filter(None, [main_file, arguments.against or arguments.against_boxes]))
        page = scores.write_report(
            title, sources, predictions, metrics, arguments.report, arguments.images
        )
        print(f"Report: {page}", file=sys.stderr)
    return 0


def run_predict(arguments: argparse.Namespace) -> int:

    predictions = predicting.predict(
        arguments.run,
        arguments.images,
        arguments.out,
        arguments.model,
        modality=arguments.modality,
        heat_maps=arguments.heat_maps,
        notebook=arguments.notebook,
        device=arguments.device,
    )
    print(f"{len(predictions):,} predictions are in {arguments.out}. Not for clinical use.")
    return 0


def run_audit(arguments: argparse.Namespace) -> int:

    if arguments.groups:
        refuse_foreign(arguments.groups, lambda old: old.read_bytes().startswith(b"image,group\n"))
    found = audit(arguments.file, arguments.images, not arguments.groups, arguments.columns)
    if arguments.groups:
        write_file(arguments.groups, encode_csv(found.groups))
        print(f"{found.groups.group.nunique():,} groups are in {arguments.groups}.")
    print(found)
    return 0 if found.leaks.empty else FOUND_A_FAULT


def run_data(arguments: argparse.Namespace) -> int:

    if arguments.dataset == "full" and not arguments.paper:
        raise UserError(
            f"The full data need a paper. Name one of {', '.join(PAPERS)} (PAPER= for make)."
        )
    for paper in [PAPERS[arguments.paper]] if arguments.paper else PAPERS.values():
        dataset = data_choice.resolve(paper, arguments.dataset, arguments.data_dir)
        print(f"{paper.name}: {dataset.path}")
    return 0


def run_notebooks(arguments: argparse.Namespace) -> int:

    stored.copy_notebooks(arguments.folder)
    return 0


def run_slides(arguments: argparse.Namespace) -> int:

    index.check_index(arguments.out)
    print(*slides.write_decks(arguments.out), sep="\n")
    index.write_index(arguments.out)
    return 0


def _assignments(text: str) -> list[list[str]]:
    """Quotes group words as in a shell, but a backslash stays, as in a Windows path."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    words.escape = ""
    try:
        pairs = [word.split("=", 1) for word in words]
    except ValueError:
        raise argparse.ArgumentTypeError(f"a quote is not closed in: {text}") from None
    if any(len(pair) != 2 for pair in pairs):
        raise argparse.ArgumentTypeError(f"write each as NAME=VALUE, not '{text}'")
    return pairs


def _out_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default="results", metavar="DIR", help="default: results"
    )


def _reproduce_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", nargs="?", help=f"{', '.join(PAPERS)} or a notebook's path; default: all three")
    add(
        "-p",
        dest="given",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter",
    )
    add(
        "--params",
        dest="given",
        type=_assignments,
        action="extend",
        metavar="'NAME=VALUE ...'",
        help="set several",
    )
    _out_argument(parser)
    add(
        "--processes",
        type=int,
        metavar="N",
        help="to train in (default: one per GPU for preset=paper, else 1)",
    )


def _box_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("boxes, for multilabel and chest_xray").add_argument
    add("--boxes", metavar="FILE", help="predicted boxes")
    add("--against-boxes", metavar="FILE", help="another model's boxes")
    add("--true-boxes", metavar="FILE", help="true boxes, if not the official ones")
    add("--box-images", metavar="LIST", help="count only the true boxes on these images")
    add(
        "--box-frame",
        type=float,
        metavar="SIDE",
        help="the image side that predicted boxes refer to (default: that of the true boxes)",
    )
    add("--true-box-frame", type=float, metavar="SIDE", help="the same for --true-boxes")
    add(
        "--against-box-frame",
        type=float,
        metavar="SIDE",
        help="the same for --against-boxes (default: --box-frame)",
    )
    add("--box-format", choices=FORMATS, help="what x, y, width and height hold (default: xywh)")
    add("--against-box-format", choices=FORMATS, help="the same for --against-boxes")


def _output_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    styles = ("text", "markdown", "latex", "json")
    add("--format", choices=styles, default="text", help="of the table (default: text)")
    add("--experiment", metavar="A,B", help="only these; with --against, default: the shared ones")
    add("--model", metavar="A,B", help="only these models")
    add("--metric", metavar="A,B", help="only these, or all; with --against, default: the primary")
    add("--by", metavar="COLUMN,...", help="add a subgroup for each value of these columns")
    add("--json", dest="format", action="store_const", const="json", help="as --format json")
    add("--report", type=Path, metavar="DIR", help="add further metrics, and write DIR/report.html")
    add("--images", type=Path, metavar="DIR", help="with --report: show the worst errors' images")
    add(
        "--resamples",
        type=int,
        default=RESAMPLES,
        metavar="N",
        help="for the further metrics (default: %(default)s)",
    )
    add("--seed", type=int, default=0, help="of those resamples (default: 0)")


def _add_columns_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--columns", metavar="ROLE=NAME,...", help="name the columns, like label=Y,score=p_1"
    )


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("what", choices=TASKS, metavar="TASK", help="one of %(choices)s")
    add("file", nargs="?", help="predictions (CSV, TSV, gzip, zip or xlsx), or a run's directory")
    add("--truth", metavar="FILE", help="labels, if neither in the file nor the official ones")
    add("--against", metavar="FILE", help="another model's predictions on the same cases")
    _add_columns_argument(parser)
    add("--logits", action="store_true", default=None, help="the scores are logits")
    add("--threshold", type=float, metavar="T", help="add sensitivity, specificity and more at T")
    add("--positive", metavar="NAME", help="binary: the class that a high score means")
    add("--scores", metavar="A,B", help="binary, breast: the columns of scores")
    add("--classes", metavar="A,B", help="only these classes; for chest_xray, all gives NIH's 14")
    add("--task", type=int, choices=(2, 3, 4), help="osteosarcoma: fix the classes")
    add("--data-dir", metavar="DIR", help="of the official labels (default: $MEDEVAL_DATA or data)")
    _output_arguments(parser)
    _box_arguments(parser)


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a results folder")
    add("images", metavar="IMAGES", help="an image, a folder, or a table; labels are optional")
    add("--out", required=True, metavar="DIR", help="for predictions.csv, and any boxes.csv")
    add("--model", metavar="NAME", help="default: improved, the run's best")
    add("--modality", metavar="NAME", help="breast: what a file or a folder holds, like ultrasound")
    add("--heat-maps", action="store_true", help="chest_xray: draw each image under its maps")
    add("--notebook", metavar="FILE", help="your edited notebook, if that made the run")
    add("--device", default="auto", help="cuda, mps or cpu (default: auto)")


def _audit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a table of IDs and their split or fold, or a directory")
    add("--images", metavar="DIR", help="where to find the images, to compare their pixels")
    _add_columns_argument(parser)
    add("--groups", type=Path, metavar="FILE", help="write which images must stay in one split")


def _data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", nargs="?", choices=PAPERS, help="default: all three")
    add("--dataset", choices=("sample", "full", "phantom"), default="sample")
    add("--data-dir", metavar="DIR", help="default: $MEDEVAL_DATA or data")


def _notebooks_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path)


COMMANDS = [
    (run_reproduce, _reproduce_arguments, "run the notebooks and write their results"),
    (run_score, _score_arguments, "score predictions for any task, or by a paper's protocol"),
    (run_predict, _predict_arguments, "apply a run's model to new images; not for clinical use"),
    (run_audit, _audit_arguments, "check a split for leaks; exit 1 if there is one"),
    (run_data, _data_arguments, "download the data"),
    (run_notebooks, _notebooks_arguments, "copy the notebooks out for editing"),
    (run_slides, _out_argument, "make a deck from each executed notebook"),
]


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    description = "Reproduce three papers, or score your own model."
    parser = argparse.ArgumentParser("medeval", description=description)
    parser.add_argument("--version", action="version", version=f"medeval {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command, add_arguments, summary in COMMANDS:
        own_parser = commands.add_parser(
            command.__name__.removeprefix("run_"), help=summary, description=summary
        )
        own_parser.set_defaults(command=command)
        add_arguments(own_parser)
    if argv and argv[0] in commands.choices:
        # Only a command's own parser lets options stand between the task and the file.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        return arguments.command(arguments)
    except (FileExistsError, NotADirectoryError) as error:
        message = f"{error}. Name a folder, not a file."
        status = USERS_MISTAKE
    except (UserError, OSError) as error:
        message = str(error)
        status = USERS_MISTAKE
    except NotebookError as error:
        message = str(error)
        status = FOUND_A_FAULT
    except KeyboardInterrupt:
        logging.getLogger("asyncio").disabled = True  # it would list the kernel's abandoned tasks
        message = "interrupted."
        if arguments.command is run_reproduce:
            message += " Add resume=true to continue."
        status = INTERRUPTED
    print(f"medeval: {message}", file=sys.stderr)
    return status
