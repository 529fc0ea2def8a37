"""Classification's statistics: a node has counts for the classes that it has met.

They lie in one block, in order of class. Classes 0 and 1 are always there, so that two classes need
no search. Adding a class may move all counts.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span
from streamtree.engine.jit.primitives import clear, likely, most, move, part, resized, select
from streamtree.engine.tree.criteria import SQUARES_PER_BIT, is_chi_square, is_entropy, xlogx
from streamtree.engine.tree.layout import NONE, ClassCount, Node, Tree

ALWAYS_COUNTED = 2
# Blocks have room for up to two to one less than this power, which is above any number of classes.
BLOCK_SIZES = 17
# Gini impurity is doubled, so that an even mix of two classes costs 1 a record, as entropy does.
GINI_FACTOR = 2.0


@inlined
def counts_of(tree: Tree, node: Node) -> Span[ClassCount]:
    return part(tree.counts, node.first_count, node.n_counts)


@inlined
def _take_block(tree: Tree, room: int) -> int:
    first = tree.free_counts[room]
    if first != NONE:
        tree.free_counts[room] = tree.counts[first].label
        return first
    first, stop = tree.counts_used, tree.counts_used + (1 << room)
    if tree.counts.length < stop:
        tree.counts = resized(tree.counts, stop + stop // 4 + 8)
    tree.counts_used = stop
    return first


@inlined
def start_counts(tree: Tree, node: Node) -> None:
    node.first_count, node.n_counts, node.count_room = _take_block(tree, 1), ALWAYS_COUNTED, 1
    for label in range(ALWAYS_COUNTED):
        clear(tree.counts[node.first_count + label])
        tree.counts[node.first_count + label].label = label


@inlined
def free_counts(tree: Tree, node: Node) -> None:
    tree.counts[node.first_count].label = tree.free_counts[node.count_room]
    tree.free_counts[node.count_room] = node.first_count


@inlined
def _place(counts: Span[ClassCount], label: int) -> int:
    """Return where a class is among a node's counts, or where it belongs."""
    if label < counts.length and counts[label].label == label:
        return label
    at, count = ALWAYS_COUNTED, counts.length - ALWAYS_COUNTED
    while count > 0:
        half = count >> 1
        at += select(counts[at + half].label < label, count - half, 0)
        count = half
    return at


@kernel
def _make_room(tree: Tree, node: Node) -> None:
    """Drop the classes that have faded away from a full block, or else move to a larger one."""
    counts, kept = counts_of(tree, node), ALWAYS_COUNTED
    for at in range(ALWAYS_COUNTED, counts.length):
        if counts[at].weight or counts[at].fast or counts[at].slow:
            move(counts, kept, at, 1)
            kept += 1
    node.n_counts = kept
    if kept == counts.length:
        first = _take_block(tree, node.count_room + 1)
        move(tree.counts, first, node.first_count, kept)
        free_counts(tree, node)
        node.first_count, node.count_room = first, node.count_room + 1


@kernel
def _add_class(tree: Tree, node: Node, label: int) -> int:
    if node.n_counts == 1 << node.count_room:
        _make_room(tree, node)
    at = _place(counts_of(tree, node), label)
    node.n_counts += 1
    counts = counts_of(tree, node)
    move(counts, at + 1, at, counts.length - at - 1)
    clear(counts[at])
    counts[at].label = label
    return at


@inlined
def count_for(tree: Tree, node: Node, label: int) -> ClassCount:
    """Return a class's count at a node, which gets one if it has none."""
    at = label
    if not likely(tree.store.n_classes <= ALWAYS_COUNTED):
        counts = counts_of(tree, node)
        at = _place(counts, label)
        if at == counts.length or counts[at].label != label:
            at = _add_class(tree, node, label)
    return tree.counts[node.first_count + at]


@kernel
def class_weight(tree: Tree, node: Node, label: int) -> int:
    counts = counts_of(tree, node)
    at = _place(counts, label)
    return counts[at].weight if at < counts.length and counts[at].label == label else 0


@inlined
def class_cost(tree: Tree, node: Node) -> float:
    """Return the cost of a node with no split. It is exactly 0 if it is pure."""
    store, counts, weight, terms = tree.store, counts_of(tree, node), node.weight, 0.0
    if likely(is_entropy(store)):
        table = store.xlogx
        terms = xlogx(table, counts[0].weight) + xlogx(table, counts[1].weight)
        for at in range(ALWAYS_COUNTED, counts.length):
            terms += xlogx(table, counts[at].weight)
        return xlogx(table, weight) - terms
    if is_chi_square(store):
        for at in range(counts.length):
            terms += counts[at].weight > 0
        return weight * (terms - 1) / SQUARES_PER_BIT
    for at in range(counts.length):
        terms += float(counts[at].weight) * (weight - counts[at].weight)
    return GINI_FACTOR * terms / most(weight, 1)


@inlined
def class_factor(tree: Tree, node: Node, label: int) -> float:
    """Return a class's weight in a sum of squares. Chi-square is Gini with rare classes raised."""
    if is_chi_square(tree.store):
        return node.weight / (SQUARES_PER_BIT * most(class_weight(tree, node, label), 1))
    return GINI_FACTOR


@inlined
def class_removal_charge(tree: Tree, node: Node, label: int, weight: int) -> float:
    """Return the most that removing a record can lower the cost of any test at a node."""
    if is_entropy(tree.store):
        # At worst its branch has every record of the other classes, and no more of its own.
        table, others = tree.store.xlogx, node.weight - class_weight(tree, node, label)
        drop = xlogx(table, others + weight) - xlogx(table, others) - xlogx(table, weight)
        split_drop = xlogx(table, node.weight) - xlogx(table, node.weight - weight)
        return drop + node.search.penalty * split_drop
    counts, factor = counts_of(tree, node), 0.0
    for at in range(counts.length):
        if counts[at].weight > 0:
            factor = most(factor, class_factor(tree, node, counts[at].label))
    return 2 * weight * factor


@kernel
def reweighting_charge(tree: Tree, node: Node, label: int, weight: int) -> float:
    """Return the most that chi-square's floors fall as a signed weight shifts the class factors."""
    shrinkage = (node.weight + weight) / most(node.weight, 1)
    count = class_weight(tree, node, label)
    if weight > 0 and count > 0:
        shrinkage *= count / (count + weight)
    return node.cost * most(1 - shrinkage, 0.0)


@inlined
def class_share(tree: Tree, node: Node, label: int, weight: int) -> float:
    """Return about how much of a node's cost is owed to one of its records."""
    alike, table = class_weight(tree, node, label), tree.store.xlogx
    if is_entropy(tree.store):
        own_term = xlogx(table, alike) - xlogx(table, alike - weight)
        return xlogx(table, node.weight) - xlogx(table, node.weight - weight) - own_term
    return weight * class_factor(tree, node, label) * (1 - alike / node.weight)
