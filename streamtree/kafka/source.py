"""A Kafka topic as one side of a job's input, with a lane for each partition."""

import bisect
import datetime
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.base.merging import Lane, Order
from streamtree.base.records import Batch
from streamtree.kafka.batches import BatchDecoder
from streamtree.kafka.client import Message, Offsets
from streamtree.kafka.reader import POLL_MESSAGES, TopicReader, offsets_of

# Seconds that a look waits for messages that are known to exist, before the job does its chores.
FETCH_SECONDS = 0.2


class TopicInput:
    """An `Input` that shows what the topic held at the last survey.

    A partition that has been read to that end holds no other back, however quiet it is.
    """

    paths = ()
    has_fixed_fields = False
    can_repeat = True

    def __init__(self, reader: TopicReader, decoder: BatchDecoder, *, until_end: bool) -> None:
        self.reader = reader
        self._decoder = decoder
        self._until_end = until_end
        self._ends: Offsets | None = None
        self._intact: Offsets = {}  # how far the log holds what a replay is about to ask for
        # By partition: the reader's own list of messages, and the times of the first of them.
        self._times: dict[int, tuple[list[Message], NDArray[np.int64]]] = {}

    def field_names(self) -> None:
        return None

    @property
    def has_ended(self) -> bool:
        return self._until_end and self._ends is not None and not self._owed(self._ends)

    @property
    def is_full(self) -> bool:
        return self.reader.is_full

    def _owed(self, ends: Offsets) -> set[int]:
        return {p for p, at in self.reader.fetched().items() if at < ends.get(p, 0)}

    def survey(self) -> None:
        if self._ends is None:
            self.reader.check_offsets()
        elif self._until_end:
            return
        self._ends = self.reader.log_offsets(end=True)

    def has_news(self, wait: float) -> bool:
        if self._until_end or self._ends is None:
            return False
        held = self.reader.fill(None, POLL_MESSAGES, wait)
        return any(run and run[-1][1] >= self._ends.get(p, 0) for p, run in held.items())

    def look(self, rows: int, *, far: bool = False) -> list[Lane]:
        assert self._ends is not None
        if self._owed(self._ends):
            self.reader.fill(self._ends, rows, FETCH_SECONDS, least=rows if far else 2)
        if self.reader.starved(self._ends) and not self.reader.unreachable:
            # A log that was truncated will never reach the end that it had.
            present = self.reader.log_offsets(end=True)
            self._ends = {p: min(end, present[p]) for p, end in self._ends.items()}
        owed = self._owed(self._ends)
        return [Lane(p, self._times_below(p, end), p in owed) for p, end in self._ends.items()]

    def expect(self, position: dict[str, Any]) -> None:
        """Check, before a replay up to this position, that the log still reaches it."""
        self._intact = self.reader.ends_of(position)

    def look_to(self, mark: dict[str, Any], rows: int) -> list[Lane]:
        ends = {
            p: min(at, self._intact.get(p, 0)) for p, at in offsets_of(mark["position"]).items()
        }
        self.reader.fetch_until(ends)
        return [Lane(p, self._times_below(p, end)) for p, end in ends.items()]

    def _times_below(self, partition: int, end: int) -> NDArray[np.int64]:
        run = self.reader.held(partition)
        known_run, times = self._times.get(partition, (None, None))
        if known_run is not run or times is None:
            times = self._decoder.times(run)
        elif len(times) < len(run):
            times = np.concatenate([times, self._decoder.times(run[len(times) :])])
        self._times[partition] = run, times
        return times[: bisect.bisect_left(run, end, key=itemgetter(1))]

    def _messages(self, order: Order) -> list[Message]:
        runs = {p: iter(self.reader.held(p)) for p in np.flatnonzero(np.bincount(order)).tolist()}
        return list(map(next, map(runs.__getitem__, order.tolist())))

    def unreadable(self, order: Order) -> NDArray[np.bool_]:
        batches = self._decoder.decode(self._messages(order))
        return np.concatenate([batch.records.unreadable() for batch in batches])

    def peek(self, order: Order) -> Batch:
        return self._decoder.decode_some(self._messages(order))

    def advance(self, order: Order) -> None:
        for partition, count in enumerate(np.bincount(order).tolist()):
            if count:
                self.reader.hand_out(partition, count)
                run, times = self._times[partition]
                self._times[partition] = run, times[count:]

    def start_at(self, start: str | datetime.datetime) -> None:
        """Move to the topic's `beginning`, its `end`, or the first messages from a time on."""
        if isinstance(start, str):
            offsets = self.reader.log_offsets(end=start == "end")
        else:
            offsets = self.reader.offsets_at(round(start.timestamp() * 1_000))
        self.seek(self.reader.position(offsets))

    def position(self) -> Any:
        return self.reader.position()

    def seek(self, position: Any) -> None:
        self.reader.seek(position)

    def close(self) -> None:
        self.reader.close()
