"""No prediction uses a label from its future, and no quiet partition holds one up."""

import json
import random
import shutil
import signal
import time

import pytest

import streamtree
from tests.kafka.broker import wait_until
from tests.loop import support

DELAY = 120  # records


def stamp(number):
    return 1_700_000_000_000 + 3_000 * number


def send(broker, topic, timed):
    """Deal (milliseconds, row) over the partitions unevenly."""
    producer, rng, partitions = broker.producer(), random.Random(1), broker.partitions(topic)
    for time_ms, row in timed:
        partition = min(rng.choices(partitions, k=2))
        producer.produce(topic, json.dumps(row).encode(), partition=partition, timestamp=time_ms)
    assert producer.flush(60) == 0


@pytest.fixture
def late(job, broker):
    """The job reads two topics that keep messages of any age."""
    job.input, job.labels = (broker.topic("in", n, {"retention.ms": "-1"}) for n in (3, 2))
    job.source, job.flags["--labels"] = broker.address(job.input), broker.address(job.labels)
    return job


def send_records(job, records, first=0):
    rows = map(support.unlabelled, records)
    send(job.broker, job.input, ((stamp(n), row) for n, row in enumerate(rows, first)))


def send_labels(job, records):
    rows = map(support.label_of, records)
    send(job.broker, job.labels, ((stamp(n + DELAY), row) for n, row in enumerate(rows)))


def check_honest(lines, records):
    lines, model = sorted(lines, key=lambda line: line["record"]), streamtree.ITIClassifier()
    assert [line["id"] for line in lines] == [record["id"] for record in records]
    for number, (line, record) in enumerate(zip(lines, records, strict=True)):
        expected = model.predict_proba_one(support.features(record))
        assert line["probabilities"] == pytest.approx(expected), number
        if number >= DELAY:
            due = records[number - DELAY]
            model.learn_one(support.features(due), due["label"])


def test_a_backlog_is_replayed_as_it_happened_across_kills(late, monkeypatch):
    records = support.stream(1500)
    send_labels(late, records)
    send_records(late, records)
    small = ("--snapshot-every", 170, "--checkpoint-every", 400)
    killed = late.run_with_fault("kill", "after", "commit", 7, more=small)
    assert killed.status == -signal.SIGKILL, killed.log
    monkeypatch.setattr("streamtree.kafka.reader.POLL_MESSAGES", 60)
    monkeypatch.setattr("streamtree.kafka.reader.BATCH_BYTES", 20_000)
    assert late.run().summary["learned"] == 1500
    late.await_predictions(1500)
    check_honest(late.predictions(), records)

    shutil.rmtree(late.checkpoint)
    late.flags["--predictions"] = late.folder / "again.jsonl"
    assert late.run().summary["learned"] == 1500
    check_honest(support.read_jsonl(late.folder / "again.jsonl"), records)


def test_timeouts_on_topics_with_kills_give_what_two_files_do(late):
    records = support.stream(1500)
    rows = [(stamp(n), support.unlabelled(record)) for n, record in enumerate(records)]
    told = [(n, record) for n, record in enumerate(records) if record["label"] != "no"]
    labels = [(stamp(n + DELAY), support.label_of(record)) for n, record in told]
    send(late.broker, late.input, rows)
    send(late.broker, late.labels, labels)
    timeout = ("--label-timeout", "10m", "--default-label", "no")
    late.flags["--checkpoint"] = None
    for commit in (4, 6):
        more = (*timeout, "--snapshot-every", 170, "--checkpoint-every", 400)
        killed = late.run_with_fault("kill", "after", "commit", commit, more=more)
        assert killed.status == -signal.SIGKILL, killed.log
    summary = late.run(*timeout).summary
    late.await_predictions(1500)

    files = [
        support.write_jsonl(late.folder / name, [row | {"at": at} for at, row in timed])
        for name, timed in (("in.jsonl", rows), ("labels.jsonl", labels))
    ]
    words = ["--target", "label", "--id", "id", "--time", "at", "--ignore", "at", *timeout]
    out = late.folder / "out.jsonl"
    expected = support.run(files[0], "--labels", files[1], *words, "--predictions", out).summary
    assert summary["late_labels"] == expected["late_labels"] and summary["learned"] > 1200
    published = {line["id"]: line["probabilities"] for line in late.predictions()}
    assert published == {line["id"]: line["probabilities"] for line in support.read_jsonl(out)}
    assert len(late.predictions()) == 1500


def test_a_field_gives_the_times_in_place_of_the_timestamps(late):
    records = support.stream(600)
    labels = [support.label_of(r) | {"at": stamp(n + DELAY)} for n, r in enumerate(records)]
    late.send(labels, late.labels)
    late.send(support.unlabelled(r) | {"at": stamp(n)} for n, r in enumerate(records))
    assert late.run("--time", "at", "--ignore", "at").summary["learned"] == 600
    late.await_predictions(600)
    check_honest(late.predictions(), records)


def test_partitions_of_one_topic_are_merged_too(late):
    late.flags["--labels"], late.records = None, support.stream(2500)
    send(late.broker, late.input, ((stamp(n), row) for n, row in enumerate(late.records)))
    late.check(late.run())
    lines = sorted(late.predictions(), key=lambda line: line["record"])
    assert [line["id"] for line in lines] == [record["id"] for record in late.records]


def test_quiet_partitions_hold_up_neither_predictions_nor_labels(late):
    process = late.start("--snapshot-every", "0.2s")
    records = support.stream(3)
    for count, record in enumerate(records, 1):
        late.send([support.unlabelled(record)], partition=1)
        late.await_predictions(count)
    late.send(map(support.label_of, records), late.labels, partition=0)
    wait_until(lambda: late.snapshot()["run"]["learned"] == 3, "the labels")
    assert process.stop().summary["learned"] == 3


def test_labels_that_are_written_ahead_of_flowing_records_keep_their_place(late, monkeypatch):
    monkeypatch.setattr("streamtree.loop.feed.QUIET_SECONDS", 3600)
    records, sent = support.stream(600), [200]
    send_labels(late, records)
    send_records(late, records[:200])

    def send_more(progress, totals, lag):
        """Runs between the job's batches: more records whenever it has caught up."""
        if totals.counts.records == 600:
            signal.raise_signal(signal.SIGTERM)
        elif totals.counts.records == sent[0]:
            time.sleep(0.2)
            send_records(late, records[sent[0] : sent[0] + 200], sent[0])
            sent[0] += 200

    monkeypatch.setattr("streamtree.loop.progress.Progress.update", send_more)
    assert support.run(*late.arguments()).summary["learned"] == 600 - DELAY
    late.await_predictions(600)
    check_honest(late.predictions(), records)
