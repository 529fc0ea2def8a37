"""Scoring features on a sample of a node's rows: sorting numbers, and tallying nominal values."""

from __future__ import annotations

import math

from streamtree.engine.compiling import inlined, kernel
from streamtree.engine.costs import class_factor, xlogx
from streamtree.engine.lanes import KEY_LANES
from streamtree.engine.layout import GINI, LEAF, NONE, SQUARED_ERROR, Tree
from streamtree.engine.ledgers import consolidate, find_ledger
from streamtree.engine.memory import Span, f64, i32
from streamtree.engine.nodes import AHEAD
from streamtree.engine.primitives import least, most, part, prefetch, resized, select
from streamtree.engine.sorting import BLOCK, NETWORK_LIMIT, read_lane, sort_column, sort_lanes
from streamtree.engine.sparse import lists_pay, score_listed
from streamtree.engine.sweeps import score_entries
from streamtree.engine.tabulated import tabulate_steps

# A nominal feature is tallied in a table of values by classes if that has at most this many cells
# per sampled row, and `MAX_CELLS` in all. Otherwise sorting its codes is less work.
CELLS_PER_ROW = 3
MAX_CELLS = 8192


@kernel
def _reserve(tree: Tree, size: int) -> None:
    work = tree.work
    work.sample = resized(work.sample, size)
    work.labels = resized(work.labels, size)
    work.weights = resized(work.weights, size)
    if tree.store.criterion >= GINI:
        work.amounts = resized(work.amounts, size)
    entries = most(size, least(CELLS_PER_ROW * size, MAX_CELLS)) + 1
    work.order = resized(work.order, entries)
    work.costs = resized(work.costs, 2 * entries)
    work.ordered = resized(work.ordered, entries)
    small = least(size, NETWORK_LIMIT)
    work.columns = resized(work.columns, most(size, KEY_LANES * small))
    work.lane_keys = resized(work.lane_keys, KEY_LANES * (small + BLOCK))
    work.size_terms = resized(work.size_terms, small)
    work.class_terms = resized(work.class_terms, 2 * small)
    work.cell_labels = resized(work.cell_labels, entries)


@kernel
def _price_sample(tree: Tree, index: int) -> None:
    """Set the sample's cost with no split, and what the sweeps need for a sum of squares."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    work.ledger_owner, work.has_steps = NONE, False
    if store.criterion < GINI:
        work.cost = xlogx(store.xlogx, work.weight)
        for label in range(work.n_classes):
            work.cost -= xlogx(store.xlogx, work.totals[label])
        return
    for label in range(work.n_classes):
        work.factors[label] = class_factor(tree, index, work.classes[label])
    base = 0.0
    if store.criterion == SQUARED_ERROR:
        total = 0.0
        for at in range(work.size):
            # Centring keeps the sums small when targets have a large offset.
            distance = store.targets[work.sample[at]] - node.mean - node.mean_error
            work.amounts[at] = distance * work.weights[at]
            total, base = total + work.amounts[at], base + work.amounts[at] * distance
        work.sums[0] = total
    else:
        for at in range(work.size):
            work.amounts[at] = work.weights[at]
        for label in range(work.n_classes):
            work.sums[label] = work.totals[label]
            base += work.factors[label] * work.totals[label]
    work.base = work.cost = base
    for label in range(work.n_classes):
        work.cost -= work.factors[label] * work.sums[label] * work.sums[label] / work.weight


@kernel
def load_sample(tree: Tree, index: int, rows: Span[i32], step: int) -> None:
    """Make every `step`-th of `rows`, which node `index` holds, the sample."""
    store, work = tree.store, tree.work
    size = (rows.length + step - 1) // step
    if work.sample.length < size + store.n_classes:  # a chain has an entry for each class too
        _reserve(tree, size + store.n_classes)
    sample, labels, weights, totals = work.sample, work.labels, work.weights, work.totals
    local_class, links, row_labels = work.local_class, tree.links, store.labels
    n_classes, weight = 0, 0
    for at in range(size):
        row, later = rows[at * step], rows[least(at + AHEAD, size - 1) * step]
        prefetch(links, later)
        prefetch(row_labels, later)
        label = row_labels[row]
        if local_class[label] == NONE:
            local_class[label], work.classes[n_classes], totals[n_classes] = n_classes, label, 0
            n_classes += 1
        sample[at], labels[at], weights[at] = row, local_class[label], links[row].weight
        totals[local_class[label]] += weights[at]
        weight += weights[at]
    for label in range(n_classes):
        local_class[work.classes[label]] = NONE
    work.size, work.weight, work.n_classes = size, weight, n_classes
    _price_sample(tree, index)


@inlined
def _score_ordered(tree: Tree, feature: int, count: int) -> None:
    work, entries = tree.work, tree.work.entries
    entries.count, entries.order, entries.values = count, work.order, work.ordered
    entries.labels, entries.weights, entries.amounts = work.labels, work.weights, work.amounts
    score_entries(tree, feature, count < work.size)


@inlined
def _sampled_record(tree: Tree, at: int, features: Span[i32], step: int) -> Span[f64]:
    """Return a row of the sample, and start fetching a later one: rows lie far apart."""
    work, values = tree.work, tree.store.values
    later = work.sample[least(at + AHEAD, work.size - 1)] * values.width
    for place in range(0, features.length - 1, step):
        prefetch(values, later + features[place])
    prefetch(values, later + features[features.length - 1])
    return part(values, work.sample[at] * values.width, values.width)


@kernel
def _score_in_lanes(tree: Tree, features: Span[i32]) -> None:
    """Sort and score up to `KEY_LANES` features together."""
    work, lanes = tree.work, part(tree.work.lane_features, 0, KEY_LANES)
    for lane in range(KEY_LANES):
        work.lane_features[lane] = features[least(lane, features.length - 1)]
    for at in range(work.size):
        record = _sampled_record(tree, at, lanes, 4)
        for lane in range(KEY_LANES):
            work.columns[at * KEY_LANES + lane] = record[work.lane_features[lane]]
    sort_lanes(work)
    for lane in range(features.length):
        _score_ordered(tree, features[lane], read_lane(work, lane))


@kernel
def order_by(tree: Tree, feature: int) -> int:
    """Fill `work.order` and `work.ordered` for one feature. Return how many values it has."""
    work, values = tree.work, tree.store.values
    for at in range(work.size):
        work.columns[at] = values[work.sample[at], feature]
    return sort_column(work, work.size)


@kernel
def _tally(tree: Tree, features: Span[i32]) -> None:
    """Fill each feature's table of cells: a row of classes for each code, and one for missing."""
    work, store = tree.work, tree.store
    starts, n_classes, n_cells = work.cell_starts, work.n_classes, 0
    for at in range(features.length):
        starts[at] = n_cells + n_classes
        n_cells += (store.features[features[at]].n_codes + 1) * n_classes
    if work.cell_totals.length < n_cells:
        work.cell_totals = resized(work.cell_totals, n_cells)
        work.cell_sums = resized(work.cell_sums, n_cells)
    totals, sums, squares = work.cell_totals, work.cell_sums, store.criterion >= GINI
    for cell in range(n_cells):
        totals[cell], sums[cell] = 0, 0.0
    for entry in range(work.size):
        record = _sampled_record(tree, entry, features, 8)
        label, weight = work.labels[entry], work.weights[entry]
        for at in range(features.length):
            code = int(most(record[features[at]], -1.0))
            cell = starts[at] + code * n_classes + label
            totals[cell] += weight
            if squares:
                sums[cell] += work.amounts[entry]


@kernel
def _score_table(tree: Tree, feature: int, start: int) -> None:
    """Score a feature with each filled cell of its table as one entry."""
    work, entries = tree.work, tree.work.entries
    n_codes, n_classes = tree.store.features[feature].n_codes, work.n_classes
    n_cells = n_codes * n_classes
    totals = part(work.cell_totals, start, n_cells)
    order, values, labels = work.order, work.ordered, work.cell_labels
    cell, count, weight = 0, 0, 0
    for code in range(n_codes):
        for label in range(n_classes):
            order[count], values[count], labels[cell] = cell, code, label
            count += select(totals[cell] > 0, 1, 0)
            weight += totals[cell]
            cell += 1
    values[count] = math.nan
    entries.count, entries.order, entries.values, entries.labels = count, order, values, labels
    entries.weights, entries.amounts = totals, part(work.cell_sums, start, n_cells)
    score_entries(tree, feature, weight < work.weight)


@kernel
def score_sample(tree: Tree, features: Span[i32]) -> None:
    """Set each feature's lowest cost on the sample in `work.tests`."""
    work = tree.work
    if work.n_classes == 1 and tree.store.criterion != SQUARED_ERROR:
        for at in range(features.length):
            work.tests[features[at]].kind, work.tests[features[at]].cost = LEAF, 0.0
        return
    tree.counters.features_scored += features.length
    tree.counters.count_additions += features.length * work.size
    most_cells = least(CELLS_PER_ROW * work.size, MAX_CELLS)
    n_sorted, n_tallied, uses_lists = 0, 0, lists_pay(tree.store, features)
    if uses_lists:
        score_listed(tree, features)
    for at in range(features.length):
        feature = tree.store.features[features[at]]
        if uses_lists and feature.is_listed:
            continue
        if feature.nominal and feature.n_codes * work.n_classes <= most_cells:
            n_tallied += 1
            work.batched[features.length - n_tallied] = features[at]
        else:
            work.batched[n_sorted] = features[at]
            n_sorted += 1
    is_small = work.size <= NETWORK_LIMIT
    work.has_steps = n_sorted > 0 and is_small and work.weight == work.size
    work.has_steps &= tree.store.criterion < GINI or tree.store.criterion == SQUARED_ERROR
    if work.has_steps:
        tabulate_steps(tree)
    if n_tallied:
        tallied = part(work.batched, features.length - n_tallied, n_tallied)
        _tally(tree, tallied)
        for at in range(n_tallied):
            _score_table(tree, tallied[at], work.cell_starts[at])
    for at in range(0, n_sorted, KEY_LANES if is_small else 1):
        if is_small:
            _score_in_lanes(tree, part(work.batched, at, least(KEY_LANES, n_sorted - at)))
        else:
            _score_ordered(tree, work.batched[at], order_by(tree, work.batched[at]))


@kernel
def score_ledgers(tree: Tree, index: int, features: Span[i32]) -> None:
    """Do as `score_sample` does on all a node's rows, for features that it has ledgers of."""
    store, work, node, entries = tree.store, tree.work, tree.nodes[index], tree.work.entries
    for label in range(store.n_classes):
        work.classes[label], work.totals[label] = label, tree.counts[index, label]
    work.size, work.weight, work.n_classes = 0, node.weight, store.n_classes
    _price_sample(tree, index)
    for at in range(features.length):
        ledger = tree.ledgers[find_ledger(tree, node, features[at])]
        consolidate(tree, ledger)
        count, weight, ledger.patience = ledger.count, 0, node.size // 2
        if work.sample.length < count:
            _reserve(tree, count + count // 4)
        if work.places.length < count:
            work.places = resized(work.places, 2 * count)
            for place in range(2 * count):
                work.places[place] = place
        for cell in range(count):
            weight += ledger.weights[cell]
        for cell in range(count if store.criterion >= GINI else 0):
            work.amounts[cell] = ledger.weights[cell]
        entries.count, entries.order, entries.values = count, work.places, ledger.values
        entries.labels, entries.weights, entries.amounts = (
            ledger.labels,
            ledger.weights,
            work.amounts,
        )
        score_entries(tree, features[at], weight < node.weight)
        tree.counters.count_additions += count
    tree.counters.features_scored += features.length
