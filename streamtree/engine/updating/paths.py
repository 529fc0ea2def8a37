"""Moving one row into or out of a subtree, and marking the nodes whose bound that exceeds."""

from streamtree.engine.bounds.bound import holds
from streamtree.engine.bounds.expiry import FIRST_RESERVE
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.tree.band import charge_band, doubt_own_feature
from streamtree.engine.tree.costs import removal_charge, reweighting_charge
from streamtree.engine.tree.layout import CHI_SQUARE, LEAF, MULTIWAY, NONE, THRESHOLD, Node, Tree
from streamtree.engine.tree.ledgers import post_row
from streamtree.engine.tree.nodes import (
    count_row,
    fade_in,
    free_descendants,
    free_node,
    is_timeless,
    link_row,
    new_node,
    recount,
    rows_agree,
    unlink_row,
    update_cost,
)
from streamtree.engine.tree.routing import (
    branch_of,
    child_at,
    midpoint,
    note_arrival,
    note_departure,
)
from streamtree.engine.updating.growing import gather_rows, settle

# A squared error that has fallen below this share of its peak has lost too many digits.
_CANCELLED = 1e-3


@inlined
def _charge(node: Node, amount: float) -> None:
    node.debt += amount
    node.limit -= amount


@inlined
def _count(tree: Tree, index: int, row: int, sign: int) -> None:
    node, weight = tree.nodes[index], sign * tree.links[row].weight
    if tree.store.criterion == CHI_SQUARE:
        _charge(node, reweighting_charge(tree, index, tree.store.labels[row], weight))
    if tree.ledger_cells and node.ledger:
        post_row(tree, node, row, weight)
    count_row(tree, index, row, sign)
    update_cost(tree, index)
    tree.counters.count_additions += 1


@kernel
def _check_path(tree: Tree, index: int, top: int) -> None:
    """Check each node from `index` up to `top`. Mark those that fail, and all above them."""
    failed, passed = False, 0
    while True:
        node = tree.nodes[index]
        if holds(tree, index):
            passed += 1
        else:
            failed = True
        node.pending |= failed
        if index == top:
            break
        index = node.parent
    tree.counters.bound_checks_passed += passed


@inlined
def _note(tree: Tree, index: int, value: float) -> None:
    node = tree.nodes[index]
    if value != value and node.n_missing == 0 and node.kind != MULTIWAY:
        # Either side is within the slack, or the bound check will say otherwise.
        node.missing_side = tree.nodes[node.right].weight > tree.nodes[node.left].weight
    if note_arrival(node, value):
        if node.kind == THRESHOLD and not node.unmeasured:
            node.value = midpoint(node.low, node.high)
        if tree.store.tolerance == 0:
            doubt_own_feature(tree, index)


@kernel
def insert_row(tree: Tree, top: int, row: int, is_new: bool) -> int:
    """Add a row, and return the depth of its leaf."""
    store, index = tree.store, top
    while True:
        if tree.nodes[index].fresh:
            settle(tree, index)
        node = tree.nodes[index]
        head = node.newest
        _count(tree, index, row, 1)
        node.probe_in -= node.probe_in > 0
        if is_new and store.smoothing and not is_timeless(store, node.depth):
            fade_in(tree, index, row)
        if node.kind == LEAF:
            break
        value = store.values[row, node.feature]
        _note(tree, index, value)
        branch = branch_of(node, value)
        child = child_at(tree, node, branch)
        if node.band.weight:
            charge_band(tree, index, child, row)
        index = new_node(tree, index, branch) if child == NONE else child
    if node.uniform:
        node.uniform = node.size > 1 and rows_agree(tree, head, row)
    link_row(tree, node, row, head)
    node.patience -= node.patience > 0
    _check_path(tree, index, top)
    return node.depth


@kernel
def _drop_branch(tree: Tree, index: int) -> None:
    node, above = tree.nodes[index], tree.nodes[tree.nodes[index].parent]
    if above.child == index:
        above.child = node.sibling
    else:
        before = above.child
        while tree.nodes[before].sibling != index:
            before = tree.nodes[before].sibling
        tree.nodes[before].sibling = node.sibling
    free_descendants(tree, index)
    free_node(tree, index)


@inlined
def _tidy_path(tree: Tree, index: int, top: int) -> int:
    """After a removal, go up from a leaf to `top`. Return the lowest node that is left."""
    lowest = index
    while True:
        node = tree.nodes[index]
        parent = node.parent
        if node.cost < _CANCELLED * node.peak_cost:
            recount(tree, index, gather_rows(tree, index))
        if index == top:
            return lowest
        if node.size == 0 and tree.nodes[parent].kind == MULTIWAY:
            _drop_branch(tree, index)
            lowest = parent
        index = parent


@kernel
def remove_row(tree: Tree, top: int, row: int, expires: bool) -> int:
    """Remove a row, and return the lowest node that is left on its path.

    A row that `expires` is the tree's oldest, so it can stay at the end of its leaf's list.
    """
    store, index = tree.store, top
    while True:
        if tree.nodes[index].fresh:
            settle(tree, index)
        node = tree.nodes[index]
        if node.scored and node.covers_from <= row < node.covers_to:
            _charge(node, removal_charge(tree, index, tree.links[row].weight))
        if node.core_from <= row < node.core_to:
            node.core_from = NONE
        if node.band.weight:
            doubt_own_feature(tree, index)
        if expires and not node.reserve:
            node.reserve = FIRST_RESERVE
        _count(tree, index, row, -1)
        if node.kind == LEAF:
            break
        value = store.values[row, node.feature]
        note_departure(node, value)
        index = child_at(tree, node, branch_of(node, value))
    if expires:
        tree.oldest = row + 1
    else:
        unlink_row(tree, node, row)
    lowest = _tidy_path(tree, index, top)
    _check_path(tree, lowest, top)
    return lowest
