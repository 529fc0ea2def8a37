"""What nodes and tests cost under each criterion, and the rules stated in those costs."""

import math

import numpy as np

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import least, likely, most
from streamtree.engine.tree.layout import (
    CHI_SQUARE,
    GAIN_RATIO,
    GINI,
    MULTIWAY,
    NONE,
    SQUARED_ERROR,
    WEIGHTED_GAIN,
    Node,
    Store,
    Tree,
)

# The slack is `tolerance * (cost + SLACK_BITS)`, so that small nodes get some too.
SLACK_BITS = 80.0
# A node that costs this many times `min_gain` may split at no gain, as XOR needs.
ESCAPE = 128.0
# Twice the nats in a bit. A chi-square statistic, or a squared error over the variance, is about
# this many times the information gain in bits.
SQUARES_PER_BIT = 2 * math.log(2)
# Gini impurity is doubled, so that an even mix of two classes costs 1 a record, as entropy does.
GINI_FACTOR = 2.0
# Costs within this share of the terms they are summed from are equal. It is a hundred times the
# rounding error of a million terms, so the order of summing never breaks a tie.
TIE = 1e-11


def xlogx_table() -> np.ndarray:
    """Return `x log2 x` for every count that the default window can hold."""
    table = np.arange(2**20, dtype=np.float64)
    table[1:] *= np.log2(table[1:])
    return table


@inlined
def xlogx(table: Span[f64], count: int) -> float:
    return table[count] if likely(count < table.length) else count * math.log2(count)


@inlined
def class_cost(tree: Tree, index: int) -> float:
    """Return the cost of a classification node with no split. It is exactly 0 if it is pure."""
    store, counts = tree.store, tree.counts
    weight = tree.nodes[index].weight
    terms = 0.0
    if store.criterion < GINI:
        table = store.xlogx
        for label in range(store.n_classes):
            terms += xlogx(table, counts[index, label])
        return xlogx(table, weight) - terms
    if store.criterion == GINI:
        for label in range(store.n_classes):
            terms += float(counts[index, label]) * (weight - counts[index, label])
        return GINI_FACTOR * terms / most(weight, 1)
    for label in range(store.n_classes):
        terms += counts[index, label] > 0
    return weight * (terms - 1) / SQUARES_PER_BIT


@inlined
def class_factor(tree: Tree, index: int, label: int) -> float:
    """Return a class's weight in a sum of squares. Chi-square is Gini with rare classes raised."""
    if tree.store.criterion == CHI_SQUARE:
        return tree.nodes[index].weight / (SQUARES_PER_BIT * most(tree.counts[index, label], 1))
    return GINI_FACTOR if tree.store.criterion == GINI else 1.0


@kernel
def branches_cost(tree: Tree, index: int) -> float:
    """Return the sum of costs over the branches of a node's test."""
    cost = 0.0
    child = tree.nodes[index].child
    while child != NONE:
        node = tree.nodes[child]
        if tree.store.criterion == CHI_SQUARE:
            for label in range(tree.store.n_classes):
                count = tree.counts[child, label]
                others = (node.weight - count) / most(node.weight, 1)
                cost += class_factor(tree, index, label) * count * others
        else:
            cost += node.cost
        child = node.sibling
    return cost


@inlined
def test_cost(tree: Tree, index: int) -> float:
    node = tree.nodes[index]
    if node.kind == MULTIWAY or tree.store.criterion == CHI_SQUARE:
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
    return split_cost if tree.store.criterion == GAIN_RATIO else math.log2(n_branches)


@inlined
def standing(tree: Tree, index: int, cost: float) -> float:
    """Return what a rival must cost, at most, to match a node's test, which costs `cost`.

    Under gain ratio, tests are charged `penalty` for each bit of split information. With the
    present test's ratio as the penalty, a rival has a higher ratio just when it costs less than
    no split does. If the ratio has fallen below the penalty, the floors overstate rivals.
    """
    node = tree.nodes[index]
    if tree.store.criterion == GAIN_RATIO:
        ratio = (node.cost - cost) / gain_divisor(tree, index)
        return node.cost + most(node.penalty - ratio, 0.0) * widest_split(tree.store, node)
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
    if store.criterion == SQUARED_ERROR:
        return SQUARES_PER_BIT * node.cost / most(node.weight, 1)
    return 1.0


@inlined
def slack(store: Store, node: Node) -> float:
    # No binary test has a chi-square above the weight, however many classes raise the cost.
    cost = least(node.cost, float(node.weight)) if store.criterion == CHI_SQUARE else node.cost
    return store.tolerance * (cost + SLACK_BITS * one_bit(store, node))


@inlined
def tie_margin(store: Store, node: Node) -> float:
    if store.criterion == SQUARED_ERROR:
        return 10 * TIE * node.cost
    return TIE * (node.cost + 20 * node.weight)  # 20 is log2 of a million


@inlined
def may_split(store: Store, node: Node) -> bool:
    return node.cost > 0 and node.weight >= store.min_weight and node.depth < store.max_depth


@inlined
def required_gain(store: Store, node: Node) -> float:
    """Return the stop rule: what the best test must save for the node to split."""
    required = store.min_gain * one_bit(store, node)
    return 0.0 if node.cost >= ESCAPE * required else required


@kernel
def removal_charge(tree: Tree, index: int, weight: int) -> float:
    """Return the most that removing a record can lower the cost of any test at a node."""
    store, node = tree.store, tree.nodes[index]
    if store.criterion < GINI:
        drop = xlogx(store.xlogx, node.weight) - xlogx(store.xlogx, node.weight - weight)
        return drop * (1 + node.penalty)
    if store.criterion == SQUARED_ERROR:
        return math.inf
    factor = 0.0
    for label in range(store.n_classes):
        if tree.counts[index, label] > 0:
            factor = most(factor, class_factor(tree, index, label))
    return 2 * weight * factor


@kernel
def reweighting_charge(tree: Tree, index: int, label: int, weight: int) -> float:
    """Return the most that chi-square's floors fall as a signed weight shifts the class factors."""
    node = tree.nodes[index]
    shrinkage = (node.weight + weight) / most(node.weight, 1)
    count = tree.counts[index, label]
    if weight > 0 and count > 0:
        shrinkage *= count / (count + weight)
    return node.cost * most(1 - shrinkage, 0.0)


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
