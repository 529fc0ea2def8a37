"""A file's content as chunks of UTF-8. An empty chunk means that there is no more for now."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import queue
import re
import select
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from itertools import chain
from typing import IO, Any, BinaryIO

from streamtree.errors import SettingsError, StreamtreeError

CHUNK_BYTES = 2**18
# Long enough for a busy writer to refill a pipe, so that its records come in large batches.
_PIPE_WAIT_SECONDS = 0.01
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    # pzstd begins with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
}
MAGIC_BYTES = 16
DAMAGE = (OSError, zlib.error, zstd.ZstdError, lzma.LZMAError)


def is_regular(file: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def decompressor_for(start: bytes) -> Callable[[Any], Any] | None:
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


def read_to_end(file: BinaryIO) -> Iterator[bytes]:
    """Read a file or a pipe, undoing compression. A pipe is not waited for long."""
    chunks = _as_they_come(file)
    for start in chunks:
        if start:
            break
        yield b""
    else:
        return
    if opener := decompressor_for(start):
        plain = _decompressed(_Rewound(start, file), opener)
        yield from plain if is_regular(file) else _without_waiting(plain)
    else:
        yield from chain([start], chunks)


def _decompressed(packed: _Rewound, opener: Callable[[Any], Any]) -> Iterator[bytes]:
    yield from unpacked(opener(packed))
    # The xz and bzip2 readers take a damaged later stream for the end.
    if (packed.read(CHUNK_BYTES) or b"").strip(b"\0"):
        raise StreamtreeError("the compressed data is damaged (more follows its end)")


def _without_waiting(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The standard library's readers block on a quiet pipe, so a thread does their reading."""
    ready: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=4)

    def read() -> None:
        try:
            for chunk in chunks:
                ready.put(chunk)
            ready.put(None)
        except Exception as fault:
            ready.put(fault)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            item = ready.get(timeout=_PIPE_WAIT_SECONDS)
        except queue.Empty:
            item = b""
        if item is None:
            return
        if isinstance(item, Exception):
            raise item
        yield item


def unpacked(stream: IO[bytes]) -> Iterator[bytes]:
    """Read one of the standard library's decompressing files, up to any fault."""
    try:
        while chunk := stream.read1(CHUNK_BYTES):  # type: ignore[attr-defined]
            yield chunk
    except EOFError:
        raise StreamtreeError("the compressed data is cut short") from None
    except DAMAGE as error:
        raise StreamtreeError(f"the compressed data is damaged ({error})") from None


def as_utf8(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        raise SettingsError(f"the text is not in the --encoding {encoding}") from None


def _as_they_come(file: BinaryIO) -> Iterator[bytes]:
    may_block = os.name == "posix" and not is_regular(file)
    while True:
        if may_block and not select.select([file], [], [], _PIPE_WAIT_SECONDS)[0]:
            yield b""
        elif chunk := os.read(file.fileno(), CHUNK_BYTES):
            yield chunk
        else:
            return


class _Rewound(io.RawIOBase):
    """A file with the bytes already read put back, since a pipe cannot seek."""

    def __init__(self, start: bytes, file: BinaryIO) -> None:
        self._start = io.BytesIO(start)
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._start.readinto(buffer) or os.readinto(self._file.fileno(), buffer)
        # gzip counts on getting both bytes of a part's magic number at once.
        if (count, len(buffer)) == (1, 2):
            count += self.readinto(memoryview(buffer)[1:])
        return count
