"""Which branch a value takes, and what a node remembers about the values around its test."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import select
from streamtree.engine.tree.layout import (
    EQUALS,
    MISSING,
    MULTIWAY,
    NONE,
    PRESENT,
    THRESHOLD,
    Node,
    Tree,
)
from streamtree.engine.tree.records import tested_value
from streamtree.engine.tree.sorting import reserve_keys


@inlined
def midpoint(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inlined
def side_of(kind: int, tested: float, value: float) -> int:
    """Return the branch of a binary test for a value that is not missing."""
    if kind == THRESHOLD:
        return int(value > tested)
    return int(kind == EQUALS and value != tested)


@inlined
def branch_of(node: Node, value: float) -> int:
    if node.kind == MULTIWAY:
        return int(value) if value == value else MISSING
    return side_of(node.kind, node.value, value) if value == value else node.missing_side


@inlined
def child_at(tree: Tree, node: Node, branch: int) -> int:
    """Return the child on a branch, or NONE."""
    if node.kind != MULTIWAY:
        return select(branch == 0, node.left, node.right)
    child = node.child
    while child != NONE and tree.nodes[child].branch != branch:
        child = tree.nodes[child].sibling
    return child


@inlined
def note_arrival(node: Node, value: float) -> bool:
    """Count a value in at an inner node. Return whether it gives the test a twin.

    A twin is a new test that splits the earlier records just as the node's test does. It follows
    from a value inside the gap around the threshold, a first missing value, a third nominal value,
    or any value under a presence test.
    """
    if value != value:
        node.n_missing += 1
        return node.n_missing == 1 and node.kind != MULTIWAY
    if node.kind == THRESHOLD:
        if (value < node.gap.low) | (value > node.gap.high):
            return False
        if value == node.gap.low:
            node.gap.n_low += 1
        elif value == node.gap.high:
            node.gap.n_high += 1
        elif value <= node.value:
            node.gap.low, node.gap.n_low = value, 1
            return True
        else:
            node.gap.high, node.gap.n_high = value, 1
            return True
        return False
    if node.kind == EQUALS:
        equal = value == node.value
        if (node.gap.n_high == 0) & (not equal):
            node.gap.high = value
        node.gap.n_low += equal
        node.gap.n_high += not equal
        if (not equal) & (value != node.gap.high) & (node.gap.high == node.gap.high):
            node.gap.high = math.nan
            return True
        return False
    node.gap.n_low += 1
    return node.kind == PRESENT


@inlined
def note_departure(node: Node, value: float) -> None:
    if value != value:
        node.n_missing -= 1
    elif node.kind == THRESHOLD:
        node.gap.n_low -= value == node.gap.low
        node.gap.n_high -= value == node.gap.high
    elif node.kind == EQUALS and value != node.value:
        node.gap.n_high -= 1
    else:
        node.gap.n_low -= 1
    if node.kind != MULTIWAY and not separates(node):
        node.gap.unmeasured = True


@inlined
def separates(node: Node) -> bool:
    """Return whether a binary test still has records on both sides."""
    return node.gap.n_low > 0 and (node.n_missing if node.kind == PRESENT else node.gap.n_high) > 0


@kernel
def measure(tree: Tree, index: int) -> None:
    """Take the counts around a node's test afresh from its rows, which are in `work.rows`.

    This leaves the rows' values of the tested feature in `work.sort.keys`.
    """
    node, work = tree.nodes[index], tree.work
    reserve_keys(work, node.size)
    for at in range(node.size):
        work.sort.keys[at] = tested_value(tree.store.records, work.rows[at], node)
    node.gap.low, node.gap.high = -math.inf, math.inf
    node.gap.n_low = node.gap.n_high = node.n_missing = 0
    for at in range(node.size):
        note_arrival(node, work.sort.keys[at])
    if node.kind == THRESHOLD and separates(node):
        node.value = midpoint(node.gap.low, node.gap.high)
    node.gap.unmeasured = False
