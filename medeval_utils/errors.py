"""Failures that the command line prints without a traceback."""

from collections.abc import Iterable


class UserError(ValueError):
    """A mistake that the user can put right. The message names the cause and the remedy."""


class OfflineError(UserError):
    """Data are needed, and downloads are forbidden or no host can be reached."""


class NotebookError(RuntimeError):
    """A notebook stopped for a reason that is not a user's mistake."""


def format_list(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    shown = ", ".join(texts[:limit])
    if len(texts) <= limit:
        return shown
    return f"{shown} and {len(texts) - limit:,} more"
