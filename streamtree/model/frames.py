"""Columns of pandas, polars and pyarrow frames as arrays, and results as the caller's kind."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.errors import RecordError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Below this many rows, a Python dict finds a column's distinct values sooner than polars starts.
_SMALL_COLUMN = 2000


@dataclass(frozen=True)
class Column:
    """Floats with NaN for missing; or codes into `distinct`, with -1 for missing."""

    items: NDArray[Any]
    distinct: list[Any] | None = None

    def cell(self, row: int) -> Any:
        item = self.items[row].item()
        return item if self.distinct is None else self.distinct[item] if item >= 0 else None

    def cut(self, start: int, stop: int) -> Column:
        items = self.items[start:stop]
        if self.distinct is None or len(self.distinct) <= len(items):
            return Column(items, self.distinct)
        used, codes = np.unique(np.append(items, -1), return_inverse=True)
        return Column(codes[:-1] - 1, [self.distinct[code] for code in used[1:].tolist()])


def _is_from(library: str, value: Any) -> bool:
    return library in sys.modules and type(value).__module__.partition(".")[0] == library


def _factorise_text(cells: list[str | None]) -> Column:
    codes = defaultdict[str | None, int](itertools.count().__next__, {None: -1})
    return Column(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), list(codes)[1:])


def _factorise(cells: list[Any]) -> Column:
    if set(map(type, cells)) <= {str, type(None)}:
        return _factorise_text(cells)
    # 1, 1.0 and True are equal to a dict, but not to a number feature; a list cannot be a key.
    keys = [(type(cell), cell if cell.__hash__ else id(cell)) for cell in cells]
    firsts = dict(zip(keys, cells, strict=True))
    places = {key: place for place, key in enumerate(firsts)}
    return Column(np.array([places[key] for key in keys], np.intp), list(firsts.values()))


def _polars_column(series: Any, as_numbers: bool) -> Column:
    import polars as pl

    dtype = series.dtype
    if as_numbers and dtype.is_numeric():
        return Column((series if dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy())
    if len(series) < _SMALL_COLUMN and dtype == pl.String:
        return _factorise_text(series.to_list())
    if len(series) < _SMALL_COLUMN or dtype.is_object() or dtype.is_nested() or dtype == pl.Null:
        return _factorise(series.to_list())
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        # With categories of its own, one pass numbers the values from 0. They live while it does.
        categories = pl.Categories.random()
        series = series.cast(pl.String).cast(pl.Categorical(categories))
        codes, distinct = series.to_physical(), categories.to_series()
    else:
        distinct = series.unique().drop_nulls()
        numbers = pl.int_range(len(distinct), eager=True)
        codes = series.replace_strict(distinct, numbers, default=None)
    items = np.fmax(codes.to_numpy(), -1) if codes.null_count() else codes.to_numpy()
    return Column(items.astype(np.intp), distinct.to_list())


def read_column(series: Any, *, as_numbers: bool) -> Column:
    """Read a series or sequence. Without `as_numbers`, numbers are coded as any other value is."""
    if _is_from("pyarrow", series):
        import polars as pl

        series = pl.Series(series)
    if _is_from("polars", series):
        return _polars_column(series, as_numbers)
    kind = getattr(getattr(series, "dtype", None), "kind", "O")
    if _is_from("pandas", series):
        if as_numbers and kind in "iuf":
            return Column(series.to_numpy(np.float64, na_value=np.nan))
        if series.dtype != object:
            codes, distinct = series.factorize()
            return Column(codes, distinct.tolist())
    elif as_numbers and kind in "iuf":
        return Column(np.asarray(series, np.float64))
    return _factorise(series.tolist() if hasattr(series, "tolist") else list(series))


def named_series(frame: Any) -> tuple[list[tuple[Any, Any]], int]:
    """Return a frame's columns with their names, and its number of rows."""
    if _is_from("polars", frame) and hasattr(frame, "get_columns"):
        return [(series.name, series) for series in frame.get_columns()], frame.height
    if _is_from("pandas", frame) and hasattr(frame, "columns"):
        columns = list(frame.items())
    elif _is_from("pyarrow", frame) and hasattr(frame, "column_names"):
        columns = list(zip(frame.column_names, frame.columns, strict=True))
    else:
        raise RecordError(f"X is a pandas, polars or pyarrow frame, not {type(frame).__name__}")
    if len(dict(columns)) < len(columns):
        raise RecordError("two columns of X have the same name")
    return columns, len(frame)


def frame_like(frame: Any, names: Sequence[Any], table: NDArray[Any]) -> Any:
    """Return `table` in the library of `frame`. Only pandas has names that are not strings."""
    if _is_from("pandas", frame):
        return type(frame)(table, index=frame.index, columns=list(names))
    columns = {str(name): table[:, at] for at, name in enumerate(names)}
    return type(frame).from_pydict(columns) if _is_from("pyarrow", frame) else type(frame)(columns)


def series_like(frame: Any, items: NDArray[Any], labels: list[Any] | None) -> Any:
    """Return numbers, or indexes into `labels` with -1 for none, in the library of `frame`."""
    if _is_from("pandas", frame):
        pandas = sys.modules["pandas"]
        if labels is not None:
            items = np.array([*labels, None], object)[items]
        return pandas.Series(items, index=frame.index).infer_objects()
    import polars as pl

    series = pl.Series(items)
    if labels is not None:
        mixed = len(set(map(type, labels))) > 1
        choices = pl.Series([*map(str, labels), None] if mixed else [*labels, None])
        series = choices.gather(items)
    return sys.modules["pyarrow"].chunked_array(series) if _is_from("pyarrow", frame) else series
