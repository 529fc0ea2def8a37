"""Files as one side of a job's input, with a single lane."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.base.merging import Lane, Order
from streamtree.base.records import NO_TIME, Batch, Source
from streamtree.errors import SettingsError
from streamtree.fields import event_times
from streamtree.formats.cells import shown
from streamtree.loop.sheet import cut_batch

# Batches that a replay may read ahead.
MAX_HELD = 8


class FileInput:
    """An `Input` that holds what it has read of a `Source` until that is taken.

    Its position is the source's from before the first batch held, and the rows to `skip` there.
    """

    def __init__(self, source: Source, time: str | None, *, is_merged: bool) -> None:
        self.paths = source.paths
        self.can_repeat = bool(self.paths) and all(path.is_file() for path in self.paths)
        self.has_ended = False
        self._source = source
        self._time = time
        self._least = 2 if is_merged else 1  # a merge looks one row ahead
        self._held: deque[tuple[Any, Batch]] = deque()
        self._taken = 0  # of the rows held, or after a seek of those to come
        self._has_times = False

    @property
    def has_fixed_fields(self) -> bool:
        return self._source.has_fixed_fields

    @property
    def is_full(self) -> bool:
        return len(self._held) > MAX_HELD

    def field_names(self) -> list[str] | None:
        return self._source.field_names()

    def survey(self) -> None:
        pass

    def has_news(self, wait: float) -> bool:
        return False

    def look(self, rows: int, *, far: bool = False) -> list[Lane]:
        is_open = self._fill(rows if far else self._least, rows)
        return [Lane(0, self._times(), is_open)]

    def look_to(self, mark: dict[str, Any], rows: int) -> list[Lane]:
        self._fill(rows, max(rows, 1_024))
        return [Lane(0, self._times()[:rows])]

    def _fill(self, least: int, rows: int) -> bool:
        """Read until so many rows are held. Return False if the source has no more for now."""
        while not self.has_ended and (count := self._count()) < least:
            before = self._source.position()
            batch = self._source.read(max(rows - max(count, 0), 1))
            self.has_ended = batch is None
            if batch is None or not len(batch.records):
                return False
            self._held.append((before, self._timed(batch)))
            self._drop_taken()
        return not self.has_ended

    def _count(self) -> int:
        return sum(len(batch.records) for _, batch in self._held) - self._taken

    def _timed(self, batch: Batch) -> Batch:
        if self._time is None:
            return batch
        times = event_times(batch.records, self._time)
        self._has_times = self._has_times or times.count() > 0
        if not self._has_times and batch.records.errors.null_count() > 1:
            raise SettingsError(
                f"--time {shown(self._time)} holds no time in the first rows of "
                f"{shown(batch.origin['file'][0])}; records and labels both need one"
            )
        return replace(batch, times=times.fill_null(NO_TIME).to_numpy())

    def _times(self) -> NDArray[np.int64]:
        parts = [batch.times for _, batch in self._held if batch.times is not None]
        if not parts:
            return np.full(max(self._count(), 0), NO_TIME)
        return np.concatenate(parts)[self._taken :]

    def unreadable(self, order: Order) -> NDArray[np.bool_]:
        parts = [batch.records.unreadable() for _, batch in self._held]
        return np.concatenate(parts)[self._taken :][: len(order)]

    def peek(self, order: Order) -> Batch:
        batch = self._held[0][1]
        if not self._taken and len(order) >= len(batch.records):
            return batch
        return cut_batch(batch, self._taken, self._taken + len(order))

    def advance(self, order: Order) -> None:
        self._taken += len(order)
        self._drop_taken()

    def _drop_taken(self) -> None:
        while self._held and self._taken >= len(self._held[0][1].records):
            self._taken -= len(self._held.popleft()[1].records)

    def position(self) -> Any:
        position = self._held[0][0] if self._held else self._source.position()
        return position | {"skip": self._taken} if self._taken else position

    def seek(self, position: Any) -> None:
        self._source.seek(position)
        self._held.clear()
        self._has_times = True  # an earlier process has seen the first rows
        self._taken = position.get("skip", 0) if self.can_repeat else 0

    def close(self) -> None:
        self._source.close()
