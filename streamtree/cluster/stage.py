"""The models inside a Quix application, fed in batches within its transactions.

Quix hands over one message at a time, and each is only put in an inbox. It then commits so:

1. It flushes its sinks. This stage is one: it learns the inbox, writes the models' histories to
   the state transaction, and produces predictions, rejects and snapshots.
2. It produces the state's changes to the changelog.
3. It commits all those messages and the input offsets in one Kafka transaction.
4. It writes the state to the local disk.

A crash before 3 leaves no trace. After 3, the changelog brings any disk up to date.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

from quixstreams import Application
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.sinks import BaseSink

from streamtree.base.output import Lines, Output
from streamtree.base.records import RECORDS
from streamtree.base.stop import Stop
from streamtree.cluster import quix
from streamtree.cluster.handover import watch_rebalances
from streamtree.cluster.history import StateStore
from streamtree.cluster.models import Inbox, Models
from streamtree.kafka.client import Client, Message, Outgoing
from streamtree.kafka.publisher import Destinations
from streamtree.kafka.topics import usable_bytes
from streamtree.loop.schedule import Schedule
from streamtree.loop.settings import Settings

# A batch is cut at so many bytes, or models to be loaded, which bounds its memory and its time.
BATCH_BYTES, BATCH_MODELS = 32 * 2**20, 2_000
# librdkafka's default limit for a message, less room for the key and Quix's headers.
PRODUCER_LIMIT, FRAMING_BYTES = 1_000_000, 1_024
ENTRY_BYTES = 2**19
CHORE_SECONDS = 0.2

log = logging.getLogger(__name__)


class Stage(BaseSink):
    """`topics` names the input of each side. `emit` takes predictions that go to no topic."""

    def __init__(
        self,
        app: Application,
        frame: StreamingDataFrame,
        settings: Settings,
        *,
        topics: dict[str, str],
        client: Client,
        store_name: str = "models",
        emit: Callable[[Lines], None] | None = None,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._context = frame.processing_context
        self._stream_id, self._store_name = frame.stream_id, store_name
        self._by_key = settings.per == "key"
        self._emit = emit
        self._to = Destinations(client, app.config.consumer_group, settings.locations, Stop())
        limit = int(app.config.producer_extra_config.get("message.max.bytes", PRODUCER_LIMIT))
        for topic in (self._to.predictions, self._to.rejects, self._to.snapshots):
            if topic:
                topic.limit = min(topic.limit, limit - FRAMING_BYTES)
        changelog = quix.register_store(app, frame, store_name)
        limit = min(limit, usable_bytes(client, changelog, Stop()))
        entry_bytes = min(ENTRY_BYTES, limit - FRAMING_BYTES)
        self.models = Models(settings, topics, self._store, entry_bytes, emits=emit is not None)
        self.partitions: set[int] | None = None  # None while the group is rebalancing
        self._snapshots = Schedule(settings.snapshot_every)
        self._chores_at = 0.0
        self.on_paused()
        self._context.sink_manager.register(self)
        quix.every_poll(frame, self._between_messages)
        watch_rebalances(app, topics[RECORDS], self)

    def _store(self, partition: int) -> StateStore:
        checkpoint = self._context.checkpoint
        return checkpoint.get_store_transaction(self._stream_id, partition, self._store_name)

    def accept(self, side: str, message: Message) -> None:
        key = message[2]
        id = (message[0], key if key and self._by_key else b"")
        if (arrivals := self._inbox.get(id)) is None:
            arrivals = self._inbox[id] = []
            self._to_load += id not in self.models.held
        arrivals.append((side, message))
        self._count += 1
        self._bytes += len(message[3] or b"")

    def add(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("a stage is a sink only to be flushed; messages go to `accept`")

    def on_paused(self) -> None:
        """Empty the inbox. Quix calls this when it gives up a transaction to read it again."""
        self._inbox: Inbox = {}
        self._count = self._bytes = self._to_load = 0

    def _between_messages(self) -> None:
        """Runs outside the user's error handler, which could swallow a failure and commit."""
        if (
            self.models.is_full(self._count, len(self._inbox))
            or self._bytes >= BATCH_BYTES
            or self._to_load >= BATCH_MODELS
        ):
            self._context.commit_checkpoint(force=True)
        if (now := time.monotonic()) < self._chores_at or self.partitions is None:
            return
        self._chores_at = now + CHORE_SECONDS
        if self._context.state_manager.recovery_required:
            return
        if self._snapshots.is_due(0):
            with self._snapshots.doing(0):
                self._finish_all()
            self._context.commit_checkpoint(force=True)
        elif not self._count:
            self.flush()

    def flush(self) -> None:
        output = self._learn()
        self.models.evict()
        self._publish(output)

    def _finish_all(self, *, leaving: bool = False) -> None:
        output = self._learn()
        if leaving:
            self.models.save(self.models.held)
        self.models.snapshot(self.models.held)
        self._publish(output)

    def _learn(self) -> Output:
        inbox = self._inbox
        self.on_paused()
        return self.models.process(inbox) if inbox else Output()

    def _publish(self, output: Output) -> None:
        """The broker's clock for a transaction starts here, after all the slow work."""
        to = self._to
        for topic, lines in ((to.predictions, output.predictions), (to.rejects, output.rejects)):
            if topic and len(lines):
                self._produce(topic.messages(lines))
        for name, snapshot in self.models.take_snapshots():
            assert to.snapshots is not None
            self._produce(to.snapshots.messages(name, snapshot))
        if self._emit:
            self._emit(output.predictions)

    def _produce(self, outgoing: Outgoing) -> None:
        produce: Any = self._context.producer.produce
        for key, value, headers in outgoing.rows():
            produce(outgoing.topic, value, key, headers, outgoing.partition)

    def assigned(self, partitions: set[int]) -> None:
        log.info("this worker has the partitions %s", sorted(partitions))
        self.partitions = partitions
        self.models.keep_only(partitions)

    def revoking(self) -> None:
        # Left to Quix, this flush would run in a thread that it abandons after a while.
        self._finish_all(leaving=True)
        self.partitions = None

    def lost(self) -> None:
        self.partitions = None
        self.models.keep_only(())
