"""The adapter for kafka-python."""

import contextlib
import itertools
import logging
import operator
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec
from kafka.structs import OffsetAndMetadata

from streamtree.base.records import Headers
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.kafka.client import (
    MAX_MESSAGE_BYTES,
    REQUEST_SECONDS,
    TRANSACTION_SECONDS,
    Message,
    OffsetGone,
    Offsets,
    Outgoing,
    Topic,
    Unavailable,
    unreachable,
)
from streamtree.kafka.options import KAFKA_PYTHON_NAMES

_FINAL = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_as_message = operator.attrgetter(
    "partition", "offset", "key", "value", "timestamp", "headers", "leader_epoch"
)

# Its errors reach us as exceptions. Without a handler, Python would print each of its retries.
logging.getLogger("kafka").addHandler(logging.NullHandler())


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except errors.OffsetOutOfRangeError as error:
        raise OffsetGone(str(error)) from error
    except errors.KafkaConfigurationError as error:
        raise SettingsError(f"a Kafka setting is wrong: {error}") from error
    except errors.KafkaError as error:
        # A failed transaction wraps the error that failed it.
        causes = (error, error.__cause__, *error.args)
        if any(isinstance(cause, _FINAL) for cause in causes):
            raise StreamtreeError(f"Kafka refused: {error}") from error
        raise Unavailable(str(error)) from error


def _native(options: dict[str, str]) -> dict[str, Any]:
    """Rename and type the user's settings as kafka-python wants them."""
    known = (
        KafkaAdminClient.DEFAULT_CONFIG
        | KafkaConsumer.DEFAULT_CONFIG
        | KafkaProducer.DEFAULT_CONFIG
    )
    native: dict[str, Any] = {}
    for name, text in options.items():
        if name == "ssl.endpoint.identification.algorithm":
            native["ssl_check_hostname"] = text not in ("none", "")
            continue
        key = KAFKA_PYTHON_NAMES.get(name, name).replace(".", "_")
        if key not in known:
            raise SettingsError(f"kafka-python has no setting {name}")
        if isinstance(known[key], bool):
            native[key] = text.lower() != "false"
        elif isinstance(known[key], int | float) or key.endswith("_bytes"):
            if not text.isdecimal():
                raise SettingsError(f"the Kafka setting {name} takes a number")
            native[key] = int(text)
        else:
            native[key] = text.upper() if key in ("security_protocol", "sasl_mechanism") else text
    protocol = native.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise SettingsError(f"security.protocol is one of {', '.join(_PROTOCOLS)}")
    if protocol.endswith("SSL"):
        native["ssl_context"] = _tls_context(native)
    return native


def _tls_context(native: dict[str, Any]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=native.get("ssl_cafile"))
        context.check_hostname = native.get("ssl_check_hostname", True)
        if "ssl_certfile" in native:
            password = native.get("ssl_password", "")
            context.load_cert_chain(native["ssl_certfile"], native.get("ssl_keyfile"), password)
        if "ssl_crlfile" in native:
            context.load_verify_locations(native.pop("ssl_crlfile"))
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if "ssl_ciphers" in native:
            context.set_ciphers(native["ssl_ciphers"])
    except OSError as error:
        raise SettingsError(f"cannot load a file named by an ssl.* setting: {error}") from None
    return context


class _BootstrapCauses(logging.Handler):
    """kafka-python raises a bare timeout when it cannot connect. The cause is only in its log."""

    clearest: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for cause in record.args or ():
            # A refused login often shows as a dropped connection, and only sometimes as itself.
            if isinstance(cause, Exception) and (not self.clearest or isinstance(cause, _FINAL)):
                self.clearest = cause


class PythonClient:
    def __init__(self, servers: str, options: dict[str, str], name: str) -> None:
        self.servers = servers
        self._name = name
        self._options = _native(options)
        causes, library_log = _BootstrapCauses(), logging.getLogger("kafka.net.manager")
        library_log.addHandler(causes)
        try:
            self._admin = self._make(KafkaAdminClient, request_timeout_ms=REQUEST_SECONDS * 1000)
        except Unavailable as error:
            raise unreachable(servers, causes.clearest or "no answer") from error
        finally:
            library_log.removeHandler(causes)

    def _make(self, kind: Any, **defaults: Any) -> Any:
        config = {
            "bootstrap_servers": self.servers.split(","),
            "client_id": self._name,
            "allow_auto_create_topics": False,
            "bootstrap_timeout_ms": REQUEST_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
            "metrics_enabled": False,
            **defaults,
            **self._options,
        }
        with _translated():
            return kind(**{key: config[key] for key in config.keys() & kind.DEFAULT_CONFIG.keys()})

    def cluster_id(self) -> str:
        with _translated():
            return self._admin.describe_cluster().get("cluster_id") or ""

    def describe(self, topic: str) -> Topic | None:
        with _translated():
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
        return Topic(str(found.get("topic_id") or 0).replace("-", ""), len(found["partitions"]))

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        with _translated(), contextlib.suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": configs}})

    def message_limit(self, topic: str) -> int:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, ["max.message.bytes"])
        with _translated():
            found = self._admin.describe_configs([resource], config_filter="all")
        setting = found["topic"][topic].get("max.message.bytes")
        if setting is None:
            raise StreamtreeError(f"Kafka does not show the settings of {topic}")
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
