"""Reading the records of one file, or pipe, of text."""

import logging
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from streamtree.base.escape import printable
from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.base.records import Batch, Decoded
from streamtree.files.chunks import is_regular
from streamtree.files.content import content_of
from streamtree.files.line_reader import LineReader
from streamtree.formats.arff import is_arff
from streamtree.formats.decoded import RowCap, field_names, nulls
from streamtree.formats.detect import awaits_records, open_format
from streamtree.formats.line_format import Framed, LineFormat
from streamtree.formats.options import ReadOptions

log = logging.getLogger(__name__)

# The head, from which the format and the kinds of the fields are judged, has at most this many
# lines. It ends sooner after _HEAD_BYTES, which keeps the start quick, but has _MIN_HEAD_LINES.
HEAD_LINES = 12_000
_HEAD_BYTES = 2**20
_MIN_HEAD_LINES = 200
# How long a pipe that has begun to speak gets to fill the head.
_HEAD_WAIT_SECONDS = 0.5
# How long a record from a live input may wait for others to share its batch.
_BATCH_WAIT_SECONDS = 0.1


def batch_of(records: Decoded, name: str, numbers: Any) -> Batch:
    # A file's name may hold bytes that are not UTF-8.
    name = name.encode(errors="replace").decode()
    files = pl.Series([name]).new_from_index(0, len(numbers))
    return Batch(records, pl.DataFrame({"file": files, "line": pl.Series(numbers, dtype=pl.Int64)}))


def empty_batch() -> Batch:
    return batch_of(Decoded(pl.DataFrame(), nulls(0), nulls(0, pl.Binary)), "", [])


class TextFile:
    def __init__(
        self, name: str, file: BinaryIO, options: ReadOptions, chunks: Iterator[bytes] | None = None
    ) -> None:
        """`chunks` replaces reading the file to its end, for a file that is followed."""
        self.name = name
        self.file = file
        self.format: LineFormat | None = None
        try:
            chunks, self._options, self._format_name = content_of(name, file, options, chunks)
        except BaseException:
            file.close()
            raise
        self.lines = LineReader(chunks)
        self._wait = None if is_regular(file) else _BATCH_WAIT_SECONDS
        self._head_lines = 0
        self._cap = RowCap()
        self._announced = False

    def field_names(self) -> list[str] | None:
        """Return the header's names, or those in the head if that is all there is to go by."""
        if not self._open_format() or self.format is None:
            return None
        sample = self.format.context.sample
        if self.format.names is None and sample is not None and len(sample):
            return field_names(sample)
        return self.format.names

    def has_fixed_fields(self) -> bool:
        return self._open_format() and self.format is not None and self.format.names is not None

    def has_begun(self) -> bool:
        """Whether any line below the header has been passed."""
        return self.format is not None and self.lines.count > self.format.header_lines

    def read(self, limit: int) -> Batch | None:
        if not self._open_format() or self.format is None:
            return None if self.lines.ended else empty_batch()
        if not self._announced:
            self._announced = True
            for note in self.format.notes:
                log.info("%s: %s", printable(self.name), note)
        limit = min(limit, self._cap.rows)
        while True:
            framed, final = self._frame(self.format, limit)
            if framed.records:
                break
            self.lines.advance(framed.used)
            if framed.interrupted:
                continue
            if final:
                self.lines.peek(1)  # raises the fault, if one ended the file
                return None
            if not framed.used or self._wait:
                return empty_batch()
        records = self.format.decode_some(framed.records)
        count = len(records)
        cut = count < len(framed.records)
        self._cap.note(len(framed.records), records)
        starts = framed.starts[:count]
        numbers = np.arange(count) if isinstance(starts, range) else np.array(starts)
        batch = batch_of(records, self.name, numbers + self.lines.count + 1)
        self.lines.advance(framed.starts[count] if cut else framed.used)
        return batch

    def position(self) -> dict[str, Any]:
        return {"line": self.lines.count, "checksum": self.lines.checksum, "head": self._head_lines}

    def seek(self, position: dict[str, Any]) -> bool:
        """Go to a place in a file just opened. Return whether the file is the same up to there."""
        if "line" not in position:
            return False
        # A log has grown since, and a longer head might be judged differently.
        if position["head"] and self.lines.peek(1):
            self._use_head(self.lines.peek(position["head"], max_bytes=2 * MAX_RECORD_BYTES))
        if position["line"] <= self.lines.count and not position["head"]:
            return True
        return self.lines.skip_to(position["line"], position["checksum"])

    def close(self) -> None:
        self.file.close()

    def _frame(self, format: LineFormat, limit: int) -> tuple[Framed, bool]:
        # Spare lines, in case some are blank or continue a record.
        wanted = limit + limit // 8 + 8
        while True:
            lines = self.lines.peek(wanted, wait=self._wait)
            final = self.lines.is_final(lines)
            framed = format.frame(lines, limit, final)
            enough = len(framed.records) == limit or framed.used > 4 * limit + HEAD_LINES
            if enough or framed.interrupted or len(lines) < wanted:
                return framed, final
            wanted *= 2

    def _open_format(self) -> bool:
        """Read the head, if enough of it has come. Return whether the format is known."""
        while self.format is None:
            head = self._read_head()
            if not any(map(bytes.strip, head)):
                self.lines.advance(len(head))
                if not head or self._wait:
                    return False
            elif self._awaits_records(head):
                return False
            else:
                self._use_head(head)
        return True

    def _read_head(self) -> list[bytes]:
        lines = self.lines
        if self._wait and lines.peek(1):
            deadline = time.monotonic() + _HEAD_WAIT_SECONDS
            while not lines.ended and time.monotonic() < deadline:
                if len(lines.peek(HEAD_LINES, wait=self._wait)) == HEAD_LINES:
                    break
        head = lines.peek(HEAD_LINES, max_bytes=_HEAD_BYTES, wait=self._wait)
        if is_arff(head):
            return lines.peek(2 * HEAD_LINES, wait=self._wait)
        sizes = np.cumsum(np.fromiter(map(len, head), np.int64, len(head)) + 1)
        wanted = max(int(np.searchsorted(sizes, _HEAD_BYTES)), _MIN_HEAD_LINES)
        return lines.peek(wanted + (self._options.header_line or 0), wait=self._wait)

    def _awaits_records(self, head: list[bytes]) -> bool:
        if self.lines.is_final(head) or len(head) >= HEAD_LINES:
            return False
        return awaits_records(head)

    def _use_head(self, head: list[bytes]) -> None:
        format = open_format(head, self._format_name, self._options)
        body = head[format.header_lines :]
        format.study(format.frame(body, len(body) + 1, final=True).records)
        self.lines.advance(format.header_lines)
        self.lines.on_passed = format.note_passed
        self.format, self._head_lines = format, len(head)
