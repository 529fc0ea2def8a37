"""The sweep of a number in the usual case: all weights are 1, and missing values go right.

The terms that depend only on counts are then worked out once, for all features. The costs are
those that `sweeps` gives in general.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import least, most, select
from streamtree.engine.tree.criteria import is_regression
from streamtree.engine.tree.layout import Tree
from streamtree.engine.tree.sorting import bit_length
from streamtree.engine.tree.workspace import Workspace


@kernel
def tabulate_steps(tree: Tree) -> None:
    work, table, size, start = tree.work, tree.store.xlogx, tree.work.sample.size, 0
    if is_regression(tree.store):
        for moved in range(size):
            work.sweep.size_terms[moved] = size / most((moved + 1) * (size - moved - 1), 1)
        return
    for label in range(work.sample.n_classes):
        total = work.sample.totals[label]
        for moved in range(total):
            before, after = (
                table[moved] + table[total - moved],
                table[moved + 1] + table[total - moved - 1],
            )
            work.sweep.class_terms[start + moved] = after - before
        work.sweep.class_starts[label], start = start, start + total
    for moved in range(size):
        both_sides = table[moved + 1] + table[size - moved - 1]
        work.sweep.size_terms[moved] = work.sample.cost - (1 - work.penalty) * (
            table[size] - both_sides
        )


@inlined
def _sweep_classes(work: Workspace, costs: Span[f64], packs: bool) -> float:
    """With few classes, all their cursors fit one register, and no step waits for memory."""
    entries, cursors, class_terms = work.entries, work.sweep.left_totals, work.sweep.class_terms
    terms, packed, bits = 0.0, 0, bit_length(work.sample.size)
    for label in range(work.sample.n_classes):
        cursors[label] = work.sweep.class_starts[label]
        packed |= cursors[label] << (label * bits) if packs else 0
    lowest = costs[entries.count] = work.sample.cost
    for at in range(entries.count):
        label = entries.labels[entries.order[at]]
        if packs:
            terms += class_terms[packed >> (label * bits) & ((1 << bits) - 1)]
            packed += 1 << (label * bits)
        else:
            terms += class_terms[cursors[label]]
            cursors[label] += 1
        last_of_value = entries.values[at] != entries.values[at + 1]
        cost = select(last_of_value, work.sweep.size_terms[at] - terms, math.inf)
        costs[at] = cost
        lowest = least(lowest, cost)
    return lowest


@inlined
def _sweep_targets(work: Workspace, costs: Span[f64]) -> float:
    entries, mean, excess = work.entries, work.sample.sums[0] / work.sample.size, 0.0
    lowest = costs[entries.count] = work.sample.cost
    for at in range(entries.count):
        excess += entries.amounts[entries.order[at]] - mean
        last_of_value = entries.values[at] != entries.values[at + 1]
        cost = select(
            last_of_value, work.sample.cost - excess * excess * work.sweep.size_terms[at], math.inf
        )
        costs[at] = cost
        lowest = least(lowest, cost)
    return lowest


@kernel
def sweep_tabulated(tree: Tree, costs: Span[f64]) -> float:
    if is_regression(tree.store):
        return _sweep_targets(tree.work, costs)
    if tree.work.sample.n_classes * bit_length(tree.work.sample.size) < 64:
        return _sweep_classes(tree.work, costs, True)
    return _sweep_classes(tree.work, costs, False)


@inlined
def _two_class_cost(work: Workspace, table: Span[f64], zeros: int, ones: int) -> float:
    other_zeros, other_ones = work.sample.totals[0] - zeros, work.sample.totals[1] - ones
    left = table[zeros + ones] - table[zeros] - table[ones]
    return left + (table[other_zeros + other_ones] - table[other_zeros] - table[other_ones])


@kernel
def sweep_two_classes(tree: Tree, costs: Span[f64], missing_left: bool) -> float:
    """Sweep entries of any weight, with both classes' counts in registers."""
    work, entries, table = tree.work, tree.work.entries, tree.store.xlogx
    zeros, ones = (
        (work.sweep.missing_totals[0], work.sweep.missing_totals[1]) if missing_left else (0, 0)
    )
    lowest = costs[entries.count] = _two_class_cost(work, table, zeros, ones)
    for at in range(entries.count):
        weight, label = entries.weights[entries.order[at]], entries.labels[entries.order[at]]
        zeros, ones = zeros + weight - weight * label, ones + weight * label
        last_of_value = entries.values[at] != entries.values[at + 1]
        cost = select(last_of_value, _two_class_cost(work, table, zeros, ones), math.inf)
        costs[at] = cost
        lowest = least(lowest, cost)
    return lowest
