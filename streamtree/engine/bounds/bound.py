"""The bound check: one comparison that proves a node needs no scoring."""

import math

from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.tree.costs import (
    may_split,
    one_bit,
    required_gain,
    slack,
    standing,
    test_cost,
    tie_margin,
)
from streamtree.engine.tree.layout import LEAF, MULTIWAY, NONE, Node, Store, Tree
from streamtree.engine.tree.routing import separates

# Bits. With `min_gain`, this is about what the best of many useless tests gains in a large node.
MOST_CAUTION = 6.0
# Below so many tests in a row that each set few records apart, as on an id, a leaf is as cautious
# as the bound allows. Every record would pay for each further one.
LONGEST_CHAIN = 64


@inlined
def entry_gain(store: Store, node: Node) -> float:
    """Return the gain at which a leaf splits: the stop rule, plus part of the slack.

    The best of many useless tests saves a few bits, and more in a larger node. Using the slack
    here keeps the tree from chasing that noise.
    """
    if store.tolerance == 0 or store.min_gain == 0:
        return required_gain(store, node)
    bit, utmost = one_bit(store, node), required_gain(store, node) + slack(store, node) / 2
    if node.search.links_above == LONGEST_CHAIN:
        return utmost
    caution = store.tolerance * node.cost / 2
    if caution > MOST_CAUTION * bit:
        # Where records cost under a quarter of a bit, setting one rare record apart gains more.
        rarity = most(math.log2(node.weight / store.unit * bit / (4 * node.cost)), 0.0)
        # A deep leaf is one of very many, and some of those gain much by chance.
        caution = least(caution, (MOST_CAUTION * most(node.depth / 2, 1.0) + rarity) * bit)
    return least(store.min_gain * bit + caution, utmost)


@inlined
def can_stay(tree: Tree, index: int) -> bool:
    """Return whether an inner node may split, and its test still separates its records."""
    node = tree.nodes[index]
    if not may_split(tree.store, node) or node.gap.unmeasured:
        return False
    if node.kind == MULTIWAY:
        return tree.nodes[node.child].sibling != NONE
    return separates(node)


@inlined
def holds(tree: Tree, index: int) -> bool:
    store, node = tree.store, tree.nodes[index]
    tie = tie_margin(store, node)
    if node.kind == LEAF:
        if node.search.uniform or not may_split(store, node):
            return True
        highest_gain = node.cost - node.search.limit
        if node.search.patience > 0 and highest_gain <= required_gain(store, node) + slack(
            store, node
        ):
            return True
        return highest_gain < entry_gain(store, node) - tie
    if not can_stay(tree, index):
        return False
    cost, allowed = test_cost(tree, index), slack(store, node)
    if node.cost - cost < required_gain(store, node) - allowed - tie:
        return False
    return standing(tree, index, cost) + tie <= node.search.limit + allowed
