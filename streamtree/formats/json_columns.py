"""Parsed JSON objects as columns, at a cost that follows the values they hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched, chain, compress, count, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.limits import MAX_NESTING
from streamtree.formats.cells import column_of, shown
from streamtree.formats.decoded import (
    MAX_NAME_LENGTH,
    SPARSE,
    Cells,
    TooWide,
    cells_for_a_column,
    sparse_column,
    spread,
)

TOO_DEEP = f"the record is nested deeper than the limit of {MAX_NESTING} levels"
TOO_LONG = f"a name is over the limit of {MAX_NAME_LENGTH:,} characters"
_NESTED = {dict, list}
_NOT_CELLS = {*_NESTED, type(None)}
# A rare field's name is stored with each of its cells, and this many characters weigh as a cell.
_CHARACTERS_A_CELL = 16
# Dotted names can far outweigh their JSON, so only this many are made before they are charged.
_CELLS_AT_ONCE = 1_000

type _Cell = tuple[int, str, Any]  # a row, a name and a value


def named_twice(name: str) -> str:
    return f"two fields are named {shown(name)}"


class _Values(NamedTuple):
    """The values of one field, none of them None, and the row of each."""

    rows: NDArray[Any]
    values: list[Any]

    def where(self, keep: list[bool]) -> _Values:
        return _Values(self.rows[keep], list(compress(self.values, keep)))


class _Rare(NamedTuple):
    """The cells of rare fields."""

    rows: list[int]
    names: list[str]
    values: list[Any]


def frame_of(
    objects: list[dict[str, Any]],
    max_cells: float,
    reasons: dict[int, str],
    beside: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return a row for each object, and add to `reasons` the rows that cannot be read.

    Rare fields are listed under `SPARSE`. `beside` has the batch's other rows, if there are any.
    """
    batch_height = len(objects) + (0 if beside is None else beside.height)
    columns = _Columns(len(objects), batch_height, max_cells, reasons)
    columns.add(_Values(np.arange(len(objects)), objects), "", 1)
    return columns.frame(() if beside is None else beside.columns)


class _Columns:
    def __init__(
        self, height: int, batch_height: int, max_cells: float, reasons: dict[int, str]
    ) -> None:
        self._height, self._batch_height = height, batch_height
        self._room = max_cells
        self._reasons = reasons
        self._fields: dict[str, tuple[_Values, set[type]]] = {}
        self._rare = _Rare([], [], [])

    def add(self, objects: _Values, prefix: str, depth: int) -> None:
        for key, own in self._common_keys(objects, prefix, depth):
            name, types = prefix + key, set(map(type, own.values))
            if type(None) in types:
                types.remove(type(None))
                own = own.where([value is not None for value in own.values])
            if reason := _past_limit(name, depth):
                self._reject(own.rows.tolist(), reason)
            elif types == {dict}:
                self.add(own, name + ".", depth + 1)
            elif types & _NESTED:
                inner = own.where([type(value) in _NESTED for value in own.values])
                members = _Values(inner.rows, list(map(members_of, inner.values)))
                self.add(members, name + ".", depth + 1)
                if types := types - _NESTED:
                    self._keep(name, own.where([type(v) in types for v in own.values]), types)
            else:
                self._keep(name, own, types)

    def frame(self, wanted: Collection[str]) -> pl.DataFrame:
        rare = self._rare_cells({*wanted, *self._fields}) if self._rare.rows else None
        # From a dict, so that polars leaves an empty name as it is.
        columns = {name: self._column(name) for name in self._fields}
        if rare is not None and len(rare.rows):
            columns[SPARSE] = sparse_column(self._height, rare)
        return pl.DataFrame(columns)

    def _common_keys(
        self, objects: _Values, prefix: str, depth: int
    ) -> Iterator[tuple[str, _Values]]:
        """Group the values by key, with one sort, so that the loops over them stay in C.

        The values of rare keys are set aside.
        """
        sizes = np.fromiter(map(len, objects.values), np.intp, len(objects.values))
        total, numbers = int(sizes.sum()), defaultdict[str, int](count().__next__)
        all_keys = chain.from_iterable(objects.values)
        codes = np.fromiter(map(numbers.__getitem__, all_keys), np.intp, total)
        values = np.fromiter(chain.from_iterable(map(dict.values, objects.values)), object, total)
        rows, keys, counts = objects.rows.repeat(sizes), list(numbers), np.bincount(codes)
        is_common = counts >= cells_for_a_column(self._batch_height, len(keys) + len(self._fields))
        if SPARSE in numbers:
            is_common[numbers[SPARSE]] = False
        if not is_common.all():
            rare = ~is_common[codes]
            names = np.array([prefix + key for key in keys], object)[codes[rare]]
            self._add_rare(_Rare(rows[rare].tolist(), names.tolist(), values[rare].tolist()), depth)
            rows, codes, values = rows[~rare], codes[~rare], values[~rare]
        # numpy sorts short integers in linear time.
        order = codes.astype(np.min_scalar_type(len(keys))).argsort(kind="stable")
        bounds = pairwise([0, *counts[is_common].cumsum().tolist()])
        for key, (start, end) in zip(compress(keys, is_common), bounds, strict=True):
            places = order[start:end]
            yield key, _Values(rows[places], values[places].tolist())

    def _add_rare(self, cells: _Rare, depth: int) -> None:
        parts: Iterable[Iterable[Sequence[Any]]] = [cells]
        are_flat = _NOT_CELLS.isdisjoint(map(type, cells.values))
        if not are_flat or _past_limit(max(cells.names, key=len), depth):
            flat = batched(
                self._flat(zip(*cells, strict=True), depth), _CELLS_AT_ONCE, strict=False
            )
            parts = (zip(*some, strict=True) for some in flat)
        for rows, names, values in parts:
            self._spend(len(rows) + sum(map(len, names)) // _CHARACTERS_A_CELL)
            self._rare.rows.extend(rows)
            self._rare.names.extend(names)
            self._rare.values.extend(values)

    def _flat(self, cells: Iterable[_Cell], depth: int) -> Iterator[_Cell]:
        for row, name, value in cells:
            if value is None:
                continue
            if reason := _past_limit(name, depth):
                self._reject([row], reason)
            elif type(value) in _NESTED:
                inner = ((row, f"{name}.{key}", x) for key, x in members_of(value).items())
                yield from self._flat(inner, depth + 1)
            else:
                yield row, name, value

    def _rare_cells(self, common: set[str]) -> Cells:
        distinct = set(self._rare.names)
        # Only a dotted name can be given twice, as {"a.b": 1} and {"a": {"b": 2}}.
        may_clash = not distinct.isdisjoint(common) or "." in "".join(distinct)
        rows, names, values = self._without_clashes(common) if may_clash else self._rare
        return Cells(
            pl.Series(rows, dtype=pl.UInt32),
            pl.Series(names, dtype=pl.String),
            column_of("", values, set(map(type, values))),
        )

    def _without_clashes(self, common: set[str]) -> _Rare:
        """Return the rare cells, after moving those whose name has a column to that column."""
        by_place: dict[tuple[int, str], Any] = {}
        strays: dict[str, dict[int, Any]] = defaultdict(dict)
        for row, name, value in zip(*self._rare, strict=True):
            holder, key = (strays[name], row) if name in common else (by_place, (row, name))
            if key in holder:
                self._reject([row], named_twice(name))
            holder[key] = value  # type: ignore[index]
        for name, by_row in strays.items():
            rows = sorted(by_row)
            values = [by_row[row] for row in rows]
            self._keep(name, _Values(np.array(rows), values), set(map(type, values)))
        rows, names = [row for row, _ in by_place], [name for _, name in by_place]
        return _Rare(rows, names, list(by_place.values()))

    def _keep(self, name: str, own: _Values, types: set[type]) -> None:
        if name in self._fields:
            others, other_types = self._fields[name]
            self._reject(np.intersect1d(own.rows, others.rows).tolist(), named_twice(name))
            rows, firsts = np.unique(np.append(own.rows, others.rows), return_index=True)
            values = own.values + others.values
            own, types = _Values(rows, [values[at] for at in firsts]), types | other_types
        else:
            self._spend(self._batch_height)
        self._fields[name] = own, types

    def _spend(self, cells: int) -> None:
        self._room -= cells
        if self._room < 0 and self._batch_height > 1:
            raise TooWide

    def _reject(self, rows: list[int], reason: str) -> None:
        for row in rows:
            # The order of the keys varies with the batch; the reason given must not.
            self._reasons[row] = min(reason, self._reasons.get(row, reason))

    def _column(self, name: str) -> pl.Series:
        (rows, values), types = self._fields[name]
        cells = column_of("", values, types)
        return cells if len(rows) == self._height else spread(self._height, rows, cells)


def _past_limit(name: str, depth: int) -> str | None:
    return TOO_DEEP if depth > MAX_NESTING else TOO_LONG if len(name) > MAX_NAME_LENGTH else None


def members_of(value: Any) -> dict[str, Any]:
    """Return an object as it is, and a list's items under their positions."""
    if isinstance(value, dict):
        return value
    return dict(zip(map(str, range(len(value))), value, strict=True))
