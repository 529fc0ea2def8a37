"""`streamtree cluster`: one worker, as a Quix application around a `Stage`."""

import contextlib
import logging
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from quixstreams import Application
from quixstreams.context import message_context
from quixstreams.exceptions import QuixException
from quixstreams.models.topics.exceptions import TopicConfigurationMismatch
from quixstreams.state.exceptions import StateRecoveryOffsetOutOfRange
from quixstreams.state.rocksdb import RocksDBOptions

from streamtree.base.locations import parse_address
from streamtree.base.records import LABELS, RECORDS
from streamtree.base.stop import Stop, patiently, stop_on_signals
from streamtree.base.task import Task
from streamtree.cluster import quix
from streamtree.cluster.bookmarks import Bookmarks
from streamtree.cluster.ordering import RankedBuffer
from streamtree.cluster.stage import CHORE_SECONDS, Stage
from streamtree.cluster.status import Place, Standing, Status
from streamtree.errors import SettingsError, StreamtreeError, Unavailable
from streamtree.kafka.client import MAX_MESSAGE_BYTES, Client, Message, OffsetGone
from streamtree.kafka.confluent_client import PARTITIONER, translate
from streamtree.kafka.options import client_options
from streamtree.kafka.publisher import Destinations
from streamtree.kafka.reader import REFRESH_SECONDS
from streamtree.loop.identity import job_name
from streamtree.loop.places import open_cluster
from streamtree.loop.settings import Settings

# Seconds between commits. A prediction can be read about this long after its record arrives.
COMMIT_SECONDS = 0.5
POLL_SECONDS = 0.1
# A dead worker's partitions wait for its session to end, and for its transaction to.
CONSUMER_DEFAULTS = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1_000}
PRODUCER_DEFAULTS = {
    "transaction.timeout.ms": 30_000,
    "compression.type": "lz4",
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "linger.ms": 20,
    "partitioner": PARTITIONER,
    "allow.auto.create.topics": False,
}
# Models in use are in memory already, so RocksDB needs little: Quix would give it 1 GiB.
STORE_OPTIONS = RocksDBOptions(write_buffer_size=2**23, block_cache_size=2**24)

_REPARTITIONED = (
    "the topic's number of partitions has changed, which parts keys from their models; "
    "start afresh with another --name"
)

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> dict[str, Any]:
    """Work until a signal comes or, with `until_end`, the input ends. Return the summary."""
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())
        stack.enter_context(_quix_logs())
        client = stack.enter_context(open_cluster(settings))
        assert client is not None
        folder = settings.checkpoint or stack.enter_context(
            tempfile.TemporaryDirectory(prefix="streamtree-state-", ignore_cleanup_errors=True)
        )
        status = stack.enter_context(contextlib.closing(Status(settings, stop)))
        worker = Worker(settings, client, folder, status, stop)
        log.info("running as a worker of the job %s", worker.name)
        worker.supervise()
        if not stop.requested:
            status.check_rejects()
        return status.summary() | {"name": worker.name}


class Worker:
    def __init__(
        self, settings: Settings, client: Client, folder: str, status: Status, stop: Stop
    ) -> None:
        self.name = job_name(settings)
        self._settings = settings
        self._client = client
        self._folder = folder
        self._status = status
        self._stop = stop
        sides = {RECORDS: settings.source, LABELS: settings.labels}
        self._topics = {side: parse_address(at[0]).topic for side, at in sides.items() if at}
        self._sides = {topic: side for side, topic in self._topics.items()}
        self._ends = patiently(self._find_ends, stop)

    def _find_ends(self) -> dict[Place, int]:
        ends: dict[Place, int] = {}
        counts = set()
        for topic in self._sides:
            if not (found := self._client.describe(topic)):
                raise SettingsError(f"there is no topic {topic} at {self._client.servers}")
            counts.add(found.partitions)
            first, last = (
                self._client.log_offsets(topic, range(found.partitions), end=end)
                for end in (False, True)
            )
            ends |= {(topic, number): end for number, end in last.items() if end > first[number]}
        if len(counts) > 1:
            raise SettingsError("--labels needs a topic with as many partitions as the records'")
        self._partitions = counts.pop()
        return ends

    def supervise(self) -> None:
        """Work on a thread that can be left behind: Quix waits minutes for a broker that hangs.

        This one takes the signals, and asks the brokers whether they are there, as Quix never does.
        """
        thread = Task(patiently, self._run, self._stop, daemon=True)

        def ask() -> None:
            if thread.is_alive():
                self._client.log_offsets(self._topics[RECORDS], range(self._partitions), end=True)

        ask_at = time.monotonic() + REFRESH_SECONDS
        while thread.is_alive():
            if self._stop.requested and hasattr(self, "_app"):
                self._app.stop()
            if time.monotonic() >= ask_at:
                patiently(ask, self._stop)
                ask_at = time.monotonic() + REFRESH_SECONDS
            thread.join(POLL_SECONDS)
        thread.finish()

    def _run(self) -> None:
        """Join the group and work. Raise `Unavailable` if joining again may help."""
        self._status.joining()
        for topic in self._sides:
            if not self._client.describe(topic):  # Quix would create it
                raise Unavailable(f"the topic {topic} is missing")
        with _translated():
            self._app = self._application()
            frames = [
                self._app.dataframe(self._app.topic(topic, value_deserializer="bytes"))
                for topic in self._sides
            ]
            frame = frames[0] if len(frames) == 1 else frames[0].concat(frames[1])
            quix.check_hooks(self._app, frame)
            quix.leave_signals_alone(self._app)
            self._stage = Stage(
                self._app, frame, self._settings, topics=self._topics, client=self._client
            )
            self._buffer = quix.wrap_buffer(
                self._app, lambda own: RankedBuffer(own, self._ranks, self._stable_ends)
            )
            Bookmarks(self._app, frame, "models", self._client, self._settings)
            frame.update(self._accept, metadata=True)
            quix.every_poll(frame, self._between_messages)
            self._consumer = frame.processing_context.consumer
            self._stage.models.totals = self._status.totals
            self._check_at = 0.0
            self._app.run()

    def _application(self) -> Application:
        settings = self._settings
        given: dict[str, Any] = client_options(settings.kafka)
        if (interval := given.get("max.poll.interval.ms", "")).isdigit():
            given["max.poll.interval.ms"] = int(interval)  # Quix does arithmetic on this one
        batch_bytes = Destinations(
            self._client, self.name, settings.locations, self._stop
        ).batch_bytes
        return Application(
            self._client.bootstrap,
            consumer_group=self.name,
            processing_guarantee="exactly-once",
            # Where reading starts is for the bookmarks to say, after a loss too.
            auto_offset_reset="error",
            auto_recover_from_source_offset_out_of_range=False,
            commit_interval=COMMIT_SECONDS,
            consumer_poll_timeout=POLL_SECONDS,
            consumer_extra_config=CONSUMER_DEFAULTS | given,
            producer_extra_config=PRODUCER_DEFAULTS | {"batch.size": batch_bytes} | given,
            state_dir=self._folder,
            rocksdb_options=STORE_OPTIONS,
            broker_availability_timeout=0,
            loglevel=None,
        )

    def _ranks(self, topic: str, polled: list[Any]) -> list[int]:
        messages: list[Message] = [
            (m.partition(), m.offset(), m.key(), m.value(), m.timestamp()[1], m.headers(), None)
            for m in polled
        ]
        return self._stage.models.reader.ranks(self._sides[topic], messages)

    def _stable_ends(self, places: list[Place]) -> dict[Place, int]:
        ends: dict[Place, int] = {}
        with contextlib.suppress(Unavailable):  # the next poll asks again
            for topic in {topic for topic, _ in places}:
                numbers = [number for own, number in places if own == topic]
                found = self._client.log_offsets(topic, numbers, end=True)
                ends |= {(topic, number): end for number, end in found.items()}
        return ends

    def _accept(self, value: bytes | None, key: bytes | None, timestamp: int, headers: Any) -> None:
        context = message_context()
        topic, partition, offset = context.topic, context.partition, context.offset
        message = (partition, offset, key, value, timestamp, headers, context.leader_epoch)
        self._stage.accept(self._sides[topic], message)

    def _between_messages(self) -> None:
        if (now := time.monotonic()) < self._check_at:
            return
        self._check_at = now + CHORE_SECONDS
        partitions, lag = self._stage.partitions, None
        if partitions is not None and not self._stop.waiting_for:
            places = [(topic, partition) for topic in self._sides for partition in partitions]
            standing = Standing(self._consumer, places, self._buffer.first_offsets())
            lag = standing.lag()
            if self._settings.until_end and standing.has_reached(self._ends):
                self._app.stop()
        self._status.update(self._stage.models, partitions, lag)


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    """Turn the errors of Quix and Kafka into one line, or into `Unavailable`."""
    try:
        yield
    except (QuixException, KafkaException) as error:
        raise _translate(error) from error


def _translate(error: BaseException) -> StreamtreeError:
    """Quix wraps errors, and its cleaning up may raise more, so look down the whole chain."""
    chain = [error]
    while cause := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(cause)
    for each in reversed(chain):
        if isinstance(each, StreamtreeError):
            return each
        if isinstance(each, TopicConfigurationMismatch):
            return SettingsError(_REPARTITIONED)
        if isinstance(each, StateRecoveryOffsetOutOfRange):
            return Unavailable("retention has just passed the job; joining the group again")
        kafka = each.args[0] if isinstance(each, KafkaException) else getattr(each, "error", None)
        if isinstance(kafka, KafkaError):
            found = translate(kafka)
            if isinstance(found, Unavailable | OffsetGone):
                return Unavailable(f"{found}; joining the group again")
            return found
    return StreamtreeError(f"Quix Streams stopped: {chain[-1]}")


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Both clients get all of --kafka, and each remarks on the settings of the other.
        if "CONFWARN" not in record.getMessage():
            log.log(record.levelno, "%s", record.getMessage())


@contextlib.contextmanager
def _quix_logs() -> Iterator[None]:
    handler, library_log = _Forward(logging.WARNING), logging.getLogger("quixstreams")
    library_log.addHandler(handler)
    try:
        yield
    finally:
        library_log.removeHandler(handler)
