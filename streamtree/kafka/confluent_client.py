"""The adapter for confluent-kafka."""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

import confluent_kafka as confluent
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from streamtree.errors import SettingsError, StreamtreeError, Unavailable
from streamtree.kafka.client import (
    FINAL_ERRORS,
    MAX_MESSAGE_BYTES,
    REQUEST_SECONDS,
    TRANSACTION_SECONDS,
    Message,
    OffsetGone,
    Offsets,
    Outgoing,
    Refused,
    Topic,
    unreachable,
    with_brokers,
)

_FINAL = {
    *FINAL_ERRORS,
    KafkaError._AUTHENTICATION,
    KafkaError._BAD_COMPRESSION,
    KafkaError._UNSUPPORTED_FEATURE,
}
# The Java client's rule, so that a key lands where other producers put it. Keyless messages spread.
PARTITIONER = "murmur2_random"
# Its errors reach us as exceptions. Left alone, it would print each of its retries.
_library_log = logging.getLogger("confluent_kafka")
_library_log.addHandler(logging.NullHandler())


def translate(error: Any) -> StreamtreeError:
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
        return OffsetGone(error.str())
    if error.code() == KafkaError._INVALID_ARG:
        return SettingsError(f"a Kafka setting is wrong: {error.str()}")
    if error.code() in _FINAL:
        return Refused(f"Kafka refused: {error.name()}: {error.str()}")
    return Unavailable(error.str())


@contextlib.contextmanager
def _translated(*, ignoring: int | None = None) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if error.args[0].code() != ignoring:
            raise translate(error.args[0]) from error


class ConfluentClient:
    def __init__(self, servers: str, options: dict[str, str], name: str) -> None:
        self.servers = self.bootstrap = servers
        self._name = name
        self._options = options
        self._last_error: Any = None
        self._admin = self._make(AdminClient, {"error_cb": self._note_error})
        self._await_cluster()

    def _make(self, kind: Any, defaults: dict[str, Any]) -> Any:
        config = {
            "bootstrap.servers": self.bootstrap,
            "client.id": self._name,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2000,
            "socket.nagle.disable": True,
            "logger": _library_log,
            **defaults,
            **self._options,
        }
        with _translated():
            return kind(config)

    def _note_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _await_cluster(self) -> None:
        answer = self._admin.describe_cluster(request_timeout=REQUEST_SECONDS)
        while not answer.done():
            self._admin.poll(0.01)
            if self._last_error is not None and self._last_error.code() in _FINAL:
                raise translate(self._last_error)
        if answer.exception():
            cause = "no answer" if self._last_error is None else self._last_error.str()
            raise unreachable(self.servers, cause)
        cluster = answer.result()
        self._cluster_id: str = cluster.cluster_id or ""
        self.bootstrap = with_brokers(self.servers, ((at.host, at.port) for at in cluster.nodes))

    def cluster_id(self) -> str:
        return self._cluster_id

    @contextlib.contextmanager
    def _asking(self, *, ignoring: int | None = None) -> Iterator[None]:
        try:
            with _translated(ignoring=ignoring):
                yield
        except Unavailable:
            # It would go on waiting for a controller or leader that has died, for minutes.
            self._admin = self._make(AdminClient, {})
            raise

    def _answers(self, question: Any, subject: Any, **options: Any) -> dict[Any, Any]:
        # Serves the queue of logs and errors, which would grow for as long as the job runs.
        self._admin.poll(0)
        futures = question(subject, request_timeout=REQUEST_SECONDS, **options)
        return {key: future.result() for key, future in futures.items()}

    def topic_names(self) -> list[str]:
        with self._asking():
            return list(self._admin.list_topics(timeout=REQUEST_SECONDS).topics)

    def describe(self, topic: str) -> Topic | None:
        with self._asking(ignoring=KafkaError.UNKNOWN_TOPIC_OR_PART):
            asked = confluent.TopicCollection([topic])
            found = self._answers(self._admin.describe_topics, asked)[topic]
            halves = (
                found.topic_id.get_most_significant_bits(),
                found.topic_id.get_least_significant_bits(),
            )
            leaders = {part.id: part.leader.id if part.leader else -1 for part in found.partitions}
            topic_id = "".join(f"{half % 2**64:016x}" for half in halves)
            return Topic(topic_id, tuple(leaders[number] for number in sorted(leaders)))
        return None

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        with self._asking(ignoring=KafkaError.TOPIC_ALREADY_EXISTS):
            self._answers(self._admin.create_topics, [NewTopic(topic, partitions, config=configs)])

    def message_limit(self, topic: str) -> int:
        resource = ConfigResource("topic", topic)
        with self._asking():
            found = self._answers(self._admin.describe_configs, [resource])
        return int(found[resource]["max.message.bytes"].value)

    def log_offsets(self, topic: str, partitions: Iterable[int], *, end: bool) -> Offsets:
        which = OffsetSpec.latest() if end else OffsetSpec.earliest()
        return self._list_offsets(topic, partitions, which)

    def offsets_at(self, topic: str, partitions: Iterable[int], time_ms: int) -> Offsets:
        return self._list_offsets(topic, partitions, OffsetSpec.for_timestamp(time_ms))

    def _list_offsets(self, topic: str, partitions: Iterable[int], which: Any) -> Offsets:
        asked = {TopicPartition(topic, partition): which for partition in partitions}
        committed = confluent.IsolationLevel.READ_COMMITTED
        with self._asking():
            found = self._answers(self._admin.list_offsets, asked, isolation_level=committed)
            # This is all that librdkafka says when a leader has not answered in time.
            if any(answer.offset == confluent.OFFSET_INVALID for answer in found.values()):
                raise Unavailable(f"no answer about the offsets of {topic}")
        return {place.partition: answer.offset for place, answer in found.items()}

    def committed(self, topic: str) -> Offsets:
        # Not the admin client: it crashes the process if the group's coordinator has moved or is
        # new. https://github.com/confluentinc/librdkafka/issues/5040
        found = self.describe(topic)
        asked = [
            TopicPartition(topic, number) for number in range(found.partitions if found else 0)
        ]
        member = self._make(
            confluent.Consumer, {"group.id": self._name, "enable.auto.commit": False}
        )
        with _translated(), contextlib.closing(member):
            places = member.committed(asked, REQUEST_SECONDS) if asked else []
        if errors := [place.error for place in places if place.error]:
            raise translate(errors[0])
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def consumer(self, topic: str, offsets: Offsets) -> _Consumer:
        config = {
            "group.id": self._name,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 50,
        }
        return _Consumer(self._make(confluent.Consumer, config), topic, offsets)

    def producer(self, batch_bytes: int) -> _Producer:
        config = {
            "transactional.id": self._name,
            "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "batch.size": batch_bytes,
            "compression.type": "lz4",
            "linger.ms": 20,
            "retry.backoff.ms": 10,
            "partitioner": PARTITIONER,
            "delivery.report.only.error": True,
        }
        # The group is never joined. A consumer is just the only source of its metadata.
        member = confluent.Consumer({"group.id": self._name, "logger": _library_log})
        group = member.consumer_group_metadata()
        member.close()
        return _Producer(self._make(confluent.Producer, config), group)

    def close(self) -> None:
        del self._admin


class _Consumer:
    def __init__(self, consumer: Any, topic: str, offsets: Offsets) -> None:
        self._consumer = consumer
        self._positions = dict(offsets)
        self._places = {partition: TopicPartition(topic, partition) for partition in offsets}
        self._paused: set[int] = set()
        consumer.assign([TopicPartition(topic, *place) for place in offsets.items()])

    def poll(self, limit: int, wait: float) -> list[Message]:
        with _translated():
            # `consume` with a timeout would wait for all `limit` messages.
            events = self._consumer.consume(limit, 0) or self._consumer.consume(1, wait)
        messages = []
        for event in events:
            error = event.error()
            if error is None:
                partition, offset = event.partition(), event.offset()
                key, value, time_ms = event.key(), event.value(), event.timestamp()[1]
                messages.append(
                    (partition, offset, key, value, time_ms, event.headers(), event.leader_epoch())
                )
                self._positions[partition] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self._positions[event.partition()] = event.offset()
            else:
                raise translate(error)
        return messages

    def position(self, partition: int) -> int:
        return self._positions[partition]

    def end(self, partition: int) -> int | None:
        _, end = self._consumer.get_watermark_offsets(self._places[partition], cached=True)
        return end if end >= 0 else None

    def pause_only(self, partitions: set[int]) -> None:
        self._consumer.pause([self._places[number] for number in partitions - self._paused])
        self._consumer.resume([self._places[number] for number in self._paused - partitions])
        self._paused = partitions

    def close(self) -> None:
        self._consumer.close()


class _Producer:
    def __init__(self, producer: Any, group: bytes) -> None:
        self._producer = producer
        self._group = group

    def fence(self) -> None:
        with _translated():
            self._producer.init_transactions(TRANSACTION_SECONDS)

    def transact(self, messages: list[Outgoing], offsets: dict[str, Offsets]) -> None:
        places = [
            TopicPartition(topic, *place)
            for topic, by_partition in offsets.items()
            for place in by_partition.items()
        ]
        with _translated():
            self._producer.begin_transaction()
            for outgoing in messages:
                self._send(outgoing)
            if places:
                self._producer.send_offsets_to_transaction(places, self._group, TRANSACTION_SECONDS)
            self._producer.commit_transaction(TRANSACTION_SECONDS)

    def _send(self, outgoing: Outgoing) -> None:
        topic = outgoing.topic
        partition = -1 if outgoing.partition is None else outgoing.partition
        produce = self._producer.produce
        deadline = time.monotonic() + TRANSACTION_SECONDS
        for key, value, headers in outgoing.rows():
            while True:
                try:
                    produce(topic, value, key, partition, headers=headers or None)
                    break
                except BufferError:
                    if time.monotonic() > deadline:
                        raise Unavailable("the producer's queue stays full") from None
                    self._producer.poll(0.05)

    def close(self) -> None:
        with contextlib.suppress(KafkaException):
            self._producer.purge(blocking=False)
