"""Any number of classes per case: an AUC per class, and their mean."""

import re

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import multilabel
from medeval_utils.loaders.class_names import LABEL_AFFIXES, SCORE_AFFIXES, ClassNames, remove_affix
from medeval_utils.loaders.column_names import Aliases, get_aliases, normalize_name
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import is_missing_marker, read_text, sample_numeric_columns
from medeval_utils.metrics.specs import MetricSpec, append_means, define_binary_metrics
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.task import LABEL_ROLES, SCORE_ROLES, Task, TaskConfig

NEGATIVE_LABELS = {"none", "normal", "healthy", "negative"}  # which need no scores
MIN_ROWS_FOR_SEPARATION_CHECK = 20  # fewer rows can be perfectly separated by chance


def _find_listed_classes(labelled: Table, tables: list[Table], is_selection: bool) -> list[str]:
    """Return the valid labels in the lists of `labelled`. Reading refuses the others.

    A label needs scores in one of `tables`. If classes are selected, it need only be a single name.
    """
    lists = sorted(read_text(labelled, "findings", allow_blank=True, missing=()).unique())
    labels = ClassNames.from_values(name for text in lists for name in multilabel.parse_list(text))

    def is_single_name(name: str) -> bool:
        words = re.findall(r"\w+", name)
        return not is_missing_marker(name) and (len(words) < 2 or not all(map(labels.find, words)))

    scored = labels.find_scored(tables) or labels.names
    negative = [name for name in labels.names if normalize_name(name) in NEGATIVE_LABELS]
    return scored + negative + list(filter(is_single_name, labels.names if is_selection else []))


def _find_paired_classes(table: Table) -> list[str]:
    """Find the classes with a label and a score column, and those of any other numeric scores."""
    names = list(table.get_unassigned().values())
    labelled = ClassNames.from_values(remove_affix(name, LABEL_AFFIXES) for name in names)
    stems = {
        name: remove_affix(name, SCORE_AFFIXES)
        for name in names
        if not remove_affix(name, LABEL_AFFIXES)
    }
    bare_names = list(filter(ClassNames.from_values(stems.values()).find, names))
    numeric_stems = [stems.get(table.names[index], "") for index in sample_numeric_columns(table)]
    return labelled.find_scored([table]) + bare_names + numeric_stems


class MultilabelTask(Task):
    primary_metric = ("auc", "mean")
    truth_aliases = get_aliases(findings=["labels", "label"])

    def __init__(
        self, config: TaskConfig, options: ScoringOptions, tables: list[Table], truth: Table | None
    ) -> None:
        super().__init__(config, options, tables, truth)
        scored = [] if config.classes else self.classes.find_scored(tables)
        self.selected_classes = self.selected_classes or scored or self.classes.names

    @staticmethod
    def get_aliases(config: TaskConfig, options: ScoringOptions) -> Aliases:
        return get_aliases(findings=[] if config.classes else ["labels"])

    def find_classes(
        self, names: list[str], tables: list[Table], truth: Table | None
    ) -> ClassNames:
        classes = list(names)
        for table in [truth] if truth else tables:
            if "findings" in table:
                classes += _find_listed_classes(table, tables, bool(names))
            else:
                classes += (
                    multilabel.find_indicator_classes(table)
                    if truth
                    else _find_paired_classes(table)
                )
        if not any(classes):
            raise UserError(
                f"{(truth or tables[0]).source} has no labels. Give each class a 0/1 column, like "
                "cat beside cat_pred, or name a column of label lists with --columns labels=NAME."
            )
        return ClassNames.from_values(classes)

    def assign_columns(self, table: Table) -> Table:
        """A bare class name holds scores, unless it is 0/1 and the scores have another column."""
        classes = self.classes.get_subset(self.selected_classes)
        table = classes.assign_columns(table, "true_", LABEL_AFFIXES, allow_bare=False)
        table = classes.assign_columns(table, "score_", SCORE_AFFIXES, allow_bare=False)
        bare_aliases = {}
        for index, column_name in table.get_unassigned().items():
            if name := classes.find(column_name):
                is_label = f"score_{name}" in table and multilabel.holds_indicators(table, index)
                bare_aliases[f"true_{name}" if is_label else f"score_{name}"] = [column_name]
        table = table.assign_roles(bare_aliases, classes.normalize)
        if not table.find_roles(SCORE_ROLES):
            raise UserError(
                f"{table.source} has no scores for the classes {format_list(classes.names, 8)}. "
                f"{table.format_advice(f'score_{classes.names[0]}')}"
            )
        return table

    def read_labels(self, table: Table) -> pd.DataFrame:
        allow_blank = not self.config.classes  # a paper's tables say `No Finding`
        labels = multilabel.read_indicators(table, self.classes, self.selected_classes, allow_blank)
        return labels.add_prefix("true_")

    def has_doubtful_labels(self, table: Table, rows: pd.DataFrame) -> bool:
        """Models also write their predictions under `Finding Labels` or a bare class name."""
        roles = [role for role in table.find_roles(LABEL_ROLES) if not table.is_overridden(role)]
        if "findings" in roles:
            return normalize_name(table.get_name("findings")) != "truefindings"
        return "findings" not in table and any(self.classes.find(table.get_name(r)) for r in roles)

    def _check_separation(self, table: Table, rows: pd.DataFrame) -> None:
        """Doubtful labels are predictions if the scores separate every class perfectly."""
        is_separated = [
            y_score[y_true].min() > y_score[~y_true].max()
            for y_true, y_score, _ in self.split_by_class(rows).values()
            if 0 < y_true.sum() < len(rows) and not np.isnan(y_score).any()
        ]
        if len(rows) >= MIN_ROWS_FOR_SEPARATION_CHECK and is_separated and all(is_separated):
            raise UserError(
                f"{table.source}: each label column follows the scores without exception. If they "
                "are predictions, give the labels by --truth. If not, give this file as --truth."
            )

    def build_cases(self, table: Table, rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
        names = [role.removeprefix("score_") for role in table.find_roles(SCORE_ROLES)]
        if unlabelled := [name for name in names if f"true_{name}" not in rows]:
            raise UserError(
                f"{table.source} has scores for {format_list(unlabelled)}, but there are no labels "
                f"for them. Give --classes, or --columns true_{unlabelled[0]}=NAME."
            )
        self.check_scores_are_not_labels(table, rows)
        if self.options.truth is None and self.has_doubtful_labels(table, rows):
            self._check_separation(table, rows)
        if logits:
            self.check_logits(rows)
        return self.add_probabilities(rows, logits)

    def get_y_true(self, cases: pd.DataFrame) -> dict[str, np.ndarray]:
        unlabelled = np.zeros(len(cases))
        return {
            name: np.asarray(cases.get(f"true_{name}", unlabelled), bool)
            for name in self.selected_classes
        }

    def define_metrics(self, cases: pd.DataFrame, details: bool) -> list[MetricSpec]:
        specs = []
        for name, predictions in self.split_by_class(cases).items():
            specs += define_binary_metrics(name, predictions, details, self.options.threshold)
        return append_means(specs)
