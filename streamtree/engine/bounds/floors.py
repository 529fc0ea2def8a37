"""Keeping each feature's floor, a cost that none of its tests can beat, as high as is cheap.

Cost is superadditive, so the lowest costs on disjoint sets of a node's rows add up to a floor.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.scoring.features import score_sample
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import tie_margin
from streamtree.engine.tree.layout import CHI_SQUARE, LEAF, NONE, Tree
from streamtree.engine.tree.nodes import collect_rows, differs, fetch_rows, scramble
from streamtree.engine.tree.sorting import sort_rows

# Rows scored at once for a floor. More would sort slower; each chunk costs the floor about 5 bits.
CHUNK = 1024
# Some test fits this few rows so well that scoring them alone hardly raises a floor. Exact mode,
# whose leads are small, gains even from that.
FEW_ROWS = 7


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
    if count > (FEW_ROWS if tree.store.tolerance else 1):
        n_chosen = choose_all(tree, index)
        score_chunks(tree, index, part(work.rows, 0, count), n_chosen)
        for at in range(n_chosen):
            tree.floors[index, work.chosen[at]] += work.tests[work.chosen[at]].floor
        node.covers_to = node.newest + 1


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
