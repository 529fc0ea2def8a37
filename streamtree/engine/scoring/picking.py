"""Scoring one feature's entries, and identifying its best test if that could win."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import clear, least, most, part, select
from streamtree.engine.scoring.sweeps import score_multiway, sweep_entropy, sweep_squares
from streamtree.engine.scoring.tabulated import sweep_tabulated, sweep_two_classes
from streamtree.engine.tree.band import measure_band
from streamtree.engine.tree.costs import xlogx
from streamtree.engine.tree.layout import (
    EQUALS,
    GAIN_RATIO,
    GINI,
    INFO_GAIN,
    LEAF,
    NONE,
    PRESENT,
    THRESHOLD,
    WEIGHTED_GAIN,
    Feature,
    Test,
    Tree,
    Workspace,
)
from streamtree.engine.tree.ledgers import open_ledger
from streamtree.engine.tree.routing import midpoint, side_of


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


@inlined
def _best_entry(
    work: Workspace, feature: Feature, good: float, right: Span[f64], left: Span[f64]
) -> int:
    """Return the entry with the lowest value whose test costs at most `good`, or NONE."""
    values, best = work.entries.values, NONE
    for at in range(right.length):
        if right[at] <= good or (left.length > 0 and left[at] <= good):
            if not feature.nominal:
                return at
            if best == NONE or _sorts_before(feature, int(values[at]), int(values[best])):
                best = at
    return best


@kernel
def _bound_others(tree: Tree, test: Test, best: int, right: Span[f64], left: Span[f64]) -> None:
    """Exact mode: lower `runner_up` to the cost of the tests at the other entries."""
    has_missing, runner_up = left.length > 0, test.runner_up
    plain_entropy = tree.store.criterion in (INFO_GAIN, WEIGHTED_GAIN)
    has_threshold = test.kind == THRESHOLD and not has_missing
    if plain_entropy and has_threshold and measure_band(tree.work, test, right, best):
        return
    for at in range(right.length):
        cost = least(right[at], left[at]) if has_missing else right[at]
        runner_up = least(select(at == best, math.inf, cost), runner_up)
    test.runner_up = runner_up


@kernel
def _pick(tree: Tree, feature: Feature, test: Test, right: Span[f64], left: Span[f64]) -> None:
    """Identify the test that costs `test.cost`, given the costs with missing values on each side.

    Ties go to the lower value, then to missing values on the left, and last to the presence test.
    """
    work, values, count = tree.work, tree.work.entries.values, tree.work.entries.count
    has_missing, good, n_values = left.length > 0, test.cost + work.tie, 0
    for at in range(count if feature.nominal else 0):
        n_values += right[at] < math.inf
    # After the last number there is no threshold, and one nominal value has no rest.
    right = part(
        right, 0, (count if n_values > 1 else 0) if feature.nominal else most(count - 1, 0)
    )
    best = _best_entry(work, feature, good, right, left)
    test.n_branches, test.runner_up, test.value = 2, work.cost, 0.0
    if best != NONE:
        test.missing_side = 0 if has_missing and left[best] <= good else 1
        test.kind = EQUALS if feature.nominal else THRESHOLD
        test.value = values[best] if feature.nominal else midpoint(values[best], values[best + 1])
        if has_missing:
            other_side = left[best] if test.missing_side else right[best]
            test.runner_up = least(least(other_side, left[count]), work.cost)
    else:
        test.kind = PRESENT if has_missing and count and left[count] <= good else LEAF
        test.missing_side = 1
    if tree.store.criterion == GAIN_RATIO:
        test.split_cost = _split_cost(tree, test)
    # With two nominal values, the tests on the other one are the same tests mirrored.
    test.has_mirror = n_values == 2 and best != NONE
    if tree.store.tolerance == 0 and not test.has_mirror:
        _bound_others(tree, test, best, right, left)


@inlined
def _must_be_picked(work: Workspace, number: int) -> bool:
    return work.tests[number].cost <= work.pick_below + work.tie or number == work.own_feature


@inlined
def is_wanted(work: Workspace, number: int) -> bool:
    """Return whether a feature whose lowest cost is known must still have its entries scored."""
    return _must_be_picked(work, number) or work.tests[number].cost < work.keep_below


@inlined
def _score_binary(tree: Tree, number: int, has_missing: bool) -> None:
    work, feature = tree.work, tree.store.features[number]
    test, count = work.tests[number], work.entries.count
    lowest, sides = math.inf, 2 if has_missing else 1
    costs = part(work.costs, 0, sides * (count + 1))
    for side in range(sides):
        side_costs = part(costs, side * (count + 1), count + 1)
        if work.has_steps and not side and not feature.nominal:
            lowest = sweep_tabulated(tree, side_costs)
        elif work.is_plain and work.n_classes == 2 and not feature.nominal:
            lowest = least(sweep_two_classes(tree, side_costs, side == 1), lowest)
        elif tree.store.criterion < GINI:
            lowest = least(sweep_entropy(tree, side_costs, side == 1, feature.nominal), lowest)
        else:
            lowest = least(sweep_squares(tree, side_costs, side == 1, feature.nominal), lowest)
    test.kind, test.cost = LEAF, lowest
    if _must_be_picked(work, number):
        left = part(costs, count + 1, costs.length - count - 1)
        _pick(tree, feature, test, costs, left)
        if test.kind != LEAF and not tree.store.multiway:
            work.pick_below = least(work.pick_below, lowest)


@kernel
def score_entries(tree: Tree, number: int, has_missing: bool) -> None:
    """Set the cost of feature `number` in `work.tests`, and its test too if that is wanted."""
    work, test = tree.work, tree.work.tests[number]
    clear(test.band)
    if has_missing:
        _count_missing(tree)
    if tree.store.features[number].nominal and tree.store.multiway:
        score_multiway(tree, test, has_missing)
    else:
        _score_binary(tree, number, has_missing)
    if test.cost < work.keep_below:
        open_ledger(tree, tree.nodes[work.ledger_owner], number)
