"""The topics that a job writes: making them, and keeping messages within their limits."""

import logging
import time
from typing import Any

import polars as pl

from streamtree.base import jsonio
from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.base.output import Lines
from streamtree.base.records import Headers
from streamtree.base.stop import Stop
from streamtree.errors import StreamtreeError
from streamtree.kafka.client import REQUEST_SECONDS, Client, Outgoing, Topic, Unavailable, patiently

# Kafka's own default, assumed where the job may not read a topic's settings.
DEFAULT_LIMIT = 2**20
# A reject holds a whole record as JSON text or base64.
REJECT_CONFIGS = {"max.message.bytes": str(2 * MAX_RECORD_BYTES)}

log = logging.getLogger(__name__)


def ensure_topic(
    client: Client,
    topic: str,
    stop: Stop,
    *,
    partitions: int = -1,
    configs: dict[str, str] | None = None,
) -> Topic:
    """Create a topic unless it exists, and wait until it can be used."""

    def attempt() -> Topic:
        if found := client.describe(topic):
            return found
        client.create_topic(topic, partitions, configs or {})
        log.info("created the topic %s", topic)
        deadline = time.monotonic() + REQUEST_SECONDS
        while time.monotonic() < deadline:
            try:
                if found := client.describe(topic):
                    client.log_offsets(topic, range(found.partitions), end=True)
                    return found
            except Unavailable:
                pass  # its partitions have no leader yet
            time.sleep(0.02)
        raise Unavailable(f"the topic {topic} is not ready")

    return patiently(attempt, stop)


def usable_bytes(client: Client, topic: str, stop: Stop) -> int:
    """Return the most that a key and value may hold, with room for framing and compression."""

    def limit() -> int:
        try:
            return client.message_limit(topic)
        except Unavailable:
            raise
        except StreamtreeError:
            return DEFAULT_LIMIT

    return min(patiently(limit, stop), 2 * MAX_RECORD_BYTES) * 63 // 64 - 256


class LineTopic:
    """A topic of predictions or rejects."""

    def __init__(
        self, client: Client, topic: str, stop: Stop, configs: dict[str, str] | None = None
    ) -> None:
        ensure_topic(client, topic, stop, configs=configs)
        self.topic = topic
        self.limit = usable_bytes(client, topic, stop)

    def messages(self, lines: Lines) -> Outgoing:
        values = lines.text.cast(pl.Binary)
        headers = None if lines.headers is None else list(lines.headers)
        outgoing = Outgoing(self.topic, lines.keys.to_list(), values.to_list(), headers=headers)
        sizes = values.bin.size() + lines.keys.bin.size().fill_null(0)
        if headers and any(headers):
            sizes += pl.Series(map(_header_bytes, headers))
        for row in (sizes > self.limit).arg_true():
            self._fit(outgoing, row)
        return outgoing

    def _fit(self, outgoing: Outgoing, row: int) -> None:
        log.warning("a message for %s is past the topic's size limit, and was cut", self.topic)
        if len(outgoing.keys[row] or b"") > self.limit // 2:
            outgoing.keys[row] = None
        room = self.limit - len(outgoing.keys[row] or b"")
        if outgoing.headers:
            if _header_bytes(outgoing.headers[row]) > room // 2:
                outgoing.headers[row] = None
            room -= _header_bytes(outgoing.headers[row])
        outgoing.values[row] = _cut(outgoing.values[row], room)


def _header_bytes(headers: Headers) -> int:
    """Each name and value comes with its length, in up to four bytes."""
    return sum(len(name.encode()) + len(value or b"") + 8 for name, value in headers or ())


def _cut(line: bytes, room: int) -> bytes:
    """Leave out the longest members, and list them. A refused message would stop the job."""
    members: dict[str, Any] = jsonio.loads(line)
    for name in sorted(members, key=lambda name: -len(jsonio.dumps(members[name]))):
        if len(line) <= room:
            break
        del members[name]
        members.setdefault("left_out", []).append(name)
        line = jsonio.dumps(members)
    return line
