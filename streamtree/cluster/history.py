"""One model in the state store: an image of it, then the messages that it has seen since.

Those bytes are cut into numbered entries that fit a changelog message. A batch appends one entry.
When the messages outweigh the image, a new image replaces everything. So the state is at most
about twice the image, and writing images costs a constant for each byte of input.
"""

import hashlib
import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, Protocol

import msgspec

from streamtree.base.records import LABELS, RECORDS
from streamtree.cluster.messages import Arrival
from streamtree.errors import FormatError
from streamtree.loop.step import Step

VERSION = 2
# Below this many bytes of messages, replaying them costs less than keeping an image.
SMALLEST_LOG = 2**16

# The version, and how many images were written. The count tells our entries from older ones,
# which a worker's disk may still hold if it was away for longer than Kafka keeps deletions.
_ENTRY_HEAD = struct.Struct("<BQ")
# A run of messages starts with its kind and its size. A packed one is that many bytes. The kinds 0
# and 1, of version 1, are that many records or labels: their lengths, then their values.
_RUN_HEAD = struct.Struct("<BI")
_PACKED, _TOMBSTONE = 2, -1
_pack = msgspec.msgpack.Encoder().encode


class StateStore(Protocol):
    """One partition's state, as Quix's `PartitionTransaction` gives it."""

    def get_bytes(self, key: bytes, prefix: bytes) -> bytes | None: ...

    def set_bytes(self, key: bytes, value: bytes, prefix: bytes) -> None: ...

    def delete(self, key: bytes, prefix: bytes) -> None: ...


class History:
    """With `whole`, messages are kept with their keys and headers, which some field names."""

    def __init__(self, key: bytes, entry_bytes: int, *, whole: bool) -> None:
        self._whole = whole
        # A key may be as large as a message, so the store sees its digest.
        self._prefix = hashlib.blake2b(key, digest_size=20).digest()
        self._room = entry_bytes - _ENTRY_HEAD.size
        self._images = 0
        self._entries = 0
        self._image_bytes = 0
        self._log_bytes = 0

    @property
    def size(self) -> int:
        return self._image_bytes + self._log_bytes

    def is_stored(self, store: StateStore) -> bool:
        return store.get_bytes(b"0", self._prefix) is not None

    def load(self, store: StateStore, step: Step) -> list[Arrival]:
        """Restore the image into a new `step`, and return the messages that it is still to see."""
        file = io.BytesIO()
        file.writelines(self._read_entries(store))
        file.seek(0)
        if self._images:
            step.restore(file)
        self._image_bytes = file.tell()
        arrivals: list[Arrival] = []
        while head := file.read(_RUN_HEAD.size):
            for is_label, value, time, *parts in _read_run(file, *_RUN_HEAD.unpack(head)):
                key, headers = parts or (None, None)
                message = (0, 0, key, value, time, headers, None)
                arrivals.append((LABELS if is_label else RECORDS, message))
        self._log_bytes = file.tell() - self._image_bytes
        return arrivals

    def _read_entries(self, store: StateStore) -> Iterator[memoryview]:
        while entry := store.get_bytes(b"%d" % self._entries, self._prefix):
            if entry[0] > VERSION:
                raise FormatError(f"the models' state has version {entry[0]}; upgrade streamtree")
            _, images = _ENTRY_HEAD.unpack_from(entry)
            if self._entries and images != self._images:
                return
            self._images = images
            self._entries += 1
            yield memoryview(entry)[_ENTRY_HEAD.size :]

    def append(self, store: StateStore, step: Step, arrivals: list[Arrival]) -> None:
        """Record messages that `step` has just seen."""
        if self._whole:
            run = _pack([(side == LABELS, m[3], m[4], m[2], m[5]) for side, m in arrivals])
        else:
            run = _pack([(side == LABELS, m[3], m[4]) for side, m in arrivals])
        self._log_bytes += _RUN_HEAD.size + len(run)
        if self._log_bytes > max(self._image_bytes, SMALLEST_LOG):
            self.replace(store, step)
        else:
            self._write(store, _RUN_HEAD.pack(_PACKED, len(run)) + run)

    def replace(self, store: StateStore, step: Step) -> None:
        """Write a new image in place of everything."""
        image, old_entries = io.BytesIO(), self._entries
        step.write(image)
        self._images += 1
        self._entries, self._image_bytes, self._log_bytes = 0, image.tell(), 0
        self._write(store, image.getbuffer())
        for number in range(self._entries, old_entries):
            store.delete(b"%d" % number, self._prefix)

    def _write(self, store: StateStore, content: bytes | memoryview) -> None:
        head = _ENTRY_HEAD.pack(VERSION, self._images)
        for start in range(0, len(content), self._room):
            entry = head + content[start : start + self._room]
            store.set_bytes(b"%d" % self._entries, entry, self._prefix)
            self._entries += 1


def _read_run(file: BinaryIO, kind: int, size: int) -> list[Any]:
    if kind == _PACKED:
        return msgspec.msgpack.decode(file.read(size))
    lengths = struct.unpack(f"<{size}i", file.read(4 * size))
    return [(kind, None if n == _TOMBSTONE else file.read(n), -1) for n in lengths]
