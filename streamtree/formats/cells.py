"""Columns of cells. A cell means the same whichever type its batch happened to give the column."""

from typing import Any

import polars as pl

from streamtree.base.escape import printable

# A column whose cells differ in type, as JSON allows, holds each one's text and its type.
MIXED = pl.Struct({"text": pl.String, "type": pl.UInt8})
STRING, NUMBER, BOOLEAN = range(3)
_TYPES = {str: STRING, int: NUMBER, float: NUMBER, bool: BOOLEAN, type(None): None}
_DTYPES = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
# Every whole number below this size has a float of its own.
EXACT_FLOATS = 2**53
_SHOWN_CHARACTERS = 60


def column_of(name: str, values: list[Any], types: set[type]) -> pl.Series:
    """Hold Python scalars without loss. `types` are those of the values other than None."""
    if len(types) <= 1:
        dtype = _DTYPES[next(iter(types), str)]
        column = pl.Series(name, values, dtype=dtype, strict=False)
        # An integer past 64 bits has become null.
        if dtype != pl.Int64 or not column.has_nulls() or column.null_count() == values.count(None):
            return column
    elif types == {int, float} and max(map(abs, filter(None, values)), default=0) < EXACT_FLOATS:
        return pl.Series(name, values, dtype=pl.Float64, strict=False)
    floats = pl.Series([v if type(v) is float else None for v in values], dtype=pl.Float64)
    others = pl.Series(list(map(_spell, values)), dtype=pl.String)
    kinds = pl.Series(list(map(_TYPES.get, map(type, values))), dtype=pl.UInt8)
    return mixed(others.fill_null(as_text(floats)), kinds).alias(name)


def values_of(column: pl.Series) -> list[Any]:
    """Return the cells as Python's scalars. A whole number is an int, and NaN is None."""
    if column.dtype == MIXED:
        return list(map(_value, as_text(column).to_list(), types_of(column).to_list(), strict=True))
    if column.dtype.is_float():
        return [
            x if x is None else whole_if_exact(x) for x in column.alias("").fill_nan(None).to_list()
        ]
    return column.to_list()


def whole_if_exact(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < EXACT_FLOATS else number


def _value(text: str | None, type: int | None) -> Any:
    if text is None or type == STRING:
        return text
    if type == BOOLEAN:
        return text == "true"
    return int(text) if text.removeprefix("-").isdigit() else float(text)


def stacked(upper: pl.Series, lower: pl.Series) -> pl.Series:
    """Join two columns end to end without loss, whatever their types."""
    upper, lower = upper.alias(""), lower.alias("")
    if lower.null_count() == len(lower):
        lower = upper.clear(len(lower))
    elif (upper.dtype, lower.dtype) == (pl.Float64, pl.Int64):
        floats = lower.cast(pl.Float64)
        lower = floats if floats.abs().lt(EXACT_FLOATS).all() else lower
    if upper.dtype != lower.dtype:
        upper, lower = (mixed(as_text(part), types_of(part)) for part in (upper, lower))
    return pl.concat([upper, lower])


def coalesced(columns: list[pl.Series]) -> pl.Series:
    """Return for each row the first of these columns' cells that is not null."""
    filled = [column for column in columns if column.null_count() < len(column)] or columns[:1]
    if len(filled) == 1:
        return filled[0]
    text, types = as_text(filled[0]), types_of(filled[0])
    for column in filled[1:]:
        types = types.zip_with(text.is_not_null(), types_of(column))
        text = text.fill_null(as_text(column))
    return mixed(text, types)


def mixed(text: pl.Series, types: pl.Series) -> pl.Series:
    return pl.DataFrame({"text": text, "type": types}).to_struct()


def _spell(value: Any) -> str | None:
    if type(value) is str:
        return value
    return None if value is None or type(value) is float else str(value).lower()


def as_text(column: pl.Series) -> pl.Series:
    """Spell each cell, with no name on the result. 1.0 is spelled as 1 is, and NaN is null."""
    # Polars would take a name such as `^a$` for a pattern.
    column = column.alias("")
    if column.dtype == pl.String:
        return column
    if column.dtype == MIXED:
        return column.struct.field("text").alias("")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = (column == column.floor()) & (column.abs() < EXACT_FLOATS)
        integers = column.cast(pl.Int64, strict=False).cast(pl.String)
        if whole.all():
            return integers
        return integers.zip_with(whole.fill_null(False), column.cast(pl.String))
    return column.cast(pl.String)


def types_of(column: pl.Series) -> pl.Series:
    """Return STRING, NUMBER or BOOLEAN for each cell that is not null."""
    if column.dtype == MIXED:
        return column.alias("").struct.field("type")
    kind = (
        NUMBER if column.dtype.is_numeric() else BOOLEAN if column.dtype == pl.Boolean else STRING
    )
    return pl.repeat(kind, len(column), dtype=pl.UInt8, eager=True)


def shown(value: str) -> str:
    """Quote a name or value from the input for a message."""
    cut = value if len(value) <= _SHOWN_CHARACTERS else value[:_SHOWN_CHARACTERS] + "..."
    return f"'{printable(cut)}'"
