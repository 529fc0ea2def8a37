"""The grammar of one row of delimited text.

Polars reads the rows that `Dialect.plain` picks. It would pad a short row, and fail a whole
batch on a stray quote, so every other row is read here.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from streamtree.errors import RecordError

# Above this many columns, a pattern that counts them outgrows the regex engine's cache.
_MAX_COUNTED = 1_000
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Dialect:
    """RFC 4180, except that spaces may surround a quoted cell and a bare one may hold quotes."""

    quote = '"'
    _openers = '"'
    quoted = r'"(?:[^"]++|"")*+"'
    _plain_quoted = r'"(?:[^"]|"")*"'
    _never_plain = '"'
    _loose_quoted = "(?!)"  # a cell that starts with a quote and is taken as it stands

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self._mark = mark = rf"\x{ord(delimiter):02x}"
        space = "[" + " \t".replace(delimiter, "") + "]*+"
        self._cell = re.compile(
            rf"(?:{space}({self.quoted}){space}"
            rf"|((?:{space}{self._loose_quoted}|(?!{space}[{self._openers}]))[^{mark}\n]*+))"
            rf"({mark}|\Z)",
            re.DOTALL,
        )
        self._unclosed = re.compile(rf"{space}(?!{self.quoted})[{self._openers}]", re.DOTALL)

    def plain(self, rows: pl.Series, columns: int) -> pl.Series:
        """Say which rows have this many cells, and are read by polars as `cells` reads them."""
        cell = rf"(?:{self._plain_quoted}|[^{self._mark}{self._never_plain}\r\n]*)"
        if columns <= _MAX_COUNTED:
            return rows.str.contains(rf"^(?:{cell}{self._mark}){{{columns - 1}}}{cell}$")
        unquoted = rows.str.replace_all(self._plain_quoted, "")
        delimiters = pl.Series([row.count(self.delimiter) for row in unquoted.to_list()])
        return rows.str.contains(rf"^(?:{cell}{self._mark})*{cell}$") & (delimiters == columns - 1)

    def cells(self, row: str) -> list[str]:
        """Split a row. Raises RecordError if its quotes are out of place."""
        if "\n" not in row and not any(quote in row for quote in self._openers):
            return row.split(self.delimiter)
        cells, stop = self._scan(row)
        if stop is None:
            return cells
        fault = "is never closed" if self._unclosed.match(row, stop) else "is out of place"
        what = "a quote" if any(quote in row[stop:] for quote in self._openers) else "a line break"
        raise RecordError(f"{what} in field {len(cells) + 1} {fault}")

    @cached_property
    def backslashed(self) -> Dialect:
        return _BackslashDialect(self.delimiter)

    @cached_property
    def other_readings(self) -> Sequence[Callable[[str], list[str]]]:
        """How else programs write quotes, for a row of one line that `cells` cannot make fit."""
        readings = [self.backslashed.cells, _LooseDialect(self.delimiter).cells]
        if self.often_unquoted:
            readings.append(lambda row: row.split(self.delimiter))
        return readings

    @property
    def often_unquoted(self) -> bool:
        """Values seldom hold a tab or a bar, so many programs write those with no quoting."""
        return self.delimiter not in ",;"

    def has_bare_quote(self, block: bytes) -> bool:
        """Whether a quote stands alone inside a cell, as no program that quotes would leave it."""
        other = f'[^"\\n{self._mark}]'
        return re.search(f'"(?<={other}"){other}'.encode(), block) is not None

    def is_open(self, row: str) -> bool:
        """Whether the row ends inside a quoted cell."""
        _, stop = self._scan(row)
        return stop is not None and self._unclosed.match(row, stop) is not None

    def row(self, cells: list[str]) -> bytes:
        """Write cells as polars reads them."""
        quote = self.quote
        quoted = (quote + cell.replace(quote, 2 * quote) + quote if cell else "" for cell in cells)
        return (self.delimiter.join(quoted) or 2 * quote).encode()

    def _scan(self, row: str) -> tuple[list[str], int | None]:
        """Return the cells up to the first faulty one, and where that one starts."""
        cells = []
        position = 0
        while match := self._cell.match(row, position):
            quoted, bare, delimiter = match.groups()
            cells.append(bare if quoted is None else self._unquote(quoted))
            if not delimiter:
                return cells, None
            position = match.end()
        return cells, position

    def _unquote(self, cell: str) -> str:
        return cell[1:-1].replace('""', '"')


class _BackslashDialect(Dialect):
    """As MySQL and Spark write: `"a 5\\" nail"`."""

    quoted = r'"(?:[^"\\]++|\\.)*+"'

    def _unquote(self, cell: str) -> str:
        return re.sub(r'\\(["\\])', r"\1", cell[1:-1])


class _LooseDialect(Dialect):
    """A cell may go on after its first words in quotes: `"Blue" is back`."""

    _loose_quoted = Dialect.quoted


class ArffDialect(Dialect):
    """Either kind of quote, with backslash escapes."""

    quote = "'"
    _openers = "'\""
    quoted = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
    _plain_quoted = r"'[^'\\]*'"
    _never_plain = "'\"{%"
    other_readings = ()

    def _unquote(self, cell: str) -> str:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
