"""The sample: the rows being scored, with their classes, weights and cost."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import KEY_LANES
from streamtree.engine.jit.memory import Span, f64, i32
from streamtree.engine.jit.primitives import CACHE_LINE, least, most, resized
from streamtree.engine.tree.class_counts import class_factor, counts_of
from streamtree.engine.tree.criteria import is_entropy, is_regression, xlogx
from streamtree.engine.tree.layout import ClassCount, Tree
from streamtree.engine.tree.nodes import AHEAD
from streamtree.engine.tree.records import column_values, fetch_columns
from streamtree.engine.tree.sorting import BLOCK, NETWORK_LIMIT
from streamtree.engine.tree.target_means import centred
from streamtree.engine.tree.workspace import Sample, Workspace

# A nominal feature is tallied in a table of values by classes if that has at most this many cells
# per sampled row, and `MAX_CELLS` in all. Otherwise sorting its codes is less work.
CELLS_PER_ROW = 3
MAX_CELLS = 8192


@inlined
def most_cells(size: int) -> int:
    return least(CELLS_PER_ROW * size, MAX_CELLS)


@kernel
def reserve_sample(tree: Tree, size: int) -> None:
    sample, sort, sweep, tally = tree.work.sample, tree.work.sort, tree.work.sweep, tree.work.tally
    sample.labels = resized(sample.labels, size)
    sample.weights = resized(sample.weights, size)
    if not is_entropy(tree.store):
        sample.amounts = resized(sample.amounts, size)
    entries, small = most(size, most_cells(size)) + 1, least(size, NETWORK_LIMIT)
    sort.order = resized(sort.order, entries)
    sort.ordered = resized(sort.ordered, entries)
    sort.columns = resized(sort.columns, most(size, KEY_LANES * small))
    sort.lane_keys = resized(sort.lane_keys, KEY_LANES * (small + BLOCK) + CACHE_LINE)
    sweep.costs = resized(sweep.costs, 2 * entries)
    sweep.size_terms = resized(sweep.size_terms, small)
    sweep.class_terms = resized(sweep.class_terms, 2 * small)
    tally.labels = resized(tally.labels, entries)
    sample.rows = resized(sample.rows, size)


@inlined
def reserve_cells(work: Workspace, count: int) -> None:
    if work.tally.totals.length < count:
        work.tally.sums = resized(work.tally.sums, count)
        work.tally.totals = resized(work.tally.totals, count)


@kernel
def price_sample(tree: Tree, index: int) -> None:
    """Set the sample's cost with no split, and what the sweeps need for a sum of squares."""
    store, work, sample, node = tree.store, tree.work, tree.work.sample, tree.nodes[index]
    sample.owner, work.keep_below, work.sweep.has_steps = index, -math.inf, False
    sample.is_plain = is_entropy(store) and not work.penalty and sample.weight < store.xlogx.length
    if is_entropy(store):
        sample.cost = xlogx(store.xlogx, sample.weight)
        for label in range(sample.n_classes):
            sample.cost -= xlogx(store.xlogx, sample.totals[label])
        return
    base = 0.0
    if is_regression(store):
        total = 0.0
        for at in range(sample.size):
            # Centring keeps the sums small when targets have a large offset.
            distance = centred(node, store.targets[sample.rows[at]])
            sample.amounts[at] = distance * sample.weights[at]
            total, base = total + sample.amounts[at], base + sample.amounts[at] * distance
        sample.sums[0], sample.factors[0] = total, 1.0
    else:
        for at in range(sample.size):
            sample.amounts[at] = sample.weights[at]
        for label in range(sample.n_classes):
            sample.factors[label] = class_factor(tree, node, sample.classes[label])
            sample.sums[label] = sample.totals[label]
            base += sample.factors[label] * sample.totals[label]
    sample.base = sample.cost = base
    for label in range(sample.n_classes):
        sample.cost -= sample.factors[label] * sample.sums[label] ** 2 / sample.weight


@inlined
def _number_classes(sample: Sample, counts: Span[ClassCount]) -> None:
    """Total the sample's weight by class, and renumber the classes that it has from 0."""
    labels, weights, totals = sample.labels, sample.weights, sample.totals
    for at in range(counts.length):
        totals[counts[at].label] = 0
    for at in range(sample.size):
        totals[labels[at]] += weights[at]
    count, weight = 0, 0
    for at in range(counts.length):
        label = counts[at].label
        total = totals[label]
        sample.local_class[label], sample.classes[count], totals[count] = count, label, total
        count, weight = count + (total > 0), weight + total
    for at in range(sample.size if sample.classes[count - 1] >= count else 0):
        labels[at] = sample.local_class[labels[at]]
    sample.weight, sample.n_classes = weight, count


@kernel
def load_sample(tree: Tree, index: int, rows: Span[i32], step: int) -> None:
    """Make every `step`-th of `rows`, which node `index` holds, the sample."""
    store, work = tree.store, tree.work
    size = work.sample.size = (rows.length + step - 1) // step
    if work.sample.rows.length < size + store.n_classes:  # a thread has an entry for each class too
        reserve_sample(tree, size + store.n_classes)
    for at in range(size):
        row = work.sample.rows[at] = rows[at * step]
        work.sample.labels[at], work.sample.weights[at] = store.labels[row], tree.links[row].weight
    _number_classes(work.sample, counts_of(tree, tree.nodes[index]))
    price_sample(tree, index)


@inlined
def sampled_record(tree: Tree, at: int, columns: Span[i32], step: int) -> Span[f64]:
    """Return a row of the sample, and start fetching a later one: rows lie far apart."""
    sample, records = tree.work.sample, tree.store.records
    fetch_columns(records, sample.rows[least(at + AHEAD, sample.size - 1)], columns, step)
    return column_values(records, sample.rows[at])
