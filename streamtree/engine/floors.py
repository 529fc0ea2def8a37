"""Keeping each feature's floor, a cost that none of its tests can beat, as high as is cheap.

Cost is superadditive, so the lowest costs on disjoint sets of a node's rows add up to a floor.
"""

from __future__ import annotations

import math

from streamtree.engine.compiling import inlined, kernel
from streamtree.engine.costs import one_bit, slack, tie_margin
from streamtree.engine.layout import CHI_SQUARE, GAIN_RATIO, LEAF, NONE, Tree
from streamtree.engine.memory import Span, i32
from streamtree.engine.nodes import collect_rows, differs, fetch_rows, scramble
from streamtree.engine.primitives import least, most, part
from streamtree.engine.sampling import load_sample
from streamtree.engine.scoring import score_sample
from streamtree.engine.sorting import partition_rows, select_newest, sort_rows

# Rows scored at once for a floor. More would sort slower; each chunk costs the floor about 5 bits.
CHUNK = 1024
# Some test fits this few rows so well that scoring them alone hardly raises a floor.
FEW_ROWS = 7
# The slack, in bits, from which a node can afford the 5 bits or so that a core costs its floors.
CORE_SLACK = 14.0
# The share of a node's rows that its core leaves out. Near the root of the share that the floors
# leave out, scoring the core again and scoring the rest cost about the same.
CORE_GAP = 0.18
# Cores are single precision, and must round down.
_ROUND_DOWN = 1 - 1e-6


@inlined
def choose_all(tree: Tree, index: int) -> int:
    """List in `work.chosen` the features that a node may test, and return their number."""
    count = 0
    for feature in range(tree.nodes[index].n_features):
        tree.work.chosen[count] = feature
        count += tree.floors[index, feature] < math.inf
    return count


@kernel
def score_chunks(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> None:
    """Set each chosen feature's `floor` in `work.tests` for some of a node's rows."""
    work = tree.work
    if rows.length > CHUNK:
        # The order that rows are collected in depends on which nodes have been read.
        sort_rows(work, rows)
    chosen = part(work.chosen, 0, n_chosen)
    for at in range(n_chosen):
        work.tests[chosen[at]].floor = 0.0
    work.pick_below, work.own_feature = -math.inf, NONE
    # Chunks interleave, so that each is a fair sample.
    n_chunks = (rows.length + CHUNK - 1) // CHUNK
    for first in range(n_chunks):
        load_sample(tree, index, part(rows, first, rows.length - first), n_chunks)
        score_sample(tree, chosen)
        for at in range(n_chosen):
            work.tests[chosen[at]].floor += work.tests[chosen[at]].cost


@kernel
def pay_debt(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    for feature in range(node.n_features):
        floor = tree.floors[index, feature]
        if not node.scored or floor < math.inf:
            tree.floors[index, feature] = most(floor - node.debt, 0.0) if node.scored else 0.0
    node.debt = 0.0


@kernel
def add_new_rows(tree: Tree, index: int) -> None:
    """Raise the floors by the rows that came since they were set."""
    node, work = tree.nodes[index], tree.work
    count = collect_rows(tree, index, node.covers_to)
    if count > FEW_ROWS:
        n_chosen = choose_all(tree, index)
        score_chunks(tree, index, part(work.rows, 0, count), n_chosen)
        for at in range(n_chosen):
            tree.floors[index, work.chosen[at]] += work.tests[work.chosen[at]].floor
        node.covers_to = node.newest + 1


@kernel
def _set_core(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> None:
    node, work = tree.nodes[index], tree.work
    size = int(node.size * (1 - CORE_GAP))
    node.core_from = select_newest(rows, size, tree.oldest, node.newest + 1)
    node.core_to = node.newest + 1
    score_chunks(tree, index, part(rows, 0, size), n_chosen)
    for at in range(n_chosen):
        tree.cores[index, work.chosen[at]] = work.tests[work.chosen[at]].floor * _ROUND_DOWN


@kernel
def look_ahead(tree: Tree, index: int) -> None:
    """Set the floors without the node's oldest rows, so that the window drops those for free.

    A large node keeps the floors of a core of its rows, and scores only those on either side:

        oldest | left out | scored each time |        core        | scored each time | newest
    """
    store, node, work = tree.store, tree.nodes[index], tree.work
    rows, size, allowed = fetch_rows(tree, index), node.size, slack(store, node)
    kept = size - most(1, least(int(size * node.reserve * allowed / node.cost), size // 2))
    node.covers_from = select_newest(rows, kept, tree.oldest, node.newest + 1)
    node.covers_to = node.newest + 1
    rows, n_chosen = part(rows, 0, kept), choose_all(tree, index)
    # Under gain ratio and chi-square, a row's cost changes as others come and go.
    has_core = store.criterion not in (GAIN_RATIO, CHI_SQUARE) and kept > size * (1 - CORE_GAP / 2)
    has_core &= allowed >= CORE_SLACK * one_bit(store, node)
    if has_core:
        if node.core_from < node.covers_from:
            _set_core(tree, index, rows, n_chosen)
        in_core = partition_rows(rows, node.core_from, node.core_to)
        rows = part(rows, in_core, kept - in_core)
    score_chunks(tree, index, rows, n_chosen)
    for at in range(n_chosen):
        feature = work.chosen[at]
        core = tree.cores[index, feature] if has_core else 0.0
        tree.floors[index, feature] = core + work.tests[feature].floor


@kernel
def set_limit(tree: Tree, index: int) -> None:
    """Set the lowest floor. A rival that would lose a tie with the node's test may equal it."""
    store, node = tree.store, tree.nodes[index]
    own_rank = store.n_features if node.kind == LEAF else store.features[node.feature].rank
    limit, lenience = node.cost, 2 * tie_margin(store, node)
    for feature in range(node.n_features):
        loses_ties = store.features[feature].rank > own_rank
        limit = least(limit, tree.floors[index, feature] + lenience * loses_ties)
    node.limit = -math.inf if store.multiway and store.criterion == CHI_SQUARE else limit


@inlined
def _draw_size(n_features: int) -> int:
    return int(1.5 * math.sqrt(n_features) + 0.5)


@kernel
def draw_features(tree: Tree, index: int) -> None:
    """Give a forest leaf new random features, from those that vary in it."""
    node, values = tree.nodes[index], tree.store.values
    pool, rows = tree.work.chosen, fetch_rows(tree, index)
    for feature in range(node.n_features):
        pool[feature], tree.floors[index, feature] = feature, math.inf
    wanted, remaining = _draw_size(node.n_features), node.n_features
    while wanted and remaining:
        node.seed = scramble(node.seed)
        place = node.seed % remaining
        remaining -= 1
        feature, pool[place] = pool[place], pool[remaining]
        for at in range(1, node.size):
            if differs(values[rows[at], feature], values[rows[0], feature]):
                tree.floors[index, feature] = 0.0
                wanted -= 1
                break
    node.core_from = NONE


@kernel
def admit_new_features(tree: Tree, index: int) -> None:
    """Give floors to the features that appeared since the node was last reviewed.

    The rows scored so far all lack them, so on those rows they do no better than any other.
    """
    store, node = tree.store, tree.nodes[index]
    floor = 0.0
    if node.scored and node.n_features and not store.bagging:
        floor = tree.floors[index, 0 if node.kind == LEAF else node.feature]
    for feature in range(node.n_features, tree.n_features):
        chance = scramble(node.seed + feature) % tree.n_features
        drawn = not store.bagging or chance < _draw_size(tree.n_features)
        tree.floors[index, feature] = floor if drawn else math.inf
    node.n_features, node.core_from = tree.n_features, NONE
