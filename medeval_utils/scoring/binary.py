"""Two classes: one score per case, or one per modality, and the AUC."""

import numpy as np
import pandas as pd
from scipy.special import log_expit

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.class_names import SCORE_AFFIXES, ClassNames, add_affixes, list_values
from medeval_utils.loaders.column_names import (
    FALLBACK_NAMES,
    Aliases,
    get_aliases,
    parse_overrides,
    split_list,
)
from medeval_utils.loaders.tables import Table
from medeval_utils.loaders.values import is_missing_marker, map_choices, read_text
from medeval_utils.metrics.specs import MetricSpec, define_binary_metrics
from medeval_utils.scoring.options import ScoringOptions
from medeval_utils.scoring.task import GROUP, SCORE_ROLES, TOLERANCE, Task, TaskConfig

AVERAGE = "average"  # the model that averages the modalities
CASE_KEY = [*GROUP, "case"]
DEFAULT_CLASSES = {
    "negative": ("0", "false", "no", "n", "neg", "benign"),
    "positive": ("1", "true", "yes", "y", "pos", "malignant"),
}


def _average_cases(rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
    """Average the probabilities of each case's rows."""
    has_several_rows = rows.duplicated(CASE_KEY, keep=False)
    if not has_several_rows.any():
        return rows
    ordered = rows[has_several_rows].sort_values("score")  # the same sums for any row order
    keys = [ordered[name] for name in CASE_KEY]
    if logits:  # in log space, so that no probability saturates
        log_positive = log_expit(ordered.score).groupby(keys).transform(np.logaddexp.reduce)
        means = log_positive - log_expit(-ordered.score).groupby(keys).transform(
            np.logaddexp.reduce
        )
    else:  # rounding preserves true ties: (0.1 + 0.2) / 2 equals (0.3 + 0.0) / 2
        means = ordered.score.clip(0, 1).groupby(keys).transform("mean").map("{:.14g}".format)
    return rows.assign(score=means.astype(float).combine_first(rows.score)).drop_duplicates(
        CASE_KEY
    )


def _check_not_top_probability(table: Table, scores: pd.Series) -> None:
    """Refuse scores that are the probability of whichever class another column predicts."""
    if "prediction" not in table:
        table = table.assign_roles(get_aliases(prediction=["index", "class", "y_hat"]))
    if "prediction" not in table or not scores.between(0.5, 1).all():
        return
    groups = scores.groupby(read_text(table, "prediction", allow_blank=True))
    if groups.ngroups == 2 and groups.min().max() < groups.max().min():
        raise UserError(
            f"{table.source}: every score is 0.5 or more for both classes in column "
            f"{table.get_name('prediction')}, so it seems to be the predicted class's probability. "
            "Give the positive class's. If it is that already, give --columns prediction=."
        )


class BinaryTask(Task):
    primary_metric = ("auc", "all")

    @staticmethod
    def get_aliases(config: TaskConfig, options: ScoringOptions) -> Aliases:
        names = split_list(options.scores)
        if len(set(names) - {"", AVERAGE, "label", "patient", "split"}) < len(names):
            raise UserError(f"--scores must list distinct score columns; got '{options.scores}'.")
        aliases = get_aliases(label=["malignant"] if config.classes else [])
        if not names:
            aliases |= get_aliases(score=["proba", "y_prob", "y_proba", *FALLBACK_NAMES["score"]])
        if parse_overrides(options.columns).get("prediction"):
            aliases["prediction"] = ()
        for name in names or config.modalities:
            aliases[f"score_{name}"] = (name, *add_affixes([name], SCORE_AFFIXES))
        return aliases

    def find_classes(
        self, names: list[str], tables: list[Table], truth: Table | None
    ) -> ClassNames:
        """The negative class comes first."""
        if self.options.positive is None:
            return ClassNames(DEFAULT_CLASSES)
        values = [str(self.options.positive), *list_values([truth, *tables], "label")]
        values = values[:1] + [value for value in values if not is_missing_marker(value)]
        classes = ClassNames.from_values(values)
        (positive,) = classes.select(values[:1])
        negatives = [name for name in classes.names if name != positive] or ["other"]
        if len(negatives) > 1:
            raise UserError(
                f"Besides --positive {positive}, the labels are {format_list(negatives)}. "
                "Name one of two classes, or score them as multiclass."
            )
        return ClassNames({negatives[0]: (), positive: ()}, classes.normalize)

    def assign_columns(self, table: Table) -> Table:
        """A column like `pred` holds scores only if no other does, and if it holds no classes."""
        table.require_roles(*(f"score_{name}" for name in split_list(self.options.scores)))
        modalities = table.find_roles("^score_")
        if "score" in table and table.is_fallback("score"):
            texts = read_text(table, "score", allow_blank=True)
            if modalities or map_choices(texts, DEFAULT_CLASSES).notna().all():
                table = table.drop_roles("score")
        table.require_roles(*modalities or ["score"])
        if modalities and "score" in table:
            names = format_list(map(table.get_name, ["score", *modalities]))
            raise UserError(f"{table.source}: choose among the columns {names} by --scores.")
        return table

    def read_labels(self, table: Table) -> pd.DataFrame:
        table.require_roles("label")
        advice = "" if self.config.classes else "Use 0 and 1, or name a class by --positive."
        labels = self.classes.read_column(table, "label", advice)
        return (labels == self.classes.names[1]).astype(int).to_frame("label")

    def build_cases(self, table: Table, rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
        """Each modality becomes a model, and so does their average."""
        roles = table.find_roles(SCORE_ROLES)
        has_one_model = rows.model.nunique() == 1
        if len(roles) > 1 and not has_one_model:
            raise UserError(f"{table.source} has several models and several score columns.")
        _check_not_top_probability(table, rows[roles[0]])
        is_averaged = rows.duplicated(CASE_KEY, keep=False) | (len(roles) > 1)
        parts = []
        for role in roles:
            part = rows.drop(columns=[*roles, "prediction"], errors="ignore").assign(
                score=rows[role]
            )
            if role != "score" and has_one_model:
                part["model"] = role.removeprefix("score_")
            is_invalid = is_averaged & ~part.score.between(-TOLERANCE, 1 + TOLERANCE)
            problem = "is outside [0, 1], so it cannot be averaged. For logits, give --logits."
            table.reject_rows(is_invalid & (not logits), role, problem)
            if logits:
                self.check_logits(part, is_averaged.any())
            parts.append(_average_cases(part, logits))
        if len(parts) > 1:
            modalities = pd.concat(parts, ignore_index=True).assign(model=AVERAGE)
            parts.append(_average_cases(modalities, logits))
        return self.add_probabilities(pd.concat(parts, ignore_index=True), logits)

    def get_y_true(self, cases: pd.DataFrame) -> dict[str, np.ndarray]:
        return {self.classes.names[1]: cases.label.to_numpy(bool)}

    def define_metrics(self, cases: pd.DataFrame, details: bool) -> list[MetricSpec]:
        (predictions,) = self.split_by_class(cases).values()
        return define_binary_metrics("all", predictions, details, self.options.threshold)
