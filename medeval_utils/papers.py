"""What differs by paper. No generic module asks which paper it serves: it reads a row from here."""

from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_BUNDLED = _PACKAGE / "bundled"
RESOURCES = _BUNDLED if _BUNDLED.is_dir() else _PACKAGE.parent
"""Holds `notebooks/` and `data/`, whether the code runs from a wheel or from a checkout."""


@dataclass(frozen=True)
class Paper:
    name: str  # also of its module in `phantoms`, and of its task in `scoring`
    title: str
    question: str
    notebook: Path
    data: tuple[str, ...]  # its folders in the data folder, as `data/sources.json` names them
    has_full_set: bool  # if so, `loaders` has a module with the name of the first folder
    own_loader: str  # the module in `loaders` whose `load_new` reads images to predict on
    standard_minutes: int  # at most, on the sample and two cores
    own_minutes: tuple[float, float]  # for a user's data: at least, and for each 1,000 rows
    takes_class_folders: bool = True
    has_boxes: bool = False
    full_minutes: int | None = None  # the same for a full set small enough for `auto` to prefer


_ROWS = [
    Paper(
        name="breast",
        title="Breast lesions from two images (Habib et al. 2020)",
        question="Do two images of a breast lesion beat one?",
        notebook=RESOURCES / "notebooks" / "habib2020_breast.ipynb",
        data=("cbis-ddsm", "breast-usg"),
        has_full_set=False,
        own_loader="pairs",
        standard_minutes=12,
        own_minutes=(2, 10),
    ),
    Paper(
        name="osteosarcoma",
        title="Osteosarcoma histology (Borji et al. 2024)",
        question="Does a hybrid network read bone tumours best, even for a new patient?",
        notebook=RESOURCES / "notebooks" / "borji2024_osteosarcoma.ipynb",
        data=("osteosarcoma",),
        has_full_set=True,
        own_loader="osteosarcoma",
        standard_minutes=6,
        own_minutes=(2, 20),
        full_minutes=20,
    ),
    Paper(
        name="chest_xray",
        title="Chest X-ray with radiomics feedback (Han et al. 2021)",
        question="Does a radiomics feedback loop help to find disease on an X-ray?",
        notebook=RESOURCES / "notebooks" / "han2021_chest_xray.ipynb",
        data=("nih",),
        has_full_set=True,
        own_loader="nih",
        standard_minutes=27,
        own_minutes=(1, 2),
        takes_class_folders=False,
        has_boxes=True,
    ),
]
PAPERS = {paper.name: paper for paper in _ROWS}
