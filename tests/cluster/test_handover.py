"""Partitions move between workers on a real broker, under load."""

import json
import shutil
import signal

from streamtree.kafka.snapshots import SnapshotReader
from tests.cluster.support import check_against_oracle
from tests.kafka.broker import wait_until
from tests.loop import support


def check(cluster, *survivors):
    cluster.stop_load()
    cluster.predictions()
    for worker in survivors:
        result = worker.stop()
        assert result.status == 0, result.log
    return check_against_oracle(cluster.predictions(), cluster.pairs)


def test_workers_join_stop_and_die_with_their_disks(cluster):
    cluster.feed(20_000)  # enough for every model to have an image as well as a log
    first = cluster.start()
    cluster.start_load()
    cluster.await_shares(first)
    cluster.await_progress()

    second, third = cluster.start(fault="SIGKILL"), cluster.start()
    cluster.await_shares(first, second, third)
    cluster.await_progress()

    assert first.stop().summary["records"] > 0
    cluster.await_shares(second, third)
    cluster.await_progress()

    second.handle.send_signal(signal.SIGUSR1)
    assert second.wait().status == -signal.SIGKILL
    shutil.rmtree(second.state)
    cluster.await_shares(third)
    cluster.await_progress()

    check(cluster, third)
    aborted = len(cluster.broker.read(cluster.output, "read_uncommitted")) - len(cluster.pairs)
    assert aborted > 0
    reader, latest = SnapshotReader(cluster.broker.address(cluster.snapshots)), {}

    def snapshots_are_final():
        latest.update({name: json.loads(each) for name, each in reader.poll_models().items()})
        return sum(each["run"]["records"] for each in latest.values()) == len(cluster.pairs)

    cluster.feed(500)  # reaches every key, through a worker that starts from the changelog alone
    assert cluster.run().summary["records"] == 500
    models = check_against_oracle(cluster.predictions(), cluster.pairs)
    wait_until(snapshots_are_final, "the last snapshots")
    reader.close()
    for key, model in models.items():
        assert support.tree_of(latest[key.decode()]) == support.tree_of(model.snapshot().to_dict())


def test_a_worker_that_wakes_after_losing_its_partitions_repeats_nothing(cluster):
    frozen, steady = cluster.start(fault="SIGSTOP"), cluster.start()
    cluster.start_load()
    cluster.await_shares(frozen, steady)
    cluster.await_progress()

    frozen.handle.send_signal(signal.SIGUSR1)
    frozen.await_log("struck")
    cluster.await_shares(steady)
    cluster.await_progress()

    frozen.handle.send_signal(signal.SIGCONT)
    frozen.await_log("joining the group again")
    cluster.await_shares(frozen, steady)
    cluster.await_progress()
    check(cluster, frozen, steady)
