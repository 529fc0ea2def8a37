"""Scoring all sparse features as one choice, whose test is the best of any of them."""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import scramble
from streamtree.engine.jit.objects import sorts_before
from streamtree.engine.jit.primitives import least, move, select
from streamtree.engine.scoring.threads import cost_threads, score_thread, thread_items
from streamtree.engine.tree.criteria import is_adjusted
from streamtree.engine.tree.layout import LEAF, NONE, Tree
from streamtree.engine.tree.records import sparse_choice

# A node of a forest looks at one in this many sparse features.
DRAWN_ONE_IN = 3


@inlined
def _keep_drawn(tree: Tree) -> None:
    listed, node, kept = tree.work.listed, tree.nodes[tree.work.sample.owner], 0
    for number in range(listed.count):
        key = listed.threads[number].key
        is_drawn = scramble(node.seed + tree.store.features[key].hash) % DRAWN_ONE_IN == 0
        if is_drawn or (key == node.feature and node.kind != LEAF):
            move(listed.threads, kept, number, 1)
            kept += 1
    listed.count = kept


@inlined
def _rank_threads(tree: Tree, choice: int) -> float:
    """Rank the threads that could be best, and return their lowest cost."""
    work, threads, test = tree.work, tree.work.listed.threads, tree.work.tests[choice]
    lowest, adjusted = work.sample.cost, is_adjusted(tree.store)
    for number in range(work.listed.count):
        thread = threads[number]
        has_one_test = (not thread.mixed) & (thread.weight < work.sample.weight)
        thread.ranking = select(has_one_test, thread.cost, math.inf)
        lowest = least(thread.ranking, lowest)
    for number in range(work.listed.count):
        thread = threads[number]
        if adjusted or (thread.cost <= lowest + work.tie) & thread.mixed:
            score_thread(tree, thread, choice, thread.key, math.nan)
            thread.cost, lowest = test.cost, least(test.cost, lowest)
            thread.ranking = math.inf if test.kind == LEAF else test.ranking
    return lowest


@inlined
def _pick_thread(tree: Tree, choice: int) -> None:
    """Identify the best test. Ties go to the first name."""
    work, threads, test = tree.work, tree.work.listed.threads, tree.work.tests[choice]
    best, winner, runner_up = math.inf, NONE, math.inf
    for number in range(work.listed.count):
        best = least(threads[number].ranking, best)
    for number in range(work.listed.count if best < math.inf else 0):
        key, names = threads[number].key, tree.store.spellings
        is_best = threads[number].ranking <= best + work.tie
        if is_best and (winner == NONE or sorts_before(names, key, threads[winner].key)):
            winner = number
    if winner == NONE:
        return
    for number in range(work.listed.count):
        runner_up = least(select(number == winner, math.inf, threads[number].cost), runner_up)
    score_thread(tree, threads[winner], choice, threads[winner].key, math.nan)
    test.runner_up = least(test.runner_up, runner_up)


@kernel
def score_sparse(tree: Tree) -> None:
    store, work, choice = tree.store, tree.work, sparse_choice(tree.store)
    thread_items(tree, store.records.sparse, store.features.length)
    if store.bagging:
        _keep_drawn(tree)
    cost_threads(tree)
    test, pick_below, own_choice = work.tests[choice], work.pick_below, work.own_choice
    if pick_below > -math.inf:  # a test may be wanted, so each thread must say if it has one
        work.own_choice = choice
    lowest = _rank_threads(tree, choice)
    test.kind = LEAF
    if lowest <= pick_below + work.tie or own_choice == choice:
        _pick_thread(tree, choice)
    test.cost, work.own_choice = lowest, own_choice
    is_found = test.kind != LEAF and not store.multiway
    work.pick_below = least(pick_below, lowest) if is_found else pick_below
