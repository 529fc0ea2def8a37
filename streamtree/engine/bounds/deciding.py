"""Deciding what a node whose bound is exceeded should be, doing the cheapest things first."""

from streamtree.engine.bounds.balancing import LONG_CHAIN, balance, may_balance
from streamtree.engine.bounds.bound import can_stay, entry_gain
from streamtree.engine.bounds.contest import KEEP, contest
from streamtree.engine.bounds.expiry import looking_ahead_suffices
from streamtree.engine.bounds.floors import add_new_rows, draw_features, pay_debt, set_limit
from streamtree.engine.bounds.probing import probe, probe_is_due
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.tree.band import copy_band, doubt_own_choice
from streamtree.engine.tree.costs import (
    gain_divisor,
    may_split,
    required_gain,
    slack,
    standing,
    test_cost,
    tie_margin,
    widest_split,
)
from streamtree.engine.tree.criteria import has_no_bound, is_ratio
from streamtree.engine.tree.layout import LEAF, NONE, Tree
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.records import rows_agree

# Raised floors are enough if at most this share of the slack is used; the rest buys time.
PASSING_SHARE = 0.55
# A leaf that its bound lets wait still looks for a test when it has grown by this share.
PATIENCE = 0.4


@inlined
def _is_sliver(tree: Tree, index: int) -> bool:
    """Return whether a test that sets apart just a record or two could give way to a leaf.

    On an id, each noisy record would otherwise add such a test to a chain that never ends.
    """
    store, node = tree.store, tree.nodes[index]
    if store.tolerance == 0 or store.min_gain == 0 or is_ratio(store):
        return False
    return least(tree.nodes[node.left].size, tree.nodes[node.right].size) <= 2


@inlined
def _is_defended(tree: Tree, index: int) -> bool:
    """Return whether the node has a test that may stay if no rival beats it."""
    store, node = tree.store, tree.nodes[index]
    if node.kind == LEAF or not can_stay(tree, index):
        return False
    if has_no_bound(store):
        return False  # p-values of different degrees of freedom have no bound
    gain = node.cost - test_cost(tree, index)
    if _is_sliver(tree, index) and gain < entry_gain(store, node) - tree.work.tie:
        return False
    return gain >= required_gain(store, node) - slack(store, node) - tree.work.tie


@inlined
def _set_penalty(tree: Tree, index: int, penalty: float) -> None:
    node = tree.nodes[index]
    node.search.debt += most(node.search.penalty - penalty, 0.0) * widest_split(tree.store, node)
    node.search.penalty = tree.work.penalty = penalty


@kernel
def _floors_suffice(tree: Tree, index: int, bar: float, defended: bool) -> bool:
    """Raise the floors without scoring any feature on all rows. Return whether that is enough."""
    store, node = tree.store, tree.nodes[index]
    may_wait = defended or (node.kind == LEAF and node.search.patience > 0)
    if not defended:
        bar = node.cost - required_gain(store, node)
    if may_wait and node.search.reserve and store.tolerance:
        return looking_ahead_suffices(tree, index, bar)
    add_new_rows(tree, index)
    set_limit(tree, index)
    return may_wait and bar + tree.work.tie <= node.search.limit + PASSING_SHARE * slack(
        store, node
    )


@kernel
def _is_uniform(tree: Tree, index: int) -> bool:
    rows = fetch_rows(tree, index)
    for at in range(1, rows.length):
        if not rows_agree(tree.store.records, rows[0], tree.store.records, rows[at]):
            return False
    return True


@kernel
def _raise_ratio(tree: Tree, index: int, winner: int) -> int:
    """Find the test with the highest gain ratio, by Dinkelbach's iteration from `winner`."""
    node, work = tree.nodes[index], tree.work
    while node.cost - work.tests[winner].cost > slack(tree.store, node) / 2 + work.tie:
        test = work.tests[winner]
        _set_penalty(tree, index, node.search.penalty + (node.cost - test.cost) / test.split_cost)
        winner = contest(tree, index, node.cost + work.tie, NONE, winner)
    return winner


@kernel
def _wait_or_probe(tree: Tree, index: int) -> int:
    """Set when a leaf with no good test looks again. Return a test found by probing, or NONE."""
    store, node = tree.store, tree.nodes[index]
    if store.tolerance == 0 or store.min_gain == 0:
        return NONE
    node.search.patience = int(node.size * PATIENCE) + 1
    return probe(tree, index) if probe_is_due(tree, index, 0.0) else NONE


@inlined
def _choose_test(tree: Tree, index: int, bar: float, cost: float, defended: bool) -> int:
    """Decide by scoring features on all the node's rows. Its own test costs `cost`, if defended."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    node.search.uniform = not defended and may_split(store, node) and _is_uniform(tree, index)
    if node.search.uniform or not may_split(store, node):
        node.search.scored = False
        return NONE
    if store.bagging and (not node.search.scored or not defended):
        draw_features(tree, index)
        if defended:
            tree.floors[index, node.choice] = 0.0
    node.search.scored, node.search.covers_to = True, node.newest + 1
    winner = contest(tree, index, bar, node.choice if defended else NONE, NONE)
    if winner == KEEP:
        set_limit(tree, index)
        return KEEP
    if winner == NONE:
        node.search.balanced = False
        return _wait_or_probe(tree, index)
    if is_ratio(store):
        winner = _raise_ratio(tree, index, winner)
    test, node.search.balanced = work.tests[winner], False
    is_in_chain = node.search.links_above >= LONG_CHAIN
    if is_in_chain and may_balance(store, node, winner, test.kind, test.cost):
        balanced = balance(tree, index, winner)
        winner = winner if balanced == NONE else balanced
    if store.tolerance == 0:
        # The floor of a node's own feature leaves out its test, which the old one now rejoins.
        if defended:
            tree.floors[index, node.choice] = least(tree.floors[index, node.choice], cost)
        tree.floors[index, winner] = work.tests[winner].runner_up
        copy_band(node.search.band, work.tests[winner].band)
    return winner


@kernel
def decide(tree: Tree, index: int) -> int:
    """Return KEEP, NONE for a leaf, or the choice whose test in `work.tests` the node should take.

    Unless the answer is KEEP, `set_limit` must follow.
    """
    store, work, node = tree.store, tree.work, tree.nodes[index]
    work.tie, work.penalty = tie_margin(store, node), 0.0
    defended = _is_defended(tree, index)
    cost = test_cost(tree, index) if defended else 0.0
    if is_ratio(store):
        ratio = (node.cost - cost) / gain_divisor(tree, index) if defended else 0.0
        _set_penalty(tree, index, most(ratio, 0.0))
    pay_debt(tree, index)
    if defended and node.search.scored and probe_is_due(tree, index, node.cost - cost):
        found = probe(tree, index)
        if found != NONE:
            return found
    bar = standing(tree, index, cost) if defended else node.cost - entry_gain(store, node)
    if node.kind != LEAF and not defended:
        doubt_own_choice(tree, index)
    if (
        node.search.scored
        and may_split(store, node)
        and _floors_suffice(tree, index, bar, defended)
    ):
        return KEEP
    return _choose_test(tree, index, bar, cost, defended)
