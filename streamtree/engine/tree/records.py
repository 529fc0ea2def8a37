"""Reading and writing records, whose values lie in a table or, for rare features, in lists."""

import ctypes
import math
import sys

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64, i32
from streamtree.engine.jit.primitives import (
    least,
    likely,
    most,
    prefetch,
    resized,
    row_of,
    select,
    with_width,
)
from streamtree.engine.tree.layout import NONE, Feature, Link, Node, Store
from streamtree.engine.tree.parts import Lists, Records

LARGEST = sys.float_info.max
ITEM_BYTES = 4 + 8
# A row's start among the items, its weight, its label and its target.
_ROW_BYTES = 8 + 8 + 2 + 8
_LINK_BYTES = ctypes.sizeof(Link)


@inlined
def row_bytes(n_columns: int, n_trees: int) -> int:
    """Return what a held record counts against the memory budget, without its sparse values."""
    return 8 * n_columns + _LINK_BYTES * n_trees + _ROW_BYTES


@inlined
def sparse_choice(store: Store) -> int:
    """Return the choice that stands for all sparse features. It is the number of columns."""
    return store.records.table.width


@inlined
def choice_of(store: Store, feature: int) -> int:
    column = store.features[feature].column
    return sparse_choice(store) if column == NONE else column


@inlined
def feature_in(store: Store, column: int) -> Feature:
    return store.features[store.columns[column].feature]


@inlined
def column_value(records: Records, row: int, column: int) -> float:
    return records.table[row, column]


@inlined
def column_values(records: Records, row: int) -> Span[f64]:
    return row_of(records.table, row)


@inlined
def fetch_columns(records: Records, row: int, columns: Span[i32], step: int) -> None:
    """Start bringing every `step`-th of some columns of a row, and the last, into the cache."""
    start = row * records.table.width
    for place in range(0, columns.length - 1, step):
        prefetch(records.table, start + columns[place])
    prefetch(records.table, start + columns[columns.length - 1])


@inlined
def count_items(records: Records, row: int) -> int:
    return records.sparse.starts[row + 1] - records.sparse.starts[row]


@inlined
def _sparse_value(lists: Lists, row: int, feature: int) -> float:
    at, stop = lists.starts[row], lists.starts[row + 1]
    count = stop - at
    while count > 0:
        half = count >> 1
        at += select(lists.keys[at + half] < feature, count - half, 0)
        count = half
    return lists.values[at] if at < stop and lists.keys[at] == feature else math.nan


@inlined
def value_of(records: Records, row: int, choice: int, feature: int) -> float:
    if likely(choice < records.table.width):
        return records.table[row, choice]
    return _sparse_value(records.sparse, row, feature)


@inlined
def tested_value(records: Records, row: int, node: Node) -> float:
    return value_of(records, row, node.choice, node.feature)


@inlined
def differs(first: float, second: float) -> bool:
    return first != second and (first == first or second == second)


@inlined
def rows_agree(records: Records, row: int, others: Records, other: int) -> bool:
    count = count_items(records, row)
    if count != count_items(others, other):
        return False
    for column in range(records.table.width):
        if differs(records.table[row, column], others.table[other, column]):
            return False
    mine, theirs = records.sparse, others.sparse
    shift = theirs.starts[other] - mine.starts[row]
    for at in range(mine.starts[row], mine.starts[row + 1]):
        if mine.keys[at] != theirs.keys[at + shift] or mine.values[at] != theirs.values[at + shift]:
            return False
    return True


@kernel
def _grow_items(lists: Lists, count: int) -> None:
    lists.values = resized(lists.values, count + count // 8 + 8)
    lists.keys = resized(lists.keys, lists.values.length)


@inlined
def reserve_items(lists: Lists, count: int) -> None:
    if not likely(count <= lists.keys.length):
        _grow_items(lists, count)


@kernel
def size_record(record: Records, n_columns: int) -> None:
    """Make `record` one empty row."""
    record.table = with_width(resized(record.table, n_columns), n_columns)
    record.sparse.starts = resized(record.sparse.starts, 2)
    record.sparse.starts[0] = 0
    start_row(record, 0)


@inlined
def start_row(records: Records, row: int) -> None:
    """Make the last row one that has no values."""
    for column in range(records.table.width):
        records.table[row, column] = math.nan
    records.sparse.starts[row + 1] = records.sparse.starts[row]


@inlined
def put_value(records: Records, row: int, column: int, feature: int, value: float) -> None:
    """Give the last row a value, or NaN. `finish_row` must follow the last."""
    # Infinities become the largest floats, so that thresholds are finite.
    value = most(-LARGEST, least(LARGEST, value))
    if likely(column != NONE):
        records.table[row, column] = value
    elif value == value:
        lists = records.sparse
        at = lists.starts[row + 1]
        reserve_items(lists, at + 1)
        lists.keys[at], lists.values[at], lists.starts[row + 1] = feature, value, at + 1


@kernel
def sort_items(lists: Lists, start: int, stop: int) -> int:
    """Shell sort, which is insertion sort for most records. Return where the items then stop."""
    keys, values, gap = lists.keys, lists.values, stop - start
    while gap > 1:
        gap = gap // 3 + 1 if gap > 32 else 1
        for at in range(start + gap, stop):
            key, value, to = keys[at], values[at], at
            while to >= start + gap and keys[to - gap] > key:
                keys[to], values[to] = keys[to - gap], values[to - gap]
                to -= gap
            keys[to], values[to] = key, value
    kept = start
    for at in range(start + 1, stop):  # a frame may give a feature twice
        kept += keys[at] != keys[kept]
        keys[kept], values[kept] = keys[at], values[at]
    return kept + 1


@inlined
def stranger_key(name_hash: int, nominal: bool) -> int:
    """Return what stands for a feature that has no slot, in a record that is only predicted."""
    return ~(2 * name_hash + nominal)


@inlined
def finish_row(records: Records, row: int) -> None:
    if count_items(records, row) > 1:
        starts = records.sparse.starts
        starts[row + 1] = sort_items(records.sparse, starts[row], starts[row + 1])


@inlined
def copy_row(records: Records, row: int, source: Records, source_row: int) -> None:
    """Make the last row a copy of one with the same columns, which may lie later in `records`."""
    mine, theirs = records.sparse, source.sparse
    start, first, count = (
        mine.starts[row],
        theirs.starts[source_row],
        count_items(source, source_row),
    )
    reserve_items(mine, start + count)
    for column in range(records.table.width):
        records.table[row, column] = source.table[source_row, column]
    for at in range(count):
        mine.keys[start + at] = theirs.keys[first + at]
        mine.values[start + at] = theirs.values[first + at]
    mine.starts[row + 1] = start + count


@kernel
def rearrange_row(store: Store, records: Records, row: int, columns: Span[i32]) -> None:
    """Write a stored row as the last of `records`, with each feature in its new column or none."""
    source, lists = store.records, store.records.sparse
    start_row(records, row)
    for column in range(source.table.width):
        feature = store.columns[column].feature
        put_value(records, row, columns[feature], feature, source.table[row, column])
    for at in range(lists.starts[row], lists.starts[row + 1]):
        put_value(records, row, columns[lists.keys[at]], lists.keys[at], lists.values[at])
    finish_row(records, row)
