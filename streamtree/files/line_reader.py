"""Lines from chunks, with a place that can be stored and found again."""

import codecs
import re
import time
import zlib
from collections.abc import Callable, Iterator
from itertools import repeat

from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.errors import StreamtreeError

_SKIPPED_AT_ONCE = 100_000


class LineReader:
    """Holds the lines that have been read ahead. Its place is a count and a checksum of lines."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.count = 0  # lines passed
        self.checksum = 0  # CRC-32 of them, so that a changed file is noticed
        self.ended = False  # no line will follow those held
        self.on_passed: Callable[[bytes], None] = lambda block: None
        self._chunks = chunks
        self._held: list[bytes] = []
        self._held_bytes = 0
        self._unfinished = bytearray()
        self._dropping = False  # the rest of an overlong line
        self._started = False
        self._line_end: bytes | None = None
        self._fault: StreamtreeError | None = None

    def peek(
        self, count: int, *, max_bytes: int = MAX_RECORD_BYTES, wait: float | None = None
    ) -> list[bytes]:
        """Return up to `count` lines: fewer past `max_bytes`, or if no more have come yet.

        `wait` bounds the seconds spent on an input that trickles in.
        """
        deadline = None if wait is None else time.monotonic() + wait
        while len(self._held) < count and self._held_bytes <= max_bytes and self._fetch():
            if deadline is not None and time.monotonic() > deadline:
                break
        # The whole lines before a fault are good, so they come first.
        if self._fault and not self._held:
            raise self._fault
        return self._held[:count]

    def is_final(self, lines: list[bytes]) -> bool:
        """Whether these lines, from `peek`, are the last."""
        return (self.ended or self._fault is not None) and len(lines) == len(self._held)

    def advance(self, count: int) -> None:
        if count:
            passed = b"\n".join(self._held[:count]) + b"\n"
            del self._held[:count]
            self.count += count
            self._held_bytes -= len(passed)
            self.checksum = zlib.crc32(passed, self.checksum)
            self.on_passed(passed)

    def skip_to(self, count: int, checksum: int) -> bool:
        """Pass lines up to a stored place. Return whether they are the lines passed then."""
        while lines := self.peek(min(count - self.count, _SKIPPED_AT_ONCE)):
            self.advance(len(lines))
        return (self.count, self.checksum) == (count, checksum)

    def finish(self) -> None:
        """Read no more, and take a last line without a line end as it is."""
        self.ended = True
        if self._unfinished:
            self._hold(self._line_end or b"\n")

    def _fetch(self) -> bool:
        if self.ended or self._fault:
            return False
        try:
            chunk = next(self._chunks)
        except StopIteration:
            self.finish()
            return False
        except StreamtreeError as fault:
            self._fault = fault
            return False
        if chunk:
            self._hold(chunk)
        return bool(chunk)

    def _hold(self, chunk: bytes) -> None:
        if not self._started:
            # A writer that keeps its offset leaves zeros where a truncated log's lines were.
            chunk = (bytes(self._unfinished) + chunk).lstrip(b"\0")
            self._started = not codecs.BOM_UTF8.startswith(chunk)
            self._unfinished.clear()
            chunk = chunk.removeprefix(codecs.BOM_UTF8) if self._started else chunk
        if self._line_end is None:
            self._line_end = _first_line_end(bytes(self._unfinished[-1:]) + chunk)
            if self._line_end:
                chunk, self._unfinished = bytes(self._unfinished) + chunk, bytearray()
        if self._line_end == b"\r":
            chunk = chunk.replace(b"\n", b"").replace(b"\r", b"\n")
        if self._dropping:
            _, found, chunk = chunk.partition(b"\n")
            self._dropping = not found
        whole, found, rest = chunk.rpartition(b"\n")
        if found:
            self._hold_lines(bytes(self._unfinished) + whole)
        self._unfinished += rest
        if len(self._unfinished) > MAX_RECORD_BYTES + 1:
            self._hold_lines(bytes(self._unfinished))
            self._dropping = True

    def _hold_lines(self, block: bytes) -> None:
        lines = block.split(b"\n")
        if b"\r" in block:
            lines = list(map(bytes.rstrip, lines, repeat(b"\r")))
        if len(block) > MAX_RECORD_BYTES:
            # Just enough of an overlong line is kept for the format to refuse it.
            lines = [line[: MAX_RECORD_BYTES + 1] for line in lines]
        self._held += lines
        self._held_bytes += sum(map(len, lines)) + len(lines)
        self._unfinished.clear()


def _first_line_end(start: bytes) -> bytes | None:
    """A lone carriage return ends lines only in a file whose first line it ends."""
    match = re.search(rb"\n|\r(?=[^\r\n])", start)
    return match[0][-1:] if match else None
