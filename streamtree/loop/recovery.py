"""Taking a job over, and keeping the checkpoints from which the next process will."""

import contextlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from streamtree.base.stop import Stop
from streamtree.loop.checkpoints import Checkpoints
from streamtree.loop.identity import check_meaning, fingerprint, job_name, meaning
from streamtree.loop.places import default_checkpoint
from streamtree.loop.settings import Settings
from streamtree.loop.state import State

if TYPE_CHECKING:
    from streamtree.kafka.client import Client
    from streamtree.kafka.publisher import Publisher

# Seconds that a fenced process is given to let go of its files.
HANDOVER_SECONDS = 30

log = logging.getLogger(__name__)

type Header = dict[str, Any]


class Recovery:
    def __init__(self, settings: Settings, state: State, client: Client | None, stop: Stop) -> None:
        self._settings = settings
        self._state = state
        self._client = client
        self._stop = stop
        self._name = job_name(settings)
        self._saved_at = 0  # batches published when the last checkpoint was written
        self._is_rebuilding = False  # files from the journal, past a checkpoint that must stay
        self.publisher: Publisher | None = None
        self.checkpoints = Checkpoints(settings.checkpoint) if settings.checkpoint else None
        if client is not None:
            from streamtree.kafka import publisher

            readers = [topic.reader for topic in state.feed.topics.values()]
            self.publisher = publisher.Publisher(
                client, self._name, settings.locations, readers, stop, skip_lost=settings.skip_lost
            )
            self.checkpoints = self.checkpoints or self._default_checkpoints(client)

    def _default_checkpoints(self, client: Client) -> Checkpoints | None:
        folder = default_checkpoint(client, self._name, self._stop)
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            # The journal alone still keeps every promise, for as long as the input is retained.
            log.warning("cannot make %s (%s); give --checkpoint", folder, error.strerror)
            return None
        log.info("keeping checkpoints in %s", folder)
        return Checkpoints(folder, private=True)

    def steps(self, stack: contextlib.ExitStack) -> Iterator[None]:
        """Bring memory and files up to what has been published, pausing between batches."""
        state, publisher = self._state, self.publisher
        patience = HANDOVER_SECONDS if publisher else 0
        self._check_may_start(self._usable(self.checkpoints.peek() if self.checkpoints else None))
        if publisher:
            log.info("running as the job %s", self._name)
            publisher.journal.take_over()
        # With only Kafka to write to, even a fenced process's checkpoints are true, and a
        # process that hangs must not be able to keep its successor out.
        if self.checkpoints and (state.outputs.has_files or not publisher):
            stack.enter_context(self.checkpoints.locked(patience))
        header = self._load()
        self._claim_outputs(header)
        journal_start = header["journal"] if header and header["started"] else None
        # The checkpoint comes first, so that it owns whatever a crash leaves in the files.
        if header is None or header["outputs"] != state.outputs.progress():
            self._save(journal_start)
        state.outputs.open(patience)
        if publisher:
            from streamtree.loop.replay import Replay

            yield from Replay(state, publisher).steps(journal_start)
        if self._is_rebuilding:
            self._is_rebuilding = False
            self.save_news()

    def _usable(self, header: Header | None) -> Header | None:
        """A job that names no checkpoint fills a new output file from its first record."""
        if header and header["started"] and not self._settings.checkpoint:
            is_whole = self._state.outputs.continues(header["outputs"])
            self._is_rebuilding = not (is_whole or self._settings.skip_lost)
        return None if self._is_rebuilding else header

    def _check_may_start(self, header: Header | None) -> None:
        """Refuse wrong settings before they can fence a healthy process."""
        stored, where, way_out = None, f"the job {self._name}", "another --name"
        if header and header["started"]:
            stored = header["meaning"]
            if self._settings.checkpoint:
                where = f"the checkpoint {self._settings.checkpoint}"
                way_out = "another --checkpoint folder"
        elif self._client:
            from streamtree.kafka.journal import first_entry

            first = first_entry(self._client, self._name, self._stop, "batch")
            stored = first and first.get("meaning")
        if stored:
            self._state.meaning = meaning(self._settings, self._state.step, stored)
            check_meaning(stored, self._state.meaning, where, way_out)
        self._claim_outputs(header)

    def _claim_outputs(self, header: Header | None) -> None:
        resumes = header is not None or self.publisher is not None
        progress = header["outputs"] if header else {}
        self._state.outputs.claim(progress, fingerprint(self._state.meaning), resumes=resumes)

    def _load(self) -> Header | None:
        state = self._state
        if self.checkpoints is None or self._is_rebuilding:
            return None
        header = self.checkpoints.load(state.step)
        if header and header["started"]:
            state.restore(header)
            self._saved_at = state.batches
            log.info("resumed from the checkpoint at record %d", state.step.counts.records)
        elif header and self._settings.follow and header["meaning"] == state.meaning:
            # The log may have rotated since, and only this position knows where it began.
            state.feed.restore(header["feed"])
        return header

    def save_news(self) -> bool:
        """Write a checkpoint if anything was published since the last. No batch may be in hand."""
        has_news = self._saved_at < self._state.batches
        return has_news and self._save(self.publisher and self.publisher.journal.position())

    def _save(self, journal_position: Any) -> bool:
        if self.checkpoints is None or self._is_rebuilding:
            return False
        self.checkpoints.save(self._state.header(journal_position), self._state.step)
        self._saved_at = self._state.batches
        return True

    def close(self) -> None:
        if self.publisher:
            self.publisher.close()
