"""The grammar of one row of delimited text.

Polars reads the rows that `Dialect.plain` matches. It would pad a short row, and fail a whole
batch on a stray quote, so every other row is read here.
"""

from __future__ import annotations

import re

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

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self._mark = mark = rf"\x{ord(delimiter):02x}"
        space = "[" + " \t".replace(delimiter, "") + "]*+"
        self._cell = re.compile(
            rf"(?:{space}({self.quoted}){space}|(?!{space}[{self._openers}])([^{mark}\n]*+))"
            rf"({mark}|\Z)",
            re.DOTALL,
        )
        self._unclosed = re.compile(rf"{space}(?!{self.quoted})[{self._openers}]", re.DOTALL)

    def plain(self, columns: int) -> str | None:
        """A pattern for the rows of this many cells that polars reads as `cells` does."""
        if columns > _MAX_COUNTED:
            return None
        cell = rf"(?:{self._plain_quoted}|[^{self._mark}{self._never_plain}\r\n]*)"
        return rf"^(?:{cell}{self._mark}){{{columns - 1}}}{cell}$"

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


class ArffDialect(Dialect):
    """Either kind of quote, with backslash escapes."""

    quote = "'"
    _openers = "'\""
    quoted = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
    _plain_quoted = r"'[^'\\]*'"
    _never_plain = "'\"{%"

    def _unquote(self, cell: str) -> str:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
