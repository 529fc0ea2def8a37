"""Everything that one job writes to Kafka."""

from functools import partial
from typing import TYPE_CHECKING

from streamtree.base.locations import is_kafka, parse_address
from streamtree.base.stop import Stop, patiently
from streamtree.kafka.client import REQUEST_SECONDS, Client, Offsets
from streamtree.kafka.journal import Entry, Journal
from streamtree.kafka.reader import TopicReader, lost
from streamtree.kafka.snapshots import SnapshotTopic
from streamtree.kafka.topics import REJECT_CONFIGS, LineTopic
from streamtree.loop.settings import Settings

if TYPE_CHECKING:
    from streamtree.loop.step import Output

# Bytes in one request to a partition. Larger ones cost the clients less per record.
BATCH_BYTES = 2**18


def _topic(place: str | None) -> str | None:
    return parse_address(place).topic if place and is_kafka(place) else None


class Destinations:
    """The topics that the settings name, created if they are missing."""

    def __init__(self, client: Client, name: str, settings: Settings, stop: Stop) -> None:
        predictions, snapshots = _topic(settings.predictions), _topic(settings.snapshots)
        rejects = _topic(settings.rejects) if settings.rejects else f"{name}.rejects"
        self.predictions = LineTopic(client, predictions, stop) if predictions else None
        self.rejects = LineTopic(client, rejects, stop, REJECT_CONFIGS) if rejects else None
        self.snapshots = SnapshotTopic(client, snapshots, stop) if snapshots else None
        topics = (self.predictions, self.rejects, self.snapshots)
        self.batch_bytes = min([BATCH_BYTES, *(topic.limit for topic in topics if topic)])


class Publisher:
    """Commits a batch's messages, its input offsets and its journal entry together."""

    def __init__(
        self, client: Client, name: str, settings: Settings, inputs: list[TopicReader], stop: Stop
    ) -> None:
        self._client = client
        self._inputs = inputs
        self._stop = stop
        self._skip_lost = settings.skip_lost
        self._to = Destinations(client, name, settings, stop)
        self.journal = Journal(
            client, name, stop, batch_bytes=self._to.batch_bytes, skip_lost=settings.skip_lost
        )

    def publish(self, entry: Entry, output: Output, snapshot: bytes | None) -> None:
        pairs = ((self._to.predictions, output.predictions), (self._to.rejects, output.rejects))
        messages = [topic.messages(lines) for topic, lines in pairs if topic and len(lines)]
        if snapshot is not None and self._to.snapshots:
            messages.append(self._to.snapshots.messages(self.journal.name, snapshot))
        self.journal.commit(entry, messages, self._offsets())

    def reconcile_group(self) -> None:
        """After a replay, make the group's offsets agree with the journal."""
        stale = False
        for reader in self._inputs:
            # A new cluster makes its topic of offsets when first asked, and says no meanwhile.
            ask = partial(self._client.committed, reader.topic)
            committed = patiently(ask, self._stop, quiet_seconds=REQUEST_SECONDS)
            offsets = reader.offsets()
            ahead = {p: at for p, at in committed.items() if at > offsets.get(p, 0)}
            if ahead:
                self._check_not_ahead(reader, ahead)
            stale = stale or committed != offsets
        if stale:
            self.journal.commit_offsets(self._offsets())

    def _check_not_ahead(self, reader: TopicReader, committed: Offsets) -> None:
        """Offsets may lead the journal by transaction markers, but not by a message."""
        offsets, ends = reader.offsets(), reader.log_offsets(end=True)
        ahead = {p: min(at, ends[p]) for p, at in committed.items() if p in ends}
        if next(reader.scan(ahead), None):
            lost(
                f"the group {self.journal.name} has read further in {reader.topic} than "
                f"{self.journal.topic} records",
                self._skip_lost,
            )
            reader.seek(reader.position(offsets | ahead))

    def _offsets(self) -> dict[str, Offsets]:
        return {reader.topic: reader.offsets() for reader in self._inputs}

    def close(self) -> None:
        self.journal.close()
