"""When the next snapshot or checkpoint is due."""

import contextlib
import sys
import time
from collections.abc import Iterator

from streamtree.loop.settings import Every

DEFAULT_SECONDS = 30
FIRST_DOUBLING = 1_000
# Left to itself, a schedule rests this many times as long as the work last took, which holds
# that work to 4% of the run.
REST_FACTOR = 25


class Schedule:
    """Due every so many records or seconds.

    With no setting it is due every 30 s or so and, if `doubling`, also at 1,000 records, 2,000,
    4,000 and so on, which shows a run of any length as it grows.
    """

    def __init__(self, every: Every | None, records: int = 0, *, doubling: bool = False) -> None:
        self._every = every
        self._doubling = doubling
        self._restart(records, took=0)

    def room(self, records: int) -> int:
        """Return how many more records may be read before it is due."""
        return max(self._due_records - records, 1)

    def is_due(self, records: int) -> bool:
        return records >= self._due_records or time.monotonic() >= self._due_time

    @contextlib.contextmanager
    def doing(self, records: int) -> Iterator[None]:
        """Wrap the work that was due."""
        start = time.monotonic()
        yield
        self._restart(records, took=time.monotonic() - start)

    def _restart(self, records: int, took: float) -> None:
        count, seconds = self._every or (None, max(DEFAULT_SECONDS, REST_FACTOR * took))
        self._due_time = time.monotonic() + (seconds or float("inf"))
        self._due_records = sys.maxsize
        if count:
            self._due_records = (records // count + 1) * count
        elif self._doubling and not self._every:
            self._due_records = FIRST_DOUBLING << (records // FIRST_DOUBLING).bit_length()
