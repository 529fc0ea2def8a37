"""Counting rows in and out of a node, whether it keeps class counts or a mean."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.tree.class_counts import (
    class_cost,
    class_removal_charge,
    class_share,
    count_for,
    counts_of,
)
from streamtree.engine.tree.criteria import is_regression
from streamtree.engine.tree.layout import ClassCount, Node, Store, Tree
from streamtree.engine.tree.target_means import add_target, centred

# Recent counts keep these shares of their weight with each record through the node.
FAST_FADE, SLOW_FADE = 0.8, 0.98
# Records after which a slowly fading count has all but vanished.
RECENT_ROWS = 256
# Below this depth a path is mostly a chain of ties, where a review scores every node on it.
DEEP = 64
# Adding and taking away this keeps fading counts out of the slow subnormal range.
_TINY = 1e-80


@inlined
def target_of(store: Store, row: int) -> float:
    """Return a row's number or class."""
    return store.targets[row] if is_regression(store) else float(store.labels[row])


@inlined
def set_target(store: Store, row: int, target: float) -> None:
    if is_regression(store):
        store.targets[row], store.labels[row] = target, 0
    else:
        store.labels[row] = int(target)


@inlined
def count_row(tree: Tree, index: int, row: int, sign: int) -> None:
    """Count a row in (1) or out (-1). `update_cost` must follow."""
    store, node = tree.store, tree.nodes[index]
    weight = sign * tree.links[row].weight
    node.weight += weight
    node.size += sign
    node.newest = most(node.newest, row)
    if is_regression(store):
        add_target(node, store.targets[row], weight)
    else:
        count_for(tree, node, store.labels[row]).weight += weight


@inlined
def update_cost(tree: Tree, index: int) -> None:
    if not is_regression(tree.store):
        tree.nodes[index].cost = class_cost(tree, tree.nodes[index])


@inlined
def held_amount(store: Store, node: Node, count: ClassCount) -> float:
    """Return what a node's held records say of a class, or of the target, times their weight."""
    return node.mean * node.weight if is_regression(store) else float(count.weight)


@inlined
def plain_answer(store: Store, node: Node, count: ClassCount) -> float:
    return node.mean if is_regression(store) else count.weight / node.weight


@kernel
def removal_charge(tree: Tree, node: Node, row: int) -> float:
    """Return the most that removing a row can lower the cost of any test at a node."""
    if is_regression(tree.store):
        return math.inf
    return class_removal_charge(tree, node, tree.store.labels[row], tree.links[row].weight)


@inlined
def share_of_cost(tree: Tree, node: Node, row: int) -> float:
    """Return about how much of a node's cost is owed to one of its rows."""
    store, weight = tree.store, tree.links[row].weight
    if is_regression(store):
        return weight * centred(node, store.targets[row]) ** 2
    return class_share(tree, node, store.labels[row], weight)


@kernel
def recount(tree: Tree, index: int, size: int) -> None:
    """Count a node afresh from its rows, which are in `work.rows`, newest first."""
    node = tree.nodes[index]
    node.weight = node.size = 0
    counts = counts_of(tree, node)
    for at in range(counts.length):
        counts[at].weight = 0
    for at in range(size - 1, -1, -1):
        count_row(tree, index, tree.work.rows[at], 1)
    update_cost(tree, index)


@inlined
def is_timeless(store: Store, depth: int) -> bool:
    """Return whether nodes this deep depend on their records alone, so their review can wait.

    Exact nodes do, if they keep no recent counts and no running mean.
    """
    is_exact = store.tolerance == 0 and not store.bagging
    return is_exact and depth >= DEEP and not is_regression(store)


@inlined
def _add_recent(tree: Tree, node: Node, row: int, fast: float, slow: float) -> None:
    store, weight = tree.store, tree.links[row].weight
    amount = store.targets[row] if is_regression(store) else 1.0
    count = count_for(tree, node, store.labels[row])
    node.fast_mass += fast * weight
    node.slow_mass += slow * weight
    count.fast += fast * weight * amount
    count.slow += slow * weight * amount


@inlined
def _fade(count: ClassCount) -> None:
    count.fast = count.fast * FAST_FADE + _TINY - _TINY
    count.slow = count.slow * SLOW_FADE + _TINY - _TINY


@inlined
def fade_in(tree: Tree, node: Node, row: int) -> None:
    """Fade a node's recent counts, and add its newest row."""
    counts = counts_of(tree, node)
    _fade(counts[0])
    _fade(counts[1])
    for at in range(2, counts.length):
        _fade(counts[at])
    node.fast_mass *= FAST_FADE
    node.slow_mass *= SLOW_FADE
    _add_recent(tree, node, row, 1.0, 1.0)


@kernel
def recount_recent(tree: Tree, index: int, size: int) -> None:
    """Make a node's recent counts from its newest rows, which are first in `work.rows`."""
    node = tree.nodes[index]
    if not tree.store.smoothing or is_timeless(tree.store, node.depth):
        return
    node.fast_mass = node.slow_mass = 0.0
    counts = counts_of(tree, node)
    for at in range(counts.length):
        counts[at].fast = counts[at].slow = 0.0
    fast = slow = 1.0
    for at in range(least(size, RECENT_ROWS)):
        _add_recent(tree, node, tree.work.rows[at], fast, slow)
        fast, slow = fast * FAST_FADE, slow * SLOW_FADE


@kernel
def clear_class(tree: Tree, node: Node, label: int) -> None:
    """Erase a class that no held record has from a node's recent counts."""
    counts = counts_of(tree, node)
    fast, slow, is_there = 0.0, 0.0, False
    for at in range(counts.length):
        if counts[at].label == label:
            is_there, counts[at].fast, counts[at].slow = counts[at].slow > 0, 0.0, 0.0
        fast, slow = fast + counts[at].fast, slow + counts[at].slow
    if is_there:
        node.fast_mass, node.slow_mass = fast, slow
