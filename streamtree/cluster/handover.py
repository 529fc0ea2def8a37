"""Making a partition's move between workers safe, where Quix Streams 3.28 leaves it open."""

import logging
import time
from collections.abc import Callable
from typing import Protocol

from confluent_kafka import TopicPartition
from quixstreams import Application
from quixstreams.kafka import Consumer

from streamtree.cluster import quix
from streamtree.errors import Unavailable

REQUEST_SECONDS = 30
# The share of max.poll.interval.ms for which an earlier owner's transaction is waited for.
PATIENCE = 0.8

log = logging.getLogger(__name__)


class Listener(Protocol):
    def assigned(self, partitions: set[int]) -> None: ...

    def revoking(self) -> None:
        """Finish all work. The commit that follows is the last before the partitions go."""

    def lost(self) -> None: ...


def watch_rebalances(app: Application, topic: str, listener: Listener) -> None:
    """Tell `listener` which partitions of `topic` are ours."""

    def assign(inner: quix.Rebalance, consumer: Consumer, places: list[TopicPartition]) -> None:
        inner(consumer, places)
        listener.assigned({place.partition for place in places if place.topic == topic})

    def revoke(inner: quix.Rebalance, consumer: Consumer, places: list[TopicPartition]) -> None:
        if not quix.has_failed(app):
            listener.revoking()
        inner(consumer, places)

    def lose(inner: quix.Rebalance, consumer: Consumer, places: list[TopicPartition]) -> None:
        log.warning("the group has given this worker's partitions away; dropping the open batch")
        # Quix would keep it, and commit it after rejoining, over the new owner's work.
        quix.abandon_checkpoint(app)
        inner(consumer, places)
        listener.lost()

    for event, wrapper in (("assign", assign), ("revoke", revoke), ("lost", lose)):
        quix.wrap_rebalance(app, event, wrapper)


def await_transactions(app: Application, consumer: Consumer, places: list[TopicPartition]) -> None:
    """Wait until no transaction of an earlier owner is open on these partitions' changelogs.

    Quix recovers a changelog as far as its first open transaction. Were a dead worker's still
    open, it would miss whatever has been committed behind that one.
    """
    changelogs, config = quix.changelog_names(app), app.config
    deadline = time.monotonic() + PATIENCE * config.flush_timeout
    uncommitted = config.consumer_extra_config | {"isolation.level": "read_uncommitted"}
    with Consumer(
        config.broker_address, config.consumer_group, "latest", False, extra_config=uncommitted
    ) as everything:
        for place in (place for place in places if place.topic in changelogs):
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
