"""A worker's messages as batches, read as `run` reads them."""

from collections.abc import Iterator

from streamtree.base.records import LABELS, Batch
from streamtree.kafka.batches import BatchDecoder
from streamtree.kafka.client import Message
from streamtree.loop.settings import Settings
from streamtree.loop.step import BATCH_RECORDS

Arrival = tuple[str, Message]  # a side, and a message from it


class Reader:
    def __init__(self, settings: Settings, topics: dict[str, str]) -> None:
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
        times = self._decoders[side].times(messages).tolist()
        return [2 * time + (side == LABELS) for time in times]
