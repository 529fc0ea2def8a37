"""Predicting from the counts on a record's path.

Twelve experts each smooth the path as `p = (counts + k * p_parent) / (n + k)`: four values of `k`
over each of the node's counts, its fast-fading counts and its slow-fading counts. Their votes are
mixed by their recent Brier scores.
"""

import math

from streamtree.engine.helping.runs import is_sorted
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import LANES, load, spread, store, total
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import least, likely, most, resized, select
from streamtree.engine.jit.singles import exp_or_zero
from streamtree.engine.tree.class_counts import class_weight, counts_of
from streamtree.engine.tree.criteria import is_regression
from streamtree.engine.tree.layout import LEAF, MULTIWAY, NONE, THRESHOLD, Node, Tree
from streamtree.engine.tree.parts import Records
from streamtree.engine.tree.records import tested_value
from streamtree.engine.tree.routing import branch_of, child_at
from streamtree.engine.tree.statistics import held_amount, is_timeless, plain_answer
from streamtree.engine.tree.workspace import Workspace
from streamtree.engine.updating.growing import settle

GROUPS = 3
EXPERTS = GROUPS * LANES
STRENGTHS = (0.5, 2.0, 8.0, 64.0, 0.5, 2.0, 8.0, 32.0, 1.0, 4.0, 16.0, 64.0)
# An expert's score keeps this share with each record, and loses this multiple of its loss.
MEMORY, LEARNING_RATE = 0.998, 0.5
# An expert this far behind the best would have under a billionth of its share, and gets none.
LARGEST_LAG = 21.0
# In regression, losses count relative to their mean, in which the latest has this share.
LOSS_FADE = 0.01


@kernel
def _grow_trail(work: Workspace) -> None:
    length = 2 * work.trail.nodes.length + 16
    work.trail.parents = resized(work.trail.parents, length)
    work.trail.shares = resized(work.trail.shares, length)
    work.trail.carried = resized(work.trail.carried, length * EXPERTS)
    work.trail.nodes = resized(work.trail.nodes, length)


@inlined
def _reach(work: Workspace, index: int, parent: int, share: float) -> None:
    at = work.trail.length
    if at == work.trail.nodes.length:
        _grow_trail(work)
    work.trail.nodes[at], work.trail.parents[at], work.trail.shares[at] = index, parent, share
    work.trail.length = at + 1


@kernel
def _reach_all(tree: Tree, at: int) -> None:
    work = tree.work
    node = tree.nodes[work.trail.nodes[at]]
    multiway = node.kind == MULTIWAY
    child = node.child if multiway else node.left
    while child != NONE:
        _reach(work, child, at, work.trail.shares[at] * tree.nodes[child].weight / node.weight)
        child = (
            tree.nodes[child].sibling if multiway else node.right if child == node.left else NONE
        )


@inlined
def child_that_fits(tree: Tree, node: Node, value: float) -> int:
    """Return the child of an inner node that a value goes to, or NONE if no branch fits it."""
    if likely(node.kind == THRESHOLD) and likely(value == value):
        return select(value > node.value, node.right, node.left)
    fits = value == value or node.n_missing or node.kind == MULTIWAY
    return child_at(tree, node, branch_of(node, value)) if fits else NONE


@inlined
def _next_node(tree: Tree, index: int, records: Records, row: int) -> int:
    """Return the child that a record goes to, or NONE."""
    if tree.nodes[index].fresh:
        settle(tree, index)
    node = tree.nodes[index]
    return (
        NONE if node.kind == LEAF else child_that_fits(tree, node, tested_value(records, row, node))
    )


@kernel
def _walk(tree: Tree, records: Records, row: int) -> bool:
    """Fill the trail. Return whether the record was blended: no branch fitted, so it took all."""
    work, index = tree.work, 0
    work.trail.length = 0
    while index != NONE:
        _reach(work, index, work.trail.length - 1, 1.0)
        index = _next_node(tree, index, records, row)
    at = last_single = work.trail.length - 1
    while at < work.trail.length:
        child = _next_node(tree, work.trail.nodes[at], records, row)
        if child != NONE:
            _reach(work, child, at, work.trail.shares[at])
        elif tree.nodes[work.trail.nodes[at]].kind != LEAF:
            _reach_all(tree, at)
        at += 1
    return work.trail.length - 1 > last_single


@kernel
def _vote_by_leaves(tree: Tree, answer: Span[f64], blended: bool) -> None:
    work, regression = tree.work, is_regression(tree.store)
    for at in range(work.trail.length):
        index = work.trail.nodes[at]
        node = tree.nodes[index]
        if node.kind != LEAF:
            continue
        counts = counts_of(tree, node)
        for place in range(least(counts.length, tree.store.n_classes)):
            label = counts[place].label
            vote = plain_answer(tree.store, node, counts[place]) * work.trail.shares[at]
            # Multiples of 2**-52 add up exactly, so the order of the branches does not matter.
            answer[label] += vote + 1.0 - 1.0 if blended and not regression else vote


@kernel
def _vote_by_experts(tree: Tree, answer: Span[f64]) -> None:
    """Go up the trail. Each node casts part of the vote, and carries the rest to its parent."""
    work, n_classes = tree.work, tree.store.n_classes
    votes, carried, strengths = work.trail.votes, work.trail.carried, tree.store.strengths
    for group in range(GROUPS * n_classes):
        store(votes, group, spread(0.0))
    for at in range(work.trail.length):
        share = work.trail.shares[at] if tree.nodes[work.trail.nodes[at]].kind == LEAF else 0.0
        for group in range(GROUPS):
            store(carried, GROUPS * at + group, spread(share))
    for at in range(work.trail.length - 1, -1, -1):
        index, above = work.trail.nodes[at], GROUPS * work.trail.parents[at]
        node, trust = tree.nodes[index], spread(tree.store.unit if at else 0.0)
        k0, k1, k2 = (
            trust * load(strengths, 0),
            trust * load(strengths, 1),
            trust * load(strengths, 2),
        )
        each = load(carried, GROUPS * at) / (spread(float(node.weight)) + k0)
        fast = load(carried, GROUPS * at + 1) / (spread(node.fast_mass) + k1)
        slow = load(carried, GROUPS * at + 2) / (spread(node.slow_mass) + k2)
        if at:
            store(carried, above, load(carried, above) + each * k0)
            store(carried, above + 1, load(carried, above + 1) + fast * k1)
            store(carried, above + 2, load(carried, above + 2) + slow * k2)
        counts = counts_of(tree, node)
        for place in range(least(counts.length, n_classes)):
            count, to = counts[place], GROUPS * counts[place].label
            store(votes, to, load(votes, to) + each * spread(held_amount(tree.store, node, count)))
            store(votes, to + 1, load(votes, to + 1) + fast * spread(count.fast))
            store(votes, to + 2, load(votes, to + 2) + slow * spread(count.slow))
    for label in range(n_classes):
        mixed = spread(0.0)
        for group in range(GROUPS):
            mixed = mixed + load(votes, GROUPS * label + group) * load(tree.mix, group)
        answer[label] = total(mixed)


@inlined
def recall(tree: Tree, leaf: int, answer: Span[f64]) -> bool:
    """Copy the answer that a snapshot has given at a leaf before, and return whether it has."""
    if tree.answers.length == 0 or math.isnan(tree.answers[leaf, 0]):
        return False
    for label in range(tree.store.n_classes):
        answer[label] = tree.answers[leaf, label]
    return True


@kernel
def forecast(tree: Tree, records: Records, row: int, answer: Span[f64]) -> None:
    """Set a tree's probabilities, or its mean. While it holds nothing they are 0, and it is NaN."""
    settings, work = tree.store, tree.work
    for label in range(answer.length):
        answer[label] = 0.0
    work.trail.length = 0
    if tree.nodes[0].weight == 0:
        answer[0] = math.nan if is_regression(settings) else 0.0
        return
    blended = _walk(tree, records, row)
    leaf, remembers = (
        work.trail.nodes[work.trail.length - 1],
        tree.answers.length > 0 and not blended,
    )
    if remembers and recall(tree, leaf, answer):
        return
    if settings.smoothing:
        _vote_by_experts(tree, answer)
    else:
        _vote_by_leaves(tree, answer, blended)
    for label in range(settings.n_classes):
        if not is_regression(settings) and answer[label] > 1:
            answer[label] = 1.0
        if remembers:
            tree.answers[leaf, label] = answer[label]


@inlined
def went_timeless(tree: Tree) -> bool:
    """Return whether the last forecast went down to nodes whose review may be waiting."""
    trail = tree.work.trail
    # The trail is breadth first, so its last node is its deepest.
    depth = tree.nodes[trail.nodes[trail.length - 1]].depth if trail.length else 0
    return is_timeless(tree.store, depth)


@inlined
def _share_at_root(tree: Tree, label: int) -> float:
    return class_weight(tree, tree.nodes[0], label) / tree.nodes[0].weight


@inlined
def _share_out(tree: Tree) -> None:
    best, shares = -math.inf, spread(0.0)
    for expert in range(EXPERTS):
        best = most(tree.scores[expert], best)
    for group in range(GROUPS):
        store(tree.mix, group, exp_or_zero(load(tree.scores, group) - spread(best), -LARGEST_LAG))
        shares = shares + load(tree.mix, group)
    for group in range(GROUPS):
        store(tree.mix, group, load(tree.mix, group) / spread(total(shares)))


@kernel
def score_experts(tree: Tree, target: float) -> None:
    """Reward the experts for the votes of the last forecast, given the true class or number."""
    votes, scores, mix = tree.work.trail.votes, tree.scores, tree.mix
    rate, regression = LEARNING_RATE, is_regression(tree.store)
    if regression:
        loss = 0.0
        for expert in range(EXPERTS):
            loss += mix[expert] * (votes[expert] - target) ** 2
        tree.mean_loss += (loss - tree.mean_loss) * most(1 / tree.now.learned, LOSS_FADE)
        rate = LEARNING_RATE / most(2 * tree.mean_loss, 1e-300)
    elif is_sorted(tree.run, int(target), _share_at_root(tree, int(target))):
        return
    for group in range(GROUPS):
        losses = spread(0.0)
        for label in range(tree.store.n_classes):
            truth = target if regression else 1.0 if label == target else 0.0
            error = load(votes, GROUPS * label + group) - spread(truth)
            losses = losses + error * error
        store(scores, group, spread(MEMORY) * load(scores, group) - spread(rate) * losses)
    _share_out(tree)


@kernel
def correct_experts(tree: Tree, old: float, new: float) -> None:
    """Reward the experts as if the record of the last forecast had had `new` in place of `old`."""
    votes, gap = tree.work.trail.votes, new - old
    if not (tree.nodes[0].weight and gap):
        return
    for expert in range(EXPERTS):
        # Of two squared errors' difference, only the part linear in the vote tells experts apart.
        if is_regression(tree.store):
            unit = most(2 * most(tree.mean_loss, LOSS_FADE * gap * gap), 1e-300)
            lead = most(-1.0, least((votes[expert] - old) / gap, 2.0)) * (gap * gap / unit)
        else:
            lead = votes[EXPERTS * int(new) + expert] - votes[EXPERTS * int(old) + expert]
        tree.scores[expert] += 2 * LEARNING_RATE * lead
    _share_out(tree)
