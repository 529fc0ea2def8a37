"""Keeping each choice's floor, a cost that none of its tests can beat, as high as is cheap.

Cost is superadditive, so the lowest costs on disjoint sets of a node's rows add up to a floor.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import scramble
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.scoring.features import score_sample
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import one_bit, slack, tie_margin
from streamtree.engine.tree.criteria import has_no_bound
from streamtree.engine.tree.layout import LEAF, NONE, Node, Store, Tree
from streamtree.engine.tree.nodes import collect_rows, fetch_rows
from streamtree.engine.tree.records import column_value, differs, sparse_choice
from streamtree.engine.tree.sorting import sort_rows

# Rows scored at once for a floor. More would sort slower; each chunk costs the floor about 5 bits.
CHUNK = 1024
# Where rows cost little, a chunk takes more of them: enough to bring this many bits of slack.
SLACK_PER_CHUNK = 20.0
# Some test fits this few rows so well that scoring them alone hardly raises a floor. Exact mode,
# whose leads are small, gains even from that.
FEW_ROWS = 7


@inlined
def choose_all(tree: Tree, index: int) -> int:
    """List in `work.chosen` the choices that a node may test, and return their number."""
    count = 0
    for choice in range(tree.nodes[index].search.n_choices):
        tree.work.chosen[count] = choice
        count += tree.floors[index, choice] < math.inf
    return count


@inlined
def chunk_rows(store: Store, node: Node) -> int:
    if store.tolerance == 0:
        return CHUNK
    if node.search.precise_for:
        return most(node.size, CHUNK)
    share = SLACK_PER_CHUNK * one_bit(store, node) / slack(store, node)
    return most(int(node.size * least(share, 1.0)), CHUNK)


@kernel
def score_chunks(tree: Tree, index: int, rows: Span[i32], n_chosen: int) -> None:
    """Set each chosen choice's `floor` in `work.tests` for some of a node's rows."""
    work = tree.work
    if rows.length > CHUNK:
        # The order that rows are collected in depends on which nodes have been read.
        sort_rows(work, rows)
    chosen = part(work.chosen, 0, n_chosen)
    for at in range(n_chosen):
        work.tests[chosen[at]].floor = 0.0
    work.pick_below, work.own_choice = -math.inf, NONE
    # Chunks interleave, so that each is a fair sample.
    size = chunk_rows(tree.store, tree.nodes[index])
    n_chunks = (rows.length + size - 1) // size
    for first in range(n_chunks):
        load_sample(tree, index, part(rows, first, rows.length - first), n_chunks)
        score_sample(tree, chosen)
        for at in range(n_chosen):
            work.tests[chosen[at]].floor += work.tests[chosen[at]].cost


@kernel
def pay_debt(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    for choice in range(node.search.n_choices):
        floor = tree.floors[index, choice]
        if not node.search.scored or floor < math.inf:
            tree.floors[index, choice] = (
                most(floor - node.search.debt, 0.0) if node.search.scored else 0.0
            )
    node.search.debt = 0.0


@kernel
def add_new_rows(tree: Tree, index: int) -> None:
    """Raise the floors by the rows that came since they were set."""
    node, work = tree.nodes[index], tree.work
    count = collect_rows(tree, index, node.search.covers_to)
    if count > (FEW_ROWS if tree.store.tolerance else 1):
        n_chosen = choose_all(tree, index)
        score_chunks(tree, index, part(work.rows, 0, count), n_chosen)
        for at in range(n_chosen):
            tree.floors[index, work.chosen[at]] += work.tests[work.chosen[at]].floor
        node.search.covers_to = node.newest + 1


@inlined
def loses_ties(store: Store, choice: int, holder: int) -> bool:
    """Return whether a rival's name surely comes after that of the node's feature."""
    return holder < choice < sparse_choice(store)


@kernel
def set_limit(tree: Tree, index: int) -> None:
    """Set the lowest floor. A rival that would lose a tie with the node's test may equal it."""
    store, node = tree.store, tree.nodes[index]
    holder = sparse_choice(store) if node.kind == LEAF else node.choice
    limit, lenience = node.cost, 2 * tie_margin(store, node)
    for choice in range(node.search.n_choices):
        limit = least(
            limit, tree.floors[index, choice] + lenience * loses_ties(store, choice, holder)
        )
    node.search.limit = -math.inf if has_no_bound(store) else limit


@kernel
def draw_features(tree: Tree, index: int) -> None:
    """Give a forest node new random columns, from those that vary in it, and sparse features."""
    node, records, remaining = tree.nodes[index], tree.store.records, sparse_choice(tree.store)
    pool, rows = tree.work.chosen, fetch_rows(tree, index)
    columns = tree.store.columns
    for column in range(remaining):
        # In order of slot, so that the unsettled nodes of a model of format 1 draw as they did.
        place = column
        while place and columns[pool[place - 1]].feature > columns[column].feature:
            pool[place], place = pool[place - 1], place - 1
        pool[place], tree.floors[index, column] = column, math.inf
    if not remaining:
        node.seed = scramble(node.seed)
    tree.floors[index, remaining], wanted = 0.0, int(1.5 * math.sqrt(remaining) + 0.5)
    while wanted and remaining:
        node.seed = scramble(node.seed)
        place = node.seed % remaining
        remaining -= 1
        column, pool[place] = pool[place], pool[remaining]
        for at in range(1, node.size):
            if differs(
                column_value(records, rows[at], column), column_value(records, rows[0], column)
            ):
                tree.floors[index, column] = 0.0
                wanted -= 1
                break
    node.search.core_from = NONE


@kernel
def admit_sparse_choice(tree: Tree, index: int) -> None:
    """Give a floor to the sparse features, which appeared since the node was last reviewed.

    The rows scored so far all lack them, so on those rows they do no better than any column.
    """
    node, floor = tree.nodes[index], 0.0
    if node.search.scored and node.search.n_choices and not tree.store.bagging:
        floor = tree.floors[index, 0 if node.kind == LEAF else node.choice]
    tree.floors[index, sparse_choice(tree.store)] = floor
    node.search.n_choices, node.search.core_from = tree.n_choices, NONE
