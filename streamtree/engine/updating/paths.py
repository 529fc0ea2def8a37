"""Moving one row into or out of a subtree, and marking the nodes whose bound that exceeds."""

from streamtree.engine.bounds.bound import holds
from streamtree.engine.bounds.expiry import FIRST_RESERVE, LONGEST_REACH
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.tree.band import charge_band, doubt_own_choice
from streamtree.engine.tree.class_counts import reweighting_charge
from streamtree.engine.tree.criteria import is_chi_square
from streamtree.engine.tree.layout import LEAF, MULTIWAY, NONE, THRESHOLD, Node, Tree
from streamtree.engine.tree.ledgers import post_row
from streamtree.engine.tree.nodes import free_descendants, free_node, link_row, new_node, unlink_row
from streamtree.engine.tree.records import rows_agree, tested_value
from streamtree.engine.tree.routing import (
    branch_of,
    child_at,
    midpoint,
    note_arrival,
    note_departure,
)
from streamtree.engine.tree.statistics import (
    count_row,
    fade_in,
    is_timeless,
    recount,
    removal_charge,
    update_cost,
)
from streamtree.engine.tree.target_means import has_lost_digits
from streamtree.engine.updating.growing import gather_rows, settle


@inlined
def _charge(node: Node, amount: float) -> None:
    node.search.debt += amount
    node.search.limit = most(node.search.limit - amount, least(node.search.limit, 0.0))


@inlined
def _count(tree: Tree, index: int, row: int, sign: int) -> None:
    node, weight = tree.nodes[index], sign * tree.links[row].weight
    if is_chi_square(tree.store):
        _charge(node, reweighting_charge(tree, node, tree.store.labels[row], weight))
    if tree.ledger_cells and node.search.ledger:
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
        if node.kind == THRESHOLD and not node.gap.unmeasured:
            node.value = midpoint(node.gap.low, node.gap.high)
        if tree.store.tolerance == 0:
            doubt_own_choice(tree, index)


@kernel
def insert_row(tree: Tree, top: int, row: int, is_new: bool) -> int:
    """Add a row, and return its leaf."""
    store, index = tree.store, top
    while True:
        if tree.nodes[index].fresh:
            settle(tree, index)
        node = tree.nodes[index]
        head = node.newest
        _count(tree, index, row, 1)
        node.search.probe_in -= node.search.probe_in > 0
        if is_new and store.smoothing and not is_timeless(store, node.depth):
            fade_in(tree, node, row)
        if node.kind == LEAF:
            break
        value = tested_value(store.records, row, node)
        _note(tree, index, value)
        branch = branch_of(node, value)
        child = child_at(tree, node, branch)
        if node.search.band.weight:
            charge_band(tree, index, child, row)
        index = new_node(tree, index, branch) if child == NONE else child
    if node.search.uniform:
        node.search.uniform = node.size > 1 and rows_agree(store.records, head, store.records, row)
    link_row(tree, node, row, head)
    node.search.patience -= node.search.patience > 0
    _check_path(tree, index, top)
    return index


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
        if has_lost_digits(node):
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
        if node.search.scored and node.search.covers_from <= row < node.search.covers_to:
            _charge(node, removal_charge(tree, node, row))
        if node.search.core_from <= row < node.search.core_to:
            node.search.core_from = NONE
        if node.search.band.weight:
            doubt_own_choice(tree, index)
        if expires and not node.search.reserve:
            node.search.reserve, node.search.reach = FIRST_RESERVE, LONGEST_REACH
        _count(tree, index, row, -1)
        if node.kind == LEAF:
            break
        value = tested_value(store.records, row, node)
        note_departure(node, value)
        index = child_at(tree, node, branch_of(node, value))
    if expires:
        tree.now.oldest = row + 1
    else:
        unlink_row(tree, node, row)
    lowest = _tidy_path(tree, index, top)
    _check_path(tree, lowest, top)
    return lowest
