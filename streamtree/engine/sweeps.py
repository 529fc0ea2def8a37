"""The cost of every test on one feature, from its entries in order of value, and the best one."""

from __future__ import annotations

import math

from streamtree.engine.band import measure_band
from streamtree.engine.compiling import inlined, kernel
from streamtree.engine.costs import xlogx
from streamtree.engine.layout import (
    EQUALS,
    GAIN_RATIO,
    GINI,
    INFO_GAIN,
    LEAF,
    MULTIWAY,
    NONE,
    PRESENT,
    THRESHOLD,
    WEIGHTED_GAIN,
    Feature,
    Test,
    Tree,
    Workspace,
)
from streamtree.engine.ledgers import open_ledger
from streamtree.engine.memory import Span, f64
from streamtree.engine.primitives import clear, least, most, part, select
from streamtree.engine.routing import midpoint, side_of
from streamtree.engine.tabulated import sweep_tabulated


@kernel
def _sweep_entropy(tree: Tree, costs: Span[f64], missing_left: bool, nominal: bool) -> float:
    """Move the entries to the left branch one by one, and return the lowest cost met.

    `costs[i]` becomes the cost after entry `i`, or infinity if the next entry has the same value.
    `costs[count]` is the cost before the first. A nominal feature starts over at each value.
    """
    work, table = tree.work, tree.store.xlogx
    entries, totals, left = work.entries, work.totals, work.left_totals
    order, values, labels, weights = entries.order, entries.values, entries.labels, entries.weights
    class_terms, weight, kept = work.left_sums, work.weight, 1 - work.penalty
    moved, terms = 0, -work.penalty * xlogx(table, weight)
    for label in range(work.n_classes):
        count = work.missing_totals[label] if missing_left else 0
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
    rest = work.weight - moved
    return work.base - left / most(moved, 1) - select(rest > 0, right / most(rest, 1), 0.0)


@kernel
def _sweep_squares(tree: Tree, costs: Span[f64], missing_left: bool, nominal: bool) -> float:
    """Do as `_sweep_entropy` does, for Gini, chi-square and squared error."""
    work = tree.work
    entries, sums, left, factors = work.entries, work.sums, work.left_sums, work.factors
    order, values, labels, amounts = entries.order, entries.values, entries.labels, entries.amounts
    moved, left_squares, right_squares = 0, 0.0, 0.0
    for label in range(work.n_classes):
        left[label] = work.missing_sums[label] if missing_left else 0.0
        moved += work.missing_totals[label] if missing_left else 0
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
                left[label] = work.missing_sums[label] if missing_left else 0.0
            moved, left_squares, right_squares = first_moved, first_left, first_right
            value_start = at + 1
    return lowest


@kernel
def _count_missing(tree: Tree) -> None:
    work, entries = tree.work, tree.work.entries
    for label in range(work.n_classes):
        work.missing_totals[label] = work.totals[label]
        work.missing_sums[label] = work.sums[label]
    squares = tree.store.criterion >= GINI
    for at in range(entries.count):
        entry = entries.order[at]
        work.missing_totals[entries.labels[entry]] -= entries.weights[entry]
        if squares:
            work.missing_sums[entries.labels[entry]] -= entries.amounts[entry]


@inlined
def _class_term(tree: Tree, label: int, count: int, weight: int) -> float:
    """Return what one class of a branch of `weight` adds to the cost of a multiway test."""
    table, work = tree.store.xlogx, tree.work
    if tree.store.criterion >= GINI:
        return work.factors[label] * count * (weight - count) / weight
    return xlogx(table, weight) * count / weight - xlogx(table, count)


@kernel
def _score_multiway(tree: Tree, test: Test, has_missing: bool) -> None:
    work, entries = tree.work, tree.work.entries
    order, counts = entries.order, work.left_totals
    for label in range(work.n_classes):
        counts[label] = 0
    cost, split_cost = 0.0, xlogx(tree.store.xlogx, work.weight)
    n_branches, value_start, weight, missing_weight = 0, 0, 0, work.weight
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
        for label in range(work.n_classes):
            cost += _class_term(tree, label, work.missing_totals[label], missing_weight)
    cost += work.penalty * split_cost
    test.kind = MULTIWAY if n_branches > 1 and cost <= work.cost + work.tie else LEAF
    test.n_branches, test.split_cost, test.value, test.missing_side = n_branches, split_cost, 0.0, 0
    test.cost, test.runner_up = least(cost, work.cost), work.cost


@kernel
def _sorts_before(feature: Feature, first: int, second: int) -> bool:
    spellings, extents = feature.spellings, feature.extents
    start, other_start = extents[2 * first], extents[2 * second]
    length, other_length = extents[2 * first + 1] - start, extents[2 * second + 1] - other_start
    for at in range(least(length, other_length)):
        if spellings[start + at] != spellings[other_start + at]:
            return spellings[start + at] < spellings[other_start + at]
    return length < other_length


@kernel
def _split_cost(tree: Tree, test: Test) -> float:
    work, entries, table = tree.work, tree.work.entries, tree.store.xlogx
    sent_away = 0  # from the side that takes missing values
    for at in range(entries.count):
        entry = entries.order[at]
        if side_of(test.kind, test.value, entries.values[at]) != test.missing_side:
            sent_away += entries.weights[entry]
    rest = work.weight - sent_away
    return xlogx(table, work.weight) - xlogx(table, sent_away) - xlogx(table, rest)


@kernel
def _pick(tree: Tree, feature: Feature, test: Test, right: Span[f64], left: Span[f64]) -> None:
    """Identify the test that costs `test.cost`, given the costs with missing values on each side.

    Ties go to the lower value, then to missing values on the left, and last to the presence test.
    """
    work, entries = tree.work, tree.work.entries
    values, count = entries.values, entries.count
    has_missing = left.length > 0
    n_values = 0
    for at in range(count if feature.nominal else 0):
        n_values += right[at] < math.inf
    # After the last number there is no threshold, and one nominal value has no rest.
    candidates = (count if n_values > 1 else 0) if feature.nominal else most(count - 1, 0)
    good, best = test.cost + work.tie, -1
    for at in range(candidates):
        if right[at] <= good or (has_missing and left[at] <= good):
            if not feature.nominal:
                best = at
                break
            if best < 0 or _sorts_before(feature, int(values[at]), int(values[best])):
                best = at
    test.n_branches, test.runner_up, test.value = 2, work.cost, 0.0
    if best >= 0:
        test.missing_side = 0 if has_missing and left[best] <= good else 1
        value = values[best]
        test.kind = EQUALS if feature.nominal else THRESHOLD
        test.value = value if feature.nominal else midpoint(value, values[best + 1])
        if has_missing:
            other_side = left[best] if test.missing_side else right[best]
            test.runner_up = least(least(other_side, left[count]), work.cost)
    else:
        test.kind = PRESENT if has_missing and count and left[count] <= good else LEAF
        test.missing_side = 1
    if tree.store.criterion == GAIN_RATIO:
        test.split_cost = _split_cost(tree, test)
    # With two nominal values, the tests on the other one are the same tests mirrored.
    test.has_mirror = n_values == 2 and best >= 0
    if tree.store.tolerance == 0 and not test.has_mirror:
        runner_up = test.runner_up
        for at in range(candidates):
            cost = least(right[at], left[at]) if has_missing else right[at]
            runner_up = least(select(at == best, math.inf, cost), runner_up)
        test.runner_up = runner_up
        plain_entropy = tree.store.criterion in (INFO_GAIN, WEIGHTED_GAIN)
        if plain_entropy and test.kind == THRESHOLD and not has_missing:
            measure_band(work, test, right, best)


@inlined
def is_wanted(work: Workspace, number: int) -> bool:
    """Return whether a feature's best test, whose cost is known, must be identified."""
    return work.tests[number].cost <= work.pick_below + work.tie or number == work.own_feature


@kernel
def score_entries(tree: Tree, number: int, has_missing: bool) -> None:
    """Set the cost of feature `number` in `work.tests`, and its test too if that is wanted."""
    work, feature = tree.work, tree.store.features[number]
    test, count = work.tests[number], work.entries.count
    clear(test.band)
    if work.ledger_owner != NONE:
        open_ledger(tree, tree.nodes[work.ledger_owner], number)
    if has_missing:
        _count_missing(tree)
    if feature.nominal and tree.store.multiway:
        _score_multiway(tree, test, has_missing)
        return
    lowest, sides = math.inf, 2 if has_missing else 1
    costs = part(work.costs, 0, sides * (count + 1))
    for side in range(sides):
        side_costs = part(costs, side * (count + 1), count + 1)
        if work.has_steps and not side and not feature.nominal:
            lowest = sweep_tabulated(tree, side_costs)
        elif tree.store.criterion < GINI:
            lowest = least(_sweep_entropy(tree, side_costs, side == 1, feature.nominal), lowest)
        else:
            lowest = least(_sweep_squares(tree, side_costs, side == 1, feature.nominal), lowest)
    test.kind, test.cost = LEAF, lowest
    if is_wanted(work, number):
        left = part(costs, count + 1, costs.length - count - 1)
        _pick(tree, feature, test, costs, left)
        if test.kind != LEAF and not tree.store.multiway:
            work.pick_below = least(work.pick_below, lowest)
