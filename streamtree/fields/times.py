"""Reading cells as timestamps, in microseconds since 1970. A time without a zone is in UTC."""

import functools
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from streamtree.base.feature_names import TIME_PARTS
from streamtree.formats.decoded import nulls

_D, _Y = "[0-9][0-9]?", "[0-9]{4}"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?i:{'|'.join(_MONTHS)})[A-Za-z]*[.]?"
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
# The order of a field whose dates so far could all be read both ways.
UNDECIDED = "undecided"
_ORDERS = {"day-first": ("%d", "%m"), "month-first": ("%m", "%d")}
_OFFSET = "[+-][0-9][0-9](?::?[0-9][0-9])?"
_HALF = "[APap][Mm]"
# Java, JavaScript and macOS put a narrow no-break space before AM and PM.
_SPACED_HALF = f"[ \u202f]?{_HALF}"
_CLOCK = (
    f"(?:(?P<join>[Tt: _]|, | - )(?P<hour>{_D}):(?P<minute>[0-9][0-9])"
    "(?::(?P<second>[0-9][0-9])(?P<fraction>[.,][0-9]+)?)?"
    f"(?P<half>{_SPACED_HALF})?(?P<zone> ?(?i:Z|UTC|GMT)| ?{_OFFSET})?)?"
)
_TIMESTAMP = f"^(?P<date>{'|'.join(_DATES)}){_CLOCK}$"
_ONE_TIMESTAMP = re.compile(_TIMESTAMP.removesuffix("$") + r"\Z")
# What sets a date apart from a version or a ratio, in a field that did not begin with a time.
PLAIN_DATE = re.compile(f".{{0,20}}{_Y}")
# A date that reads differently on the two sides of the Atlantic.
EITHER_ORDER = re.compile(f"({_D})[-/]({_D})[-/][0-9][0-9]")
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
        f"^((?:{_EXACT_CLOCK}|{_D}(?::[0-9][0-9]){{1,2}})(?:{_SPACED_HALF})?)$",
        "1970-01-01 $1",
    ),
}
_REWRITES = {
    style: functools.partial(re.compile(pattern).sub, replacement.replace("$", "\\"))
    for style, (pattern, replacement) in STYLES.items()
}
# The commonest style, which Python reads quickest. It would take the hour 24 as well.
_ISO = re.compile(r"(?a)\d{4}-\d\d-\d\d[T ](?!24)\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?")
_EPOCHS = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SECOND, _HOUR, _DAY = 10**6, 3600 * 10**6, 86_400 * 10**6
# A number is taken for a time only if it lies from 1990 to 2100.
_EPOCH_SECONDS = 631_152_000, 4_102_444_800


def style_of(text: str) -> str | None:
    """Return the timestamp's key in STYLES, "" if it needs none, or None if it is no timestamp."""
    if _ONE_TIMESTAMP.match(text):
        return ""
    return next((style for style, (pattern, _) in STYLES.items() if re.match(pattern, text)), None)


def parts_of(style: str) -> tuple[str, ...]:
    return TIME_PARTS[:2] if style in ("no year", "no date") else TIME_PARTS


def time_parts(microseconds: Any) -> tuple[Any, Any, Any]:
    """Return `TIME_PARTS` of an int or an array: seconds, hour, and weekday with Monday as 1."""
    # 1 January 1970 was a Thursday.
    weekday = (microseconds // _DAY + 3) % 7 + 1.0
    return microseconds / 1e6, microseconds // _HOUR % 24 + 0.0, weekday


def _epoch_units(number: Any) -> Any:
    """Return how many units make a second: a count's size tells s, ms, µs and ns apart."""
    size = abs(number)
    return 1000 ** (1 * (size >= 1e11) + (size >= 1e14) + (size >= 1e17))


def is_epoch(number: Any) -> Any:
    """Say whether a number, or each in an array, may be a count of time since 1970."""
    units = _epoch_units(number)
    return (number >= _EPOCH_SECONDS[0] * units) & (number < _EPOCH_SECONDS[1] * units)


def epoch_microseconds(number: Any) -> Any:
    return (number * (1e6 / _epoch_units(number)) + 0.5) // 1


def date_order(texts: Iterable[str]) -> str:
    """Return the order of day and month that most of these dates show, or "" if none does."""
    pairs = [match.groups() for match in map(EITHER_ORDER.match, texts) if match]
    lead = sum((int(first) > 12) - (int(second) > 12) for first, second in pairs)
    return "" if not lead else "day-first" if lead > 0 else "month-first"


def time_in(text: str, order: str, style: str) -> int | None:
    """Read stripped text, or return None. `order` is one of `_ORDERS` if it is known."""
    if not style and _ISO.fullmatch(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:  # such as a leap second
            pass
        else:
            return (moment - _EPOCHS[moment.tzinfo is not None]) // _MICROSECOND
    match = _ONE_TIMESTAMP.match(_REWRITES[style](text) if style else text)
    if match is None:
        return None
    date, join, hour, minute, second, fraction, half, zone = match.groups()
    if (time := _midnight(date, order)) is None or join is None:
        return time
    hours, minutes, seconds = int(hour), int(minute), int(second or 0)
    if not (1 <= hours <= 12 if half else hours < 24) or minutes > 59 or seconds > 60:
        return None
    if half:
        hours = hours % 12 + 12 * (half[-2] in "Pp")
    if zone and not zone[-1].isalpha():
        minutes -= _offset_minutes(zone)
    time += hours * _HOUR + (minutes * 60 + seconds) * _SECOND
    return time + int(fraction[1:7].ljust(6, "0")) if fraction else time


@functools.lru_cache(maxsize=256)
def _offset_minutes(zone: str) -> int:
    digits = re.sub("[^0-9]", "", zone)
    return (int(digits[:2]) * 60 + int(digits[2:] or 0)) * (-1 if "-" in zone else 1)


@functools.lru_cache(maxsize=4096)
def _midnight(date: str, order: str) -> int | None:
    format = _way_of(date)[1]
    if "{" in format and order not in _ORDERS:
        readings = {_midnight(date, either) for either in _ORDERS} - {None}
        return readings.pop() if len(readings) == 1 else None
    letters = re.findall("%(.)", format.format(*_ORDERS.get(order, ())))
    parts = dict(zip(letters, re.findall(r"\w+", date), strict=True))
    year = int(parts["Y"]) if "Y" in parts else 1970 + (int(parts["y"]) - 70) % 100
    try:
        month = int(parts["m"]) if "m" in parts else _MONTHS.index(parts["B"][:3].lower()) + 1
        return int(np.datetime64(f"{year:04}-{month:02}-{int(parts['d']):02}", "us").astype(int))
    except ValueError:
        return None


def _way_of(date: str) -> tuple[str, str]:
    return next(way for way in _DATES.items() if re.fullmatch(way[0], date))


def times_in(cells: pl.Series, order: str, style: str) -> pl.Series:
    """Do what `time_in` does for a column of text. It may leave any unusual cell null."""
    cells = cells.str.strip_chars()
    if style:
        cells = cells.str.replace(*STYLES[style])
    times = nulls(len(cells), pl.Int64)
    unread = cells.to_frame("cell").with_row_index("row").filter(cells.str.contains(_TIMESTAMP))
    # One pass for each shape that the cells have. Nearly always they share one.
    while len(unread) and (match := _ONE_TIMESTAMP.match(unread["cell"][0])):
        shape, format = _shape(match, order)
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
    return times


def _shape(match: re.Match[str], order: str) -> tuple[str, str | None]:
    """Return a pattern for the cells written just like this one, and their format if known."""
    shape, format = _way_of(match["date"])
    known = order in _ORDERS or "{" not in format
    format = format.format(*_ORDERS.get(order, ("", "")))
    if join := match["join"]:
        shape += f"{join}{_D}:[0-9][0-9]"
        format += join + ("%I:%M" if match["half"] else "%H:%M")
    if match["second"]:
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
