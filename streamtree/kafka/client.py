"""The little that streamtree needs from a Kafka client. Two libraries can provide it."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from streamtree.base.records import Headers
from streamtree.base.stop import Stop
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.kafka.options import client_options

# Seconds after which a question to the cluster counts as unanswered.
REQUEST_SECONDS = 6
# Seconds that a transaction may take. It is also the broker's timeout for one left open.
TRANSACTION_SECONDS = 60
# Clients would refuse messages past 1 MB; each topic's own limit is what we keep to.
MAX_MESSAGE_BYTES = 64 * 2**20
LONGEST_PAUSE_SECONDS = 5

# Plain tuples, since there is one for every record: partition, offset, key, value, timestamp in
# milliseconds or -1, headers, and the epoch of the leader that took the message, if that is known.
Message = tuple[int, int, bytes | None, bytes | None, int, Headers, int | None]
Offsets = dict[int, int]  # by partition: the next offset to read

log = logging.getLogger(__name__)


class Unavailable(StreamtreeError):
    """The cluster did not do what was asked, and may do it later."""


class OffsetGone(StreamtreeError):
    """A consumer's position is outside its partition's log."""


class Topic(NamedTuple):
    id: str  # changes when a topic is deleted and made again
    partitions: int


class Outgoing(NamedTuple):
    """Messages for one topic."""

    topic: str
    keys: list[Any]
    values: list[Any]
    partition: int | None = None  # None: by key
    headers: list[Headers] | None = None

    def rows(self) -> Iterator[tuple[Any, Any, Headers]]:
        """Yield each message's key, value and headers."""
        return zip(self.keys, self.values, self.headers or [None] * len(self.keys), strict=True)


class Consumer(Protocol):
    """Reads committed messages of one topic, from fixed offsets, outside any group."""

    def poll(self, limit: int, wait: float) -> list[Message]:
        """Return what has arrived, waiting only if that is nothing."""

    def position(self, partition: int) -> int:
        """Return the offset below which everything was returned; it passes transaction markers."""

    def end(self, partition: int) -> int | None:
        """Return the partition's end as last heard, without asking."""

    def pause_only(self, partitions: set[int]) -> None: ...

    def close(self) -> None: ...


class Producer(Protocol):
    """After any error it must be closed and replaced."""

    def fence(self) -> None:
        """Shut out earlier producers of this name, and settle their open transaction."""

    def transact(self, messages: list[Outgoing], offsets: dict[str, Offsets]) -> None:
        """Publish messages and commit the group's offsets, all or nothing."""

    def close(self) -> None: ...


class Client(Protocol):
    """Each method raises `Unavailable` if trying again may help, else `StreamtreeError`."""

    servers: str

    def cluster_id(self) -> str: ...

    def describe(self, topic: str) -> Topic | None: ...

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        """Create it, unless it exists. -1 partitions means the broker's default."""

    def message_limit(self, topic: str) -> int: ...

    def log_offsets(self, topic: str, partitions: Iterable[int], *, end: bool) -> Offsets:
        """Return where each partition starts, or where its committed messages end."""

    def offsets_at(self, topic: str, partitions: Iterable[int], time_ms: int) -> Offsets:
        """Return each partition's first offset stamped then or later; -1 where there is none."""

    def committed(self, topic: str) -> Offsets:
        """Return the offsets of the job's group."""

    def consumer(self, topic: str, offsets: Offsets) -> Consumer: ...

    def producer(self, batch_bytes: int) -> Producer: ...

    def close(self) -> None: ...


def connect(
    servers: str,
    *,
    library: str = "kafka-python",
    options: Mapping[str, Any] | None = None,
    name: str = "streamtree",
) -> Client:
    """Reach a cluster, or say within seconds why not. `name` is the group and transactional id."""
    settings = client_options(options or {})
    if library == "kafka-python":
        from streamtree.kafka.python_client import PythonClient

        return PythonClient(servers, settings, name)
    try:
        from streamtree.kafka.confluent_client import ConfluentClient
    except ModuleNotFoundError:
        raise SettingsError(f"{library} is not installed; add the extra 'confluent'") from None
    return ConfluentClient(servers, settings, name)


def unreachable(servers: str, cause: object) -> StreamtreeError:
    return StreamtreeError(
        f"cannot reach Kafka at {servers} ({cause}); check the address, security.protocol and login"
    )


def patiently[T](attempt: Callable[[], T], stop: Stop, *, quiet_seconds: float = 0) -> T:
    """Repeat an attempt until the cluster is there for it, however long that takes."""
    pause, quiet_until = 0.1, time.monotonic() + quiet_seconds
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if time.monotonic() >= quiet_until:
                log.warning("waiting for Kafka: %s", error)
        resume = time.monotonic() + pause
        while time.monotonic() < resume:
            give_up_if(stop)
            time.sleep(0.05)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def give_up_if(stop: Stop) -> None:
    if stop.requested:
        raise StreamtreeError("stopped while waiting for Kafka; a restart loses nothing")
