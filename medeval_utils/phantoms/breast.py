"""Lesions with smooth or spiculated margins, as mammography and as ultrasound."""

from pathlib import Path

import numpy as np
import pandas as pd

from medeval_utils.loaders.breast_usg import LABEL_TABLE
from medeval_utils.phantoms.drawing import grid, save, soft_step, texture

SIZE = 96
LESIONS = 200
SCANS = 60


def _lesion(random: np.random.Generator, malignant: bool) -> np.ndarray:
    """1 inside the lesion and 0 outside. One picture shows the spicules only so well."""
    x, y = grid(SIZE) - random.normal(0.5, 0.015, (2, 1, 1))
    angle = np.arctan2(y, x)
    distance = np.hypot(x, y * random.uniform(1, 1.25))
    spiculation = max(0, random.normal(0.5 if malignant else 0.05, 0.25))
    count = random.integers(9, 14)
    wobble = np.sin(2 * angle + random.uniform(0, 6))
    spikes = (0.5 + 0.5 * np.cos(count * angle + wobble)) ** 3
    radius = random.uniform(0.2, 0.24) * (1 + spiculation * (spikes - 0.3))
    return soft_step(radius - distance, edge=0.012)


def draw(
    random: np.random.Generator, malignant: bool, modality: str
) -> tuple[np.ndarray, np.ndarray]:
    """A picture from 0 to 1, and its mask."""
    inside = _lesion(random, malignant)
    if modality == "mammography":
        tissue = 0.35 + 0.04 * texture(random, SIZE, 7) + 0.012 * texture(random, SIZE, 1)
        picture = tissue + 0.35 * inside
    else:
        tissue = 0.55 + 0.05 * texture(random, SIZE, (3, 14))
        speckle = 1 + 0.08 * texture(random, SIZE, (0.6, 1.2))
        picture = tissue * (1 - 0.75 * inside) * speckle
    return picture, inside > 0.5


def _birads(random: np.random.Generator, malignant: bool) -> int:
    impression = random.normal(4.3 if malignant else 3, 0.7)
    return int(np.clip(round(impression), 2, 5))


def _write_pairs(random: np.random.Generator, folder: Path) -> None:
    rows = []
    for number in range(LESIONS):
        malignant = number % 2 == 1
        patient = number - 1 if number % 20 == 19 else number  # a few patients have two lesions
        row = {
            "lesion": f"L{number:03}",
            "patient": f"S{patient:03}",
            "label": int(malignant),
            "birads": _birads(random, malignant),
            "split": "test" if patient // 2 % 4 == 0 else "train",
        }
        for modality in ("mammography", "ultrasound"):
            path = f"{modality}/L{number:03}.png"
            picture, _ = draw(random, malignant, modality)
            save(picture, folder / path)
            row[modality] = path
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "pairs.csv", index=False)


def _write_scans(random: np.random.Generator, folder: Path) -> None:
    rows = []
    for number in range(SCANS):
        malignant = number % 5 < 2
        picture, mask = draw(random, malignant, "ultrasound")
        save(picture, folder / "images" / f"case{number:03}.png")
        save(mask, folder / "images" / f"case{number:03}_tumor.png")
        row = {
            "Image_filename": f"case{number:03}.png",
            "BIRADS": _birads(random, malignant),
            "Classification": "malignant" if malignant else "benign",
        }
        rows.append(row)
    pd.DataFrame(rows).to_excel(folder / LABEL_TABLE, index=False)


def write(folder: Path) -> None:
    """`pairs.csv` as a hospital would bring it, and further scans in BrEaST's layout."""
    random = np.random.default_rng(0)
    _write_pairs(random, folder)
    _write_scans(random, folder / "breast-usg")
