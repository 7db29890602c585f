"""`Run`: a notebook's shared parameters, turned into the objects that do the work."""

import json
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from medeval_utils.backbones.networks import SMALL_CNN, compute_weights_digest, parse_name
from medeval_utils.errors import UserError
from medeval_utils.loaders.images import Images, load_images
from medeval_utils.loaders.masks import MARGIN
from medeval_utils.loaders.ownership import discard_all
from medeval_utils.loaders.paths import absolute
from medeval_utils.loaders.progress import announce, is_first_process, is_headless
from medeval_utils.loaders.table_files import encode_csv
from medeval_utils.metrics.bootstrap import RESAMPLES
from medeval_utils.papers import PAPERS
from medeval_utils.runs import data_choice, folders
from medeval_utils.runs.executed_code import ExecutedCode
from medeval_utils.runs.live_cells import leave_out_training_cells
from medeval_utils.runs.presets import choose_preset, settings_for
from medeval_utils.runs.record import Record
from medeval_utils.runs.report import Report
from medeval_utils.training import saved
from medeval_utils.training.checkpoints import Checkpoints
from medeval_utils.training.features import FrozenEncoder
from medeval_utils.training.probe import record_probe
from medeval_utils.training.trainer import Trainer
from medeval_utils.training.workers import Pool, worker_count

QUICK_RESAMPLES = 200
SEEDS_FOR_A_VERDICT = 5


class Run:
    """Gives a notebook its `data`, `trainer`, `report` and `record`, and ends with `finish`.

    The arguments are the parameters that all notebooks share, and `other_inputs` are any further
    files that it reads. Without `output_dir`, nothing is written. With it, checkpoints go there as
    training goes on, and the results only at `finish`.
    """

    def __init__(
        self,
        paper: str,
        dataset: str = "auto",
        data_dir: str | None = None,
        preset: str | None = None,
        seed: int = 0,
        device: str = "auto",
        predictions: str | None = None,
        output_dir: str | None = None,
        resume: bool = False,
        workers: int | None = None,
        other_inputs: Iterable[str | None] = (),
    ) -> None:
        if seed < 0 or (workers is not None and workers < 0):
            raise UserError("seed must be 0 or more, and workers 1 or more.")
        self.paper = paper
        self.seed = seed
        self.workers = workers
        self.trains = predictions is None
        self.predictions = absolute(predictions) if predictions else None
        self.data = data_choice.resolve(PAPERS[paper], dataset, data_dir, need_images=self.trains)
        self.synthetic = self.data.is_synthetic
        self.preset = choose_preset(preset, self.synthetic)
        self.resamples = QUICK_RESAMPLES if self.preset == "quick" else RESAMPLES

        self.files: dict[str, bytes] = {}  # further results, by their names in the folder
        self._encoders: dict[str, Any] = {}
        self._summary: dict[str, Any] | None = None
        self.folder = absolute(output_dir) if output_dir else None
        self._inputs = [absolute(path) for path in (predictions, *other_inputs) if path]
        self._claim_folder(resume)

        checkpoints = self.folder / folders.CHECKPOINTS if self.folder else None
        self.trainer = Trainer(device, seed, Checkpoints(checkpoints, resume, ExecutedCode()))
        self.record = Record(checkpoints, resume)
        self.record.parameters |= {
            "dataset": self.data.name,
            "preset": self.preset,
            "seed": seed,
            "device": self.trainer.device.type,
            "processes": self.trainer.processes,
            "predictions": predictions,
        }
        self.report = Report(self.synthetic, keeps_figures=bool(self.folder))
        leave_out_training_cells(not self.trains)
        self._introduce()

    def _claim_folder(self, resume: bool) -> None:
        if self.folder and is_first_process():
            folders.check_usable(self.folder, self.paper, [self.data.path, *self._inputs])
            if not resume:
                folders.discard_checkpoints(self.folder)

    def _introduce(self) -> None:
        if self.data.notice:
            self.report.say(f"{self.description} {self.data.notice}")
        elif self.synthetic:
            self.report.say(f"{self.description} {data_choice.GET_REAL_DATA}")
        else:
            self.report.say(self.description)
        if self.trains:
            announce(self.trainer.announcement())

    @property
    def description(self) -> str:
        if self.trains:
            return f"Preset {self.preset} on {self.data.in_words}, seed {self.seed}."
        origin = "a file of synthetic phantoms" if self.synthetic else "a file"
        return f"Scores from {origin}; nothing was trained."

    @property
    def no_verdict(self) -> str:
        """Why this run cannot judge a claim, or "" if it can."""
        if self.synthetic:
            return "synthetic data"
        if self.preset == "quick":
            return "a quick run"
        if not self.trains:
            return "scores from a file"
        seeds = self.record.parameters.get("seeds", SEEDS_FOR_A_VERDICT)
        return "fewer than five seeds" if seeds < SEEDS_FOR_A_VERDICT else ""

    def settings(self, presets: dict[str, dict[str, Any]], **overrides: Any) -> SimpleNamespace:
        """`presets["standard"]`, changed by this run's preset, `phantom`, and the overrides."""
        chosen = settings_for(presets, self.preset, self.synthetic, overrides)
        self.record.add_parameters(chosen)
        if self.trains:
            listed = ", ".join(f"{name}={value}" for name, value in chosen.items())
            self.report.say(f"Settings: {listed}")
        return SimpleNamespace(**chosen)

    def pool(self, trains_encoders: bool = False) -> Pool:
        """For independent jobs. It has no workers where they would not pay.

        An encoder in training fills every core and much memory, and a `quick` run's jobs are over
        before a worker has started.
        """
        if trains_encoders or self.preset == "quick":
            return Pool(self.trainer)
        return Pool(self.trainer, worker_count(self.trainer, self.workers))

    def images(
        self,
        name: str,
        paths: Iterable[str],
        size: int,
        channels: int = 1,
        masks: Iterable[object] | None = None,
        margin: float = MARGIN,
    ) -> Images:
        """`load_images`, with their digest recorded under `name`."""
        images = load_images(paths, size, channels, masks, self.workers, margin)
        self.record.add_digest(name, images.digest)
        return images

    def is_pretrained(self, encoder_name: str) -> bool:
        """Whether to load an encoder's weights. On phantoms, only those in a file are loaded."""
        _, weights_file = parse_name(encoder_name)
        return not self.synthetic or weights_file is not None

    def record_weights(self, encoder_name: str, pretrained: bool = True) -> None:
        """Validate a pretrained encoder's weights, and record their digest for `run.json`."""
        if pretrained and encoder_name != SMALL_CNN:
            self.record.add_weights(encoder_name, compute_weights_digest(encoder_name))

    def keep_weights(self, name: str, part: saved.Part) -> None:
        """A network, a frozen encoder or named arrays, for `weights/<name>.safetensors`.

        The run's parameters are its metadata.
        """
        if self.folder:
            metadata = {"parameters": json.dumps(self.record.parameters)}
            self.files[saved.part_file(name)] = saved.serialised(part, metadata)
        if isinstance(part, FrozenEncoder):
            self._encoders[name] = part.recipe

    def keep_models(
        self,
        predictor: Callable[[saved.Saved, saved.Model], saved.Predict],
        models: list[saved.Model],
    ) -> None:
        """Offer these to `medeval predict`, the default first. Their weights must be kept already.

        Each is built once by `predictor`, to record its scores and boxes on fixed images.
        """
        if not self.folder:
            return
        self.files[saved.MANIFEST] = saved.manifest(models, self._encoders)
        kept = saved.Saved(self.files.__getitem__, self.record.parameters, self.trainer)
        probed = [record_probe(model, predictor(kept, model)) for model in kept.models]
        self.files[saved.MANIFEST] = saved.manifest(probed, self._encoders)

    def sum_up(self, answer: str, caveat: str, measure: str, figures: pd.DataFrame) -> None:
        """Say the answer, and keep it for the index with a few metrics rows that have a `label`."""
        if self.no_verdict:
            caveat = f"There is no verdict from {self.no_verdict}."
        self.report.say(PAPERS[self.paper].question, answer, caveat)
        rows = figures[["label", "value", "low", "high", "n", "n_patients"]]
        self._summary = {
            "answer": answer,
            "caveat": caveat,
            "measure": measure,
            "figures": json.loads(rows.to_json(orient="records")),
        }

    def finish(self, findings: list[str], **tables: pd.DataFrame | None) -> None:
        """Show the findings, and write the results, each table as `<name>.csv`."""
        self.report.findings(self.description, findings)
        if not self.folder:
            self.report.say("Nothing was saved. Set output_dir to keep the results.")
        if not self.folder or not is_first_process():
            return
        files = dict(self.files)
        files |= {f"figures/{name}": content for name, content in self.report.figures.items()}
        for name, table in tables.items():
            if table is not None:
                files[f"{name}.csv"] = encode_csv(table)
        files[folders.RECORD] = self.record.as_json(
            self.data.path,
            paper=self.paper,
            description=self.description,
            synthetic=self.synthetic,
            findings=findings,
            summary=self._summary,
            accelerator=self.trainer.hardware(),
        )
        folders.write_results(self.folder, files)
        discard_all(self.folder / folders.CHECKPOINTS)
        self._say_where(self.folder, "predictions.csv" in files)

    def _say_where(self, folder: Path, has_predictions: bool) -> None:
        """A headless run's folder gets its final name only afterwards."""
        if is_headless():
            folder = folder.with_name(folder.name.removesuffix(folders.UNFINISHED))
        if folder.is_relative_to(Path.cwd()):
            folder = folder.relative_to(Path.cwd())
        self.report.say(f"The results are in {folder}.")
        if has_predictions:
            command = shlex.join(["medeval", "score", self.paper, str(folder)])
            self.report.say(f"To score them again: {command}")
