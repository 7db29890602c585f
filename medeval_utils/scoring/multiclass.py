"""One class per case: accuracy, and macro precision, recall and F1."""

import numpy as np
import pandas as pd

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders import class_names, multilabel, values
from medeval_utils.loaders.class_names import SCORE_AFFIXES, ClassNames
from medeval_utils.loaders.column_names import Aliases, get_aliases
from medeval_utils.loaders.tables import Table
from medeval_utils.metrics import specs
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.task import (
    SCORE_ROLES,
    Task,
    TaskConfig,
    aggregate_by_model,
    find_probability_rows,
)


def _is_normalized(scores: pd.DataFrame) -> bool:
    sums = scores.sum(axis=1)
    return bool(sums.between(0.98, 1.02).all() or sums.between(98, 102).all())


def _find_unlabelled_classes(table: Table, classes: ClassNames) -> list[str]:
    """Find score columns of classes that are never true. They can still have the top score."""
    numbers = values.sample_numeric_columns(table)
    unassigned = classes.assign_columns(table, "score_", SCORE_AFFIXES).get_unassigned()
    known = [index for index in numbers if index not in unassigned]
    if not known or _is_normalized(numbers[known]):
        return []
    stems = {
        index: class_names.remove_affix(table.names[index], SCORE_AFFIXES) for index in numbers
    }
    if any(stems[index] for index in known):
        others = [index for index in numbers if index in unassigned and stems[index]]
    else:
        fractional = numbers.columns[(numbers.fillna(0) % 1 != 0).any()]
        others = [index for index in fractional if index in unassigned and not stems[index]]
    if _is_normalized(numbers[known + others]):
        return [stems[index] or table.names[index] for index in others]
    if others and "prediction" not in table:
        raise UserError(
            f"{table.source}: {format_list(table.names[index] for index in others)} may hold "
            "the scores of a class that is never true. List the classes by --classes."
        )
    return []


def _check_not_top_k(table: Table, scores: pd.DataFrame) -> None:
    """In a top-k layout, `prob_0` is the highest score, and `index_0` is its class."""
    suffixes = tuple(role.removeprefix("score") for role in scores)
    names = [name for name in table.get_unassigned().values() if name.endswith(suffixes)]
    if len(names) >= len(suffixes) > 1 and (np.diff(scores, axis=1) <= 0).all():
        raise UserError(
            f"{table.source}: the scores fall from column to column in every row, so they seem to "
            f"belong to the classes in {format_list(names)}. Give one score column per class, or "
            f"give --columns prediction={names[0]}."
        )


def _compute_log_odds(logits: pd.DataFrame) -> pd.DataFrame:
    """Of each class against the rest. They rank cases as a softmax does, without saturating."""
    padded = np.pad(logits.fillna(-np.inf).to_numpy(), ((0, 0), (1, 1)), constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded[:, :-2], axis=1)
    after = np.logaddexp.accumulate(padded[:, :1:-1], axis=1)[:, ::-1]
    return logits - np.nan_to_num(np.logaddexp(before, after), neginf=0)


class MulticlassTask(Task):
    primary_metric = ("accuracy", "all")
    allows_blank_scores = True  # for the classes of a larger task

    @staticmethod
    def get_aliases(config: TaskConfig, options: ScoringOptions) -> Aliases:
        return get_aliases("label", "prediction")

    def find_classes(
        self, names: list[str], tables: list[Table], truth: Table | None
    ) -> ClassNames:
        """NA or null is a class only if both the labels and the model name it."""
        if len(names) == 1:
            raise UserError(f"--classes needs two classes or more; got '{names[0]}'.")
        labels = class_names.list_values([truth, *tables], "label")
        if truth and "label" not in truth:
            columns = ClassNames.from_values(multilabel.find_indicator_classes(truth))
            labels += columns.find_scored(tables) or columns.names
        if not labels:
            (truth or tables[0]).require_roles("label")
        predictions = class_names.list_values(tables, "prediction")
        markers = ClassNames.from_values(filter(values.is_missing_marker, labels))
        classes = names + [
            name for name in labels + predictions if not values.is_missing_marker(name)
        ]
        classes += markers.find_scored(tables) + [
            name for name in predictions if markers.find(name)
        ]
        for table in [] if names else tables:
            classes += _find_unlabelled_classes(table, ClassNames.from_values(classes))
        return ClassNames.from_values(classes)

    def assign_columns(self, table: Table) -> Table:
        table = self.classes.assign_columns(table, "score_", SCORE_AFFIXES)
        if "prediction" not in table and len(table.find_roles(SCORE_ROLES)) < 2:
            raise UserError(
                f"{table.source} needs a column prediction, or one score column for each of the "
                f"classes {format_list(self.classes.names, 8)}. {table.format_advice('prediction')}"
            )
        return table

    def read_labels(self, table: Table) -> pd.DataFrame:
        """Without `label`, a truth table is one-hot: it has a 0/1 column per class."""
        if "label" in table:
            return self.classes.read_column(table, "label").to_frame("label")
        indicators = multilabel.read_indicators(table, self.classes, self.classes.names)
        if len(indicators.columns) < 2:
            table.require_roles("label")
        problem = f"is in a row that does not mark exactly one of {format_list(indicators, 20)}."
        table.reject_rows(indicators.sum(axis=1) != 1, f"true_{indicators.columns[0]}", problem)
        return indicators.idxmax(axis=1).astype(object).to_frame("label")

    def has_doubtful_labels(self, table: Table, rows: pd.DataFrame) -> bool:
        if "prediction" in table:
            return False
        top_roles = rows.filter(regex=SCORE_ROLES).fillna(-np.inf).idxmax(axis=1)
        return bool((top_roles == "score_" + rows.label).all())

    def _predict_classes(self, table: Table, rows: pd.DataFrame) -> pd.Series:
        """Take the first class with the top score. Every class that can be true needs scores."""
        for name, (y_true, y_score, _) in self.split_by_class(rows).items():
            if np.isnan(y_score[y_true | (name in self.selected_classes)]).any():
                option = "--task" if self.config.class_subsets else "--classes"
                raise UserError(
                    f"{table.source} has no scores for the class {name}. To exclude it, give "
                    f"{option}. {table.format_advice(f'score_{name}')}"
                )
        self.check_scores_are_not_labels(table, rows)
        scores = rows.filter(
            [f"score_{name}" for name in self.selected_classes or self.classes.names]
        )
        return scores.idxmax(axis=1).str.removeprefix("score_").astype(object)

    def _convert_scores(self, rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
        """Keep the selected classes' scores, as probabilities or as log odds."""
        scores = rows.filter(regex=SCORE_ROLES)
        is_percent = (scores.min(axis=1) >= 0) & scores.sum(axis=1).between(98, 102)
        scores = scores.mask(aggregate_by_model(is_percent, rows, "all"), scores / 100, axis=0)
        attributes = rows.drop(columns=scores.columns)
        is_probability = find_probability_rows(attributes.join(scores)) & (not logits)
        if logits:
            self.check_logits(attributes.join(scores))
        # Most rows of logits hold a negative value. A single one must not decide.
        is_logit = aggregate_by_model((scores < 0).any(axis=1), rows, "mean") > 0.5
        is_logit = (is_logit & ~is_probability) | logits
        is_unclear = ~is_probability & ~is_logit & scores.notna().any(axis=1)
        if self.options.details and is_unclear.any():
            raise UserError(
                f"The scores of {format_list(rows.model[is_unclear].unique())} are neither "
                "probabilities nor clearly logits. Give --logits, or convert them to probabilities."
            )
        selected = scores.filter(
            [f"score_{name}" for name in self.selected_classes or self.classes.names]
        )
        is_subset = selected.count(axis=1).between(2, scores.count(axis=1) - 1)
        smoothed = selected.clip(0, 1) + np.finfo(float).tiny  # all zeros become uniform
        rescaled = selected.mask(is_subset, smoothed.div(smoothed.sum(axis=1), axis=0), axis=0)
        converted = rescaled.where(is_probability, _compute_log_odds(selected), axis=0)
        return self.add_probabilities(attributes.join(converted.mask(is_unclear, axis=0)), logits)

    def build_cases(self, table: Table, rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
        scores = rows.filter(regex=SCORE_ROLES)
        is_missing = scores.isna() & aggregate_by_model(scores.notna(), rows, "any")
        for role in scores.columns[is_missing.any()]:
            table.reject_rows(is_missing[role], role, values.IS_BLANK)
        if "prediction" not in table or self.options.details:
            _check_not_top_k(table, scores)
        if (
            "prediction" in table
            and not self.config.classes
            and not rows.prediction.isin(rows.label).any()
        ):
            raise UserError(
                f"{table.source}: the predictions are {format_list(rows.prediction.unique())}, and "
                f"the labels {format_list(rows.label.unique())}. Give both the same class names."
            )
        if self.selected_classes:
            rows = rows[rows.label.isin(self.selected_classes)]
        if rows.empty:
            raise UserError(f"No row has one of the classes {format_list(self.selected_classes)}.")
        if "prediction" not in table:
            rows = rows.assign(prediction=self._predict_classes(table, rows))
        return rows if scores.empty else self._convert_scores(rows, logits)

    def get_y_true(self, cases: pd.DataFrame) -> dict[str, np.ndarray]:
        indices = pd.Index(self.classes.names).get_indexer(cases.label)
        return {name: indices == index for index, name in enumerate(self.classes.names)}

    def define_metrics(self, cases: pd.DataFrame, details: bool) -> list[specs.MetricSpec]:
        """Means cover the selected classes, or else the true and predicted, as in scikit-learn."""
        y_true = self.get_y_true(cases)
        y_pred = self.get_y_true(cases.prediction.to_frame("label"))
        names = self.selected_classes or [
            name for name in y_true if (y_true[name] | y_pred[name]).any()
        ]
        class_specs = []
        for name in names:
            is_correct = y_true[name] & y_pred[name]
            class_specs += [
                specs.define_ratio("precision", name, is_correct, y_pred[name], "never predicted"),
                specs.define_ratio("recall", name, is_correct, y_true[name], "no positives"),
                specs.define_f1(name, y_true[name], y_pred[name]),
            ]
        ranking_specs = []
        if details and cases.filter(regex=SCORE_ROLES).notna().any(axis=None):
            predictions = self.split_by_class(cases)
            for name in names:
                ranking_specs += specs.define_binary_metrics(name, predictions[name], details)
        mean_bias = ("calibration_bias", "mean", None)  # which is 0 for any model
        return [
            specs.define_ratio("accuracy", "all", (cases.label == cases.prediction).to_numpy(), 1),
            *specs.append_means(class_specs, undefined_as_zero=True),
            *(spec for spec in specs.append_means(ranking_specs) if spec.key != mean_bias),
        ]
