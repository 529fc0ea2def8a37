"""The sample: the rows being scored, with their classes, weights and cost."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import KEY_LANES
from streamtree.engine.jit.memory import Span, f64, i32
from streamtree.engine.jit.primitives import CACHE_LINE, least, most, prefetch, resized, row_of
from streamtree.engine.tree.costs import class_factor, xlogx
from streamtree.engine.tree.layout import GINI, SQUARED_ERROR, Tree, Workspace
from streamtree.engine.tree.nodes import AHEAD
from streamtree.engine.tree.sorting import BLOCK, NETWORK_LIMIT

# A nominal feature is tallied in a table of values by classes if that has at most this many cells
# per sampled row, and `MAX_CELLS` in all. Otherwise sorting its codes is less work.
CELLS_PER_ROW = 3
MAX_CELLS = 8192


@inlined
def most_cells(size: int) -> int:
    return least(CELLS_PER_ROW * size, MAX_CELLS)


@kernel
def reserve_sample(tree: Tree, size: int) -> None:
    work = tree.work
    work.sample = resized(work.sample, size)
    work.labels = resized(work.labels, size)
    work.weights = resized(work.weights, size)
    if tree.store.criterion >= GINI:
        work.amounts = resized(work.amounts, size)
    entries = most(size, most_cells(size)) + 1
    work.order = resized(work.order, entries)
    work.costs = resized(work.costs, 2 * entries)
    work.ordered = resized(work.ordered, entries)
    small = least(size, NETWORK_LIMIT)
    work.columns = resized(work.columns, most(size, KEY_LANES * small))
    work.lane_keys = resized(work.lane_keys, KEY_LANES * (small + BLOCK) + CACHE_LINE)
    work.size_terms = resized(work.size_terms, small)
    work.class_terms = resized(work.class_terms, 2 * small)
    work.cell_labels = resized(work.cell_labels, entries)


@inlined
def reserve_cells(work: Workspace, count: int) -> None:
    if work.cell_totals.length < count:
        work.cell_totals = resized(work.cell_totals, count)
        work.cell_sums = resized(work.cell_sums, count)


@kernel
def price_sample(tree: Tree, index: int) -> None:
    """Set the sample's cost with no split, and what the sweeps need for a sum of squares."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    work.keep_below, work.has_steps = -math.inf, False
    work.is_plain = store.criterion < GINI and not work.penalty and work.weight < store.xlogx.length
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


@inlined
def _number_classes(work: Workspace, n_known: int) -> None:
    """Total the sample's weight by class, and renumber the classes that it has from 0."""
    labels, weights, totals = work.labels, work.weights, work.totals
    for label in range(n_known):
        totals[label] = 0
    for at in range(work.size):
        totals[labels[at]] += weights[at]
    count, weight = 0, 0
    for label in range(n_known):
        total = totals[label]
        work.local_class[label], work.classes[count], totals[count] = count, label, total
        count, weight = count + (total > 0), weight + total
    for at in range(work.size if count < n_known else 0):
        labels[at] = work.local_class[labels[at]]
    work.weight, work.n_classes = weight, count


@kernel
def load_sample(tree: Tree, index: int, rows: Span[i32], step: int) -> None:
    """Make every `step`-th of `rows`, which node `index` holds, the sample."""
    store, work = tree.store, tree.work
    size = work.size = (rows.length + step - 1) // step
    if work.sample.length < size + store.n_classes:  # a chain has an entry for each class too
        reserve_sample(tree, size + store.n_classes)
    for at in range(size):
        row = work.sample[at] = rows[at * step]
        work.labels[at], work.weights[at] = store.labels[row], tree.links[row].weight
    _number_classes(work, store.n_classes)
    price_sample(tree, index)


@inlined
def sampled_record(tree: Tree, at: int, features: Span[i32], step: int) -> Span[f64]:
    """Return a row of the sample, and start fetching a later one: rows lie far apart."""
    work, values = tree.work, tree.store.values
    later = work.sample[least(at + AHEAD, work.size - 1)] * values.width
    for place in range(0, features.length - 1, step):
        prefetch(values, later + features[place])
    prefetch(values, later + features[features.length - 1])
    return row_of(values, work.sample[at])
