"""Checking a table's rows all at once, adding what is new in them, and handing them to the engine.

Where a row is odd, this raises RecordError before any change, and the rows go one at a time.
"""

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamtree.base.limits import MAX_CLASSES, MAX_TARGET
from streamtree.engine.handle import Engine
from streamtree.engine.operations import HASH
from streamtree.engine.tree.layout import NONE, UNSEEN
from streamtree.engine.tree.records import stranger_key
from streamtree.errors import RecordError
from streamtree.model.census import set_first_columns
from streamtree.model.learner import Learner
from streamtree.model.tables import Column, Entries, Table
from streamtree.model.values import Name, check_label, check_target, is_missing, spelling
from streamtree.model.vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import NDArray

# For each new feature: the first learned row that has it, and whether it is nominal.
type Arrivals = dict[Name, tuple[int, bool]]


class Loaded(NamedTuple):
    """Arrays that the engine reads and fills as it runs the rows."""

    targets: NDArray[Any]  # NaN if there is no label or it is of no class
    answers: NDArray[Any]  # [row, class]
    winners: NDArray[Any]
    new_classes: dict[int, int]  # the row that brings each


def _unclear() -> RecordError:
    return RecordError("what the rows mean depends on their order")


def _first_uses(codes: NDArray[Any], used: NDArray[Any], count: int) -> list[tuple[int, int]]:
    """Return the first place of each code that is used, with the code, in order."""
    places = used.nonzero()[0][::-1]
    firsts = np.full(count + 1, len(codes))
    firsts[codes[places]] = places
    (found,) = (firsts[:-1] < len(codes)).nonzero()
    return sorted(zip(firsts[found].tolist(), found.tolist(), strict=True))


def _are_text(values: list[Any]) -> bool:
    try:
        "".join(values).encode()  # refuses lone surrogates
    except TypeError, UnicodeError:
        return False
    return set(map(type, values)) == {str}


def _check_column(
    vocabulary: Vocabulary, name: Name, column: Column, learned: NDArray[Any], arrivals: Arrivals
) -> Column:
    """Return a column with its distinct values as the model takes them."""
    kinds = set()
    if column.distinct and _are_text(column.distinct) and vocabulary.is_nominal(name, ""):
        kinds = {True}
    elif column.distinct is not None:
        known = vocabulary.categories[name].codes if name in vocabulary.categories else {}
        checked = [
            value if type(value) is str and value in known else vocabulary.check_value(name, value)
            for value in column.distinct
        ]
        column = Column(column.items, checked)
        if name not in vocabulary.numbers:
            kinds = {vocabulary.is_nominal(name, value) for value in checked if value is not None}
    if len(kinds) > 1:
        raise _unclear()
    if name not in vocabulary.numbers and (rows := column.has_value() & learned).any():
        arrivals[name] = int(rows.argmax()), any(kinds)
    return column


def _slots(vocabulary: Vocabulary, names: Column) -> NDArray[Any]:
    slots = map(vocabulary.numbers.get, names.distinct or (), itertools.repeat(NONE), strict=False)
    return np.fromiter(slots, np.int32)


def _check_entries(learner: Learner, entries: Entries, learned: Any, arrivals: Arrivals) -> None:
    vocabulary, names, codes = learner.vocabulary, entries.names, entries.names.items
    is_category, slots = entries.categories.has_value(), _slots(learner.vocabulary, entries.names)
    is_present, is_known = is_category | ~np.isnan(entries.numbers), slots != NONE
    is_nominal = np.zeros(len(slots), bool)
    is_nominal[is_known] = learner.engine.store.features.view()["nominal"][slots[is_known]]
    is_new = is_present & ~is_known[codes] & learned[entries.rows]
    for at, code in _first_uses(codes, is_new, len(slots)):
        name, row = names.cell(at), entries.rows.item(at)
        nominal = vocabulary.is_nominal(name, entries.categories.cell(at))
        if arrivals.setdefault(name, (row, nominal)) != (row, nominal):
            raise _unclear()
        is_known[code], is_nominal[code] = True, nominal
    if (is_present & is_known[codes] & (is_nominal[codes] != is_category)).any():
        raise _unclear()


def _check_labels(learner: Learner, labels: Column) -> list[Any]:
    """Return the distinct labels as the model takes them, with None for missing."""
    if labels.distinct is None:
        if (np.abs(labels.items) > MAX_TARGET).any():
            raise RecordError("a target is too large")
        return []
    check = check_target if learner.is_regressor else check_label
    checked = [None if is_missing(label) else check(label) for label in labels.distinct]
    if (
        not learner.is_regressor
        and len({*checked, *learner.vocabulary.classes} - {None}) > MAX_CLASSES
    ):
        raise _unclear()
    return checked


def _add_features(learner: Learner, arrivals: Arrivals, due: NDArray[Any]) -> None:
    vocabulary = learner.vocabulary
    for name in sorted(arrivals, key=lambda name: (arrivals[name][0], spelling(name))):
        vocabulary.add_feature(name, arrivals[name][1], due.item(arrivals[name][0]))
    if arrivals and learner.engine.now.learned == 0:
        first = [vocabulary.numbers[name] for name, (row, _) in arrivals.items() if due[row] == 1]
        set_first_columns(learner.engine, vocabulary, first)


def _codes_of(engine: Engine, codes: dict[Any, int], values: list[Any]) -> list[Any]:
    """Give each value its code, or else what its hash makes of it. None stays None."""
    found, operate, address = list(map(codes.get, values)), engine.operate, engine.address
    return [
        UNSEEN - operate(address, HASH, value, 0.0, 0.0)
        if code is None and value is not None
        else code
        for code, value in zip(found, values, strict=True)
    ]


def _encode_column(learner: Learner, name: Name, column: Column, learned: Any) -> tuple[int, Any]:
    """Return a column's feature, or its key as a stranger, and its values."""
    vocabulary, engine, numbers = learner.vocabulary, learner.engine, column.distinct
    if (feature := vocabulary.numbers.get(name)) is None:
        nominal = any(vocabulary.is_nominal(name, value) for value in numbers or ())
        feature = stranger_key(engine.hash_of(name), nominal)
        if nominal:
            numbers = _codes_of(engine, {}, numbers or [])
    if numbers is None:
        return feature, column.items
    if categories := vocabulary.categories.get(name):
        if learned.any() and not all(map(categories.codes.__contains__, numbers)):
            uses = _first_uses(column.items, learned, len(numbers))
            values = dict.fromkeys(numbers[code] for _, code in uses)
            categories.add([v for v in values if v is not None and v not in categories.codes])
        numbers = _codes_of(engine, categories.codes, numbers)
    return feature, np.array([*numbers, None], np.float64)[column.items]


def _encode_strangers(engine: Engine, entries: Entries, keys: Any, values: Any) -> None:
    """Give the entries whose names have no slot their keys and values by hash."""

    def hashes(column: Column, places: Any) -> Any:
        used, inverse = np.unique(column.items[places], return_inverse=True)
        distinct = map((column.distinct or []).__getitem__, used.tolist())
        return np.fromiter(map(engine.hash_of, distinct), np.int64)[inverse]

    places = np.flatnonzero(keys == NONE)
    nominal = entries.categories.has_value()[places]
    keys[places] = stranger_key(hashes(entries.names, places), nominal)  # type: ignore[arg-type]
    values[places[nominal]] = UNSEEN - hashes(entries.categories, places[nominal])


def _encode_entries(learner: Learner, entries: Entries, learned: Any) -> list[Any]:
    vocabulary, engine = learner.vocabulary, learner.engine
    keys, values = _slots(vocabulary, entries.names)[entries.names.items], entries.numbers.copy()
    places = np.flatnonzero(entries.categories.has_value() & (keys != NONE))
    if len(places):
        pairs = keys[places].astype(np.int64) << 32 | entries.categories.items[places]
        distinct, inverse = np.unique(pairs, return_inverse=True)
        is_learned = np.bincount(inverse, learned[entries.rows[places]]) > 0
        known, codes = entries.categories.distinct or [], []
        for pair, is_wanted in zip(distinct.tolist(), is_learned.tolist(), strict=True):
            categories = vocabulary.categories[vocabulary.names[pair >> 32]]
            if (value := known[pair & 2**32 - 1]) not in categories.codes and is_wanted:
                categories.add([value])
            codes += _codes_of(engine, categories.codes, [value])
        values[places] = np.array(codes)[inverse]
    if engine.model.helpers.is_on and NONE in keys:
        _encode_strangers(engine, entries, keys, values)
    kept = (keys != NONE) & ~np.isnan(values)
    starts = np.searchsorted(entries.rows[kept], np.arange(len(learned) + 1))
    return [starts, keys[kept], values[kept]]


def _encode_labels(
    learner: Learner, labels: Column, distinct: list[Any], learned: Any, due: NDArray[Any]
) -> tuple[NDArray[Any], dict[int, int]]:
    vocabulary, new_classes = learner.vocabulary, dict[int, int]()
    if labels.distinct is None:
        return np.ascontiguousarray(labels.items), new_classes
    if not learner.is_regressor:
        if any(label not in vocabulary.class_numbers for label in distinct):
            for row, code in _first_uses(labels.items, learned, len(distinct)):
                if vocabulary.find_class(distinct[code]) is None:
                    new_classes[vocabulary.add_class(distinct[code], due.item(row))] = row
        distinct = [None if label is None else vocabulary.find_class(label) for label in distinct]
    return np.array([*distinct, None], np.float64)[labels.items], new_classes


def load(learner: Learner, table: Table, asked: NDArray[Any]) -> Loaded:
    """Make a table the engine's intake. No census may fall before its last learned row."""
    vocabulary, engine, size = learner.vocabulary, learner.engine, len(asked)
    learned, arrivals = table.weights > 0, dict[Name, tuple[int, bool]]()
    if n_learned := int(np.count_nonzero(learned)):
        learner.room.for_rows(n_learned)
    columns = {
        name: _check_column(vocabulary, name, column, learned, arrivals)
        for name, column in table.columns.items()
    }
    if table.entries:
        _check_entries(learner, table.entries, learned, arrivals)
    labels = _check_labels(learner, table.labels)
    if not learner.room.has_feature_slots(len(arrivals)):
        raise _unclear()
    due = engine.now.learned + np.cumsum(learned) if n_learned else learned
    _add_features(learner, arrivals, due)
    targets, new_classes = _encode_labels(learner, table.labels, labels, learned, due)
    # A snapshot has read no others.
    names = [*columns] if engine.rules.frozen else vocabulary.used([*columns])
    # Series lie an odd number of cache lines apart, or a record's values would evict each other.
    features, values = np.empty(len(names), np.int32), np.empty((len(names), size // 16 * 16 + 24))
    for at, name in enumerate(names):
        features[at], values[at, :size] = _encode_column(learner, name, columns[name], learned)
    places = np.full(len(vocabulary.names) if engine.rules.frozen else 0, NONE, np.int32)
    if engine.rules.frozen:
        places[features[features >= 0]] = np.flatnonzero(features >= 0)
    n_classes, n_trees = engine.store.n_classes, len(engine.trees)
    answers, winners = np.empty((size * n_trees, max(n_classes, 1))), np.full(size, NONE, np.int32)
    engine.load_intake(
        _encode_entries(learner, table.entries, learned) if table.entries else (),
        values=values, features=features, places=places, targets=targets,
        weights=table.weights, asked=asked, answers=answers, winners=winners,
    )  # fmt: skip
    return Loaded(targets, answers[::n_trees, :n_classes], winners, new_classes)
