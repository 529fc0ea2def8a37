"""Work on the whole store. Each piece is one kernel, so Ctrl-C cannot leave it half done."""

import math

from streamtree.engine.consulting import order_columns
from streamtree.engine.helping import advising, inputs
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, most, resized, with_width
from streamtree.engine.learning import copy_progress, count_held
from streamtree.engine.scoring.unusual import drop_lists
from streamtree.engine.tree.layout import NONE, Model, Store, Tree
from streamtree.engine.tree.parts import Records
from streamtree.engine.tree.records import (
    column_value,
    copy_row,
    feature_in,
    rearrange_row,
    size_record,
    sparse_choice,
)
from streamtree.engine.tree.statistics import clear_class, set_target, target_of
from streamtree.engine.updating.growing import next_in_preorder
from streamtree.engine.updating.planting import discard_search, replant


@inlined
def _renumber(tree: Tree, kept_before: Span[i32]) -> None:
    """`kept_before[row]` is how many of the rows before `row` are kept."""
    end = tree.store.end
    for row in range(tree.now.oldest, end):
        if kept_before[row + 1] > kept_before[row]:
            link, moved = tree.links[row], tree.links[kept_before[row]]
            moved.older = kept_before[link.older + 1] - 1
            moved.much_older = kept_before[least(link.much_older, end)]
            moved.weight = link.weight
    for index in range(tree.n_nodes):
        node, search = tree.nodes[index], tree.nodes[index].search
        node.newest = kept_before[node.newest + 1] - 1
        search.covers_from = kept_before[search.covers_from]
        search.covers_to, search.core_to = (
            kept_before[search.covers_to],
            kept_before[search.core_to],
        )
        if search.core_from != NONE:
            search.core_from = kept_before[search.core_from]
    tree.now.oldest, tree.now.end = 0, kept_before[end]


@kernel
def compact(model: Model) -> None:
    """Close the gaps that dropped records leave. No later answer depends on when this is done."""
    store, first, count = model.store, model.trees[0], 0
    kept_before = first.work.rows = resized(first.work.rows, store.end + 1)
    for row in range(store.end):
        kept_before[row] = count
        if row >= first.now.oldest and store.weights[row]:
            if count < row:
                copy_row(store.records, count, store.records, row)
                set_target(store, count, target_of(store, row))
                store.weights[count] = store.weights[row]
            count += 1
    kept_before[store.end] = count
    for number in range(store.n_trees):
        _renumber(model.trees[number], kept_before)
    store.end = count
    drop_lists(store)


@kernel
def count_features(store: Store) -> None:
    """Count the rows of a compacted store that have each feature, and find the heaviest."""
    records, store.heaviest = store.records, 0
    for feature in range(store.features.length):
        store.features[feature].n_held = 0
    for row in range(store.end):
        store.heaviest = most(store.heaviest, store.weights[row])
        for column in range(sparse_choice(store)):
            feature_in(store, column).n_held += not math.isnan(column_value(records, row, column))
    for at in range(records.sparse.starts[store.end]):
        store.features[records.sparse.keys[at]].n_held += 1


@kernel
def _fit_records(model: Model) -> None:
    n_columns = sparse_choice(model.store)
    size_record(model.record, n_columns)
    size_record(model.predicted, n_columns)
    for number in range(model.store.n_trees):
        size_record(model.trees[number].work.record, n_columns)
    model.last_order = resized(model.last_order, n_columns)
    for place in range(n_columns):
        model.last_order[place] = 0
    order_columns(model)
    drop_lists(model.store)


@inlined
def _swap(records: Records, others: Records) -> None:
    mine, theirs = records.sparse, others.sparse
    records.table, others.table = others.table, records.table
    mine.starts, theirs.starts = theirs.starts, mine.starts
    mine.keys, theirs.keys = theirs.keys, mine.keys
    mine.values, theirs.values = theirs.values, mine.values


@kernel
def arrange(model: Model, n_columns: int) -> None:
    """Move each feature of a compacted store to its column in `intake.places`, or to the lists."""
    store, spare, columns = model.store, model.spare, model.intake.places
    spare.table = with_width(resized(spare.table, store.weights.length * n_columns), n_columns)
    spare.sparse.starts = resized(spare.sparse.starts, store.weights.length + 1)
    spare.sparse.starts[0] = 0
    for row in range(store.end):
        rearrange_row(store, spare, row, columns)
    store.columns = resized(store.columns, most(n_columns, store.columns.length))
    _swap(store.records, spare)
    for feature in range(columns.length):
        store.features[feature].column = columns[feature]
        if columns[feature] != NONE:
            column = store.columns[columns[feature]]
            column.feature, column.is_listed, column.usual = feature, False, 0.0
    for number in range(store.n_trees):
        model.trees[number].now.held_items = store.records.sparse.starts[store.end]
    _fit_records(model)
    for number in range(store.n_trees):
        discard_search(model.trees[number])


@kernel
def keep_newest(model: Model, count: int) -> None:
    advising.follow_cut(model.helpers, count)
    for number in range(model.store.n_trees):
        tree = model.trees[number]
        while tree.now.held > count:
            count_held(tree, tree.now.oldest, -1)
            tree.now.oldest += 1
    for number in range(model.store.n_trees):
        replant(model.trees[number])


@kernel
def mend(model: Model) -> None:
    """After memory ran out: go back to the last record that all trees learned, and replant them."""
    store, reached = model.store, model.trees[0].now
    for number in range(store.n_trees):
        tree = model.trees[number]
        if tree.learning:
            copy_progress(tree.now, tree.before)
        tree.learning = False
        if tree.now.end < reached.end:
            reached = tree.now
    for number in range(store.n_trees):
        copy_progress(model.trees[number].now, reached)
    store.end = reached.end
    _fit_records(model)
    for number in range(store.n_trees):
        replant(model.trees[number])


@kernel
def free_class(model: Model, label: int) -> None:
    """Erase what is left of a class that no held record has, so that another can take its slot."""
    inputs.clear_class(model.helpers, label)
    for number in range(model.store.n_trees):
        tree, index = model.trees[number], 0
        while index != NONE:
            clear_class(tree, tree.nodes[index], label)
            index = next_in_preorder(tree, index, True)
