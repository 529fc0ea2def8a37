"""Exact mode: keeping a column's values at a node in order, so that a review need not sort them.

Near rivals have their node scored again every few records. A ledger holds the weight of each pair
of a value and a class, which is all that scoring reads. It is a cache: no answer depends on it.

    | cells in order of value | NaN | room to merge into | changes, as they came |
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import clear, most, move, resized, select
from streamtree.engine.tree.criteria import is_regression
from streamtree.engine.tree.layout import NONE, Ledger, Node, Tree
from streamtree.engine.tree.records import column_value

# Records in a node from which keeping a ledger costs less than sorting at each review.
LEAST_SIZE = 256
# A rival is near if it trails by this many times the root of the node's cost, as chance can.
NEAR = 4.0
# A ledger is closed if it goes unread while one in this many of the node's records change.
IDLE_ONE_IN = 2
# A tree's ledgers have at most as many cells as it has values, or this many if that is more.
FREE_CELLS = 2**20


@inlined
def find_ledger(tree: Tree, node: Node, column: int) -> int:
    """Return the number of a node's ledger of a column, or 0."""
    number = node.search.ledger
    while number and tree.ledgers[number].column != column:
        number = tree.ledgers[number].next
    return number


@inlined
def ledger_bar(tree: Tree, node: Node, cost: float) -> float:
    """Return the most that a column may cost to get a ledger, if the node's test costs `cost`."""
    store = tree.store
    has_room = tree.ledger_cells + node.size < most(FREE_CELLS, tree.now.held * tree.n_choices)
    is_counted = not is_regression(store)  # running sums of targets would lose digits
    deserves = store.tolerance == 0 and node.size >= LEAST_SIZE and is_counted and has_room
    return cost + NEAR * math.sqrt(node.cost * store.unit) if deserves else -math.inf


@kernel
def _resize(tree: Tree, ledger: Ledger, length: int) -> None:
    tree.ledger_cells += length - ledger.values.length
    ledger.values = resized(ledger.values, length)
    ledger.labels = resized(ledger.labels, length)
    ledger.weights = resized(ledger.weights, length)


@kernel
def _seal(tree: Tree, ledger: Ledger, count: int) -> None:
    """End the ordered cells at `count`, and leave room for changes."""
    room = 32 + int(4 * math.sqrt(count))
    needed = count + 2 * room + 1
    if not needed <= ledger.values.length <= 2 * needed:
        _resize(tree, ledger, needed + count // 8)
    ledger.count, ledger.values[count], ledger.has_gaps = count, math.nan, False
    ledger.changes_from = ledger.changes_to = count + room + 1


@kernel
def open_ledger(tree: Tree, node: Node, column: int) -> None:
    """Start a ledger from `work.entries`, which must cover all the node's rows."""
    if not tree.free_ledger:
        tree.free_ledger = most(tree.ledgers.length, 1)
        tree.ledgers = resized(tree.ledgers, tree.free_ledger + 1)
        clear(tree.ledgers[0])
        clear(tree.ledgers[tree.free_ledger])
    work, entries, ledger = tree.work, tree.work.entries, tree.ledgers[tree.free_ledger]
    node.search.ledger, ledger.next, tree.free_ledger = (
        tree.free_ledger,
        node.search.ledger,
        ledger.next,
    )
    ledger.column, ledger.patience = column, node.size // IDLE_ONE_IN
    _resize(tree, ledger, entries.count + 1)
    cell_of, count, value_start = work.sweep.left_totals, 0, 0
    for label in range(work.sample.n_classes):
        cell_of[label] = NONE
    for at in range(entries.count):
        entry, value = entries.order[at], entries.values[at]
        label = entries.labels[entry]
        if cell_of[label] < value_start:
            ledger.values[count], ledger.labels[count] = value, work.sample.classes[label]
            ledger.weights[count], cell_of[label] = 0, count
            count += 1
        ledger.weights[cell_of[label]] += entries.weights[entry]
        value_start = select(value != entries.values[at + 1], count, value_start)
    _seal(tree, ledger, count)


@kernel
def _close(tree: Tree, number: int) -> int:
    """Free a ledger, and return the one after it."""
    ledger = tree.ledgers[number]
    _resize(tree, ledger, 0)
    following, ledger.next, tree.free_ledger = ledger.next, tree.free_ledger, number
    return following


@inlined
def close_ledgers(tree: Tree, node: Node) -> None:
    while node.search.ledger:
        node.search.ledger = _close(tree, node.search.ledger)


@kernel
def close_all_ledgers(tree: Tree) -> None:
    """Free every ledger, whatever state it is in. No node may refer to one afterwards."""
    tree.free_ledger = 0
    for number in range(1, tree.ledgers.length):
        _close(tree, number)
    tree.ledger_cells = 0


@inlined
def _first_at_least(ledger: Ledger, start: int, stop: int, value: float) -> int:
    count = stop - start
    while count > 0:
        half = count // 2
        start += select(ledger.values[start + half] < value, count - half, 0)
        count = half
    return start


@inlined
def _move_cells(ledger: Ledger, to: int, start: int, count: int) -> None:
    move(ledger.values, to, start, count)
    move(ledger.labels, to, start, count)
    move(ledger.weights, to, start, count)


@inlined
def _set_cell(ledger: Ledger, at: int, value: float, label: int, weight: int) -> None:
    ledger.values[at], ledger.labels[at], ledger.weights[at] = value, label, weight


@inlined
def _add_to_cell(ledger: Ledger, at: int, stop: int, value: float, label: int, weight: int) -> bool:
    while at < stop and ledger.values[at] == value:
        if ledger.labels[at] == label:
            ledger.weights[at] += weight
            ledger.has_gaps |= ledger.weights[at] == 0
            return True
        at += 1
    return False


@inlined
def _apply_changes(ledger: Ledger) -> int:
    """Add each change to its cell. Leave the new cells in their place, in order, and count them."""
    first = stop = ledger.changes_from
    for change in range(first, ledger.changes_to):
        value, label, weight = ledger.values[change], ledger.labels[change], ledger.weights[change]
        at = _first_at_least(ledger, 0, ledger.count, value)
        if not _add_to_cell(ledger, at, ledger.count, value, label, weight):
            at = _first_at_least(ledger, first, stop, value)
            if not _add_to_cell(ledger, at, stop, value, label, weight):
                _move_cells(ledger, at + 1, at, stop - at)
                _set_cell(ledger, at, value, label, weight)
                stop += 1
    return stop - first


@kernel
def consolidate(tree: Tree, ledger: Ledger) -> None:
    """Merge the changes in, and drop the empty cells."""
    values, labels, weights = ledger.values, ledger.labels, ledger.weights
    n_new, stop = _apply_changes(ledger), ledger.count
    count = stop + n_new
    for shift in range(n_new - 1, -1, -1):
        new = ledger.changes_from + shift
        place = _first_at_least(ledger, 0, stop, values[new])
        _move_cells(ledger, place + shift + 1, place, stop - place)
        _set_cell(ledger, place + shift, values[new], labels[new], weights[new])
        stop = place
    if ledger.has_gaps:
        cells, count = count, 0
        for at in range(cells):
            _set_cell(ledger, count, values[at], labels[at], weights[at])
            count += weights[at] > 0
    _seal(tree, ledger, count)


@inlined
def _enter(tree: Tree, ledger: Ledger, value: float, label: int, weight: int) -> None:
    _set_cell(ledger, ledger.changes_to, value, label, weight)
    ledger.changes_to += 1
    if ledger.changes_to - ledger.changes_from == ledger.changes_from - ledger.count - 1:
        consolidate(tree, ledger)


@kernel
def post_row(tree: Tree, node: Node, row: int, weight: int) -> None:
    """Enter a signed weight of a row in a node's ledgers, and close those long unread."""
    store, number, before = tree.store, node.search.ledger, 0
    while number:
        ledger = tree.ledgers[number]
        ledger.patience -= 1
        if ledger.patience > 0:
            value = column_value(store.records, row, ledger.column)
            if value == value:
                _enter(tree, ledger, value, store.labels[row], weight)
            before, number = number, ledger.next
        elif before:
            number = tree.ledgers[before].next = _close(tree, number)
        else:
            number = node.search.ledger = _close(tree, number)
