"""The notebooks as they are stored: with a run's outputs, but no pixels or rows of the data."""

import io
import shutil
import sys
from base64 import b64decode, b64encode
from pathlib import Path

import nbformat
import pandas as pd
from nbformat import NotebookNode
from PIL import Image

from medeval_utils.errors import UserError
from medeval_utils.papers import PAPERS, RESOURCES
from medeval_utils.plots import charts, panels
from medeval_utils.runs import notebooks
from medeval_utils.runs.folders import NOTEBOOK, RECORD, read_record
from medeval_utils.runs.kernel import INJECTED

SHOWS_DATA = "shows-data"
LEFT_OUT = "This cell shows the data themselves, so its output appears only when you run it."


def _with_a_palette(encoded: str) -> str:
    """A figure needs few colours, and then takes a third of the space."""
    picture = Image.open(io.BytesIO(b64decode(encoded))).convert("RGB")
    content = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(content, "png", optimize=True)
    return b64encode(content.getvalue()).decode()


def _outputs_to_store(stored: NotebookNode, executed: NotebookNode) -> list[NotebookNode]:
    if SHOWS_DATA in notebooks.tags(stored):
        return [nbformat.v4.new_output("display_data", {"text/plain": LEFT_OUT})]
    outputs = [output for output in executed.outputs if output.get("name") != "stderr"]
    for output in outputs:
        if "image/png" in output.get("data", {}):
            output.data["image/png"] = _with_a_palette(output.data["image/png"])
    return outputs


def store_outputs(executed: Path, path: Path) -> None:
    """Copy a run's outputs into the notebook at `path`, less warnings and whatever shows data."""
    notebook = notebooks.read(path)
    cells = notebooks.code_cells(notebook)
    ran = notebooks.code_cells(notebooks.without_tags(notebooks.read(executed), [INJECTED]))
    if [cell.source for cell in cells] != [cell.source for cell in ran]:
        raise UserError(f"The code of {path.name} has changed since {executed} ran. Run it again.")
    for count, (cell, done) in enumerate(zip(cells, ran, strict=True), 1):
        cell.outputs = _outputs_to_store(cell, done)
        for part in (cell, *cell.outputs):
            if "execution_count" in part:
                part.execution_count = count
    notebook.metadata[notebooks.STORED_CODE] = notebooks.digest_of_code(notebook)
    nbformat.write(notebook, path)


def draw_answers(runs: list[Path], path: Path) -> None:
    """The README's figure: each paper's question over its run's headline figures."""
    panels.use_style()
    figure, axes = panels.grid("", len(runs), size=(3.1, 2.5))
    for ax, record in zip(axes, map(read_record, runs), strict=True):
        summary = record["summary"]
        charts.headline(ax, summary["measure"], pd.DataFrame(summary["figures"]))
        question = PAPERS[record["paper"]].question
        ax.set_title(panels.fitted(question, 34), loc="left", weight="bold", size=10)
    path.write_bytes(panels.png(figure))


def copy_notebooks(folder: Path) -> None:
    originals = [paper.notebook for paper in PAPERS.values()]
    for original in originals:
        if (folder / original.name).exists():
            raise UserError(
                f"{folder} already has {original.name}, which may hold your edits. "
                "Choose another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for original in originals:
        print(shutil.copyfile(original, folder / original.name))


if __name__ == "__main__":  # `make notebooks`
    results, *names = sys.argv[1:]
    for name in names or PAPERS:
        store_outputs(Path(results, "sample", name, NOTEBOOK), PAPERS[name].notebook)
    all_runs = [Path(results, "sample", name) for name in PAPERS]
    if all((folder / RECORD).exists() for folder in all_runs):
        draw_answers(all_runs, RESOURCES / "docs" / "answers.png")
