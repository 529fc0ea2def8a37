"""Finding a node's best test among the features whose floors say that they could win."""

import math

from streamtree.engine.bounds.floors import score_chunks
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.scoring.features import score_ledgers, score_sample
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import SQUARES_PER_BIT, required_gain, slack, surprise
from streamtree.engine.tree.layout import CHI_SQUARE, LEAF, NONE, WEIGHTED_GAIN, Test, Tree
from streamtree.engine.tree.ledgers import find_ledger, ledger_bar
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.sorting import NETWORK_LIMIT

# The outcome when the node's own test stays, unscored.
KEEP = -2
# The share of the slack by which a rival must win. Less makes near ties flap; more leaves so little
# slack that the node is soon reviewed again.
SWITCH_SHARE = 0.25


@inlined
def _is_adjusted(tree: Tree) -> bool:
    """Return whether tests are ranked by their number of branches as well as their cost."""
    criterion = tree.store.criterion
    return tree.store.multiway and criterion in (WEIGHTED_GAIN, CHI_SQUARE)


@kernel
def _ranking_cost(tree: Tree, index: int, test: Test) -> float:
    if not _is_adjusted(tree):
        return test.cost
    cost = tree.nodes[index].cost
    if tree.store.criterion == WEIGHTED_GAIN:
        return cost - (cost - test.cost) / math.log2(test.n_branches)
    n_classes = 0
    for label in range(tree.store.n_classes):
        n_classes += tree.counts[index, label] > 0
    freedom = (test.n_branches - 1) * (n_classes - 1)
    gain = cost - test.cost
    return cost - (surprise(gain * SQUARES_PER_BIT, freedom) if gain > tree.work.tie else 0.0)


@kernel
def _solve(tree: Tree, index: int, start: int, count: int, keep_below: float) -> None:
    """Score some chosen features on all the rows. Keep ledgers of those that cost little enough."""
    work, node = tree.work, tree.nodes[index]
    features, n_kept = part(work.chosen, start, count), 0
    for at in range(count if node.ledger else 0):
        if find_ledger(tree, node, features[at]):
            features[at], features[n_kept] = features[n_kept], features[at]
            n_kept += 1
    if n_kept:
        score_ledgers(tree, index, part(features, 0, n_kept))
    if n_kept < count:
        load_sample(tree, index, fetch_rows(tree, index), 1)
        work.ledger_owner, work.keep_below = index, keep_below
        score_sample(tree, part(features, n_kept, count - n_kept))
    for at in range(start, start + count):
        test = work.tests[work.chosen[at]]
        test.solved, tree.floors[index, work.chosen[at]] = True, test.cost


@kernel
def _solve_large(tree: Tree, index: int, count: int, bar: float, defended: bool) -> None:
    """Take floors from chunks, which is faster, and solve only the features that then need it."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    chosen, wanted_below, own_feature = work.chosen, work.pick_below, work.own_feature
    score_chunks(tree, index, fetch_rows(tree, index), count)
    work.pick_below, work.own_feature = wanted_below, own_feature
    for at in range(count):
        floor = most(tree.floors[index, chosen[at]], work.tests[chosen[at]].floor)
        tree.floors[index, chosen[at]] = -math.inf if chosen[at] == own_feature else floor
    margin = slack(store, node) / 2 - 2 * work.tie
    for done in range(count):
        for at in range(done + 1, count):
            if tree.floors[index, chosen[at]] < tree.floors[index, chosen[done]] - work.tie:
                chosen[at], chosen[done] = chosen[done], chosen[at]
        found = work.pick_below < wanted_below
        enough = (
            work.pick_below - margin if found else node.cost - required_gain(store, node) - margin
        )
        if defended:
            enough = least(bar, work.pick_below + (0.0 if found else margin)) - margin
        if tree.floors[index, chosen[done]] >= enough and (done or defended):
            return
        _solve(tree, index, done, 1, ledger_bar(tree, node, work.pick_below))


@kernel
def _winner(tree: Tree, index: int, bar: float, holder: int) -> int:
    """Return the feature with the best solved test, KEEP if that is `holder`'s own, or NONE."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    holder_competes = holder != NONE and not work.tests[holder].solved
    best = lowest_cost = bar if holder_competes else math.inf
    for feature in range(node.n_features):
        test = work.tests[feature]
        if test.solved and test.kind != LEAF:
            test.floor = _ranking_cost(tree, index, test)
            best, lowest_cost = least(best, test.floor), least(lowest_cost, test.cost)
    if lowest_cost > bar + work.tie:
        return NONE
    winner, winning_rank = NONE, store.n_features
    if holder_competes and bar <= best + work.tie:
        winner, winning_rank = KEEP, store.features[holder].rank
    for feature in range(node.n_features):
        test, rank = work.tests[feature], store.features[feature].rank
        is_best = test.solved and test.kind != LEAF and test.floor <= best + work.tie
        if is_best and rank < winning_rank:
            winner, winning_rank = feature, rank
    return winner


@kernel
def contest(tree: Tree, index: int, bar: float, holder: int, forced: int) -> int:
    """Find the best test that costs at most `bar`.

    `holder` is the feature of the node's test, which costs `bar`, if that test may stay; a rival
    must then win by part of the slack. `forced` is a feature to solve whatever its floor.
    Return the winning feature, whose test is in `work.tests`, or KEEP, or NONE.
    """
    store, work, node = tree.store, tree.work, tree.nodes[index]
    exact, defended = store.tolerance == 0, holder != NONE
    cut = bar - SWITCH_SHARE * slack(store, node) if defended else bar
    unfiltered = _is_adjusted(tree) and not defended
    count = 0
    for feature in range(node.n_features):
        work.tests[feature].solved = False
        loses_ties = defended and store.features[feature].rank > store.features[holder].rank
        reach = math.inf if unfiltered else cut - work.tie if loses_ties else cut + work.tie
        work.chosen[count] = feature
        count += tree.floors[index, feature] < reach or feature == forced
    work.pick_below = math.inf if unfiltered else cut
    work.own_feature = holder if exact and defended else forced
    if count:
        node.covers_from = 0
        # Exact inner nodes have ledgers, and multiway tests are not all ranked by cost.
        may_chunk = not exact or (node.kind == LEAF and not store.multiway)
        if node.size > NETWORK_LIMIT and may_chunk:
            _solve_large(tree, index, count, bar, defended)
        else:
            _solve(tree, index, 0, count, ledger_bar(tree, node, bar) if defended else -math.inf)
    winner = _winner(tree, index, bar if exact else cut, holder if exact else NONE)
    return KEEP if winner == NONE and defended else winner
