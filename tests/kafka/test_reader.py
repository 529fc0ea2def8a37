"""The two clients and the reader, on a real broker."""

import contextlib

import polars as pl
import pytest

from streamtree.base import stop as stop_module
from streamtree.base.output import Lines
from streamtree.base.stop import Stop
from streamtree.errors import StreamtreeError
from streamtree.kafka import reader as reader_module
from streamtree.kafka.client import Outgoing
from streamtree.kafka.connection import connect
from streamtree.kafka.epochs import find_rewrites
from streamtree.kafka.reader import TopicReader
from streamtree.kafka.topics import LineTopic
from tests.kafka.broker import wait_until


@pytest.fixture
def client(broker, library):
    name = broker.name("client")
    with contextlib.closing(connect(broker.servers, library=library, name=name)) as client:
        yield client


@pytest.fixture
def open_reader(client):
    with contextlib.ExitStack() as stack:
        yield lambda topic: stack.enter_context(
            contextlib.closing(TopicReader(client, topic, Stop(), skip_lost=False))
        )


def test_messages_have_their_times_and_headers(broker, client, open_reader):
    topic, producer = broker.topic(partitions=2, config={"retention.ms": "-1"}), broker.producer()
    producer.produce(topic, b"a", b"key", 0, timestamp=1000, headers=[("h", b"1"), ("h", None)])
    producer.produce(topic, b"b", None, 0, timestamp=3000)
    producer.produce(topic, b"c", None, 1, timestamp=1500)
    producer.flush(60)
    reader = open_reader(topic)
    reader.fetch_until({0: 2, 1: 1})
    first, second = reader.held(0)
    assert first[:6] == (0, 0, b"key", b"a", 1000, [("h", b"1"), ("h", None)])
    assert second[4] == 3000 and not second[5]
    assert reader.offsets_at(2000) == {0: 1, 1: 1}
    assert reader.offsets_at(-2) == {0: 0, 1: 0}
    assert client.cluster_id() == broker.admin.list_topics(timeout=60).cluster_id


def test_a_signal_lets_a_read_finish_but_not_wait_for_ever(broker, client, monkeypatch):
    topic, stop = broker.topic(), Stop()
    broker.send(topic, [b"a", b"b"])
    stop.requested = True
    monkeypatch.setattr(stop_module, "GRACE_SECONDS", 120)
    with contextlib.closing(TopicReader(client, topic, stop, skip_lost=False)) as reader:
        assert find_rewrites(client, topic, {0: 2}, {0: 0}, stop) == {}
        assert [message[3] for message in reader.scan({0: 2})] == [b"a", b"b"]
        stop.grace_ends = 0.0
        with pytest.raises(StreamtreeError, match="stopped while waiting for Kafka"):
            list(reader.scan({0: 3}))


def test_headers_are_published_unless_they_would_not_fit(broker, client):
    topic = LineTopic(client, broker.topic(config={"max.message.bytes": "4000"}), Stop())
    headers = [[("trace", b"7")], None, [("huge", b"x" * 5000)]]
    keys = pl.Series([None] * 3, dtype=pl.Binary)
    lines = Lines(text=pl.Series(['{"a":1}'] * 3), keys=keys, headers=headers)
    with contextlib.closing(client.producer(topic.limit)) as producer:
        producer.fence()
        producer.transact([topic.messages(lines)], {})
    messages = wait_until(lambda: broker.read(topic.topic), "the messages")
    assert [message.headers() for message in messages] == [headers[0], None, None]


def test_filling_reaches_every_partition_in_bounded_memory(broker, open_reader, monkeypatch):
    monkeypatch.setattr(reader_module, "BATCH_BYTES", 10_000)
    monkeypatch.setattr(reader_module, "POLL_MESSAGES", 50)
    topic = broker.topic(partitions=3)
    broker.send(topic, [b"x" * 100] * 6000)
    reader, taken = open_reader(topic), {0: [], 1: [], 2: []}
    ends = reader.log_offsets(end=True)
    while reader.offsets() != ends:
        held = reader.fill(ends, 20, 30)
        assert all(held[p] for p, at in reader.offsets().items() if at < ends[p])
        assert sum(map(len, held.values())) < 400
        for partition, offsets in taken.items():
            offsets += [message[1] for message in reader.hand_out(partition, 250)]
    assert all(offsets == list(range(2000)) for offsets in taken.values())


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_what_is_published_under_each_codec_can_be_read(broker, library, codec):
    topic, values = broker.topic(), [b"%d " % number * 5000 for number in range(20)]
    options, name = {"compression.type": codec}, broker.name("client")
    client = connect(broker.servers, library=library, options=options, name=name)
    with contextlib.closing(client), contextlib.closing(client.producer(2**18)) as producer:
        producer.fence()
        producer.transact([Outgoing(topic, [None] * 20, values)], {})
    assert [message.value() for message in wait_until(lambda: broker.read(topic), codec)] == values


def test_a_deleted_topic_is_not_created_again(broker, client, open_reader):
    topic = broker.topic()
    broker.send(topic, [b"a"])
    reader = open_reader(topic)
    assert list(reader.scan({0: 1}))
    broker.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: not reader.take(1, 0.2) and reader.unreachable, "the reader to notice")
    assert reader.lag() is None
    reader.close()  # a new consumer asks for the topic by name
    assert not reader.take(1, 1)
    assert topic not in client.topic_names()
