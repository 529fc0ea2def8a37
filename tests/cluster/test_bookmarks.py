"""The changelog says where a worker goes on, whatever has become of the group's offsets."""

import datetime
import json
import shutil

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from quixstreams import Application

from streamtree.cluster import predict_then_learn
from streamtree.errors import StreamtreeError
from tests.cluster.support import check_against_oracle
from tests.kafka.broker import wait_until
from tests.loop import support


def test_offsets_that_are_deleted_or_moved_back_repeat_nothing(cluster):
    broker, state = cluster.broker, cluster.folder / "state"
    cluster.feed(400)
    assert cluster.run("--checkpoint", state).summary["records"] == 400

    broker.delete_group(cluster.name)
    cluster.feed(100)
    assert cluster.run("--checkpoint", state).summary["records"] == 100

    shutil.rmtree(state)
    start = ConsumerGroupTopicPartitions(
        cluster.name, [TopicPartition(cluster.input, number, 0) for number in range(4)]
    )
    broker.admin.alter_consumer_group_offsets([start])[cluster.name].result()
    cluster.feed(100)
    assert cluster.run().summary["records"] == 100
    check_against_oracle(cluster.predictions(), cluster.pairs)


def test_a_quiet_topic_of_labels_keeps_its_place(cluster):
    labels = cluster.broker.topic("labels", partitions=4)
    flags, records = ("--labels", cluster.broker.address(labels)), support.stream(60)
    cluster.send([(b"a", support.unlabelled(record)) for record in records[:30]])
    cluster.send([(b"a", support.label_of(record)) for record in records[:30]], labels)
    assert cluster.run(*flags).summary["learned"] == 30
    cluster.send([(b"a", support.unlabelled(record)) for record in records[30:]])
    assert cluster.run(*flags).summary["records"] == 30

    cluster.broker.delete_group(cluster.name)
    summary = cluster.run(*flags).summary
    assert (summary["records"], summary["labels"]) == (0, 0)
    assert sum(cluster.broker.committed(cluster.name, labels).values()) == 30


def test_a_topic_that_was_made_again_is_not_read_from_the_old_offsets(cluster):
    broker = cluster.broker
    cluster.feed(40)
    assert cluster.run().summary["records"] == 40
    broker.admin.delete_topics([cluster.input])[cluster.input].result()
    wait_until(lambda: not broker.partitions(cluster.input), "the topic to go")
    broker.topic(partitions=4, name=cluster.input)
    cluster.feed(100)
    refused = cluster.run()
    assert refused.status == 1 and "deleted and made again" in refused.log
    assert cluster.run("--skip-lost").summary["records"] == 100
    check_against_oracle(cluster.predictions(), cluster.pairs)


@pytest.mark.parametrize("start", ["end", "a time"])
def test_a_new_job_starts_where_it_is_told_and_an_old_one_where_it_was(cluster, start):
    producer, now = cluster.broker.producer(), datetime.datetime.now(datetime.UTC)
    for minutes, record in enumerate(support.stream(10, start=1000)):
        then = int(now.timestamp() - 60 * (10 - minutes)) * 1000
        producer.produce(cluster.input, json.dumps(record).encode(), b"old", timestamp=then)
    producer.flush(60)
    flags = ("--start", "end" if start == "end" else now - datetime.timedelta(minutes=3.5))
    assert cluster.run(*flags).summary["records"] == (0 if start == "end" else 3)
    cluster.broker.delete_group(cluster.name)
    cluster.feed(50)
    assert cluster.run(*flags).summary["records"] == 50


def test_keyless_predictions_spread_over_the_partitions(cluster):
    cluster.output = cluster.broker.topic("out", partitions=8)
    cluster.send([(None, record) for record in support.stream(400)])
    # Left to itself, librdkafka stays with one partition for some milliseconds.
    cluster.run("--per", "partition", "--kafka", "sticky.partitioning.linger.ms=0")
    cluster.predictions(400)
    assert len({message.partition() for message in cluster.broker.read(cluster.output)}) == 8


def test_a_quix_that_lacks_a_hook_is_refused_at_the_start(cluster, monkeypatch):
    app = Application(
        cluster.broker.servers, processing_guarantee="exactly-once", state_dir=cluster.folder
    )
    frame = app.dataframe(app.topic(cluster.input))
    monkeypatch.delattr(Application, "_on_lost")
    with pytest.raises(StreamtreeError, match=r"lacks Application\._on_lost"):
        predict_then_learn(app, frame, target="label")
