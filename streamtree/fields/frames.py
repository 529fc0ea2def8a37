"""Frames of features: a column for each usual feature, and lists of the sparse ones."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from streamtree.formats.decoded import entries_of, listed_by_row

SPARSE_FEATURES = pl.List(
    pl.Struct({"name": pl.String, "number": pl.Float64, "category": pl.String})
)

type Reading = dict[str, float | str]  # features by name


def entries(readings: Sequence[Reading], rows: Any) -> pl.DataFrame:
    """Return the row, name, number and category of each feature. Reading i is of `rows[i]`."""
    values = list(chain.from_iterable(map(dict.values, readings)))
    columns = {
        "row": pl.Series(np.repeat(rows, list(map(len, readings))), dtype=pl.UInt32),
        "name": pl.Series(list(chain.from_iterable(readings)), dtype=pl.String),
        "number": pl.Series([None if type(v) is str else v for v in values], dtype=pl.Float64),
        "category": pl.Series([v if type(v) is str else None for v in values], dtype=pl.String),
    }
    return pl.DataFrame(columns)


def sparse_features(height: int, table: pl.DataFrame) -> pl.Series:
    """Turn a table of `entries` into a column of `SPARSE_FEATURES`."""
    return listed_by_row(height, table["row"], table.drop("row").to_struct())


def feature_dicts(features: pl.DataFrame, height: int) -> list[dict[str, Any]]:
    """Return each row's features without the missing ones, as `learn_one` takes them."""
    columns = features.to_dict()
    sparse = [columns.pop(name) for name in list(columns) if columns[name].dtype == SPARSE_FEATURES]
    rows: Iterable[Any] = zip(*(column.to_list() for column in columns.values()), strict=True)
    if not columns:
        records: list[dict[str, Any]] = [{} for _ in range(height)]
    elif any(column.has_nulls() for column in columns.values()):
        records = [
            {name: x for name, x in zip(columns, row, strict=True) if x is not None} for row in rows
        ]
    else:
        records = [dict(zip(columns, row, strict=True)) for row in rows]
    for column in sparse:
        owners, table = entries_of(column.alias(""))
        for row, name, number, category in zip(owners.to_list(), *_lists(table), strict=True):
            records[row][name] = category if number is None else number
    return records


def _lists(table: pl.DataFrame) -> list[list[Any]]:
    return [column.to_list() for column in table.get_columns()]
