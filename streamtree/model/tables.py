"""Rows of records as arrays, whichever frame or model they came from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.model.values import Name, is_missing

if TYPE_CHECKING:
    from numpy.typing import NDArray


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
