"""Kafka messages as a batch of records, each with its place, its time and its headers."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.records import NO_TIME, Batch, Decoded, Headers
from streamtree.base.stop import Stop, patiently
from streamtree.fields import event_times
from streamtree.formats import ReadOptions
from streamtree.formats.messages import MessageDecoder
from streamtree.kafka.client import Message

KEY, TIMESTAMP, HEADER = "kafka.key", "kafka.timestamp", "kafka.header."
REGISTRY = "the schema registry"


class BatchDecoder:
    """Decodes one topic's messages, and waits while their registry is down if it has a `stop`.

    Of the message's own parts, those that are `named` become fields. With `of_labels`, a row that
    lacks the field `time` goes by its message's timestamp.
    """

    def __init__(
        self,
        topic: str,
        options: ReadOptions,
        stop: Stop | None,
        *,
        time: str | None = None,
        named: Collection[str] = (),
        of_labels: bool = False,
    ) -> None:
        self._topic = topic
        self._decoder = MessageDecoder(options)
        self._stop = stop
        self._time = None if time == TIMESTAMP else time
        self._parts = sorted(n for n in named if n in (KEY, TIMESTAMP) or n.startswith(HEADER))
        self._of_labels = of_labels

    def decode_some(self, messages: Sequence[Message]) -> Batch:
        """Decode as many of the first messages as fit in one batch."""
        messages = messages[: self._decoder.cap.rows]
        headers = found if any(found := _column(messages, 5)) else None
        attempt = partial(self._records, messages, headers)
        records = patiently(attempt, self._stop, service=REGISTRY) if self._stop else attempt()
        messages = messages[: len(records)]
        origin = message_origin(self._topic, messages)
        times = self._times(records, messages)
        return Batch(records, origin, times, headers and headers[: len(records)])

    def decode(self, messages: Sequence[Message]) -> list[Batch]:
        batches, done = [], 0
        while done < len(messages):
            batches.append(self.decode_some(messages[done:]))
            done += len(batches[-1].records)
        return batches

    def times(self, messages: Sequence[Message]) -> NDArray[np.int64]:
        """Return what `Batch.times` would hold for these messages."""
        if self._time is None or not messages:
            return _timestamps(messages)
        return np.concatenate([batch.times for batch in self.decode(messages)])

    def _times(self, records: Decoded, messages: Sequence[Message]) -> NDArray[np.int64]:
        if self._time is None:
            return _timestamps(messages)
        times = event_times(records, self._time).fill_null(NO_TIME).to_numpy()
        if not self._of_labels:
            return times
        is_undated = (times == NO_TIME) & records.errors.is_null().to_numpy()
        return np.where(is_undated, _timestamps(messages), times)

    def _records(self, messages: Sequence[Message], headers: list[Headers] | None) -> Decoded:
        records = self._decoder.decode_some(_column(messages, 3), headers)
        if not self._parts or not len(records):
            return records
        parts = {name: self._part(name, messages[: len(records)]) for name in self._parts}
        records = replace(records, fields=pl.DataFrame(records.fields.to_dict() | parts))
        if self._of_labels and records.errors.count():
            return replace(records, errors=_errors_of_labels(records, parts))
        return records

    def _part(self, name: str, messages: Sequence[Message]) -> pl.Series:
        if name == TIMESTAMP:
            times = pl.Series(_timestamps(messages))
            return times.set(times == NO_TIME, None).cast(pl.Datetime("us", "UTC"))
        if name == KEY:
            return _as_text(self._decoder.decode_keys(_column(messages, 2)))
        # Of several headers with one name, Kafka's clients take the last.
        header = name.removeprefix(HEADER)
        return _as_text([dict(each).get(header) if each else None for each in _column(messages, 5)])


def _errors_of_labels(records: Decoded, parts: dict[str, pl.Series]) -> pl.Series:
    """A label may be all in its message's key and headers, and then needs no value."""
    is_empty = records.raw.bin.size().fill_null(0) == 0
    errors = records.errors
    for name, values in parts.items():
        if name.startswith(HEADER):
            errors = errors.set(is_empty & values.is_not_null(), None)
    return errors


def _as_text(keys: Sequence[bytes | None]) -> pl.Series:
    texts = [key if key is None else key.decode(errors="backslashreplace") for key in keys]
    return pl.Series(texts, dtype=pl.String)


def _column(messages: Sequence[Message], index: int) -> list[Any]:
    return list(map(itemgetter(index), messages))


def _timestamps(messages: Sequence[Message]) -> NDArray[np.int64]:
    milliseconds = np.fromiter(map(itemgetter(4), messages), np.int64, len(messages))
    is_sound = (milliseconds >= 0) & (milliseconds < 2**62 // 1_000)
    return np.where(is_sound, milliseconds * 1_000, NO_TIME)


def message_origin(topic: str, messages: Sequence[Message]) -> pl.DataFrame:
    """Return `Batch.origin` for these messages."""
    return pl.DataFrame(
        [
            pl.Series("topic", [topic]).new_from_index(0, len(messages)),
            pl.Series("partition", _column(messages, 0), dtype=pl.Int32),
            pl.Series("offset", _column(messages, 1), dtype=pl.Int64),
            pl.Series("key", _column(messages, 2), dtype=pl.Binary),
        ]
    )
