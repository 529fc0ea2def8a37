"""The little that streamtree needs from a Kafka client. Two libraries can provide it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from streamtree.base.records import Headers
from streamtree.errors import StreamtreeError

# Seconds after which a question to the cluster counts as unanswered.
REQUEST_SECONDS = 6
# Seconds that a transaction may take. It is also the broker's timeout for one left open.
TRANSACTION_SECONDS = 60
# Clients would refuse messages past 1 MB; each topic's own limit is what we keep to.
MAX_MESSAGE_BYTES = 64 * 2**20
# The protocol's errors that trying again cannot mend.
FINAL_ERRORS = {
    10: "MESSAGE_TOO_LARGE",
    17: "INVALID_TOPIC_EXCEPTION",
    18: "RECORD_LIST_TOO_LARGE",
    21: "INVALID_REQUIRED_ACKS",
    24: "INVALID_GROUP_ID",
    26: "INVALID_SESSION_TIMEOUT",
    29: "TOPIC_AUTHORIZATION_FAILED",
    30: "GROUP_AUTHORIZATION_FAILED",
    31: "CLUSTER_AUTHORIZATION_FAILED",
    32: "INVALID_TIMESTAMP",
    33: "UNSUPPORTED_SASL_MECHANISM",
    35: "UNSUPPORTED_VERSION",
    37: "INVALID_PARTITIONS",
    38: "INVALID_REPLICATION_FACTOR",
    39: "INVALID_REPLICA_ASSIGNMENT",
    40: "INVALID_CONFIG",
    42: "INVALID_REQUEST",
    43: "UNSUPPORTED_FOR_MESSAGE_FORMAT",
    44: "POLICY_VIOLATION",
    50: "INVALID_TRANSACTION_TIMEOUT",
    53: "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
    58: "SASL_AUTHENTICATION_FAILED",
    76: "UNSUPPORTED_COMPRESSION_TYPE",
    87: "INVALID_RECORD",
}

# Plain tuples, since there is one for every record: partition, offset, key, value, timestamp in
# milliseconds or -1, headers, and the epoch of the leader that took the message, if that is known.
Message = tuple[int, int, bytes | None, bytes | None, int, Headers, int | None]
Offsets = dict[int, int]  # by partition: the next offset to read


class Refused(StreamtreeError):
    """The cluster will not do what was asked, however often it is asked."""


class OffsetGone(StreamtreeError):
    """A consumer's position is outside its partition's log."""


class Topic(NamedTuple):
    id: str  # changes when a topic is deleted and made again
    leaders: tuple[int, ...]  # each partition's broker, or -1

    @property
    def partitions(self) -> int:
        return len(self.leaders)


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
    """Each method raises `Unavailable` if trying again may help, else `Refused`."""

    servers: str  # as the user gave them
    bootstrap: str  # those, and the brokers that they told of

    def cluster_id(self) -> str: ...

    def topic_names(self) -> list[str]: ...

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


def with_brokers(servers: str, brokers: Iterable[tuple[str, int]]) -> str:
    """Connections are made anew after a failure, and the broker that the user named may be dead."""
    found = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in brokers)
    return ",".join(dict.fromkeys((*servers.split(","), *found)))


def unreachable(servers: str, cause: object) -> StreamtreeError:
    return StreamtreeError(
        f"cannot reach Kafka at {servers} ({cause}); check the address, security.protocol and login"
    )
