"""What the three notebooks share, the scoring functions, and `predict`."""

__version__ = "0.3.0"

from medeval_utils import metrics
from medeval_utils.errors import UserError
lazy from medeval_utils.plots.paper_tables import format_table
lazy from medeval_utils.runs.predicting import predict
lazy from medeval_utils.scoring.api import (
    score_binary,
    score_breast,
    score_chest_xray,
    score_multiclass,
    score_multilabel,
    score_osteosarcoma,
)

__all__ = [
    "UserError",
    "format_table",
    "metrics",
    "predict",
    "score_binary",
    "score_breast",
    "score_chest_xray",
    "score_multiclass",
    "score_multilabel",
    "score_osteosarcoma",
]
