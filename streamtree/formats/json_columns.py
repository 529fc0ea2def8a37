"""Parsed JSON objects as columns, at a cost in Python that follows the values they hold."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, compress, count, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.limits import MAX_NESTING
from streamtree.formats.cells import column_of, shown
from streamtree.formats.decoded import MAX_NAME_LENGTH, check_width

TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"
_TOO_LONG = f"a name is over the limit of {MAX_NAME_LENGTH:,} characters"
_NESTED = {dict, list}


class _Cells(NamedTuple):
    """The values of one field, none of them None, and the row of each."""

    rows: NDArray[Any]
    values: list[Any]

    def where(self, keep: list[bool]) -> _Cells:
        return _Cells(self.rows[keep], list(compress(self.values, keep)))


def frame_of(
    objects: list[dict[str, Any]], max_cells: float, reasons: dict[int, str]
) -> pl.DataFrame:
    """Return a row for each object, and add to `reasons` the rows that cannot be read."""
    columns = _Columns(len(objects), max_cells, reasons)
    columns.add(_Cells(np.arange(len(objects)), objects), "", 1)
    return columns.frame()


class _Columns:
    def __init__(self, height: int, max_cells: float, reasons: dict[int, str]) -> None:
        self._height = height
        self._max_cells = max_cells
        self._reasons = reasons
        self._keys_seen = 0
        self._fields: dict[str, tuple[_Cells, set[type]]] = {}

    def add(self, objects: _Cells, prefix: str, depth: int) -> None:
        for key, cells in self._by_key(objects):
            name, types = prefix + key, set(map(type, cells.values))
            if type(None) in types:
                types.remove(type(None))
                cells = cells.where([value is not None for value in cells.values])
            if depth > MAX_NESTING or len(name) > MAX_NAME_LENGTH:
                self._reject(cells.rows, TOO_DEEP if depth > MAX_NESTING else _TOO_LONG)
            elif types == {dict}:
                self.add(cells, name + ".", depth + 1)
            elif types & _NESTED:
                inner = cells.where([type(value) in _NESTED for value in cells.values])
                self.add(
                    _Cells(inner.rows, list(map(_members, inner.values))), name + ".", depth + 1
                )
                if types := types - _NESTED:
                    self._keep(name, cells.where([type(v) in types for v in cells.values]), types)
            else:
                self._keep(name, cells, types)

    def frame(self) -> pl.DataFrame:
        # From a dict, so that polars leaves an empty name as it is.
        return pl.DataFrame({name: self._column(name) for name in self._fields})

    def _by_key(self, objects: _Cells) -> Iterator[tuple[str, _Cells]]:
        """Group all the values by key, with one sort, so that the loops over them stay in C."""
        sizes = np.fromiter(map(len, objects.values), np.intp, len(objects.values))
        total, numbers = int(sizes.sum()), defaultdict[str, int](count().__next__)
        keys = chain.from_iterable(objects.values)
        codes = np.fromiter(map(numbers.__getitem__, keys), np.intp, total)
        self._keys_seen += len(numbers)
        check_width(self._height, self._keys_seen, self._max_cells)
        # numpy sorts short integers in linear time.
        order = codes.astype(np.min_scalar_type(len(numbers))).argsort(kind="stable")
        values = np.fromiter(chain.from_iterable(map(dict.values, objects.values)), object, total)
        rows = objects.rows.repeat(sizes)
        ends = np.bincount(codes).cumsum().tolist()
        for key, (start, end) in zip(numbers, pairwise([0, *ends]), strict=True):
            places = order[start:end]
            yield key, _Cells(rows[places], values[places].tolist())

    def _keep(self, name: str, cells: _Cells, types: set[type]) -> None:
        if name in self._fields:  # as {"a.b": 1} and {"a": {"b": 2}}
            others, other_types = self._fields[name]
            self._reject(
                np.intersect1d(cells.rows, others.rows), f"two fields are named {shown(name)}"
            )
            rows, firsts = np.unique(np.append(cells.rows, others.rows), return_index=True)
            values = cells.values + others.values
            cells, types = _Cells(rows, [values[at] for at in firsts]), types | other_types
        self._fields[name] = cells, types

    def _reject(self, rows: NDArray[Any], reason: str) -> None:
        for row in rows.tolist():
            # The order of the keys varies with the batch; the reason given must not.
            self._reasons[row] = min(reason, self._reasons.get(row, reason))

    def _column(self, name: str) -> pl.Series:
        (rows, values), types = self._fields[name]
        if len(rows) == self._height:
            return column_of(name, values, types)
        places = np.full(self._height, len(rows), np.uint32)
        places[rows] = np.arange(len(rows))
        return column_of(name, [*values, None], types)[pl.Series(places)]


def _members(value: dict[str, Any] | list[Any]) -> dict[str, Any]:
    if isinstance(value, list):
        return dict(zip(map(str, range(len(value))), value, strict=True))
    return value
