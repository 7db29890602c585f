"""Widgets in real JupyterLab, and pages on a laptop and a phone.

Screenshots go to pytest's temporary folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from medeval_utils.loaders.nih import CLASSES
from medeval_utils.pages.article import write_report
from medeval_utils.pages.index import write_index
from medeval_utils.pages.slides import write_slides
from medeval_utils.papers import PAPERS

pytestmark = pytest.mark.browser
EXPLORERS = {
    "breast": ["fusion", "threshold"],
    "osteosarcoma": ["tiles"],
    "chest_xray": ["threshold", "box"],
}


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1280, "height": 720})


@pytest.fixture
def lab(tmp_path):
    settings = tmp_path / "settings" / "@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        (settings / name).parent.mkdir(parents=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    folders = {
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "w",
    }
    environment = os.environ | {name: str(tmp_path / folder) for name, folder in folders.items()}
    options = [
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    ) as server:
        try:
            while not list(tmp_path.glob("runtime/jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.5)
            time.sleep(1)
            yield json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())
        finally:
            server.terminate()


def command(page, name):
    page.evaluate(f"() => {{ jupyterapp.commands.execute('{name}') }}")


def open_in(lab, page, name):
    page.goto(f"{lab['url']}lab/tree/{name}?token={lab['token']}")
    idle = (
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.wait_for_function(idle, timeout=120_000)


def run_all(page):
    command(page, "notebook:run-all-cells")
    ending = page.locator(".jp-OutputArea", has_text="Nothing was saved")
    expect(ending.or_(page.locator('.jp-OutputArea:has-text("Traceback")'))).to_contain_text(
        "Nothing was saved", timeout=300_000
    )


@pytest.mark.parametrize("paper", EXPLORERS)
def test_sliders_redraw_and_a_reopened_notebook_shows_stills(paper, lab, page, tmp_path):
    shutil.copy(PAPERS[paper].notebook, tmp_path / "n.ipynb")
    open_in(lab, page, "n.ipynb")
    run_all(page)
    expect(page.locator(".jp-OutputArea").first).to_contain_text("under the last cell")
    for name in EXPLORERS[paper]:
        panel = page.locator(f".explore-{name}")
        before = panel.locator("img").get_attribute("src")
        panel.locator(".noUi-handle").first.press("ArrowRight")
        expect(panel.locator("img")).not_to_have_attribute("src", before, timeout=30_000)
        expect(page.locator(f".still-{name}")).to_be_hidden()
        panel.screenshot(path=tmp_path / f"{name}.png")

    page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    open_in(lab, page, "n.ipynb")
    for name in EXPLORERS[paper]:
        expect(page.locator(f".still-{name}")).to_be_visible(timeout=30_000)
    expect(page.locator('[data-mime-type*="widget-view"]:visible')).to_have_count(0)


def test_given_predictions_a_live_notebook_trains_nothing(lab, page, tmp_path):
    table = pd.DataFrame({"image": range(40), "true_findings": ["Mass", "No Finding"] * 20})
    table.assign(**dict.fromkeys(CLASSES, table.image / 40)).to_csv(tmp_path / "p.csv")
    text = PAPERS["chest_xray"].notebook.read_text()
    given = text.replace(
        "predictions: Optional[str] = None", "predictions: Optional[str] = 'p.csv'"
    )
    (tmp_path / "n.ipynb").write_text(given)
    open_in(lab, page, "n.ipynb")
    run_all(page)
    expect(page.locator(".jp-OutputArea").last).to_contain_text("nothing was trained")
    expect(page.locator(".jp-OutputArea", has_text="Who is in each split")).to_have_count(0)


SMALLEST_TEXT = """part => {
    const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    let least = Infinity;
    while (texts.nextNode()) {
        const owner = texts.currentNode.parentElement;
        if (texts.currentNode.data.trim() && owner.checkVisibility())
            least = Math.min(least, parseFloat(getComputedStyle(owner).fontSize));
    }
    return least;
}"""


@pytest.fixture
def stored_run(tmp_path):
    """The stored notebooks are executed ones, and hold a real run's figures and verdicts."""

    def folder_of(paper):
        (folder := tmp_path / "sample" / paper).mkdir(parents=True)
        shutil.copy(PAPERS[paper].notebook, folder / "notebook.ipynb")
        (folder / "run.json").write_text(json.dumps({"paper": paper, "synthetic": False}))
        return folder

    return folder_of


@pytest.fixture
def offline_page(page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    yield page
    assert all(url.startswith(("file:", "data:")) for url in requested)


@pytest.mark.parametrize("paper", PAPERS)
def test_every_slide_fits_with_no_text_under_20_px(offline_page, stored_run, paper):
    page = offline_page
    address = write_slides(stored_run(paper)).as_uri()
    page.goto(address)
    page.wait_for_function("Reveal.isReady()")
    count = page.evaluate("Reveal.getTotalSlides()")
    assert 15 <= count <= 35 and page.evaluate("Reveal.getScale()") == 1
    page.eval_on_selector_all("details", "all => all.forEach(part => part.open = true)")
    for number in range(count):
        page.evaluate(f"Reveal.slide({number}, 0, 9)")
        slide = page.locator("section.present > section")
        assert slide.evaluate(SMALLEST_TEXT) >= 20, number
        assert slide.evaluate("part => [part.scrollWidth, part.scrollHeight]") == [1280, 720], (
            number
        )
        for picture in slide.locator("img").all():  # whose smallest labels are 20 of its pixels
            assert picture.evaluate("img => img.clientHeight >= img.naturalHeight"), number
    assert page.locator("math").count()

    page.goto(f"{address}#/4")
    expect(page.locator(".slide-number")).to_have_text(re.compile(rf"5\s*/\s*{count}"))
    page.get_by_role("button", name="Overview").click()
    page.locator(".slides > section").nth(5).click()
    expect(page).to_have_url(re.compile("#/5"))


@pytest.mark.parametrize("paper", PAPERS)
def test_a_report_is_legible_on_a_phone(offline_page, stored_run, paper):
    page = offline_page
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(write_report(stored_run(paper)).as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    labels = page.eval_on_selector_all("img", "all => all.map(i => 20 * i.width / i.naturalWidth)")
    assert min(labels) > 10
    page.get_by_role("link", name="Contents").click()
    page.locator("#contents").get_by_text("8. Claims").click()
    expect(page.get_by_role("heading", name="8. Claims")).to_be_in_viewport()
    for verdict in page.locator(".claims b[style]:visible").all():
        box = verdict.bounding_box()
        assert box["x"] + box["width"] <= 390 and verdict.evaluate(SMALLEST_TEXT) > 13


def test_the_first_screen_holds_every_answer(offline_page, tmp_path):
    figures = [dict(label=f"Model {n}", value=0.8, low=0.7, high=0.9, n=120) for n in range(4)]
    for paper in PAPERS:
        folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "sample" / paper)
        cells = nbformat.read(PAPERS[paper].notebook, 4).cells
        (output,) = next(cell.outputs for cell in cells if "run.sum_up(" in cell.source)
        _, answer, caveat = re.findall("<p>(.*?)</p>", output.data["text/html"])
        record = json.loads((folder / "run.json").read_text())
        record |= dict(paper=paper, synthetic=False, changed={})
        record["summary"] = dict(answer=answer, caveat=caveat, measure="AUC", figures=figures)
        (folder / "run.json").write_text(json.dumps(record))
    offline_page.goto(write_index(tmp_path).as_uri())
    parts = offline_page.locator(".card :is(h2, img, .answer, .caveat)")
    expect(parts).to_have_count(12)
    for part in parts.all():
        expect(part).to_be_in_viewport(ratio=1)
    offline_page.set_viewport_size({"width": 390, "height": 800})
    assert offline_page.evaluate("document.documentElement.scrollWidth") == 390
