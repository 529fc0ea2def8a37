"""`streamtree run` on a topic of Avro, beside a plain loop with Confluent's deserializer.

    python -m benchmarks.registry [--records N]

Starts its own broker and registry, as the tests do. The plain loop learns with river's Hoeffding
tree. The second table times decoding alone: ours into columns, and Confluent's into dicts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from itertools import batched
from pathlib import Path

from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from benchmarks import harness
from benchmarks.kafka import LIBRARIES, messages, plain_client
from streamtree.formats import ReadOptions, decode_messages
from tests.kafka.broker import shared_broker
from tests.registry.producing import Producer, record
from tests.registry.servers import apicurio

NUMBERS = [f"x{index}" for index in range(9)]
SCHEMA = record(
    "Sale", id="long", **dict.fromkeys(NUMBERS, "double"), region="string", label=["null", "string"]
)
PROTO = (
    'syntax = "proto3"; message Sale { int64 id = 1; string region = 2; string label = 3;'
    + "".join(f"double {name} = {number};" for number, name in enumerate(NUMBERS, 4))
    + "}"
)
CONTEXT = SerializationContext("sales", "value")
BATCH = 8_192
# The plain loop is slow, and its rate is steady by then.
PLAIN_RECORDS = 40_000


def plain_rate(library, broker, source, count, deserialize):
    model, output = harness.hoeffding(("region",)), broker.topic()
    with plain_client(library, broker, source) as (poll, send, flush):
        start, done = time.perf_counter(), 0
        while done < count:
            for value in poll():
                x = deserialize(value, CONTEXT)
                key, y = x.pop("id"), x.pop("label")
                send(output, harness.plain_step(model, x, y, id=key))
                done += 1
        flush()
        return done / (time.perf_counter() - start)


def our_rate(library, broker, source, url):
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "streamtree", "run", broker.address(source), "--until-end"]
        words += ["--target", "label", "--id", "id", "--schema-registry", url, "--json"]
        words += ["--predictions", broker.address(broker.topic()), "--kafka-client", library]
        done = subprocess.run([*words, "--checkpoint", folder], capture_output=True, check=True)
    summary = json.loads(done.stdout)
    assert summary["learned"] == summary["records"]
    return summary["records_per_second"]


def microseconds(decode, values):
    decode(values[:BATCH])
    start = time.perf_counter()
    for batch in batched(values, BATCH, strict=False):
        decode(batch)
    return (time.perf_counter() - start) / len(values) * 1e6


def compare(url, producer, count):
    texts = list(messages(count))
    records = list(map(json.loads, texts))
    avro, deserialize = producer.avro(SCHEMA, records), AvroDeserializer(producer.client)
    broker = shared_broker()
    topics = [broker.topic(partitions=4) for _ in range(3)]
    for topic, values in zip(topics, (avro[:BATCH], avro, texts), strict=True):
        broker.send(topic, values, **{"queue.buffering.max.messages": 0})
    print("| client | plain loop, records/s | streamtree | ratio | streamtree on JSON |")
    print("|---|--:|--:|--:|--:|")
    for library in LIBRARIES:
        _, ours, on_json = (our_rate(library, broker, topic, url) for topic in topics)
        plain = plain_rate(library, broker, topics[1], min(count, PLAIN_RECORDS), deserialize)
        print(f"| {library} | {plain:,.0f} | {ours:,.0f} | {ours / plain:.1f} | {on_json:,.0f} |")

    sale = producer.compile({"sale.proto": PROTO})["Sale"]
    protobuf = producer.protobuf([sale(**each) for each in records[:PLAIN_RECORDS]])
    options = ReadOptions(schema_registry=url)
    print("\n| decoding | µs a message |\n|---|--:|")
    for name, values in {"JSON": texts, "Avro": avro, "Protobuf": protobuf}.items():
        took = microseconds(lambda batch: decode_messages(batch, options), values)
        print(f"| {name} | {took:.1f} |")
    took = microseconds(lambda batch: [deserialize(value, CONTEXT) for value in batch], avro)
    print(f"| Avro, by Confluent's deserializer | {took:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000)
    count = parser.parse_args().records
    with tempfile.TemporaryDirectory() as folder, apicurio(Path(folder)) as url:
        compare(url, Producer(url, Path(folder)), count)


if __name__ == "__main__":
    main()
