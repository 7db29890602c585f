"""Arrays in, numbers out. No files and no torch."""

lazy from medeval_utils.metrics.roc_auc import compare_roc_auc, roc_auc_interval

__all__ = ["compare_roc_auc", "roc_auc_interval"]
