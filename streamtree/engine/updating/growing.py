"""Giving a node a new test, or none, by dealing its rows afresh; and settling fresh nodes."""

from streamtree.engine.bounds.balancing import count_links, put_off_balancing
from streamtree.engine.bounds.bound import holds
from streamtree.engine.bounds.deciding import decide
from streamtree.engine.bounds.floors import set_limit
from streamtree.engine.bounds.probing import schedule_probe
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import bits_of, clear, float_of, part, resized
from streamtree.engine.tree.layout import LEAF, MULTIWAY, NONE, Node, Tree
from streamtree.engine.tree.nodes import collect_rows, fetch_rows, free_descendants, new_node
from streamtree.engine.tree.records import choice_of
from streamtree.engine.tree.routing import branch_of, measure
from streamtree.engine.tree.sorting import sort_rows
from streamtree.engine.tree.statistics import count_row, recount_recent, update_cost
from streamtree.engine.tree.workspace import Test


@inlined
def set_test(tree: Tree, node: Node, feature: int, kind: int, value: float, side: int) -> None:
    node.feature, node.kind, node.value, node.missing_side = feature, kind, value, side
    node.choice = choice_of(tree.store, feature)


@inlined
def take_test(tree: Tree, node: Node, test: Test) -> None:
    set_test(tree, node, test.feature, test.kind, test.value, test.missing_side)


@kernel
def _open_slots(tree: Tree, index: int) -> None:
    work, node = tree.work, tree.nodes[index]
    needed = 3 + (tree.store.features[node.feature].n_codes if node.kind == MULTIWAY else 0)
    if work.slots.length < needed:
        work.slots = resized(work.slots, 2 * needed)
        for slot in range(work.slots.length):
            work.slots[slot] = NONE


@inlined
def child_for(tree: Tree, index: int, branch: int) -> int:
    """Return the child on a branch, between `start_children` and `finish_children`."""
    if tree.work.slots[branch + 1] == NONE:
        tree.work.slots[branch + 1] = new_node(tree, index, branch)
    return tree.work.slots[branch + 1]


@inlined
def start_children(tree: Tree, index: int) -> None:
    _open_slots(tree, index)
    tree.nodes[index].child = NONE


@kernel
def finish_children(tree: Tree, index: int) -> None:
    child = tree.nodes[index].child
    while child != NONE:
        tree.work.slots[tree.nodes[child].branch + 1] = NONE
        update_cost(tree, child)
        count_links(tree.nodes[index], tree.nodes[child])
        put_off_balancing(tree.nodes[child])
        child = tree.nodes[child].sibling


@kernel
def deal_rows(tree: Tree, index: int) -> None:
    """Replace a node's subtree by fresh children of its test. Its rows are in `work.rows`."""
    work, links, size = tree.work, tree.links, tree.nodes[index].size
    sort_rows(work, part(work.rows, 0, size))
    measure(tree, index)
    free_descendants(tree, index)
    start_children(tree, index)
    # Each value gives way to its row's child first. One loop would wait for each child in turn.
    children = work.sort.keys
    for at in range(size - 1, -1, -1):
        children[at] = float_of(child_for(tree, index, branch_of(tree.nodes[index], children[at])))
    for at in range(size - 1, -1, -1):
        row, child = work.rows[at], bits_of(children[at])
        links[row].older = tree.nodes[child].newest
        count_row(tree, child, row, 1)
    finish_children(tree, index)
    tree.counters.count_additions += size


@kernel
def collapse(tree: Tree, index: int) -> None:
    """Make an inner node under review a leaf."""
    node, rows = tree.nodes[index], fetch_rows(tree, index)
    free_descendants(tree, index)
    node.kind, node.value, node.newest = LEAF, 0.0, NONE
    clear(node.gap)
    sort_rows(tree.work, rows)
    for at in range(node.size - 1, -1, -1):
        tree.links[rows[at]].older, node.newest = node.newest, rows[at]


@kernel
def settle(tree: Tree, index: int) -> None:
    """Let a fresh node choose its test.

    This reads only the node and its rows, and no row enters or leaves a fresh node. So the result
    is the same whether a prediction asks for it early or a record does so late.
    """
    node = tree.nodes[index]
    node.fresh, tree.work.rows_of = False, NONE
    recount_recent(tree, index, fetch_rows(tree, index).length)
    schedule_probe(node)
    if holds(tree, index):
        return
    winner = decide(tree, index)
    if winner >= 0:
        take_test(tree, node, tree.work.tests[winner])
        deal_rows(tree, index)
    if tree.nodes[index].search.scored:
        set_limit(tree, index)


@kernel
def settle_all(tree: Tree) -> None:
    index = 0
    while index != NONE:
        if tree.nodes[index].fresh:
            settle(tree, index)
        index = next_in_preorder(tree, index, True)


@inlined
def next_in_preorder(tree: Tree, index: int, descend: bool) -> int:
    nodes = tree.nodes
    if descend and nodes[index].child != NONE:
        return nodes[index].child
    while index != 0 and nodes[index].sibling == NONE:
        index = nodes[index].parent
    return nodes[index].sibling if index else NONE


@inlined
def gather_rows(tree: Tree, index: int) -> int:
    """Put all a node's rows in `work.rows`, newest first."""
    size = collect_rows(tree, index, 0)
    sort_rows(tree.work, part(tree.work.rows, 0, size))
    return size
