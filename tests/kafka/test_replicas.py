"""Three brokers: a leader dies, and a replica that lacks the newest messages takes over."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import ElectionType, TopicPartition
from confluent_kafka.admin import NewTopic

from tests.cluster.support import check_against_oracle
from tests.cluster.workers import Cluster
from tests.kafka.broker import Broker, LocalBroker, free_port, need_local_broker, wait_until
from tests.kafka.jobs import KafkaJob

LIBRARIES = ("kafka-python", "confluent-kafka")
SHARED = (
    "default.replication.factor=3",
    "offsets.topic.replication.factor=3",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.num.partitions=3",
    "broker.heartbeat.interval.ms=500",
    "broker.session.timeout.ms=5000",
)


class Brokers(Broker):
    """Node 1 is also the controller, and stays up. The tests' own clients start from it."""

    def __init__(self, folder):
        super().__init__(free_port())
        controller, self.nodes = f"127.0.0.1:{free_port()}", {}
        for number in (1, 2, 3):
            port = self.port if number == 1 else free_port()
            roles, listeners = "broker", f"PLAINTEXT://127.0.0.1:{port}"
            if number == 1:
                roles, listeners = "broker,controller", f"{listeners},CONTROLLER://{controller}"
            self.nodes[number] = LocalBroker(
                folder / str(number),
                *(f"node.id={number}", f"process.roles={roles}", f"listeners={listeners}"),
                *(f"controller.quorum.voters=1@{controller}", *SHARED),
                port=port,
                KAFKA_LOCAL_CLUSTER_ID="threeBrokersForTests0A",
            )

    def place(self, replicas, partitions):
        """Create a topic whose every partition has these replicas, the first of them leading."""
        name = self.name("placed")
        topic = NewTopic(name, partitions, replica_assignment=[replicas] * partitions)
        self.admin.create_topics([topic])[name].result()
        wait_until(lambda: len(self.partitions(name)) == partitions, f"the topic {name}")
        return name

    def leaders(self, topic):
        found = self.admin.list_topics(timeout=60).topics[topic]
        return {partition.leader for partition in found.partitions.values()}

    def elect_unclean(self, topic):
        places = [TopicPartition(topic, number) for number in self.partitions(topic)]
        self.admin.elect_leaders(ElectionType.UNCLEAN, places).result()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need_local_broker()
    brokers = Brokers(tmp_path_factory.mktemp("replicas"))
    try:
        with ThreadPoolExecutor() as pool:
            list(pool.map(LocalBroker.start, brokers.nodes.values()))
        yield brokers
    finally:
        for number in (3, 2, 1):
            brokers.nodes[number].kill()


@pytest.fixture
def make(broker, tmp_path):
    """Make a job for a client library, or for "cluster", whose input has the given replicas."""
    with contextlib.ExitStack() as stack:

        def make(kind, topic):
            (folder := tmp_path / broker.name(kind)).mkdir()
            if kind == "cluster":
                job = Cluster(broker, folder)
                stack.callback(job.close)
            else:
                job = KafkaJob(broker, kind, folder)
                stack.callback(job.kill_all)
            job.input, job.source = topic, broker.address(topic)
            return job

        yield make


def test_jobs_go_on_when_a_leader_dies(broker, make):
    """It is also the only broker that the jobs were told of."""
    jobs = [make(library, broker.place([2, 3, 1], 3)) for library in LIBRARIES]
    cluster = make("cluster", broker.place([2, 3, 1], 4))
    for job in jobs:
        job.output = broker.place([2, 3, 1], 2)
        job.flags["--predictions"] = broker.address(job.output)
    doomed = broker.nodes[2]
    for job in (*jobs, cluster):
        told = job.arguments
        job.arguments = lambda *more, told=told: [
            str(word).replace(broker.servers, doomed.servers) for word in told(*more)
        ]
    processes = [job.start() for job in (*jobs, cluster)]

    def feed_and_wait():
        for job in (*jobs, cluster):
            job.feed(200)
        for job in jobs:
            job.await_predictions()
        cluster.predictions()

    feed_and_wait()
    doomed.kill()
    try:
        feed_and_wait()
        results = [process.stop() for process in processes]
        for job, result in zip(jobs, results, strict=False):
            job.check(result)
            assert "a transaction got no answer" not in result.log
        check_against_oracle(cluster.predictions(), cluster.pairs)
    finally:
        doomed.start()


def test_a_log_that_was_cut_and_has_grown_again_is_never_skipped_through(broker, make):
    """Some jobs are stopped meanwhile, and go on from a checkpoint.

    Others are frozen, so that they see only the end of it, and go on from the journal.
    """
    kinds = (*LIBRARIES, "cluster")
    stopped, frozen = ([make(kind, broker.place([2, 3], 1)) for kind in kinds] for _ in range(2))
    jobs = [*stopped, *frozen]
    for job in frozen[: len(LIBRARIES)]:
        job.flags["--checkpoint-every"] = "1h"
    for job in jobs:
        job.feed(100)
    broker.nodes[3].stop()
    for job in jobs:
        job.feed(50)
    processes = [job.start() for job in frozen]
    for job in stopped:
        assert job.run().summary["learned"] == 150
    for job, process in zip(frozen, processes, strict=True):
        wait_until(lambda job=job: len(broker.read(job.output)) == 150, "the first predictions")
        process.handle.send_signal(signal.SIGSTOP)

    broker.nodes[2].stop()
    broker.nodes[3].start()
    for job in jobs:
        broker.elect_unclean(job.input)
        wait_until(lambda job=job: broker.leaders(job.input) == {3}, "the new leader")
        job.feed(80)
    for process in processes:
        process.handle.send_signal(signal.SIGCONT)

    for refused in [*(job.run() for job in stopped), *(process.wait() for process in processes)]:
        assert refused.status == 1 and "offsets 100 to 149" in refused.log, refused.log
    for job in jobs:
        assert "going on with what is left" in job.run("--skip-lost").log
        assert job.run().status == 0
        wait_until(lambda job=job: len(broker.read(job.output)) >= 230, "the last predictions")
        assert sorted(line["id"] for line in job.predictions()) == sorted(
            f"r{number}" for number in range(230)
        )
