"""Queues of packed records by id, which know how much memory they take."""

import itertools
from collections import OrderedDict
from typing import Any, BinaryIO

import msgspec

from streamtree.base.blocks import read_bytes, write_bytes
from streamtree.base.outcome import Answer

# What Python spends on an entry beyond its id and its bytes: two objects and a linked table slot.
ENTRY_BYTES = 190
# Lists of feature names that are stored once and referred to by number. A record with a rarer
# list, such as the words of a text, carries its own.
MAX_SHAPES, MAX_SHAPE_NAMES = 256, 20_000
_ENTRIES_PER_BLOCK = 16_384


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A record as it was predicted, or a label that came before its record."""

    time: int  # on the stream's clock, when it came
    label: Any
    shape: int | tuple[str, ...] = ()
    values: list[Any] = []
    prediction: Any = None
    probabilities: dict[Any, float] = {}

    @property
    def answer(self) -> Answer:
        return Answer(self.prediction, self.probabilities, self.label)


_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Entry).decode


class Shapes:
    """Spares each entry the names of its features."""

    def __init__(self, shapes: Any = ()) -> None:
        self.names: list[tuple[str, ...]] = list(map(tuple, shapes))
        self._numbers = {names: number for number, names in enumerate(self.names)}
        self._size = sum(map(len, self.names))

    def entry(self, time: int, label: Any, features: dict[str, Any], answer: Answer) -> Entry:
        names = tuple(features)
        shape = self._numbers.get(names)
        if shape is None and len(self.names) < MAX_SHAPES and self._size < MAX_SHAPE_NAMES:
            shape = self._numbers[names] = len(self.names)
            self.names.append(names)
            self._size += len(names)
        values = list(features.values())
        shape_or_names = names if shape is None else shape
        return Entry(time, label, shape_or_names, values, answer.prediction, answer.probabilities)

    def features(self, entry: Entry) -> dict[str, Any]:
        names = self.names[entry.shape] if isinstance(entry.shape, int) else entry.shape
        return dict(zip(names, entry.values))  # noqa: B905


class Queue(OrderedDict[str, bytes]):
    """Entries by id, oldest first."""

    size = 0  # in bytes of memory

    def find(self, id: str) -> Entry | None:
        packed = self.get(id)
        return None if packed is None else _unpack(packed)

    def oldest(self) -> tuple[str, Entry]:
        id = next(iter(self))
        return id, _unpack(self[id])

    def put(self, id: str, entry: Entry) -> None:
        """Add the newest entry, or change one where it stands."""
        # The encoder's own bytes may have room to spare, which an exact copy gives back.
        packed, old = bytes(memoryview(_pack(entry))), self.get(id)
        self.size += len(packed) + (ENTRY_BYTES + len(id) if old is None else -len(old))
        self[id] = packed

    def remove(self, id: str) -> None:
        if (packed := self.pop(id, None)) is not None:
            self.size -= len(packed) + ENTRY_BYTES + len(id)

    def remove_oldest(self) -> None:
        self.remove(next(iter(self)))

    def write(self, file: BinaryIO) -> None:
        """Write a block at a time, so that saving takes no second copy, and then an empty one."""
        for entries in itertools.batched(self.items(), _ENTRIES_PER_BLOCK, strict=False):
            write_bytes(file, _pack(entries))
        write_bytes(file, _pack(()))

    @classmethod
    def read(cls, file: BinaryIO) -> Queue:
        queue = cls()
        while entries := msgspec.msgpack.decode(read_bytes(file), type=list[tuple[str, bytes]]):
            queue.update(entries)
            queue.size += sum(len(id) + len(packed) + ENTRY_BYTES for id, packed in entries)
        return queue
