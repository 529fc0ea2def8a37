"""Putting the rows of several lanes in the order of their times.

A lane is a partition or a file. Its rows keep their order, and the next row is always the first of
the lane whose first row is earliest. That rule needs no memory, so the order is the same however
the stream is cut into batches.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from streamtree.base.records import NO_TIME, Batch

# The first id of a lane of labels. The lower id wins a tie, so a record comes before a label.
LABEL_LANES = 2**30
# Microseconds. A row dated this much after the next one goes by the next one's time, since a wrong
# date would hold its whole lane back. Taking a label early is a leak, so that needs more proof.
MISDATED_RECORD, MISDATED_LABEL = 60 * 10**6, 366 * 86_400 * 10**6

type Order = NDArray[np.int64]  # for each row, the id of its lane


class Lane(NamedTuple):
    id: int
    times: NDArray[np.int64]  # of its next rows
    is_open: bool = False  # more rows are known to follow, and no other lane may overtake them


def merge_order(lanes: Sequence[Lane], limit: int | None = None) -> Order:
    """Return the lanes of the next rows, as far as their order is certain."""
    lanes = sorted((lane for lane in lanes if len(lane.times) or lane.is_open), key=_id)
    if len(lanes) < 2:
        return lane_by_lane(lanes)[:limit]
    keys = [due_times(lane, limit) for lane in lanes]
    sizes = [len(own) for own in keys]
    if not all(sizes):
        return lane_by_lane([])
    rows = np.argsort(np.concatenate(keys), kind="stable")
    lasts = (np.cumsum(sizes) - 1)[[lane.is_open for lane in lanes]]
    if len(lasts):
        rows = rows[: np.isin(rows, lasts).argmax() + 1]
    return np.repeat(list(map(_id, lanes)), sizes)[rows[:limit]]


def lane_by_lane(lanes: Sequence[Lane]) -> Order:
    return np.repeat(np.array(list(map(_id, lanes)), np.int64), [len(each.times) for each in lanes])


def _id(lane: Lane) -> int:
    return lane.id


def due_times(lane: Lane, limit: int | None = None) -> NDArray[np.int64]:
    """Return the time at which each row is taken. An open lane's last waits for the one after."""
    times = lane.times[: None if limit is None else limit + 1].copy()
    following, margin = times[1:], MISDATED_RECORD if lane.id < LABEL_LANES else MISDATED_LABEL
    is_misdated = (following != NO_TIME) & (following + margin < times[:-1])
    times[:-1] = np.where(is_misdated, following, times[:-1])
    return np.maximum.accumulate(times[:-1] if lane.is_open else times)


class Input(Protocol):
    """One side of a job: a source whose next rows can be looked at before they are taken."""

    @property
    def paths(self) -> Sequence[Path]:
        """The files that it reads, which no output may replace."""

    @property
    def has_fixed_fields(self) -> bool: ...

    @property
    def can_repeat(self) -> bool:
        """Whether a restart can read the same rows again, as it cannot from a pipe."""

    @property
    def has_ended(self) -> bool:
        """Whether no row will follow those that `look` last gave."""

    @property
    def is_full(self) -> bool:
        """Whether rows should be taken before more are looked at."""

    def field_names(self) -> list[str] | None:
        """Return the fields that are known before any record is read, or None."""

    def look(self, rows: int, *, far: bool = False) -> list[Lane]:
        """Return the next rows' times. With `far`, try harder to show so many."""

    def has_news(self, wait: float) -> bool:
        """Tell whether rows have come that `look` will show only after a `survey`."""

    def survey(self) -> None:
        """Find out where the input ends now."""

    def look_to(self, mark: dict[str, Any], rows: int) -> list[Lane]:
        """Return the rows that an earlier process had read by this mark, where it had so many."""

    def unreadable(self, order: Order) -> NDArray[np.bool_]: ...

    def peek(self, order: Order) -> Batch:
        """Return these rows, or as many of the first as fit in a batch."""

    def advance(self, order: Order) -> None: ...

    def position(self) -> Any:
        """Return, as JSON data, the place just after the last row taken."""

    def seek(self, position: Any) -> None: ...

    def close(self) -> None: ...
