"""One model in the state store: an image of it, then the messages that it has seen since.

Those bytes are cut into numbered entries that fit a changelog message. A batch appends one entry.
When the messages outweigh the image, a new image replaces everything. So the state is at most
about twice the image, and writing images costs a constant for each byte of input.
"""

import hashlib
import io
import struct
from collections.abc import Iterator
from typing import Protocol

from streamtree.errors import FormatError
from streamtree.loop.feed import LABELS, RECORDS
from streamtree.loop.step import Step

VERSION = 1
# Below this many bytes of messages, replaying them costs less than keeping an image.
SMALLEST_LOG = 2**16
# Each change between records and labels costs a replay as much as this many bytes of messages.
SWITCH_BYTES = 2**13

# The version, and how many images were written. The count tells our entries from older ones,
# which a worker's disk may still hold if it was away for longer than Kafka keeps deletions.
_ENTRY_HEAD = struct.Struct("<BQ")
_RUN_HEAD = struct.Struct("<?I")  # whether they are labels, and how many; their lengths follow
_TOMBSTONE = -1

Run = tuple[str, list[bytes | None]]  # a side, and consecutive messages from it


class StateStore(Protocol):
    """One partition's state, as Quix's `PartitionTransaction` gives it."""

    def get_bytes(self, key: bytes, prefix: bytes) -> bytes | None: ...

    def set_bytes(self, key: bytes, value: bytes, prefix: bytes) -> None: ...

    def delete(self, key: bytes, prefix: bytes) -> None: ...


class History:
    def __init__(self, key: bytes, entry_bytes: int) -> None:
        # A key may be as large as a message, so the store sees its digest.
        self._prefix = hashlib.blake2b(key, digest_size=20).digest()
        self._room = entry_bytes - _ENTRY_HEAD.size
        self._images = 0
        self._entries = 0
        self._image_bytes = 0
        self._log_bytes = 0
        self._side = RECORDS

    @property
    def size(self) -> int:
        return self._image_bytes + self._log_bytes

    def load(self, store: StateStore, step: Step) -> list[Run]:
        """Restore the image into a new `step`, and return the messages that it is still to see."""
        file = io.BytesIO()
        file.writelines(self._read_entries(store))
        file.seek(0)
        if self._images:
            step.restore(file)
        self._image_bytes = start = file.tell()
        runs: list[Run] = []
        while head := file.read(_RUN_HEAD.size):
            are_labels, count = _RUN_HEAD.unpack(head)
            lengths = struct.unpack(f"<{count}i", file.read(4 * count))
            side = LABELS if are_labels else RECORDS
            if not runs or runs[-1][0] != side:
                runs.append((side, []))
            runs[-1][1].extend(None if n == _TOMBSTONE else file.read(n) for n in lengths)
            self._count(side, file.tell() - start)
            start = file.tell()
        return runs

    def _read_entries(self, store: StateStore) -> Iterator[memoryview]:
        while entry := store.get_bytes(b"%d" % self._entries, self._prefix):
            if entry[0] != VERSION:
                raise FormatError(f"the models' state has version {entry[0]}; upgrade streamtree")
            _, images = _ENTRY_HEAD.unpack_from(entry)
            if self._entries and images != self._images:
                return
            self._images = images
            self._entries += 1
            yield memoryview(entry)[_ENTRY_HEAD.size :]

    def append(self, store: StateStore, step: Step, side: str, values: list[bytes | None]) -> None:
        """Record messages that `step` has just seen."""
        lengths = [_TOMBSTONE if value is None else len(value) for value in values]
        head = _RUN_HEAD.pack(side == LABELS, len(values)) + struct.pack(
            f"<{len(values)}i", *lengths
        )
        run = head + b"".join(filter(None, values))
        self._count(side, len(run))
        if self._log_bytes > max(self._image_bytes, SMALLEST_LOG):
            self._replace(store, step)
        else:
            self._write(store, run)

    def _count(self, side: str, size: int) -> None:
        self._log_bytes += size + SWITCH_BYTES * (side != self._side)
        self._side = side

    def _replace(self, store: StateStore, step: Step) -> None:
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
