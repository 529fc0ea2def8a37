"""A real Kafka broker for tests, in Docker where that runs and from scripts/kafka-local otherwise.

Import the `broker` fixture into a conftest.py. Every folder that does shares one broker.
"""

import atexit
import contextlib
import functools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import confluent_kafka as confluent
import kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

SCRIPT = Path(__file__).parents[2] / "scripts" / "kafka-local"
IMAGE = "apache/kafka:4.4.0"
QUIET = {"log_level": 0}
# A broker that lives for minutes never earns back Java's optimising compiler or collector threads.
THRIFTY_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=120):
    """Return the condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def unavailable(reason):
    """Skip on a developer's machine. In CI a skip would hide that nothing was tested."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Broker:
    """Helpers for tests. They use the client libraries directly, and none of streamtree's code."""

    def __init__(self, port):
        self.port = port
        self.servers = f"127.0.0.1:{port}"

    @functools.cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.servers, **QUIET})

    def address(self, topic):
        return f"kafka://{self.servers}/{topic}"

    def name(self, stem):
        return f"{stem}-{uuid.uuid4().hex[:8]}"

    def topic(self, stem="topic", partitions=1, config=None, *, name=None):
        """Create a topic with a name of its own, and return the name."""
        name = name or self.name(stem)
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        wait_until(lambda: len(self.partitions(name)) == partitions, f"the topic {name}")
        return name

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=60).topics.get(topic)
        return sorted(found.partitions) if found else []

    def producer(self, **config):
        settings = {"bootstrap.servers": self.servers, "enable.idempotence": True, **QUIET}
        return confluent.Producer(settings | config)

    def send(self, topic, values, keys=None, *, partition=None, **config):
        """Write messages. Those with no key are dealt out over the partitions."""
        producer, failures = self.producer(**config), []
        count = len(self.partitions(topic))
        for index, value in enumerate(values):
            key = keys[index] if keys else None
            place = partition if partition is not None else -1 if key else index % count
            producer.produce(topic, value, key, place, on_delivery=lambda e, _: failures.append(e))
        assert producer.flush(60) == 0 and not any(failures)

    def read(self, topic, isolation="read_committed"):
        """Return the messages that a topic holds now, each partition's in order."""
        waiting, messages = set(self.partitions(topic)), []
        consumer = confluent.Consumer(
            {
                "bootstrap.servers": self.servers,
                "group.id": "tests",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": isolation,
                "fetch.wait.max.ms": 10,
                **QUIET,
            }
        )
        start = confluent.OFFSET_BEGINNING
        consumer.assign([confluent.TopicPartition(topic, number, start) for number in waiting])

        def finished():
            for event in consumer.consume(100_000, 0.02):
                if event.error() is None:
                    messages.append(event)
                elif event.error().code() == confluent.KafkaError._PARTITION_EOF:
                    waiting.discard(event.partition())
            return not waiting

        wait_until(finished, f"the end of {topic}")
        consumer.close()
        return messages

    def delete_before(self, topic, offset, partition=0):
        """Do what retention does. confluent-kafka's call has corrupted the heap on Python 3.14."""
        with contextlib.closing(kafka.KafkaAdminClient(bootstrap_servers=self.servers)) as admin:
            admin.delete_records({kafka.TopicPartition(topic, partition): offset})

    def delete_group(self, group):
        """Do what the expiry of an empty group's offsets does."""
        self.admin.delete_consumer_groups([group])[group].result()

    def committed(self, group, topic):
        """Ask as a consumer: the admin client can crash on a new or restarted broker."""
        config = {"bootstrap.servers": self.servers, "isolation.level": "read_uncommitted", **QUIET}
        asked = [confluent.TopicPartition(topic, number) for number in self.partitions(topic)]
        with contextlib.closing(confluent.Consumer(config | {"group.id": group})) as consumer:
            found = consumer.committed(asked, 60)
        return {place.partition: place.offset for place in found if place.offset >= 0}


class LocalBroker(Broker):
    """Keeps its data between `stop` and `start`."""

    def __init__(self, folder, *properties, port=None, **environment):
        super().__init__(port or free_port())
        self._environment = {"KAFKA_LOCAL_DIR": folder, **environment}
        self._properties = properties
        self._process = None

    def start(self):
        self._process = subprocess.Popen(
            [SCRIPT, str(self.port), *self._properties],
            env={"JDK_JAVA_OPTIONS": THRIFTY_JAVA, **os.environ, **self._environment},
            stdout=subprocess.PIPE,
        )
        with self._process.stdout:
            assert self._process.stdout.readline() == b"ready\n"

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def kill(self):
        """End it as a crash does. The script would stop it in good order."""
        if self._process and self._process.poll() is None:
            self.signal(signal.SIGKILL)
            self._process.wait()

    def _pid(self):
        return int(Path(self._environment["KAFKA_LOCAL_DIR"], "kafka.pid").read_text())

    def signal(self, number):
        os.kill(self._pid(), number)

    def hang(self):
        """On a busy machine, its threads go on answering for a moment after the signal."""
        self.signal(signal.SIGSTOP)

        def has_stopped(task):
            try:
                return (task / "stat").read_text().rpartition(")")[2].split()[0] == "T"
            except FileNotFoundError, ProcessLookupError:  # the thread has ended
                return True

        tasks = Path(f"/proc/{self._pid()}/task")
        wait_until(lambda: all(map(has_stopped, tasks.iterdir())), "the broker to stop")


class ContainerBroker(Broker):
    def __init__(self):
        super().__init__(free_port())
        self._container = None

    def start(self):
        from testcontainers.core.container import DockerContainer

        if self._container is None:
            self._container = DockerContainer(IMAGE)
            self._container.ports[9092] = ("127.0.0.1", self.port)
            for name, value in self._environment().items():
                self._container.with_env(f"KAFKA_{name}", value)
            self._container.start()
        else:
            self._container.get_wrapped_container().start()
        wait_until(self._serves, "the broker's container")

    def _environment(self):
        return {
            "NODE_ID": "1",
            "PROCESS_ROLES": "broker,controller",
            "LISTENERS": "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
            "ADVERTISED_LISTENERS": f"OUTSIDE://{self.servers},INSIDE://localhost:9094",
            "LISTENER_SECURITY_PROTOCOL_MAP": ",".join(
                f"{name}:PLAINTEXT" for name in ("OUTSIDE", "CONTROLLER", "INSIDE")
            ),
            "INTER_BROKER_LISTENER_NAME": "INSIDE",
            "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
            "CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
            "OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
            "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
            "TRANSACTION_STATE_LOG_MIN_ISR": "1",
            "GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
            "TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS": "500",
        }

    def _serves(self):
        try:
            return self.admin.list_topics(timeout=2).brokers
        except confluent.KafkaException:
            return False

    def stop(self):
        self._container.get_wrapped_container().stop()

    def remove(self):
        self._container.stop()


def jars():
    """Return the class path of the broker that scripts/kafka-local runs."""
    return subprocess.check_output([SCRIPT, "--fetch"], text=True).strip()


def can_run_locally():
    return all(map(shutil.which, ("java", "mvn", "bash")))


def need_local_broker():
    if not can_run_locally():
        unavailable("a broker of the test's own needs Java 25 and Maven")


def _docker_runs():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@functools.cache
def shared_broker():
    if _docker_runs():
        started = ContainerBroker()
        started.start()
        atexit.register(started.remove)
        return started
    if not can_run_locally():
        unavailable("Kafka tests need Docker, or Java 25 and Maven")
    folder = tempfile.mkdtemp(prefix="streamtree-kafka-")
    # Finding a timed-out transaction sooner than every 10 s keeps one test short.
    started = LocalBroker(folder, "transaction.abort.timed.out.transaction.cleanup.interval.ms=500")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    started.start()
    atexit.register(started.stop)
    return started


@pytest.fixture(scope="session")
def broker():
    return shared_broker()
