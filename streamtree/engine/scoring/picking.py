"""Scoring one feature's entries, and identifying its best test if that could win."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.objects import sorts_before
from streamtree.engine.jit.primitives import clear, least, most, part, select
from streamtree.engine.scoring.sweeps import score_multiway, sweep_entropy, sweep_squares
from streamtree.engine.scoring.tabulated import sweep_tabulated, sweep_two_classes
from streamtree.engine.tree.band import measure_band
from streamtree.engine.tree.costs import surprise
from streamtree.engine.tree.criteria import (
    SQUARES_PER_BIT,
    is_adjusted,
    is_chi_square,
    is_entropy,
    is_ratio,
    xlogx,
)
from streamtree.engine.tree.layout import (
    EQUALS,
    INFO_GAIN,
    LEAF,
    NONE,
    PRESENT,
    THRESHOLD,
    WEIGHTED_GAIN,
    Feature,
    Tree,
)
from streamtree.engine.tree.ledgers import open_ledger
from streamtree.engine.tree.records import sparse_choice
from streamtree.engine.tree.routing import midpoint, side_of
from streamtree.engine.tree.workspace import Test, Workspace


@kernel
def _count_missing(tree: Tree) -> None:
    work, entries = tree.work, tree.work.entries
    for label in range(work.sample.n_classes):
        work.sweep.missing_totals[label] = work.sample.totals[label]
        work.sweep.missing_sums[label] = work.sample.sums[label]
    squares = not is_entropy(tree.store)
    for at in range(entries.count):
        entry = entries.order[at]
        work.sweep.missing_totals[entries.labels[entry]] -= entries.weights[entry]
        if squares:
            work.sweep.missing_sums[entries.labels[entry]] -= entries.amounts[entry]


@kernel
def _split_cost(tree: Tree, test: Test) -> float:
    work, entries, table = tree.work, tree.work.entries, tree.store.xlogx
    sent_away = 0  # from the side that takes missing values
    for at in range(entries.count):
        entry = entries.order[at]
        if side_of(test.kind, test.value, entries.values[at]) != test.missing_side:
            sent_away += entries.weights[entry]
    rest = work.sample.weight - sent_away
    return xlogx(table, work.sample.weight) - xlogx(table, sent_away) - xlogx(table, rest)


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
            if best == NONE or sorts_before(feature.spellings, int(values[at]), int(values[best])):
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
    test.n_branches, test.runner_up, test.value = 2, work.sample.cost, 0.0
    if best != NONE:
        test.missing_side = 0 if has_missing and left[best] <= good else 1
        test.kind = EQUALS if feature.nominal else THRESHOLD
        test.value = values[best] if feature.nominal else midpoint(values[best], values[best + 1])
        if has_missing:
            other_side = left[best] if test.missing_side else right[best]
            test.runner_up = least(least(other_side, left[count]), work.sample.cost)
    else:
        test.kind = PRESENT if has_missing and count and left[count] <= good else LEAF
        test.missing_side = 1
    if is_ratio(tree.store):
        test.split_cost = _split_cost(tree, test)
    # With two nominal values, the tests on the other one are the same tests mirrored.
    test.has_mirror = n_values == 2 and best != NONE
    if tree.store.tolerance == 0 and not test.has_mirror:
        _bound_others(tree, test, best, right, left)


@inlined
def must_be_picked(work: Workspace, choice: int) -> bool:
    return work.tests[choice].cost <= work.pick_below + work.tie or choice == work.own_choice


@inlined
def is_wanted(work: Workspace, choice: int) -> bool:
    """Return whether a column whose lowest cost is known must still have its entries scored."""
    return must_be_picked(work, choice) or work.tests[choice].cost < work.keep_below


@inlined
def _score_binary(tree: Tree, choice: int, feature: Feature, has_missing: bool) -> None:
    work, test, count = tree.work, tree.work.tests[choice], tree.work.entries.count
    lowest, sides = math.inf, 2 if has_missing else 1
    costs = part(work.sweep.costs, 0, sides * (count + 1))
    for side in range(sides):
        side_costs = part(costs, side * (count + 1), count + 1)
        if work.sweep.has_steps and not side and not feature.nominal:
            lowest = sweep_tabulated(tree, side_costs)
        elif work.sample.is_plain and work.sample.n_classes == 2 and not feature.nominal:
            lowest = least(sweep_two_classes(tree, side_costs, side == 1), lowest)
        elif is_entropy(tree.store):
            lowest = least(sweep_entropy(tree, side_costs, side == 1, feature.nominal), lowest)
        else:
            lowest = least(sweep_squares(tree, side_costs, side == 1, feature.nominal), lowest)
    test.kind, test.cost = LEAF, lowest
    if must_be_picked(work, choice):
        left = part(costs, count + 1, costs.length - count - 1)
        _pick(tree, feature, test, costs, left)
        if test.kind != LEAF and not tree.store.multiway:
            work.pick_below = least(work.pick_below, lowest)


@kernel
def _adjusted_cost(tree: Tree, test: Test) -> float:
    """Return what a test is ranked by where its number of branches counts too."""
    sample, unit = tree.work.sample, tree.store.unit
    gain, n_classes = sample.cost - test.cost, 0
    if not is_chi_square(tree.store):
        return sample.cost - gain / math.log2(test.n_branches)
    for label in range(sample.n_classes):
        n_classes += sample.totals[label] > 0
    if gain <= tree.work.tie:
        return sample.cost
    freedom = (test.n_branches - 1) * (n_classes - 1)
    return sample.cost - unit * surprise(gain * SQUARES_PER_BIT / unit, freedom)


@kernel
def score_entries(tree: Tree, choice: int, number: int, has_missing: bool) -> None:
    """Set a choice's cost in `work.tests` to that of feature `number`, and its test if wanted."""
    store, work, test = tree.store, tree.work, tree.work.tests[choice]
    clear(test.band)
    if has_missing:
        _count_missing(tree)
    if store.features[number].nominal and store.multiway:
        score_multiway(tree, test, has_missing)
    else:
        _score_binary(tree, choice, store.features[number], has_missing)
    test.feature, test.ranking = number, test.cost
    if is_adjusted(store) and test.kind != LEAF:
        test.ranking = _adjusted_cost(tree, test)
    if test.cost < work.keep_below and choice != sparse_choice(store):
        open_ledger(tree, tree.nodes[work.sample.owner], choice)
