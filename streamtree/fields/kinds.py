"""A field's kind, which its first value gives. It names the features, and never turns one away."""

import functools
import re
from typing import NamedTuple

from streamtree.fields.conventions import Conventions
from streamtree.fields.numbers import quantity_in
from streamtree.fields.times import EITHER_ORDER, UNDECIDED, date_order, is_epoch, style_of, time_in
from streamtree.fields.units import unit_for_field
from streamtree.fields.words import is_free_text

type Cell = str | int | float | bool

NUMERIC, NOMINAL, CODE, TEXT, TIME = "numeric", "nominal", "code", "text", "time"
KINDS = NUMERIC, NOMINAL, CODE, TEXT, TIME
LEADING_ZERO = re.compile("0[0-9]+")
# Where thousands are set apart by dots, this would pass for a number.
IP_ADDRESS = re.compile(r"(?:[12]?[0-9]?[0-9]\.){3}[12]?[0-9]?[0-9]")
# Beside such a value, NA is a code too.
REGION = re.compile("^(?:[A-Z]{2}|APAC|EMEA|LATAM)$")
_MEASURED = re.compile(r"[0-9](?:[.,][0-9]|\s)")
_NAME_PARTS = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TIME_WORDS = re.compile(
    "ts|at|on|dt|when|since|until|epoch|unix|iat|exp|expir.*|.*date|.*time"
    "|created|updated|modified|started|ended|seen"
)
# A count of nanoseconds is soon as large as a count of seconds since 1970.
_DURATION_WORDS = re.compile(
    "(?:up|run|life)time|duration|elapsed|latency|response|cpu|wait|exec.*|total|spent|taken"
)
# These name a moment whatever stands beside them: `executed_at`, `response_timestamp_ms`.
_MOMENT = re.compile(r"stamp\b| (?:at|ts)$")


class Kind(NamedTuple):
    name: str  # one of `KINDS`. The whole numbers of a code are categories as well as numbers.
    # Unless the kind was judged, someone declared it: then all of a nominal field's values are
    # categories, all of a text field's are words, and 012 in a numeric field is 12.
    judged: bool = False
    unit: str = ""  # of the numbers
    decimal: str = ""  # their mark, if it is not that of the other fields
    order: str = ""  # of day and month, where dates can be read both ways
    style: str = ""  # of a timestamp that is written in one of `times.STYLES`
    keeps_na: bool = False  # NA is a category, as one code among others


def tells(value: Cell | None, declared: str | None, conventions: Conventions) -> bool:
    """Whether a cell shows anything about its field's kind."""
    if isinstance(value, str):
        is_word = declared in (NOMINAL, TEXT)
        return value.strip() not in (conventions.no_category() if is_word else conventions.silent)
    return type(value) is bool or not (value is None or value in conventions.markers)


def judge(name: str, value: Cell, declared: str | None, conventions: Conventions) -> Kind:
    """Return the kind of a field whose first value that `tells` is this one."""
    if isinstance(value, str):
        kind = _kind_of_text(name, value.strip(), conventions)
    elif type(value) is bool:
        kind = Kind(NOMINAL, True)
    else:
        kind = Kind(TIME if is_epoch(value) and is_named_like_time(name) else NUMERIC, True)
    if declared == NUMERIC:
        return Kind(NUMERIC, unit=kind.unit)
    return Kind(declared, keeps_na=kind.keeps_na) if declared else kind


def _kind_of_text(name: str, text: str, conventions: Conventions) -> Kind:
    if LEADING_ZERO.fullmatch(text):
        return Kind(CODE, True)
    if not IP_ADDRESS.fullmatch(text) and (quantity := quantity_in(text, conventions.decimal)):
        number, unit = quantity
        if not unit and is_epoch(number) and is_named_like_time(name):
            return Kind(TIME, True)
        # In JSON, the writer may have put the quotes there for a reason.
        if conventions.typed and text.isdecimal():
            return Kind(CODE, True)
        own_unit = unit_for_field(unit, is_measured=_MEASURED.search(text) is not None)
        if own_unit is not None:
            return Kind(NUMERIC, True, own_unit)
    if (style := style_of(text)) is not None:
        order = conventions.dates or date_order([text])
        if time_in(text, order or "day-first", style) is not None:
            order = order or (UNDECIDED if EITHER_ORDER.match(text) else "")
            return Kind(TIME, True, order=order, style=style)
    if is_free_text(text):
        return Kind(TEXT, True)
    return Kind(NOMINAL, True, keeps_na=REGION.match(text) is not None)


@functools.lru_cache(maxsize=1024)
def is_named_like_time(name: str) -> bool:
    words = [word.lower() for word in _NAME_PARTS.findall(name)]
    if _MOMENT.search(" ".join(words)):
        return True
    return any(map(_TIME_WORDS.fullmatch, words)) and not any(map(_DURATION_WORDS.fullmatch, words))
