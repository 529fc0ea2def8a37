"""Rows of records as arrays, whichever frame or model they came from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.model.values import Name, is_missing

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Entries are quicker than a column that fewer than one row in so many has.
_RARE_ONE_IN = 16


@dataclass(frozen=True, slots=True)
class Column:
    """Floats with NaN for missing; or codes into `distinct`, with -1 for missing."""

    items: NDArray[Any]
    distinct: list[Any] | None = None

    def cell(self, row: int) -> Any:
        item = self.items.item(row)
        return item if self.distinct is None else self.distinct[item] if item >= 0 else None

    def cut(self, start: int, stop: int) -> Column:
        items = self.items[start:stop]
        if self.distinct is None or len(self.distinct) <= len(items):
            return Column(items, self.distinct)
        used, codes = np.unique(np.append(items, -1), return_inverse=True)
        return Column(codes[:-1] - 1, list(map(self.distinct.__getitem__, used[1:].tolist())))

    def has_value(self) -> NDArray[Any]:
        if self.distinct is None:
            return ~np.isnan(self.items)
        return np.array([not is_missing(value) for value in self.distinct] + [False])[self.items]


@dataclass(frozen=True, slots=True)
class Entries:
    """Values of sparse features, in order of row. Each is a number or a category."""

    rows: NDArray[Any]
    names: Column
    numbers: NDArray[Any]
    categories: Column

    def places(self, start: int, stop: int) -> list[int]:
        return np.searchsorted(self.rows, [start, stop]).tolist()

    def cut(self, start: int, stop: int) -> Entries:
        first, last = self.places(start, stop)
        names, categories = self.names.cut(first, last), self.categories.cut(first, last)
        return Entries(self.rows[first:last] - start, names, self.numbers[first:last], categories)


def without_rare_columns(
    named: Iterable[tuple[Name, Column]],
) -> tuple[dict[Name, Column], Entries | None]:
    """Turn columns of numbers that few rows have into entries, which cost only what they hold."""
    columns, present, numbers = {}, {}, []
    for name, column in named:
        rows = None if column.distinct is not None else column.has_value().nonzero()[0]
        if rows is None or len(rows) * _RARE_ONE_IN >= len(column.items):
            columns[name] = column
        else:
            present[name] = rows
            numbers.append(column.items[rows])
    if not present:
        return columns, None
    owners = np.concatenate([*present.values()])
    order, codes = np.argsort(owners, kind="stable"), np.arange(len(present))
    names = Column(codes.repeat(list(map(len, present.values())))[order], [*present])
    no_categories = Column(np.full(len(owners), -1), [])
    return columns, Entries(owners[order], names, np.concatenate(numbers)[order], no_categories)


@dataclass(frozen=True, slots=True)
class Table:
    columns: dict[Name, Column]
    entries: Entries | None
    labels: Column
    weights: NDArray[Any]  # 0 for rows not to learn

    def cut(self, start: int, stop: int) -> Table:
        if stop - start == len(self.weights):
            return self
        return Table(
            {name: column.cut(start, stop) for name, column in self.columns.items()},
            self.entries and self.entries.cut(start, stop),
            self.labels.cut(start, stop),
            self.weights[start:stop],
        )

    def record(self, row: int) -> dict[Name, Any]:
        record = {name: column.cell(row) for name, column in self.columns.items()}
        if entries := self.entries:
            for at in range(*entries.places(row, row + 1)):
                value = entries.categories.cell(at)
                if not is_missing(value := entries.numbers.item(at) if value is None else value):
                    record[entries.names.cell(at)] = value
        return record
