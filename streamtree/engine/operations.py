"""What Python asks of the engine. One entry point serves all, so the kernels compile once."""

import ctypes
import functools
from collections.abc import Callable

from streamtree.engine.consulting import conclude, give_lesson, prepare_lesson
from streamtree.engine.dicts import hash_of, read_dict
from streamtree.engine.forgetting import find_row, forget_row, relabel_row
from streamtree.engine.helping import advising
from streamtree.engine.jit.compiling import entry_point, inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.objects import address_of
from streamtree.engine.jit.primitives import part, row_of
from streamtree.engine.learning import admit, learn_next_row, learn_record
from streamtree.engine.numbering import number_hashes
from streamtree.engine.predicting.frozen import answer_batch, take_record
from streamtree.engine.predicting.walking import correct_experts, forecast
from streamtree.engine.tree.layout import Intake, Model, Tree
from streamtree.engine.tree.parts import Records
from streamtree.engine.tree.records import copy_row, rows_agree
from streamtree.engine.tree.statistics import target_of
from streamtree.engine.updating.growing import settle_all
from streamtree.engine.updating.planting import discard_search
from streamtree.engine.updating.reviewing import catch_up
from streamtree.engine.upkeep import arrange, compact, count_features, free_class, keep_newest, mend
from streamtree.engine.weighing import fits_unit

# These are whole in one call, so they need no lock; they only give way to its holder.
TRY_PREDICT, TRY_ANSWER, TRY_LEARN = range(3)
# Like those, these read a dict.
ANSWER, LEARN, FIND = range(3, 6)
# A batch is run whole, or in three steps, of which the second has a thread for each tree.
RUN, ADMIT, RUN_TREE, COMBINE = range(6, 10)
FORGET, RELABEL, SETTLE, COMPACT, COUNT, ARRANGE = range(10, 16)
KEEP_NEWEST, FREE_CLASS, DISCARD_SEARCH, MEND = range(16, 20)
# The helpers tell how features moved their last answer, and their weights. HASH takes any value.
EXPLAIN, WEIGH, HASH, NUMBER = range(20, 24)
# Results, beside a class, a row or NONE. The C function gives 0 when the kernel raises.
DONE = 1
UPKEEP = 2  # done, and a census is due or scratch memory is worth freeing
UNREAD = -2  # the dict holds something new or unusual, or the model is busy, and nothing was done
FULL = -3  # the store needs room or a census, and nothing was done
# Rows' worth of scratch memory that a tree keeps between calls.
SCRATCH_ROWS = 2**16


@inlined
def _answer(tree: Tree, record: Records, answer: Span[f64], asked: bool) -> None:
    if asked:
        catch_up(tree)
    forecast(tree, record, 0, answer)


@inlined
def _answer_by_all(
    model: Model, record: Records, answers: Span[f64], first: int, asked: bool
) -> int:
    for number in range(model.store.n_trees):
        _answer(model.trees[number], record, row_of(answers, first + number), asked)
    return conclude(model, record, answers, first, asked)


@inlined
def _needs_answer(intake: Intake, at: int, is_helped: bool) -> bool:
    """Helpers learn from the trees' answer to a record, whether or not it was asked for."""
    return intake.asked[at] or (is_helped and intake.weights[at] > 0)


@kernel
def _combine_batch(model: Model) -> None:
    """Conclude, and teach the helpers, once each tree has run through the batch."""
    intake, first, is_helped = model.intake, model.trees[0], model.helpers.is_on
    for at in range(intake.start, intake.stop):
        if not _needs_answer(intake, at, is_helped):
            continue
        if is_helped:
            take_record(first, intake, at)
        record, row = first.work.record, at * model.store.n_trees
        intake.winners[at] = conclude(model, record, intake.answers, row, intake.asked[at])
        if intake.weights[at] and prepare_lesson(model, record, intake.targets[at]):
            give_lesson(model, intake.targets[at], intake.weights[at])


@kernel
def _run_batch(model: Model) -> None:
    store, intake, first = model.store, model.intake, model.trees[0]
    if store.frozen:
        for number in range(store.n_trees):
            answer_batch(model.trees[number], intake, number)
        _combine_batch(model)
        return
    for at in range(intake.start, intake.stop):
        take_record(first, intake, at)
        record, answers = first.work.record, _needs_answer(intake, at, model.helpers.is_on)
        if answers:
            row = at * store.n_trees
            intake.winners[at] = _answer_by_all(
                model, record, intake.answers, row, intake.asked[at]
            )
        if intake.weights[at]:
            learn_record(model, record, intake.targets[at], intake.weights[at], answers)


@kernel
def _admit_batch(model: Model) -> None:
    """Store the batch's records, and end it before the first whose weight needs another unit."""
    store, intake, first = model.store, model.intake, model.trees[0]
    for at in range(intake.start, intake.stop):
        if intake.weights[at]:
            if not fits_unit(store, intake.weights[at]):
                intake.stop = at
                return
            take_record(first, intake, at)
            admit(store, first.work.record, intake.targets[at], intake.weights[at])


@kernel
def _run_tree(tree: Tree, intake: Intake, is_helped: bool) -> None:
    if tree.store.frozen:
        answer_batch(tree, intake, tree.number)
        return
    for at in range(intake.start, intake.stop):
        answer = row_of(intake.answers, at * tree.store.n_trees + tree.number)
        if _needs_answer(intake, at, is_helped):
            take_record(tree, intake, at)
            _answer(tree, tree.work.record, answer, intake.asked[at])
        if intake.weights[at]:
            learn_next_row(tree, intake.asked[at] or is_helped, answer)


@inlined
def _predict_one(model: Model, keeps_answer: bool) -> int:
    store, winner = model.store, _answer_by_all(model, model.record, model.answers, 0, True)
    for label in range(store.n_classes if keeps_answer else 0):
        model.answer[store.class_ranks[label]] = model.answers[label]
    if not store.frozen:
        copy_row(model.predicted, 0, model.record, 0)
        model.answered = True
    return winner


@inlined
def _learn_one(model: Model, target: float, weight: float, has_votes: bool) -> int:
    store, first = model.store, model.trees[0]
    if store.end == store.weights.length or first.now.learned >= model.next_census:
        return FULL
    has_votes = has_votes and rows_agree(model.predicted, 0, model.record, 0)
    if model.helpers.is_on and not has_votes:
        _answer_by_all(model, model.record, model.answers, 0, False)
    learn_record(model, model.record, target, weight, has_votes or model.helpers.is_on)
    is_swollen = first.work.sample.rows.length > SCRATCH_ROWS
    return UPKEEP if is_swollen or first.now.learned >= model.next_census else DONE


@kernel
def _relabel(model: Model, row: int, target: float) -> None:
    store, helpers = model.store, model.helpers
    is_lesson, old = helpers.is_on, target_of(store, row)
    if is_lesson:
        _answer_by_all(model, model.record, model.answers, 0, False)
        is_lesson = prepare_lesson(model, model.record, target)
    relabel_row(model, row, target)
    for number in range(store.n_trees if helpers.is_on else 0):
        correct_experts(model.trees[number], old, target)
    if is_lesson:
        own = part(model.own, 0, store.n_classes)
        advising.correct(helpers, own, old, target, store.weights[row] / store.unit)


@kernel
def _keep_up(model: Model, operation: int, target: float, number: int) -> None:
    if operation == FORGET:
        forget_row(model, number)
    elif operation == RELABEL:
        _relabel(model, number, target)
    elif operation == EXPLAIN:
        advising.explain(model.helpers)
    elif operation == WEIGH:
        advising.report_weights(model.helpers)
    elif operation == COMPACT:
        compact(model)
    elif operation == COUNT:
        count_features(model.store)
    elif operation == ARRANGE:
        arrange(model, number)
    elif operation == KEEP_NEWEST:
        keep_newest(model, number)
    elif operation == FREE_CLASS:
        free_class(model, number)
    elif operation == DISCARD_SEARCH:
        for at in range(model.store.n_trees):
            discard_search(model.trees[at])
    elif operation == SETTLE:
        for at in range(model.store.n_trees):
            catch_up(model.trees[at])
            settle_all(model.trees[at])


@inlined
def _carry_out(model: Model, operation: int, record: int, target: float, number: float) -> int:
    has_votes, model.answered = model.answered, False
    predicting = operation in (TRY_PREDICT, TRY_ANSWER, ANSWER)
    if operation <= FIND and not read_dict(model, record, predicting):
        return UNREAD
    if predicting:
        return _predict_one(model, operation != TRY_PREDICT)
    if operation <= LEARN:
        return _learn_one(model, target, number, has_votes)
    if operation == FIND:
        return find_row(model, target)
    if operation == RUN:
        _run_batch(model)
    elif operation == ADMIT:
        _admit_batch(model)
    elif operation == COMBINE:
        _combine_batch(model)
    else:
        _keep_up(model, operation, target, int(number))
    return DONE


def _operate(model: Model, operation: int, record: object, target: float, number: float) -> int:
    """Carry out an operation.

    `record` is a dict. `number` is its weight, or the tree, row, class or count that is meant.
    """
    if operation <= TRY_LEARN and model.busy:
        return UNREAD
    if operation == HASH:
        return hash_of(model.python, address_of(record))
    if operation == NUMBER:
        return number_hashes(model.numbering)
    if operation == RUN_TREE:
        _run_tree(model.trees[int(number)], model.intake, model.helpers.is_on)
        return DONE
    if model.unfinished and operation != COMBINE:
        model.answered = False
        mend(model)
    model.unfinished = not model.store.frozen
    result = _carry_out(model, operation, address_of(record), target, number)
    model.unfinished &= operation == ADMIT
    return result


type Operate = Callable[[int, int, object, float, float], int]


@functools.cache
def load_engine() -> tuple[Operate, Operate]:
    """Return `_operate`, compiled: as it is, and letting other threads run meanwhile."""
    direct, address = entry_point(_operate)
    whole, real = ctypes.c_int64, ctypes.c_double
    return direct, ctypes.CFUNCTYPE(whole, ctypes.c_void_p, whole, whole, real, real)(address)
