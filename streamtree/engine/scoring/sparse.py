"""Listing each row's unusual values of the features that nearly always have one value, or none.

Scoring such features then takes time for those values alone. The lists are a cache: no answer
depends on them.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import bits_of, least, likely, most, prefetch, resized
from streamtree.engine.scoring.picking import is_wanted, score_entries
from streamtree.engine.scoring.sampling import reserve_cells
from streamtree.engine.tree.layout import GINI, LEAF, NONE, Store, Tree
from streamtree.engine.tree.nodes import AHEAD, differs
from streamtree.engine.tree.sorting import sort_column

# A feature is listed if at most one value in this many is unusual, among the newest rows.
ONE_IN, CENSUS_ROWS = 8, 256
# Fewer features than this are scored as fast without lists.
LEAST_FEATURES = 8
# Passing over this many items of a list takes as long as scoring one value from the store.
ITEMS_PER_VALUE = 3


@kernel
def _take_census(store: Store) -> None:
    """Choose the features to list, and their usual values, by Boyer and Moore's majority vote."""
    first, values, count = most(store.end - CENSUS_ROWS, 0), store.values, 0
    for number in range(store.n_features):
        feature, usual, lead, unusual = store.features[number], math.nan, 0, 0
        for row in range(first, store.end):
            usual = usual if lead else values[row, number]
            lead += -1 if differs(values[row, number], usual) else 1
        for row in range(first, store.end):
            unusual += differs(values[row, number], usual)
        is_listed = unusual * ONE_IN <= store.end - first
        if is_listed and (not feature.is_listed or differs(usual, store.lists.usual[number])):
            store.lists.n_rows = 0
        feature.is_listed, store.lists.usual[number] = is_listed, usual
        count += is_listed
    store.lists.in_use, store.lists.next_census = count >= LEAST_FEATURES, 2 * store.end + 16


@kernel
def update_lists(store: Store) -> None:
    """Bring the lists up to the store's last row."""
    lists = store.lists
    if lists.usual.length < store.n_features:
        lists.usual = resized(lists.usual, store.values.width)
    for number in range(lists.n_features, store.n_features):  # earlier rows lack these
        store.features[number].is_listed, lists.usual[number] = True, math.nan
    lists.n_features = store.n_features
    if store.end >= lists.next_census:
        _take_census(store)
    if not lists.in_use:
        return
    if lists.starts.length <= store.end:
        lists.starts = resized(lists.starts, store.weights.length + 1)
    lists.starts[0] = 0
    for row in range(lists.n_rows, store.end):
        count = lists.starts[row]
        if lists.values.length < count + store.n_features:
            lists.values = resized(lists.values, count + count // 4 + store.n_features)
            lists.features = resized(lists.features, lists.values.length)
        for number in range(store.n_features):
            value, usual = store.values[row, number], lists.usual[number]
            if likely(bits_of(value) == bits_of(usual)):
                continue
            if store.features[number].is_listed and differs(value, usual):
                lists.features[count], lists.values[count] = number, value
                count += 1
        lists.starts[row + 1] = count
    lists.n_rows = store.end


@inlined
def lists_pay(store: Store, features: Span[i32]) -> bool:
    """Return whether enough of the features are listed to repay a pass over the lists."""
    lists, count = store.lists, 0
    if not lists.in_use or lists.n_rows < store.end:
        return False
    for at in range(features.length):
        count += store.features[features[at]].is_listed
    return count * ITEMS_PER_VALUE * store.end > lists.starts[store.end]


@kernel
def _chain_items(tree: Tree) -> None:
    """Link the sample's unusual values into a chain for each feature."""
    work, lists, count = tree.work, tree.store.lists, 0
    for feature in range(tree.store.n_features):
        work.chain_starts[feature] = NONE
    for entry in range(work.size):
        prefetch(lists.starts, work.sample[least(entry + AHEAD, work.size - 1)])
        soon = lists.starts[work.sample[least(entry + AHEAD // 2, work.size - 1)]]
        prefetch(lists.features, soon)
        prefetch(lists.values, soon)
        start, stop = lists.starts[work.sample[entry]], lists.starts[work.sample[entry] + 1]
        if work.chains.length < count + stop - start:
            work.chains = resized(work.chains, 2 * count + stop - start)
        for at in range(start, stop):
            item, feature = work.chains[count], lists.features[at]
            item.value, item.entry, item.next = lists.values[at], entry, work.chain_starts[feature]
            work.chain_starts[feature] = count
            count += 1


@kernel
def _score_chain(tree: Tree, feature: int) -> None:
    """Score a feature with an entry for each unusual value, and one a class for the usual value."""
    work, entries, usual = tree.work, tree.work.entries, tree.store.lists.usual[feature]
    values, labels, weights, amounts = (
        work.columns,
        work.cell_labels,
        work.cell_totals,
        work.cell_sums,
    )
    first = count = work.n_classes if usual == usual else 0
    for label in range(first):
        values[label], labels[label] = usual, label
        weights[label], amounts[label] = work.totals[label], work.sums[label]
    at, squares, has_missing = work.chain_starts[feature], tree.store.criterion >= GINI, not first
    while at != NONE:
        item = work.chains[at]
        label, weight = work.labels[item.entry], work.weights[item.entry]
        amount = work.amounts[item.entry] if squares else 0.0
        values[count], labels[count], weights[count], amounts[count] = (
            item.value,
            label,
            weight,
            amount,
        )
        if first:
            weights[label] -= weight
            amounts[label] -= amount
            has_missing |= item.value != item.value
        at, count = item.next, count + 1
    for label in range(first):
        values[label] = usual if weights[label] else math.nan
    has_missing &= first > 0 or count < work.size
    entries.count = sort_column(work, count)
    entries.order, entries.values = work.order, work.ordered
    entries.labels, entries.weights, entries.amounts = labels, weights, amounts
    score_entries(tree, feature, has_missing)


@inlined
def _two_group_cost(tree: Tree, feature: int) -> float:
    """Return the lowest cost of a feature with just one unusual value, as words and flags have.

    The one test sets the rows with that value apart. For other features, return minus infinity.
    """
    work, table, at = tree.work, tree.store.xlogx, tree.work.chain_starts[feature]
    value, counts = work.chains[at].value, work.left_totals
    for label in range(work.n_classes):
        counts[label] = 0
    while at != NONE:
        item = work.chains[at]
        if differs(item.value, value):
            return -math.inf
        counts[work.labels[item.entry]] += work.weights[item.entry]
        at = item.next
    moved, terms = 0, 0.0
    for label in range(work.n_classes):
        moved += counts[label]
        terms += table[counts[label]] + table[work.totals[label] - counts[label]]
    return table[moved] + table[work.weight - moved] - terms


@kernel
def score_listed(tree: Tree, features: Span[i32]) -> None:
    """Score those of the features that are listed."""
    work = tree.work
    _chain_items(tree)
    reserve_cells(work, work.sample.length)
    for at in range(features.length):
        feature, test = features[at], work.tests[features[at]]
        if not tree.store.features[feature].is_listed:
            continue
        if work.chain_starts[feature] == NONE:
            test.kind, test.cost = LEAF, work.cost
            continue
        test.kind, test.cost = LEAF, _two_group_cost(tree, feature) if work.is_plain else -math.inf
        if is_wanted(work, feature):
            _score_chain(tree, feature)
