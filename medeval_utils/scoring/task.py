"""What the three kinds of task have in common, and what a paper's protocol adds to one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from medeval_utils.errors import UserError, format_list
from medeval_utils.loaders.class_names import ClassNames
from medeval_utils.loaders.column_names import ID_ROLES, Aliases, get_aliases, split_list
from medeval_utils.loaders.ids import read_cluster_ids
from medeval_utils.loaders.tables import Table
from medeval_utils.metrics.specs import BinaryPredictions, MetricSpec
from medeval_utils.scoring.options import COMMON_OPTIONS, ScoringOptions

GROUP = ["experiment", "split", "model", "seed"]  # each group is scored separately
LABEL_ROLES = "^(label$|findings$|true_)"
SCORE_ROLES = "^score($|_)"
TOLERANCE = 1e-5  # by which a probability may exceed [0, 1]

type Pair = tuple[str, str]  # a model, and the model that is subtracted from it


@dataclass(frozen=True)
class OfficialData:
    """The tables of a public data set."""

    name: str  # such as "NIH's labels"
    data_set: str
    label_files: Sequence[str]
    image_pattern: str  # of its image IDs
    test_list: str | None = None
    box_file: str | None = None


@dataclass(frozen=True)
class TaskConfig:
    """A kind of task, with whatever a protocol fixes. By default, the tables define everything."""

    title: str
    task_type: type[Task]
    options: tuple[str, ...]  # besides `COMMON_OPTIONS`
    classes: Aliases | None = None
    class_subsets: Mapping[int | None, Sequence[str]] = field(default_factory=dict)  # by --task
    id_roles: Sequence[str] = ID_ROLES
    read_cluster_ids: Callable[[Table], pd.DataFrame] = read_cluster_ids
    modalities: Sequence[str] = ()  # columns that may replace `score`; repeated rows are averaged
    list_pairs: Callable[[list[str]], Sequence[Pair]] = lambda models: ()
    official: OfficialData | None = None

    def has_option(self, option: str) -> bool:
        return option in COMMON_OPTIONS or option in self.options


def aggregate_by_model[Values: (pd.Series, pd.DataFrame)](
    values: Values, rows: pd.DataFrame, function: str
) -> Values:
    """Give each row the aggregate of its experiment and model."""
    return values.groupby([rows.experiment, rows.model]).transform(function)


def find_probability_rows(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows of each model whose scores lie in [0, 1], up to rounding errors."""
    scores = rows.filter(regex=SCORE_ROLES)
    minimum = aggregate_by_model(scores.min(axis=1), rows, "min")
    maximum = aggregate_by_model(scores.max(axis=1), rows, "max")
    return (minimum >= -TOLERANCE * maximum) & (maximum <= 1 + TOLERANCE)


class Task(ABC):
    """Reads one kind of labels and scores, and defines its metrics.

    `rows` have the index of their table. `cases` have one row per `GROUP` and `case`.
    """

    primary_metric: tuple[str, str]  # the metric and the class
    truth_aliases: Aliases = get_aliases(label=["class"])
    allows_blank_scores = False

    def __init__(
        self, config: TaskConfig, options: ScoringOptions, tables: list[Table], truth: Table | None
    ) -> None:
        self.config = config
        self.options = options
        requested = [] if options.classes == "all" else split_list(options.classes)
        if options.classes is None:
            requested = list(config.class_subsets.get(options.task, []))
        if options.task is not None and not requested:
            raise UserError(
                f"task must be {format_list(config.class_subsets)}; got {options.task}."
            )
        fixed_classes = ClassNames(config.classes) if config.classes else None
        self.classes = fixed_classes or self.find_classes(requested, tables, truth)
        self.selected_classes = self.classes.select(requested)

    @staticmethod
    @abstractmethod
    def get_aliases(config: TaskConfig, options: ScoringOptions) -> Aliases:
        """Return the label and score roles of a predictions table, except those of classes."""

    @abstractmethod
    def find_classes(
        self, names: list[str], tables: list[Table], truth: Table | None
    ) -> ClassNames:
        """Return the requested `names`, and the classes that the tables name."""

    @abstractmethod
    def assign_columns(self, table: Table) -> Table:
        """Give the remaining columns of a predictions table their roles. It must have scores."""

    @abstractmethod
    def read_labels(self, table: Table) -> pd.DataFrame:
        """Return `label`, or `true_<class>` for each class."""

    @abstractmethod
    def build_cases(self, table: Table, rows: pd.DataFrame, logits: bool) -> pd.DataFrame:
        """Validate the labelled `rows`, and add probabilities."""

    @abstractmethod
    def define_metrics(self, cases: pd.DataFrame, details: bool) -> list[MetricSpec]:
        """For one model's `cases`. A mean follows its parts."""

    @abstractmethod
    def get_y_true(self, cases: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return a boolean array for each class that is scored against the rest."""

    def has_doubtful_labels(self, table: Table, rows: pd.DataFrame) -> bool:
        """Whether the labels in a predictions table could be predictions."""
        return False

    def split_by_class(self, cases: pd.DataFrame) -> dict[str, BinaryPredictions]:
        def get_values(role: str, name: str) -> np.ndarray:
            column = cases.get(f"{role}_{name}", cases.get(role))
            return np.full(len(cases), np.nan) if column is None else column.to_numpy(float)

        return {
            name: BinaryPredictions(
                y_true, get_values("score", name), get_values("probability", name)
            )
            for name, y_true in self.get_y_true(cases).items()
        }

    def check_logits(self, rows: pd.DataFrame, is_averaged: bool = False) -> None:
        """Refuse supposed logits that look like probabilities, if their scale changes a metric."""
        models = rows.model[find_probability_rows(rows)].unique()
        matters = is_averaged or self.options.details or self.options.threshold is not None
        if matters and len(models):
            raise UserError(
                f"--logits is given, but all scores of {format_list(models)} lie in [0, 1]. If "
                "they are probabilities, omit --logits, and convert any other model's logits."
            )

    def add_probabilities(self, cases: pd.DataFrame, logits: bool) -> pd.DataFrame:
        """Add a `probability` column beside each `score`. It is NaN if the scores give none."""
        scores = cases.filter(regex=SCORE_ROLES)
        if logits:
            probabilities = expit(scores)
        else:
            probabilities = scores.clip(0, 1).where(find_probability_rows(cases), axis=0)
            scores = probabilities.fillna(scores)
        probabilities.columns = probabilities.columns.str.replace("score", "probability", n=1)
        return pd.concat([cases.drop(columns=scores.columns), scores, probabilities], axis=1)

    def check_scores_are_not_labels(self, table: Table, rows: pd.DataFrame) -> None:
        """Refuse a model's 0/1 scores under bare class names that nearly equal the labels."""
        y_true = pd.DataFrame(self.get_y_true(rows), rows.index).add_prefix("score_")
        roles = [role for role in table.find_roles(SCORE_ROLES) if role in y_true]
        roles = [role for role in roles if self.classes.find(table.get_name(role))]
        is_indicator = aggregate_by_model(rows[roles].isin([-1, 0, 1]), rows, "all")
        is_certain = is_indicator & (rows[roles] != -1)  # -1 marks an uncertain label
        y_pred = rows[roles] == 1
        intersection = (is_certain & y_pred & y_true[roles]).sum(axis=1)
        union = (is_certain & (y_pred | y_true[roles])).sum(axis=1)
        if (aggregate_by_model(intersection - 0.9 * union, rows, "sum") > 0).any():
            suspects = is_indicator.columns[is_indicator.any()]
            raise UserError(
                f"{table.source}: the columns {format_list(map(table.get_name, suspects))} hold "
                f"the true labels, not scores. {table.format_advice(suspects[0])}"
            )
