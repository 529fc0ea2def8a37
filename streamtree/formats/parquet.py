"""Parquet columns, flattened into the cells that JSON would give."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from streamtree.base.limits import MAX_FEATURES, MAX_NESTING
from streamtree.errors import StreamtreeError
from streamtree.formats.cells import shown

MAGIC = b"PAR1"
# pandas stores the old row numbers of a filtered or shuffled frame under such a name. As a feature
# they give the label away whenever the frame was once sorted by it.
_UNNAMED_INDEX = re.compile(r"__index_level_[0-9]+__")
# Rows times keys of one map in one block, about 400 MB. A map keyed by ids would fill the memory.
_MAX_MAP_CELLS = 50_000_000
# What polars gives for a time that does not fit in nanoseconds.
_CLAMPED_TIME = 2**63 - 1
# The most that polars holds in a decimal.
_MAX_DIGITS = 38


def type_to_read(name: str, dtype: Any) -> Any:
    """Return a column's type with its times in microseconds. Polars cannot do so inside a map."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: type_to_read(name, field.dtype) for field in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(type_to_read(name, dtype.inner))
    if isinstance(dtype, pl.Decimal) and dtype.precision > _MAX_DIGITS:
        raise StreamtreeError(
            f"the decimal {shown(name)} is over the limit of {_MAX_DIGITS} digits"
        )
    in_nanoseconds = isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns"
    return pl.Datetime("us", dtype.time_zone) if in_nanoseconds else dtype


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each member of a struct, map or list its own column, under a dotted name."""
    columns: dict[str, pl.Series] = {}
    for column in frame.get_columns():
        if _UNNAMED_INDEX.fullmatch(column.name):
            continue
        for name, leaf in _leaves(column.name, column.alias(""), 1):
            if name in columns:
                raise StreamtreeError(f"two columns are named {shown(name)}")
            if len(columns) > 2 * MAX_FEATURES:
                raise StreamtreeError(f"the file has over the limit of {MAX_FEATURES:,} fields")
            columns[name] = leaf
    return pl.DataFrame(columns)


def _leaves(name: str, column: pl.Series, depth: int) -> Iterator[tuple[str, pl.Series]]:
    if depth > MAX_NESTING:
        raise StreamtreeError(f"{shown(name)} is nested past the limit of {MAX_NESTING} levels")
    if isinstance(column.dtype, pl.BaseExtension):
        yield from _leaves(name, column.ext.storage(), depth)
    elif isinstance(column.dtype, pl.Map):
        keys = column.map.keys().explode().drop_nulls().unique(maintain_order=True)
        if len(keys) * len(column) > _MAX_MAP_CELLS:
            raise StreamtreeError(f"the map {shown(name)} has too many different keys to be fields")
        for key in keys:
            yield from _leaves(f"{name}.{key}", column.map.get(key), depth + 1)
    elif isinstance(column.dtype, pl.Struct):
        for member in column.struct.unnest().get_columns():
            yield from _leaves(f"{name}.{member.name}", member.alias(""), depth + 1)
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        for index in range(max(lists.list.len().drop_nulls().unique(), default=0)):
            member = lists.list.get(index, null_on_oob=True)
            yield from _leaves(f"{name}.{index}", member, depth + 1)
    elif column.dtype == pl.Datetime("ns") and column.to_physical().max() == _CLAMPED_TIME:
        raise StreamtreeError(f"{shown(name)} has an INT96 time outside the years 1677 to 2262")
    else:
        yield name, _scalar(column)


def _scalar(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal):
        return column.cast(pl.Float64 if dtype.scale else pl.Int128)
    if dtype.is_float():
        return column.cast(pl.Float64)
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    if dtype == pl.Date or dtype == pl.Datetime:
        # The cast keeps the instant, and drops the zone.
        return column.cast(pl.Datetime("us"))
    return column if dtype.is_integer() or dtype == pl.Boolean else column.cast(pl.String)
