"""Making and freeing nodes, and keeping their rows.

`new_node` may move all nodes, so a `Node` fetched before a call to it must be fetched again.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import scramble
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import clear, least, most, part, prefetch, resized
from streamtree.engine.tree.class_counts import free_counts, start_counts
from streamtree.engine.tree.layout import LEAF, NONE, Node, Tree
from streamtree.engine.tree.ledgers import close_ledgers

# How many steps ahead a walk starts fetching what it will read.
AHEAD = 12


@kernel
def _grow_pool(tree: Tree) -> None:
    slots = tree.n_nodes + tree.n_nodes // 4 + 4
    tree.nodes = resized(tree.nodes, slots)
    tree.floors = resized(tree.floors, slots * tree.floors.width)
    tree.cores = resized(tree.cores, slots * tree.cores.width)


@inlined
def attach(tree: Tree, parent: int, index: int, branch: int) -> None:
    above, node = tree.nodes[parent], tree.nodes[index]
    node.parent, node.branch, node.sibling, above.child = parent, branch, above.child, index
    if branch == 0:
        above.left = index
    else:
        above.right = index


@inlined
def clear_search(tree: Tree, index: int) -> None:
    search = tree.nodes[index].search
    clear(search)
    search.core_from = NONE
    for choice in range(tree.floors.width):
        tree.floors[index, choice] = tree.cores[index, choice] = 0.0


@inlined
def start_node(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    clear(node)
    node.child = node.newest = NONE
    clear_search(tree, index)
    start_counts(tree, node)


@kernel
def new_node(tree: Tree, parent: int, branch: int) -> int:
    """Give `parent` a fresh, empty child."""
    index = tree.free
    if index != NONE:
        tree.free = tree.nodes[index].sibling
    else:
        if tree.n_nodes == tree.nodes.length:
            _grow_pool(tree)
        index = tree.n_nodes
        tree.n_nodes += 1
    above, node = tree.nodes[parent], tree.nodes[index]
    start_node(tree, index)
    node.fresh, node.depth, node.search.n_choices = True, above.depth + 1, above.search.n_choices
    node.seed = scramble(above.seed + 2 * above.weight + branch) if tree.store.bagging else 0
    attach(tree, parent, index, branch)
    return index


@inlined
def release_slot(tree: Tree, index: int) -> None:
    tree.nodes[index].parent, tree.nodes[index].sibling, tree.free = NONE, tree.free, index


@inlined
def free_node(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    close_ledgers(tree, node)
    free_counts(tree, node)
    release_slot(tree, index)


@inlined
def _reserve_queue(tree: Tree) -> None:
    if tree.work.queue.length <= tree.n_nodes:
        tree.work.queue = resized(tree.work.queue, tree.nodes.length + 1)


@kernel
def free_descendants(tree: Tree, index: int) -> None:
    _reserve_queue(tree)
    queue, nodes = tree.work.queue, tree.nodes
    queue[0], waiting = index, 1
    while waiting:
        waiting -= 1
        child = nodes[queue[waiting]].child
        while child != NONE:
            queue[waiting], following = child, nodes[child].sibling
            waiting += 1
            free_node(tree, child)
            child = following
    nodes[index].child = NONE


@inlined
def _follow_lists(tree: Tree, count: int, since: int) -> int:
    """Follow the lists that start with the first `count` of `work.rows`, and add their rows."""
    rows, links = tree.work.rows, tree.links
    if count == 1:  # one list is a chain of loads, which is best kept in a register
        row = links[rows[0]].older
        while row >= since:
            prefetch(links, links[row].much_older)
            rows[count], row, count = row, links[row].older, count + 1
        # In one list each link is a cache miss that waits for the last. Spare later walks that.
        for at in range(count - AHEAD):
            links[rows[at]].much_older = rows[at + AHEAD]
        return count
    visited = 0
    while visited < count:
        prefetch(links, rows[least(visited + 2 * AHEAD, count - 1)])
        prefetch(links, links[rows[visited]].much_older)
        older = links[rows[visited]].older
        rows[count] = older
        count += older >= since
        visited += 1
    return count


@kernel
def collect_rows(tree: Tree, index: int, since: int) -> int:
    """Put a node's rows from `since` on in `work.rows`, and return their number.

    Both walks are breadth first and free of unpredictable branches, so their loads overlap.
    Only a leaf's rows come out in order.
    """
    work, nodes = tree.work, tree.nodes
    if work.rows.length < nodes[index].size + 2:
        work.rows = resized(work.rows, nodes[index].size * 5 // 4 + 16)
    _reserve_queue(tree)
    rows, queue, work.rows_of = work.rows, work.queue, NONE
    since = most(since, tree.now.oldest)
    queue[0], visited, queued, count = index, 0, 1, 0
    while visited < queued:
        prefetch(nodes, queue[least(visited + AHEAD, queued - 1)])
        node = nodes[queue[visited]]
        wanted = node.newest >= since
        rows[count] = node.newest
        count += wanted & (node.kind == LEAF)
        queue[queued] = node.child
        queued += wanted & (node.child != NONE)
        queue[queued] = node.sibling
        queued += (visited > 0) & (node.sibling != NONE)
        visited += 1
    return _follow_lists(tree, count, since)


@inlined
def fetch_rows(tree: Tree, index: int) -> Span[i32]:
    """Return all the rows of the node under review, in `work.rows`. Collect them only once."""
    if tree.work.rows_of != index:
        collect_rows(tree, index, 0)
        tree.work.rows_of = index
    return part(tree.work.rows, 0, tree.nodes[index].size)


@inlined
def link_row(tree: Tree, leaf: Node, row: int, head: int) -> None:
    """Put a row in its place in a leaf's list, which started at `head`."""
    links = tree.links
    if row > head:
        links[row].older, leaf.newest = head, row
        return
    while links[head].older > row:
        head = links[head].older
    links[row].older, links[head].older = links[head].older, row


@inlined
def unlink_row(tree: Tree, leaf: Node, row: int) -> None:
    links, newer = tree.links, leaf.newest
    if newer == row:
        leaf.newest = links[row].older
        return
    while links[newer].older != row:
        newer = links[newer].older
    links[newer].older = links[row].older
