"""The adapter for kafka-python."""

import contextlib
import itertools
import logging
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import cramjam
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, codec, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.net.compat import KafkaNetClient
from kafka.record import default_records
from kafka.structs import OffsetAndMetadata

from streamtree.base.records import Headers
from streamtree.errors import SettingsError, Unavailable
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
from streamtree.kafka.python_options import native_options

_as_message = operator.attrgetter(
    "partition", "offset", "key", "value", "timestamp", "headers", "leader_epoch"
)

# Its errors reach us as exceptions. Without a handler, Python would print each of its retries.
logging.getLogger("kafka").addHandler(logging.NullHandler())


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OffsetGone(str(error)) from error
    except errors.KafkaConfigurationError as error:
        raise SettingsError(f"a Kafka setting is wrong: {error}") from error
    except errors.KafkaError as error:
        # A failed transaction wraps the error that failed it.
        causes = (error, error.__cause__, *error.args)
        if any(map(_is_final, causes)):
            raise Refused(f"Kafka refused: {error}") from error
        raise Unavailable(str(error)) from error


def _is_final(error: object) -> bool:
    if isinstance(error, errors.BrokerResponseError):
        return error.errno in FINAL_ERRORS
    return isinstance(error, errors.IncompatibleBrokerVersion | errors.UnsupportedCodecError)


class _NetClient(KafkaNetClient):
    """Mends two faults of kafka-python 3.0."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # The clients take this setting, and never pass it on.
        self.cluster.config["allow_auto_create_topics"] = False

    def await_ready(self, node_id: int | str, timeout_ms: int = 30_000) -> bool:
        # If this raises, the producer drops its request to a dead coordinator, and waits for ever.
        try:
            return super().await_ready(node_id, timeout_ms)
        except errors.KafkaConnectionError:
            return False


def _lz4_encode(payload: bytes) -> bytes:
    compressor = cramjam.lz4.Compressor(level=0, content_checksum=False, block_linked=False)
    compressor.compress(payload)
    return bytes(compressor.finish())


# The lz4 package that kafka-python looks for has no wheel for Python 3.15. cramjam has the codec.
if not codec.has_lz4():
    codec.lz4 = cramjam.lz4
    default_records.lz4_encode = _lz4_encode
    default_records.lz4_decode = lambda payload: bytes(cramjam.lz4.decompress(payload))


class _BootstrapCauses(logging.Handler):
    """kafka-python raises a bare timeout when it cannot connect. The cause is only in its log."""

    clearest: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for cause in record.args or ():
            # A refused login often shows as a dropped connection, and only sometimes as itself.
            if isinstance(cause, Exception) and (not self.clearest or _is_final(cause)):
                self.clearest = cause


class PythonClient:
    def __init__(self, servers: str, options: dict[str, str], name: str) -> None:
        self.servers = self.bootstrap = servers
        self._name = name
        self._options = native_options(options)
        causes, library_log = _BootstrapCauses(), logging.getLogger("kafka.net.manager")
        library_log.addHandler(causes)
        try:
            self._admin = self._make(KafkaAdminClient, request_timeout_ms=REQUEST_SECONDS * 1000)
            with _translated():
                cluster = self._admin.describe_cluster()
        except Unavailable as error:
            raise unreachable(servers, causes.clearest or "no answer") from error
        finally:
            library_log.removeHandler(causes)
        self._cluster_id: str = cluster.get("cluster_id") or ""
        self.bootstrap = with_brokers(servers, ((b["host"], b["port"]) for b in cluster["brokers"]))

    def _make(self, kind: Any, **defaults: Any) -> Any:
        config = {
            "bootstrap_servers": self.bootstrap.split(","),
            "client_id": self._name,
            "kafka_client": _NetClient,
            "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
            "metrics_enabled": False,
            **defaults,
            **self._options,
        }
        with _translated():
            return kind(**{key: config[key] for key in config.keys() & kind.DEFAULT_CONFIG.keys()})

    def cluster_id(self) -> str:
        return self._cluster_id

    def topic_names(self) -> list[str]:
        with _translated():
            return self._admin.list_topics()

    def describe(self, topic: str) -> Topic | None:
        with _translated():
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
        leaders = {part["partition_index"]: part["leader_id"] for part in found["partitions"]}
        topic_id = str(found.get("topic_id") or 0).replace("-", "")
        return Topic(topic_id, tuple(leaders[number] for number in sorted(leaders)))

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        with _translated(), contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": configs}})

    def message_limit(self, topic: str) -> int:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, ["max.message.bytes"])
        with _translated():
            found = self._admin.describe_configs([resource], config_filter="all")
        setting = found["topic"][topic].get("max.message.bytes")
        if setting is None:
            raise Refused(f"Kafka does not show the settings of {topic}")
        return int(setting["value"])

    def log_offsets(self, topic: str, partitions: Iterable[int], *, end: bool) -> Offsets:
        which = OffsetSpec.LATEST if end else OffsetSpec.EARLIEST
        return self.offsets_at(topic, partitions, which)

    def offsets_at(self, topic: str, partitions: Iterable[int], time_ms: int) -> Offsets:
        asked = {TopicPartition(topic, partition): time_ms for partition in partitions}
        with _translated():
            found = self._admin.list_partition_offsets(asked, "read_committed")
        return {place.partition: answer.offset for place, answer in found.items()}

    def committed(self, topic: str) -> Offsets:
        with _translated():
            found = self._admin.list_group_offsets({self._name: None})[self._name]
        return {
            place.partition: answer.offset
            for place, answer in found.items()
            if place.topic == topic and answer.offset >= 0
        }

    def consumer(self, topic: str, offsets: Offsets) -> _Consumer:
        consumer = self._make(
            KafkaConsumer,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",
            fetch_max_wait_ms=100,
            fetch_max_bytes=16 * 2**20,
            max_partition_fetch_bytes=4 * 2**20,
        )
        return _Consumer(consumer, topic, offsets)

    def producer(self, batch_bytes: int) -> _Producer:
        producer = self._make(
            KafkaProducer,
            transactional_id=self._name,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            max_request_size=MAX_MESSAGE_BYTES,
            batch_size=batch_bytes,
            compression_type="lz4",
            linger_ms=50,
            retry_backoff_ms=10,
        )
        return _Producer(producer, self._name)

    def close(self) -> None:
        self._admin.close()


class _Consumer:
    def __init__(self, consumer: Any, topic: str, offsets: Offsets) -> None:
        self._consumer = consumer
        self._places = {partition: TopicPartition(topic, partition) for partition in offsets}
        consumer.assign(list(self._places.values()))
        for partition, offset in offsets.items():
            consumer.seek(self._places[partition], offset)

    def poll(self, limit: int, wait: float) -> list[Message]:
        with _translated():
            found = self._consumer.poll(timeout_ms=wait * 1000, max_records=limit)
        return list(map(_as_message, itertools.chain.from_iterable(found.values())))

    def position(self, partition: int) -> int:
        with _translated():
            return self._consumer.position(self._places[partition], timeout_ms=0) or 0

    def end(self, partition: int) -> int | None:
        return self._consumer.highwater(self._places[partition])

    def pause_only(self, partitions: set[int]) -> None:
        paused = {self._places[partition] for partition in partitions}
        self._consumer.resume(*(self._consumer.paused() - paused))
        self._consumer.pause(*paused)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


def _sendable(headers: Headers) -> list[tuple[str, bytes]] | None:
    """kafka-python reads a header whose value is null, but will not write one."""
    return [(name, value or b"") for name, value in headers] if headers else None


class _Producer:
    def __init__(self, producer: Any, group: str) -> None:
        self._producer = producer
        self._group = group

    def fence(self) -> None:
        with _translated():
            self._producer.init_transactions()

    def transact(self, messages: list[Outgoing], offsets: dict[str, Offsets]) -> None:
        places = {
            TopicPartition(topic, partition): OffsetAndMetadata(offset, "", -1)
            for topic, by_partition in offsets.items()
            for partition, offset in by_partition.items()
        }
        producer = self._producer
        with _translated():
            producer.begin_transaction()
            futures = [
                producer.send(outgoing.topic, value, key, _sendable(headers), outgoing.partition)
                for outgoing in messages
                for key, value, headers in outgoing.rows()
            ]
            if places:
                producer.send_offsets_to_transaction(places, self._group)
            producer.flush(TRANSACTION_SECONDS)
            # A send that failed before it was queued would not fail the commit.
            for future in futures:
                if future.failed():
                    raise future.exception
            producer.commit_transaction()

    def close(self) -> None:
        with contextlib.suppress(errors.KafkaError):
            self._producer.close(timeout=0)
