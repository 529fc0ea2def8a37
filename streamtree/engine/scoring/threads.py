"""Scoring a feature that few of the sample's rows list a value of, in time for those values alone.

The sample's items are linked into a thread for each key. All other rows have one usual value.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import bits_of, least, prefetch, resized, select
from streamtree.engine.scoring.picking import score_entries
from streamtree.engine.scoring.sampling import reserve_cells
from streamtree.engine.tree.criteria import is_entropy, xlogx
from streamtree.engine.tree.layout import NONE, Tree
from streamtree.engine.tree.nodes import AHEAD
from streamtree.engine.tree.parts import Lists
from streamtree.engine.tree.sorting import sort_column
from streamtree.engine.tree.workspace import Sample, Thread, Threads, Workspace


@inlined
def _make_room(listed: Threads, n_items: int, n_threads: int) -> None:
    if listed.items.length < n_items:
        listed.items = resized(listed.items, n_items + n_items // 2)
    if listed.threads.length < n_threads:
        listed.threads = resized(listed.threads, n_threads + n_threads // 2)


@kernel
def thread_items(tree: Tree, lists: Lists, n_keys: int) -> None:
    sample, listed, n_items, count = tree.work.sample, tree.work.listed, 0, 0
    if listed.number_of.length < n_keys:
        listed.number_of = resized(listed.number_of, n_keys)
    for entry in range(sample.size):
        prefetch(lists.starts, sample.rows[least(entry + AHEAD, sample.size - 1)])
        soon = lists.starts[sample.rows[least(entry + AHEAD // 2, sample.size - 1)]]
        prefetch(lists.keys, soon)
        prefetch(lists.values, soon)
        start, stop = lists.starts[sample.rows[entry]], lists.starts[sample.rows[entry] + 1]
        _make_room(listed, n_items + stop - start, count + stop - start)
        weight, label = sample.weights[entry], sample.labels[entry]
        for at in range(start, stop):
            key, value = lists.keys[at], lists.values[at]
            number = listed.number_of[key]
            if not 0 <= number < count or listed.threads[number].key != key:
                number, count = count, count + 1
                listed.number_of[key], new = number, listed.threads[number]
                new.key, new.first, new.value, new.mixed = key, NONE, value, False
                new.weight = new.later_weight = 0
            thread, item = listed.threads[number], listed.items[n_items]
            item.value, item.entry, item.next = value, entry, thread.first
            thread.first, n_items = n_items, n_items + 1
            thread.mixed |= bits_of(value) != bits_of(thread.value)
            thread.weight += weight
            thread.later_weight += weight * label
    listed.count = count
    tree.counters.count_additions += n_items


@inlined
def find_thread(listed: Threads, key: int) -> int:
    number = listed.number_of[key]
    return number if 0 <= number < listed.count and listed.threads[number].key == key else NONE


@inlined
def _two_class_cost(sample: Sample, table: Span[f64], thread: Thread) -> float:
    ones, zeros = thread.later_weight, thread.weight - thread.later_weight
    rest = table[sample.weight - thread.weight]
    rest -= table[sample.totals[0] - zeros] + table[sample.totals[1] - ones]
    return rest + select(thread.mixed, 0.0, table[thread.weight] - table[zeros] - table[ones])


@inlined
def _entropy_cost(tree: Tree, thread: Thread) -> float:
    work, sample, table = tree.work, tree.work.sample, tree.store.xlogx
    items, counts, at = work.listed.items, work.sweep.left_totals, thread.first
    while at != NONE:
        counts[sample.labels[items[at].entry]] += sample.weights[items[at].entry]
        at = items[at].next
    own, at = xlogx(table, thread.weight), thread.first
    shrinkage = xlogx(table, sample.weight) - xlogx(table, sample.weight - thread.weight)
    rest, penalty = sample.cost - shrinkage, work.penalty * (shrinkage - own)
    while at != NONE:
        label = sample.labels[items[at].entry]
        total, count = sample.totals[label], counts[label]
        own -= xlogx(table, count)
        rest += xlogx(table, total) - xlogx(table, total - count)
        counts[label], at = 0, items[at].next
    return rest if thread.mixed else rest + own + penalty


@inlined
def _squares_cost(work: Workspace, thread: Thread) -> float:
    sample, items, sums = work.sample, work.listed.items, work.sweep.left_sums
    own_base, at = 0.0, thread.first
    while at != NONE:
        entry, at = items[at].entry, items[at].next
        label, amount = sample.labels[entry], sample.amounts[entry]
        sums[label] += amount
        own_base += sample.factors[label] * amount * amount / sample.weights[entry]
    own, others, at = 0.0, (sample.base - sample.cost) * sample.weight, thread.first
    while at != NONE:
        label = sample.labels[items[at].entry]
        own += sample.factors[label] * sums[label] * sums[label]
        others -= sample.factors[label] * sums[label] * (2 * sample.sums[label] - sums[label])
        sums[label], at = 0.0, items[at].next
    left = sample.weight - thread.weight
    rest = sample.base - own_base - others / left if left else 0.0
    return rest if thread.mixed else rest + own_base - own / thread.weight


@kernel
def cost_threads(tree: Tree) -> None:
    """Set each thread's cost: that of setting its rows apart, the one test of a word or a flag.

    For a thread of mixed values it is a floor: the cost of the other rows, which stay together.
    """
    work, sample, threads = tree.work, tree.work.sample, tree.work.listed.threads
    if sample.is_plain and sample.n_classes == 2:
        for number in range(work.listed.count):
            threads[number].cost = _two_class_cost(sample, tree.store.xlogx, threads[number])
        return
    for label in range(sample.n_classes):
        work.sweep.left_totals[label], work.sweep.left_sums[label] = 0, 0.0
    for number in range(work.listed.count):
        thread = threads[number]
        is_squares = not is_entropy(tree.store)
        thread.cost = _squares_cost(work, thread) if is_squares else _entropy_cost(tree, thread)


@kernel
def score_thread(tree: Tree, thread: Thread, choice: int, feature: int, usual: float) -> None:
    """Score a feature with an entry for each item, and one a class for the usual value."""
    work, sample, entries = tree.work, tree.work.sample, tree.work.entries
    reserve_cells(work, sample.rows.length)
    values, labels = work.sort.columns, work.tally.labels
    weights, amounts = work.tally.totals, work.tally.sums
    first = count = sample.n_classes if usual == usual else 0
    for label in range(first):
        values[label], labels[label] = usual, label
        weights[label], amounts[label] = sample.totals[label], sample.sums[label]
    at, squares = thread.first, not is_entropy(tree.store)
    has_missing = not first and thread.weight < sample.weight
    while at != NONE:
        item = work.listed.items[at]
        label, weight = sample.labels[item.entry], sample.weights[item.entry]
        amount = sample.amounts[item.entry] if squares else 0.0
        values[count], labels[count] = item.value, label
        weights[count], amounts[count] = weight, amount
        if first:
            weights[label] -= weight
            amounts[label] -= amount
            has_missing |= item.value != item.value
        at, count = item.next, count + 1
    for label in range(first):
        values[label] = usual if weights[label] else math.nan
    entries.count = sort_column(work, count)
    entries.order, entries.values = work.sort.order, work.sort.ordered
    entries.labels, entries.weights, entries.amounts = labels, weights, amounts
    score_entries(tree, choice, feature, has_missing)
