"""A worker's messages as batches, read as `run` reads them."""

import operator
from collections.abc import Iterator

import numpy as np

from streamtree.base import jsonio
from streamtree.base.merging import LABEL_LANES, Lane, due_times
from streamtree.base.output import Lines
from streamtree.base.records import LABELS, Batch
from streamtree.kafka.batches import BatchDecoder
from streamtree.kafka.client import Message
from streamtree.loop import doubt
from streamtree.loop.settings import Settings
from streamtree.loop.step import BATCH_RECORDS

Arrival = tuple[str, Message]  # a side, and a message from it


class Reader:
    def __init__(self, settings: Settings, topics: dict[str, str]) -> None:
        self._topics = topics
        self._decoders = {
            side: BatchDecoder(
                topic,
                settings.read,
                None,  # the worker leaves its group to wait for a registry
                time=settings.time,
                named=settings.named_fields,
                of_labels=side == LABELS,
            )
            for side, topic in topics.items()
        }

    def batches(self, side: str, messages: list[Message]) -> Iterator[tuple[slice, Batch]]:
        done = 0
        while done < len(messages):
            batch = self._decoders[side].decode_some(messages[done : done + BATCH_RECORDS])
            yield slice(done, done := done + len(batch.records)), batch

    def ranks(self, side: str, messages: list[Message]) -> list[int]:
        """Order records and labels by time. On a tie the record goes first."""
        times = self._decoders[side].times(messages).copy()
        partitions = np.array([m[0] for m in messages])
        for partition in np.unique(partitions).tolist():
            own = partitions == partition
            times[own] = due_times(Lane(partition + LABEL_LANES * (side == LABELS), times[own]))
        return [2 * time + (side == LABELS) for time in times.tolist()]

    def stretches(self, rejects: Lines, arrivals: list[Arrival]) -> Iterator[tuple[Lines, int]]:
        """Yield the rejects and the number of rows before, in and after a batch's worst stretch.

        Good rows must not make up for bad ones that came after them.
        """
        if len(rejects) < doubt.SUSPICION:
            yield rejects, len(arrivals)
            return
        place = operator.itemgetter("topic", "partition", "offset")
        lines = {place(jsonio.loads(line)): at for at, line in enumerate(rejects.text)}
        rows = sorted((m[4], self._topics[side], m[0], m[1]) for side, m in arrivals)
        found = np.array([lines.get(row[1:], -1) for row in rows])
        doubts = doubt.doubt_after_each(0, found >= 0)
        end = int(doubts.argmax()) + 1
        for part in np.split(found, [doubt.last_trouble_start(doubts[:end]), end]):
            yield Lines(rejects.text.gather(part[part >= 0])), len(part)
