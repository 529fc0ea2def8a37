"""Teaching one model the records that another holds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamtree.engine.tree.layout import NONE
from streamtree.errors import SettingsError
from streamtree.model.batches import run_table
from streamtree.model.census import tidy
from streamtree.model.learner import Learner
from streamtree.model.outcomes import Outcomes
from streamtree.model.tables import Column, Entries, Table
from streamtree.model.values import Name

# Values copied out of the other model at a time.
_CELLS_AT_ONCE = 2**22

type Wanted = Callable[[Name], bool]


def _held_entries(source: Learner, start: int, stop: int, is_wanted: Wanted) -> Entries | None:
    vocabulary, lists = source.vocabulary, source.engine.store.records.sparse
    starts = lists.starts.view()[start : stop + 1]
    keys, values = (span.view()[starts[0] : starts[-1]] for span in (lists.keys, lists.values))
    features, codes = np.unique(keys, return_inverse=True)
    names = [vocabulary.names[number] for number in features.tolist()]
    kept = np.array([*map(is_wanted, names)], bool)[codes]
    if not kept.any():
        return None
    rows = np.repeat(np.arange(stop - start), np.diff(starts))[kept]
    codes, numbers = codes[kept], values[kept]
    nominal = np.flatnonzero(np.array([name in vocabulary.categories for name in names])[codes])
    pairs = zip(codes[nominal].tolist(), numbers[nominal].tolist(), strict=True)
    distinct = [vocabulary.categories[names[code]].values[int(value)] for code, value in pairs]
    places = np.full(len(codes), NONE)
    places[nominal], numbers[nominal] = np.arange(len(nominal)), np.nan
    return Entries(rows, Column(codes, names), numbers, Column(places, distinct))


def _held_table(
    source: Learner, target: Learner, start: int, stop: int, is_wanted: Wanted
) -> Table:
    store, vocabulary, columns = source.engine.store, source.vocabulary, dict[Name, Column]()
    for column, number in enumerate(source.engine.column_features().tolist()):
        name, values = vocabulary.names[number], store.records.table.table()[start:stop, column]
        distinct: list[Any] | None = None
        if name in vocabulary.categories:
            distinct = vocabulary.categories[name].values.copy()
            values = np.fmax(values, NONE).astype(np.intp)
        elif target.vocabulary.is_nominal(name, 0):
            numbers, values = np.unique(values, return_inverse=True)
            distinct = numbers.tolist()
        if is_wanted(name):
            columns[name] = Column(values.copy(), distinct).cut(0, stop - start)
    if source.is_regressor:
        labels = Column(store.targets.view()[start:stop].copy())
    else:
        labels = Column(store.labels.view()[start:stop].astype(np.intp), vocabulary.classes)
    weights = store.weights.view()[start:stop] / store.unit
    return Table(columns, _held_entries(source, start, stop, is_wanted), labels, weights)


def _teach(source: Learner, target: Learner, is_wanted: Wanted) -> None:
    tidy(source.engine, source.vocabulary)
    now = source.engine.now
    width = source.engine.store.records.table.width + now.held_items // max(now.held, 1) + 1
    step = _CELLS_AT_ONCE // width + 1
    for start in range(0, now.held, step):
        table = _held_table(source, target, start, min(start + step, now.held), is_wanted)
        nothing = Outcomes(np.zeros(len(table.weights), bool), source.is_regressor, False, False)
        run_table(target, table, nothing, True)


def relearn(source: Learner, target: Learner, is_wanted: Wanted) -> None:
    """The target's detector does not watch, so that it drops none of the records."""
    if source is target or source.is_regressor != target.is_regressor:
        raise SettingsError("a model learns from another model of the same task")
    with target.lock:
        drift, target.drift = target.drift, None
        try:
            if source.vocabulary.classes and not target.vocabulary.classes:
                target.alone(target.vocabulary.set_classes, source.vocabulary.classes)
            source.alone(_teach, source, target, is_wanted)
        finally:
            target.drift = drift
