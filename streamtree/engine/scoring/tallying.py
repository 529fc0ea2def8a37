"""Scoring nominal features from tables of weight by value and class."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32, i64
from streamtree.engine.jit.primitives import least, most, part, resized, select
from streamtree.engine.scoring.picking import is_wanted, score_entries
from streamtree.engine.scoring.sampling import reserve_cells, sampled_record
from streamtree.engine.tree.criteria import is_entropy
from streamtree.engine.tree.layout import LEAF, Tree
from streamtree.engine.tree.records import feature_in

# Cells are found for this many values, and only then counted. In one loop, each count would wait
# for the address of the last, which takes four times as long.
_VALUES_AT_ONCE = 1024


@inlined
def _tally_rows(tree: Tree, columns: Span[i32], first: int, stop: int) -> None:
    work, width, count = tree.work, columns.length, 0
    cells, totals, starts, n_classes = (
        work.tally.cells,
        work.tally.totals,
        work.tally.starts,
        work.sample.n_classes,
    )
    for entry in range(first, stop):
        record, label = sampled_record(tree, entry, columns, 8), work.sample.labels[entry]
        for at in range(width):
            cells[count + at] = (
                starts[at] + int(most(record[columns[at]], -1.0)) * n_classes + label
            )
        count += width
    squares = not is_entropy(tree.store)
    if work.sample.weight == work.sample.size and not squares:
        for at in range(count):
            totals[cells[at]] += 1
        return
    for entry in range(first, stop):
        for at in range((entry - first) * width, (entry - first + 1) * width):
            totals[cells[at]] += work.sample.weights[entry]
            if squares:
                work.tally.sums[cells[at]] += work.sample.amounts[entry]


@kernel
def _tally(tree: Tree, columns: Span[i32]) -> None:
    """Fill each feature's table: a row of classes for missing values, then one for each code."""
    work, n_cells = tree.work, 0
    for at in range(columns.length):
        work.tally.starts[at] = n_cells + work.sample.n_classes
        n_cells += (feature_in(tree.store, columns[at]).n_codes + 1) * work.sample.n_classes
    reserve_cells(work, n_cells)
    for cell in range(n_cells):
        work.tally.totals[cell] = 0
    for cell in range(n_cells if not is_entropy(tree.store) else 0):
        work.tally.sums[cell] = 0.0
    step = least(_VALUES_AT_ONCE // columns.length + 1, work.sample.size)
    if work.tally.cells.length < step * columns.length:
        work.tally.cells = resized(work.tally.cells, step * columns.length)
    for first in range(0, work.sample.size, step):
        _tally_rows(tree, columns, first, least(first + step, work.sample.size))


@inlined
def _lowest_entropy(tree: Tree, cells: Span[i64], joins_missing: bool) -> float:
    """Return the lowest cost of testing for one value, with missing values on its side or not."""
    work, table, n_classes = tree.work, tree.store.xlogx, tree.work.sample.n_classes
    lowest = work.sample.cost
    for start in range(0 if joins_missing else n_classes, cells.length, n_classes):
        moved, terms = 0, 0.0
        for label in range(n_classes):
            count = cells[start + label] + (cells[label] if joins_missing and start else 0)
            moved += count
            terms += table[count] + table[work.sample.totals[label] - count]
        lowest = least(table[moved] + table[work.sample.weight - moved] - terms, lowest)
    return lowest


@kernel
def _score_table(tree: Tree, column: int, start: int) -> None:
    """Score a feature with each filled cell of its table as one entry."""
    work, entries = tree.work, tree.work.entries
    n_codes, n_classes = feature_in(tree.store, column).n_codes, work.sample.n_classes
    n_cells = n_codes * n_classes
    totals = part(work.tally.totals, start, n_cells)
    order, values, labels = work.sort.order, work.sort.ordered, work.tally.labels
    cell, count, weight = 0, 0, 0
    for code in range(n_codes):
        for label in range(n_classes):
            order[count], values[count], labels[cell] = cell, code, label
            count += select(totals[cell] > 0, 1, 0)
            weight += totals[cell]
            cell += 1
    values[count] = math.nan
    entries.count, entries.order, entries.values, entries.labels = count, order, values, labels
    entries.weights, entries.amounts = totals, part(work.tally.sums, start, n_cells)
    score_entries(tree, column, tree.store.columns[column].feature, weight < work.sample.weight)


@kernel
def score_tallied(tree: Tree, columns: Span[i32]) -> None:
    """Score nominal features. Most need only their lowest cost, which is quicker found alone."""
    store, work = tree.store, tree.work
    _tally(tree, columns)
    is_quick = work.sample.is_plain and not store.multiway
    for at in range(columns.length):
        test, n_codes = work.tests[columns[at]], feature_in(store, columns[at]).n_codes
        test.kind, test.cost = LEAF, -math.inf
        if is_quick:
            start = work.tally.starts[at] - work.sample.n_classes
            cells, n_missing = (
                part(work.tally.totals, start, (n_codes + 1) * work.sample.n_classes),
                0,
            )
            for label in range(work.sample.n_classes):
                n_missing += cells[label]
            test.cost = _lowest_entropy(tree, cells, False)
            if n_missing:
                test.cost = least(_lowest_entropy(tree, cells, True), test.cost)
            work.pick_below = least(work.pick_below, test.cost)
    for at in range(columns.length):
        if is_wanted(work, columns[at]):
            _score_table(tree, columns[at], work.tally.starts[at])
