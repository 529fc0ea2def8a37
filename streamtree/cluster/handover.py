"""Making a partition's move between workers safe, where Quix Streams 3.28 leaves it open.

This is the one place that reaches into an `Application`'s private callbacks.
"""

import logging
import time
from collections.abc import Callable
from typing import Protocol

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from quixstreams import Application
from quixstreams.kafka import Consumer

from streamtree.kafka.client import Unavailable

REQUEST_SECONDS = 30
# The share of max.poll.interval.ms for which an earlier owner's transaction is waited for.
PATIENCE = 0.8

log = logging.getLogger(__name__)


class Listener(Protocol):
    def assigned(self, partitions: set[int]) -> None: ...

    def revoking(self) -> None:
        """Finish all work. The commit that follows is the last before the partitions go."""


def watch_rebalances(app: Application, topic: str, listener: Listener) -> None:
    """Tell `listener` which partitions of `topic` are ours, and close Quix's two gaps."""
    on_assign, on_revoke, on_lost = app._on_assign, app._on_revoke, app._on_lost

    def assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        _await_transactions(app, consumer, partitions)
        if app.config.auto_offset_reset == "error":
            _start_unread_at_beginning(consumer, partitions)
        on_assign(consumer, partitions)
        listener.assigned({place.partition for place in partitions if place.topic == topic})

    def revoke(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not app._failed:
            listener.revoking()
        on_revoke(consumer, partitions)

    def lose(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        _abandon_checkpoint(app)
        on_lost(consumer, partitions)
        listener.assigned(set())

    vars(app).update(_on_assign=assign, _on_revoke=revoke, _on_lost=lose)


def _abandon_checkpoint(app: Application) -> None:
    """Quix would keep it, and commit it after rejoining, over the new owner's work."""
    log.warning("the group has given this worker's partitions away; dropping the open batch")
    context = app._processing_context
    for sink in context.sink_manager.sinks:
        sink.on_paused()
    context.checkpoint.close()
    context.init_checkpoint()


def _await_transactions(
    app: Application, consumer: Consumer, partitions: list[TopicPartition]
) -> None:
    """Wait until no transaction of an earlier owner is open on these partitions' changelogs.

    Quix recovers a changelog as far as its first open transaction. Were a dead worker's still
    open, it would miss whatever has been committed behind that one.
    """
    changelogs = {topic.name for topic in app._topic_manager.changelog_topics_list}
    config = app.config
    deadline = time.monotonic() + PATIENCE * config.flush_timeout
    uncommitted = config.consumer_extra_config | {"isolation.level": "read_uncommitted"}
    with Consumer(
        config.broker_address, config.consumer_group, "latest", False, extra_config=uncommitted
    ) as everything:
        for place in (place for place in partitions if place.topic in changelogs):
            end = everything.get_watermark_offsets(place, REQUEST_SECONDS)[1]
            _await_end(consumer.get_watermark_offsets, place, end, deadline)


def _await_end(
    watermarks: Callable[..., tuple[int, int]], place: TopicPartition, end: int, deadline: float
) -> None:
    tell_at = time.monotonic() + 1
    while watermarks(place, REQUEST_SECONDS)[1] < end:
        if time.monotonic() > deadline:
            raise Unavailable(f"a transaction stays open on {place.topic}[{place.partition}]")
        if time.monotonic() > tell_at:
            tell_at = deadline
            log.info("waiting for the last owner's transaction on partition %d", place.partition)
        time.sleep(0.1)


def _start_unread_at_beginning(consumer: Consumer, partitions: list[TopicPartition]) -> None:
    """With this, the reset policy "error" means only that unread messages were deleted."""
    committed = consumer.committed(partitions, REQUEST_SECONDS) if partitions else []
    unread = {(at.topic, at.partition) for at in committed if at.offset < 0 and not at.error}
    for place in partitions:
        if (place.topic, place.partition) in unread:
            place.offset = OFFSET_BEGINNING
