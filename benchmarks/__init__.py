"""Each benchmark yields rows, and times its peer in the same run."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    ours: float  # seconds, unless the name says otherwise
    peer: float | None = None
    peer_name: str = ""
    target: float | None = None  # the least `peer / ours` wanted


def seconds(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """The best time of each piece of work, taken in turns so that a busy moment hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats):
        for number, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[number] = min(best[number], time.perf_counter() - start)
    return best
