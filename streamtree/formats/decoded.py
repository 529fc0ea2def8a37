"""Decoded records, together with what their input says about how to read the cells."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamtree.base.records import Decoded
from streamtree.formats.cells import as_text, mixed, types_of, values_of
from streamtree.formats.options import ReadOptions

# Rows times columns in one batch: about 64 MB of text cells.
MAX_CELLS = 4_000_000
# Characters in a field's name. Nested names repeat their parents', so this bounds their memory.
MAX_NAME_LENGTH = 1_000
# Fields in one record.
MAX_FIELDS = 100_000
# The column that lists, for each row, its cells of the fields that have no column of their own.
SPARSE = "\0sparse"
_SPARSE_TYPE = pl.List(pl.Struct({"name": pl.String, "text": pl.String, "type": pl.UInt8}))
# A column costs a little for each row, and as much as this many cells before its first.
_COLUMN_CELLS = 16
_ROWS_A_CELL = 8
# So few columns cost little, however few cells they have.
_FEW_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Context:
    """What holds for a whole input, and so is the same whatever the size of a batch."""

    options: ReadOptions = field(default_factory=ReadOptions)
    # Whether the format tells numbers from strings, as JSON does and CSV does not.
    typed: bool = False
    # "numeric", "nominal" or "text", for the fields whose kind the format declares.
    kinds: Mapping[str, str] = field(default_factory=dict)
    # The format's own spellings of a missing value, if it has any.
    missing: tuple[str, ...] | None = None
    # The decimal mark, or None if nothing shows which it is.
    decimal: str | None = "."
    # The marks of the fields that have another.
    own_decimals: Mapping[str, str] = field(default_factory=dict)
    # The input's first good records. A topic has none: what is there at the start is chance.
    sample: pl.DataFrame | None = None


@dataclass(frozen=True)
class Records(Decoded):
    context: Context


class TooWide(Exception):
    """These records have too many different fields to share a batch. Fewer of them will fit."""


def check_width(rows: int, columns: int, max_cells: float) -> None:
    if rows > 1 and rows * columns > max_cells:
        raise TooWide


class RowCap:
    """How many records to offer a decoder, so that wide ones are not parsed again and again."""

    def __init__(self) -> None:
        self.rows = sys.maxsize

    def note(self, offered: int, decoded: Decoded) -> None:
        count = len(decoded)
        if count < offered:
            self.rows = count
        elif count >= self.rows:
            # A tenth is left for the fields that more records will bring.
            fitting = int(0.9 * MAX_CELLS) // max(decoded.fields.width, 1)
            self.rows = max(count, min(2 * count, fitting))


def context_of(decoded: Decoded) -> Context:
    return decoded.context if isinstance(decoded, Records) else Context()


def take(decoded: Decoded, rows: Any) -> Decoded:
    """Return some of the records. `rows` is a slice, or a list or array of row numbers."""
    if not isinstance(rows, slice):
        rows = pl.Series(rows, dtype=pl.Int64)
    fields = decoded.fields[rows] if decoded.fields.width else decoded.fields
    return replace(decoded, fields=fields, errors=decoded.errors[rows], raw=decoded.raw[rows])


def nulls(length: int, dtype: Any = pl.String) -> pl.Series:
    return _one_null(dtype).new_from_index(0, length)


@functools.lru_cache(maxsize=64)
def _one_null(dtype: Any) -> pl.Series:
    """Making one takes polars longer than spreading a column does."""
    return pl.Series(dtype=dtype).clear(1)


def with_reasons(errors: pl.Series, reasons: Mapping[int, str]) -> pl.Series:
    """Return `errors` with a reason added for each of these rows that has none yet."""
    if not reasons:
        return errors
    rows = sorted(reasons)
    added = nulls(len(errors)).scatter(rows, [reasons[row] for row in rows])
    return errors.fill_null(added)


class Cells(NamedTuple):
    """Cells of any fields, one after another. A row has a field at most once."""

    rows: pl.Series
    names: pl.Series
    cells: pl.Series

    def where(self, keep: pl.Series) -> Cells:
        return Cells(*(part.filter(keep) for part in self))


def cells_for_a_column(height: int, n_fields: int) -> float:
    """Return how many cells a field needs, among so many rows and fields, to be worth a column."""
    return max(height / _ROWS_A_CELL, _COLUMN_CELLS if n_fields > _FEW_COLUMNS else 0)


def frame_of_cells(
    height: int, rows: pl.Series, names: pl.Series, cells: pl.Series
) -> pl.DataFrame:
    """Give each common field a column, and list the cells of the others under `SPARSE`.

    A field is wholly in the one place or the other. Which it is depends on the batch, so nothing
    that is made of the frame may show it.
    """
    table = pl.DataFrame({"row": rows, "name": names, "cell": cells})
    counts = table.group_by("name", maintain_order=True).len()
    common = counts.filter(
        pl.col("len") >= cells_for_a_column(height, len(counts)), pl.col("name") != SPARSE
    )
    is_common = table["name"].is_in(common["name"].implode())
    columns = {
        name: spread(height, own["row"].to_numpy(), own["cell"])
        for (name,), own in table.filter(is_common).group_by("name", maintain_order=True)
    }
    if not is_common.all():
        columns[SPARSE] = sparse_column(height, Cells(*table.filter(~is_common).get_columns()))
    return pl.DataFrame(columns)


def spread(height: int, rows: Any, cells: pl.Series) -> pl.Series:
    """Return a column that has these cells in these rows, and is null in the others."""
    places = np.full(height, len(rows), np.uint32)
    places[rows] = np.arange(len(rows))
    return pl.concat([cells, _one_null(cells.dtype)]).gather(places)


def sparse_column(height: int, cells: Cells) -> pl.Series:
    entries = {"name": cells.names, "text": as_text(cells.cells), "type": types_of(cells.cells)}
    return listed_by_row(height, cells.rows, pl.DataFrame(entries).to_struct())


def listed_by_row(height: int, rows: pl.Series, entries: pl.Series) -> pl.Series:
    """Return for each row the list of its entries, or null."""
    table = pl.DataFrame({"row": rows, "entry": entries})
    table = table.set_sorted("row") if rows.is_sorted() else table.sort("row", maintain_order=True)
    lists = table.group_by("row", maintain_order=True).agg("entry")
    if len(lists) == height:
        return lists["entry"]
    return spread(height, lists["row"].to_numpy(), lists["entry"])


def entries_of(lists: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    """Undo `listed_by_row`, for entries that are structs."""
    lengths = lists.list.len().fill_null(0).to_numpy()
    rows = pl.Series(np.arange(len(lists), dtype=np.uint32).repeat(lengths))
    return rows, lists.explode(empty_as_null=False, keep_nulls=False).struct.unnest()


def split_frame(frame: pl.DataFrame) -> tuple[dict[str, pl.Series], Cells | None]:
    """Return the fields that have columns, and the cells of the others in the order of rows."""
    columns = frame.to_dict()
    if SPARSE not in columns or columns[SPARSE].dtype != _SPARSE_TYPE:
        return columns, None
    rows, entries = entries_of(columns.pop(SPARSE).alias(""))
    return columns, Cells(rows, entries["name"], mixed(entries["text"], entries["type"]))


def without_thin_columns(
    columns: dict[str, pl.Series], height: int
) -> tuple[dict[str, pl.Series], Cells | None]:
    """Take the nearly empty columns of text out of a wide table, and return their cells."""
    thin = {
        name: column
        for name, column in (columns.items() if len(columns) > _FEW_COLUMNS else ())
        if (height - column.null_count()) * _ROWS_A_CELL < height and column.dtype == pl.String
    }
    if len(thin) < _FEW_COLUMNS:
        return columns, None
    stack = pl.concat(thin.values()).alias("")
    places = stack.is_not_null().arg_true()
    text, names = stack.drop_nulls(), pl.Series(list(thin)).gather(places // height)
    rest = {name: column for name, column in columns.items() if name not in thin}
    return rest, Cells(places % height, names, mixed(text, types_of(text)))


def field_names(frame: pl.DataFrame) -> list[str]:
    columns, rare = split_frame(frame)
    return [*columns, *(rare.names.unique(maintain_order=True).to_list() if rare else ())]


def field_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return one field as a column without a name. It is all null if no row has the field."""
    if name != SPARSE and (column := frame.get_column(name, default=None)) is not None:
        return column.alias("")
    return column_in(*split_frame(frame), name, frame.height)


def column_in(
    columns: dict[str, pl.Series], rare: Cells | None, name: str, height: int
) -> pl.Series:
    """Do what `field_of` does, for a frame that is split already."""
    if name in columns:
        return columns[name].alias("")
    if rare is None or not (is_own := rare.names == name).any():
        return nulls(height)
    own = rare.where(is_own)
    return spread(height, own.rows.to_numpy(), own.cells).alias("")


def cells_of(frame: pl.DataFrame) -> Cells:
    """Return every cell that is not null, as `MIXED`."""
    columns, rare = split_frame(frame)
    parts = [rare] if rare else []
    for name, column in (columns or {"": nulls(0)}).items():
        text = as_text(column)
        rows = text.is_not_null().arg_true()
        cells = mixed(text.gather(rows), types_of(column).gather(rows))
        parts.append(Cells(rows, pl.repeat(name, len(rows), eager=True), cells))
    return Cells(*(pl.concat(series) for series in zip(*parts, strict=True)))


def records_of(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Return each row's fields, without those that are null."""
    records: list[dict[str, Any]] = [{} for _ in range(frame.height)]
    columns, rare = split_frame(frame)
    for name, column in columns.items():
        for record, value in zip(records, values_of(column), strict=True):
            if value is not None:
                record[name] = value
    if rare:
        for row, name, value in zip(rare.rows, rare.names, values_of(rare.cells), strict=True):
            if value is not None:
                records[row][name] = value
    return records
