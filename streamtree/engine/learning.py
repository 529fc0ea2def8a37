"""Taking a record into the store and the trees, and letting the oldest leave the window."""

import math

from streamtree.engine.bounds.balancing import SPARE_HEIGHT
from streamtree.engine.consulting import give_lesson, prepare_lesson
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import SEED_RANGE, scramble
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import most, row_of
from streamtree.engine.predicting.walking import forecast, score_experts, went_timeless
from streamtree.engine.scoring.unusual import update_lists
from streamtree.engine.tree.layout import NONE, Model, Progress, Store, Tree
from streamtree.engine.tree.parts import Records
from streamtree.engine.tree.records import (
    ITEM_BYTES,
    copy_row,
    count_items,
    row_bytes,
    sparse_choice,
)
from streamtree.engine.tree.statistics import is_timeless, set_target, target_of
from streamtree.engine.updating.paths import insert_row, remove_row
from streamtree.engine.updating.reviewing import catch_up, review_pending, shorten_path
from streamtree.engine.weighing import change_unit, fits_unit, to_units

# The mean of the Poisson weights in a forest. Above 1, trees learn sooner but are more alike.
MEAN_COPIES = 2.0


@inlined
def admit(store: Store, record: Records, target: float, weight: float) -> None:
    """Store a record, whose weight fits the unit. The store must have a free row."""
    row = store.end
    copy_row(store.records, row, record, 0)
    set_target(store, row, target)
    store.weights[row] = to_units(weight, store.unit)
    store.end, store.heaviest = row + 1, most(store.heaviest, store.weights[row])
    update_lists(store)


@kernel
def _copies(tree: Tree) -> int:
    """Return how many times a tree of a forest takes its next record: a Poisson draw."""
    chance = scramble(tree.seed + scramble(tree.now.learned)) / SEED_RANGE
    copies, mass = 0, math.exp(-MEAN_COPIES)
    while chance > mass and copies < 32:
        chance -= mass
        copies += 1
        mass *= MEAN_COPIES / copies
    # Some tree holds every record, so that `forget` can find it.
    return most(copies, 1) if tree.now.learned % tree.store.n_trees == tree.number else copies


@inlined
def copy_progress(progress: Progress, source: Progress) -> None:
    progress.oldest, progress.end, progress.learned = source.oldest, source.end, source.learned
    progress.held, progress.held_items = source.held, source.held_items


@inlined
def count_held(tree: Tree, row: int, sign: int) -> None:
    if tree.store.weights[row]:
        tree.now.held += sign
        tree.now.held_items += sign * count_items(tree.store.records, row)


@inlined
def _is_overfull(store: Store, now: Progress) -> bool:
    size = now.held * row_bytes(sparse_choice(store), store.n_trees) + now.held_items * ITEM_BYTES
    return now.held > store.window or size > store.budget


@kernel
def learn_next_row(tree: Tree, has_votes: bool, answer: Span[f64]) -> None:
    """Learn the store's next row. `has_votes` says that the tree has just predicted it."""
    store, now, row = tree.store, tree.now, tree.now.end
    if store.smoothing and tree.nodes[0].weight:
        if not has_votes:
            forecast(tree, store.records, row, answer)
        if not went_timeless(tree):
            score_experts(tree, target_of(store, row))
    copy_progress(tree.before, now)
    tree.learning, link = True, tree.links[row]
    link.older, link.much_older = NONE, row
    link.weight = store.weights[row] * (_copies(tree) if store.bagging else 1)
    now.end, now.learned = row + 1, now.learned + 1
    count_held(tree, row, 1)
    tree.n_choices = most(tree.n_choices, sparse_choice(store) + (now.held_items > 0))
    leaf = insert_row(tree, 0, row, True) if link.weight else 0
    may_wait = is_timeless(store, tree.nodes[leaf].depth)
    if tree.nodes[leaf].depth > 2 * SPARE_HEIGHT and store.tolerance:
        shorten_path(tree, leaf)
    while _is_overfull(store, now):
        row = now.oldest
        count_held(tree, row, -1)
        if tree.links[row].weight:
            remove_row(tree, 0, row, True)
        now.oldest, may_wait = row + 1, False
    if not may_wait:
        catch_up(tree)
    elif store.smoothing:  # the upper nodes' recent counts depend on when they are reviewed
        review_pending(tree, False)
    tree.learning = False


@inlined
def learn_record(
    model: Model, record: Records, target: float, weight: float, has_votes: bool
) -> None:
    """Learn a record, for which `conclude` must have been the last call if there are helpers."""
    is_lesson = prepare_lesson(model, record, target)
    if not fits_unit(model.store, weight):
        change_unit(model, weight)
        has_votes = False
    admit(model.store, record, target, weight)
    for number in range(model.store.n_trees):
        learn_next_row(model.trees[number], has_votes, row_of(model.answers, number))
    if is_lesson:
        give_lesson(model, target, weight)
