"""A model's state and its one-record operations. Estimators and snapshots are thin over this."""

import io
import reprlib
import threading
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamtree.base.limits import MAX_TARGET, MAX_WEIGHT
from streamtree.base.outcome import Answer, Label
from streamtree.engine.compaction import compact
from streamtree.engine.handle import Engine, Rules
from streamtree.engine.operations import (
    DONE,
    FORGET,
    FULL,
    LEARN,
    PREDICT,
    SWOLLEN,
    TRY_LEARN,
    TRY_PREDICT,
    UNREAD,
    row_bytes,
)
from streamtree.engine.tree.layout import NONE, SQUARED_ERROR, Model
from streamtree.errors import RecordError
from streamtree.model.drift import DriftWatch
from streamtree.model.vocabulary import Name, Vocabulary, plain

_PLAIN_NUMBERS = (float, int)


def check_weight(w: Any) -> int:
    if (
        isinstance(w, int | float | np.integer | np.floating)
        and 1 <= w <= MAX_WEIGHT
        and w % 1 == 0
    ):
        return int(w)
    raise RecordError(f"a weight is a whole number from 1 to {MAX_WEIGHT:,}, not {reprlib.repr(w)}")


def check_target(y: Any) -> float:
    try:
        if isinstance(target := plain(y), int | float) and abs(target) <= MAX_TARGET:
            return float(target)
    except TypeError:
        pass
    raise RecordError(f"the target {reprlib.repr(y)} is not a number of size up to {MAX_TARGET:g}")


class _Exclusive:
    """Keeps other threads out of a model, even their calls that take no lock."""

    def __init__(self, lock: Any, model: Model) -> None:
        self._lock, self._model = lock, model

    def __enter__(self) -> None:
        self._lock.acquire()
        self._model.busy += 1

    def __exit__(self, *error: Any) -> None:
        self._model.busy -= 1
        self._lock.release()


class Learner:
    """Work of several calls holds `lock`: even a prediction writes to the engine's memory."""

    def __init__(self, rules: Rules, nominal: Iterable[Name], detector: Any, seed: int) -> None:
        self.recipe = (rules, tuple(nominal), detector, seed)
        self.engine = Engine(rules, seed)
        self.vocabulary = Vocabulary(self.engine, nominal)
        self.is_regressor = rules.criterion == SQUARED_ERROR
        self.drift = None if detector is None else DriftWatch(detector, self.is_regressor)
        self._answer_lock = threading.RLock()
        self.lock = _Exclusive(self._answer_lock, self.engine.model)
        self._operate, self._address = self.engine.operate, self.engine.address
        self._warned_of_budget = False

    def __reduce__(self) -> tuple[Any, ...]:
        from streamtree.model import storage

        saved = io.BytesIO()
        storage.write_learner(self, saved, {})
        return storage.unpickle_learner, (self.recipe, saved.getvalue())

    def predict(self, x: Any) -> int:
        """Fill `engine.answer`, and return the likeliest class or NONE."""
        winner = self._operate(self._address, PREDICT, x, 0.0, 0)
        if winner == UNREAD:
            record = self.vocabulary.check_record(x, known_only=True)
            winner = self._operate(self._address, PREDICT, record, 0.0, 0)
        return winner

    def predict_label(self, x: Any) -> Label | None:
        winner = self._operate(self._address, TRY_PREDICT, x, 0.0, 0)
        if winner == UNREAD:
            with self._answer_lock:
                winner = self.predict(x)
        return None if winner == NONE else self.vocabulary.classes[winner]

    def predict_probabilities(self, x: Any) -> dict[Label, float]:
        with self._answer_lock:
            if self.predict(x) == NONE:
                return {}
            return dict(zip(self.vocabulary.sorted_classes, self.engine.answer.tolist()))  # noqa: B905

    def predict_number(self, x: Any) -> float:
        with self._answer_lock:
            self.predict(x)
            return self.engine.answer.item()

    def process(self, x: Any, y: Any, predict: bool, explain: bool) -> Answer:
        prediction: Any = None
        shares: dict[Label, float] = {}
        path, vocabulary = None, self.vocabulary
        with self._answer_lock:
            if predict:
                winner = self.predict(x)
                if self.is_regressor:
                    prediction = self.engine.answer.item()
                elif winner != NONE:
                    prediction = vocabulary.classes[winner]
                    shares = dict(zip(vocabulary.sorted_classes, self.engine.answer.tolist()))  # noqa: B905
                if explain:
                    from streamtree.model.trail import last_path

                    path = last_path(self)
            if y is None:
                return Answer(prediction, shares, None, 0, path)
            dropped = 0 if self.engine.rules.frozen else self.learn(x, y, 1)
            label = check_target(y) if self.is_regressor else self._spelled(y)
            return Answer(prediction, shares, label, dropped, path)

    def _spelled(self, y: Any) -> Label | None:
        number = self.vocabulary.find_class(self.vocabulary.check_label(y))
        return None if number is None else self.vocabulary.classes[number]

    def held_records(self) -> Iterator[tuple[dict[Name, Any], Any, int]]:
        """Yield each held record with its label and weight, oldest first."""
        store, vocabulary = self.engine.store, self.vocabulary
        for row in range(self.engine.trees[0].oldest, store.end):
            if weight := int(store.weights.view()[row]):
                cells = zip(vocabulary.names, store.values.table()[row].tolist(), strict=False)
                x = {name: value for name, value in cells if value == value}
                for name in x.keys() & vocabulary.categories.keys():
                    x[name] = vocabulary.categories[name].values[int(x[name])]
                if self.is_regressor:
                    yield x, float(store.targets.view()[row]), weight
                else:
                    yield x, vocabulary.classes[store.labels.view()[row]], weight

    def learn(self, x: Any, y: Any, w: Any) -> int:
        """Learn a record. Return how many records the drift detector then dropped."""
        if self.is_regressor:
            target = y if isinstance(y, _PLAIN_NUMBERS) and -MAX_TARGET <= y <= MAX_TARGET else None
        else:
            try:
                target = self.vocabulary.class_numbers.get(y)
            except TypeError:
                target = None
        is_plain = target is not None and type(w) is int and 0 < w <= MAX_WEIGHT
        result = UNREAD
        if is_plain and self.drift is None:
            result = self._operate(self._address, TRY_LEARN, x, target, w)  # type: ignore[arg-type]
            if result == DONE:
                return 0
        with self.lock:
            if result == SWOLLEN:
                self.engine.release_scratch()
                return 0
            dropped = self._learn_plain(x, target, w) if is_plain and self.drift else None
            return self._learn_unusual(x, y, w) if dropped is None else dropped

    def _learn_plain(self, x: Any, target: Any, w: int) -> int | None:
        """Learn a record, unless the engine cannot read it or has no room."""
        answer: float = self.predict(x) if self.drift else 0
        if self.is_regressor:
            answer = self.engine.answer.item()
        result = self._operate(self._address, LEARN, x, target, w)
        if result == SWOLLEN:
            self.engine.release_scratch()
        return None if result in (UNREAD, FULL) else self.watch(answer, target)

    def _learn_unusual(self, x: Any, y: Any, w: Any) -> int:
        """Check all of a record, and only then add what is new in it and learn it."""
        vocabulary, weight = self.vocabulary, check_weight(w)
        record = vocabulary.check_record(x, known_only=False)
        target: float | None
        if self.is_regressor:
            target = check_target(y)
        elif (target := vocabulary.find_class(label := vocabulary.check_label(y))) is None:
            vocabulary.check_room(0, 1)
            target = len(vocabulary.classes)
            vocabulary.add_classes([label])
        self.make_room(1)
        vocabulary.add_record(record)
        dropped = self._learn_plain(record, target, weight)
        assert dropped is not None, "the engine takes every checked record"
        return dropped

    def watch(self, answer: float, target: float) -> int:
        """Show the detector a learned record's error. Return how many records it had dropped."""
        if self.drift is None or self.engine.trees[0].held == 1:  # an empty model makes no guess
            return 0
        kept = self.drift.update(abs(answer - target) if self.is_regressor else answer != target)
        return 0 if kept is None else self.engine.keep_newest(kept)

    def forget(self, x: Any, y: Any) -> None:
        with self.lock:
            vocabulary = self.vocabulary
            try:
                record = vocabulary.check_record(x, known_only=False)
                if self.is_regressor:
                    target: float | None = check_target(y)
                else:
                    target = vocabulary.find_class(vocabulary.check_label(y))
            except RecordError as error:
                raise KeyError(f"no held record matches: {error}") from None
            if target is None or self._operate(self._address, FORGET, record, target, 0) < 0:
                raise KeyError("no held record has these features and this label")
            self.engine.release_scratch()

    def make_room(self, count: int) -> None:
        """Let the store take `count` more records. This may forget unused nominal codes."""
        store, tree = self.engine.store, self.engine.trees[0]
        if store.end + count <= store.weights.length:
            return
        if tree.oldest and tree.held < store.window:
            self._warn_of_budget()
        if store.end - tree.held >= tree.held // 16:
            self.tidy()
        # A small store doubles, since making room takes as long as learning 30 records.
        needed = store.end + count + max(store.end // 8, min(store.end, 1024)) + 16
        if needed > store.weights.length:
            self.engine.resize_rows(needed)

    def tidy(self) -> None:
        """Let go of the space and the nominal values of records that are no longer held."""
        if self.engine.store.end > self.engine.trees[0].held:
            compact(self.engine)
            self.vocabulary.sweep()

    def _warn_of_budget(self) -> None:
        store, tree = self.engine.store, self.engine.trees[0]
        fitting = store.budget // row_bytes(tree.n_features, store.n_trees)
        if tree.held >= fitting and not self._warned_of_budget:
            self._warned_of_budget = True
            warnings.warn(
                f"the window is cut to {fitting:,} records, to keep {tree.n_features:,} features "
                f"within {store.budget / 2**30:g} GiB; window=None holds all records",
                RuntimeWarning,
                stacklevel=2,
            )
