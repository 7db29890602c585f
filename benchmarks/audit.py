"""Near copies beside CleanVision's duplicate search, and among 100,000 images."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cleanvision import Imagelab
from PIL import Image

from benchmarks import Row, seconds
from benchmarks.edits import EDITS
from benchmarks.inputs import medeval
from medeval_utils.loaders import breast_usg, nih
from medeval_utils.papers import PAPERS
from medeval_utils.runs.data_choice import resolve
from medeval_utils.splits.audit import audit

COPIES = 240
MANY = 100_000
Groups = list[list[str]]


def _plant_copies(paths: list[str], folder: Path) -> None:
    """Each picture as `<number>.png`, and an edit of some as `<number>-copy.png`."""
    for number, (path, edit) in enumerate(zip(paths, cycle(EDITS.values()))):
        image = Image.open(path).convert("L")
        image.save(folder / f"{number}.png")
        if number < COPIES:
            edit(image).save(folder / f"{number}-copy.png")


def _ours(folder: Path) -> Groups:
    return [list(names) for _, names in audit(folder).groups.groupby("group").image]


def _cleanvision(folder: Path) -> Groups:
    kinds: dict[str, dict[str, str]] = {"exact_duplicates": {}, "near_duplicates": {}}
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        lab = Imagelab(str(folder))
        lab.find_issues(kinds)
    return [group for kind in kinds for group in lab.info[kind]["sets"]]


def _missed(groups: Groups) -> int:
    names = [{Path(path).stem for path in group} for group in groups]
    return COPIES - sum(f"{name}-copy" in group for group in names for name in group)


def _beside_cleanvision(name: str, paths: list[str]) -> Iterator[Row]:
    with TemporaryDirectory() as place:
        _plant_copies(paths, Path(place))
        both = [partial(search, Path(place)) for search in (_ours, _cleanvision)]
        ours, theirs = seconds(*both, repeats=2)
        yield Row(f"near copies among {name}", ours, theirs, "CleanVision", 2)
        ours, theirs = (_missed(search()) for search in both)
        yield Row(f"near copies among {name}, missed of {COPIES}", ours, theirs, "CleanVision")


def _at_scale(x_rays: list[str]) -> Iterator[Row]:
    """Each image is a blend of four X-rays, so that it has many look-alikes."""
    pixels = np.array([Image.open(path).convert("L") for path in x_rays])
    random = np.random.default_rng(0)
    with TemporaryDirectory() as place:
        for number in range(MANY):
            blend = pixels[random.integers(len(pixels), size=4)].mean(0).astype(np.uint8)
            Image.fromarray(blend).save(f"{place}/{number}.png", compress_level=1)
        memory = []
        (taken,) = seconds(lambda: memory.append(medeval("audit", place)), repeats=1)
    yield Row("audit of 100,000 images", taken)
    yield Row("audit of 100,000 images, GB", memory[0], 6, "budget", 1)


def run() -> Iterator[Row]:
    x_rays = list(nih.images_in(resolve(PAPERS["chest_xray"], "sample").path).values())
    scans = breast_usg.load(resolve(PAPERS["breast"], "sample").path / "breast-usg")
    yield from _beside_cleanvision("ultrasound scans", list(scans.path_ultrasound))
    yield from _beside_cleanvision("X-rays", x_rays)
    yield from _at_scale(x_rays)
