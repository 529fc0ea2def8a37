"""Floors for a full window, which leave out the rows that it will drop next.

A large node keeps the floors of a core of its rows, and scores only those on either side:

    oldest | left out | scored each time |        core        | scored, and may join it | newest
"""

import math

from streamtree.engine.bounds.contest import BALANCED_SWITCH_SHARE
from streamtree.engine.bounds.floors import CHUNK, choose_all, chunk_rows, score_chunks, set_limit
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.tree.costs import one_bit, slack, test_cost
from streamtree.engine.tree.criteria import is_chi_square, is_ratio
from streamtree.engine.tree.layout import LEAF, NONE, Tree
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.records import tested_value
from streamtree.engine.tree.routing import branch_of, child_at
from streamtree.engine.tree.sorting import partition_rows, select_newest, sort_rows
from streamtree.engine.tree.statistics import share_of_cost

# The share of its slack that a node first spends on leaving its oldest rows out of the floors, and
# the least that is worth spending.
FIRST_RESERVE, LEAST_RESERVE = 0.5, 0.05
# The largest share of its rows that a node leaves out.
LONGEST_REACH = 0.5
# The share of its slack by which a node's test may trail the floors of the rows that stay.
MOST_TRAILING = 0.68
# Floors that leave out this share of the rows last long enough, however closely they hold.
WORTHWHILE_SHARE = 1 / 32
# Reviews after which a node tries chunks and a core again.
PRECISE_REVIEWS = 12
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
        choice = work.chosen[at]
        tree.cores[index, choice] = (
            tree.cores[index, choice] + work.tests[choice].floor
        ) * _ROUND_DOWN
    tree.nodes[index].search.core_to = tree.nodes[index].newest + 1


@inlined
def _outside_core(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> Span[i32]:
    """Renew or extend the core, and return those of the covered `rows` that it leaves out."""
    node, work = tree.nodes[index], tree.work
    if node.search.core_from < node.search.covers_from:
        # This gap balances renewing the core against scoring the gap at each review.
        size = rows.length - int(math.sqrt((node.size - rows.length) * node.size / 2))
        node.search.core_from = select_newest(
            work, rows, size, node.search.covers_from, node.search.covers_to
        )
        for at in range(n_chosen):
            tree.cores[index, work.chosen[at]] = 0.0
        _add_to_core(tree, index, part(rows, 0, size), n_chosen)
        return part(rows, size, rows.length - size)
    in_core = partition_rows(work, rows, node.search.core_from, node.search.core_to)
    rows = part(rows, in_core, rows.length - in_core)
    n_new = partition_rows(work, rows, node.search.core_to, node.search.covers_to)
    if 2 * n_new < chunk_rows(tree.store, node):
        return rows
    _add_to_core(tree, index, part(rows, 0, n_new), n_chosen)
    return part(rows, n_new, rows.length - n_new)


@inlined
def _leave_out(tree: Tree, index: int, rows: Span[i32]) -> int:
    """Move as many of the oldest rows to the end as the reserve pays for, and return their number.

    Each is priced by what it costs the node's own test. In a nearly pure node, most cost nothing
    and a few cost more than the whole slack.
    """
    store, node, search, size = tree.store, tree.nodes[index], tree.nodes[index].search, rows.length
    budget, tree.work.spent = search.reserve * slack(store, node), 0.0
    cost = node.cost if node.kind == LEAF else test_cost(tree, index)
    kept = size - most(1, int(size * least(2 * budget / cost, search.reach)))
    search.covers_to = node.newest + 1
    beyond = select_newest(tree.work, rows, kept, tree.now.oldest, search.covers_to)
    sort_rows(tree.work, part(rows, kept, size - kept))
    for at in range(size - 1, kept - 1, -1):
        owner = index
        if node.kind != LEAF:
            owner = child_at(
                tree, node, branch_of(node, tested_value(store.records, rows[at], node))
            )
        spent = tree.work.spent + share_of_cost(tree, tree.nodes[owner], rows[at])
        if spent > budget:
            search.covers_from = rows[at]
            return size - 1 - at
        tree.work.spent = spent
    search.covers_from = beyond
    return size - kept


@kernel
def _look_ahead(tree: Tree, index: int) -> int:
    """Set the floors without the node's oldest rows, which then leave for free. Count those."""
    store, node, work = tree.store, tree.nodes[index], tree.work
    rows, size, allowed = fetch_rows(tree, index), node.size, slack(store, node)
    left_out = _leave_out(tree, index, rows)
    rows, n_chosen = part(rows, 0, size - left_out), choose_all(tree, index)
    # Under gain ratio and chi-square, a row's cost changes as others come and go.
    has_core = not (is_ratio(store) or is_chi_square(store)) and left_out < size * CORELESS_SHARE
    has_core &= allowed >= CORE_SLACK * one_bit(store, node) and not node.search.precise_for
    if has_core:
        rows = _outside_core(tree, index, rows, n_chosen)
    score_chunks(tree, index, rows, n_chosen)
    for at in range(n_chosen):
        choice = work.chosen[at]
        core = tree.cores[index, choice] if has_core else 0.0
        tree.floors[index, choice] = core + work.tests[choice].floor
    return left_out


@kernel
def looking_ahead_suffices(tree: Tree, index: int, bar: float) -> bool:
    """Leave out as many old rows as the slack allows, learning that number as it goes."""
    store, node, search = tree.store, tree.nodes[index], tree.nodes[index].search
    allowed, bit = slack(store, node), one_bit(store, node)
    passing = BALANCED_SWITCH_SHARE + 0.1 if search.balanced else MOST_TRAILING
    search.precise_for -= search.precise_for > 0
    for _ in range(3):
        left_out = _look_ahead(tree, index)
        set_limit(tree, index)
        used = (bar + tree.work.tie - search.limit) / allowed
        trailing = used - tree.work.spent / allowed  # behind the floors, on the rows that stay
        if trailing <= passing or (used <= 1 and left_out >= WORTHWHILE_SHARE * node.size):
            # Aim to have a little left over, since the test's cost wavers as records come and go.
            search.reserve = least(most(0.8 - trailing - 2 * bit / allowed, LEAST_RESERVE), 1.0)
            if used <= 1:
                search.reach = least(1.5 * search.reach, LONGEST_REACH)
                return True
        elif search.precise_for or (node.size <= CHUNK and search.core_from == NONE):
            # A rival has caught up, or gains from leaving those rows out, as one on a time does.
            search.reach = most(left_out // 2, 1) / node.size
            return False
        else:
            search.precise_for, search.core_from = PRECISE_REVIEWS, NONE
    return False
