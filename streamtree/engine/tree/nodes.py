"""Making and freeing nodes, and keeping their counts and rows.

`new_node` may move all nodes, so a `Node` fetched before a call to it must be fetched again.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import LANES, load, spread, store
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import clear, least, most, part, prefetch, resized
from streamtree.engine.tree.costs import class_cost
from streamtree.engine.tree.layout import LEAF, NONE, SQUARED_ERROR, Node, Store, Tree
from streamtree.engine.tree.ledgers import close_ledgers

# Recent counts keep these shares of their weight with each record through the node.
FAST_FADE, SLOW_FADE = 0.8, 0.98
# Records after which a slowly fading count has all but vanished.
RECENT_ROWS = 256
# How many steps ahead a walk starts fetching what it will read.
AHEAD = 12
# Below this depth a path is mostly a chain of ties, where a review scores every node on it.
DEEP = 64
# Small enough that sums of seeds never overflow, which LLVM assumes that they do not.
SEED_RANGE = 2**60


@inlined
def scramble(seed: int) -> int:
    """Return the next of a sequence of well-mixed numbers below `SEED_RANGE`."""
    seed = (seed + 0x1E3779B97F4A7C15) & (SEED_RANGE - 1)
    seed = ((seed ^ seed >> 30) * 0x3F58476D1CE4E5B9) & (SEED_RANGE - 1)
    seed = ((seed ^ seed >> 27) * 0x14D049BB133111EB) & (SEED_RANGE - 1)
    return seed ^ seed >> 31


@kernel
def _grow_pool(tree: Tree) -> None:
    slots = tree.n_nodes + tree.n_nodes // 4 + 4
    tree.nodes = resized(tree.nodes, slots)
    tree.counts = resized(tree.counts, slots * tree.counts.width)
    tree.recent = resized(tree.recent, slots * tree.recent.width)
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
    clear(node)
    node.child = node.newest = node.core_from = NONE
    node.fresh, node.depth, node.n_features = True, above.depth + 1, above.n_features
    node.seed = scramble(above.seed + 2 * above.weight + branch) if tree.store.bagging else 0
    for label in range(tree.counts.width):
        tree.counts[index, label] = 0
        tree.recent[index, 2 * label] = tree.recent[index, 2 * label + 1] = 0.0
    for feature in range(tree.floors.width):
        tree.floors[index, feature] = tree.cores[index, feature] = 0.0
    attach(tree, parent, index, branch)
    return index


@inlined
def free_node(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    close_ledgers(tree, node)
    node.parent, node.sibling, tree.free = NONE, tree.free, index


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
def _add_target(node: Node, target: float, weight: int) -> None:
    """Update mean and squared error by Welford's rule. `node.weight` already includes `weight`."""
    if node.weight == weight or node.weight == 0:
        node.mean = target if node.weight else 0.0
        node.mean_error = node.cost = node.peak_cost = 0.0
        return
    distance = target - node.mean - node.mean_error
    step = distance * weight / node.weight
    node.cost += weight * distance * (distance - step)
    node.peak_cost = most(node.peak_cost, node.cost)
    low_part = node.mean_error + step
    mean = node.mean + low_part
    node.mean, node.mean_error = mean, low_part - (mean - node.mean)


@inlined
def count_row(tree: Tree, index: int, row: int, sign: int) -> None:
    """Count a row in (1) or out (-1). `update_cost` must follow."""
    settings, node = tree.store, tree.nodes[index]
    weight = sign * tree.links[row].weight
    node.weight += weight
    node.size += sign
    node.newest = most(node.newest, row)
    if settings.criterion == SQUARED_ERROR:
        _add_target(node, settings.targets[row], weight)
    else:
        tree.counts[index, settings.labels[row]] += weight


@inlined
def update_cost(tree: Tree, index: int) -> None:
    if tree.store.criterion != SQUARED_ERROR:
        tree.nodes[index].cost = class_cost(tree, index)


@kernel
def recount(tree: Tree, index: int, size: int) -> None:
    """Count a node afresh from its rows, which are in `work.rows`, newest first."""
    node = tree.nodes[index]
    node.weight = node.size = 0
    for label in range(tree.counts.width):
        tree.counts[index, label] = 0
    for at in range(size - 1, -1, -1):
        count_row(tree, index, tree.work.rows[at], 1)
    update_cost(tree, index)


@inlined
def is_timeless(settings: Store, depth: int) -> bool:
    """Return whether nodes this deep depend on their records alone, so their review can wait.

    Exact nodes do, if they keep no recent counts and no running mean.
    """
    is_exact = settings.tolerance == 0 and not settings.bagging
    return is_exact and depth >= DEEP and settings.criterion != SQUARED_ERROR


@inlined
def _add_recent(tree: Tree, index: int, row: int, fast: float, slow: float) -> None:
    settings, node = tree.store, tree.nodes[index]
    weight, label = tree.links[row].weight, settings.labels[row]
    amount = settings.targets[row] if settings.criterion == SQUARED_ERROR else 1.0
    node.fast_mass += fast * weight
    node.slow_mass += slow * weight
    tree.recent[index, 2 * label] += fast * weight * amount
    tree.recent[index, 2 * label + 1] += slow * weight * amount


@inlined
def fade_in(tree: Tree, index: int, row: int) -> None:
    """Fade a node's recent counts, and add its newest row."""
    node, recent = tree.nodes[index], tree.recent
    # Adding and taking away a tiny number keeps counts out of the slow subnormal range.
    fades, tiny, groups = load(tree.store.fades, 0), spread(1e-80), recent.width // LANES
    for group in range(index * groups, (index + 1) * groups):
        store(recent, group, load(recent, group) * fades + tiny - tiny)
    node.fast_mass *= FAST_FADE
    node.slow_mass *= SLOW_FADE
    _add_recent(tree, index, row, 1.0, 1.0)


@kernel
def recount_recent(tree: Tree, index: int, size: int) -> None:
    """Make a node's recent counts from its newest rows, which are first in `work.rows`."""
    if not tree.store.smoothing or is_timeless(tree.store, tree.nodes[index].depth):
        return
    node = tree.nodes[index]
    node.fast_mass = node.slow_mass = 0.0
    for place in range(tree.recent.width):
        tree.recent[index, place] = 0.0
    fast = slow = 1.0
    for at in range(size if size < RECENT_ROWS else RECENT_ROWS):
        _add_recent(tree, index, tree.work.rows[at], fast, slow)
        fast, slow = fast * FAST_FADE, slow * SLOW_FADE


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
    since = most(since, tree.oldest)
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


@inlined
def differs(first: float, second: float) -> bool:
    return first != second and (first == first or second == second)


@kernel
def rows_agree(tree: Tree, first: int, second: int) -> bool:
    values = tree.store.values
    for feature in range(tree.store.n_features):
        if differs(values[first, feature], values[second, feature]):
            return False
    return True
