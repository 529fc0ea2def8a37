"""Joining records with labels that come apart from them, in either order, by id."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

import numpy as np

from streamtree.base import jsonio
from streamtree.base.labels import is_same_label, label_key
from streamtree.base.model import Model
from streamtree.base.outcome import Answer
from streamtree.base.records import NO_TIME
from streamtree.errors import RecordError
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Sheet
from streamtree.loop.waiting import Entry, Queue, Shapes

Features = dict[str, Any]

_TRUTHS = {"0": "false", "no": "false", "1": "true", "yes": "true"}


def means_default(label: Any, default: Any) -> bool:
    """A default of `false` is the class that the labels call `FALSE`, `0` or `no`."""
    if default is None:
        return False
    own, given = label_key(label), label_key(default)
    return _TRUTHS.get(own, own) == _TRUTHS.get(given, given)


class Pupil(Protocol):
    """Whoever learns the records. Either method may refuse with a RecordError."""

    def learn_late(self, features: Features, label: Any, answer: Answer) -> Any:
        """Learn a record that was given this answer. Return the label as the model spells it."""

    def correct(self, features: Features, old: Any, new: Any, answer: Answer) -> Any:
        """Change the label of a learned record, and return it likewise."""


@dataclass
class JoinCounts:
    waited: int = 0
    joined: int = 0
    timed_out: int = 0  # records whose time was up with no label
    corrected: int = 0
    dropped_records: int = 0  # never learned, for want of time or room
    dropped_labels: int = 0
    repeated_labels: int = 0
    repeated_ids: int = 0  # records that came while another of their id waited


class LateLabels:
    """Records that wait for labels, labels that wait for records, and records lately learned.

    With a default label, every record waits its full time, labelled or not. Otherwise the newest
    records that the model knew would all be of the class whose labels come.
    """

    def __init__(self, settings: Settings) -> None:
        self.default: Any = None
        self._default_flag = settings.default_label
        self.counts = JoinCounts()
        self.records, self.labels, self.learned = Queue(), Queue(), Queue()
        # Until labels are known to come late, a record that brings its own is not remembered.
        self.expects_labels = bool(settings.labels or settings.label_timeout)
        self._timeout = settings.label_timeout and round(settings.label_timeout * 1e6)
        self._time_field = settings.time
        self.limit = settings.max_waiting or sys.maxsize
        self._budget = settings.waiting_memory * 2**20
        self._window = sys.maxsize
        self._shapes = Shapes()
        self._nameless = 0  # how many records have waited without an id of their own
        self.clock = NO_TIME  # the latest time that a row has stated, in microseconds
        self._leapt_from: int | None = None  # the clock before, if the last row took it far ahead
        self._due = NO_TIME  # nothing times out until the clock is past this

    def serve(self, model: Model) -> None:
        """Remember as many records as the model holds, and spell the default as it does."""
        self._window, default = model.window or sys.maxsize, self._default_flag
        if default is not None and model.is_regressor:
            self.default = float(default)
        elif default is not None:
            known = (each for each in model.classes if means_default(each, default))
            self.default = next(known, default if isinstance(default, int) else str(default))

    def advance(self, time: int, pupil: Pupil) -> None:
        """Move the clock to a row's time, and end the waits that are over."""
        if not self._timeout or time == NO_TIME:
            return
        if self._leapt_from is not None and time < self.clock - self._timeout:
            # One row had a wrong date. Believing it would time out all that follow at once.
            self._set_clock(max(time, self._leapt_from))
        self._leapt_from = self.clock if time > self.clock + self._timeout else None
        if self.clock == NO_TIME:
            self._set_clock(time)
        self.clock = max(self.clock, time)
        if self.clock > self._due:
            self._end_waits(self.clock - self._timeout, pupil)

    def _set_clock(self, time: int) -> None:
        """Start the clock, or put it back. Whatever waits starts its wait again."""
        self.clock, self._due = time, NO_TIME
        for queue in (self.records, self.labels):
            for id in list(queue):
                if entry := queue.find(id):
                    entry.time = time
                    queue.put(id, entry)

    def _end_waits(self, before: int, pupil: Pupil) -> None:
        earliest = self.clock
        for queue in (self.records, self.labels):
            while queue:
                id, entry = queue.oldest()
                if entry.time >= before:
                    earliest = min(earliest, entry.time)
                    break
                if queue is self.records:
                    self._time_out(id, entry, pupil)
                else:
                    queue.remove(id)
                    self.counts.dropped_labels += 1
        self._due = earliest + self.clock - before

    def _time_out(self, id: str, record: Entry, pupil: Pupil) -> None:
        self.counts.timed_out += record.label is None
        label = self.default if record.label is None else record.label
        try:
            if label is not None:
                return self._learn(id, record, label, pupil)
        except RecordError:
            pass  # its row is long gone, so there is nothing to reject
        self.records.remove(id)
        self.counts.dropped_records += 1

    def _learn(self, id: str, record: Entry, label: Any, pupil: Pupil) -> None:
        record.label = pupil.learn_late(self._shapes.features(record), label, record.answer)
        self.records.remove(id)
        self._remember(id, record)

    def _remember(self, id: str, record: Entry) -> None:
        self.learned.remove(id)
        self.learned.put(id, record)
        if len(self.learned) > self._window:
            self.learned.remove_oldest()
        self._make_room()

    def _is_timing(self, feature: str) -> bool:
        """Tell whether a feature comes from the field of --time, which labels have too."""
        field = self._time_field
        return field is not None and (feature == field or feature.startswith(f"{field}."))

    def is_label(self, id: str, features: Features, label: Any) -> bool:
        """Tell whether a labelled row is about an earlier record, or is a record itself."""
        if all(map(self._is_timing, features)):
            return True
        record = self.records.find(id) or self.learned.find(id)
        if record is None:
            return False
        own = self._shapes.features(record)
        shared = [name for name in features if name in own and not self._is_timing(name)]
        agrees = all(own[name] == features[name] for name in shared)
        if id in self.records:
            # A label may bring a few fields of its own, such as a new status.
            return agrees or 2 * len(shared) < sum(not self._is_timing(name) for name in own)
        # The very same again is a record that occurred twice.
        return agrees and not (is_same_label(record.label, label) and own.keys() == features.keys())

    def take_label(self, id: str | None, label: Any, pupil: Pupil) -> None:
        if id is None or label is None:
            raise RecordError("the label has no id" if id is None else "the label is missing")
        self.expects_labels, counts = True, self.counts
        for queue in (self.records, self.learned, self.labels):
            if entry := queue.find(id):
                break
        else:
            self.labels.put(id, Entry(self.clock, label))
            return self._make_room()
        if entry.label is None and self.default is None:
            self._learn(id, entry, label, pupil)
            counts.joined += 1
        elif is_same_label(entry.label, label):
            counts.repeated_labels += 1
        else:
            if queue is self.learned:
                label = pupil.correct(
                    self._shapes.features(entry), entry.label, label, entry.answer
                )
            counts.joined += entry.label is None
            counts.corrected += entry.label is not None
            entry.label = label
            queue.put(id, entry)

    def concerns(self, sheet: Sheet) -> bool:
        """Tell whether any of these rows may wait, be a label or have to be remembered."""
        prepared = sheet.prepared
        if prepared.ids is None:
            return False
        if self.expects_labels or self.records:
            return True
        is_record = np.zeros(len(sheet), dtype=bool)
        for column in prepared.features.get_columns():
            if not (is_record.all() or self._is_timing(column.name)):
                column = column.alias("")
                present = (
                    column.list.len() > 0 if column.dtype.is_nested() else column.is_not_null()
                )
                is_record |= present.fill_null(False).to_numpy()
        is_record &= prepared.labels.is_not_null().to_numpy()
        apart = prepared.ids.is_null() | prepared.errors.is_not_null()
        return not (is_record | apart.to_numpy()).all()

    def early_label(self, id: str | None) -> Any:
        """Return the label that waits for a record of this id, or None."""
        entry = self.labels.find(id) if self.labels and id is not None else None
        return entry and entry.label

    def take_record(self, id: str | None, features: Features, answer: Answer) -> None:
        """Take a record that was just predicted. It was learned if it could be at once."""
        counts, label = self.counts, answer.label
        if id in self.records:
            counts.repeated_ids += 1
            id = None  # the first keeps the id, and the label to come
        elif id is not None and id in self.labels:
            counts.joined += 1
            self.labels.remove(id)
        if label is not None and self.default is None:
            if id is not None and self.expects_labels:
                self._remember(id, self._shapes.entry(self.clock, label, features, answer))
        elif id is not None or label is not None:
            counts.waited += 1
            if id is None:
                self._nameless += 1
                id = f"\0{self._nameless}"
            self.records.put(id, self._shapes.entry(self.clock, label, features, answer))
            self._make_room(id)

    def _make_room(self, newcomer: str | None = None) -> None:
        records, labels, learned = self.records, self.labels, self.learned
        while True:
            is_full = records.size + labels.size + learned.size > self._budget
            if len(labels) > self.limit or (is_full and 4 * labels.size > self._budget):
                labels.remove_oldest()
                self.counts.dropped_labels += 1
            elif is_full and learned:
                learned.remove_oldest()
            elif is_full or len(records) > self.limit:
                # With a timeout the older records stay, or none might ever see its wait out.
                turned_away = newcomer if self._timeout and newcomer in records else None
                records.remove(turned_away or next(iter(records)))
                self.counts.dropped_records += 1
            else:
                return

    def summary(self) -> dict[str, int]:
        return {
            **vars(self.counts),
            "waiting_records": len(self.records),
            "waiting_labels": len(self.labels),
        }

    @property
    def memory_bytes(self) -> int:
        return self.records.size + self.labels.size + self.learned.size

    def state(self) -> dict[str, Any]:
        """Return all but the queues, which `write` writes."""
        return {
            "counts": vars(self.counts),
            "expects_labels": self.expects_labels,
            "shapes": self._shapes.names,
            "nameless": self._nameless,
            "has_default": self.default is not None,
            "clock": self.clock,
            "leapt_from": self._leapt_from,
        }

    def write(self, file: BinaryIO) -> None:
        for queue in (self.records, self.labels, self.learned):
            queue.write(file)

    def restore(self, saved: dict[str, Any], queues: Sequence[Queue]) -> None:
        """Take on what waits in a step's saved state."""
        state = saved["late"]
        if saved["version"] == 1:
            return self._restore_version_1(state, saved["scores"].get("classes"))
        self.records, self.labels, self.learned = queues
        self.counts = JoinCounts(**state["counts"])
        self.expects_labels |= state["expects_labels"]
        self._shapes, self._nameless = Shapes(state["shapes"]), state["nameless"]
        if self._timeout:
            self.clock, self._leapt_from = state["clock"], state["leapt_from"]

    def _restore_version_1(self, state: dict[str, Any], classes: list[Any] | None) -> None:
        """Features were JSON text, and a prediction an index into the scores' classes."""
        self.counts = JoinCounts(**state["counts"])
        self.expects_labels |= bool(self.counts.joined or state["labels"])
        for id, (text, code) in state["records"]:
            features = {
                name: float(value) if state["numeric"][name] else value
                for name, value in sorted(jsonio.loads(text).items())
                if value is not None
            }
            prediction = code if classes is None or code is None else classes[int(code)]
            answer = Answer(prediction, {}, None)
            self.records.put(id, self._shapes.entry(NO_TIME, None, features, answer))
        for id, label in state["labels"]:
            self.labels.put(id, Entry(NO_TIME, label))
