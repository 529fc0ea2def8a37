"""Learning again, in the journal's order, what was published after the checkpoint."""

import logging
from collections.abc import Iterator
from typing import Any

from streamtree.base.records import RECORDS
from streamtree.errors import StreamtreeError
from streamtree.kafka.journal import Entry, Journal
from streamtree.kafka.publisher import Publisher
from streamtree.kafka.reader import lost
from streamtree.loop.feed import Marks
from streamtree.loop.identity import route
from streamtree.loop.state import State

log = logging.getLogger(__name__)


class Replay:
    def __init__(self, state: State, publisher: Publisher) -> None:
        self._state = state
        self._publisher = publisher
        self._journal: Journal = publisher.journal
        self._settings = state.step.settings
        self._start: str | None = None  # the --start that the journal has recorded

    def steps(self, position: Any) -> Iterator[None]:
        """Bring the job level with its journal, pausing wherever a checkpoint may be written."""
        state, before = self._state, self._state.batches
        for offset, entries in self._runs(position):
            if state.batches == before:
                log.info("replaying the journal from record %d", state.step.counts.records)
            self._replay(entries)
            state.batches = entries[-1]["batch"]
            if entries[-1]["snapshot"]:
                self._repeat_snapshot()
            self._journal.replayed(offset)
            yield
        if state.batches > before:
            log.info("replayed to record %d, publishing nothing twice", state.step.counts.records)
        self._publisher.reconcile_group()
        self._move_to_start()

    def _runs(self, position: Any) -> Iterator[tuple[int, list[Entry]]]:
        """Gather entries that can be replayed as one batch. A quiet topic makes one per record."""
        run: list[Entry] = []
        last_offset, done = 0, self._state.batches
        for offset, entry in self._journal.history(position):
            if entry["kind"] == "start" and not done:
                self._start = entry["start"]
                self._state.feed.adopt(entry["read"], seek=True)
            elif entry["kind"] == "batch" and entry["batch"] > done:
                if run and not _continues(run, entry, self._state.step.batch_limit()):
                    yield last_offset, run
                    run = []
                run.append(entry)
                last_offset = offset
        if run:
            yield last_offset, run

    def _move_to_start(self) -> None:
        start, feed = self._settings.start, self._state.feed
        if start is None or str(start) == self._start:
            return
        if self._state.batches:
            log.info("--start is for a new job; this one goes on from where it was")
            return
        for topic in feed.topics.values():
            topic.start_at(start)
        entry = {"start": str(start), "read": feed.marks(), "route": route(self._settings)}
        self._publisher.publish_start(entry)

    def _replay(self, entries: list[Entry]) -> None:
        state, feed, step = self._state, self._state.feed, self._state.step
        marks, skip_lost = [entry["read"] for entry in entries], self._settings.skip_lost
        has_gap = entries[0]["batch"] > state.batches + 1
        if has_gap:
            lost(f"the journal of {self._journal.name} lacks batches that the job needs", skip_lost)
        only_topics = len(feed.topics) == len(feed.inputs)
        nothing_to_redo = only_topics and not (step.learns or state.outputs.has_files)
        # A pipe cannot be read again: what comes now is taken to be new.
        if nothing_to_redo or not feed.can_repeat:
            return self._skip_to(marks[-1], seek=True)
        for side, topic in feed.topics.items() if has_gap else ():
            topic.seek(marks[0][side]["position"])
        for merged in feed.reread(marks, step.batch_limit(), by_time=entries[0]["version"] > 1):
            state.learn(work := state.prepare(merged))
            state.outputs.write(state.encode(work), replaying=True)
        for side, location in self._settings.locations.inputs.items():
            if feed.matches(side, marks[-1]):
                continue
            if side not in feed.topics:
                raise StreamtreeError(
                    f"{location} does not hold the records that the job {self._journal.name} has "
                    "published; put them back, or give this input another --name"
                )
            if not has_gap:
                what = f"retention or compaction has deleted records of {location}"
                lost(f"{what} that the job needs in order to rebuild its model", skip_lost)
            # Standing where a checkpoint would have put it, the reader finds a cut by itself.
            feed.topics[side].seek(marks[-1][side]["position"])
        self._skip_to(marks[-1], seek=False)

    def _skip_to(self, marks: Marks, *, seek: bool) -> None:
        """Count what could not be read again as read, so that no record number is used twice."""
        self._state.feed.adopt(marks, seek=seek)
        self._state.step.counts.records = marks[RECORDS]["count"]

    def _repeat_snapshot(self) -> None:
        """A topic has it already."""
        state = self._state
        if state.outputs.folder:
            state.outputs.write_snapshot(state.step.counts.records, state.take_snapshot())
        state.snapshot_at = state.step.counts.rows


def _continues(run: list[Entry], entry: Entry, rows: int) -> bool:
    return (
        entry["version"] == run[0]["version"]
        and not run[-1]["snapshot"]
        and entry["batch"] == run[-1]["batch"] + 1
        and _rows(entry) - _rows(run[0]) < rows
    )


def _rows(entry: Entry) -> int:
    return sum(mark["count"] for mark in entry["read"].values())
