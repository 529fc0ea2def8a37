"""Turning the trees' answers into the model's: their average, mixed with the helpers' answers."""

import math

from streamtree.engine.helping import advising
from streamtree.engine.helping.advising import add_clue, add_stranger, has_say
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import likely, most, part, row_of
from streamtree.engine.predicting.walking import went_timeless
from streamtree.engine.tree.criteria import is_regression
from streamtree.engine.tree.layout import NONE, UNSEEN, Model, Store
from streamtree.engine.tree.parts import Lists, Records
from streamtree.engine.tree.records import count_items, feature_in, reserve_items, sort_items


@kernel
def _order_entries(store: Store, record: Records, order: Lists, every_column: bool) -> int:
    """List the places of a record's entries by their names' hashes, and return how many there are.

    Sums of floats depend on their order, which must not depend on slots or on what is a column.
    """
    width, n_items, count = record.table.width, count_items(record, 0), 0
    reserve_items(order, width + n_items)
    for column in range(width):
        if every_column or not math.isnan(record.table[0, column]):
            order.keys[count], order.values[count] = feature_in(store, column).hash, column
            count += 1
    for item in range(n_items):
        key = record.sparse.keys[item]
        order.keys[count] = ~key >> 1 if key < 0 else store.features[key].hash
        order.values[count] = width + item
        count += 1
    return sort_items(order, 0, count) if count else 0


@inlined
def order_columns(model: Model) -> None:
    """Order the entries once for all records that have no sparse ones. `model.record` is empty."""
    model.n_ordered = _order_entries(model.store, model.record, model.column_order, True)


@kernel
def _gather(model: Model, record: Records) -> None:
    """Hand a record's entries to the helpers."""
    store, helpers, width = model.store, model.helpers, record.table.width
    order, count = model.column_order, model.n_ordered
    if not advising.reads_clues(helpers):
        count = 0
    elif count_items(record, 0):
        order = model.entry_order
        count = _order_entries(store, record, order, False)
    advising.open_record(helpers, count)
    for at in range(count):
        place, name = int(order.values[at]), order.keys[at]
        if likely(place < width):
            key, value = store.columns[place].feature, record.table[0, place]
        else:
            key, value = record.sparse.keys[place - width], record.sparse.values[place - width]
        if math.isnan(value):
            continue
        if key < 0 and not ~key & 1:
            add_stranger(helpers, name, value)
        elif key < 0 or store.features[key].nominal:
            hashed = int(UNSEEN - value) if value < 0 else store.features[key].hashes[int(value)]
            add_clue(helpers, name, hashed, math.nan)
        else:
            add_clue(helpers, name, 0, value)


@inlined
def _average(store: Store, answers: Span[f64], first: int) -> bool:
    """Average the trees' answers into the first tree's. Return False if no number was given."""
    answer, mass = row_of(answers, first), 0.0
    if is_regression(store):
        # Taken from the first number, the sum neither overflows nor blurs equal numbers.
        base = offsets = 0.0
        for number in range(store.n_trees):
            if not math.isnan(answers[first + number, 0]):
                base = base if mass else answers[first + number, 0]
                offsets, mass = offsets + (answers[first + number, 0] - base), mass + 1
        answer[0] = base + offsets / most(mass, 1.0)
        return mass > 0
    if store.n_trees > 1:
        for number in range(1, store.n_trees):
            for label in range(store.n_classes):
                answer[label] += answers[first + number, label]
        for label in range(store.n_classes):
            mass += answer[label]
        for label in range(store.n_classes):
            answer[label] /= most(mass, 1e-300)
    return True


@kernel
def conclude(model: Model, record: Records, answers: Span[f64], first: int, asked: bool) -> int:
    """Make the first tree's answer the model's. Return the likeliest class, or NONE.

    Unless `asked`, only the helpers' lesson will follow, so they need not answer yet.
    """
    store, helpers, answer = model.store, model.helpers, row_of(answers, first)
    has_answer, model.advised = _average(store, answers, first), False
    if helpers.is_on:
        for label in range(store.n_classes):
            model.own[label] = answer[label]
        if asked and has_answer and has_say(helpers):
            _gather(model, record)
            advising.advise(helpers, model.own, answer)
            model.advised = True
    winner, highest, ranks = NONE, 0.0, store.class_ranks
    for label in range(store.n_classes):
        tied = winner != NONE and answer[label] == highest and ranks[label] < ranks[winner]
        if answer[label] > highest or tied:
            winner, highest = label, answer[label]
    return winner


@kernel
def prepare_lesson(model: Model, record: Records, target: float) -> bool:
    """After `conclude`: return whether the helpers want a record, and make room for it."""
    own = part(model.own, 0, model.store.n_classes)
    if not advising.wants(model.helpers, own, target) or went_timeless(model.trees[0]):
        return False
    if not model.advised:
        _gather(model, record)
    advising.prepare(model.helpers, own, target)
    return True


@inlined
def give_lesson(model: Model, target: float, weight: float) -> None:
    own = part(model.own, 0, model.store.n_classes)
    advising.teach(model.helpers, own, target, weight, model.advised)
