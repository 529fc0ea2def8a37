"""Making Quix merge a worker's records and labels as `run` does, wherever a poll ends."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from confluent_kafka import TopicPartition

from streamtree.cluster.status import Place

type Ranks = Callable[[str, list[Any]], list[int]]  # of some messages of a topic
type StableEnds = Callable[[list[Place]], dict[Place, int]]  # below any open transaction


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
    while more are known to follow, and Quix is told that it has not been read yet. What is behind
    an open transaction does not count as known: it may be long in coming.
    """

    def __init__(self, buffer: Any, ranks: Ranks, stable_ends: StableEnds) -> None:
        self._buffer, self._ranks, self._stable_ends = buffer, ranks, stable_ends
        self._held: dict[Place, Any] = {}
        self._read: dict[Place, int] = {}  # a consumer has no position until its first message
        self._untaken: dict[Place, deque[int]] = defaultdict(deque)  # offsets, in Quix's buffer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)

    def feed(
        self,
        messages: Iterable[Any],
        high_watermarks: dict[Place, int],
        positions: dict[Place, int],
    ) -> None:
        by_topic = defaultdict(list)
        for message in (*self._held.values(), *messages):
            by_topic[message.topic()].append(message)
        lanes = defaultdict(list)
        for topic, own in by_topic.items():
            for ranked in map(_Ranked, own, self._ranks(topic, own), strict=True):
                lanes[topic, ranked.partition()].append(ranked)
        ends = high_watermarks | self._stable_ends(self._stuck(positions, high_watermarks))
        self._held, positions = {}, dict(positions)
        for place, lane in lanes.items():
            last, end = lane[-1].offset(), ends.get(place)
            # After a rebalance Quix feeds positions alone, which say nothing of the end.
            if end is None or max(last + 1, positions.get(place, 0)) < end:
                self._held[place], positions[place] = lane.pop().message, last
            self._untaken[place].extend(ranked.offset() for ranked in lane)
        self._buffer.feed(chain.from_iterable(lanes.values()), ends, positions)

    def _stuck(self, positions: dict[Place, int], ends: dict[Place, int]) -> list[Place]:
        """Note the positions, and return the partitions that stand still short of their ends."""
        moved = {place: at for place, at in positions.items() if at > self._read.get(place, 0)}
        self._read |= moved
        return [at for at, end in ends.items() if at not in moved and self._read.get(at, 0) < end]

    def pop(self) -> Any:
        if ranked := self._buffer.pop():
            self._untaken[ranked.topic(), ranked.partition()].popleft()
        return ranked and ranked.message

    def first_offsets(self) -> dict[Place, int]:
        """Return the next offset of each partition that has messages read but not yet taken."""
        held = {place: message.offset() for place, message in self._held.items()}
        return held | {place: offsets[0] for place, offsets in self._untaken.items() if offsets}

    def clear(self, topic: str, partition: int) -> None:
        self._forget((topic, partition))
        self._buffer.clear(topic, partition)

    def revoke_partitions(self, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self._forget((each.topic, each.partition))
        self._buffer.revoke_partitions(partitions)

    def _forget(self, place: Place) -> None:
        for known in (self._held, self._read, self._untaken):
            known.pop(place, None)
