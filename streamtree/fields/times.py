"""Reading cells as timestamps, and the features made of them."""

import re

import numpy as np
import polars as pl

from streamtree.fields.numbers import is_absent
from streamtree.formats.cells import as_text
from streamtree.formats.decoded import Context, nulls

_D, _Y = "[0-9][0-9]?", "[0-9]{4}"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*[.]?"
# What is left of "Sept" and "Mar." is a name that the parser knows.
_ODD_MONTH = (r"(?i)\b(?:(sep)t\b\.?|([a-z]{3})\.)", "${1}${2}")
_WEEKDAY = "[A-Za-z]{3}"
# Each way to write a date: its pattern, and its format. Day and month swap places in {}.
_DATES = {
    f"{_Y}-{_D}-{_D}": "%Y-%m-%d",
    f"{_Y}/{_D}/{_D}": "%Y/%m/%d",
    rf"{_Y}\.[0-9][0-9]\.[0-9][0-9]": "%Y.%m.%d",
    rf"{_D}\.{_D}\.{_Y}": "%d.%m.%Y",
    r"[0-9][0-9]\.[0-9][0-9]\.[0-9][0-9]": "%d.%m.%y",
    f"{_D}/{_MONTH}/{_Y}": "%d/%B/%Y",
    f"{_D} {_MONTH} {_Y}": "%d %B %Y",
    f"{_D}-{_MONTH}-{_Y}": "%d-%B-%Y",
    f"{_D}-{_MONTH}-[0-9][0-9]": "%d-%B-%y",
    f"{_MONTH} {_D}, {_Y}": "%B %d, %Y",
    f"{_MONTH} {_D} {_Y}": "%B %d %Y",
    f"{_WEEKDAY}, {_D} {_MONTH} {_Y}": "%a, %d %B %Y",
    f"{_D}/{_D}/{_Y}": "{}/{}/%Y",
    f"{_D}-{_D}-{_Y}": "{}-{}-%Y",
    f"{_D}/{_D}/[0-9][0-9]": "{}/{}/%y",
}
_ORDERS = {"day-first": ("%d", "%m"), "month-first": ("%m", "%d")}
_OFFSET = "[+-][0-9][0-9](?::?[0-9][0-9])?"
_HALF = "[APap][Mm]"
_CLOCK = (
    f"(?:(?P<join>[Tt: _]|, | - ){_D}:[0-9][0-9](?P<seconds>:[0-9][0-9](?P<fraction>[.,][0-9]+)?)?"
    f"(?P<half> ?{_HALF})?(?P<zone> ?(?i:Z|UTC|GMT)| ?{_OFFSET})?)?"
)
_TIMESTAMP = f"^(?P<date>{'|'.join(_DATES)}){_CLOCK}$"
TIMESTAMP = re.compile(_TIMESTAMP.removesuffix("$") + r"\Z")
# A date that reads differently on the two sides of the Atlantic.
EITHER_ORDER = f"^({_D})[-/]({_D})[-/][0-9][0-9]"
_EXACT_CLOCK = "[0-9][0-9]:[0-9][0-9]:[0-9][0-9](?:[.,][0-9]+)?"
# Styles that are rewritten as one of the dates above: a pattern, and what replaces it.
STYLES = {
    "ctime": (
        f"^{_WEEKDAY} ({_MONTH}) +({_D}) ({_EXACT_CLOCK})(?i: UTC| GMT)? ({_Y})$",
        "$2 $1 $4 $3",
    ),
    "compact": (
        f"^({_Y})(..)(..)T(..)(..)(..)(Z?)$".replace("..", "[0-9][0-9]"),
        "$1-$2-$3 $4:$5:$6$7",
    ),
    # A leap year, so that every day has a place in it.
    "no year": (f"^({_MONTH}) +({_D}) ({_EXACT_CLOCK})$", "$2 $1 2000 $3"),
    "no date": (
        f"^((?:{_EXACT_CLOCK}|{_D}(?::[0-9][0-9]){{1,2}})(?: ?{_HALF})?)$",
        "1970-01-01 $1",
    ),
}
PARTS = ("time", "hour", "weekday")


def style_of(cell: str) -> str | None:
    """Return the timestamp's key in STYLES, "" if it needs none, or None if it is no timestamp."""
    if TIMESTAMP.match(cell):
        return ""
    return next((style for style, (pattern, _) in STYLES.items() if re.match(pattern, cell)), None)


def parts_of(style: str) -> tuple[str, ...]:
    return PARTS[:2] if style in ("no year", "no date") else PARTS


def read_times(
    column: pl.Series, context: Context, order: str, style: str
) -> tuple[pl.Series, list[int]]:
    """Return microseconds since 1970, and the rows of cells that are neither times nor missing.

    A time without a zone is taken as UTC. `order` is one of `_ORDERS`, or empty if unknown.
    """
    if column.dtype == pl.Datetime:
        return column.alias("").dt.epoch("us"), []
    cells = as_text(column).str.strip_chars()
    if style:
        cells = cells.str.replace(*STYLES[style])
    times = nulls(len(cells), pl.Int64)
    unread = cells.to_frame("cell").with_row_index("row").filter(cells.str.contains(_TIMESTAMP))
    # One pass for each shape that the cells have. Nearly always they share one.
    while len(unread) and (match := TIMESTAMP.match(unread["cell"][0])):
        shape, format = _shape(match, context.options.dates or order)
        alike = unread["cell"].str.contains(shape)
        found, unread = unread.filter(alike), unread.filter(~alike)
        if format:
            text = found["cell"]
            if "," in (match["fraction"] or ""):
                text = text.str.replace(r",([0-9])", ".${1}")
            if "%B" in format:
                text = text.str.replace(*_ODD_MONTH)
            parsed = text.str.to_datetime(format, time_unit="us", strict=False, cache=False)
            times.scatter(found["row"], parsed.dt.epoch("us"))
    if times.null_count() == cells.null_count():
        return times, []
    return times, (times.is_null() & ~is_absent(cells, context)).arg_true().to_list()


def _shape(match: re.Match[str], order: str) -> tuple[str, str | None]:
    """Return a pattern for the cells written just like this one, and their format if known."""
    shape, format = next(date for date in _DATES.items() if re.fullmatch(date[0], match["date"]))
    known = order or "{" not in format
    format = format.format(*_ORDERS.get(order, ("", "")))
    if join := match["join"]:
        shape += f"{join}{_D}:[0-9][0-9]"
        format += join + ("%I:%M" if match["half"] else "%H:%M")
    if match["seconds"]:
        shape += ":[0-9][0-9]"
        format += ":%S"
    if fraction := match["fraction"]:
        shape += f"[{fraction[0]}][0-9]+"
        format += "%.f"
    if half := match["half"]:
        shape += half[:-2] + _HALF
        format += half[:-2] + "%p"
    if zone := match["zone"]:
        space = " " * zone.startswith(" ")
        shape += zone if zone[-1].isalpha() else space + _OFFSET
        format += zone if zone[-1].isalpha() else space + "%#z"
    return f"^{shape}$", format if known else None


def time_features(microseconds: pl.Series) -> list[pl.Series]:
    """Return `PARTS`: seconds since 1970, the hour in UTC, and the weekday from Monday as 1."""
    seconds = microseconds.cast(pl.Float64).to_numpy() / 1e6
    # 1 January 1970 was a Thursday.
    parts = seconds, np.floor(seconds / 3600) % 24, (np.floor(seconds / 86_400) + 3) % 7 + 1
    return [pl.Series(values=part, nan_to_null=True) for part in parts]
