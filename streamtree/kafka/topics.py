"""The topics that a job writes: making them, and keeping messages within their limits."""

import logging
import time
from typing import Any

import polars as pl

from streamtree.base import jsonio
from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.base.output import Lines
from streamtree.base.records import Headers
from streamtree.base.stop import Stop, patiently
from streamtree.errors import Unavailable
from streamtree.kafka.client import REQUEST_SECONDS, Client, Outgoing, Refused, Topic

# Kafka's own default, assumed where the job may not read a topic's settings.
DEFAULT_LIMIT = 2**20
# A reject holds a whole record as JSON text or base64.
REJECT_CONFIGS = {"max.message.bytes": str(2 * MAX_RECORD_BYTES)}
# The most that some managed services allow.
MANAGED_LIMIT = 8 * 2**20
# Settings that decide what a topic keeps. Any other only makes it work better.
NEEDED_CONFIGS = ("cleanup.policy", "retention.")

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
        _create(client, topic, partitions, configs or {})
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


def _create(client: Client, topic: str, partitions: int, configs: dict[str, str]) -> None:
    """Ask for less each time that the cluster refuses, down to what the job cannot do without."""
    needed = {name: value for name, value in configs.items() if name.startswith(NEEDED_CONFIGS)}
    offers = [configs]
    if "max.message.bytes" in configs:
        offers.append(needed | {"max.message.bytes": str(MANAGED_LIMIT)})
    if needed != configs:
        offers.append(needed)
    for offer in offers:
        try:
            return client.create_topic(topic, partitions, offer)
        except Refused as error:
            if offer is offers[-1]:
                wanted = ", ".join(f"{name}={value}" for name, value in needed.items())
                advice = f"create it yourself{wanted and ', with '}{wanted}"
                raise Refused(f"cannot create the topic {topic} ({error}); {advice}") from error
            log.info("asking for %s with fewer settings, since %s", topic, error)


def usable_bytes(client: Client, topic: str, stop: Stop) -> int:
    """Return the most that a key and value may hold, with room for framing and compression."""

    def limit() -> int:
        try:
            return client.message_limit(topic)
        except Refused:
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
