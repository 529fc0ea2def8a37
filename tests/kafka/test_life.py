"""A job's life under default settings: where it starts, what it keeps, and when it stops."""

import datetime
import itertools
import json
import shutil
import stat
import time

import pytest

from tests.kafka.broker import wait_until
from tests.loop import support


@pytest.fixture
def library():
    """Nothing here is up to the client."""
    return "kafka-python"


def ids(lines):
    return sorted(line["id"] for line in lines)


@pytest.mark.parametrize("flag", ["--snapshots", "--rejects"])
def test_an_unnamed_job_goes_on_when_a_destination_is_added_or_dropped(job, broker, flag):
    job.flags |= {"--name": None, "--checkpoint": None, "--snapshots": None}
    names = set()
    for destination in (None, broker.address(broker.name("more")), job.folder / "more", None):
        job.feed(50)
        job.flags[flag] = destination
        summary = job.run().summary
        names.add(summary["name"])
        assert summary["learned"] == len(job.records)
    job.await_predictions()
    support.check_against_oracle(job.predictions(), job.records)
    assert len(names) == 1

    refused = job.run("--labels", broker.address(broker.topic("labels")))
    assert refused.status == 2 and "another --name" in refused.log


def test_an_unnamed_job_is_found_from_a_destination_that_it_began_with(job):
    job.flags |= {"--name": None, "--checkpoint": None, "--snapshots": job.folder / "trees"}
    job.feed(50)
    name = job.run().summary["name"]
    job.flags["--snapshots"] = None
    assert job.run().summary["name"] == name


@pytest.mark.parametrize("to_file", [False, True])
def test_an_unnamed_job_prints_and_writes_nothing_twice_either(job, to_file):
    path, printed = job.folder / "out.jsonl", []
    job.flags |= {"--name": None, "--checkpoint": None, "--predictions": path if to_file else "-"}
    for snapshots in (None, job.folder / "trees"):
        job.feed(50)
        job.flags["--snapshots"] = snapshots
        result = job.run()
        assert result.summary["learned"] == len(job.records)
        printed += map(json.loads, result.out.splitlines()[:-1])
    support.check_against_oracle(support.read_jsonl(path) if to_file else printed, job.records)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_limit_can_be_raised_on_a_restart(job, state_folder, has_checkpoint):
    job.flags["--checkpoint"] = None
    records = support.stream(60)
    job.send(map(support.unlabelled, records[:20]), partition=0)
    assert job.run("--max-waiting", 20).summary["predicted"] == 20
    if not has_checkpoint:
        shutil.rmtree(state_folder / "streamtree")
    job.send(map(support.unlabelled, records[20:]), partition=0)
    job.send(map(support.label_of, records), partition=0)
    assert job.run("--max-waiting", 60, "--waiting-memory", 4096).summary["learned"] == 60
    job.await_predictions(60)
    assert ids(job.predictions()) == ids(records)


def test_the_default_checkpoint_outlives_retention(job, broker, state_folder):
    job.flags["--checkpoint"] = None
    job.feed(300)
    job.check(job.run())
    (folder,) = (state_folder / "streamtree").iterdir()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("*.bin"))}
    assert modes == {0o700, 0o600}
    broker.delete_before(job.input, 100)
    job.feed(60)
    job.check(job.run())

    # Under the same name, a job on topics that were made again knows nothing of it.
    for topic in (f"{job.name}.journal", job.input):
        broker.admin.delete_topics([topic])[topic].result()
        wait_until(lambda topic=topic: not broker.partitions(topic), "the topic to go")
    broker.topic(name=job.input, partitions=3)
    job.feed(30)
    assert "resumed" not in job.run().log


def test_a_new_output_file_is_filled_from_the_first_record(job, broker):
    job.flags["--checkpoint"] = None
    for name in ("monday", "tuesday", "tuesday"):
        job.feed(60)
        job.flags["--predictions"] = path = job.folder / name
        result = job.run()
        job.check(result, support.read_jsonl(path))
    assert "replaying" not in result.log

    broker.delete_before(job.input, 30)
    job.flags["--predictions"] = path = job.folder / "wednesday"
    job.feed(30)
    assert "--skip-lost" in job.run().log
    assert job.run("--skip-lost", "--overwrite").summary["learned"] == 210
    assert ids(support.read_jsonl(path)) == ids(job.records[180:])


def test_a_job_needs_its_first_model_no_more_once_it_has_begun(job):
    history = support.write_jsonl(job.folder / "history.jsonl", support.stream(200, start=900))
    model = job.folder / "model"
    support.run(history, "--target", "label", "--id", "id", "--save-model", model)
    job.flags |= {"--checkpoint": None, "--from-model": model}
    job.feed(30)
    assert job.run().summary["model"]["records_held"] == 230
    model.unlink()
    job.feed(30)
    assert job.run().summary["model"]["records_held"] == 260


def test_the_end_is_where_the_first_run_found_it(job):
    job.feed(40)
    job.flags["--checkpoint"] = None
    assert job.run("--start", "end").summary["records"] == 0
    for count in (30, 60):
        job.feed(30)
        job.flags["--checkpoint"] = job.folder / f"empty-{count}"
        assert job.run("--start", "end").summary["records"] == count
    job.await_predictions(60)
    support.check_against_oracle(job.predictions(), job.records[40:])


def test_an_unnamed_job_keeps_its_start_when_a_destination_is_added(job):
    job.flags |= {"--name": None, "--checkpoint": None, "--snapshots": None}
    job.feed(40)
    assert job.run("--start", "end").summary["records"] == 0
    job.feed(30)
    assert job.run("--start", "end", "--snapshots", job.folder / "trees").summary["records"] == 30


def test_run_and_predict_start_at_a_time(job, broker):
    job.feed(40)
    time.sleep(0.01)
    moment = datetime.datetime.now(datetime.UTC).isoformat()
    time.sleep(0.01)
    job.feed(2)
    assert job.run("--start", moment).summary["records"] == 2
    wait_until(job.snapshot, "a snapshot")
    words = ["predict", job.flags["--snapshots"], job.source, "--until-end", "--start", moment]
    served = support.command(*words)
    assert ids(map(json.loads, served.out.splitlines())) == ids(job.records[40:])


@pytest.mark.parametrize("flags", [("--format", "csv"), ("--delimiter", ",", "--header-line", 1)])
def test_a_tree_from_a_table_serves_a_topic_of_json(job, flags):
    job.feed(200, partition=0)
    table, trees = support.write_csv(job.folder / "in.csv", job.records), job.folder / "trees"
    support.run(table, "--target", "label", "--id", "id", "--snapshots", trees, *flags)
    answers = [
        [json.loads(line)["probabilities"] for line in served.out.splitlines()]
        for served in (
            support.command("predict", trees, table),
            support.command("predict", trees, job.source, "--until-end"),
        )
    ]
    assert len(answers[0]) == 200 and answers[0] == answers[1]


def test_the_parts_of_a_message_can_be_named_and_its_headers_follow_it(job, broker):
    producer, records = broker.producer(), support.stream(300)
    for record in records:
        headers = [("truth", record["label"].encode()), ("colour", record["colour"].encode())]
        value = json.dumps({"x": record["x"], "y": record["y"]}).encode()
        producer.produce(job.input, value, record["id"].encode(), 0, headers=headers)
    producer.produce(job.input, b"{bad", None, 0, headers=[("trace", b"\xff")])
    producer.flush(60)
    job.flags |= {"--id": "kafka.key", "--target": "kafka.header.truth"}
    flags = ("--features", "x,y,kafka.header.colour", "--keep", "kafka.timestamp")
    assert job.run(*flags).summary["learned"] == 300

    job.await_predictions(300)
    features = {each["name"] for each in job.snapshot()["features"]}
    assert features == {"x", "y", "kafka.header.colour"}
    sent = {message.key(): message for message in broker.read(job.input)}
    for message in broker.read(job.output):
        line, original = json.loads(message.value()), sent[message.key()]
        assert message.headers() == original.headers()
        assert (line["id"], line["label"]) == (
            original.key().decode(),
            message.headers()[0][1].decode(),
        )
        kept = datetime.datetime.fromisoformat(line["fields"]["kafka.timestamp"])
        assert round(kept.timestamp() * 1000) == original.timestamp()[1]
    (reject,) = wait_until(lambda: broker.read(f"{job.name}.rejects"), "the reject")
    assert reject.headers() == [("trace", b"\xff")]

    served = support.command("predict", job.flags["--snapshots"], job.source, "--until-end")
    lines = [json.loads(line) for line in served.out.splitlines()]
    assert [(p["id"], p["label"]) for p in lines] == [(r["id"], r["label"]) for r in records]

    out = broker.topic("served")
    words = ["--predictions", broker.address(out), "--until-end"]
    assert support.command("predict", job.flags["--snapshots"], job.source, *words).status == 0
    wait_until(lambda: len(broker.read(out)) == 300, "the predictions")
    assert all(each.headers() == sent[each.key()].headers() for each in broker.read(out))


def test_a_label_in_a_header_needs_no_value(job, broker):
    producer, records, labels = broker.producer(), support.stream(90), broker.topic("labels")
    for record, value in zip(records, itertools.cycle([None, b"", b"{}"])):
        producer.produce(job.input, json.dumps(support.features(record)), record["id"])
        producer.produce(labels, value, record["id"], headers={"truth": record["label"]})
    producer.produce(labels, None, "r0")
    producer.flush(60)
    job.flags |= {"--id": "kafka.key", "--target": "kafka.header.truth"}
    summary = job.run("--labels", broker.address(labels)).summary
    assert summary["learned"] == 90
    assert summary["rejects"]["reasons"] == {"the message is a tombstone": 1}


def test_a_time_that_no_record_has_stops_the_job(job):
    job.feed(50)
    result = job.run("--time", "when", "--label-timeout", "1h")
    assert result.status == 2 and "when" in result.log


@pytest.mark.parametrize("good", [0, 300])
def test_a_change_of_framing_stops_the_job_before_it_is_committed(job, broker, good):
    job.feed(good)
    time.sleep(0.01)
    broker.send(job.input, [b"\0\0\0\0\1\2avro"] * 1500)
    for arguments in (job.arguments(), job.arguments("--until-end")):
        result = support.run(*arguments)
        assert result.status == 1 and "--schema-registry" in result.log
    job.await_predictions()
    assert sum(broker.committed(job.name, job.input).values()) == good
    assert not broker.read(f"{job.name}.rejects")

    summary = job.run("--skip-bad").summary
    assert list(summary["rejects"]["reasons"].values()) == [1500]
    assert f"{job.name}.rejects" in summary["rejects"]["records"]
    job.feed(30)
    assert job.run("--skip-bad").summary["learned"] == good + 30


def test_bad_messages_that_trickle_in_wait_for_a_good_one(job, broker):
    job.feed(30)
    process = job.start()
    job.await_predictions()
    for _ in range(4):
        broker.send(job.input, [b"{bad"] * 60, partition=0)
    job.feed(1, partition=0)
    wait_until(lambda: len(broker.read(f"{job.name}.rejects")) == 240, "the rejects")
    job.feed(60)
    job.await_predictions()
    for _ in range(20):
        broker.send(job.input, [b"{bad"] * 60, partition=0)
    assert process.wait().status == 1
    assert len(broker.read(f"{job.name}.rejects")) < 340


def test_tombstones_make_sense_however_many(job, broker):
    job.feed(300)
    broker.send(job.input, [None] * 2000, [b"gone"] * 2000)
    job.check(job.run())
