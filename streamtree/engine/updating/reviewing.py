"""Reviewing the nodes whose bound is exceeded, from the root down, and restructuring them."""

from streamtree.engine.bounds.balancing import balance, find_scapegoat, put_off_balancing
from streamtree.engine.bounds.bound import holds
from streamtree.engine.bounds.contest import KEEP
from streamtree.engine.bounds.deciding import decide
from streamtree.engine.bounds.floors import admit_sparse_choice, pay_debt, set_limit
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, resized
from streamtree.engine.tree.costs import tie_margin
from streamtree.engine.tree.layout import EQUALS, LEAF, MULTIWAY, NONE, THRESHOLD, Node, Tree
from streamtree.engine.tree.nodes import (
    attach,
    collect_rows,
    fetch_rows,
    free_descendants,
    free_node,
)
from streamtree.engine.tree.records import tested_value, value_of
from streamtree.engine.tree.routing import branch_of, measure, side_of
from streamtree.engine.tree.statistics import is_timeless, recount, recount_recent
from streamtree.engine.tree.workspace import Test
from streamtree.engine.updating.growing import (
    child_for,
    collapse,
    deal_rows,
    finish_children,
    gather_rows,
    next_in_preorder,
    set_test,
    settle,
    start_children,
    take_test,
)
from streamtree.engine.updating.paths import insert_row, remove_row
from streamtree.engine.updating.splicing import splice

# Rows are re-routed one by one if at most one in this many changes sides, up to a number past
# which they would touch most of the subtree anyway.
REROUTE_ONE_IN, REROUTE_MOST = 64, 256


@inlined
def _splits_alike(node: Node, other: Node) -> bool:
    """Return whether `other`'s test divides the rows of `node` as the node's own test does.

    That of `other` is not a threshold.
    """
    if node.kind != other.kind or node.feature != other.feature:
        return False
    if node.kind != MULTIWAY and node.n_missing and node.missing_side != other.missing_side:
        return False
    return node.kind != EQUALS or node.value == other.value


@kernel
def _reroute(tree: Tree, index: int, choice: int, test: Test) -> bool:
    """Change a binary test by moving only the rows that change sides, if those are few."""
    work, records, node = tree.work, tree.store.records, tree.nodes[index]
    allowed, count = least(node.size // REROUTE_ONE_IN, REROUTE_MOST), 0
    if work.moved.length <= allowed:
        work.moved = resized(work.moved, 2 * allowed + 1)
    for at in range(node.size):
        row = work.rows[at]
        value = value_of(records, row, choice, test.feature)
        side = side_of(test.kind, test.value, value) if value == value else test.missing_side
        if side != branch_of(node, tested_value(records, row, node)):
            if count == allowed:
                return False
            # In order of age, since the order they were collected in depends on earlier reads.
            place = count
            while place and work.moved[place - 1] > row:
                work.moved[place] = work.moved[place - 1]
                place -= 1
            work.moved[place] = row
            count += 1
    take_test(tree, node, test)
    measure(tree, index)
    left, right, feature = node.left, node.right, node.feature
    for at in range(count):
        row = work.moved[at]
        goes_left = branch_of(tree.nodes[index], value_of(records, row, choice, feature)) == 0
        remove_row(tree, right if goes_left else left, row, False)
        insert_row(tree, left if goes_left else right, row, False)
    tree.counters.reroutings += count > 0
    return True


@kernel
def _children_agree(tree: Tree, index: int) -> bool:
    """Return whether most of a node's rows are in children that already use its new test."""
    agreeing, child = 0, tree.nodes[index].child
    while child != NONE:
        if tree.nodes[child].fresh:
            settle(tree, child)
        if _splits_alike(tree.nodes[child], tree.nodes[index]):
            agreeing += tree.nodes[child].size
        child = tree.nodes[child].sibling
    return 2 * agreeing > tree.nodes[index].size


@kernel
def _transpose(tree: Tree, index: int, feature: int, kind: int, value: float, side: int) -> None:
    r"""Pull a node's new test B up above its old test A, which is given. The subtrees stay whole.

              A                      B
           /     \                /     \
          B       B      ->      A       A
         / \     / \            / \     / \
        p   q   r   s          p   r   q   s
    """
    first = child = tree.nodes[index].child
    while child != NONE:
        node, below = tree.nodes[index], tree.nodes[child]
        if not _splits_alike(below, node):
            collect_rows(tree, child, 0)
            below.search.n_choices = node.search.n_choices
            set_test(tree, below, node.feature, node.kind, node.value, node.missing_side)
            deal_rows(tree, child)
        child = tree.nodes[child].sibling
    start_children(tree, index)
    child = first
    while child != NONE:
        grandchild, following = tree.nodes[child].child, tree.nodes[child].sibling
        while grandchild != NONE:
            after = tree.nodes[grandchild].sibling
            if tree.nodes[grandchild].size:
                middle = child_for(tree, index, tree.nodes[grandchild].branch)
                attach(tree, middle, grandchild, tree.nodes[child].branch)
                tree.nodes[middle].size += tree.nodes[grandchild].size
            else:
                free_descendants(tree, grandchild)
                free_node(tree, grandchild)
            grandchild = after
        free_node(tree, child)
        child = following
    finish_children(tree, index)
    middle = tree.nodes[index].child
    while middle != NONE:
        node = tree.nodes[middle]
        set_test(tree, node, feature, kind, value, side)
        node.fresh, node.pending, node.newest = False, True, tree.nodes[index].newest
        recount(tree, middle, gather_rows(tree, middle))
        recount_recent(tree, middle, node.size)
        measure(tree, middle)
        middle = node.sibling


@inlined
def _is_unchanged(node: Node, test: Test) -> bool:
    if node.kind == EQUALS and test.has_mirror and node.gap.high != node.gap.high:
        return False  # it is down to two values, so it must be measured again
    same_side = not node.n_missing or node.missing_side == test.missing_side
    return node.kind == MULTIWAY or (node.value == test.value and same_side)


@kernel
def _change_test(tree: Tree, index: int, choice: int) -> None:
    """Give a node the test of `choice` in `work.tests`, keeping what it can of the subtree."""
    node, test = tree.nodes[index], tree.work.tests[choice]
    old_feature, old_kind, old_value = node.feature, node.kind, node.value
    old_side = node.missing_side
    if test.feature == old_feature and test.kind == old_kind and _is_unchanged(node, test):
        return
    fetch_rows(tree, index)
    is_binary = old_kind != LEAF and old_kind != MULTIWAY and test.kind != MULTIWAY
    has_both = is_binary and tree.nodes[node.child].sibling != NONE
    if has_both and _reroute(tree, index, choice, test):
        return
    take_test(tree, node, test)
    # Children rarely share a threshold, and settling them only to find that out is not free.
    if old_kind != LEAF and test.kind != THRESHOLD:
        measure(tree, index)
        if _children_agree(tree, index):
            _transpose(tree, index, old_feature, old_kind, old_value, old_side)
            tree.counters.transpositions += 1
            return
        collect_rows(tree, index, 0)
    deal_rows(tree, index)
    tree.counters.regrowths += old_kind != LEAF


@kernel
def _review(tree: Tree, index: int) -> bool:
    """Return whether the node must be reviewed again: it may have a test that is out of bound."""
    node = tree.nodes[index]
    if splice(tree, index):
        return True
    tree.work.rows_of = NONE
    if node.gap.unmeasured:
        fetch_rows(tree, index)
        measure(tree, index)
    if holds(tree, index):
        return False
    tree.counters.reviews += 1
    if node.search.n_choices < tree.n_choices:
        admit_sparse_choice(tree, index)
    probe_in = node.search.probe_in
    winner = decide(tree, index)
    if winner == KEEP:
        return False
    if winner != NONE:
        _change_test(tree, index, winner)
    elif node.kind != LEAF:
        collapse(tree, index)
    if tree.nodes[index].search.scored:
        set_limit(tree, index)
    else:
        tree.nodes[index].search.limit = 0.0
    return tree.nodes[index].search.probe_in > probe_in


@kernel
def shorten_path(tree: Tree, leaf: int) -> None:
    """Split a subtree at a median if a leaf lies too deep in it, as a scapegoat tree would."""
    index = find_scapegoat(tree, leaf)
    if index == NONE:
        return
    work, node = tree.work, tree.nodes[index]
    work.rows_of, work.tie, work.penalty = NONE, tie_margin(tree.store, node), 0.0
    was_balanced = node.search.balanced
    put_off_balancing(node)
    if node.search.n_choices < tree.n_choices:
        admit_sparse_choice(tree, index)
    pay_debt(tree, index)
    if balance(tree, index, node.choice) != NONE and node.search.balanced:
        take_test(tree, node, work.tests[node.choice])
        fetch_rows(tree, index)
        deal_rows(tree, index)
        tree.counters.regrowths += 1
    else:
        node.search.balanced = was_balanced
    set_limit(tree, index)


@inlined
def catch_up(tree: Tree) -> None:
    if tree.nodes[0].pending:
        review_pending(tree, True)


@kernel
def review_pending(tree: Tree, all_depths: bool) -> None:
    """Restore the bound at every pending node, or leave those that can wait pending."""
    index = 0
    while index != NONE:
        node = tree.nodes[index]
        is_due = node.pending and (all_depths or not is_timeless(tree.store, node.depth))
        if is_due:
            while _review(tree, index):
                pass
            tree.nodes[index].pending = False
        elif node.pending:
            while node.parent != NONE:
                node = tree.nodes[node.parent]
                node.pending = True
        index = next_in_preorder(tree, index, is_due)
