"""Frames as arrays, and results as the caller's kind of frame.

narwhals tells the libraries apart. pandas is read as it is, since its columns may hold any object;
all others are read through polars.
"""

import functools
import itertools
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from streamtree.engine.handle import Engine
from streamtree.errors import RecordError
from streamtree.model.tables import Column, Entries

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Below this many rows, a Python dict finds a column's distinct values sooner than polars starts.
_SMALL_COLUMN = 2000
_HASHED_ROWS = 500  # the same for a frame's columns of text, which share that start
# Up to this many distinct values are fetched one by one, sooner than polars gathers them.
_FEW_VALUES = 64
# Text is told apart by 64-bit hashes. With a secret seed, nobody can write two that collide.
_SEED = secrets.randbits(64)
_ENTRY_FIELDS = ["name", "number", "category"]


def _factorise(cells: list[Any]) -> Column:
    if set(map(type, cells)) <= {str, type(None)}:
        codes = defaultdict[str | None, int](itertools.count().__next__, {None: -1})
        items = np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))
        return Column(items, list(codes)[1:])
    # 1, 1.0 and True are equal to a dict, but not to a number feature; a list cannot be a key.
    keys = [(type(cell), cell if cell.__hash__ else id(cell)) for cell in cells]
    firsts = dict(zip(keys, cells, strict=True))
    places = {key: place for place, key in enumerate(firsts)}
    return Column(np.array([places[key] for key in keys], np.intp), list(firsts.values()))


def _is_text(dtype: Any) -> bool:
    import polars as pl

    return type(dtype) in (pl.String, pl.Categorical, pl.Enum)


def _text_columns(texts: dict[str, Any], engine: Engine) -> dict[str, Column]:
    """Read polars series of text. They are hashed together, since a call has a high fixed cost."""
    import polars as pl

    columns = {}
    hashes = pl.DataFrame(texts).select_seq(pl.all().hash(_SEED)).get_columns()
    for (name, series), hashed in zip(texts.items(), hashes, strict=True):
        codes, rows = engine.number(hashed.to_numpy())
        is_few = len(rows) <= _FEW_VALUES
        distinct = list(map(series.item, rows.tolist())) if is_few else series[rows].to_list()
        if series.has_nulls():
            del distinct[null := distinct.index(None)]
            codes = np.array([*range(null), -1, *range(null, len(distinct))])[codes]
        columns[name] = Column(codes, distinct)
    return columns


def _polars_column(series: Any, as_numbers: bool, engine: Engine) -> Column:
    import polars as pl

    dtype = series.dtype
    if as_numbers and dtype.is_numeric():
        return Column((series if dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy())
    if len(series) < _SMALL_COLUMN or dtype.is_object() or dtype.is_nested() or dtype == pl.Null:
        return _factorise(series.to_list())
    if _is_text(dtype):
        return _text_columns({"text": series}, engine)["text"]
    distinct = series.unique().drop_nulls()
    codes = series.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    items = np.fmax(codes.to_numpy(), -1) if codes.null_count() else codes.to_numpy()
    return Column(items.astype(np.intp), distinct.to_list())


def _among(series: Any, known: list[str]) -> Column:
    """Read text of which only some values can be told apart. One stranger stands for the rest."""
    import polars as pl

    codes = series.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int64)
    items = codes.fill_null(len(known)).to_numpy()
    if series.has_nulls():
        items = np.where(series.is_null().to_numpy(), -1, items)
    return Column(items, [*known, max(known, default="") + "?"])


def _pandas_column(series: Any, as_numbers: bool) -> Column:
    if as_numbers and getattr(series.dtype, "kind", "O") in "iuf":
        return Column(series.to_numpy(np.float64, na_value=np.nan))
    if series.dtype == object:
        return _factorise(series.tolist())
    codes, distinct = series.factorize()
    return Column(codes, distinct.tolist())


def read_labels(y: Any, engine: Engine, *, as_numbers: bool) -> Column:
    """Read a series or sequence. Without `as_numbers`, numbers are coded as any other value is."""
    y = nw.to_native(y, pass_through=True)
    if nw.dependencies.is_pandas_series(y):  # narwhals takes long to type a column of objects
        return _pandas_column(y, as_numbers)
    series = nw.from_native(y, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _polars_column(series.to_polars(), as_numbers, engine)
    if as_numbers and isinstance(y, np.ndarray) and y.dtype.kind in "iuf":
        return Column(y.astype(np.float64))
    return _factorise(y.tolist() if hasattr(y, "tolist") else list(y))


def _lists_features(series: Any) -> bool:
    import polars as pl

    inner = dtype.inner if type(dtype := series.dtype) is pl.List else None
    return [field.name for field in getattr(inner, "fields", ())] == _ENTRY_FIELDS


def _read_entries(lists: list[Any], engine: Engine) -> Entries:
    import polars as pl

    parts = [
        pl.DataFrame({"item": series}).with_row_index("row").explode("item").unnest("item")
        for series in lists
    ]
    items = pl.concat(parts, how="vertical_relaxed").drop_nulls("name")
    if len(parts) > 1:
        items = items.sort("row", maintain_order=True)
    return Entries(
        items["row"].to_numpy().astype(np.intp),
        _polars_column(items["name"], False, engine),
        items["number"].cast(pl.Float64).to_numpy(),
        _polars_column(items["category"], False, engine),
    )


class Frame:
    """A caller's frame."""

    def __init__(self, X: Any) -> None:
        try:
            self._frame = nw.from_native(X, eager_only=True)
        except nw.exceptions.DuplicateError:
            raise RecordError("two columns of X have the same name") from None
        except TypeError:
            raise RecordError(
                f"X is a pandas, polars, pyarrow or narwhals frame, not {type(X).__name__}"
            ) from None
        self._is_wrapped = nw.dependencies.is_narwhals_dataframe(X)
        self._is_pandas = self._frame.implementation.is_pandas()
        self.height, self.width = self._frame.shape

    @functools.cached_property
    def _polars(self) -> dict[str, Any]:
        return self._frame.to_polars().to_dict()

    def entries(self, engine: Engine) -> Entries | None:
        """Return the items of the columns that list sparse features."""
        lists = [] if self._is_pandas else list(filter(_lists_features, self._polars.values()))
        return _read_entries(lists, engine) if lists else None

    def columns(
        self,
        engine: Engine,
        wanted: Callable[[list[Any]], list[Any]],
        is_nominal: Callable[[Any], bool],
        told_apart: Callable[[Any], list[str] | None],
    ) -> Iterator[tuple[Any, Column]]:
        """Yield those of the other columns that are wanted, with their names.

        `told_apart` gives the only strings that matter in a feature, if it is not all of them.
        """
        if self._is_pandas:
            native = self._frame.to_native()
            for name in wanted(native.columns.tolist()):
                yield name, _pandas_column(native[name], not is_nominal(name))
            return
        import polars as pl

        texts = {}
        for name in wanted([n for n, each in self._polars.items() if not _lists_features(each)]):
            dtype = (series := self._polars[name]).dtype
            is_long_text = self.height >= _SMALL_COLUMN and type(dtype) is pl.String
            if is_long_text and (known := told_apart(name)) is not None:
                yield name, _among(series, known)
            elif self.height >= _HASHED_ROWS and _is_text(dtype):
                texts[name] = series
            else:
                yield name, _polars_column(series, not is_nominal(name), engine)
        if texts:
            yield from _text_columns(texts, engine).items()

    def _returned(self, native: Any) -> Any:
        return nw.from_native(native, allow_series=True) if self._is_wrapped else native

    def with_table(self, columns: dict[Any, int], table: NDArray[Any]) -> Any:
        """Return these columns of `table` as this kind of frame. Only pandas keeps any name."""
        if self._is_pandas:
            native, chosen = self._frame.to_native(), table[:, [*columns.values()]]
            return self._returned(type(native)(chosen, native.index, [*columns], copy=False))
        named = {str(name): table[:, at] for name, at in columns.items()}
        return self._returned(nw.from_dict(named, backend=self._frame.implementation).to_native())

    def with_series(self, items: NDArray[Any], labels: list[Any] | None) -> Any:
        """Return numbers, or indexes into `labels` with -1 for none, as this kind's series."""
        backend = self._frame.implementation
        if self._is_pandas:
            if labels is not None:
                items = np.array([*labels, None], object)[items]
            series = backend.to_native_namespace().Series(
                items, index=self._frame.to_native().index
            )
            return self._returned(series.infer_objects())
        if labels is None:
            return self._returned(nw.new_series("", items, backend=backend).to_native())
        is_mixed = len(set(map(type, labels))) > 1
        choices = nw.new_series(
            "", [*(map(str, labels) if is_mixed else labels), None], backend=backend
        )
        return self._returned(choices[np.where(items < 0, len(labels), items)].to_native())
