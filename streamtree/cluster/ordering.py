"""Making Quix merge a worker's records and labels as `run` does, wherever a poll ends."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from confluent_kafka import TopicPartition

from streamtree.cluster.status import Place

type Ranks = Callable[[str, list[Any]], list[int]]  # of some messages of a topic


class _Ranked:
    """A message as Quix's buffer sees it, with a rank in place of its timestamp."""

    __slots__ = ("_stamp", "message", "offset", "partition", "topic")

    def __init__(self, message: Any, rank: int) -> None:
        self.message, self._stamp = message, (0, rank)
        self.offset, self.partition, self.topic = message.offset, message.partition, message.topic

    def timestamp(self) -> tuple[int, int]:
        return self._stamp


class RankedBuffer:
    """Stands in front of Quix's buffer.

    Only the next message shows that a date is wrong. So a partition's last message is held back
    while more are known to follow, and Quix is told that it has not been read yet.
    """

    def __init__(self, buffer: Any, ranks: Ranks) -> None:
        self._buffer, self._ranks = buffer, ranks
        self.held: dict[Place, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)

    def feed(
        self,
        messages: Iterable[Any],
        high_watermarks: dict[Place, int],
        positions: dict[Place, int],
    ) -> None:
        by_topic = defaultdict(list)
        for message in (*self.held.values(), *messages):
            by_topic[message.topic()].append(message)
        lanes = defaultdict(list)
        for topic, own in by_topic.items():
            for ranked in map(_Ranked, own, self._ranks(topic, own), strict=True):
                lanes[topic, ranked.partition()].append(ranked)
        self.held, positions = {}, dict(positions)
        for place, lane in lanes.items():
            last, end = lane[-1].offset(), high_watermarks.get(place)
            # After a rebalance Quix feeds positions alone, which say nothing of the end.
            if end is None or max(last + 1, positions.get(place, 0)) < end:
                self.held[place], positions[place] = lane.pop().message, last
        self._buffer.feed(chain.from_iterable(lanes.values()), high_watermarks, positions)

    def pop(self) -> Any:
        ranked = self._buffer.pop()
        return ranked and ranked.message

    def clear(self, topic: str, partition: int) -> None:
        self.held.pop((topic, partition), None)
        self._buffer.clear(topic, partition)

    def revoke_partitions(self, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self.held.pop((each.topic, each.partition), None)
        self._buffer.revoke_partitions(partitions)
