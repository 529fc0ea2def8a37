"""Finding a table's delimiter and header from its first lines."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamtree.errors import RecordError, SettingsError, StreamtreeError
from streamtree.formats.decoded import Context
from streamtree.formats.delimited import MAX_COLUMNS, Delimited
from streamtree.formats.dialect import Dialect
from streamtree.formats.line_format import not_utf8
from streamtree.formats.spellings import NOT_A_VALUE

# In order of preference: a comma is the likeliest to be part of a value.
_DELIMITERS = "\t;|,"
_LINES_STUDIED = 200
_MAX_TITLE_ROWS = 50
_MAX_NAME_WORDS = 4
_NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
_UNIT = re.compile(
    r"\(\D*\)|\[\D*\]|[$€£¥%]|°[CF]?|EUR|USD|GBP|min|h|days|years|ppm"
    r"|(?:[nµumchkMG]?(?:[msgLlVAWJNB]|Hz|Pa|Wh|bar)[23²³]?(?:/\w{1,3})?)"
)


class Row(NamedTuple):
    start: int  # the index of its first line
    end: int  # the index after its last line
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.cells))


def open_table(head: list[bytes], context: Context, usual_delimiter: str | None) -> Delimited:
    """Return the format of the table that begins with these lines."""
    options = context.options
    first = (options.header_line or 1) - 1
    lines = [line.decode("utf-8-sig", errors="replace") for line in head[: first + _LINES_STUDIED]]
    candidates = options.delimiter or (usual_delimiter or "") + _DELIMITERS
    if announced := re.fullmatch(r'"?sep=([\t -~])"?\s*', lines[0]):
        candidates, lines[0] = options.delimiter or announced[1], ""
    readings = {mark: _rows(lines, first, Dialect(mark)) for mark in candidates}
    delimiter = max(readings, key=lambda mark: _agreement(readings[mark]))
    rows = readings[delimiter]
    if not rows:
        raise StreamtreeError(f"no row of a table can be read from line {first + 1} on")

    # A header may be padded with empty cells that the records lack.
    width = _usual_width(rows[1:])
    if width > 1 and not any(rows[0].cells[width:]):
        del rows[0].cells[width:]
    top = rows[0] if options.header_line else _first_table_row(rows)
    below = [row for row in rows if row.start > top.start and row.cells != top.cells]
    may_be_header = False
    if options.header_line or options.no_header:
        has_header = not options.no_header
    elif options.columns:
        has_header = top.cells == list(options.columns) or _heads_numbers(top, below)
        may_be_header = not has_header and _is_header(top, below)
    else:
        has_header = _is_header(top, below)
    units = None
    if has_header:
        _require_utf8(head[top.start : top.end])
        if below and _holds_units(below[0], below[1:]):
            units = below.pop(0)
    else:
        # With no header to end them, short rows at the top are bad records rather than titles.
        top = Row(0, 0, [""] * _usual_width(rows))
    table = Delimited(context, Dialect(delimiter), _names(top, below, options.columns))
    table.header_lines = (units or top).end
    table.header = head[top.start] if top.end == top.start + 1 else None
    if top.start > rows[0].start:
        table.notes = [f"the header is on line {top.start + 1}; the lines above it are skipped"]
    elif not has_header and not options.columns:
        table.notes = [
            f"no header, so the columns are named 1 to {len(table.names)} (see --columns)"
        ]
    elif may_be_header:
        table.notes = ["the first row is read as a record; if it is a header, give --header-line"]
    if units:
        table.notes = [*table.notes, f"line {units.start + 1} holds units, and is skipped"]
    return table


def _rows(lines: list[str], start: int, dialect: Dialect) -> list[Row]:
    """Split the lines from `start` on, leaving out blank and faulty rows."""
    rows = []
    while start < len(lines):
        end = start + 1
        if lines[start].count('"') % 2 and dialect.is_open(lines[start]):
            closing = (index for index in range(end, len(lines)) if lines[index].count('"') % 2)
            end = next(closing, start) + 1
        cells = _cells("\n".join(lines[start:end]), [dialect.cells])
        if not cells:
            end, cells = start + 1, _cells(lines[start], dialect.other_readings)
        if any(cells := [" ".join(cell.split()) for cell in cells]):
            rows.append(Row(start, end, cells))
        start = end
    return rows


def _cells(row: str, readings: Sequence[Callable[[str], list[str]]]) -> list[str]:
    for reading in readings:
        with contextlib.suppress(RecordError):
            return reading(row)[: 2 * MAX_COLUMNS]
    return []


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _agreement(rows: list[Row]) -> tuple[bool, int, int]:
    """Score a delimiter: it splits most rows, from as high up as possible, into as many cells."""
    width = _usual_width(rows)
    split = [len(row.cells) > 1 for row in rows]
    if 2 * sum(split) <= len(rows):
        return False, 0, sum(split)
    # A mark that is in every record but not in the header belongs to the values.
    top = next((row.start for i, row in enumerate(rows) if all(split[i : i + 3])), rows[-1].end)
    return True, -top, sum(len(row.cells) == width for row in rows)


def _first_table_row(rows: list[Row]) -> Row:
    """Pass over titles, export details and group names: they are narrow or mostly empty."""
    width = _usual_width(rows)
    usual = [row for row in rows if len(row.cells) == width]
    fullest = max(row.filled for row in usual)
    # One long row makes a spreadsheet pad all the others, the header too, with empty cells.
    columns = zip(*(row.cells for row in usual), strict=True)
    used = [at for at, cells in enumerate(columns) if 3 * sum(map(bool, cells)) > len(usual)]

    def is_full(row: Row, spared: bool = False) -> bool:
        fills_used = len(used) > 1 and len(row.cells) >= width and all(row.cells[at] for at in used)
        return fills_used or 3 * (row.filled + spared) > 2 * fullest

    leading = []
    for row in rows[:_MAX_TITLE_ROWS]:
        if len(row.cells) == width and row.has_number and is_full(row):
            break
        leading.append(row)
    # A header may leave its first cell empty, above the row numbers.
    full = [row for row in leading if is_full(row, spared=not row.cells[0])]
    if full and len(full[0].cells) != width and len(leading) < min(len(rows), _MAX_TITLE_ROWS):
        full = [row for row in full if len(row.cells) == width] or full
    if full:
        return full[0]
    return rows[len(leading)] if len(leading) < len(rows) else rows[0]


def _columns_below(top: Row, below: list[Row]) -> list[tuple[str, list[str]]]:
    """Pair each of the row's cells with the values under it."""
    rows = [row.cells for row in below if len(row.cells) >= len(top.cells)]
    return [
        (cell, [value for value in values if value.lower() not in NOT_A_VALUE])
        for cell, *values in zip(top.cells, *rows, strict=False)
    ]


def _heads_numbers(top: Row, below: list[Row]) -> bool:
    """Whether words stand above columns of numbers more often than numbers do."""
    heads = [
        bool(_NUMBER.fullmatch(cell))
        for cell, values in _columns_below(top, below)
        if cell.lower() not in NOT_A_VALUE and values and all(map(_NUMBER.fullmatch, values))
    ]
    return heads.count(False) > heads.count(True)


def _holds_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under a header has only units above numbers, and no record's values."""
    # A dash stands where a column has no unit.
    filled = [(cell, values) for cell, values in _columns_below(row, below) if cell.strip("-")]
    above_numbers = [
        cell for cell, values in filled if values and all(map(_NUMBER.fullmatch, values))
    ]
    if not above_numbers or not all(map(_UNIT.fullmatch, above_numbers)):
        return False
    return not row.has_number and not any(cell in values for cell, values in filled)


def _is_header(top: Row, below: list[Row]) -> bool:
    columns = _columns_below(top, below)
    words = [(cell, values) for cell, values in columns if cell and not _NUMBER.fullmatch(cell)]
    recurring = sum(cell in values for cell, values in words)
    if not top.has_number:
        # A column may be named after one of its values, as `spam` is, but hardly beside a sentence.
        sentences = sum(len(cell.split()) > _MAX_NAME_WORDS for cell, _ in words)
        return 2 * recurring + min(recurring, sentences) <= len(words)
    if recurring:
        return False
    # Names may be numbers too: years, or the 0, 1, 2 of a data frame.
    numbers = [cell for cell in top.cells if _NUMBER.fullmatch(cell)]
    if not all(map(str.isdigit, numbers)) or len(set(numbers)) < len(numbers):
        return False
    counted = [int(number[:18]) for number in numbers]
    if len(counted) > 2 and counted == list(range(counted[0], counted[0] + len(counted))):
        return True
    return any(
        cell.lower() not in NOT_A_VALUE
        and values
        and (all(map(_NUMBER.fullmatch, values)) or 4 * len(set(values)) <= len(values))
        for cell, values in words
    )


def _names(header: Row, below: list[Row], given: tuple[str, ...] | None) -> list[str]:
    names = header.cells
    if given:
        if len(given) != len(names):
            raise SettingsError(
                f"--columns has {len(given)} names, but the table has {len(names)} columns"
            )
        return list(given)
    # Some programs end every record with a delimiter, but not the header.
    if len(below) > 1 and all(row.cells[len(names) :] == [""] for row in below):
        names = [*names, ""]
    taken = set(names)
    return [
        name or (f"column {number}" if str(number) in taken else str(number))
        for number, name in enumerate(names, start=1)
    ]


def _require_utf8(header: list[bytes]) -> None:
    try:
        b"".join(header).decode()
    except UnicodeDecodeError as error:
        raise SettingsError(not_utf8(error)) from None
