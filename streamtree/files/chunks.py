"""A file's content as chunks of UTF-8. An empty chunk means that there is no more for now."""

import codecs
import os
import select
import stat
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from itertools import chain
from typing import Any, BinaryIO

from streamtree.errors import SettingsError, StreamtreeError

CHUNK_BYTES = 2**18
# Long enough for a busy writer to refill a pipe, so that its records come in large batches.
_PIPE_WAIT_SECONDS = 0.01
# For each magic number: a decompressor, and how many bytes to feed it at once. At the format's
# highest ratio that gives about 16 MB, so a compression bomb takes no more memory than this.
_COMPRESSIONS: dict[bytes, tuple[Callable[[], Any], int]] = {
    b"\x1f\x8b": (lambda: zlib.decompressobj(wbits=31), 2**14),
    b"\x28\xb5\x2f\xfd": (zstd.ZstdDecompressor, 2**9),
}


def is_regular(file: BinaryIO) -> bool:
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def read_to_end(file: BinaryIO) -> Iterator[bytes]:
    """Read a file or a pipe, without waiting long for either."""
    may_block = os.name == "posix" and not is_regular(file)
    while True:
        if may_block and not select.select([file], [], [], _PIPE_WAIT_SECONDS)[0]:
            yield b""
        elif chunk := os.read(file.fileno(), CHUNK_BYTES):
            yield chunk
        else:
            return


def as_utf8(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Undo compression and, if one is named, the encoding."""
    plain = _decompressed(chunks)
    if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from plain
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in plain:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        raise SettingsError(f"the text is not in the --encoding {encoding}") from None


def _decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    start = b""
    for chunk in chunks:
        start += chunk
        if not any(magic.startswith(start) for magic in _COMPRESSIONS):
            break
        yield b""
    chunks = chain([start], chunks)
    for magic, (new_decompressor, feed) in _COMPRESSIONS.items():
        if start.startswith(magic):
            chunks = _inflate(chunks, new_decompressor, feed)
    yield from chunks


def _inflate(
    chunks: Iterator[bytes], new_decompressor: Callable[[], Any], feed: int
) -> Iterator[bytes]:
    """Decompress one member after another."""
    member = None
    for chunk in chunks:
        if not chunk:
            yield b""
        for start in range(0, len(chunk), feed):
            data = chunk[start : start + feed]
            # Tapes and some archivers pad a file with zeros.
            while data := data if member else data.lstrip(b"\0"):
                member = member or new_decompressor()
                try:
                    plain = member.decompress(data)
                except (zlib.error, zstd.ZstdError) as error:
                    raise StreamtreeError(f"the compressed data is damaged ({error})") from None
                for offset in range(0, len(plain), CHUNK_BYTES):
                    yield plain[offset : offset + CHUNK_BYTES]
                data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise StreamtreeError("the compressed data is cut short")
