"""Reading all partitions of a topic from exact offsets, through outages, never skipping."""

import bisect
import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from streamtree.base.stop import Stop, give_up_after_grace, patiently
from streamtree.errors import StreamtreeError, Unavailable
from streamtree.kafka.client import (
    Client,
    Consumer,
    Message,
    OffsetGone,
    Offsets,
    Topic,
)
from streamtree.kafka.epochs import Epochs, EpochTrail, find_rewrites

# Seconds between looks for new partitions and leaders. The look also notices an outage.
REFRESH_SECONDS = 3
# Messages asked of the client at once. Its own buffers bound their bytes.
POLL_MESSAGES = 5_000
SCAN_MESSAGES = 100
# A batch stops growing at this size, and so do the messages held while another partition is read.
BATCH_BYTES = 32 * 2**20
# What Python needs to hold a message, beside its value.
MESSAGE_OVERHEAD_BYTES = 250

log = logging.getLogger(__name__)
_partition, _offset, _value = itemgetter(0), itemgetter(1), itemgetter(3)


def lost(what: str, skip: bool) -> None:
    """Refuse to go on without something that Kafka has deleted, unless the user said to."""
    if not skip:
        raise StreamtreeError(
            f"{what}. Add --skip-lost to go on with what is left, or start over under another "
            "--name and checkpoint folder"
        )
    log.warning("%s; going on with what is left", what)


def message_bytes(messages: list[Message]) -> int:
    return sum(map(len, filter(None, map(_value, messages))))


def _memory(messages: list[Message]) -> int:
    return message_bytes(messages) + MESSAGE_OVERHEAD_BYTES * len(messages)


class TopicReader:
    """Fetches messages, and holds each partition's in order until they are handed out."""

    def __init__(self, client: Client, topic: str, stop: Stop, *, skip_lost: bool) -> None:
        found = client.describe(topic)
        if found is None:
            raise StreamtreeError(f"the topic {topic} does not exist on {client.servers}")
        self.topic = topic
        self._client = client
        self._stop = stop
        self._skip_lost = skip_lost
        self._found = found
        self._consumer: Consumer | None = None
        self._held: dict[int, list[Message]] = {}  # fetched and not yet handed out
        self._held_memory: Counter[int] = Counter()
        self._crowded: set[int] = set()  # partitions that hold too much to be fetched from
        self._fetched = self.log_offsets(end=False)  # everything below is held or handed out
        self._trails: dict[int, EpochTrail] = defaultdict(EpochTrail)
        self._ends: Offsets = {}  # as last asked
        self._refresh_at = time.monotonic() + REFRESH_SECONDS
        self.unreachable = False

    def log_offsets(self, *, end: bool) -> Offsets:
        partitions = range(self._found.partitions)
        return patiently(
            lambda: self._client.log_offsets(self.topic, partitions, end=end), self._stop
        )

    def offsets_at(self, time_ms: int) -> Offsets:
        """Return each partition's first offset stamped then or later, or else its end."""
        # The ends come first, so that a message written between the two questions is not passed.
        ends = self.log_offsets(end=True)
        ask = partial(self._client.offsets_at, self.topic, list(ends), max(time_ms, 0))
        return {p: at if at >= 0 else ends[p] for p, at in patiently(ask, self._stop).items()}

    def fetched(self) -> Offsets:
        """Return the offsets below which every message is held or handed out."""
        return dict(self._fetched)

    def offsets(self) -> Offsets:
        """Return where each partition's next message will come from."""
        held = {partition: run[0][1] for partition, run in self._held.items() if run}
        return self._fetched | held

    def position(self, offsets: Offsets | None = None) -> dict[str, Any]:
        """Return the present offsets, or those given, as JSON data for `seek`."""
        offsets = dict(sorted((offsets or self.offsets()).items()))
        return {
            "topic": self.topic,
            "topic_id": self._found.id,
            "offsets": {str(p): offset for p, offset in offsets.items()},
            "epochs": {str(p): epoch for p, epoch in self._epochs(offsets).items()},
        }

    def _epochs(self, offsets: Offsets) -> Epochs:
        fetched = {p: at for p, at in offsets.items() if at <= self._fetched.get(p, -1)}
        epochs = {p: self._trails[p].at(at) for p, at in fetched.items()}
        return {p: epoch for p, epoch in epochs.items() if epoch is not None}

    def seek(self, position: dict[str, Any]) -> None:
        if self.is_same_topic(position):
            # A partition that the position lacks was added since, and is owed from its start.
            offsets = dict.fromkeys(range(self._found.partitions), 0) | offsets_of(position)
            epochs = _epochs_of(position)
        else:
            offsets, epochs = self.offsets(), {}
        for partition, offset in offsets.items():
            self._move(partition, offset, epochs.get(partition))

    def _move(self, partition: int, offset: int, epoch: int | None) -> None:
        self.close()
        self._held[partition], self._held_memory[partition] = [], 0
        self._fetched[partition] = offset
        self._trails[partition] = EpochTrail(offset, epoch)

    def ends_of(self, position: dict[str, Any]) -> Offsets:
        """Return how far the log still holds what an earlier reader had read by this position."""
        if not self.is_same_topic(position):
            return {}
        offsets = offsets_of(position)
        return offsets | self._cuts(offsets, _epochs_of(position), self.log_offsets(end=True))

    def _cuts(self, offsets: Offsets, epochs: Epochs, ends: Offsets) -> Offsets:
        """Return where each partition was cut, if that is below its offset."""
        cuts = {p: ends[p] for p, at in offsets.items() if at > ends.get(p, at)}
        cuts |= find_rewrites(self._client, self.topic, offsets, epochs, self._stop)
        for partition, cut in sorted(cuts.items()):
            gone = f"offsets {cut} to {offsets[partition] - 1}, which the job had read"
            what = f"partition {partition} of {self.topic} was truncated, and has lost {gone}"
            lost(what, self._skip_lost)
        return cuts

    def is_same_topic(self, position: dict[str, Any]) -> bool:
        if position["topic_id"] != self._found.id:
            lost(f"the topic {self.topic} was deleted and made again", self._skip_lost)
        return position["topic_id"] == self._found.id

    def lag(self) -> int | None:
        """Return how many offsets are still to come, or None if Kafka has not said."""
        heard = {p: self._consumer.end(p) if self._consumer else None for p in self._fetched}
        ends = self._ends | {
            p: max(end, self._ends.get(p, 0)) for p, end in heard.items() if end is not None
        }
        behind = [max(ends[p] - at, 0) for p, at in self.offsets().items() if p in ends]
        return sum(behind) if behind and not (self.unreachable or self._stop.waiting_for) else None

    def take(self, limit: int, wait: float, ends: Offsets | None = None) -> list[Message]:
        """Return up to `limit` messages, all below `ends`, waiting only for the first."""
        self._refresh()
        done = (p for p, at in self._fetched.items() if ends is not None and at >= ends.get(p, 0))
        self._pause(set(done))
        ready = [
            message
            for partition, run in self._held.items()
            for message in (run if ends is None else run[: self._held_below(partition, ends)])
        ]
        count, size = len(ready), message_bytes(ready)
        while count < limit and size < BATCH_BYTES:
            fetched = self._fetch(min(limit - count, POLL_MESSAGES), 0 if count else wait)
            if not fetched:
                break
            count, size = count + len(fetched), size + message_bytes(fetched)
        messages: list[Message] = []
        for partition in sorted(self._held):
            room = limit - len(messages)
            if ends is not None:
                room = min(room, self._held_below(partition, ends))
            messages += self.hand_out(partition, room)
        return messages

    def fill(
        self, ends: Offsets | None, rows: int, wait: float, *, least: int = 1
    ) -> dict[int, list[Message]]:
        """Fetch about `rows` messages, and return all that each partition holds, to be looked at.

        It waits while a partition that is short of its end holds fewer than `least` or, without
        `ends`, while none holds anything. Messages past `ends` may be among those held.
        """
        self._refresh()
        deadline = time.monotonic() + wait
        while True:
            count = sum(map(len, self._held.values()))
            starved = self.starved(ends, least) if ends is not None else set()
            waits = bool(starved) if ends is not None else not count
            if not waits and (count >= rows or self._held_memory.total() >= BATCH_BYTES):
                return self._held
            self._pause(self._crowded_partitions() - self.starved(ends or {}))
            patience = max(deadline - time.monotonic(), 0) if waits else 0
            if not self._fetch(POLL_MESSAGES, patience) and not patience:
                return self._held

    def starved(self, ends: Offsets, least: int = 2) -> set[int]:
        """Return the partitions that are short of their ends, and hold fewer than `least`."""
        short = (p for p, at in self._fetched.items() if at < ends.get(p, 0))
        return {p for p in short if len(self.held(p)) < least}

    def held(self, partition: int) -> list[Message]:
        """Return the reader's own list, which is replaced if its messages are dropped."""
        return self._held.setdefault(partition, [])

    @property
    def is_full(self) -> bool:
        return self._held_memory.total() > 2 * BATCH_BYTES

    def _crowded_partitions(self) -> set[int]:
        """A client drops what it has fetched for a paused partition, so pause late and for long."""
        share = BATCH_BYTES // len(self._fetched)
        too_many = self._held_memory.total() > 4 * BATCH_BYTES
        candidates = self._held_memory if too_many else self._crowded
        self._crowded = {p for p in candidates if self._held_memory[p] > share}
        return self._crowded

    def scan(self, ends: Offsets) -> Iterator[Message]:
        """Yield the messages below `ends`, a few at a time, for a look that may stop early."""
        while any(at < ends.get(partition, 0) for partition, at in self.offsets().items()):
            give_up_after_grace(self._stop)
            yield from self.take(SCAN_MESSAGES, 0.1, ends)
        self._pause(set())

    def fetch_until(self, ends: Offsets) -> None:
        """Hold everything that is left below `ends`, however long it takes to come."""
        while behind := {p for p, end in ends.items() if self._fetched.get(p, 0) < end}:
            give_up_after_grace(self._stop)
            self._refresh()
            crowded = self._held_memory.total() > BATCH_BYTES
            self._pause(self._fetched.keys() - behind if crowded else set())
            if not self._fetch(POLL_MESSAGES, 0.5):
                ends = self._within_log(ends)

    def _within_log(self, ends: Offsets) -> Offsets:
        log_ends = self.log_offsets(end=True)
        if any(end > log_ends.get(partition, end) for partition, end in ends.items()):
            lost(f"the topic {self.topic} has lost its newest messages", self._skip_lost)
        return {
            partition: min(end, log_ends.get(partition, end)) for partition, end in ends.items()
        }

    def _held_below(self, partition: int, ends: Offsets) -> int:
        held = self._held.get(partition, [])
        return bisect.bisect_left(held, ends.get(partition, 0), key=_offset)

    def hand_out(self, partition: int, count: int) -> list[Message]:
        """Return the first messages that a partition holds, and move past them."""
        held = self._held.get(partition, [])
        run = held[:count]
        del held[:count]
        self._held_memory[partition] -= _memory(run)
        return run

    def _pause(self, partitions: set[int]) -> None:
        if self._consumer is not None:
            self._consumer.pause_only(partitions)

    def _fetch(self, limit: int, wait: float) -> list[Message]:
        try:
            if self._consumer is None:
                self._consumer = self._client.consumer(self.topic, self._fetched)
            messages = self._consumer.poll(limit, wait)
            positions = {p: max(at, self._consumer.position(p)) for p, at in self._fetched.items()}
        except OffsetGone:
            self.close()
            self.check_offsets()
            return []
        except Unavailable as error:
            # The consumer may have moved past messages that it never returned. Start it afresh.
            self.close()
            self._note_outage(error)
            time.sleep(wait)
            return []
        runs = [list(group) for _, group in itertools.groupby(messages, _partition)]
        if self._is_rewritten([run[0] for run in runs]):
            self.check_offsets()
            return []
        for run in runs:
            partition = run[0][0]
            self._trails[partition].follow(run)
            self._held.setdefault(partition, []).extend(run)
            self._held_memory[partition] += _memory(run)
            positions[partition] = max(positions[partition], run[-1][1] + 1)
        self._fetched = positions
        return messages

    def _is_rewritten(self, firsts: list[Message]) -> bool:
        """Only a new leader can have rewritten a log, so look only when one's messages begin."""
        suspects = {m[0]: self._fetched[m[0]] for m in firsts if self._trails[m[0]].changes_with(m)}
        epochs = self._epochs(suspects)
        return bool(find_rewrites(self._client, self.topic, suspects, epochs, self._stop))

    def check_offsets(self) -> None:
        """Make sure that each partition's log still holds the place where reading goes on."""
        starts, ends = self.log_offsets(end=False), self.log_offsets(end=True)
        offsets = self.offsets()
        epochs = self._epochs(offsets)
        for partition, at in sorted(offsets.items()):
            if at < starts[partition]:
                gone = f"offsets {at} to {starts[partition] - 1} of partition {partition}"
                what = f"retention has deleted {gone} of {self.topic}, which the job needs"
                lost(what, self._skip_lost)
        cuts = self._cuts(offsets, epochs, ends)
        # What is held may be gone from the log too, so it is fetched anew.
        for partition, at in (offsets | cuts).items():
            epoch = epochs.get(partition) if at >= starts[partition] else None
            self._move(partition, max(at, starts[partition]), epoch)
        self._ends = ends

    def _refresh(self) -> None:
        if time.monotonic() < self._refresh_at:
            return
        try:
            self._adopt(self._client.describe(self.topic))
            self._ends = self._client.log_offsets(self.topic, self._fetched, end=True)
            if self.unreachable:
                log.info("Kafka answers again")
                self.unreachable, self._stop.waiting_for = False, None
        except Unavailable as error:
            self._note_outage(error)
        self._refresh_at = time.monotonic() + REFRESH_SECONDS

    def _adopt(self, found: Topic | None) -> None:
        if found is None:
            # A broker that has just started may not know its topics yet.
            raise Unavailable(f"the topic {self.topic} is missing")
        if found.id != self._found.id:
            raise StreamtreeError(f"the topic {self.topic} was deleted and made again")
        if found.partitions > self._found.partitions:
            log.info("%s now has %d partitions", self.topic, found.partitions)
            self._fetched = dict.fromkeys(range(found.partitions), 0) | self._fetched
        # A consumer may wait long for a leader that has gone. A new one asks who leads now.
        if found.partitions >= self._found.partitions and found != self._found:
            self._found = found
            self.close()

    def _note_outage(self, error: Unavailable) -> None:
        if not self.unreachable:
            log.warning("waiting for Kafka: %s", error)
        self.unreachable, self._stop.waiting_for = True, "Kafka"

    def close(self) -> None:
        """Drop the consumer. The next fetch makes one, at the same offsets."""
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None


def offsets_of(position: dict[str, Any]) -> Offsets:
    return {int(partition): offset for partition, offset in position["offsets"].items()}


def _epochs_of(position: dict[str, Any]) -> Epochs:
    return {int(partition): epoch for partition, epoch in position.get("epochs", {}).items()}
