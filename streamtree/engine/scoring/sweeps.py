"""The cost of every test on one feature, from its entries in order of value."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import least, most, select
from streamtree.engine.tree.criteria import is_entropy, xlogx
from streamtree.engine.tree.layout import LEAF, MULTIWAY, Tree
from streamtree.engine.tree.workspace import Test, Workspace


@kernel
def sweep_entropy(tree: Tree, costs: Span[f64], missing_left: bool, nominal: bool) -> float:
    """Move the entries to the left branch one by one, and return the lowest cost met.

    `costs[i]` becomes the cost after entry `i`, or infinity if the next entry has the same value.
    `costs[count]` is the cost before the first. A nominal feature starts over at each value.
    """
    work, table = tree.work, tree.store.xlogx
    entries, totals, left = work.entries, work.sample.totals, work.sweep.left_totals
    order, values, labels, weights = entries.order, entries.values, entries.labels, entries.weights
    class_terms, weight, kept = work.sweep.left_sums, work.sample.weight, 1 - work.penalty
    moved, terms = 0, -work.penalty * xlogx(table, weight)
    for label in range(work.sample.n_classes):
        count = work.sweep.missing_totals[label] if missing_left else 0
        left[label] = count
        moved += count
        class_terms[label] = xlogx(table, count) + xlogx(table, totals[label] - count)
        terms += class_terms[label]
    lowest = kept * (xlogx(table, moved) + xlogx(table, weight - moved)) - terms
    costs[entries.count] = lowest
    first_moved, first_terms, value_start = moved, terms, 0
    for at in range(entries.count):
        entry = order[at]
        label = labels[entry]
        count = left[label] + weights[entry]
        left[label] = count
        moved += weights[entry]
        term = xlogx(table, count) + xlogx(table, totals[label] - count)
        terms += term - class_terms[label]
        class_terms[label] = term
        cost = kept * (xlogx(table, moved) + xlogx(table, weight - moved)) - terms
        last_of_value = values[at] != values[at + 1]
        cost = select(last_of_value, cost, math.inf)
        costs[at] = cost
        lowest = least(cost, lowest)
        if nominal and last_of_value:
            for back in range(value_start, at + 1):
                label = labels[order[back]]
                count = left[label] - weights[order[back]]
                left[label] = count
                class_terms[label] = xlogx(table, count) + xlogx(table, totals[label] - count)
            moved, terms, value_start = first_moved, first_terms, at + 1
    return lowest


@inlined
def _squares_cost(work: Workspace, left: float, right: float, moved: int) -> float:
    rest = work.sample.weight - moved
    return work.sample.base - left / most(moved, 1) - select(rest > 0, right / most(rest, 1), 0.0)


@kernel
def sweep_squares(tree: Tree, costs: Span[f64], missing_left: bool, nominal: bool) -> float:
    """Do as `sweep_entropy` does, for Gini, chi-square and squared error."""
    work = tree.work
    entries, sums, left, factors = (
        work.entries,
        work.sample.sums,
        work.sweep.left_sums,
        work.sample.factors,
    )
    order, values, labels, amounts = entries.order, entries.values, entries.labels, entries.amounts
    moved, left_squares, right_squares = 0, 0.0, 0.0
    for label in range(work.sample.n_classes):
        left[label] = work.sweep.missing_sums[label] if missing_left else 0.0
        moved += work.sweep.missing_totals[label] if missing_left else 0
        right = sums[label] - left[label]
        left_squares += factors[label] * left[label] * left[label]
        right_squares += factors[label] * right * right
    lowest = _squares_cost(work, left_squares, right_squares, moved)
    costs[entries.count] = lowest
    first_moved, first_left, first_right, value_start = moved, left_squares, right_squares, 0
    for at in range(entries.count):
        entry = order[at]
        label, amount = labels[entry], amounts[entry]
        step = 2 * left[label] + amount
        left_squares += factors[label] * amount * step
        right_squares -= factors[label] * amount * (2 * sums[label] - step)
        left[label] += amount
        moved += entries.weights[entry]
        last_of_value = values[at] != values[at + 1]
        cost = _squares_cost(work, left_squares, right_squares, moved)
        cost = select(last_of_value, cost, math.inf)
        costs[at] = cost
        lowest = least(cost, lowest)
        if nominal and last_of_value:
            for back in range(value_start, at + 1):
                label = labels[order[back]]
                left[label] = work.sweep.missing_sums[label] if missing_left else 0.0
            moved, left_squares, right_squares = first_moved, first_left, first_right
            value_start = at + 1
    return lowest


@inlined
def _class_term(tree: Tree, label: int, count: int, weight: int) -> float:
    """Return what one class of a branch of `weight` adds to the cost of a multiway test."""
    table, work = tree.store.xlogx, tree.work
    if not is_entropy(tree.store):
        return work.sample.factors[label] * count * (weight - count) / weight
    return xlogx(table, weight) * count / weight - xlogx(table, count)


@kernel
def score_multiway(tree: Tree, test: Test, has_missing: bool) -> None:
    work, entries = tree.work, tree.work.entries
    order, counts = entries.order, work.sweep.left_totals
    for label in range(work.sample.n_classes):
        counts[label] = 0
    cost, split_cost = 0.0, xlogx(tree.store.xlogx, work.sample.weight)
    n_branches, value_start, weight, missing_weight = 0, 0, 0, work.sample.weight
    for at in range(entries.count):
        counts[entries.labels[order[at]]] += entries.weights[order[at]]
        weight += entries.weights[order[at]]
        if entries.values[at] != entries.values[at + 1]:
            for back in range(value_start, at + 1):
                label = entries.labels[order[back]]
                cost += _class_term(tree, label, counts[label], weight)
                counts[label] = 0
            missing_weight -= weight
            split_cost -= xlogx(tree.store.xlogx, weight)
            n_branches, value_start, weight = n_branches + 1, at + 1, 0
    if has_missing:
        n_branches += 1
        split_cost -= xlogx(tree.store.xlogx, missing_weight)
        for label in range(work.sample.n_classes):
            cost += _class_term(tree, label, work.sweep.missing_totals[label], missing_weight)
    cost += work.penalty * split_cost
    test.kind = MULTIWAY if n_branches > 1 and cost <= work.sample.cost + work.tie else LEAF
    test.n_branches, test.split_cost, test.value, test.missing_side = n_branches, split_cost, 0.0, 0
    test.cost, test.runner_up = least(cost, work.sample.cost), work.sample.cost
