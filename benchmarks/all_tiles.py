"""The osteosarcoma notebook on a look-alike of the full set, from the download to the report.

The names and labels are TCIA's, and the tiles are phantoms. So the scores mean nothing, and are
thrown away.
"""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks import Row
from benchmarks.inputs import medeval
from medeval_utils.loaders import osteosarcoma as tiles
from medeval_utils.loaders.public_sets import SOURCES
from medeval_utils.papers import PAPERS
from medeval_utils.phantoms.osteosarcoma import draw
from medeval_utils.runs.data_choice import resolve
from medeval_utils.scoring.rows import select_rows

PAPER = PAPERS["osteosarcoma"]
SIDE = 1024


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """A line for each tile would bury the result."""


def _place_of(url: str, host: Path) -> Path:
    path = host / url.partition("://")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_look_alike(host: Path) -> None:
    """As MEDEVAL_MIRROR expects it."""
    sample = resolve(PAPER, "sample").path
    source = SOURCES["osteosarcoma"]
    for table in source["tables"]:
        shutil.copyfile(sample / table["name"], _place_of(table["url"], host))
    labels = tiles.read_labels(sample / tiles.LABEL_TABLE).set_index("case").label
    listing = (sample / "Osteosarcoma-UT.sums").read_text()
    random = np.random.default_rng(0)
    for path in re.findall(r"(Osteosarcoma-UT/\S+)\.jpg", listing):
        pixels = (255 * draw(random, labels[tiles.tile_name(path)])).astype(np.uint8)
        tile = Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        tile.save(_place_of(f"{source['full']['base_url']}{path}.tiff", host), compression="jpeg")


def _require_every_experiment(results: Path) -> None:
    metrics = pd.read_csv(results / "full" / PAPER.name / "metrics.csv")
    models = ["cnn", "resnet50", "vit", "hybrid"]
    found = select_rows(metrics, metric="accuracy", model=models).query(
        "~experiment.str.endswith('matched')"
    )
    if len(found) != 3 * 3 * len(models) or found.n.max() != tiles.ALL_IMAGES:
        sys.exit("The run lacks a task, a split, a model or some tiles.")


def run() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_look_alike(folder / "host")
        handler = partial(QuietHandler, directory=str(folder / "host"))
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            environment = {
                "MEDEVAL_MIRROR": f"http://127.0.0.1:{server.server_port}",
                "MEDEVAL_OFFLINE": "0",
                "MEDEVAL_DATASET": "auto",
                "MEDEVAL_DATA": str(folder / "data"),
                "MEDEVAL_CACHE": str(folder / "cache"),
            }
            started = time.perf_counter()
            with patch.dict(os.environ, environment):
                memory = medeval("reproduce", PAPER.name, f"--out={folder / 'results'}")
            taken = time.perf_counter() - started
            server.shutdown()
        _require_every_experiment(folder / "results")
    yield Row("osteosarcoma, 1,144 look-alike tiles", taken, 30 * 60, "budget", 1)
    yield Row("osteosarcoma, 1,144 look-alike tiles, GB", memory, 6, "budget", 1)
