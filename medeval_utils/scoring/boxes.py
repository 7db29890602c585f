"""Localisation: the fraction of true boxes whose predicted box has an IoU above a threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import box_tables
from medeval_utils.loaders.box_tables import BOX, FRAME, MIN_BOXES_FOR_CHECKS
from medeval_utils.loaders.class_names import ClassNames
from medeval_utils.loaders.column_names import Aliases, get_aliases, select_overrides
from medeval_utils.loaders.ids import get_suffix, match_ids, normalize_id, read_ids, read_image_list
from medeval_utils.loaders.locate import official_table
from medeval_utils.loaders.tables import Source, Table, read_table
from medeval_utils.loaders.values import read_numbers, read_text
from medeval_utils.metrics.boxes import THRESHOLDS, iou, is_hit
from medeval_utils.metrics.specs import MetricSpec, append_means, define_ratio
from medeval_utils.scoring.case_columns import NO_SEED, describe_cases, match_rows, read_groups
from medeval_utils.scoring.comparison import CaseSet, get_default_model_names
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.task import GROUP, TaskConfig

ALIASES = box_tables.BOX_ALIASES | get_aliases(*GROUP, score=["confidence"])
TRUE_BOX = [f"true_{name}" for name in BOX]
BOX_KEY = [*GROUP, "case", "class"]
MIN_EXTENT_RATIO = 0.55  # of predicted to true boxes, or the reverse
MIN_EXTENT_RATIO_WITHOUT_FRAME = 0.8


def _compute_extent(boxes: pd.DataFrame) -> float:
    """How far from the origin the boxes extend, without outliers."""
    corners, sizes = np.hsplit(boxes.to_numpy(), 2)
    return float(np.nanpercentile(corners + sizes, 99))


def _resolve_true_frame(options: ScoringOptions) -> float:
    """Two frames are given together. If neither is, both files use the same pixels."""
    frames = [options.box_frame, options.against_box_frame]
    true_frame = options.true_box_frame
    for frame in (*frames, true_frame):
        if frame is not None and not 0 < frame < np.inf:
            raise UserError(f"A box frame is an image's side, and must be above 0; got {frame:g}.")
    if true_frame not in (None, FRAME) and (options.true_boxes is None or not options.box_frame):
        raise UserError("--true-box-frame needs --true-boxes and --box-frame.")
    if true_frame is None and options.true_boxes is not None and set(frames) - {None, FRAME}:
        raise UserError(
            "With --true-boxes, --box-frame and --against-box-frame need --true-box-frame, the "
            "image side of the true boxes. If all boxes use the same pixels, give no frame."
        )
    return true_frame or FRAME


def _select_top_boxes(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one box per image and class: that with the highest score, never the best match."""
    if "score" in table:
        scores = read_numbers(table, "score", allow_blank=True)
        has_competitor = rows.duplicated(BOX_KEY, keep=False) & rows.x.notna()
        problem = "is blank, but this image has several boxes of the class."
        table.reject_rows(has_competitor & scores.isna(), "score", problem)
        top_scores = scores.groupby([rows[name] for name in BOX_KEY]).transform("max")
        rows = rows[(scores == top_scores) | top_scores.isna()]
    rows = rows.drop_duplicates([*BOX_KEY, *BOX])
    problem = (
        f"has several boxes of one class, and no highest score. {table.format_advice('score')}"
    )
    table.reject_rows(rows.duplicated(BOX_KEY), "image", problem)
    return rows


class BoxTask:
    """Holds the denominator: every true box, or those on the images that `box_images` lists."""

    primary_metric = ("iou_accuracy", "all")

    def __init__(self, config: TaskConfig, options: ScoringOptions) -> None:
        self.options = options
        self.frame = _resolve_true_frame(options)
        self.official = config.official if options.true_boxes is None else None
        source = options.true_boxes
        if self.official and self.official.box_file:
            source = official_table(
                self.official.data_set, [self.official.box_file], options.data_dir
            )
        if source is None:
            raise UserError("--boxes needs --true-boxes.")
        self.table = self._read_table(source, box_tables.TRUE_BOX_ALIASES)
        self.has_fixed_classes = config.classes is not None
        if config.classes:
            self.classes = ClassNames(config.classes).get_subset(config.class_subsets[None])
        else:
            self.classes = ClassNames.from_values(sorted(read_text(self.table, "class").unique()))

        ids = config.read_cluster_ids(self.table).assign(case=read_ids(self.table, "image"))
        boxes, notes = box_tables.read_true_boxes(self.table, ids, self.classes, self.frame)
        self.notes = [*([] if self.official else notes), self.table.format_origin("True boxes")]
        self.images = boxes.case.drop_duplicates(ignore_index=True)
        self.total_count = len(boxes)
        if options.box_images is not None:
            boxes = boxes[boxes.case.isin(self._match_list(read_image_list(options.box_images)))]
        self.true_boxes = boxes.rename(columns=dict(zip(BOX, TRUE_BOX, strict=True)))

    def _read_table(self, source: Source, aliases: Aliases) -> Table:
        overrides = select_overrides(self.options.columns, dict.fromkeys(aliases, ()))
        return read_table(source, aliases, ["image", "class"], overrides)

    def _match_list(self, names: list[str]) -> pd.Series:
        ids = pd.Series([normalize_id(name, "image") for name in names], dtype=object)
        indices = match_ids(ids, self.images, "image")
        if (indices < 0).any() or not names:
            unmatched = format_list(sorted(ids[indices < 0])) or "an empty list"
            raise UserError(f"--box-images: no true box for {unmatched}.")
        return self.images[indices]

    def _read_coordinates(
        self, table: Table, frame: float | None, box_format: str | None
    ) -> pd.DataFrame:
        """Return the predicted boxes in the frame of the true ones."""
        side = frame or self.frame
        boxes = box_tables.read_coordinates(table, box_format, side, is_predicted=True)
        boxes *= self.frame / side
        if frame == self.frame or boxes.x.isna().all():
            return boxes
        extent = _compute_extent(boxes)
        true_extent = _compute_extent(self.true_boxes[TRUE_BOX])
        has_many = min(boxes.x.count(), len(self.true_boxes)) >= MIN_BOXES_FOR_CHECKS
        has_fractions = frame is None and 0 < boxes.max(axis=None) <= 1 < true_extent / 2
        min_ratio = MIN_EXTENT_RATIO if frame else MIN_EXTENT_RATIO_WITHOUT_FRAME
        is_plausible = min_ratio * true_extent <= extent <= true_extent / MIN_EXTENT_RATIO
        if has_fractions or (has_many and not is_plausible):
            raise UserError(
                f"{table.source}: the boxes extend to {extent:,.1f} and the true ones to "
                f"{true_extent:,.1f}, so their frames seem to differ. Give the image sides by "
                "--box-frame (1 for fractions) and, for your own true boxes, --true-box-frame. "
                f"If both files use the same pixels, give --box-frame {FRAME}."
            )
        return boxes

    def _read_classes(self, table: Table) -> pd.Series:
        if self.has_fixed_classes:
            return self.classes.read_column(table, "class")
        texts = read_text(table, "class")
        names = texts.map({text: self.classes.find(text) or text for text in texts.unique()})
        if not names.isin(self.classes.names).any():
            raise UserError(
                f"{table.source} names none of the true boxes' classes, "
                f"which are {format_list(self.classes.names)}."
            )
        return names

    def _match_images(self, table: Table, rows: pd.DataFrame) -> pd.Series:
        """Return the true boxes' ID for each image that has any, and else the image's own."""
        ids = read_ids(table, "image")
        indices = match_rows(table, "image", rows, self.images)
        if self.official and (indices < 0).any():
            data_set = self.official.data_set
            path = official_table(data_set, self.official.label_files, self.options.data_dir)
            known_ids = read_ids(read_table(path, get_aliases("image"), ["image"]), "image")
            problem = "is not an image of the data set. Correct it, or give --true-boxes."
            table.reject_rows(
                (indices < 0) & ~ids.map(get_suffix).isin(known_ids), "image", problem
            )
        return ids.mask(indices >= 0, self.images.to_numpy()[indices])

    def _list_expected_boxes(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each group is scored on every true box, unless the true boxes name their seeds."""
        groups = rows[GROUP].drop_duplicates()
        all_boxes = self.true_boxes.drop(columns="seed", errors="ignore")
        all_boxes = all_boxes.drop_duplicates(["case", "class"])
        if "seed" in self.true_boxes:
            has_seed = groups.seed != NO_SEED
            if unknown := set(groups.seed[has_seed]) - set(self.true_boxes.seed):
                raise UserError(f"No true box has the seed {format_list(sorted(unknown))}.")
            seed_boxes = groups[has_seed].merge(self.true_boxes, on="seed")
            return pd.concat([seed_boxes, groups[~has_seed].merge(all_boxes, how="cross")])
        for (*_, model), model_rows in rows.groupby(GROUP[:-1]):
            if model_rows.seed.nunique() > 1 == model_rows.groupby("case").seed.nunique().max():
                raise UserError(
                    f"The seeds of {model} have boxes on different images. If they are folds, give "
                    "the true boxes a column seed too. If not, add a blank box for each miss."
                )
        return groups.merge(all_boxes, how="cross")

    def _check_true_format(self, cases: pd.DataFrame, box_format: str) -> None:
        """--box-format describes the predictions, but the true boxes may share it."""
        if box_format == "xywh" or not box_tables.has_generic_layout(self.table):
            return
        converted = box_tables.convert_to_xywh(cases[TRUE_BOX].to_numpy(), box_format)
        if iou(cases[BOX], converted).sum() > cases.iou.sum():
            raise UserError(
                f"{self.table.source}: the true boxes may be in the format {box_format} too. Name "
                "their columns xmin, ymin, xmax, ymax; or cx, cy, w, h; or left, top, w, h."
            )

    def read_file(
        self, source: Source, name: str, frame: float | None, box_format: str | None
    ) -> CaseSet:
        """Return one case per group and true box, with its `iou`."""
        table = self._read_table(source, ALIASES)
        rows = read_groups(table, name, self.options)
        rows = rows.join(self._read_coordinates(table, frame, box_format))
        rows["class"] = self._read_classes(table)
        rows["case"] = self._match_images(table, rows)
        rows = _select_top_boxes(table, rows)
        cases = self._list_expected_boxes(rows).merge(rows, "left", BOX_KEY, indicator="origin")
        ignored_count = len(table) - (cases.pop("origin") == "both").sum()
        cases["iou"] = iou(cases[BOX], cases[TRUE_BOX])
        box_format = box_tables.resolve_format(table, box_format)
        self._check_true_format(cases, box_format)

        roles, _ = box_tables.find_layout(table)
        notes = [*table.describe(["image", "class", *roles, "score", *GROUP]), *self.notes]
        layout = box_tables.FORMATS[box_format]
        scale = self.frame / (frame or self.frame)
        notes.append(f"Predicted boxes were read as {layout}, and scaled by {scale:g}.")
        if ignored_count:
            notes.append(
                f"{ignored_count:,} predicted boxes do not count: another has a higher score, or "
                "no true box of their class is scored on that image."
            )
        for model, x in cases.groupby("model", sort=False).x:
            notes.append(
                f"Boxes of {model}: {x.count():,} of the {len(x):,} true boxes scored "
                f"({self.total_count:,} in all) have a prediction; the rest are misses."
            )
        cases = cases.assign(name=cases.case, case=cases.case + " " + cases["class"])
        return CaseSet(self, name, cases, notes + describe_cases(cases, cases), [table, self.table])

    def define_metrics(self, cases: pd.DataFrame, details: bool) -> list[MetricSpec]:
        """At each threshold: every class, their mean, and all boxes pooled."""
        masks = {name: (cases["class"] == name).to_numpy() for name in self.classes.names}
        specs = []
        for threshold in THRESHOLDS:
            hits = is_hit(cases.iou, threshold)
            ratios = [
                define_ratio("iou_accuracy", name, hits & mask, mask, "no true boxes")
                for name, mask in masks.items()
            ]
            specs += append_means([replace(spec, threshold=threshold) for spec in ratios])
            specs.append(replace(define_ratio("iou_accuracy", "all", hits, 1), threshold=threshold))
        return specs


def load_boxes(
    config: TaskConfig, predictions: Source | None, options: ScoringOptions
) -> list[CaseSet]:
    """Read `boxes` and any `against_boxes`, whose frame and format default to the former's."""
    assert options.boxes is not None
    task = BoxTask(config, options)
    names = get_default_model_names(
        options.boxes if predictions is None else predictions, options.against_boxes
    )
    files = [task.read_file(options.boxes, names[0], options.box_frame, options.box_format)]
    if options.against_boxes is not None:
        frame = options.against_box_frame or options.box_frame
        box_format = options.against_box_format or options.box_format
        files.append(task.read_file(options.against_boxes, names[1], frame, box_format))
    return files
