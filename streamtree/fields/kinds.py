"""Judging a field's kind from its first values. The judgement is made once, and then stands."""

import re
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.errors import SettingsError
from streamtree.fields.numbers import is_absent, read_numbers
from streamtree.fields.times import EITHER_ORDER, read_times, style_of
from streamtree.formats.cells import NUMBER, as_text, shown, types_of
from streamtree.formats.decoded import Context
from streamtree.formats.spellings import MISSING

# Values that may stand in a column of any kind, and so say nothing about it.
_SILENT = [*MISSING, "-", "None"]
# With more different numbers than this, a field is a measurement rather than a set of codes.
_MANY_VALUES = 20
# Fewer values than this may all differ by chance.
_ID_SAMPLE = 50
_ID_NAME = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid|guid))$|[a-z]I[dD]$")
_PLAIN_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
# A time of day with little around it, or a date whose year may be at either end. A MAC address or
# a sentence does not match.
_LIKE_TIME = re.compile(
    r"(?:.{0,30}[ T])?[0-9]{1,2}(?::[0-9]{2}){2}(?:[ .,].{0,20})?"
    r"|[0-9]{2}-[01][0-9]-[0-9]{2}(?: .{0,20})?"
)
# Durations, ratios and versions are written like these times too.
_TIME_OR_CODE = r"^(?:[0-9]{1,2}:[0-9]{2}|[0-9]{2}\.[0-9]{2}\.[0-9]{2})$"
_CODE = "^(?:[A-Z]{2}|APAC|EMEA|LATAM)$"
_WITH_UNIT = r"^[-+]?(\p{Sc})? ?[-+]?[0-9][0-9.,]* ?([%\p{Sc}]|[\p{L}°][\p{L}/²³]{0,4})?$"


@dataclass(frozen=True)
class Kind:
    """How to read a field."""

    name: str  # "numeric", "nominal" or "time"
    unit: str = ""  # written beside each number
    order: str = ""  # of day and month, where dates can be read both ways
    style: str = ""  # of a timestamp that is written in one of `times.STYLES`
    keeps_na: bool = False  # NA is a category, as one code among others


def telling(columns: list[pl.Series], context: Context) -> NDArray[Any]:
    """Say, by column and row, which cells show something about their field's kind."""
    tells = np.empty((len(columns), len(columns[0])), bool)
    are_floats = np.array([column.dtype.is_float() for column in columns])
    # Stacked, because each call to polars costs more than a column's cells do.
    if floats := [column.cast(pl.Float64) for column in compress(columns, are_floats)]:
        numbers = pl.concat(floats).alias("").is_not_nan().fill_null(False)
        tells[are_floats] = numbers.to_numpy().reshape(len(floats), -1)
    if texts := list(map(as_text, compress(columns, ~are_floats))):
        silent = [*_SILENT, *(context.options.missing or ())]
        words = ~pl.concat(texts).str.strip_chars().is_in(silent).fill_null(True)
        tells[~are_floats] = words.to_numpy().reshape(len(texts), -1)
    return tells


def judge(name: str, values: pl.Series, context: Context, *, sampled: bool) -> tuple[Kind, str]:
    """Return the kind of a field with these telling values, and a remark that may be empty.

    Unless `sampled`, there is just the field's first value.
    """
    if values.dtype.is_numeric():
        return Kind("numeric"), ""
    if values.dtype == pl.Datetime:
        return Kind("time"), ""
    cells = as_text(values).str.strip_chars()
    # The usual case in one step, since a table may have thousands of columns.
    if not context.typed and cells.str.contains(_PLAIN_NUMBER).all():
        return Kind("numeric"), ""
    present = ~is_absent(cells, context)
    nominal = Kind("nominal", keeps_na=has_codes(cells))
    cells = cells.filter(present)
    if 2 * cells.str.contains(r"\d|(?i)^[-+]?inf").sum() <= len(cells):
        return nominal, ""
    if styles := [style for style in map(style_of, cells.head(3)) if style is not None]:
        return _judge_dates(name, cells, context, styles[0], sampled) or (nominal, "")
    # In JSON the writer chose quotes for a reason, unless the field has bare numbers too.
    quoted = context.typed and not (types_of(values) == NUMBER).any()
    if cells.str.contains("^0[0-9]+$").any():
        return nominal, "codes with leading zeros"
    unit = _shared_unit(cells)
    numbers, words = read_numbers(cells, context, unit)
    numbers = numbers.drop_nulls()
    if len(words) >= len(numbers):
        return nominal, _unread_time(cells)
    many = numbers.n_unique() > _MANY_VALUES
    if not _are_strays(len(words), len(cells), many):
        return nominal, f"it mixes numbers with words such as {shown(cells[words[0]])}"
    if quoted and not (many and (unit or (numbers != numbers.floor()).any())):
        return nominal, "its numbers are in quotes; --numeric reads them as numbers"
    return Kind("numeric", unit=unit), f"in {shown(unit)}" if unit else ""


def has_codes(cells: pl.Series) -> bool:
    """Whether NA would be at home among these values."""
    return (cells.str.contains(_CODE) & (cells != "NA")).any()


def _are_strays(strays: int, total: int, many_values: bool) -> bool:
    """Whether so few odd cells are faults. Among a few codes, 2, 4 and "more", they are not."""
    return strays <= max(1, total // (10 if many_values else 100))


def _shared_unit(cells: pl.Series) -> str:
    """Return the unit that nearly all the cells carry, as in $5, 12% or 3.2 ms."""
    if not re.search(r"[^-+0-9.,eE]", "".join(cells.head(3))):
        return ""
    before, after = cells.str.extract_groups(_WITH_UNIT).struct.unnest().get_columns()
    units = before.fill_null(after).drop_nulls()
    unit: str = min(units.mode(), default="")
    many = cells.n_unique() > _MANY_VALUES
    if not unit or not _are_strays(len(cells) - int((units == unit).sum()), len(cells), many):
        return ""
    # A few whole numbers with a letter, such as 4K and 8K, are names.
    return unit if many or not unit.isalpha() or cells.str.contains("[0-9][.,][0-9]").any() else ""


def _unread_time(cells: pl.Series) -> str:
    """Return a remark if the first cells, which were not read as times, look like times."""
    if not all(map(_LIKE_TIME.fullmatch, cells.head(3))):
        return ""
    return f"times such as {shown(cells[0])} are in no known style; write them in ISO 8601"


def _judge_dates(
    name: str, cells: pl.Series, context: Context, style: str, sampled: bool
) -> tuple[Kind, str] | None:
    order = context.options.dates or ""
    doubtful = cells.filter(cells.str.contains(EITHER_ORDER))
    orders = [order] if order or doubtful.is_empty() else ["day-first", "month-first"]
    strays = {order: len(read_times(cells, context, order, style)[1]) for order in orders}
    order = min(strays, key=strays.__getitem__)
    if 2 * strays[order] >= len(cells) or not _are_strays(strays[order], len(cells), True):
        return None
    codes = cells.filter(cells.str.contains(_TIME_OR_CODE))
    if len(codes) and (strays[order] or not sampled):
        advice = f"{shown(codes[0])} may be a time or a code; write times in full, as ISO 8601 does"
        return Kind("nominal"), advice
    if len(orders) > len(set(strays.values())):
        advice = (
            f"dates such as {shown(doubtful[0])} can be read in two ways; "
            "give --dates day-first or --dates month-first"
        )
        if sampled:
            raise SettingsError(f"{shown(name)}: {advice}")
        # One message with a new key must not stop a job that is under way.
        return Kind("nominal"), advice
    remark = f"it has {style}, so no weekday" if style.startswith("no ") else ""
    return Kind("time", order=order, style=style), order if len(doubtful) else remark


def looks_like_id(name: str, values: pl.Series, kind: Kind) -> bool:
    """Whether each record seems to have a value of its own that measures nothing."""
    named_so = _ID_NAME.search(name) is not None
    if kind.name == "time" or (len(values) < _ID_SAMPLE and not named_so):
        return False
    if values.n_unique() < len(values):
        return False
    if named_so or kind.name == "nominal":
        return True
    if values.dtype.is_numeric() and values[1] - values[0] != 1:  # spares spelling them all
        return False
    numbers = as_text(values).str.strip_chars().cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and (numbers.diff().drop_nulls() == 1).all()
