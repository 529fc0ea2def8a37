"""Making room in a model for more records and features, within its limits."""

import warnings

from streamtree.base.limits import MAX_HELD_FEATURES
from streamtree.engine.handle import UNLIMITED, Engine
from streamtree.engine.operations import KEEP_NEWEST
from streamtree.engine.tree.records import ITEM_BYTES, row_bytes
from streamtree.errors import RecordError
from streamtree.model.census import take_census, tidy
from streamtree.model.values import Name, Value
from streamtree.model.vocabulary import Vocabulary


class Room:
    def __init__(self, engine: Engine, vocabulary: Vocabulary) -> None:
        self._engine, self._vocabulary, self._has_warned = engine, vocabulary, False

    def for_rows(self, count: int) -> None:
        """Let the store take `count` more records. This may free unused slots and codes."""
        engine = self._engine
        store, now = engine.store, engine.now
        self.keep_up()
        if store.end + count <= store.weights.length:
            return
        size = now.held * row_bytes(store.records.table.width, store.n_trees)
        size += now.held_items * ITEM_BYTES
        if now.oldest and now.held < store.window and size > 0.9 * store.budget:
            self._warn(f"to keep its values within {store.budget / 2**30:g} GiB")
        if store.end - now.held >= now.held // 16:
            tidy(engine, self._vocabulary)
        if store.end + count + store.end // 16 > store.weights.length:
            # A small store doubles, since making room takes as long as learning 30 records.
            engine.reserve_rows(store.end + count + max(store.end // 8, min(store.end, 1024)) + 16)

    def keep_up(self) -> None:
        if self._engine.now.learned >= self._engine.model.next_census:
            take_census(self._engine, self._vocabulary)

    def has_feature_slots(self, count: int, share: float = 1) -> bool:
        return len(self._vocabulary.numbers) + count <= share * MAX_HELD_FEATURES

    def for_features(self, record: dict[Name, Value]) -> None:
        """At the limit, free the features that are not held, and then drop the oldest records."""
        engine, vocabulary = self._engine, self._vocabulary
        if self.has_feature_slots(len(record)):
            return
        if self.has_feature_slots(len(vocabulary.new_names(record))):
            return
        may_cut = engine.store.window != UNLIMITED and len(record) <= MAX_HELD_FEATURES // 2
        if may_cut or engine.store.end > engine.now.held:
            take_census(engine, vocabulary)
        # With slots to spare, the next census is some way off.
        while may_cut and not self.has_feature_slots(len(record), 7 / 8):
            engine.call(KEEP_NEWEST, engine.now.held * 7 // 8)
            take_census(engine, vocabulary)
            self._warn(f"to keep it within {MAX_HELD_FEATURES:,} features")
        if not self.has_feature_slots(len(vocabulary.new_names(record))):
            raise RecordError(f"a model holds at most {MAX_HELD_FEATURES:,} features")

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"the window is cut to {self._engine.now.held:,} records, {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
