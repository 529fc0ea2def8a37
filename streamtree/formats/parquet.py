"""Parquet columns, flattened into the cells that JSON would give."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

from streamtree.errors import StreamtreeError
from streamtree.formats.cells import shown
from streamtree.limits import MAX_FEATURES, MAX_NESTING

MAGIC = b"PAR1"
# pandas stores the old row numbers of a filtered or shuffled frame under such a name. As a feature
# they give the label away whenever the frame was once sorted by it.
_UNNAMED_INDEX = re.compile(r"__index_level_[0-9]+__")
# Rows times keys of one map in one block, about 400 MB. A map keyed by ids would fill the memory.
_MAX_MAP_CELLS = 50_000_000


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
