"""A model's state and its one-record operations. Estimators and snapshots are thin over this."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from streamtree.base.limits import MAX_TARGET, MAX_WEIGHT
from streamtree.base.outcome import Answer, Label
from streamtree.engine.handle import Engine, Rules, hashable
from streamtree.engine.operations import (
    ANSWER,
    DONE,
    FIND,
    FORGET,
    FULL,
    KEEP_NEWEST,
    LEARN,
    RELABEL,
    TRY_ANSWER,
    TRY_LEARN,
    TRY_PREDICT,
    UNREAD,
    UPKEEP,
)
from streamtree.engine.running import Runner
from streamtree.engine.tree.layout import NONE, SQUARED_ERROR
from streamtree.errors import RecordError
from streamtree.model import helpers
from streamtree.model.census import FIRST_CENSUS, set_first_columns
from streamtree.model.drift import DriftWatch
from streamtree.model.room import Room
from streamtree.model.trail import last_path
from streamtree.model.values import Name, check_label, check_target, check_weight
from streamtree.model.vocabulary import Vocabulary

_PLAIN_NUMBERS = (float, int)


class Learner:
    """Even a prediction writes to the engine's memory, so work of several calls goes `alone`."""

    def __init__(self, rules: Rules, nominal: Iterable[Name], detector: Any, seed: int) -> None:
        self.recipe = (rules, tuple(nominal), detector, seed)
        self.engine = Engine(rules, seed)
        self.engine.model.next_census = FIRST_CENSUS
        self.vocabulary = Vocabulary(self.engine, nominal)
        self.room = Room(self.engine, self.vocabulary)
        self.runner = Runner(self.engine)
        self.is_regressor = rules.criterion == SQUARED_ERROR
        self.drift = None if detector is None else DriftWatch(detector, self.is_regressor)
        self.lock = threading.RLock()
        self._address = self.engine.address

    def alone[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Do work with all other threads kept out, even their calls that take no lock.

        It must not call this again. If it is interrupted, the next call first mends the model.
        """
        with self.lock:
            model = self.engine.model
            if model.busy:
                self._recover()
            model.busy = True
            try:
                result = work(*arguments)
            except RecordError:  # raised before any change
                model.busy = False
                raise
            self.vocabulary.keep_additions()
            model.busy = False
            return result

    def _recover(self) -> None:
        self.runner.mend()
        if self.engine.now.learned == 0 and not self.engine.rules.frozen:
            set_first_columns(self.engine, self.vocabulary, [])
        self.vocabulary.recover()
        if self.drift is not None:
            self.drift.replay(self.drift.errors)

    def answer(self, x: Any) -> int:
        """Fill `engine.answer`, and return the likeliest class or NONE. Call it `alone`."""
        winner = self.engine.operate(self._address, ANSWER, x, 0.0, 0.0)
        if winner == UNREAD:
            known = self.vocabulary.numbers
            record = {
                name if name in known else hashable(name): value
                for name, value in self.vocabulary.check_asked(x).items()
            }
            winner = self.engine.operate(self._address, ANSWER, record, 0.0, 0.0)
        return winner

    def explain(self, x: Any) -> list[dict[str, Any]]:
        """Return the steps of a record's path. Call it `alone`."""
        self.answer(x)
        engine, vocabulary = self.engine, self.vocabulary
        steps = last_path(engine, vocabulary)
        if engine.model.advised:
            steps[-1]["helpers"] = helpers.last_step(engine, vocabulary, vocabulary.check_asked(x))
        return steps

    def predict_label(self, x: Any) -> Label | None:
        winner = self.engine.operate(self._address, TRY_PREDICT, x, 0.0, 0.0)
        if winner == UNREAD:
            winner = self.alone(self.answer, x)
        return None if winner == NONE else self.vocabulary.classes[winner]

    def _try_answer(self, x: Any) -> int:
        winner = self.engine.operate(self._address, TRY_ANSWER, x, 0.0, 0.0)
        return self.alone(self.answer, x) if winner == UNREAD else winner

    def _shares(self) -> dict[Label, float]:
        return dict(zip(self.vocabulary.sorted_classes, self.engine.answer.tolist()))  # noqa: B905

    def predict_probabilities(self, x: Any) -> dict[Label, float]:
        with self.lock:
            return {} if self._try_answer(x) == NONE else self._shares()

    def predict_number(self, x: Any) -> float:
        with self.lock:
            self._try_answer(x)
            return self.engine.answer.item()

    def process(self, x: Any, y: Any, predict: bool, explain: bool, w: float = 1.0) -> Answer:
        prediction: Any = None
        shares: dict[Label, float] = {}
        with self.lock:
            path = self.alone(self.explain, x) if predict and explain else None
            if predict:
                winner = self._try_answer(x)
                if self.is_regressor:
                    prediction = self.engine.answer.item()
                elif winner != NONE:
                    prediction, shares = self.vocabulary.classes[winner], self._shares()
            if y is None:
                return Answer(prediction, shares, None, 0, path)
            dropped = 0 if self.engine.rules.frozen else self.learn(x, y, w)
            target = self._find_target(y)
            if target is not None and not self.is_regressor:
                target = self.vocabulary.classes[target]
            return Answer(prediction, shares, target, dropped, path)

    def _find_target(self, y: Any) -> Any:
        """Return a number, or the slot of a class, or None for a new one."""
        if self.is_regressor:
            return check_target(y)
        if type(y) in (str, int, bool) and y in self.vocabulary.class_numbers:
            return self.vocabulary.class_numbers[y]
        return self.vocabulary.find_class(check_label(y))

    def learn(self, x: Any, y: Any, w: Any) -> int:
        """Learn a record. Return how many records the drift detector then dropped."""
        if self.is_regressor:
            target = y if isinstance(y, _PLAIN_NUMBERS) and -MAX_TARGET <= y <= MAX_TARGET else None
        else:
            try:
                target = self.vocabulary.class_numbers.get(y)
            except TypeError:
                target = None
        if type(w) is not float or not 0.0 < w <= MAX_WEIGHT:
            w = check_weight(w)
        if target is not None and self.drift is None:
            result = self.engine.operate(self._address, TRY_LEARN, x, target, w)
            if result == DONE:
                return 0
            if result == UPKEEP:
                self.alone(self.keep_up)
                return 0
        return self.alone(self._learn_slowly, x, y, w)

    def keep_up(self) -> None:
        self.room.keep_up()
        self.engine.release_scratch()

    def _learn_plain(self, x: Any, target: Any, w: float) -> int | None:
        """Learn a record, unless the engine cannot read it or has no room."""
        answer: float = self.answer(x) if self.drift else 0
        if self.is_regressor:
            answer = self.engine.answer.item()
        result = self.engine.operate(self._address, LEARN, x, target, w)
        if result in (UNREAD, FULL):
            return None
        dropped = self.watch(answer, target)
        if result == UPKEEP:
            self.keep_up()
        return dropped

    def _learn_slowly(self, x: Any, y: Any, w: float) -> int:
        """Check all of a record, and only then add what is new in it and learn it."""
        vocabulary, target, due = self.vocabulary, self._find_target(y), self.engine.now.learned + 1
        if self.drift and target is not None:
            dropped = self._learn_plain(x, target, w)
            if dropped is not None:
                return dropped
        record = vocabulary.check_record(x, known_only=False)
        if target is None:
            vocabulary.slot_for_class()
        self.room.for_rows(1)
        self.room.for_features(record)
        if target is None:
            target = vocabulary.add_class(check_label(y), due)
        vocabulary.add_record(record, due)
        if due == 1:
            set_first_columns(self.engine, vocabulary, list(vocabulary.numbers.values()))
        dropped = self._learn_plain(record, target, w)
        assert dropped is not None, "the engine takes every checked record"
        return dropped

    def watch(self, answer: float, target: float) -> int:
        """Show the detector a learned record's error. Return how many records it had dropped."""
        if self.drift is None or (held := self.engine.now.held) == 1:  # no guess was made
            return 0
        model = self.engine.model
        if model.helpers.is_on:  # they would hide the errors of a tree that holds an old concept
            own = model.own.view()[: model.store.n_classes]
            answer = own.item(0) if self.is_regressor else own.argmax().item()
        kept = self.drift.update(abs(answer - target) if self.is_regressor else answer != target)
        if kept is None or kept >= held:
            return 0
        self.engine.call(KEEP_NEWEST, kept)
        return held - kept

    def _find_row(self, x: Any, y: Any) -> int:
        record, target = self.vocabulary.check_record(x, known_only=False), self._find_target(y)
        if target is None:
            return NONE
        return max(self.engine.operate(self._address, FIND, record, target, 0.0), NONE)

    def forget(self, x: Any, y: Any) -> bool:
        """Remove the newest held record that equals this one, if there is one. Call it `alone`."""
        if (row := self._find_row(x, y)) != NONE:
            self.engine.call(FORGET, row)
            self.engine.release_scratch()
        return row != NONE

    def relabel(self, x: Any, old: Any, new: Any) -> bool:
        """Change that record's label instead. Call it `alone`."""
        target = self._find_target(new)
        try:
            row = self._find_row(x, old)
        except RecordError:
            return False
        if row != NONE:
            if target is None:
                target = self.vocabulary.add_class(check_label(new), 0)
            self.engine.call(RELABEL, row, target)
            self.engine.release_scratch()
        return row != NONE
