"""What formats made of lines share: finding the records, and setting aside what is not text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import polars as pl

from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.formats.decoded import (
    MAX_CELLS,
    Context,
    Records,
    TooWide,
    check_width,
    nulls,
    with_reasons,
)

# Bytes of an overlong record that are kept to show what it was.
_KEPT_BYTES = 1_000
# No text has these, in any encoding of single bytes.
CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x19]")


class Framed(NamedTuple):
    """The records among some lines."""

    records: list[bytes]
    starts: Sequence[int]  # the index of each record's first line
    used: int  # how many of the lines are done with
    interrupted: bool = False  # the lines below cannot be read until these have been passed


class LineFormat:
    """A format whose records are lines. A subclass supplies `split`."""

    header_lines = 0  # lines above the first record
    names: list[str] | None = None  # the fields, if every record has the same
    notes: Sequence[str] = ()  # what the user should hear about how the input is read

    def __init__(self, context: Context) -> None:
        self.context = context

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        """Return one row a record, and reasons for the bad ones. `text` is `records`, decoded."""
        raise NotImplementedError

    def frame(self, lines: list[bytes], limit: int, final: bool) -> Framed:
        """Find up to `limit` records. `final` says that no line will ever follow these."""
        holds_record = self.holds_record(lines)
        starts: Sequence[int] = range(min(limit, len(lines)))
        records = lines[:limit]
        if not all(holds_record):
            starts = list(compress(range(len(lines)), holds_record))[:limit]
            records = list(compress(lines, holds_record))[:limit]
        return Framed(records, starts, starts[-1] + 1 if len(starts) == limit else len(lines))

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        """Return something true for each line that is not to be passed over."""
        return list(map(bytes.strip, lines))

    def note_passed(self, block: bytes) -> None:
        """Hear of lines that are done with, or skipped to resume. They may declare new fields."""

    def decode(self, records: list[bytes], max_cells: float = MAX_CELLS) -> Records:
        """Split records into fields. Raises TooWide if the result would pass `max_cells`."""
        check_width(len(records), len(self.names or ()), max_cells)
        raw = pl.Series("raw", records, dtype=pl.Binary)
        text, unreadable = _as_text(raw), {}
        if text is None:
            unreadable = _find_unreadable(records)
            raw = pl.Series("raw", list(map(_shortened, records)), dtype=pl.Binary)
            records = [b"" if row in unreadable else line for row, line in enumerate(records)]
            text = pl.Series(records, dtype=pl.Binary).cast(pl.String)
        fields, reasons = self.split(records, text, max_cells) if records else (pl.DataFrame(), {})
        errors = with_reasons(nulls(len(records)), reasons | unreadable)
        return Records(fields, errors, raw, self.context)

    def decode_some(self, records: list[bytes]) -> Records:
        """Decode as many of the first records as fit in one batch: at least one."""
        while True:
            try:
                return self.decode(records)
            except TooWide:
                records = records[: len(records) // 2]

    def study(self, records: list[bytes]) -> None:
        """Keep an input's first records, from which the kinds of its fields are judged."""
        decoded = self.decode_some(records)
        if decoded.fields.width:
            sample = decoded.fields.filter(decoded.errors.is_null())
            self.context = replace(self.context, sample=sample)


def _as_text(raw: pl.Series) -> pl.Series | None:
    """Return the records as text, or None if any is too long or not UTF-8."""
    if raw.estimated_size() > MAX_RECORD_BYTES and (raw.bin.size() > MAX_RECORD_BYTES).any():
        return None
    try:
        return raw.cast(pl.String)
    except pl.exceptions.ComputeError:
        return None


def _find_unreadable(records: list[bytes]) -> dict[int, str]:
    reasons = {}
    for row, record in enumerate(records):
        if len(record) > MAX_RECORD_BYTES:
            reasons[row] = f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"
        elif not record.isascii():
            try:
                record.decode()
            except UnicodeDecodeError as error:
                reasons[row] = not_utf8(error)
    return reasons


def lenient(line: bytes) -> str:
    return line.decode(errors="replace")


def not_utf8(error: UnicodeDecodeError) -> str:
    if CONTROL_BYTE.search(error.object):
        return "the record is binary data, not text"
    byte = error.object[error.start]
    return f"byte 0x{byte:02x} is not UTF-8; name the input's encoding with --encoding"


def _shortened(record: bytes) -> bytes:
    return record if len(record) <= MAX_RECORD_BYTES else record[:_KEPT_BYTES]
