"""Names, values, labels, targets and weights: which are taken, and in what order they sort."""

import math
import numbers
import reprlib
import struct
from typing import Any

import numpy as np

from streamtree.base.limits import MAX_TARGET, MAX_WEIGHT
from streamtree.base.outcome import Label
from streamtree.errors import RecordError

type Value = str | int | float | bool
type Name = str | int | tuple[Any, ...]
_ALWAYS_PLAIN = (str, int, bool)
_TYPE_RANKS = {bool: 0, int: 1, float: 1, str: 2}
# Levels of tuples in a name.
_DEEPEST_NAME = 8


def sort_key(value: Value) -> tuple[int, Any]:
    """Order values and labels by type (bools, numbers, strings), then by value."""
    return _TYPE_RANKS[type(value)], value


def ranks(values: list[Any]) -> list[int]:
    places = {value: place for place, value in enumerate(sorted(values, key=sort_key))}
    return [places[value] for value in values]


def spelling(value: Value | Name) -> bytes:
    """Return bytes that sort as `sort_key` does, and tuples after all else."""
    if isinstance(value, str):
        return b"\2" + value.encode()
    if isinstance(value, tuple):
        return b"\3" + b"".join(spelling(part).replace(b"\0", b"\0\1") + b"\0\0" for part in value)
    if isinstance(value, bool):
        return bytes([0, value])
    (bits,) = struct.unpack(">Q", struct.pack(">d", value))
    ascending = bits ^ (2**64 - 1 if bits >> 63 else 2**63)
    return struct.pack(">BQQ", 1, ascending, int(value) + 2**63)


def plain(value: Any) -> Value | None:
    """Return a value as a built-in type, or None if it is missing. Raise TypeError otherwise."""
    if type(value) in _ALWAYS_PLAIN:
        return value
    if type(value) is float:
        return value if value == value else None
    if isinstance(value, str):
        return str.__getitem__(value, slice(None))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return None if math.isnan(real := float(value)) else real  # type: ignore[arg-type]
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    raise TypeError


def is_missing(value: Any) -> bool:
    try:
        return plain(value) is None
    except TypeError:
        return False


def storable(value: Value) -> Value:
    """Return a name, label or nominal value in the one spelling that strict JSON can hold."""
    if isinstance(value, str):
        value.encode()  # refuses lone surrogates
    elif not isinstance(value, bool):
        if not -(2**63) <= value < 2**63:
            raise ValueError
        if value == int(value):
            return int(value)
    return value


def _plain_name(name: Any, depth: int) -> Name:
    if isinstance(name, tuple) and depth < _DEEPEST_NAME:
        return tuple(_plain_name(part, depth + 1) for part in name)
    if isinstance(known := plain(name), bool) or not isinstance(known, str | int):
        raise TypeError
    storable(known)
    return known


def check_name(name: Any) -> Name:
    if type(name) is str and name.isascii():
        return name
    try:
        return _plain_name(name, 0)
    except TypeError, ValueError:
        raise RecordError(
            f"the feature name {reprlib.repr(name)} is not a string, an int or a tuple of those"
        ) from None


def check_label(y: Any) -> Label:
    try:
        label = plain(y)
        if label is not None and not isinstance(label := storable(label), float):
            return label
    except TypeError, ValueError:
        pass
    advice = "; for a number, use the regressor" if isinstance(y, float) and y == y else ""
    raise RecordError(f"the label {reprlib.repr(y)} is not a string, an int or a bool{advice}")


def check_target(y: Any) -> float:
    try:
        if isinstance(target := plain(y), int | float) and abs(target) <= MAX_TARGET:
            return float(target)
    except TypeError:
        pass
    raise RecordError(f"the target {reprlib.repr(y)} is not a number of size up to {MAX_TARGET:g}")


def check_weight(w: Any) -> float:
    if isinstance(w, (int, numbers.Real)) and not w <= 0 and w <= MAX_WEIGHT:
        return float(w)
    raise RecordError(f"a weight is a positive number up to {MAX_WEIGHT:g}, not {reprlib.repr(w)}")
