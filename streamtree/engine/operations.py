"""What Python asks of the engine. One entry point serves all, so the kernels compile once."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable

from streamtree.engine.dicts import address_of, read_dict
from streamtree.engine.jit.compiling import entry_point, inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import bits_of, least, most, part, row_of
from streamtree.engine.predicting.frozen import answer_batch, take_record
from streamtree.engine.predicting.walking import forecast, score_experts
from streamtree.engine.scoring.sparse import update_lists
from streamtree.engine.tree.layout import LEAF, NONE, SQUARED_ERROR, Model, Store, Tree
from streamtree.engine.tree.nodes import (
    RECENT_ROWS,
    SEED_RANGE,
    collect_rows,
    count_row,
    differs,
    is_timeless,
    recount_recent,
    scramble,
    update_cost,
)
from streamtree.engine.tree.routing import branch_of, child_at
from streamtree.engine.tree.sorting import sort_rows
from streamtree.engine.updating.growing import settle, settle_all
from streamtree.engine.updating.paths import insert_row, remove_row
from streamtree.engine.updating.reviewing import review_pending

# The first two are whole in one call, so they need no lock; they only give way to its holder.
TRY_PREDICT, TRY_LEARN = range(2)
PREDICT, LEARN, FORGET, RUN, ADMIT, RUN_TREE, COMBINE, SETTLE, REFILL = range(2, 11)
# Results, beside a class, a row or NONE. The C function gives 0 when the kernel raises.
DONE = 1
SWOLLEN = 2  # done, and scratch memory is worth freeing
UNREAD = -2  # the dict holds something new or unusual, or the model is busy, and nothing was done
FULL = -3  # the store needs room, and nothing was done
# Rows' worth of scratch memory that a tree keeps between calls.
SCRATCH_ROWS = 2**16
# The mean of the Poisson weights in a forest. Above 1, trees learn sooner but are more alike.
MEAN_COPIES = 2.0
LARGEST = sys.float_info.max


@inlined
def _finite(value: float) -> float:
    """Store infinities as the largest floats, so that thresholds are finite. NaN passes."""
    return most(-LARGEST, least(LARGEST, value))


@kernel
def _admit(store: Store, record: Span[f64], target: float, weight: int) -> None:
    row = store.end
    for feature in range(store.values.width):
        store.values[row, feature] = _finite(record[feature])
    store.weights[row], store.labels[row] = weight, 0
    if store.criterion == SQUARED_ERROR:
        store.targets[row] = target
    else:
        store.labels[row] = int(target)
    store.end = row + 1
    update_lists(store)


@kernel
def _copies(tree: Tree) -> int:
    """Return how many times a tree of a forest takes its next record: a Poisson draw."""
    store = tree.store
    if not store.bagging:
        return 1
    chance = scramble(tree.seed + scramble(tree.learned)) / SEED_RANGE
    copies, mass = 0, math.exp(-MEAN_COPIES)
    while chance > mass and copies < 32:
        chance -= mass
        copies += 1
        mass *= MEAN_COPIES / copies
    # Some tree holds every record, so that `forget` can find it.
    return most(copies, 1) if tree.learned % store.n_trees == tree.number else copies


@inlined
def row_bytes(n_features: int, n_trees: int) -> int:
    """Return what a held record counts against the memory budget."""
    return 8 * (n_features + n_trees + 2)


@inlined
def _catch_up(tree: Tree) -> None:
    if tree.nodes[0].pending:
        review_pending(tree, True)


@inlined
def _answer(tree: Tree, record: Span[f64], answer: Span[f64]) -> None:
    _catch_up(tree)
    forecast(tree, record, answer)


@kernel
def _learn(tree: Tree, has_votes: bool, answer: Span[f64]) -> None:
    """Learn the store's next row, and let go of the oldest rows past the window."""
    store, row = tree.store, tree.end
    if store.smoothing and tree.nodes[0].weight:
        if not has_votes:
            forecast(tree, row_of(store.values, row), answer)
        # The trail is breadth first, so its last node is its deepest.
        deepest = tree.nodes[tree.work.trail[tree.work.trail_length - 1]]
        if not is_timeless(store, deepest.depth):
            regression = store.criterion == SQUARED_ERROR
            score_experts(tree, store.targets[row] if regression else store.labels[row])
    for feature in range(tree.n_features, store.n_features):
        if store.values[row, feature] == store.values[row, feature]:
            tree.n_features = feature + 1
    tree.links[row].much_older = row
    tree.links[row].older, tree.links[row].weight = NONE, _copies(tree) * store.weights[row]
    tree.end, tree.held, tree.learned = row + 1, tree.held + 1, tree.learned + 1
    depth = insert_row(tree, 0, row, True) if tree.links[row].weight else 0
    may_wait = is_timeless(store, depth)
    row_size = row_bytes(tree.n_features, store.n_trees)
    while tree.held > store.window or tree.held * row_size > store.budget:
        row = tree.oldest
        tree.held -= store.weights[row] > 0
        if tree.links[row].weight:
            remove_row(tree, 0, row, True)
        tree.oldest, may_wait = row + 1, False
    if not may_wait:
        _catch_up(tree)
    elif store.smoothing:  # the upper nodes' recent counts depend on when they are reviewed
        review_pending(tree, False)


@inlined
def _combine(store: Store, answers: Span[f64], first: int) -> int:
    """Average the trees' answers into the first tree's. Return the likeliest class, or NONE."""
    answer = row_of(answers, first)
    if store.n_trees > 1:
        for number in range(1, store.n_trees):
            for label in range(store.n_classes):
                answer[label] += answers[first + number, label]
        mass = 0.0
        for label in range(store.n_classes):
            mass += answer[label]
        for label in range(store.n_classes):
            answer[label] /= most(mass, 1e-300)
    winner, highest, ranks = NONE, 0.0, store.class_ranks
    for label in range(store.n_classes):
        tied = winner != NONE and answer[label] == highest and ranks[label] < ranks[winner]
        if answer[label] > highest or tied:
            winner, highest = label, answer[label]
    return winner


@kernel
def _find(tree: Tree, record: Span[f64], target: float) -> int:
    """Return the newest row of a tree that equals the record, or NONE."""
    _catch_up(tree)
    store, index = tree.store, 0
    while index != NONE:
        if tree.nodes[index].fresh:
            settle(tree, index)
        node = tree.nodes[index]
        if node.kind == LEAF:
            break
        index = child_at(tree, node, branch_of(node, record[node.feature]))
    row = NONE if index == NONE else tree.nodes[index].newest
    while row >= tree.oldest:
        regression = store.criterion == SQUARED_ERROR
        equal = (store.targets[row] if regression else store.labels[row]) == target
        for feature in range(store.n_features):
            equal = equal and not differs(store.values[row, feature], _finite(record[feature]))
        if equal:
            return row
        row = tree.links[row].older
    return NONE


@kernel
def _refresh_recent(tree: Tree, index: int) -> None:
    """Make the recent counts from `index` up to the root again, without a forgotten row."""
    while index != NONE:
        node, count, reach = tree.nodes[index], 0, RECENT_ROWS
        while count < least(node.size, RECENT_ROWS):
            count = collect_rows(tree, index, node.newest - reach)
            reach *= 4
        sort_rows(tree.work, part(tree.work.rows, 0, count))
        recount_recent(tree, index, count)
        index = node.parent


@kernel
def _forget(model: Model, target: float) -> int:
    store, row = model.store, NONE
    for number in range(store.n_trees):
        row = most(row, _find(model.trees[number], model.record, target))
    if row == NONE:
        return NONE
    for number in range(store.n_trees):
        tree = model.trees[number]
        tree.held -= 1
        if tree.links[row].weight:
            lowest = remove_row(tree, 0, row, False)
            if store.smoothing:
                _refresh_recent(tree, lowest)
            tree.links[row].weight = 0
            review_pending(tree, True)
    store.weights[row] = 0
    return row


@kernel
def _refill(tree: Tree) -> None:
    """Put the rows from `tree.oldest` on into the root, which is empty and fresh."""
    for row in range(tree.oldest, tree.end):
        if tree.links[row].weight:
            tree.links[row].older = tree.nodes[0].newest
            count_row(tree, 0, row, 1)
    update_cost(tree, 0)


@kernel
def _run_frozen(model: Model, operation: int, number: int) -> None:
    store, batch, whole = model.store, model.batch, operation == RUN
    if whole or operation == RUN_TREE:
        for each in range(number, store.n_trees if whole else number + 1):
            answer_batch(model.trees[each], batch, each)
    if whole or operation == COMBINE:
        for at in range(batch.start, batch.stop):
            if batch.asked[at]:
                batch.winners[at] = _combine(store, batch.answers, at * store.n_trees)


@kernel
def _run_batch(model: Model, operation: int, number: int) -> None:
    """Take the batch through one step of RUN, or all three. Trees may run in threads."""
    store, batch, tree = model.store, model.batch, model.trees[number]
    record, whole = tree.work.record, operation == RUN
    for feature in range(record.length):
        record[feature] = math.nan
    for at in range(batch.start, batch.stop):
        asked, weight = batch.asked[at], batch.weights[at]
        if operation != COMBINE:
            take_record(tree, batch, at)
        if weight and (whole or operation == ADMIT):
            _admit(store, record, batch.targets[at], weight)
        if whole or operation == RUN_TREE:
            for each in range(number, store.n_trees if whole else number + 1):
                answer = row_of(batch.answers, at * store.n_trees + each)
                if asked:
                    _answer(model.trees[each], record, answer)
                if weight:
                    _learn(model.trees[each], asked, answer)
        if asked and (whole or operation == COMBINE):
            batch.winners[at] = _combine(store, batch.answers, at * store.n_trees)


@inlined
def _predict_one(model: Model, keeps_answer: bool) -> int:
    store = model.store
    for at in range(store.n_trees):
        _answer(model.trees[at], model.record, row_of(model.answers, at))
    winner = _combine(store, model.answers, 0)
    for label in range(store.n_classes if keeps_answer else 0):
        model.answer[store.class_ranks[label]] = model.answers[label]
    for feature in range(store.n_features):
        model.predicted[feature] = model.record[feature]
    model.answered = True
    return winner


@inlined
def _learn_one(model: Model, target: float, weight: int, has_votes: bool) -> int:
    store = model.store
    if store.end == store.weights.length:
        return FULL
    for feature in range(store.n_features):
        has_votes &= bits_of(model.predicted[feature]) == bits_of(model.record[feature])
    _admit(store, model.record, target, weight)
    for at in range(store.n_trees):
        _learn(model.trees[at], has_votes, row_of(model.answers, at))
    return SWOLLEN if model.trees[0].work.sample.length > SCRATCH_ROWS else DONE


def _operate(model: Model, operation: int, record: object, target: float, number: int) -> int:
    """Carry out an operation.

    `record` is a dict. `number` is its weight, or the tree that RUN_TREE runs.
    """
    if operation < PREDICT and model.busy:
        return UNREAD
    has_votes, model.answered = model.answered, False
    predicting = operation in (TRY_PREDICT, PREDICT)
    if operation <= FORGET and not read_dict(model, address_of(record), predicting):
        return UNREAD
    if predicting:
        return _predict_one(model, operation == PREDICT)
    if operation < FORGET:
        return _learn_one(model, target, number, has_votes)
    if operation == FORGET:
        return _forget(model, target)
    if operation < SETTLE:
        if model.store.frozen:
            _run_frozen(model, operation, number)
        else:
            _run_batch(model, operation, number)
        return DONE
    for at in range(model.store.n_trees):
        if operation == SETTLE:
            _catch_up(model.trees[at])
            settle_all(model.trees[at])
        else:
            _refill(model.trees[at])
    return DONE


Operate = Callable[[int, int, object, float, int], int]


@functools.cache
def load_engine() -> tuple[Operate, Operate]:
    """Return `_operate`, compiled: as it is, and letting other threads run meanwhile."""
    direct, address = entry_point(_operate)
    whole, real = ctypes.c_int64, ctypes.c_double
    return direct, ctypes.CFUNCTYPE(whole, ctypes.c_void_p, whole, whole, real, whole)(address)
