"""Deciding which features are columns, and freeing what the held records no longer use.

A census falls at fixed counts of records learned, so frames and dicts give the same model.
"""

import numpy as np

from streamtree.engine.handle import Engine
from streamtree.engine.operations import COMPACT, COUNT, SETTLE
from streamtree.engine.tree.layout import NONE
from streamtree.model.vocabulary import Vocabulary

FIRST_CENSUS = 256
# The gap to the next is this many times the records so far, up to the window or the longest gap.
_GAP_GROWTH, _SHORT_WINDOW_GAP = 15, 2**14
# A feature becomes a column if one in this many held records has it, and stays one down to half.
COLUMN_ONE_IN = 8
# Until the first census the columns are the first record's features, unless it has more than this.
_MOST_FIRST_COLUMNS = 4096


def set_columns(engine: Engine, vocabulary: Vocabulary, features: list[int]) -> None:
    engine.arrange(sorted(features, key=vocabulary.spellings.__getitem__), len(vocabulary.names))


def set_first_columns(engine: Engine, vocabulary: Vocabulary, features: list[int]) -> None:
    set_columns(engine, vocabulary, features if len(features) <= _MOST_FIRST_COLUMNS else [])


def _release_sparse_values(engine: Engine, vocabulary: Vocabulary) -> None:
    store, lists = engine.store, engine.store.records.sparse
    features, count = store.features.view(), lists.starts.view()[store.end]
    keys, values = lists.keys.view()[:count], lists.values.view()[:count]
    are_codes = features["nominal"][keys]
    pairs = np.unique(keys[are_codes].astype(np.int64) << 32 | values[are_codes].astype(np.int64))
    starts = np.searchsorted(pairs >> 32, np.arange(len(vocabulary.names) + 1)).tolist()
    is_sparse = (features["column"] == NONE).tolist()
    for categories in vocabulary.categories.values():
        start, stop = starts[categories.number : categories.number + 2]
        if is_sparse[categories.number] and stop - start < len(categories.codes):
            held = (pairs[start:stop] & 2**32 - 1).tolist()
            categories.release(sorted(set(categories.codes.values()).difference(held)))


def tidy(engine: Engine, vocabulary: Vocabulary) -> None:
    """Let go of the space and the nominal values of records that are no longer held."""
    store = engine.store
    if store.end == engine.now.held:
        return
    engine.call(COMPACT)
    table, n_columns = store.records.table.table()[: store.end], 0
    for column, number in enumerate(engine.column_features().tolist()):
        if categories := vocabulary.categories.get(vocabulary.names[number]):
            is_held = np.zeros(len(categories.values) + 1, bool)
            is_held[np.fmax(table[:, column], -1).astype(np.intp)] = True
            categories.release(np.flatnonzero(~is_held[:-1]).tolist())
            n_columns += 1
    if n_columns < len(vocabulary.categories):
        _release_sparse_values(engine, vocabulary)


def take_census(engine: Engine, vocabulary: Vocabulary) -> None:
    tidy(engine, vocabulary)
    engine.call(COUNT)
    now, features = engine.now, engine.store.features.view()[: len(vocabulary.names)]
    counts, is_column = features["n_held"], features["column"] != NONE
    wanted = (counts > 0) & (counts * COLUMN_ONE_IN * (1 + is_column) >= now.held)
    if (wanted != is_column).any():
        engine.call(SETTLE)  # a node must come out the same whether or not it was read before
        set_columns(engine, vocabulary, np.flatnonzero(wanted).tolist())
    if not counts.all():
        vocabulary.free_features(np.flatnonzero(counts == 0).tolist())
    gap = min(_GAP_GROWTH * now.learned, max(now.held, _SHORT_WINDOW_GAP))
    engine.model.next_census = max(now.learned + gap, FIRST_CENSUS)
