"""Finding a held record by its values, and taking it out or giving it another label."""

from streamtree.engine.helping import advising, numbers
from streamtree.engine.jit.compiling import kernel
from streamtree.engine.jit.primitives import least, most, part
from streamtree.engine.learning import count_held
from streamtree.engine.tree.layout import LEAF, NONE, Model, Tree
from streamtree.engine.tree.nodes import collect_rows
from streamtree.engine.tree.parts import Records
from streamtree.engine.tree.records import rows_agree, tested_value
from streamtree.engine.tree.routing import branch_of, child_at
from streamtree.engine.tree.sorting import sort_rows
from streamtree.engine.tree.statistics import RECENT_ROWS, recount_recent, set_target, target_of
from streamtree.engine.updating.growing import settle
from streamtree.engine.updating.paths import insert_row, remove_row
from streamtree.engine.updating.reviewing import catch_up


@kernel
def _find_in(tree: Tree, record: Records, target: float) -> int:
    catch_up(tree)
    store, index = tree.store, 0
    while index != NONE:
        if tree.nodes[index].fresh:
            settle(tree, index)
        node = tree.nodes[index]
        if node.kind == LEAF:
            break
        index = child_at(tree, node, branch_of(node, tested_value(record, 0, node)))
    row = NONE if index == NONE else tree.nodes[index].newest
    while row >= tree.now.oldest:
        if target_of(store, row) == target and rows_agree(store.records, row, record, 0):
            return row
        row = tree.links[row].older
    return NONE


@kernel
def find_row(model: Model, target: float) -> int:
    """Return the newest held row that equals `model.record` and has this target, or NONE."""
    row = NONE
    for number in range(model.store.n_trees):
        row = most(row, _find_in(model.trees[number], model.record, target))
    return row


@kernel
def _refresh_recent(tree: Tree, index: int) -> None:
    """Make the recent counts from `index` up to the root again, from the rows now held."""
    while index != NONE and tree.store.smoothing:
        node, count, reach = tree.nodes[index], 0, RECENT_ROWS
        while count < least(node.size, RECENT_ROWS):
            count = collect_rows(tree, index, node.newest - reach)
            reach *= 4
        sort_rows(tree.work, part(tree.work.rows, 0, count))
        recount_recent(tree, index, count)
        index = node.parent


@kernel
def forget_row(model: Model, row: int) -> None:
    for number in range(model.store.n_trees):
        tree = model.trees[number]
        if tree.links[row].weight:
            _refresh_recent(tree, remove_row(tree, 0, row, False))
            catch_up(tree)
    # Only now, when nothing more can fail, does the row leave the store.
    for number in range(model.store.n_trees):
        count_held(model.trees[number], row, -1)
        model.trees[number].links[row].weight = 0
    model.store.weights[row] = 0
    numbers.take_back(model.helpers, target_of(model.store, row))
    if not model.trees[0].now.held:
        advising.start_over(model.helpers)


@kernel
def relabel_row(model: Model, row: int, target: float) -> None:
    """Change a row's target. It keeps its age and its weight."""
    numbers.take_back(model.helpers, target_of(model.store, row))
    for number in range(model.store.n_trees):
        if model.trees[number].links[row].weight:
            remove_row(model.trees[number], 0, row, False)
    set_target(model.store, row, target)
    for number in range(model.store.n_trees):
        tree = model.trees[number]
        if tree.links[row].weight:
            _refresh_recent(tree, insert_row(tree, 0, row, False))
            catch_up(tree)
