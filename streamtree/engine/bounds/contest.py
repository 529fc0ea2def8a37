"""Finding a node's best test among the choices whose floors say that they could win."""

import math

from streamtree.engine.bounds.floors import chunk_rows, loses_ties, score_chunks
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.objects import sorts_before
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.scoring.features import score_ledgers, score_sample
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import required_gain, slack
from streamtree.engine.tree.criteria import is_adjusted
from streamtree.engine.tree.layout import LEAF, NONE, Store, Tree
from streamtree.engine.tree.ledgers import find_ledger, ledger_bar
from streamtree.engine.tree.nodes import fetch_rows

# The outcome when the node's own test stays, unscored.
KEEP = -2
# The share of the slack by which a rival must win. Less makes near ties flap; more leaves so little
# slack that the node is soon reviewed again.
SWITCH_SHARE = 0.25
# A median is known to trail by up to half of the slack.
BALANCED_SWITCH_SHARE = 0.75


@kernel
def _solve(tree: Tree, index: int, start: int, count: int, keep_below: float) -> None:
    """Score some of the chosen on all the rows. Keep ledgers of those that cost little enough."""
    work, node = tree.work, tree.nodes[index]
    choices, n_kept = part(work.chosen, start, count), 0
    for at in range(count if node.search.ledger else 0):
        if find_ledger(tree, node, choices[at]):
            choices[at], choices[n_kept] = choices[n_kept], choices[at]
            n_kept += 1
    if n_kept:
        score_ledgers(tree, index, part(choices, 0, n_kept))
    if n_kept < count:
        load_sample(tree, index, fetch_rows(tree, index), 1)
        work.keep_below = keep_below
        score_sample(tree, part(choices, n_kept, count - n_kept))
    for at in range(start, start + count):
        test = work.tests[work.chosen[at]]
        test.solved, tree.floors[index, work.chosen[at]] = True, test.cost


@kernel
def _solve_large(tree: Tree, index: int, count: int, bar: float, defended: bool) -> None:
    """Take floors from chunks, which is faster, and solve only the choices that then need it."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    chosen, wanted_below, own_choice = work.chosen, work.pick_below, work.own_choice
    score_chunks(tree, index, fetch_rows(tree, index), count)
    work.pick_below, work.own_choice = wanted_below, own_choice
    for at in range(count):
        floor = most(tree.floors[index, chosen[at]], work.tests[chosen[at]].floor)
        tree.floors[index, chosen[at]] = -math.inf if chosen[at] == own_choice else floor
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


@inlined
def _comes_first(store: Store, feature: int, other: int) -> bool:
    column, other_column = store.features[feature].column, store.features[other].column
    if column == NONE or other_column == NONE:
        return sorts_before(store.spellings, feature, other)
    return column < other_column


@kernel
def _winner(tree: Tree, index: int, bar: float, holder: int) -> int:
    """Return the choice with the best solved test, KEEP if that is `holder`'s own, or NONE."""
    store, work, node = tree.store, tree.work, tree.nodes[index]
    holder_competes = holder != NONE and not work.tests[holder].solved
    best = lowest_cost = bar if holder_competes else math.inf
    for choice in range(node.search.n_choices):
        test = work.tests[choice]
        if test.solved and test.kind != LEAF:
            best, lowest_cost = least(best, test.ranking), least(lowest_cost, test.cost)
    if lowest_cost > bar + work.tie:
        return NONE
    winner, feature = KEEP if holder_competes and bar <= best + work.tie else NONE, node.feature
    for choice in range(node.search.n_choices):
        test = work.tests[choice]
        is_best = test.solved and test.kind != LEAF and test.ranking <= best + work.tie
        if is_best and (winner == NONE or _comes_first(store, test.feature, feature)):
            winner, feature = choice, test.feature
    return winner


@kernel
def contest(tree: Tree, index: int, bar: float, holder: int, forced: int) -> int:
    """Find the best test that costs at most `bar`.

    `holder` is the choice of the node's test, which costs `bar`, if that test may stay; a rival
    must then win by part of the slack. `forced` is a choice to solve whatever its floor.
    Return the winning choice, whose test is in `work.tests`, or KEEP, or NONE.
    """
    store, work, node = tree.store, tree.work, tree.nodes[index]
    exact, defended = store.tolerance == 0, holder != NONE
    share = BALANCED_SWITCH_SHARE if node.search.balanced else SWITCH_SHARE
    cut = bar - share * slack(store, node) if defended else bar
    unfiltered = is_adjusted(store) and not defended
    count = 0
    for choice in range(node.search.n_choices):
        work.tests[choice].solved = False
        margin = -work.tie if defended and loses_ties(store, choice, holder) else work.tie
        reach = math.inf if unfiltered else cut + margin
        work.chosen[count] = choice
        count += tree.floors[index, choice] < reach or choice == forced
    work.pick_below = math.inf if unfiltered else cut
    work.own_choice = holder if exact and defended else forced
    if count:
        node.search.covers_from = 0
        # Exact inner nodes have ledgers, and multiway tests are not all ranked by cost.
        may_chunk = not exact or (node.kind == LEAF and not store.multiway)
        if may_chunk and node.size > 2 * chunk_rows(store, node):
            _solve_large(tree, index, count, bar, defended)
        else:
            _solve(tree, index, 0, count, ledger_bar(tree, node, bar) if defended else -math.inf)
    winner = _winner(tree, index, bar if exact else cut, holder if exact else NONE)
    return KEEP if winner == NONE and defended else winner
