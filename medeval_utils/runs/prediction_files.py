"""What `predict` writes: the predictions, the boxes, and a picture of each image's maps."""

from pathlib import Path

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError
from medeval_utils.loaders import ownership
from medeval_utils.loaders.box_tables import BOX, FRAME
from medeval_utils.loaders.locate import HEAT_MAPS, image_stem
from medeval_utils.loaders.progress import tell
from medeval_utils.loaders.table_files import encode_csv
from medeval_utils.plots import panels, pictures
from medeval_utils.runs.folders import RECORD
from medeval_utils.training.maps import enlarge
from medeval_utils.training.saved import Answer, Model

NOTICE = "Not for clinical use."
PREDICTIONS = "predictions.csv"
BOXES = "boxes.csv"
ABOUT = "about.txt"
LONGEST_STEM = 50


def check_folder(out: Path, source: Path) -> None:
    if out.is_file():
        raise UserError(f"{out} is a file. Name a folder.")
    if (out / RECORD).exists():
        raise UserError(f"{out} holds a run, whose predictions would be replaced. Choose another.")
    if source.is_relative_to(out / HEAT_MAPS):
        raise UserError(f"The images lie in {out / HEAT_MAPS}. Choose another folder to write to.")
    for name in (PREDICTIONS, BOXES, ABOUT):
        if source == out / name:
            raise UserError(f"{source} is the input, and would be replaced. Choose another folder.")
        ownership.refuse_foreign(out / name, lambda old: NOTICE.encode() in old.read_bytes())


def _discard_earlier_pictures(out: Path) -> None:
    if (out / HEAT_MAPS / ownership.LEDGER).exists():
        ownership.discard_all(out / HEAT_MAPS)
        tell("The earlier heat maps are removed, since they belong to the earlier predictions.")


class Collected:
    """Takes the answers batch by batch, and keeps only their scores and boxes."""

    def __init__(self, cases: pd.DataFrame, model: Model, out: Path | None) -> None:
        about = cases.drop(columns=cases.filter(regex="^(path|mask)").columns)
        self._about = about.drop_duplicates(about.columns[0], ignore_index=True).assign(
            model=model.name
        )
        self._outputs = list(model.outputs)
        self._out = out
        self._chances = np.zeros((len(self._about), len(self._outputs)))
        self._boxes: np.ndarray | None = None
        self._done = 0
        self._has_drawn = False

    def add(self, answer: Answer) -> None:
        rows = slice(self._done, self._done + len(answer.chances))
        self._chances[rows] = answer.chances
        if answer.boxes is not None:
            if self._boxes is None:
                self._boxes = np.zeros((*self._chances.shape, len(BOX)))
            self._boxes[rows] = answer.boxes
        self._done = rows.stop

    def draw(self, answer: Answer, pixels: np.ndarray) -> None:
        """For the batch that is added next. A name begins with its row in the predictions."""
        assert self._out and answer.maps is not None and answer.boxes is not None
        if not self._has_drawn:
            _discard_earlier_pictures(self._out)
            panels.use_style()
            self._has_drawn = True
        files = {}
        for number, image in enumerate(pixels):
            row = self._done + number
            stem = image_stem(self._about.image[row])[:LONGEST_STEM]
            heats = enlarge(answer.maps[number], image.shape[-1])
            title = f"{stem}: each finding's score, and where it would be. {NOTICE}"
            figure, axes = panels.grid(title, len(heats), size=(1.9, 2.05))
            for kind, ax in enumerate(axes):
                caption = f"{self._outputs[kind]} {answer.chances[number, kind]:.2f}"
                box = answer.boxes[number, kind]
                pictures.picture(ax, image, caption, heats[kind], FRAME, predicted=box)
            files[f"{row + 1}_{stem}.png"] = panels.png(figure)
        ownership.write_files(self._out / HEAT_MAPS, files)

    def _box_table(self, boxes: np.ndarray) -> pd.DataFrame:
        classes = pd.DataFrame({"class": self._outputs})
        table = self._about[["image", "model"]].merge(classes, how="cross")
        table[BOX] = boxes.reshape(-1, len(BOX)).round(3)
        return table.dropna().assign(notice=NOTICE)  # a flat map gives no box

    def finish(self, notes: list[str]) -> pd.DataFrame:
        """Write the tables, if there is a folder for them, and return the predictions."""
        scores = pd.DataFrame(self._chances.round(8), columns=self._outputs)
        predictions = self._about.join(scores).assign(notice=NOTICE)
        if not self._out:
            return predictions
        files = {ABOUT: "\n".join([*notes, ""]).encode()}
        if self._boxes is not None:
            files[BOXES] = encode_csv(self._box_table(self._boxes))
        files[PREDICTIONS] = encode_csv(predictions)
        ownership.write_files(self._out, files, outdated={BOXES} - set(files))
        if not self._has_drawn:
            _discard_earlier_pictures(self._out)
        return predictions
