"""Stained tiles of four classes from four patients, each with a stain of its own."""

from pathlib import Path

import numpy as np
import pandas as pd

from medeval_utils.loaders.osteosarcoma import CLASSES, LABEL_TABLE, SPELLINGS
from medeval_utils.phantoms.drawing import save, texture

SIZE = 128
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])  # densities of haematoxylin and eosin
GOLDEN_RATIO = 0.618  # its multiples spread evenly over a patient's classes

# As in the real set, the patients differ in their classes, and one has no tumour.
CLASS_SHARES: dict[str, list[float]] = {
    "Case-91": [0.3, 0.45, 0.1, 0.15],
    "Case-92": [0.2, 0.3, 0.25, 0.25],
    "Case-93": [0.2, 0.1, 0.45, 0.25],
    "P94": [1, 0, 0, 0],
}


def draw(random: np.random.Generator, label: str, stains: np.ndarray = STAINS) -> np.ndarray:
    """Viable tumour is crowded with nuclei, necrosis is grainy with few, and the rest is fibrous.

    The tile is (height, width, 3), from 0 to 1.
    """
    patches = texture(random, SIZE, 25) > 0
    is_viable = patches if label == "NVR" else label == "VT"
    nuclei = texture(random, SIZE, 1.6) > random.normal(2.0, 0.25) - 1.3 * is_viable

    direction = (0.8, 7) if random.random() < 0.5 else (7, 0.8)
    fibres = texture(random, SIZE, direction)
    fibrous_share = np.clip(random.normal(0.8 if label == "NT" else 0.2, 0.2), 0, 1)
    grains = texture(random, SIZE, 1)
    matrix = 0.5 + 0.2 * (fibrous_share * fibres + (1 - fibrous_share) * grains)

    gaps = texture(random, SIZE, 7) > random.uniform(0.9, 2)
    amounts = np.stack([0.12 + 1.2 * nuclei, matrix.clip(0)], axis=-1)
    amounts[gaps] = 0
    return 0.96 * np.exp(-amounts @ stains)


def _features(tile: np.ndarray) -> dict[str, float]:
    red, green = tile[..., 0], tile[..., 1]
    smoother, rougher = sorted(np.abs(np.diff(green, axis=axis)).mean() for axis in (0, 1))
    return {
        "Blue.percentage": (red < 0.55).mean(),
        "red.percentage": red.mean(),
        "Texture_Contrast": rougher,
        "Texture_Anisotropy": smoother / rougher,
    }


def write(folder: Path, count: int = 120) -> None:
    """Tiles and a feature table in TCIA's layout, with its two spellings of each name."""
    random = np.random.default_rng(0)
    patients = list(CLASS_SHARES)
    stains = {name: STAINS * np.exp(random.normal(0, 0.15, STAINS.shape)) for name in patients}
    rows = []
    for number in range(count):
        turn, position = divmod(number, len(patients))
        patient = patients[position]
        label = CLASSES[np.cumsum(CLASS_SHARES[patient]).searchsorted(turn * GOLDEN_RATIO % 1)]
        slide = f"{patient}-A{random.integers(1, 9)}"
        name = f"{slide}-{1000 + number}-{random.integers(9999)}"
        tile = draw(random, label, stains[patient])
        tile_set = folder / "Osteosarcoma-UT" / "Training-Set-1" / f"set{number % 3 + 1}"
        save(tile, tile_set / f"{name}.jpg")
        row = {
            "image.name": name.replace("-", " ", 2),
            "X.x": number,
            **_features(tile),
            "classification": SPELLINGS[label][0],
        }
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / LABEL_TABLE)
