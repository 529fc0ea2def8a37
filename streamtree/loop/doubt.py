"""Telling when a stream has stopped making sense.

Doubt rises by one with each bad row and falls by nine with each good one, never below zero. So it
grows only while over 90% of the rows are bad, and where it last was zero, the trouble began.
"""

import numpy as np
from numpy.typing import NDArray

from streamtree.errors import StreamtreeError

GOOD_WEIGHT = 9
# The doubt at which a job stops.
LIMIT = 1_000
# From this doubt on, bad rows are not passed until a good one follows.
SUSPICION = 100


class Nonsense(StreamtreeError):
    def __init__(self, what: str, reason: str) -> None:
        super().__init__(
            f"{what}: {reason}. They were not committed, and a restart reads them again; "
            "mend the settings, or add --skip-bad to go on past them"
        )


def doubt_after_each(doubt: int, is_bad: NDArray[np.bool_]) -> NDArray[np.int64]:
    sums = doubt + np.cumsum(np.where(is_bad, 1, -GOOD_WEIGHT))
    return sums - np.minimum(np.minimum.accumulate(sums), 0)


def doubt_after(doubt: int, bad: int, good: int) -> int:
    """For rows whose order is not known. It is never more than their true doubt."""
    return max(doubt + bad - GOOD_WEIGHT * good, 0)


def trouble_start(doubts: NDArray[np.int64], limit: int) -> int | None:
    """Return the first row of the first stretch that reaches the limit, if any does."""
    reached = np.flatnonzero(doubts >= limit)
    return last_trouble_start(doubts[: reached[0]]) if len(reached) else None


def last_trouble_start(doubts: NDArray[np.int64]) -> int:
    calm = np.flatnonzero(doubts == 0)
    return int(calm[-1]) + 1 if len(calm) else 0
