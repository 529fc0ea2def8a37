"""How every view words a condition, with dates, hours, weekdays and words as people write them."""

import datetime
import math
from typing import Any

from streamtree.views import phrases
from streamtree.views.meanings import Meaning
from streamtree.views.tree import Edge, Feature

_OPERATORS = {"==": "=", "present": "is present", "missing": "is missing"}
_MOST_DIGITS = 12  # a longer number in a text is read as one of this length
_EPOCH = datetime.datetime(1970, 1, 1)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def subject(feature: Feature, meaning: Meaning | None) -> Any:
    """Return the name that a condition starts with: the field's, if the feature is part of one."""
    return feature if meaning is None else meaning.field


def feature_title(feature: Feature, meaning: Meaning | None) -> str:
    """Word a feature for a list of features."""
    if meaning is None:
        return phrases.bare(feature)
    if meaning.kind == "word":
        return f"{phrases.word(meaning.field)} {presence(True, meaning)}"
    return f"{phrases.bare(meaning.field)} ({meaning.kind})"


def presence(present: bool, meaning: Meaning | None) -> str:
    if meaning is not None and meaning.kind == "word":
        return f"{'has' if present else 'lacks'} {_word(meaning.word)}"
    return _OPERATORS["present" if present else "missing"]


def _word(word: str) -> str:
    """A text's digits are all read as 0, so such a word stands for every one of its shape."""
    if not word.strip("0"):
        more = " or more" if len(word) == _MOST_DIGITS else ""
        return f"a number of {len(word)}{more} digit{'s' * (len(word) > 1)}"
    return f"a word like {phrases.quoted(word)}" if "0" in word else phrases.quoted(word)


def threshold(value: float, meaning: Meaning | None) -> str:
    """Word the point at which a test divides a feature's values."""
    if meaning is None or meaning.kind == "word":
        return phrases.number(value)
    if meaning.kind == "hour":
        return f"{math.floor(value) + 1:02d}:00 UTC"
    if meaning.kind == "weekday":
        return f"the end of {_weekday(math.floor(value))}"
    try:
        return _instant(_EPOCH + datetime.timedelta(seconds=value), meaning.kind)
    except OverflowError:
        return phrases.number(value)


def _instant(moment: datetime.datetime, kind: str) -> str:
    clock = moment.time().isoformat("auto" if moment.second or moment.microsecond else "minutes")
    clock = clock.rstrip("0") if moment.microsecond else clock
    if kind == "time of day":
        return clock
    if kind == "day of the year":
        return f"{moment.day} {moment:%b} {clock}"
    return moment.date().isoformat() + ("" if clock == "00:00" else f" {clock} UTC")


def _weekday(number: int) -> str:
    return _WEEKDAYS[(number - 1) % 7]


def _span(above: float | None, at_most: float | None, meaning: Meaning | None) -> str | None:
    """Word a range of hours or weekdays by its first and last. Return None for other features."""
    if meaning is None or meaning.kind not in ("hour", "weekday"):
        return None
    first, last = (0, 23) if meaning.kind == "hour" else (1, 7)
    first = first if above is None else math.floor(above) + 1
    last = last if at_most is None else math.floor(at_most)
    if first > last:
        return f"is no {meaning.kind}"
    if meaning.kind == "hour":
        return f"is {first:02d}:00 to {last:02d}:59 UTC"
    if first == last:
        return f"is {_weekday(first)}"
    return f"is {_weekday(first)} {'or' if last == first + 1 else 'to'} {_weekday(last)}"


def _bound(op: str, value: float, meaning: Meaning | None) -> str:
    span = _span(value, None, meaning) if op == ">" else _span(None, value, meaning)
    return span or f"{op} {threshold(value, meaning)}"


def interval(name: str, above: float | None, at_most: float | None, meaning: Meaning | None) -> str:
    """Word all that a path asks of a number, as in `30.5 < age <= 60`."""
    if span := _span(above, at_most, meaning):
        return f"{name} {span}"
    if at_most is None:
        assert above is not None
        return f"{name} > {threshold(above, meaning)}"
    lower = "" if above is None else f"{threshold(above, meaning)} < "
    return f"{lower}{name} <= {threshold(at_most, meaning)}"


def comparison(edge: Edge) -> str:
    """Word an edge without its subject, as in `<= 30.5 or missing`."""
    if edge.op in ("present", "missing"):
        return presence(edge.op == "present", edge.meaning)
    if edge.op == "other":
        return "is any other value"
    if edge.op in ("==", "!="):
        text = f"{_OPERATORS.get(edge.op, edge.op)} {phrases.word(edge.value)}"
    else:
        text = _bound(edge.op, edge.value, edge.meaning)
    return f"{text} or missing" if edge.or_missing else text


def condition(edge: Edge | None) -> str:
    if edge is None:
        return "all records"
    return f"{phrases.word(subject(edge.feature, edge.meaning))} {comparison(edge)}"


def fact(feature: Feature, value: Any, meaning: Meaning | None) -> str:
    """Word the value that one record has."""
    name = phrases.word(subject(feature, meaning))
    if value is None or (meaning is not None and meaning.kind == "word"):
        return f"{name} {presence(value is not None, meaning)}"
    if meaning is None:
        return f"{name} = {phrases.word(value)}"
    return f"{name} {_span(value - 1, value, meaning) or f'= {threshold(value, meaning)}'}"
