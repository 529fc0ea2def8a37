"""All that a job has done so far, which a checkpoint holds and a replay brings up to date."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streamtree.base.output import Output
from streamtree.base.records import RECORDS, Merged
from streamtree.loop.encode import Encoder
from streamtree.loop.feed import Feed, Marks
from streamtree.loop.outputs import Outputs
from streamtree.loop.rejects import Rejects
from streamtree.loop.sanity import Sanity
from streamtree.loop.sheet import Sheet
from streamtree.loop.step import Step

log = logging.getLogger(__name__)


@dataclass
class Work:
    """One batch on its way through the loop."""

    merged: Merged
    sheets: list[Sheet]
    marks: Marks  # of the feed, just after it
    cuts: Sequence[tuple[int, bytes]] = ()  # snapshots taken at drifts while it was learned


@dataclass
class State:
    step: Step
    feed: Feed
    outputs: Outputs
    sanity: Sanity
    meaning: dict[str, Any]
    rejects: Rejects = field(default_factory=Rejects)
    batches: int = 0  # published since the start of the stream
    snapshot_at: int = 0  # rows read when the last snapshot was taken

    def prepare(self, merged: Merged) -> Work:
        self.sanity.see(merged)
        sheets = self.step.prepare(merged) if len(merged) else []
        for line in self.step.fields.describe():
            log.info("%s", line)
        return Work(merged, sheets, self.feed.marks())

    def learn(self, work: Work) -> None:
        if work.sheets:
            work.cuts = self.step.take(work.sheets, work.merged)

    def encode(self, work: Work) -> Output:
        """It touches no model, so the next batch can be learned meanwhile."""
        encoder, merged = Encoder.of(self.step.settings), work.merged
        if merged.labels:
            output = encoder.merged_output(work.sheets, merged.is_label)
        else:
            output = encoder.output(work.sheets)
        self.rejects.add(output.rejects, len(merged))
        return dataclasses.replace(output, snapshots=work.cuts)

    def take_snapshot(self) -> bytes:
        self.snapshot_at = self.step.counts.rows
        return self.step.snapshot(self.feed.inputs[RECORDS].position()).to_bytes()

    def header(self, journal_position: Any) -> dict[str, Any]:
        """Return what a checkpoint holds beside the step."""
        return {
            "meaning": self.meaning,
            # Until a batch is published there is nothing to protect, and settings may change.
            "started": self.batches > 0,
            "batches": self.batches,
            "snapshot_at": self.snapshot_at,
            "feed": self.feed.state(),
            "outputs": self.outputs.progress(),
            "rejects": self.rejects.state(),
            "journal": journal_position,
        }

    def restore(self, header: dict[str, Any]) -> None:
        self.feed.restore(header["feed"])
        self.batches, self.snapshot_at = header["batches"], header["snapshot_at"]
        if "rejects" in header:
            self.rejects.restore(header["rejects"])
