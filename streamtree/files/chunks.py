"""A file's content as chunks of UTF-8. An empty chunk means that there is no more for now."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import select
import stat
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
    """Read a file or a pipe, undoing compression. Only a compressed pipe is waited for."""
    chunks = _as_they_come(file)
    for start in chunks:
        if start:
            break
        yield b""
    else:
        return
    if opener := decompressor_for(start):
        packed = io.BufferedReader(_Rewound(start, file), CHUNK_BYTES)
        yield from unpacked(opener(packed))
        # The xz and bzip2 readers take a damaged later stream for the end.
        if packed.read(CHUNK_BYTES).strip(b"\0"):
            raise StreamtreeError("the compressed data is damaged (more follows its end)")
    else:
        yield from chain([start], chunks)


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
        return self._start.readinto(buffer) or os.readinto(self._file.fileno(), buffer)
