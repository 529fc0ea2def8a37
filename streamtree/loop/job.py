"""The one loop, for every source and sink.

For each batch, in this order:

1. Read it. It is cut where a snapshot or checkpoint is due.
2. Predict and learn it, in memory.
3. Write its lines to files, and any due snapshot to its folder.
4. Commit its Kafka messages, input offsets and journal entry in one transaction.
5. Now and then: sync the files, then write a checkpoint atomically.

A restart loads the checkpoint and cuts the files back to it, which undoes steps 2 and 3. It then
replays the journal without publishing to Kafka, which redoes them for every step 4 that happened.
"""

import contextlib
import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.base.records import Batch, Merged
from streamtree.base.stop import Stop, stop_on_signals
from streamtree.loop.checkpoints import Checkpoints
from streamtree.loop.feed import LABELS, RECORDS, Feed
from streamtree.loop.identity import check_meaning, fingerprint, job_name, meaning
from streamtree.loop.outputs import Outputs
from streamtree.loop.places import check_outputs, open_cluster, open_source
from streamtree.loop.progress import Progress
from streamtree.loop.sanity import Sanity
from streamtree.loop.schedule import Schedule
from streamtree.loop.settings import Settings
from streamtree.loop.step import Output, Step

if TYPE_CHECKING:
    from streamtree.kafka.publisher import Publisher

# Seconds that a fenced process is given to let go of its files.
HANDOVER_SECONDS = 30

log = logging.getLogger(__name__)


def run_job(settings: Settings, step: Step) -> dict[str, Any]:
    """Run until the input ends or a signal comes, and return the summary."""
    with contextlib.ExitStack() as stack:
        job = Job(step.settings, step, stack.enter_context(stop_on_signals()), stack)
        job.recover()
        job.run()
        return job.summary()


class Job:
    def __init__(
        self, settings: Settings, step: Step, stop: Stop, stack: contextlib.ExitStack
    ) -> None:
        self.settings = settings
        self.step = step
        self.stop = stop
        self.name = job_name(settings)
        self.batches = 0  # published since the start of the stream
        self._caught_up = True  # False if told to stop before the journal was replayed
        self._stack = stack
        self._meaning = meaning(settings, step)
        self._snapshot_at = 0  # rows read when the last snapshot was taken
        self._checkpoint_at = 0  # batches published when the last checkpoint was written
        self._checkpoints = Checkpoints(settings.checkpoint) if settings.checkpoint else None

        client = stack.enter_context(open_cluster(settings))
        sides = {RECORDS: settings.source, LABELS: settings.labels}
        sources = {
            side: stack.enter_context(
                contextlib.closing(open_source(names, settings, client, stop))
            )
            for side, names in sides.items()
            if names
        }
        check_outputs(settings, [p for s in sources.values() for p in getattr(s, "paths", [])])
        self.feed = Feed(sources, step.late, checksums=client is not None)
        self.outputs = Outputs(settings, has_reject_topic=client is not None)
        stack.callback(self.outputs.close)
        self._sanity = Sanity(settings, step, self.feed)
        self.progress = stack.enter_context(Progress(settings, step, self.feed))
        self._patience = 0 if client is None else HANDOVER_SECONDS
        self.publisher: Publisher | None = None
        if client is not None:
            from streamtree.kafka import publisher

            self.publisher = publisher.Publisher(
                client, self.name, settings, self.feed.topics(), stop
            )
            stack.callback(self.publisher.close)

    def recover(self) -> None:
        """Take the job over, and bring memory and files up to what has been published."""
        header = self._checkpoints.peek() if self._checkpoints else None
        self._check_may_start(header)
        if self.publisher:
            log.info("running as the job %s", self.name)
            self.publisher.journal.take_over()
        header = self._load_checkpoint()
        self._claim_outputs(header)
        journal_start = header["journal"] if header and header["started"] else None
        # The checkpoint comes first, so that it owns whatever a crash leaves in the files.
        if self._checkpoints and (header is None or header["outputs"] != self.outputs.progress()):
            self._save_checkpoint(journal_start)
        self.outputs.open(self._patience)
        self._saves = Schedule(self.settings.checkpoint_every, self.step.counts.records)
        if self.publisher:
            from streamtree.loop.replay import replay

            self._caught_up = replay(self, self.publisher, journal_start)
        records = self.step.counts.records
        self._snapshots = Schedule(self.settings.snapshot_every, records, doubling=True)

    def _check_may_start(self, header: dict[str, Any] | None) -> None:
        """Refuse wrong settings before they can fence a healthy process."""
        if header and header["started"]:
            where = f"the checkpoint {self.settings.checkpoint}"
            self._meaning = meaning(self.settings, self.step, header["meaning"])
            check_meaning(header["meaning"], self._meaning, where, "another --checkpoint folder")
        elif self.publisher and (first := self.publisher.journal.first_batch()):
            where = f"the job {self.name}"
            self._meaning = meaning(self.settings, self.step, first.get("meaning"))
            check_meaning(
                first.get("meaning", self._meaning), self._meaning, where, "another --name"
            )
        self._claim_outputs(header)

    def _claim_outputs(self, header: dict[str, Any] | None) -> None:
        resumes = header is not None or self.publisher is not None
        progress = header["outputs"] if header else {}
        self.outputs.claim(progress, fingerprint(self._meaning), resumes=resumes)

    def _load_checkpoint(self) -> dict[str, Any] | None:
        if self._checkpoints is None:
            return None
        # With only Kafka to write to, even a fenced process's checkpoints are true, and a
        # process that hangs must not be able to keep its successor out.
        if self.outputs.has_files or not self.publisher:
            self._stack.enter_context(self._checkpoints.locked(self._patience))
        header = self._checkpoints.load(self.step)
        if header and header["started"]:
            self.feed.restore(header["feed"])
            self.batches = self._checkpoint_at = header["batches"]
            self._snapshot_at = header["snapshot_at"]
            log.info("resumed from the checkpoint at record %d", self.step.counts.records)
        elif header and self.settings.follow and header["meaning"] == self._meaning:
            # The log may have rotated since, and only this position knows where it began.
            self.feed.restore(header["feed"])
        return header

    def run(self) -> None:
        self.progress.start()
        while not self.stop.requested and (turn := self.feed.read(self._room())):
            side, batch = turn
            if len(batch.records):
                self._publish(side, self.process(side, batch), self._due_snapshot())
                self._sanity.check_early()
            elif snapshot := self._due_snapshot():
                self._publish(RECORDS, Output(), snapshot)
            if self.publisher:
                self.publisher.journal.watch()
            self.checkpoint_if_due()
            self.progress.update()
        self._finish()

    def _room(self) -> int:
        schedules = ((self._snapshots, self.settings.snapshots), (self._saves, self._checkpoints))
        rooms = (schedule.room(self.step.counts.records) for schedule, used in schedules if used)
        return min([self.step.batch_limit(), *rooms])

    def process(self, side: str, batch: Batch) -> Output:
        self._sanity.see(batch)
        records, labels = (batch, None) if side == RECORDS else (None, batch)
        output = self.step.process(
            Merged(records, labels, np.full(len(batch.records), side == LABELS))
        )
        for line in self.step.fields.describe():
            log.info("%s", line)
        return output

    def _publish(self, side: str, output: Output, snapshot: bytes | None) -> None:
        self.outputs.write(output)
        if snapshot is not None and self.outputs.folder:
            self.outputs.folder.write(self.step.counts.records, snapshot)
        self.batches += 1
        if self.publisher:
            entry = {
                "batch": self.batches,
                "side": side,
                "read": self.feed.marks(),
                "snapshot": snapshot is not None,
                **({"meaning": self._meaning} if self.batches == 1 else {}),
            }
            self.publisher.publish(entry, output, snapshot)

    def _has_news(self) -> bool:
        return bool(self.settings.snapshots) and self._snapshot_at < self.step.counts.rows

    def _due_snapshot(self) -> bytes | None:
        if not (self._has_news() and self._snapshots.is_due(self.step.counts.records)):
            return None
        with self._snapshots.doing(self.step.counts.records):
            return self._take_snapshot()

    def _take_snapshot(self) -> bytes:
        self._snapshot_at = self.step.counts.rows
        return self.step.snapshot(self.feed.sources[RECORDS].position()).to_bytes()

    def replay_snapshot(self) -> None:
        """Repeat a snapshot that the journal records. A topic has it already."""
        if self.outputs.folder:
            self.outputs.folder.write(self.step.counts.records, self._take_snapshot())
        self._snapshot_at = self.step.counts.rows

    def checkpoint_if_due(self) -> None:
        if self._saves.is_due(self.step.counts.records):
            with self._saves.doing(self.step.counts.records):
                self._checkpoint_news()

    def _checkpoint_news(self) -> None:
        if self._checkpoints and self._checkpoint_at < self.batches:
            self._save_checkpoint(self.publisher.journal.position() if self.publisher else None)

    def _save_checkpoint(self, journal_position: Any) -> None:
        assert self._checkpoints is not None
        header = {
            "meaning": self._meaning,
            # Until a batch is published there is nothing to protect, and settings may change.
            "started": self.batches > 0,
            "batches": self.batches,
            "snapshot_at": self._snapshot_at,
            "feed": self.feed.state(),
            "outputs": self.outputs.progress(),
            "journal": journal_position,
        }
        self._checkpoints.save(header, self.step)
        self._checkpoint_at = self.batches
        self.progress.checkpointed()

    def _finish(self) -> None:
        if self.stop.requested:
            log.info("stopping at record %d", self.step.counts.records)
        if self._caught_up and self._has_news():
            self._publish(RECORDS, Output(), self._take_snapshot())
        self._checkpoint_news()
        self.step.finish()
        for warning in self.step.warnings(final=True):
            log.warning("%s", warning)
        if not self.stop.requested:
            self._sanity.check_end()

    def summary(self) -> dict[str, Any]:
        return {
            **self.step.summary(),
            **({"name": self.name} if self.publisher else {}),
            **({"model": self.step.model.stats} if self.step.learns else {}),
            **self.progress.summary(),
        }
