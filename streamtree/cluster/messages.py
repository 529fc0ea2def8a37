"""A worker's messages as batches, read as `run` reads them."""

from collections.abc import Iterator

import numpy as np

from streamtree.base.records import Batch
from streamtree.formats.messages import MessageDecoder
from streamtree.kafka.client import Message
from streamtree.kafka.source import message_origin
from streamtree.loop.settings import Settings
from streamtree.loop.step import BATCH_RECORDS

Arrival = tuple[str, Message]  # a side, and a message from it


class Reader:
    def __init__(self, settings: Settings, topics: dict[str, str]) -> None:
        self._decoder = MessageDecoder(settings.read)
        self._topics = topics

    def batches(self, side: str, messages: list[Message]) -> Iterator[tuple[slice, Batch]]:
        done = 0
        while done < len(messages):
            some = messages[done : done + BATCH_RECORDS]
            records = self._decoder.decode_some(message[3] for message in some)
            del some[len(records) :]
            times = np.array([message[4] for message in some], np.int64) * 1_000
            batch = Batch(records, message_origin(self._topics[side], some), times)
            yield slice(done, done := done + len(some)), batch
