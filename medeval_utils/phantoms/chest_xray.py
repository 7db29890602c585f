"""Chests with eight kinds of finding, each with its box."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from medeval_utils.loaders.box_tables import FRAME
from medeval_utils.loaders.nih import CLASSES, NO_FINDING
from medeval_utils.loaders.nih_boxes import BOX_TABLE
from medeval_utils.phantoms.drawing import ellipse, save, texture

SIZE = 64
PATIENTS = 480
FIRST_PATIENT = 90_000_000  # far above NIH's numbers, so that no name is a real image's
FINDINGS = np.array([*CLASSES, "Edema"])  # one is outside the paper's classes, and is not drawn


class Look(NamedTuple):
    centre_heights: tuple[float, float]
    width: float
    height: float
    brightness: float


LOOKS = {
    "Atelectasis": Look((0.5, 0.65), 0.22, 0.07, 0.4),
    "Cardiomegaly": Look((0.6, 0.64), 0.5, 0.32, 0.4),
    "Effusion": Look((0.7, 0.74), 0.26, 0.2, 0.45),
    "Infiltration": Look((0.35, 0.55), 0.22, 0.34, 0.18),
    "Mass": Look((0.3, 0.55), 0.16, 0.16, 0.5),
    "Nodule": Look((0.3, 0.6), 0.07, 0.07, 0.55),
    "Pneumonia": Look((0.45, 0.6), 0.22, 0.22, 0.3),
    "Pneumothorax": Look((0.24, 0.3), 0.2, 0.2, -0.28),
}


def _finding(
    random: np.random.Generator, name: str, shift: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """What a finding adds to the picture, and its box."""
    look = LOOKS[name]
    side = 0.54 if name == "Cardiomegaly" else random.choice([0.29, 0.71])
    x = side + shift + random.normal(0, 0.015)
    y = random.uniform(*look.centre_heights)
    width, height = random.uniform(0.85, 1.2) * np.array([look.width, look.height])
    grain = texture(random, size, size / 64)
    mottle = 1 + 0.6 * grain if name == "Pneumonia" else 1
    brightness = look.brightness * random.uniform(0.4, 1.1)
    patch = brightness * mottle * ellipse(size, x, y, width, height, edge=0.2)
    return patch, FRAME * np.array([x - width / 2, y - height / 2, width, height])


def draw(
    random: np.random.Generator, findings: list[str], size: int = SIZE
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A picture from 0 to 1, and a box for each finding in the 1024 px frame."""
    shift = random.normal(0, 0.012)
    body = ellipse(size, 0.5, 0.6, 1, 1.25)
    lungs = sum(ellipse(size, x + shift, 0.48, 0.3, 0.64) for x in (0.3, 0.7))
    heart = ellipse(size, 0.54 + shift, 0.62, 0.3, 0.26)
    ribs = 0.03 * np.sin(np.linspace(0, 50, size) + random.uniform(0, 6))[:, None]
    picture = 0.65 * body - lungs * (0.35 - ribs)
    picture += 0.35 * lungs * heart + 0.02 * texture(random, size, size / 40)

    boxes = {}
    for name in findings:
        if name not in LOOKS:
            continue
        patch, boxes[name] = _finding(random, name, shift, size)
        if name == "Cardiomegaly":  # a larger heart, and no brighter
            patch = patch * (lungs * (1 - heart))
        picture += patch
    return picture, boxes


def write(folder: Path) -> None:
    """NIH's layout, spellings included."""
    random = np.random.default_rng(0)
    rows = []
    box_rows = []
    lists: dict[str, list[str]] = {"train_val_list.txt": [], "test_list.txt": []}
    for patient in range(FIRST_PATIENT, FIRST_PATIENT + PATIENTS):
        is_tested = patient % 3 == 0
        age = random.integers(20, 85)
        sex = random.choice(["F", "M"])
        is_chronic = random.random(len(FINDINGS)) < 0.1 + age / 1000
        for visit in range(random.integers(1, 6)):
            name = f"{patient}_{visit:03}.png"
            differs_today = random.random(len(FINDINGS)) < 0.04
            findings = FINDINGS[is_chronic ^ differs_today].tolist()
            picture, boxes = draw(random, findings)
            save(picture, folder / "images" / name)
            row = {
                "Image Index": name,
                "Finding Labels": "|".join(findings) or NO_FINDING,
                "Follow-up #": visit,
                "Patient ID": patient,
                "Patient Age": age,
                "Patient Gender": sex,
                "View Position": random.choice(["AP", "PA"]),
            }
            rows.append(row)
            lists["test_list.txt" if is_tested else "train_val_list.txt"].append(name)
            if is_tested:
                for finding, box in boxes.items():
                    box_rows.append((name, finding.replace("Infiltration", "Infiltrate"), *box))

    pd.DataFrame(rows).to_csv(folder / "Data_Entry_2017.csv", index=False)
    box_lines = pd.DataFrame(box_rows).to_csv(index=False, header=False, lineterminator="\n")
    (folder / BOX_TABLE).write_text("Image Index,Finding Label,Bbox [x,y,w,h],,,\n" + box_lines)
    for name, images in lists.items():
        (folder / name).write_text("\n".join(images))
