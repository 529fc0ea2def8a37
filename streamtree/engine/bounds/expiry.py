"""Floors for a full window, which leave out the rows that it will drop next.

A large node keeps the floors of a core of its rows, and scores only those on either side:

    oldest | left out | scored each time |        core        | scored, and may join it | newest
"""

import math

from streamtree.engine.bounds.floors import CHUNK, choose_all, score_chunks, set_limit
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.tree.costs import one_bit, slack
from streamtree.engine.tree.layout import CHI_SQUARE, GAIN_RATIO, Tree
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.sorting import partition_rows, select_newest

# The share of its slack that a node first spends on leaving its oldest rows out of the floors, and
# the least that is worth spending.
FIRST_RESERVE, LEAST_RESERVE = 0.5, 0.05
# The slack, in bits, from which a node can afford the 5 bits or so that a core costs its floors.
CORE_SLACK = 14.0
# A node that leaves out more than this share of its rows is reviewed too seldom to need a core.
CORELESS_SHARE = 0.2
# Cores are single precision, and must round down.
_ROUND_DOWN = 1 - 1e-6


@kernel
def _add_to_core(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> None:
    work = tree.work
    score_chunks(tree, index, rows, n_chosen)
    for at in range(n_chosen):
        feature = work.chosen[at]
        tree.cores[index, feature] = (
            tree.cores[index, feature] + work.tests[feature].floor
        ) * _ROUND_DOWN
    tree.nodes[index].core_to = tree.nodes[index].newest + 1


@inlined
def _outside_core(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> Span[i32]:
    """Renew or extend the core, and return those of the covered `rows` that it leaves out."""
    node, work = tree.nodes[index], tree.work
    if node.core_from < node.covers_from:
        # This gap balances renewing the core against scoring the gap at each review.
        size = rows.length - int(math.sqrt((node.size - rows.length) * node.size / 2))
        node.core_from = select_newest(work, rows, size, node.covers_from, node.covers_to)
        for at in range(n_chosen):
            tree.cores[index, work.chosen[at]] = 0.0
        _add_to_core(tree, index, part(rows, 0, size), n_chosen)
        return part(rows, size, rows.length - size)
    in_core = partition_rows(work, rows, node.core_from, node.core_to)
    rows = part(rows, in_core, rows.length - in_core)
    n_new = partition_rows(work, rows, node.core_to, node.covers_to)
    if 2 * n_new < CHUNK:
        return rows
    _add_to_core(tree, index, part(rows, 0, n_new), n_chosen)
    return part(rows, n_new, rows.length - n_new)


@kernel
def _look_ahead(tree: Tree, index: int) -> None:
    """Set the floors without the node's oldest rows, so that the window drops those for free."""
    store, node, work = tree.store, tree.nodes[index], tree.work
    rows, size, allowed = fetch_rows(tree, index), node.size, slack(store, node)
    left_out = most(1, least(int(size * node.reserve * allowed / node.cost), size // 2))
    node.covers_to = node.newest + 1
    node.covers_from = select_newest(work, rows, size - left_out, tree.oldest, node.covers_to)
    rows, n_chosen = part(rows, 0, size - left_out), choose_all(tree, index)
    # Under gain ratio and chi-square, a row's cost changes as others come and go.
    has_core = store.criterion not in (GAIN_RATIO, CHI_SQUARE) and left_out < size * CORELESS_SHARE
    has_core &= allowed >= CORE_SLACK * one_bit(store, node)
    if has_core:
        rows = _outside_core(tree, index, rows, n_chosen)
    score_chunks(tree, index, rows, n_chosen)
    for at in range(n_chosen):
        feature = work.chosen[at]
        core = tree.cores[index, feature] if has_core else 0.0
        tree.floors[index, feature] = core + work.tests[feature].floor


@kernel
def looking_ahead_suffices(tree: Tree, index: int, bar: float) -> bool:
    """Leave out as many old rows as the slack allows, learning that number as it goes."""
    store, node = tree.store, tree.nodes[index]
    allowed = slack(store, node)
    for _ in range(2):
        _look_ahead(tree, index)
        set_limit(tree, index)
        headroom = (node.limit + allowed - bar - tree.work.tie) / allowed
        # Aim to have a little left over, since the test's cost wavers as records come and go.
        reserve = node.reserve + headroom - 0.2 - 2 * one_bit(store, node) / allowed
        node.reserve = least(most(reserve, LEAST_RESERVE), 1.0)
        if headroom >= 0 or reserve < LEAST_RESERVE:
            break
    return headroom >= 0
