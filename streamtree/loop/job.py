"""The one loop, for every source and sink.

For each batch, in this order:

1. Read it. It is cut where a snapshot or checkpoint is due.
2. Predict and learn it, in memory.
3. Write its lines to files, and any due snapshot to its folder.
4. Commit its Kafka messages, input offsets and journal entry in one transaction.
5. Now and then: sync the files, then write a checkpoint atomically.

A restart loads the checkpoint and cuts the files back to it, which undoes steps 2 and 3. It then
replays the journal without publishing to Kafka, which redoes them for every step 4 that happened.

Step 2 of a large batch runs on a second thread, while this one does steps 3 and 4 of the batch
before and step 1 of the batch after. Nothing is read past a snapshot or checkpoint that is due, so
each of those sees the model, the input and the output at one place.
"""

import contextlib
import dataclasses
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streamtree.base.stop import Stop, stop_on_signals
from streamtree.errors import StreamtreeError
from streamtree.loop.feed import NOTHING
from streamtree.loop.identity import job_name, meaning, route
from streamtree.loop.outputs import Outputs
from streamtree.loop.places import check_outputs, open_feed, open_job, with_first_model
from streamtree.loop.progress import Progress
from streamtree.loop.recovery import Recovery
from streamtree.loop.sanity import Sanity
from streamtree.loop.schedule import Schedule
from streamtree.loop.settings import Settings
from streamtree.loop.state import State, Work
from streamtree.loop.step import Step

# A smaller batch is all that a live stream has for now, and its predictions should go out at once.
OVERLAP_ROWS = 1_000

log = logging.getLogger(__name__)


def run_job(settings: Settings, step: Step | None = None) -> dict[str, Any]:
    """Run until the input ends or a signal comes, and return the summary."""
    with contextlib.closing(Progress(settings, stop := Stop())) as progress:
        # This may take minutes. Health checks are answered meanwhile, and a signal ends it at once.
        step = step or Step.from_settings(with_first_model(settings))
        with stop_on_signals(stop):
            return run_step(step, stop, progress)


def run_step(step: Step, stop: Stop, progress: Progress) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        settings, client = stack.enter_context(open_job(step.settings, stop))
        feed = stack.enter_context(open_feed(settings, client, stop, step.late))
        check_outputs(settings, [path for each in feed.inputs.values() for path in each.paths])
        outputs = Outputs(settings, can_repeat=feed.can_repeat and not settings.follow)
        stack.callback(outputs.close)
        state = State(step, feed, outputs, Sanity(step, feed), meaning(settings, step))
        recovery = Recovery(settings, state, client, stop)
        stack.callback(recovery.close)
        job = Job(settings, state, recovery, stop, progress)
        if job.recover(stack):
            job.run()
        return job.finish()


class Job:
    def __init__(
        self, settings: Settings, state: State, recovery: Recovery, stop: Stop, progress: Progress
    ) -> None:
        self._settings = settings
        self._state = state
        self._step = state.step
        self._recovery = recovery
        self._publisher = recovery.publisher
        self._stop = stop
        self._progress = progress
        self._learned: Work | None = None  # and not yet published
        self._failure: StreamtreeError | None = None  # of a read ahead

    def recover(self, stack: contextlib.ExitStack) -> bool:
        """Return False if the job was told to stop before it was level with its journal."""
        self._saves = Schedule(self._settings.checkpoint_every)
        if self._recovery.checkpoints:
            self._progress.checkpointed()
        for _ in self._recovery.steps(stack):
            self._checkpoint_if_due()
            self._report()
            if self._stop.requested:
                self._progress.start(self._step)
                return False
        records = self._step.counts.records
        self._saves = Schedule(self._settings.checkpoint_every, records)
        self._snapshots = Schedule(self._settings.snapshot_every, records, doubling=True)
        uses = (
            (self._snapshots, self._settings.snapshots),
            (self._saves, self._recovery.checkpoints),
        )
        self._schedules = [schedule for schedule, used in uses if used]
        self._progress.start(self._step)
        return True

    def run(self) -> None:
        ahead = None
        with ThreadPoolExecutor(1, "streamtree-learning") as learner:
            while work := ahead or self._read(self._step.counts.records, self._step.batch_limit()):
                ahead = self._learn(work, learner)
                if ahead is None:
                    self._settle()
                if self._publisher:
                    self._publisher.journal.watch()
                self._state.sanity.check_early()
                self._report()
        if self._has_news():
            self._publish(self._state.prepare(NOTHING), self._state.take_snapshot())

    def _read(self, records: int, limit: int) -> Work | None:
        """Read the batch that follows so many records."""
        if self._stop.requested:
            return None
        rooms = (schedule.room(records) for schedule in self._schedules)
        merged = self._state.feed.read(min([limit, *rooms]))
        return None if merged is None else self._state.prepare(merged)

    def _learn(self, work: Work, learner: ThreadPoolExecutor) -> Work | None:
        """Learn a batch and publish the one before. Return the one after, if it was read too."""
        step, rows, ahead = self._step, len(work.merged), None
        # Turns are chosen by what the step has joined so far.
        if rows < OVERLAP_ROWS or self._state.feed.turns or not step.works_alone(work.sheets):
            self._publish_learned()
            self._state.learn(work)
        else:
            records, limit = step.counts.records + rows, step.batch_limit()
            learning = learner.submit(self._state.learn, work)
            self._publish_learned()
            if not any(schedule.is_due(records) for schedule in self._schedules):
                try:
                    ahead = self._read(records, limit)
                except StreamtreeError as error:
                    self._failure = error
            learning.result()
        self._learned = work if rows else None
        return ahead if ahead and len(ahead.merged) else None

    def _settle(self) -> None:
        """With nothing read ahead: publish what was learned, and do whatever is due."""
        if self._failure:
            self._publish_learned()
            raise self._failure
        records, snapshot = self._step.counts.records, None
        if self._settings.snapshots and self._snapshots.is_due(records) and self._has_news():
            with self._snapshots.doing(records):
                snapshot = self._state.take_snapshot()
            self._learned = self._learned or self._state.prepare(NOTHING)
        self._publish_learned(snapshot)
        self._checkpoint_if_due()

    def _has_news(self) -> bool:
        return bool(self._settings.snapshots) and self._state.snapshot_at < self._step.counts.rows

    def _publish_learned(self, snapshot: bytes | None = None) -> None:
        work, self._learned = self._learned, None
        if work:
            self._publish(work, snapshot)

    def _publish(self, work: Work, snapshot: bytes | None) -> None:
        state = self._state
        output = state.encode(work)
        if state.feed.is_guarded and len(output.rejects):
            state.rejects.check()
        state.outputs.write(output)
        if snapshot is not None:
            records = self._step.counts.records
            state.outputs.write_snapshot(records, snapshot)
            output = dataclasses.replace(output, snapshots=[*output.snapshots, (records, snapshot)])
        state.batches += 1
        if self._publisher:
            entry = {"batch": state.batches, "read": work.marks, "snapshot": snapshot is not None}
            if state.batches == 1:
                entry |= {"meaning": state.meaning, "route": route(self._settings)}
            self._publisher.publish(entry, output)

    def _checkpoint_if_due(self) -> None:
        if self._saves.is_due(records := self._step.counts.records):
            with self._saves.doing(records):
                if self._recovery.save_news():
                    self._progress.checkpointed()

    def _report(self) -> None:
        feed = self._state.feed
        if self._progress.is_due():
            self._progress.health.is_cut_off = feed.is_cut_off()
            self._progress.update(self._step, feed.lag())

    def finish(self) -> dict[str, Any]:
        step, state = self._step, self._state
        if self._stop.requested:
            log.info("stopping at record %d", step.counts.records)
        self._recovery.save_news()
        step.finish()
        summary = step.summary() | self._progress.summary(step)
        if reasons := state.rejects.reasons():
            summary["rejects"] = {"reasons": reasons, "records": state.outputs.way_to_rejects}
        if not self._stop.requested:
            state.sanity.check_end(summary.get("rejects"))
        if self._publisher:
            summary["name"] = job_name(self._settings)
        return summary | ({"model": step.model.stats} if step.learns else {})
