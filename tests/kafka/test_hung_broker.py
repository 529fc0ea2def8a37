"""A broker that hangs keeps its connections open, so only silence shows that it is gone."""

import contextlib
import signal

import pytest

from streamtree.errors import Unavailable
from streamtree.kafka.confluent_client import ConfluentClient
from tests.cluster.support import check_against_oracle
from tests.cluster.workers import Cluster
from tests.kafka.broker import LocalBroker, free_port, need_local_broker, wait_until
from tests.kafka.jobs import KafkaJob
from tests.kafka.test_failures import SMALL_BATCHES, await_pause, await_readiness
from tests.loop.support import ask

READY = (200, '{"status":"ok"}')


@pytest.fixture
def broker(tmp_path):
    need_local_broker()
    # A broker that fences itself on waking may never finish the aborts that fall due just then.
    (own := LocalBroker(str(tmp_path / "broker"), "broker.session.timeout.ms=600000")).start()
    yield own
    own.kill()


def test_jobs_say_that_they_wait_can_be_stopped_and_go_on_exactly(broker, tmp_path):
    """All share the one hang, which is slow. Some are idle, and some in mid-transaction."""
    pytest.importorskip("quixstreams")
    for number in range(6):
        (tmp_path / str(number)).mkdir()
    libraries = ("kafka-python", "confluent-kafka") * 2
    runs = [KafkaJob(broker, each, tmp_path / str(at)) for at, each in enumerate(libraries)]
    clusters = [Cluster(broker, tmp_path / name) for name in "45"]
    with contextlib.ExitStack() as stack:
        for job in (*runs, *clusters):
            stack.callback(job.kill_all if job in runs else job.close)
            job.feed(300)
        ports = {job: free_port() for job in (*runs[:2], clusters[0])}
        no_chores = ("--snapshot-every", 10**6)
        idle = {job: job.start("--metrics-port", port, *no_chores) for job, port in ports.items()}
        busy = {
            j: j.start(*SMALL_BATCHES, fault=("pause", "before", "commit", 4)) for j in runs[2:]
        }
        busy[clusters[1]] = worker = clusters[1].start(fault="SIGSTOP")
        for job in (*runs[:2], *clusters):
            job.await_predictions() if job in runs else job.predictions()
        worker.handle.send_signal(signal.SIGUSR1)
        clusters[1].start_load()
        for process in busy.values():
            await_pause(process)
        clusters[1].stop_load()
        client = stack.enter_context(contextlib.closing(ConfluentClient(broker.servers, {}, "t")))
        client.log_offsets(runs[0].input, [0], end=True)

        broker.hang()
        for process in busy.values():
            process.handle.send_signal(signal.SIGCONT)
        with pytest.raises(Unavailable):
            client.log_offsets(runs[0].input, [0], end=True)
        for process in (*busy.values(), *idle.values()):
            process.await_log("waiting for Kafka")
        for process in busy.values():
            process.handle.terminate()
        for port in ports.values():
            assert ask(port, "/readyz") == (503, "waiting for Kafka")
            assert ask(port, "/healthz")[0] == 200
            wait_until(lambda at=port: "streamtree_lag" not in ask(at, "/metrics")[1], "no lag")
        for process in busy.values():
            stopped = process.wait()
            assert stopped.status == 1 and "stopped while waiting for Kafka" in stopped.log

        broker.signal(signal.SIGCONT)
        for job, process in (idle | {job: job.start() for job in busy}).items():
            job.feed(100)
            job.await_predictions() if job in runs else job.predictions()
            if job in ports:
                await_readiness(ports[job], READY)
            result = process.stop()
            assert result.status == 0, result.log
            job.check(result) if job in runs else check_against_oracle(job.predictions(), job.pairs)
