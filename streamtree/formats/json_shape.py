"""The fast path for JSON Lines: lines that have the keys and types of a batch's first records.

Given a schema, polars drops unknown keys, turns numbers into strings and fails a whole batch for
one bad line. So it gets only the lines that a pattern shows to have none of those.
"""

import re
from collections import Counter
from typing import Any, NamedTuple

import polars as pl

from streamtree.formats.parquet import flatten

# With more keys than this, the pattern outgrows the regex engine's cache and turns slow.
_MAX_KEYS = 100
_MAX_DEPTH = 6
# No escapes, and no dots, by which two names could collide.
_PLAIN_KEY = re.compile(r"[\w @$:/#-]{1,100}")
_HEX = "[0-9a-fA-F]"
# Surrogates are left out: polars reads a lone one as NUL.
_UNICODE_ESCAPE = rf"\\u(?:[0-9a-cefA-CEF]{_HEX}|[dD][0-7]){_HEX}{_HEX}"
_VALUES: dict[Any, str] = {
    # Small enough that every integer has a float of its own.
    pl.Float64: r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,25})?(?:[eE][-+]?[0-9][0-9]?)?",
    pl.Int64: r"0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18}",
    pl.Boolean: "true|false",
    pl.String: rf'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|{_UNICODE_ESCAPE})*"',
}


class Shape(NamedTuple):
    pattern: str
    schema: dict[str, Any]

    def read(self, records: list[bytes]) -> pl.DataFrame:
        """Read records that match the pattern."""
        return flatten(pl.read_ndjson(b"\n".join(records), schema=self.schema))


class _Irregular(Exception):
    pass


def shape_of(objects: list[dict[str, Any]]) -> Shape | None:
    """Return the shape that these records suggest, or None if they are not simple enough."""
    try:
        pattern, schema = _describe(objects, 1)
    except _Irregular:
        return None
    return Shape(f"^{pattern} ?$", schema) if pattern.count('" ?:') <= _MAX_KEYS else None


def _describe(objects: list[dict[str, Any]], depth: int) -> tuple[str, dict[str, Any]]:
    # The fullest list of keys that is common, so that one odd record does not set the shape.
    layouts = Counter(map(tuple, objects))
    common = [layout for layout, count in layouts.items() if 10 * count >= len(objects)]
    keys = max(common, key=len, default=())
    if not 0 < len(keys) <= _MAX_KEYS or depth > _MAX_DEPTH:
        raise _Irregular
    always = {key for key in keys if all(key in layout for layout in common)}
    if not always or not all(map(_PLAIN_KEY.fullmatch, keys)):
        raise _Irregular
    # Commas follow the keys before this one and precede the keys after it, so any of them can go.
    anchor = next(place for place, key in enumerate(keys) if key in always)
    pattern, schema = "", {}
    for place, key in enumerate(keys):
        values = [record[key] for record in objects if record.get(key) is not None]
        value, schema[key] = _describe_value(values, depth)
        member = f'"{key.replace("$", "[$]")}" ?: ?(?:{value}|null)'
        if place != anchor:
            member = f"{member}, ?" if place < anchor else f", ?{member}"
        pattern += member if key in always else f"(?:{member})?"
    return rf"\{{ ?{pattern} ?\}}", schema


def _describe_value(values: list[Any], depth: int) -> tuple[str, Any]:
    types = Counter(map(_type_of, values))
    usual = max(types, key=types.__getitem__, default=pl.String)
    if usual is list:
        raise _Irregular
    if usual is dict:
        pattern, schema = _describe([value for value in values if type(value) is dict], depth + 1)
        return pattern, pl.Struct(schema)
    return _VALUES[usual], usual


def _type_of(value: Any) -> Any:
    if type(value) is int:
        return pl.Int64 if abs(value) >= 10**15 else pl.Float64
    return {str: pl.String, bool: pl.Boolean, float: pl.Float64}.get(type(value), type(value))
