"""A job's input: its records and its labels, in the order in which they happened."""

import logging
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.base.merging import LABEL_LANES, Input, Lane, Order, lane_by_lane, merge_order
from streamtree.base.records import LABELS, NO_TIME, RECORDS, Batch, Merged
from streamtree.loop import doubt
from streamtree.loop.sheet import cut_batch
from streamtree.loop.turns import Turns

if TYPE_CHECKING:
    from streamtree.kafka.source import TopicInput

# Seconds that a read waits for a first row.
WAIT_SECONDS = 0.03
# Labels that are later than the newest record wait until no record has come for so many seconds.
# So they keep their place while history is being written to both topics at different speeds.
QUIET_SECONDS = 2
# Rows to look past a batch that ends in doubt: enough to see a stream that is 95% bad.
FAR_ROWS = 2 * doubt.LIMIT + 200
NOTHING = Merged(None, None, np.zeros(0, bool))

log = logging.getLogger(__name__)

type Marks = dict[str, dict[str, Any]]  # by side: its `Passed`, and a topic's position


@dataclass
class Passed:
    """What has been taken from one side."""

    count: int = 0
    checksum: int = 0  # of the rows' bytes, if the job has a journal
    doubt: int = 0


class Feed:
    """Merges the inputs' lanes by time or, given `turns`, reads the two sides in turns.

    `topics` are those of the inputs that are topics. If `guarded`, it stops short of a stretch of
    rows that makes no sense, and raises `Nonsense` when that is next.
    """

    def __init__(
        self,
        inputs: dict[str, Input],
        topics: dict[str, TopicInput],
        *,
        turns: Turns | None = None,
        checksums: bool = False,
        guarded: bool = False,
    ) -> None:
        self.inputs = inputs
        self.topics = topics
        self.turns = turns
        self.can_repeat = all(each.can_repeat for each in inputs.values())
        self.is_guarded = guarded and self.can_repeat
        self.passed = {side: Passed() for side in inputs}
        self._checksums = checksums
        self._is_surveyed = False
        self._ended: set[str] = set()
        self._newest_record = self._last_label = NO_TIME
        self._is_disordered = False
        self._quiet_at = 0.0

    def read(self, limit: int) -> Merged | None:
        """Return the next rows, perhaps none after a short wait, or None when all have ended."""
        while sides := [side for side in self.inputs if side not in self._ended]:
            turns = self.turns if len(sides) > 1 else None
            rows = limit
            if turns:
                side, room = turns.choose()
                sides, rows = [side], min(limit, room)
            order, is_all = self._next(sides, rows)
            if not len(order) and self._ended.intersection(sides):
                continue
            order, merged = self._peek(order)
            if self.is_guarded and (count := self._sound_rows(sides, merged)) < len(order):
                order, merged = order[:count], _first(merged, count)
            if turns:
                turns.took(len(order), is_dry=is_all and not self.inputs[sides[0]].has_ended)
            return self._take(order, merged)
        return None

    def _next(self, sides: list[str], rows: int) -> tuple[Order, bool]:
        """Return the next rows' lanes, and whether those are all that there are for now."""
        if not self._is_surveyed:
            self._survey()
        order, is_all = self._order(sides, rows)
        wait = 0 if len(order) else WAIT_SECONDS / len(sides)
        if is_all and any(self.inputs[side].has_news(wait) for side in sides):
            self._survey()
            return self._order(sides, rows)
        return order, is_all

    def _survey(self) -> None:
        # Labels first: then every record that was written before one of them is seen too.
        for each in reversed(self.inputs.values()):
            each.survey()
        self._is_surveyed = True

    def _order(self, sides: list[str], rows: int, *, far: bool = False) -> tuple[Order, bool]:
        lanes = {side: _numbered(side, self.inputs[side].look(rows, far=far)) for side in sides}
        for side, own in lanes.items():
            if self.inputs[side].has_ended and not any(len(lane.times) for lane in own):
                self._ended.add(side)
        if len(lanes) > 1 and not self.inputs[RECORDS].has_ended:
            lanes[LABELS] = self._due_labels(lanes[RECORDS], lanes[LABELS])
        both = [lane for own in lanes.values() for lane in own]
        order = merge_order(both, rows)
        return order, len(order) < rows and not any(lane.is_open for lane in both)

    def _due_labels(self, records: list[Lane], labels: list[Lane]) -> list[Lane]:
        if newest := [lane.times.max() for lane in records if len(lane.times)]:
            self._newest_record = int(max(newest))
            self._quiet_at = time.monotonic() + QUIET_SECONDS
        if any(lane.is_open for lane in records) or time.monotonic() >= self._quiet_at:
            return labels
        # A label that is dated in the future would wait for as long as records come.
        now, due = time.time_ns() // 1_000, []
        for lane in labels:
            early = np.flatnonzero((lane.times > self._newest_record) & (lane.times <= now))
            due.append(Lane(lane.id, lane.times[: early[0]]) if len(early) else lane)
        return due

    def _peek(self, order: Order) -> tuple[Order, Merged]:
        """Return the first of these rows that fit in one batch of each side."""
        batches: dict[str, Batch] = {}
        count = len(order)
        for side in self.inputs:
            rows, lanes = _own(side, order[:count])
            if len(rows):
                batches[side] = self.inputs[side].peek(lanes)
                if (fitting := len(batches[side].records)) < len(rows):
                    count = int(rows[fitting])
        merged = Merged(batches.get(RECORDS), batches.get(LABELS), order >= LABEL_LANES)
        return order[:count], merged if count == len(order) else _first(merged, count)

    def _sound_rows(self, sides: list[str], merged: Merged) -> int:
        """Return how many of these rows come before any stretch that makes no sense."""
        own = (self._doubts(side, batch) for side, batch in _sides(merged))
        if not any(doubts[-1] or doubts.max() >= doubt.SUSPICION for doubts in own):
            return len(merged)
        order, is_all = self._order(sides, len(merged) + FAR_ROWS, far=True)
        is_last = is_all and all(self.inputs[side].has_ended for side in sides)
        count, is_hopeless = len(merged), True
        for side in sides:
            rows, lanes = _own(side, order)
            if not len(rows):
                continue
            passed, is_bad = self.passed[side], self.inputs[side].unreadable(lanes)
            doubts = doubt.doubt_after_each(passed.doubt, is_bad)
            start = doubt.trouble_start(doubts, doubt.LIMIT)
            # An input that ends in trouble, or has been nothing else, needs less proof.
            needed = doubt.SUSPICION if passed.count or not is_bad.all() else 1
            if start is None and is_last and is_bad[-1] and doubts[-1] >= needed:
                start = doubt.last_trouble_start(doubts)
            if start is not None and rows[start] == 0 and is_bad[0]:
                raise self._nonsense(side, merged, int(is_bad[start:].sum()), len(rows) - start)
            if start is not None:
                count = min(count, max(rows[start + int(is_bad[start:].argmax())], 1))
            is_hopeless &= bool(is_bad.all()) and doubts[-1] >= doubt.SUSPICION
        if is_all and is_hopeless:
            # They are passed once a good row follows, and stop the job if enough bad ones do.
            time.sleep(10 * WAIT_SECONDS)
            self._is_surveyed = False
            return 0
        return count

    def _doubts(self, side: str, batch: Batch) -> Any:
        return doubt.doubt_after_each(self.passed[side].doubt, batch.records.unreadable())

    def _nonsense(self, side: str, merged: Merged, bad: int, rows: int) -> doubt.Nonsense:
        batch = dict(_sides(merged))[side]
        origin = batch.origin.drop("key", strict=False).row(0, named=True)
        place = ", ".join(f"{name} {value}" for name, value in origin.items())
        what = f"{bad:,} of the next {rows:,} {side} would be rejected, from {place} on"
        return doubt.Nonsense(what, batch.records.errors[0])

    def _check_file_order(self, merged: Merged) -> None:
        """A topic's order is that of arrival, but a file may have been sorted by anything."""
        if self.turns or len(self.inputs) < 2 or RECORDS in self.topics or self._is_disordered:
            return
        times = np.empty(len(merged), np.int64)
        for side, batch in _sides(merged):
            assert batch.times is not None
            times[merged.is_label == (side == LABELS)] = batch.times
        labels = np.append(self._last_label, times[merged.is_label])
        self._last_label = labels[-1]
        last_label = labels[np.cumsum(merged.is_label)]
        is_overtaken = ~merged.is_label & (times != NO_TIME) & (times < last_label)
        if is_overtaken.any():
            self._is_disordered = True
            log.warning(
                "record %d is earlier than a label that came before it, and its prediction may "
                "use that label; sort the records by --time",
                self.passed[RECORDS].count + (~merged.is_label)[: is_overtaken.argmax() + 1].sum(),
            )

    def _take(self, order: Order, merged: Merged) -> Merged:
        self._check_file_order(merged)
        for side, batch in _sides(merged):
            self.inputs[side].advance(_own(side, order)[1])
            passed, records = self.passed[side], batch.records
            passed.count += len(records)
            if passed.doubt or records.errors.count():
                passed.doubt = min(int(self._doubts(side, batch)[-1]), doubt.LIMIT)
            if self._checksums:
                has_lines = side in self.topics or records.raw.count()
                lines = records.raw.drop_nulls().to_list() if has_lines else []
                content = b"".join(lines) if has_lines else records.fields.write_ndjson().encode()
                passed.checksum = zlib.crc32(content, passed.checksum)
        return merged

    def marks(self) -> Marks:
        """Return what a journal entry needs in order to find this place again."""
        positions = {side: topic.position() for side, topic in self.topics.items()}
        return {
            side: asdict(passed) | {"position": positions.get(side)}
            for side, passed in self.passed.items()
        }

    def reread(self, batches: list[Marks], limit: int, *, by_time: bool) -> Iterator[Merged]:
        """Yield the rows of the batches that ended at these marks, in their first order."""
        for side, topic in self.topics.items():
            topic.expect(batches[-1][side]["position"])
        plan: list[Order] = []
        planned: dict[int, int] = {}  # rows, by lane
        for marks in batches:
            lanes = []
            for side, mark in marks.items():
                rows = max(mark["count"] - self.passed[side].count, 0)
                for id, times, _ in _numbered(side, self.inputs[side].look_to(mark, rows)):
                    lanes.append(Lane(id, times[planned.get(id, 0) :]))
                    planned[id] = len(times)
            plan.append(merge_order(lanes) if by_time else lane_by_lane(lanes))
            if marks is batches[-1] or any(each.is_full for each in self.inputs.values()):
                order = np.concatenate(plan)
                plan, planned = [], {}
                while len(order):
                    yield (merged := self._take(*self._peek(order[:limit])))
                    order = order[len(merged) :]

    def matches(self, side: str, marks: Marks) -> bool:
        """Tell whether what was read is what had been read when the marks were made."""
        passed = self.passed[side]
        return (passed.count, passed.checksum) == (marks[side]["count"], marks[side]["checksum"])

    def adopt(self, marks: Marks, *, seek: bool) -> None:
        """Count everything before the marks as read. With `seek`, move each topic there."""
        for side, mark in marks.items():
            self.passed[side] = Passed(mark["count"], mark["checksum"], mark.get("doubt", 0))
            if seek and side in self.topics:
                self.topics[side].seek(mark["position"])

    def lag(self) -> int | None:
        lags = [lag for topic in self.topics.values() if (lag := topic.reader.lag()) is not None]
        return sum(lags) if lags else None

    def is_cut_off(self) -> bool:
        return any(topic.reader.unreachable for topic in self.topics.values())

    def state(self) -> dict[str, Any]:
        return {
            "positions": {side: each.position() for side, each in self.inputs.items()},
            "read": {side: asdict(passed) for side, passed in self.passed.items()},
            "turn": self.turns and self.turns.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for side, each in self.inputs.items():
            each.seek(state["positions"][side])
        self.adopt(state["read"], seek=False)
        if self.turns and state["turn"]:
            self.turns.restore(state["turn"])


def _numbered(side: str, lanes: Iterable[Lane]) -> list[Lane]:
    first = LABEL_LANES if side == LABELS else 0
    return [Lane(first + id, times, is_open) for id, times, is_open in lanes]


def _own(side: str, order: Order) -> tuple[Any, Order]:
    """Return where one side's rows are in an order, and their lanes as that side numbers them."""
    rows = np.flatnonzero((order >= LABEL_LANES) == (side == LABELS))
    return rows, order[rows] % LABEL_LANES


def _sides(merged: Merged) -> list[tuple[str, Batch]]:
    pairs = ((RECORDS, merged.records), (LABELS, merged.labels))
    return [(side, batch) for side, batch in pairs if batch]


def _first(merged: Merged, count: int) -> Merged:
    is_label = merged.is_label[:count]
    labels = int(is_label.sum())
    batches = (
        cut_batch(batch, 0, rows) if batch and rows else None
        for batch, rows in ((merged.records, len(is_label) - labels), (merged.labels, labels))
    )
    return Merged(next(batches), next(batches), is_label)
