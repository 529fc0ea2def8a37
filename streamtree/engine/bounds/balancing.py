"""Taking a median where the bound allows it, so that labels in runs do not grow a chain.

With a timestamp and a label that flips now and then, the best test sets one run apart, and the
next test the next run. A large node has more slack than that gains, so it may split in halves.
"""

import math

from streamtree.engine.bounds.bound import LONGEST_CHAIN
from streamtree.engine.bounds.contest import contest
from streamtree.engine.bounds.floors import CHUNK
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.scoring.features import order_by
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import required_gain, slack, test_cost
from streamtree.engine.tree.criteria import is_ratio
from streamtree.engine.tree.layout import NONE, THRESHOLD, Node, Store, Tree
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.records import sparse_choice
from streamtree.engine.tree.routing import midpoint
from streamtree.engine.tree.sorting import bit_length, sort_rows

# So many tests in a row, each of which passes on more than this share of its rows, are a chain.
LONG_CHAIN, LINK_SHARE = 8, 0.9
# A test is lopsided if a branch has more than this share of the rows.
LOPSIDED = 0.7
# A subtree is too tall past this height, plus twice that of a balanced tree.
SPARE_HEIGHT = 12


@inlined
def count_links(above: Node, node: Node) -> None:
    is_link = node.size > LINK_SHARE * above.size
    links = least(above.search.links_above + 1, LONGEST_CHAIN) if is_link else 0
    node.search.links_above = LONG_CHAIN if above.search.balanced else links


@inlined
def put_off_balancing(node: Node) -> None:
    node.search.balance_at = node.size + node.size // 4


@inlined
def may_balance(store: Store, node: Node, choice: int, kind: int, cost: float) -> bool:
    """Return whether a test that costs `cost` gains so little that a median could replace it."""
    if kind != THRESHOLD or choice == sparse_choice(store) or is_ratio(store):
        return False
    return most(node.cost - cost, required_gain(store, node)) < slack(store, node) / 2


@kernel
def _median(tree: Tree, index: int, column: int) -> float:
    """Return a threshold that splits a node's rows about evenly, or NaN."""
    work, rows = tree.work, fetch_rows(tree, index)
    sort_rows(work, rows)
    load_sample(tree, index, rows, (rows.length + CHUNK - 1) // CHUNK)
    count, values, size = order_by(tree, column), work.sort.ordered, work.sample.size
    for step in range(int((2 * LOPSIDED - 1) * size)):
        at = size // 2 + (step // 2 if step % 2 else -1 - step // 2)
        if 0 <= at < count - 1 and values[at] < values[at + 1]:
            return midpoint(values[at], values[at + 1])
    return math.nan


@kernel
def balance(tree: Tree, index: int, column: int) -> int:
    """Put a column's median in `work.tests`, and return the column, if the bound allows it.

    Otherwise return a choice whose test gains too much for that, or NONE if there is no median.
    """
    node, test, value = tree.nodes[index], tree.work.tests[column], _median(tree, index, column)
    if value != value:
        return NONE
    node.search.balanced, node.search.covers_to = False, node.newest + 1
    rival = contest(tree, index, node.cost - slack(tree.store, node) / 2, NONE, NONE)
    if rival != NONE:
        return rival
    test.feature, test.kind, test.value = tree.store.columns[column].feature, THRESHOLD, value
    test.missing_side, node.search.balanced, node.search.links_above = 1, True, LONG_CHAIN
    return column


@kernel
def find_scapegoat(tree: Tree, leaf: int) -> int:
    """Return the lowest node above a leaf that is too tall and could be balanced, or NONE."""
    below, depth = tree.nodes[leaf], tree.nodes[leaf].depth
    while below.parent != NONE:
        index, node = below.parent, tree.nodes[below.parent]
        is_tall = depth - node.depth > SPARE_HEIGHT + 2 * bit_length(node.size)
        is_due = is_tall and node.size >= node.search.balance_at and node.search.scored
        is_due &= below.size > LOPSIDED * node.size
        if is_due and may_balance(tree.store, node, node.choice, node.kind, test_cost(tree, index)):
            return index
        below = node
    return NONE
