"""CSV and TSV."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np
import polars as pl

from streamtree.base.limits import MAX_FEATURES, MAX_RECORD_BYTES
from streamtree.errors import RecordError, SettingsError, StreamtreeError
from streamtree.formats.cells import shown
from streamtree.formats.decoded import Context
from streamtree.formats.dialect import Dialect
from streamtree.formats.line_format import Framed, LineFormat, lenient
from streamtree.formats.spellings import find_decimal_marks

# Room for a target and an id beside the features.
MAX_COLUMNS = MAX_FEATURES + 2
# A quote that is still open after this many lines is taken for a stray one.
MAX_RECORD_LINES = 10_000
# Lines inside quotes that each have a row's number of delimiters are rows between two stray
# quotes, once they hold this many delimiters in all. Fewer happen by chance in prose.
_TELLING_DELIMITERS = 4
_ESCAPE = re.compile(rb"\\.")
_TOTAL = r"(?i)^\s*(?:grand )?totals?:?\s*$"


class Table(LineFormat):
    """Rows of cells, one row a line."""

    names: list[str]

    def __init__(self, context: Context, dialect: Dialect, names: list[str]) -> None:
        super().__init__(context)
        self.dialect = dialect
        self.name_columns(names)

    def name_columns(self, names: list[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise StreamtreeError(
                f"the table has too many columns: the limit is {MAX_FEATURES:,} features"
            )
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise SettingsError(
                f"two columns are named {shown(repeated[0])}; name them apart with --columns"
            )
        self.names = names
        self._schema = pl.Schema({str(index): pl.String() for index in range(len(names))})
        self._empty_row = self.dialect.row([""] * len(names))
        self._header = self.dialect.row(list(self._schema))

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        reasons = {}
        # The header also keeps polars from taking a first row such as `x^2` for compressed data.
        rows = [self._header, *records, b""]
        for row in (~self.dialect.plain(text, len(self.names))).arg_true():
            try:
                rows[row + 1] = self.dialect.row(self.cells(records[row].decode()))
            except RecordError as error:
                rows[row + 1], reasons[row] = self._empty_row, str(error)
        fields = pl.read_csv(
            b"\n".join(rows),
            separator=self.dialect.delimiter,
            quote_char=self.dialect.quote,
            schema=self._schema,
        )
        fields.columns = self.names
        return fields, reasons

    def cells(self, row: str) -> list[str]:
        """Split a row into a cell for each column, or raise RecordError."""
        try:
            return self._checked(self.dialect.cells(row))
        except RecordError:
            if "\n" in row:
                return self._checked(self._cells_on_lines(row))
            for reading in self.dialect.other_readings if '"' in row else ():
                with contextlib.suppress(RecordError):
                    return self._checked(reading(row))
            raise

    def _cells_on_lines(self, row: str) -> list[str]:
        """No loose reading is tried, since by those any two stray quotes would make a record."""
        return (self.dialect.backslashed if '\\"' in row else self.dialect).cells(row)

    def _checked(self, cells: list[str]) -> list[str]:
        if len(cells) != len(self.names):
            found = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
            raise RecordError(f"the row has {found}, not {len(self.names)}")
        return cells


class Delimited(Table):
    """A table as spreadsheets save it: a quoted cell may span lines, and not every row is data."""

    header: bytes | None = None  # met again where files were joined end to end
    _telling_delimiters = _TELLING_DELIMITERS
    _totals_are_data = True

    def holds_record(self, lines: list[bytes]) -> Sequence[object]:
        padding = b' \t\r"\x1a' + self.dialect.delimiter.encode()
        kept = list(map(bytes.strip, lines, repeat(padding)))
        if self.header is not None:
            header = self.header.strip(padding)
            for repeated in (header, b"\xef\xbb\xbf" + header):
                if repeated in kept:
                    kept = [b"" if line == repeated else line for line in kept]
        return kept

    def frame(self, lines: list[bytes], limit: int, final: bool) -> Framed:
        block = b"".join(lines)
        if b'"' not in block:
            return super().frame(lines, limit, final)
        joined = lines.copy()
        ends = self._join(joined, lines, self.dialect, final)
        if b'\\"' in block:
            unescaped = [_ESCAPE.sub(b"", line) if b"\\" in line else line for line in joined]
            ends |= self._join(joined, unescaped, self.dialect.backslashed, final)
        framed = super().frame(joined, limit, final)
        return framed._replace(used=ends.get(framed.used - 1, framed.used))

    def _join(
        self, lines: list[bytes], counted: list[bytes], dialect: Dialect, final: bool
    ) -> dict[int, int]:
        """Put each record of several lines in the place of its first, and blank the others.

        `counted` has the lines with only the quotes that open or close a cell. Lines from a record
        that has not all come are removed. Returns, by its first line, where each record ends.
        """
        quotes = np.fromiter(map(bytes.count, counted, repeat(b'"')), np.int64, len(counted))
        odd = np.flatnonzero(quotes & 1).tolist()
        ends = {}
        done = 0
        for start, close in zip(odd, [*odd[1:], None], strict=False):
            if start < done or not self._is_open(lines[start], dialect):
                continue
            span = lines[start : None if close is None else close + 1]
            if len(span) > MAX_RECORD_LINES or sum(map(len, span)) + len(span) > MAX_RECORD_BYTES:
                continue
            if close is None and not final:
                del lines[start:]
            elif close is not None and self._is_one_record(span):
                done = ends[start] = close + 1
                lines[start:done] = [b"\n".join(span), *repeat(b"", len(span) - 1)]
        return ends

    def _is_open(self, line: bytes, dialect: Dialect) -> bool:
        row = lenient(line)
        if '\\"' in row:
            for reading in (self.dialect, self.dialect.backslashed):
                with contextlib.suppress(RecordError):
                    self._checked(reading.cells(row))
                    return False
        return dialect.is_open(row)

    def _is_one_record(self, span: list[bytes]) -> bool:
        delimiters = len(self.names) - 1
        if delimiters * (len(span) - 1) >= self._telling_delimiters:
            counts = map(bytes.count, span, repeat(self.dialect.delimiter.encode()))
            if set(counts) == {delimiters}:
                return False
        try:
            self.cells(lenient(b"\n".join(span)))
        except RecordError:
            return False
        return True

    def split(
        self, records: list[bytes], text: pl.Series, max_cells: float
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        fields, reasons = super().split(records, text, max_cells)
        if not self._totals_are_data:
            for row in _totals(fields):
                if not all(fields.row(row)):
                    reasons[row] = "the row holds totals, not a record"
        return fields, reasons

    def study(self, records: list[bytes]) -> None:
        if self.dialect.often_unquoted and self.dialect.has_bare_quote(b"\n".join(records)):
            self._telling_delimiters = 1
        super().study(records)
        sample = self.context.sample
        if sample is None:
            return
        totals = _totals(sample)
        self._totals_are_data = any(row < len(sample) - 1 for row in totals)
        if totals and not self._totals_are_data:
            sample = sample.head(-1)
        given = self.context.options.decimal
        mark, own = (given, {}) if given else find_decimal_marks(sample, self.dialect.delimiter)
        self.context = replace(self.context, sample=sample, decimal=mark, own_decimals=own)


def _totals(fields: pl.DataFrame) -> list[int]:
    return fields.to_series(0).alias("").str.contains(_TOTAL).arg_true().to_list()
