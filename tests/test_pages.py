"""The index, reports, decks and the score page, without a browser."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.text import Text
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from medeval_utils.cli import main
from medeval_utils.loaders.nih import CLASSES
from medeval_utils.pages import article, export, index, slides
from medeval_utils.pages.html import SYNTHETIC
from medeval_utils.papers import PAPERS
from medeval_utils.plots import charts, panels
from medeval_utils.plots.claims import claims_html
from medeval_utils.scoring import curves
from medeval_utils.scoring.claims import claims_table
from medeval_utils.scoring.predictions import load_predictions

FORMAT_1 = Path(__file__).with_name("format_1")
HOSTILE = "<img src=x onerror=alert(1)>"


def parsed(path):
    return BeautifulSoup(path.read_text(), "html.parser")


def add_run(folder, answer, changed, verdict="supported", started="2027-01-01T00:00"):
    shutil.copytree(FORMAT_1, folder)
    figures = [dict(label=answer, value=0.8, low=0.7, high=0.9, n=120)]
    record = json.loads((folder / "run.json").read_text())
    record |= dict(synthetic=False, changed=changed, started=started)
    record["summary"] = dict(answer=answer, caveat="A caveat", measure="AUC", figures=figures)
    (folder / "run.json").write_text(json.dumps(record))
    claims = pd.read_csv(folder / "claims.csv").assign(verdict=verdict)
    claims.to_csv(folder / "claims.csv", index=False)


def test_the_default_run_with_verdicts_leads_under_any_name(tmp_path):
    add_run(tmp_path / "sample" / "breast", "One epoch", {"epochs": 1}, started="2027-02-02T00:00")
    page = parsed(index.write_index(tmp_path))
    assert "Not a default run: epochs=1" in page.select_one(".card").get_text()
    add_run(tmp_path / "sample" / "breast__quick", "Quick", {}, None, "2027-03-03T00:00")
    add_run(tmp_path / "my best #1", HOSTILE, {})
    add_run(tmp_path / "sample" / "breast" / "kept-2027", "Set aside", {})
    page = parsed(index.write_index(tmp_path))
    assert page.select_one(".answer").get_text() == HOSTILE and not page.select("[onerror]")
    assert len(page.select(".runs tr")) == 4 and "2027-02-02" in page.select_one(".runs").get_text()
    linked = {tmp_path / unquote(link["href"]) for link in page.select(".files a")}
    assert linked == {path for path in tmp_path.glob("*/**/*") if path.is_file()}


def test_verdicts_look_different_and_a_claims_tests_stand_together():
    kinds = ["supported", "not supported", "inconclusive", "not comparable", "not testable"]
    rows = [dict(claim=f"{HOSTILE} (test {kind})", verdict=kind, note="5 seeds") for kind in kinds]
    table = BeautifulSoup(claims_html(claims_table(rows)), "html.parser")
    assert len({badge["style"] for badge in table.select("b[style]")}) == 5
    assert table.get_text().count(HOSTILE) == table.get_text().count("5 seeds") == 1


def test_a_notebook_of_format_1_gets_pages_without_its_bars(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    outputs = [
        new_output("display_data", {"text/plain": "model.safetensors:   0%|   | 0.00/46.8M"}),
        new_output("stream", name="stderr", text="a warning"),
        new_output("stream", name="stdout", text=HOSTILE),
    ]
    cells = [new_markdown_cell("## Part\n\n$a_i$"), new_code_cell("f()", outputs=outputs)]
    nbformat.write(new_notebook(cells=cells), folder / "notebook.ipynb")
    for page in map(parsed, [article.write_report(folder), slides.write_slides(folder)]):
        text = "".join(part.get_text() for part in page.select(".jp-OutputArea"))
        assert text.strip() == HOSTILE and page.select("msub") and not page.select("[onerror]")
    assert len(page.select("section section")) == 2


@pytest.mark.parametrize("paper", PAPERS)
def test_a_report_has_contents_and_needs_no_kernel(run_of, paper):
    page = parsed(run_of(paper) / "report.html")
    targets = [link["href"][1:] for link in page.select("#contents a")]
    assert len(targets) > 20 and all(page.find(id=target) for target in targets)
    assert (run_of(paper) / page.select_one(".bar a")["href"]).exists()
    prose = " ".join(part.get_text() for part in page.select(".prose"))
    assert "JupyterLab" not in prose and "Run All" not in prose
    figures = [
        {path.stem for path in run_of(paper).glob(f"figures/*.{end}")} for end in ("png", "svg")
    ]
    assert figures[0] == figures[1] != set()


@pytest.mark.parametrize("paper", PAPERS)
def test_the_room_guesses_before_a_deck_shows_a_result(run_of, paper):
    cells = export.read_for_pages(run_of(paper)).cells
    start = next(n for n, cell in enumerate(cells) if "## 6. Results" in cell.source)
    kinds = [cell.metadata.get("slideshow", {}).get("slide_type", "skip") for cell in cells]
    shown = [
        cell for cell, kind in zip(cells[start:], kinds[start:], strict=True) if kind != "skip"
    ]
    assert "Guess first" in shown[0].source
    deck = parsed(run_of(paper) / "slides.html")
    assert "What this run found" not in deck.get_text()
    assert 15 <= len(deck.select("section section")) <= 35


@pytest.fixture
def dozen():
    random = np.random.default_rng(0)
    names = ["_baseline", "胸部X線の深層学習モデル", "$\\frac$", *(f"model {n}" for n in range(8))]
    names.append("densenet121_finetuned_on_everything_with_a_cosine_schedule_final_v2_epoch_0017")
    truth = random.choice([*CLASSES, "No Finding"], 200)
    cases = pd.DataFrame({"image": range(200), "true_findings": truth, "sex": ["F", "M"] * 100})
    scores = [dict(zip(CLASSES, random.random((8, 200)), strict=True)) for _ in names]
    return pd.concat(
        cases.assign(model=name, **own) for name, own in zip(names, scores, strict=True)
    )


def test_a_dozen_odd_names_leave_the_panels_their_size(dozen):
    panels.use_style()
    scored = load_predictions("chest_xray", dozen)
    figure = charts.roc(
        curves.compute_roc_curves(scored.classification.cases, scored.classification.task)
    )
    drawing = panels.svg(figure).decode()
    assert all(name in drawing for name in ("_baseline", "胸部X線", "$\\frac$", "epoch_0017"))
    for ax in figure.axes:
        assert min(ax.get_position().size * figure.get_size_inches()) > 1.7
    assert len({line.get_color() for line in figure.axes[0].lines[1:]}) == 12
    smallest = min(text.get_fontsize() for text in figure.findobj(Text))
    assert smallest * panels.DPI / 72 >= 20


def test_the_score_page_names_its_files_its_split_and_phantoms(dozen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FORMAT_1, "run")
    for name, model in (("a.csv", "model 1"), ("run/predictions.csv", "model 2")):
        rows = dozen[dozen.model == model].drop(columns="model").assign(split="validation")
        rows.to_csv(name)
    command = ["score", "chest_xray", "a.csv", "--report", "out", "--resamples", "100"]
    assert main([*command, "--against", "run/predictions.csv"]) == 0
    page = tmp_path / "out" / "report.html"
    assert parsed(page).h1.get_text() == "Scores for a.csv against run/predictions.csv"
    assert "Subgroups of the validation cases" in page.read_text() and SYNTHETIC in page.read_text()
    assert main(command) == 0 and SYNTHETIC not in page.read_text()
    assert (tmp_path / "out" / "figures" / "1_roc.svg").exists()


def test_a_pasted_picture_and_a_slip_in_an_equation_do_not_stop_a_report(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "run")
    cell = new_markdown_cell("![mine](attachment:a.png) $x_i_j$")
    cell.attachments = {"a.png": {"image/png": "AAAA"}}
    nbformat.write(new_notebook(cells=[cell]), folder / "notebook.ipynb")
    page = parsed(article.write_report(folder))
    assert page.img["src"].endswith("base64,AAAA") and page.code.get_text() == "x_i_j"
