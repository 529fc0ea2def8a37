"""Listing each row's unusual values of the columns that nearly always have one value, such as 0.

Scoring such columns then takes time for those values alone. The lists are a cache: no answer
depends on them.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import bits_of, least, likely, most, resized
from streamtree.engine.scoring.picking import is_wanted
from streamtree.engine.scoring.threads import cost_threads, find_thread, score_thread, thread_items
from streamtree.engine.tree.layout import LEAF, NONE, Store, Tree
from streamtree.engine.tree.records import column_value, differs, reserve_items, sparse_choice

# A column is listed if at most one value in this many is unusual, among the newest rows.
ONE_IN, VOTING_ROWS = 8, 256
# Fewer columns than this are scored as fast without lists.
LEAST_COLUMNS = 8
# Passing over this many items of a list takes as long as scoring one value from the table.
ITEMS_PER_VALUE = 3


@kernel
def _vote(store: Store) -> None:
    """Choose the columns to list, and their usual values, by Boyer and Moore's majority vote."""
    first, records, count = most(store.end - VOTING_ROWS, 0), store.records, 0
    for number in range(sparse_choice(store)):
        column, usual, lead, unusual = store.columns[number], math.nan, 0, 0
        for row in range(first, store.end):
            usual = usual if lead else column_value(records, row, number)
            lead += -1 if differs(column_value(records, row, number), usual) else 1
        for row in range(first, store.end):
            unusual += differs(column_value(records, row, number), usual)
        is_listed = unusual * ONE_IN <= store.end - first
        if is_listed and (not column.is_listed or differs(usual, column.usual)):
            store.unusual.n_rows = 0
        column.is_listed, column.usual = is_listed, usual
        count += is_listed
    store.unusual.in_use, store.unusual.next_vote = count >= LEAST_COLUMNS, 2 * store.end + 16


@inlined
def drop_lists(store: Store) -> None:
    store.unusual.in_use, store.unusual.n_rows, store.unusual.next_vote = False, 0, 0


@kernel
def _list_rows(store: Store) -> None:
    lists, n_columns = store.unusual.lists, sparse_choice(store)
    if lists.starts.length <= store.end:
        lists.starts = resized(lists.starts, store.weights.length + 1)
    lists.starts[0] = 0
    for row in range(store.unusual.n_rows, store.end):
        count = lists.starts[row]
        reserve_items(lists, count + n_columns)
        for number in range(n_columns):
            value, column = column_value(store.records, row, number), store.columns[number]
            if likely(bits_of(value) == bits_of(column.usual)):
                continue
            if column.is_listed and differs(value, column.usual):
                lists.keys[count], lists.values[count] = number, value
                count += 1
        lists.starts[row + 1] = count
    store.unusual.n_rows = store.end


@inlined
def update_lists(store: Store) -> None:
    """Bring the lists up to the store's last row."""
    if store.end >= store.unusual.next_vote:
        _vote(store)
    if store.unusual.in_use:
        _list_rows(store)


@inlined
def _is_listed(store: Store, choice: int) -> bool:
    return choice != sparse_choice(store) and store.columns[choice].is_listed


@inlined
def lists_pay(store: Store, choices: Span[i32]) -> bool:
    """Return whether enough of the choices are listed to repay a pass over the lists."""
    if not store.unusual.in_use or store.unusual.n_rows < store.end:
        return False
    count = 0
    for at in range(choices.length):
        count += _is_listed(store, choices[at])
    return count * ITEMS_PER_VALUE * store.end > store.unusual.lists.starts[store.end]


@kernel
def score_listed(tree: Tree, choices: Span[i32]) -> None:
    """Score those of the choices that are listed."""
    store, work = tree.store, tree.work
    thread_items(tree, store.unusual.lists, sparse_choice(store))
    cost_threads(tree)
    for at in range(choices.length):
        choice, test = choices[at], work.tests[choices[at]]
        if not _is_listed(store, choice):
            continue
        test.kind, test.cost, number = LEAF, work.sample.cost, find_thread(work.listed, choice)
        if number != NONE:
            thread, column = work.listed.threads[number], store.columns[choice]
            test.cost = least(thread.cost, test.cost)
            if thread.mixed or store.multiway or is_wanted(work, choice):
                score_thread(tree, thread, choice, column.feature, column.usual)
