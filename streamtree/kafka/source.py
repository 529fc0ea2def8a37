"""A Kafka topic as a source of records."""

import time
from collections.abc import Iterator
from typing import Any

import polars as pl

from streamtree.base.records import Batch
from streamtree.formats import ReadOptions
from streamtree.formats.messages import MessageDecoder
from streamtree.kafka.client import Message, Offsets
from streamtree.kafka.reader import BATCH_BYTES, TopicReader, message_bytes

# Seconds that a read waits for a first message. It is short because a job with labels has two
# topics to watch.
WAIT_SECONDS = 0.03
# A topic that is known to hold more keeps its turn for this many seconds without a message.
STALL_SECONDS = 1


class KafkaSource:
    """A `Source` that can also give earlier batches again, from the positions that ended them."""

    def __init__(self, reader: TopicReader, options: ReadOptions, *, until_end: bool) -> None:
        self.reader = reader
        self._decoder = MessageDecoder(options)
        self._until_end = until_end
        self._ends: Offsets | None = None
        self._empty = self._decode([])
        self._heard_at = float("inf")

    def read(self, limit: int) -> Batch | None:
        self._heard_at = min(self._heard_at, time.monotonic())
        if self._until_end:
            if self._ends is None:
                self.reader.check_offsets()
                self._ends = self.reader.log_offsets(end=True)
            offsets = self.reader.offsets()
            if all(offsets[partition] >= end for partition, end in self._ends.items()):
                return None
        messages = self.reader.take(min(limit, self._decoder.cap.rows), WAIT_SECONDS, self._ends)
        if not messages:
            return self._empty
        self._heard_at = time.monotonic()
        batch = self._decode(messages)
        self.reader.put_back(messages[len(batch.records) :])
        return batch

    def caught_up(self, slack: int) -> bool:
        """Tell whether no more than `slack` messages can be read for now."""
        lag = self.reader.lag()
        stalled = time.monotonic() > self._heard_at + STALL_SECONDS
        return stalled or (lag is not None and lag <= slack)

    def reread(self, positions: list[dict[str, Any]]) -> Iterator[Batch]:
        """Yield, in their first order, the records of the batches that ended at these places."""
        messages: list[Message] = []
        size = 0
        for index, position in enumerate(positions, 1):
            run = self.reader.take_until(self.reader.ends_of(position))
            messages += run
            size += message_bytes(run)
            while messages and (size > BATCH_BYTES or index == len(positions)):
                batch = self._decode(messages)
                del messages[: len(batch.records)]
                size = message_bytes(messages)
                yield batch

    def _decode(self, messages: list[Message]) -> Batch:
        records = self._decoder.decode_some(message[3] for message in messages)
        return Batch(records, message_origin(self.reader.topic, messages[: len(records)]))

    def position(self) -> Any:
        return self.reader.position()

    def seek(self, position: Any) -> None:
        self.reader.seek(position)

    def close(self) -> None:
        self.reader.close()


def message_origin(topic: str, messages: list[Message]) -> pl.DataFrame:
    """Return `Batch.origin` for these messages."""
    return pl.DataFrame(
        [
            pl.Series("topic", [topic] * len(messages), dtype=pl.String),
            pl.Series("partition", [message[0] for message in messages], dtype=pl.Int32),
            pl.Series("offset", [message[1] for message in messages], dtype=pl.Int64),
            pl.Series("key", [message[2] for message in messages], dtype=pl.Binary),
        ]
    )
