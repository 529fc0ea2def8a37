"""Everything that one job writes to Kafka."""

from functools import partial

from streamtree.base.locations import Address, Location, Locations
from streamtree.base.output import Output
from streamtree.base.stop import Stop, patiently
from streamtree.kafka.client import REQUEST_SECONDS, Client, Offsets
from streamtree.kafka.journal import Entry, Journal
from streamtree.kafka.reader import TopicReader, lost, offsets_of
from streamtree.kafka.snapshots import SnapshotTopic
from streamtree.kafka.topics import REJECT_CONFIGS, LineTopic

# Bytes in one request to a partition. Larger ones cost the clients less per record.
BATCH_BYTES = 2**18


def _topic(location: Location | None) -> str | None:
    return location.topic if isinstance(location, Address) else None


class Destinations:
    """The topics that the settings name, created if they are missing."""

    def __init__(self, client: Client, name: str, to: Locations, stop: Stop) -> None:
        predictions, snapshots = _topic(to.predictions), _topic(to.snapshots)
        rejects = _topic(to.rejects) if to.rejects else f"{name}.rejects"
        self.predictions = LineTopic(client, predictions, stop) if predictions else None
        self.rejects = LineTopic(client, rejects, stop, REJECT_CONFIGS) if rejects else None
        self.snapshots = SnapshotTopic(client, snapshots, stop) if snapshots else None
        topics = (self.predictions, self.rejects, self.snapshots)
        self.batch_bytes = min([BATCH_BYTES, *(topic.limit for topic in topics if topic)])


class Publisher:
    """Commits a batch's messages, its input offsets and its journal entry together."""

    def __init__(
        self,
        client: Client,
        name: str,
        to: Locations,
        inputs: list[TopicReader],
        stop: Stop,
        *,
        skip_lost: bool,
    ) -> None:
        self._client = client
        self._inputs = inputs
        self._stop = stop
        self._skip_lost = skip_lost
        self._to = Destinations(client, name, to, stop)
        self.journal = Journal(
            client, name, stop, batch_bytes=self._to.batch_bytes, skip_lost=skip_lost
        )

    def publish(self, entry: Entry, output: Output) -> None:
        """The offsets are the entry's, since the readers may be a batch further by now."""
        pairs = ((self._to.predictions, output.predictions), (self._to.rejects, output.rejects))
        messages = [topic.messages(lines) for topic, lines in pairs if topic and len(lines)]
        if to := self._to.snapshots:
            messages += [to.messages(self.journal.name, each) for _, each in output.snapshots]
        positions = filter(None, (mark["position"] for mark in entry["read"].values()))
        self.journal.commit(entry, messages, {at["topic"]: offsets_of(at) for at in positions})

    def publish_start(self, entry: Entry) -> None:
        self.journal.commit_start(entry, self._offsets())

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
