"""Whatever fails, each id is predicted once and learned once, in the order that was published."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from kafka import KafkaAdminClient

from tests.kafka.broker import LocalBroker, can_run_locally, free_port, unavailable, wait_until
from tests.kafka.jobs import KafkaJob
from tests.loop import support
from tests.loop.support import ask

STEPS = [
    *support.FILE_STEPS[:3],
    ("before", "commit"),
    ("after", "commit"),
    *support.FILE_STEPS[3:],
]
# A snapshot cuts a batch, so these give many transactions, and several between two checkpoints.
SMALL_BATCHES = ("--snapshot-every", 40, "--checkpoint-every", 130)


def kill_at(job, when, place, more=SMALL_BATCHES):
    """Kill a run a few batches in. A replay makes some of the same calls, so it is hit too."""
    call = 2 if place.endswith(("progress", "Step.write", "save")) else 5
    result = job.run_with_fault("kill", when, place, call, more=more)
    assert result.status == -signal.SIGKILL, result.log


def test_sigkill_at_each_step(job, broker):
    job.feed(2500)
    for when, place in STEPS:
        kill_at(job, when, place)
    assert 0 < len(job.predictions()) < 2500
    job.check(job.run())
    # The kill before the commit did leave messages on the broker, which readers never see.
    assert len(broker.read(job.output, "read_uncommitted")) > 2500


def test_sigkill_at_random_moments_with_late_labels(job, broker):
    labels = broker.topic("labels", partitions=2)
    job.flags["--labels"] = broker.address(labels)
    records, rng = support.stream(2000), random.Random(1)
    for start in range(0, 2000, 500):
        job.send(map(support.unlabelled, records[start : start + 500]))
        job.send(map(support.label_of, records[max(start - 200, 0) : start + 300]), labels)
        process = job.start(*SMALL_BATCHES)
        job.await_predictions(start + 1)
        time.sleep(rng.random() * 0.3)
        process.handle.kill()
        process.wait()
    job.send(map(support.label_of, records[1800:]), labels)
    summary = job.run().summary

    job.await_predictions(2000)
    published = job.predictions()
    assert sorted(line["id"] for line in published) == sorted(record["id"] for record in records)
    assert (summary["learned"], summary["late_labels"]["repeated_labels"]) == (2000, 0)
    truth = {record["id"]: record["label"] for record in records}
    hits = [line["prediction"] == truth[line["id"]] for line in published if line["prediction"]]
    assert summary["accuracy"] == pytest.approx(sum(hits) / len(hits))

    # The journal alone gives the same predictions again, in the same interleaving.
    shutil.rmtree(job.checkpoint)
    job.flags["--predictions"] = job.folder / "again.jsonl"
    assert job.run().summary["accuracy"] == summary["accuracy"]
    again = support.read_jsonl(job.folder / "again.jsonl")
    assert again == sorted(published, key=lambda line: line["record"])


def test_kafka_to_a_file(job):
    path = job.flags["--predictions"] = job.folder / "predictions.jsonl"
    job.feed(1200)
    for when, place in (STEPS[2], STEPS[3], STEPS[4], STEPS[6]):
        kill_at(job, when, place)
    result = job.run()
    job.check(result, support.read_jsonl(path))


def test_a_file_to_kafka(job, broker):
    job.records = support.stream(1200)
    job.source = support.write_csv(job.folder / "records.csv", job.records)
    for when, place in (STEPS[3], STEPS[4], STEPS[6]):
        kill_at(job, when, place)
    job.check(job.run())
    assert all(m.key().decode() == json.loads(m.value())["id"] for m in broker.read(job.output))

    shutil.rmtree(job.checkpoint)
    job.check(job.run())
    shutil.rmtree(job.checkpoint)
    support.write_csv(job.source, support.stream(1200, seed=5))
    result = job.run()
    assert result.status == 1 and "does not hold the records" in result.log


def test_a_pipe_to_kafka_takes_each_runs_input_as_new(job):
    job.source, job.records = "-", support.stream(200)
    for part in (job.records[:120], job.records[120:]):
        lines = "".join(json.dumps(record) + "\n" for record in part)
        result = support.run_process(*job.arguments(), input=lines)
    job.check(result)


def test_serving_goes_on_from_the_journal_without_reading_old_records(job, broker):
    job.feed(150)
    job.check(job.run())
    served = broker.topic("served")
    words = ["predict", job.flags["--snapshots"], job.source, "--until-end", "--json"]
    words += ["--predictions", broker.address(served), "--kafka-client", job.library]
    assert support.command(*words).summary["records"] == 150
    broker.delete_before(job.input, 40)
    job.feed(60)
    assert support.command(*words).summary["records"] == 210
    wait_until(lambda: len(broker.read(served)) >= 210, "the served predictions")
    ids = sorted(json.loads(message.value())["id"] for message in broker.read(served))
    assert ids == sorted(record["id"] for record in job.records)


def test_a_commit_whose_answer_is_lost_is_not_repeated(job):
    job.feed(400)
    module = {"kafka-python": "python_client", "confluent-kafka": "confluent_client"}[job.library]
    place = f"streamtree.kafka.{module}:_Producer.transact"
    result = job.run_with_fault("fail", "after", place, 4, more=SMALL_BATCHES)
    assert "the answer was lost" in result.log
    job.check(result)


def await_pause(process):
    _, status = os.waitpid(process.handle.pid, os.WUNTRACED)
    assert os.WIFSTOPPED(status), process.log


def test_a_pause_past_the_transaction_timeout(job, broker):
    job.feed(400)
    short = ("--kafka", "transaction.timeout.ms=3000", "--until-end", *SMALL_BATCHES)
    process = job.start(*short, fault=("pause", "before", "commit", 4))
    await_pause(process)
    with KafkaAdminClient(bootstrap_servers=broker.servers) as admin:
        wait_until(
            lambda: admin.describe_transactions([job.name])[job.name].state == "CompleteAbort",
            "the broker to abort the transaction",
        )
    process.handle.send_signal(signal.SIGCONT)
    result = process.wait()
    assert "waiting for Kafka" in result.log
    job.check(result)


def test_a_twin_fences_an_idle_process_and_takes_over_its_files(job):
    path = job.flags["--predictions"] = job.folder / "predictions.jsonl"
    job.feed(200)
    first = job.start()
    wait_until(lambda: path.exists() and path.read_text().count("\n") == 200, "the first process")

    wrong = job.run("--set", "max_depth=2", "--checkpoint", job.folder / "other", "--overwrite")
    assert wrong.status == 2 and "max_depth" in wrong.log and first.handle.poll() is None

    result = job.run()
    fenced = first.wait()
    assert fenced.status == 1 and f"another process has taken over the job {job.name}" in fenced.log
    job.check(result, support.read_jsonl(path))


def test_a_twin_fences_a_process_that_hangs_in_a_transaction(job):
    job.feed(400)
    first = job.start(*SMALL_BATCHES, fault=("pause", "before", "commit", 5))
    await_pause(first)
    second = job.start()
    job.await_predictions()
    first.handle.send_signal(signal.SIGCONT)
    fenced = first.wait()
    assert fenced.status == 1 and "fenced" in fenced.log
    job.feed(100)
    job.await_predictions()
    job.check(second.stop())


def await_readiness(port, answer):
    wait_until(lambda: ask(port, "/readyz") == answer, f"the answer {answer}")


def test_a_broker_restart_is_waited_out(broker, tmp_path):
    """Both clients share the one restart, which is slow: idle, and in mid-transaction."""
    jobs = []
    for library in ("kafka-python", "confluent-kafka") * 2 + ("kafka-python",):
        (folder := tmp_path / str(len(jobs))).mkdir()
        jobs.append(KafkaJob(broker, library, folder))
        jobs[-1].feed(300)
    try:
        ports = [free_port(), free_port()]
        idle = [job.start("--metrics-port", port) for job, port in zip(jobs, ports, strict=False)]
        busy = [j.start(*SMALL_BATCHES, fault=("pause", "before", "commit", 4)) for j in jobs[2:]]
        for job in jobs[:2]:
            job.await_predictions()
        for process in busy:
            await_pause(process)
        assert [ask(port, "/readyz")[0] for port in ports] == [200, 200]
        broker.stop()
        try:
            for process in busy:
                process.handle.send_signal(signal.SIGCONT)
            for process in idle:
                process.await_log("waiting for Kafka")
            for port in ports:
                await_readiness(port, (503, "waiting for Kafka"))
                assert ask(port, "/healthz")[0] == 200
            # A signal ends even a commit that would wait for ever.
            stopped = busy[0].stop()
        finally:
            broker.start()
        assert stopped.status == 1 and "stopped while waiting for Kafka" in stopped.log
        busy[0] = jobs[2].start()
        for port in ports:
            await_readiness(port, (200, '{"status":"ok"}'))
        for job, process in zip(jobs, idle + busy, strict=True):
            job.feed(100)
            job.await_predictions()
            job.check(process.stop())
    finally:
        for job in jobs:
            job.kill_all()


ASK_FOR_OFFSETS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from streamtree.base.stop import Stop, patiently
from streamtree.kafka.connection import connect

def ask(client):
    return patiently(lambda: client.committed("in"), Stop())

clients = [connect(sys.argv[1], library=sys.argv[2], name=f"job{n}") for n in range(12)]
print(list(ThreadPoolExecutor(len(clients)).map(ask, clients)))
"""


def test_a_group_whose_coordinator_is_not_ready(library, tmp_path):
    """A new cluster names a coordinator before it serves. The wait is longer with many."""
    if not can_run_locally():
        unavailable("a new broker needs Java 25 and Maven")
    new = LocalBroker(tmp_path, "offsets.topic.num.partitions=50")
    new.start()
    try:
        new.topic(name="in")
        words = [sys.executable, "-c", ASK_FOR_OFFSETS, new.servers, library]
        result = subprocess.run(words, capture_output=True, text=True, timeout=120)
    finally:
        new.stop()
    assert (result.returncode, result.stdout) == (0, f"{[{}] * 12}\n"), result.stderr


def test_a_full_disk_and_then_a_damaged_checkpoint(job):
    job.feed(900)
    place = "streamtree.loop.checkpoints:Checkpoints.save"
    result = job.run_with_fault("fill-disk", "before", place, 4, more=SMALL_BATCHES)
    assert result.status == 1 and "cannot write a checkpoint" in result.log

    _, newest = sorted(job.checkpoint.glob("checkpoint-*.bin"))
    content = bytearray(newest.read_bytes())
    content[-20] ^= 1
    newest.write_bytes(content)
    result = job.run()
    assert "is damaged" in result.log and "resumed from the checkpoint at record 130" in result.log
    job.check(result)


def test_no_checkpoint_and_expired_offsets(job, broker):
    job.feed(500)
    job.check(job.run(*SMALL_BATCHES))
    shutil.rmtree(job.checkpoint)
    wait_until(lambda: sum(broker.committed(job.name, job.input).values()) == 500, "the offsets")
    broker.admin.delete_consumer_groups([job.name])[job.name].result()
    snapshots = len(broker.read(job.snapshots))

    job.check(job.run())
    wait_until(lambda: sum(broker.committed(job.name, job.input).values()) == 500, "the offsets")
    assert len(broker.read(job.snapshots)) == snapshots
    job.feed(100)
    job.check(job.run())


def test_a_replay_with_little_room_and_the_other_client(job, monkeypatch):
    """Partitions that run ahead of the journal's order are paused, and lose nothing by it."""
    job.feed(1500)
    job.check(job.run(*SMALL_BATCHES))
    shutil.rmtree(job.checkpoint)
    monkeypatch.setattr("streamtree.kafka.reader.BATCH_BYTES", 5000)
    monkeypatch.setattr("streamtree.kafka.reader.POLL_MESSAGES", 100)
    job.feed(300)
    other = "kafka-python" if job.library == "confluent-kafka" else "confluent-kafka"
    job.check(job.run("--kafka-client", other))


def test_offsets_that_lead_the_journal_only_by_markers_are_no_alarm(job, broker):
    job.feed(30)
    job.check(job.run())
    producer = broker.producer(**{"transactional.id": broker.name("writer")})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(job.input, b"never committed", partition=0)
    producer.flush(60)
    producer.abort_transaction(60)
    # Ten records, the aborted message and its marker.
    moved = ConsumerGroupTopicPartitions(job.name, [TopicPartition(job.input, 0, 12)])
    broker.admin.alter_consumer_group_offsets([moved])[job.name].result()
    job.feed(30)
    job.check(job.run())


@pytest.mark.parametrize("deleted", ["published records", "unread records", "journal entries"])
def test_what_retention_deleted_is_never_skipped_silently(job, broker, deleted):
    job.feed(300)
    job.check(job.run(*SMALL_BATCHES))
    job.feed(90)
    if deleted == "unread records":
        broker.delete_before(job.input, 110)
    else:
        shutil.rmtree(job.checkpoint)
        broker.delete_before(job.input if "records" in deleted else f"{job.name}.journal", 10)
    refused = job.run()
    assert refused.status == 1 and "--skip-lost" in refused.log
    assert len(job.predictions()) == 300

    result = job.run("--skip-lost")
    assert "going on with what is left" in result.log and result.summary["learned"] < 390
    expected = 380 if deleted == "unread records" else 390
    job.await_predictions(expected)
    published = job.predictions()
    assert len(published) == expected
    assert all(len({line[name] for line in published}) == expected for name in ("id", "record"))
    assert job.run().summary["learned"] == result.summary["learned"]


def test_a_deleted_journal_does_not_cause_repeats(job, broker):
    job.feed(100)
    job.check(job.run())
    journal = f"{job.name}.journal"
    broker.admin.delete_topics([journal])[journal].result()
    wait_until(lambda: not broker.partitions(journal), "the journal to go")
    shutil.rmtree(job.checkpoint)
    refused = job.run()
    assert refused.status == 1 and "has read further" in refused.log

    job.feed(30)
    assert job.run("--skip-lost").summary["learned"] == 30
    job.await_predictions()
    assert len(job.predictions()) == 130
