"""A job on a healthy broker."""

import base64
import contextlib
import hashlib
import json
import random
import re
import urllib.request

import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions

from streamtree.base.stop import Stop
from streamtree.errors import FormatError
from streamtree.formats import decode_messages
from streamtree.formats.line_format import LineFormat
from streamtree.kafka.connection import connect
from streamtree.kafka.snapshots import SnapshotReader, SnapshotTopic
from tests.kafka.broker import free_port, wait_until
from tests.loop import support


def read_at_least(broker, topic, count):
    wait_until(lambda: len(broker.read(topic)) >= count, f"{count} messages")
    return broker.read(topic)


def test_predictions_carry_key_and_position_and_offsets_are_committed(job, broker):
    job.feed(600, keys=[b"key\xff%d" % (number % 7) for number in range(600)])
    job.check(job.run())

    inputs = {(m.partition(), m.offset()): m for m in broker.read(job.input)}
    for message in broker.read(job.output):
        line = json.loads(message.value())
        original = inputs[line["partition"], line["offset"]]
        assert (line["topic"], line["id"]) == (job.input, json.loads(original.value())["id"])
        assert message.key() == original.key()
    wait_until(lambda: sum(broker.committed(job.name, job.input).values()) == 600, "the offsets")


def test_wide_records_are_not_parsed_over_and_over(job, broker, monkeypatch):
    offered = []

    def counting(values, *arguments, **options):
        offered.append(len(values))
        return decode_messages(values, *arguments, **options)

    monkeypatch.setattr("streamtree.formats.messages.decode_messages", counting)
    monkeypatch.setattr("streamtree.formats.decoded.MAX_CELLS", 300)
    monkeypatch.setattr(LineFormat.decode, "__defaults__", (300,))
    job.feed(900)
    job.check(job.run())
    assert len(offered) > 10 and sum(offered) <= 3 * 900


def test_bad_messages_are_kept_with_their_reasons(job, broker):
    job.records = support.stream(2)
    first, last = (json.dumps(record).encode() for record in job.records)
    broker.send(job.input, [first, b"{bad", b"\xff", b"[]", None, last], [b"k"] * 6)
    result = job.run()

    job.check(result)
    assert (result.summary["records"], result.summary["rejected"]) == (6, 4)
    rejects = [json.loads(m.value()) for m in read_at_least(broker, f"{job.name}.rejects", 4)]
    assert [reject["offset"] for reject in rejects] == [1, 2, 3, 4]
    assert [reject.get("raw") for reject in rejects] == ["{bad", None, "[]", None]
    assert base64.b64decode(rejects[1]["raw_base64"]) == b"\xff"
    assert "tombstone" in rejects[3]["reason"] and all(reject["reason"] for reject in rejects)


def test_a_reject_too_large_for_its_topic_does_not_stop_the_job(job, broker):
    rejects = broker.topic("rejects", config={"max.message.bytes": "2000"})
    noise = random.Random(0).randbytes(900_000)
    broker.send(job.input, [noise])
    job.feed(20)
    job.check(job.run("--rejects", broker.address(rejects)))
    (reject,) = [json.loads(message.value()) for message in read_at_least(broker, rejects, 1)]
    assert (reject["left_out"], reject["offset"]) == (["raw_base64"], 0)


def test_the_default_reject_topic_takes_a_whole_large_message(job, broker):
    noise = random.Random(0).randbytes(900_000)
    broker.send(job.input, [noise])
    job.feed(20)
    job.check(job.run())
    (message,) = read_at_least(broker, f"{job.name}.rejects", 1)
    assert base64.b64decode(json.loads(message.value())["raw_base64"]) == noise


def test_every_codec_is_read_and_aborted_input_is_not(job, broker):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        job.feed(150, **{"compression.type": codec, "linger.ms": 100})
    producer = broker.producer(**{"transactional.id": broker.name("writer")})
    producer.init_transactions(60)
    kept, aborted = support.stream(30, start=1000), support.stream(30, start=2000)
    for records, end in (
        (kept, producer.commit_transaction),
        (aborted, producer.abort_transaction),
    ):
        producer.begin_transaction()
        for record in records:
            producer.produce(job.input, json.dumps(record).encode(), partition=0)
        producer.flush(60)
        end(60)
    job.records += kept
    read_at_least(broker, job.input, len(job.records))
    job.check(job.run())


def test_a_live_job_takes_new_partitions_serves_metrics_and_stops_cleanly(job, broker):
    port = free_port()
    process = job.start("--metrics-port", port)
    job.feed(90)
    job.await_predictions()
    broker.admin.create_partitions([NewPartitions(job.input, 5)])[job.input].result()
    wait_until(lambda: len(broker.partitions(job.input)) == 5, "the new partitions")
    job.feed(100)
    broker.send(job.input, [b"{bad"])

    def metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            found = re.findall(r"^streamtree_(\w+) (\S+)$", page.read().decode(), re.MULTILINE)
        values = {name: float(value) for name, value in found}
        return values if (values["records_total"], values.get("lag")) == (191, 0) else None

    values = wait_until(metrics, "the metrics to catch up")
    assert (values["learned_total"], values["rejected_total"]) == (190, 1)
    assert {"records_per_second", "restructurings_total", "checkpoint_age_seconds"} <= set(values)
    result = process.stop()
    job.check(result)
    assert values["rolling_accuracy"] == pytest.approx(result.summary["accuracy"])
    assert "replaying" not in job.run().log  # the signal left a checkpoint of everything


def test_late_labels_are_learned_once_across_a_restart(job, broker):
    labels = broker.topic("labels", partitions=1)
    job.flags["--labels"] = broker.address(labels)
    a, b, c = support.stream(3)
    a["label"], b["label"] = "yes", "no"
    job.send(map(support.unlabelled, (a, b)), partition=0)
    assert job.run().summary["learned"] == 0
    job.send([support.label_of(b)], labels)
    assert job.run().summary["learned"] == 1

    job.flags["--checkpoint"] = job.folder / "another"  # so that the journal alone must do
    job.send(map(support.label_of, (a, a, c)), labels)
    summary = job.run().summary

    late = summary["late_labels"]
    assert (summary["learned"], late["repeated_labels"], late["waiting_labels"]) == (2, 1, 1)
    assert sorted(line["id"] for line in job.predictions()) == [a["id"], b["id"]]
    wait_until(lambda: job.snapshot()["run"]["learned"] == 2, "the last snapshot")
    assert support.tree_of(job.snapshot()) == support.tree_after([b, a])
    wait_until(lambda: broker.committed(job.name, labels) == {0: 4}, "the labels' offsets")


def test_a_file_and_a_topic_without_times_are_read_in_step(job, broker):
    labels = broker.topic("labels")
    records = support.stream(6000)
    job.source = support.write_jsonl(job.folder / "in.jsonl", map(support.unlabelled, records))
    job.send(map(support.label_of, records), labels)
    summary = job.run("--labels", broker.address(labels), "--max-waiting", 1000).summary
    assert (summary["predicted"], summary["learned"]) == (6000, 6000)


def test_a_snapshot_past_the_message_limit_arrives_whole(job, broker):
    config = {"max.message.bytes": "1500", "cleanup.policy": "compact"}
    broker.topic(name=job.snapshots, partitions=3, config=config)
    job.feed(3000)
    job.check(job.run())
    keys = {message.key() for message in broker.read(job.snapshots)}
    assert f"{job.name}/1".encode() in keys


def test_a_reader_gets_each_models_newest_complete_snapshot(broker, library):
    topic = broker.name("snapshots")
    client = connect(broker.servers, library=library)
    writer = SnapshotTopic(client, topic, Stop())
    client.close()
    resource = ConfigResource("topic", topic)
    configs = broker.admin.describe_configs([resource])[resource].result()
    assert configs["cleanup.policy"].value == "compact"

    def publish(model, content, parts=slice(None)):
        _, keys, values, *_ = writer.messages(model, content)
        broker.send(topic, values[parts], keys[parts], **{"message.max.bytes": 2**21})

    large = hashlib.shake_128(b"incompressible").digest(2_500_000)
    publish("a", b"old")
    publish("b", b"other")
    publish("a", large)
    publish("a", large[::-1], slice(1))
    reader = SnapshotReader(broker.address(topic), library=library)
    assert reader.poll_models() == {"a": large, "b": b"other"}
    assert reader.poll() is None
    publish("b", b"new")
    assert wait_until(reader.poll, "the next snapshot") == b"new"
    reader.close()

    broker.send(topic, [b"junk"], [b"b/0"])
    publish("c", b"after")
    with contextlib.closing(SnapshotReader(broker.address(topic), library=library)) as reader:
        assert reader.poll_models() == {"a": large, "b": b"new", "c": b"after"}
        broker.send(topic, [b"junk"], [b"b/0"])
        with pytest.raises(FormatError, match="not a part of a snapshot"):
            wait_until(reader.poll, "the junk")


def test_a_missing_topic_is_named_and_not_created(job, broker):
    job.source = broker.address(missing := broker.name("missing"))
    result = job.run()
    assert result.status == 1 and f"the topic {missing} does not exist" in result.log
    assert not broker.partitions(missing)


def test_a_wrong_address_is_named(library):
    address = f"127.0.0.1:{free_port()}"
    result = support.run(f"kafka://{address}/t", "--target", "label", "--kafka-client", library)
    assert result.status == 1 and f"cannot reach Kafka at {address}" in result.log


def test_an_unknown_client_setting_is_named(job):
    result = job.run("--kafka", "sasl.mechanizm=PLAIN")
    assert result.status == 2 and "sasl.mechanizm" in result.log


def test_a_live_job_fails_if_nearly_everything_is_bad(job, broker):
    broker.send(job.input, [b"1,2,3"] * 1200)
    result = support.run(*job.arguments())
    assert result.status == 1 and "records would be rejected" in result.log
