"""The job's transactions, and the topic that records each of them.

Every transaction carries one entry for the journal, so the journal says exactly what has been
published. There are four kinds of entry:

- `batch`: what the job had read when it published. A restart replays these.
- `start`: where `--start` put a new job. A restart begins there, wherever the topic ends by then.
- `claim`: a process has taken the job over. The newest claim wins, and the others exit.
- `mark`: a process has reconnected. Once it reads its own mark back, it has seen every earlier
  transaction, and knows whether the one that failed was committed after all.
"""

import collections
import contextlib
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from streamtree.base import jsonio
from streamtree.base.stop import GRACE_SECONDS, Stop, give_up_after_grace, patiently
from streamtree.base.task import Task
from streamtree.errors import FormatError, StreamtreeError, Unavailable
from streamtree.kafka.client import (
    REQUEST_SECONDS,
    TRANSACTION_SECONDS,
    Client,
    Message,
    Offsets,
    Outgoing,
    Producer,
)
from streamtree.kafka.reader import POLL_MESSAGES, TopicReader
from streamtree.kafka.topics import ensure_topic

# In version 1 a batch's messages are in the order of their partitions, and since then of time.
VERSION = 2
# Seconds between looks for another process's claim.
WATCH_SECONDS = 0.5
_CONFIGS = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

Entry = dict[str, Any]

log = logging.getLogger(__name__)


class Fenced(StreamtreeError):
    """A newer process owns the job."""


class Journal:
    def __init__(
        self, client: Client, name: str, stop: Stop, *, batch_bytes: int, skip_lost: bool
    ) -> None:
        self.name = name
        self.topic = journal_topic(name)
        self.id = ensure_topic(client, self.topic, stop, partitions=1, configs=_CONFIGS).id
        self._reader = TopicReader(client, self.topic, stop, skip_lost=skip_lost)
        self._client = client
        self._stop = stop
        self._batch_bytes = batch_bytes
        self._producer: Producer | None = None
        self._claim = ""
        self._unread: collections.deque[Message] = collections.deque()
        self._last_seen = 0  # the number of the newest batch entry read back
        self._watch_at = 0.0
        # All batch entries below this offset are accounted for in the job's state.
        self._offset = self._reader.offsets()[0]

    def take_over(self) -> None:
        """Fence any other process of this name, and tell it so."""
        self._claim = patiently(lambda: self._reconnect("claim"), self._stop)

    def history(self, position: Any) -> Iterator[tuple[int, Entry]]:
        """Yield each batch and start from `position` to this process's claim, with its offset."""
        if position is not None and self._reader.is_same_topic(position):
            # Trimmed claims are no loss. A trimmed batch shows as a gap in the numbers.
            self._offset = max(self._offset, position["offsets"]["0"])
            self._reader.seek(self.position())
        for offset, entry in self._entries_until(self._claim):
            if entry["kind"] in ("batch", "start"):
                yield offset, entry

    def replayed(self, offset: int) -> None:
        self._offset = offset + 1

    def position(self) -> Any:
        return self._reader.position({0: self._offset})

    def commit(self, entry: Entry, messages: list[Outgoing], offsets: dict[str, Offsets]) -> None:
        """Publish all this exactly once, waiting out whatever goes wrong."""
        messages = [*messages, self._encode({"kind": "batch", **entry})]

        self._transact(messages, offsets, lambda: self._last_seen >= entry["batch"])

    def commit_start(self, entry: Entry, offsets: dict[str, Offsets]) -> None:
        self._transact([self._encode({"kind": "start", **entry})], offsets, lambda: False)

    def commit_offsets(self, offsets: dict[str, Offsets]) -> None:
        """Put back the group's offsets, which lag tools read and which may have expired."""
        self._transact([], offsets, lambda: False)

    def _transact(
        self, messages: list[Outgoing], offsets: dict[str, Offsets], is_done: Callable[[], bool]
    ) -> None:
        def attempt() -> None:
            if self._producer is None:
                self._catch_up()
            if not is_done():
                self._call(lambda producer: producer.transact(messages, offsets))

        patiently(attempt, self._stop)

    def watch(self) -> None:
        """Raise `Fenced` if another process has claimed the job. An idle one would not notice."""
        if time.monotonic() >= self._watch_at:
            self._read_news(wait=0)
            self._watch_at = time.monotonic() + WATCH_SECONDS

    def _read_news(self, wait: float) -> None:
        self._unread.extend(self._reader.take(POLL_MESSAGES, wait))
        while self._unread:
            message = self._unread.popleft()
            self._note(message[1], _decode(message, self.topic))

    def _note(self, offset: int, entry: Entry) -> None:
        if entry["kind"] == "claim":
            raise Fenced(f"fenced: another process has taken over the job {self.name}")
        if entry["kind"] == "batch":
            self._last_seen = entry["batch"]
        self.replayed(offset)

    def _catch_up(self) -> None:
        # Reconnecting would fence a rightful successor for a moment, so look for one first.
        self._read_news(wait=1)
        mark = self._reconnect("mark")
        for offset, entry in self._entries_until(mark):
            self._note(offset, entry)

    def _reconnect(self, kind: str) -> str:
        token = uuid.uuid4().hex
        self._producer = self._client.producer(self._batch_bytes)
        self._call(lambda producer: producer.fence())
        message = self._encode({"kind": kind, "token": token})
        self._call(lambda producer: producer.transact([message], {}))
        return token

    def _entries_until(self, token: str) -> Iterator[tuple[int, Entry]]:
        while True:
            while not self._unread:
                self._unread.extend(self._reader.take(POLL_MESSAGES, 0.1))
                if not self._unread:
                    give_up_after_grace(self._stop)
            message = self._unread.popleft()
            entry = _decode(message, self.topic)
            if entry.get("token") == token:
                return
            yield message[1], entry

    def _call(self, action: Callable[[Producer], None]) -> None:
        """Run an action on a thread that can be left behind: a commit may wait without limit."""
        producer = self._producer
        assert producer is not None
        thread = Task(action, producer, daemon=True)
        deadline = time.monotonic() + TRANSACTION_SECONDS
        overdue = time.monotonic() + REQUEST_SECONDS
        while thread.is_alive() and time.monotonic() < deadline:
            thread.join(0.1)
            if time.monotonic() >= overdue and not self._stop.waiting_for:
                self._stop.waiting_for = "Kafka"
                log.warning("waiting for Kafka: a transaction has had no answer yet")
            # Not `grace_ends`: a slow batch may have used that up, though the broker is healthy.
            if self._stop.requested:
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        if thread.is_alive() or thread.failure:
            self._producer = None
            producer.close()
            raise thread.failure or Unavailable("a transaction got no answer")

    def _encode(self, entry: Entry) -> Outgoing:
        return Outgoing(self.topic, [None], [jsonio.dumps({"version": VERSION, **entry})], 0)

    def close(self) -> None:
        self._reader.close()
        if self._producer is not None:
            self._producer.close()


def journal_topic(name: str) -> str:
    return f"{name}.journal"


def first_entry(client: Client, name: str, stop: Stop, *kinds: str) -> Entry | None:
    """Look, without disturbing a process that runs the job, at how it began."""
    topic = journal_topic(name)
    if not patiently(lambda: client.describe(topic), stop):
        return None
    with contextlib.closing(TopicReader(client, topic, stop, skip_lost=True)) as reader:
        entries = (_decode(each, topic) for each in reader.scan(reader.log_offsets(end=True)))
        return next((entry for entry in entries if entry["kind"] in kinds), None)


def _decode(message: Message, topic: str) -> Entry:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        entry = jsonio.loads(message[3] or b"")
        if 1 <= entry["version"] <= VERSION:
            return entry
    raise FormatError(
        f"offset {message[1]} of {topic} is not a journal entry that this release reads"
    )
