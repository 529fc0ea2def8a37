"""What nodes and tests cost under each criterion, and the rules stated in those costs."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.tree.class_counts import class_factor, counts_of
from streamtree.engine.tree.criteria import (
    SQUARES_PER_BIT,
    is_chi_square,
    is_ratio,
    is_regression,
    xlogx,
)
from streamtree.engine.tree.layout import MULTIWAY, NONE, WEIGHTED_GAIN, Node, Store, Tree

# The slack is `tolerance * (cost + SLACK_BITS)`, so that small nodes get some too.
SLACK_BITS = 80.0
# A node that costs this many times `min_gain` may split at no gain, as XOR needs.
ESCAPE = 128.0
# Costs within this share of the terms they are summed from are equal. It is a hundred times the
# rounding error of a million terms, so the order of summing never breaks a tie.
TIE = 1e-11


@kernel
def branches_cost(tree: Tree, index: int) -> float:
    """Return the sum of costs over the branches of a node's test."""
    cost = 0.0
    child = tree.nodes[index].child
    while child != NONE:
        node = tree.nodes[child]
        if is_chi_square(tree.store):
            counts = counts_of(tree, node)
            for at in range(counts.length):
                others = (node.weight - counts[at].weight) / most(node.weight, 1)
                factor = class_factor(tree, tree.nodes[index], counts[at].label)
                cost += factor * counts[at].weight * others
        else:
            cost += node.cost
        child = node.sibling
    return cost


@inlined
def test_cost(tree: Tree, index: int) -> float:
    node = tree.nodes[index]
    if node.kind == MULTIWAY or is_chi_square(tree.store):
        return branches_cost(tree, index)
    return tree.nodes[node.left].cost + tree.nodes[node.right].cost


@kernel
def gain_divisor(tree: Tree, index: int) -> float:
    """Return what gain ratio or weighted gain divides the gain of a node's test by."""
    table = tree.store.xlogx
    split_cost = xlogx(table, tree.nodes[index].weight)
    n_branches = 0
    child = tree.nodes[index].child
    while child != NONE:
        split_cost -= xlogx(table, tree.nodes[child].weight)
        n_branches += 1
        child = tree.nodes[child].sibling
    return split_cost if is_ratio(tree.store) else math.log2(n_branches)


@inlined
def standing(tree: Tree, index: int, cost: float) -> float:
    """Return what a rival must cost, at most, to match a node's test, which costs `cost`.

    Under gain ratio, tests are charged `penalty` for each bit of split information. With the
    present test's ratio as the penalty, a rival has a higher ratio just when it costs less than
    no split does. If the ratio has fallen below the penalty, the floors overstate rivals.
    """
    node = tree.nodes[index]
    if is_ratio(tree.store):
        ratio = (node.cost - cost) / gain_divisor(tree, index)
        return node.cost + most(node.search.penalty - ratio, 0.0) * widest_split(tree.store, node)
    if tree.store.criterion == WEIGHTED_GAIN and node.kind == MULTIWAY:
        return node.cost - (node.cost - cost) / gain_divisor(tree, index)
    return cost


@inlined
def widest_split(store: Store, node: Node) -> float:
    """Return the most split information, in bits, that a test at this node can have."""
    return xlogx(store.xlogx, node.weight) if store.multiway else float(node.weight)


@inlined
def one_bit(store: Store, node: Node) -> float:
    """Return the cost that counts as one bit. For regression it scales with the variance."""
    if is_regression(store):
        return SQUARES_PER_BIT * store.unit * node.cost / most(node.weight, 1)
    return store.unit


@inlined
def slack(store: Store, node: Node) -> float:
    # No binary test has a chi-square above the weight, however many classes raise the cost.
    cost = least(node.cost, float(node.weight)) if is_chi_square(store) else node.cost
    return store.tolerance * (cost + SLACK_BITS * one_bit(store, node))


@inlined
def tie_margin(store: Store, node: Node) -> float:
    if is_regression(store):
        return 10 * TIE * node.cost
    return TIE * (node.cost + 20 * node.weight)  # 20 is log2 of a million


@inlined
def may_split(store: Store, node: Node) -> bool:
    is_heavy = node.weight >= store.min_weight * store.unit
    return node.cost > 0 and is_heavy and node.depth < store.max_depth


@inlined
def required_gain(store: Store, node: Node) -> float:
    """Return the stop rule: what the best test must save for the node to split."""
    required = store.min_gain * one_bit(store, node)
    return 0.0 if node.cost >= ESCAPE * required else required


@kernel
def surprise(statistic: float, freedom: int) -> float:
    """Return minus the log of the p-value of a chi-square statistic."""
    half = most(statistic / 2, 1e-300)
    # The tail is exp(-half) times a finite series, which is summed in logs.
    log_series = -math.inf
    if freedom % 2 and half < 500:
        log_series = math.log(math.erfc(math.sqrt(half))) + half
    elif freedom % 2:  # erfc would underflow
        log_series = math.log((1 - 0.5 / half + 0.75 / (half * half)) / math.sqrt(math.pi * half))
    for step in range(freedom // 2):
        power = step + freedom % 2 / 2
        term = power * math.log(half) - math.lgamma(power + 1)
        log_series = most(log_series, term) + math.log1p(math.exp(-abs(log_series - term)))
    return half - log_series
