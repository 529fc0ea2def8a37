"""Learning again, in the journal's order, what was published after the checkpoint."""

import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from streamtree.base.locations import is_kafka
from streamtree.errors import StreamtreeError
from streamtree.kafka.journal import Entry
from streamtree.kafka.reader import lost
from streamtree.loop.feed import LABELS, RECORDS

if TYPE_CHECKING:
    from streamtree.kafka.publisher import Publisher
    from streamtree.loop.job import Job

log = logging.getLogger(__name__)


def replay(job: Job, publisher: Publisher, position: Any) -> bool:
    """Bring the job level with its journal. Return False if it was stopped on the way."""
    before = job.batches
    history = (found for found in publisher.journal.history(position) if found[1]["batch"] > before)
    for offset, entries in _runs(history, job.step.batch_limit):
        if job.batches == before:
            log.info("replaying the journal from record %d", job.step.counts.records)
        _replay_run(job, entries)
        job.batches = entries[-1]["batch"]
        if entries[-1]["snapshot"]:
            job.replay_snapshot()
        publisher.journal.replayed(offset)
        job.checkpoint_if_due()
        job.progress.update()
        if job.stop.requested:
            return False
    if job.batches > before:
        log.info("replayed to record %d, publishing nothing twice", job.step.counts.records)
    publisher.reconcile_group()
    return True


def _runs(
    history: Iterator[tuple[int, Entry]], limit: Callable[[], int]
) -> Iterator[tuple[int, list[Entry]]]:
    """Gather entries that can be replayed as one batch. A quiet topic makes one per record."""
    run: list[Entry] = []
    last_offset = 0
    for offset, entry in history:
        if run and not _continues(run, entry, limit()):
            yield last_offset, run
            run = []
        run.append(entry)
        last_offset = offset
    if run:
        yield last_offset, run


def _continues(run: list[Entry], entry: Entry, rows: int) -> bool:
    side = entry["side"]
    return (
        side == run[0]["side"]
        and not run[-1]["snapshot"]
        and entry["batch"] == run[-1]["batch"] + 1
        and entry["read"][side]["count"] - run[0]["read"][side]["count"] < rows
    )


def _replay_run(job: Job, entries: list[Entry]) -> None:
    settings, marks = job.settings, [entry["read"] for entry in entries]
    has_gap = entries[0]["batch"] > job.batches + 1
    if has_gap:
        lost(f"the journal of {job.name} lacks batches that the job needs", settings.skip_lost)
    from_topics = len(job.feed.topics()) == len(job.feed.sources)
    nothing_to_redo = from_topics and not (job.step.learns or job.outputs.has_files)
    # A pipe cannot be read again: what comes now is taken to be new.
    if nothing_to_redo or job.feed.has_pipe():
        _skip_to(job, marks[-1], seek=True)
        return
    names = {RECORDS: settings.source, LABELS: settings.labels}
    for side in job.feed.sources if has_gap else [entries[0]["side"]]:
        if has_gap and is_kafka(names[side][0]):
            job.feed.sources[side].seek(marks[0][side]["position"])
        for batch in job.feed.reread(side, marks, job.step.batch_limit()):
            job.outputs.write(job.process(side, batch), replaying=True)
        if job.feed.matches(side, marks[-1]):
            continue
        if not is_kafka(names[side][0]):
            raise StreamtreeError(
                f"{names[side][0]} does not hold the records that the job {job.name} has "
                "published; put them back, or give this input another --name"
            )
        if not has_gap:
            what = f"retention or compaction has deleted records of {names[side][0]}"
            lost(f"{what} that the job needs in order to rebuild its model", settings.skip_lost)
    _skip_to(job, marks[-1], seek=False)


def _skip_to(job: Job, mark: dict[str, Any], *, seek: bool) -> None:
    """Count what could not be read again as read, so that no record number is used twice."""
    job.feed.adopt(mark, seek=seek)
    job.step.counts.records = mark[RECORDS]["count"]
