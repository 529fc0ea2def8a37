"""`streamtree run` on Kafka, beside a plain consumer loop around river's Hoeffding tree.

    python -m benchmarks.kafka [--records N] [--pings N] [--held N] [--only PART ...]

Starts its own broker, as the tests do. Rates run from the first poll to the last acknowledgement.
Latency runs from sending a record on a quiet topic to reading its committed prediction.
"""

import argparse
import contextlib
import functools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import confluent_kafka as confluent
import kafka

from benchmarks import harness
from benchmarks.files import FIRST_SECOND, LABEL_DELAY_SECONDS
from streamtree.loop.checkpoints import Checkpoints
from streamtree.loop.job import run_job
from streamtree.loop.schedule import DEFAULT_SECONDS, REST_FACTOR
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step
from tests.kafka.broker import QUIET, shared_broker

LIBRARIES = ("kafka-python", "confluent-kafka")
ROOMY = {"queue.buffering.max.messages": 0}


def own_model():
    return harness.hoeffding(["region"])


def messages(count):
    """Yield JSON records with nine numbers, one nominal feature and 10% label noise."""
    rng = random.Random(0)
    for number in range(count):
        record = {f"x{index}": round(rng.random(), 4) for index in range(9)}
        record["region"] = rng.choice(["north", "south", "east", "west"])
        truth = (record["x0"] + record["x1"] > 1) ^ (record["region"] == "west")
        label = "yes" if truth ^ (rng.random() < 0.1) else "no"
        yield json.dumps({"id": number, **record, "label": label}).encode()


@contextlib.contextmanager
def plain_client(library, broker, source):
    """Yield `poll`, `send` and `flush`, of clients tuned for throughput."""
    if library == "kafka-python":
        common = {"bootstrap_servers": broker.servers, "metrics_enabled": False}
        consumer = kafka.KafkaConsumer(source, auto_offset_reset="earliest", **common)
        producer = kafka.KafkaProducer(linger_ms=20, batch_size=2**18, **common)

        def poll():
            return [m.value for run in consumer.poll(100, 5000).values() for m in run]

        yield poll, producer.send, producer.flush
        producer.close()
    else:
        config = {"bootstrap.servers": broker.servers, "group.id": broker.name("plain"), **QUIET}
        consumer = confluent.Consumer(config | {"fetch.queue.backoff.ms": 10})
        consumer.assign([confluent.TopicPartition(source, p, 0) for p in broker.partitions(source)])
        producer = broker.producer()

        def poll():
            producer.poll(0)
            return [message.value() for message in consumer.consume(5000, 0.01)]

        yield poll, producer.produce, producer.flush
    consumer.close()


def plain_rate(library, broker, source, count, nominal=("region",)):
    model, output = harness.hoeffding(nominal), broker.topic()
    with plain_client(library, broker, source) as (poll, send, flush):
        start, done = time.perf_counter(), 0
        while done < count:
            for value in poll():
                x = json.loads(value)
                key, y = x.pop("id", None), x.pop("label")
                send(output, harness.plain_step(model, x, y, id=key))
                done += 1
        flush()
        return count / (time.perf_counter() - start)


def our_rate(library, broker, source, id="id", **more):
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            source=(broker.address(source),),
            target="label",
            id=id,
            predictions=broker.address(broker.topic()),
            checkpoint=folder,
            until_end=True,
            kafka_client=library,
            **more,
        )
        return run_job(settings)["records_per_second"]


def late_topics(broker, count):
    """Return a topic of one record a second, and one that has each "yes" 4 hours later."""
    records, labels = (broker.topic(partitions=4, config={"retention.ms": "-1"}) for _ in range(2))
    producer = broker.producer(**ROOMY)
    for row in map(json.loads, messages(count)):
        second, key = FIRST_SECOND + row["id"], str(row["id"])
        if row.pop("label") == "yes":
            label = json.dumps({"id": row["id"], "label": "yes"})
            producer.produce(labels, label, key, timestamp=1000 * (second + LABEL_DELAY_SECONDS))
        producer.produce(records, json.dumps(row), key, timestamp=1000 * second)
    producer.flush()
    return records, labels


def latencies(library, broker, pings):
    source, output = broker.topic(), broker.topic()
    words = [sys.executable, "-m", "streamtree", "run", broker.address(source), "--target", "label"]
    words += ["--id", "id", "--predictions", broker.address(output), "--kafka-client", library]
    producer = broker.producer(**{"linger.ms": 0})
    consumer = confluent.Consumer(
        {"bootstrap.servers": broker.servers, "group.id": "ping", **QUIET}
    )
    consumer.assign([confluent.TopicPartition(output, 0, 0)])
    rng, seconds, warm_up = random.Random(0), [], 5
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for value in messages(warm_up + pings):
                time.sleep(rng.uniform(0.05, 0.15))
                start = time.perf_counter()
                producer.produce(source, value)
                if consumer.poll(120) is None:
                    raise SystemExit("no prediction came")
                seconds.append(time.perf_counter() - start)
        finally:
            process.terminate()
    consumer.close()
    return seconds[warm_up:]


def checkpoint_row(held):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.jsonl")
        with path.open("wb") as file:
            file.writelines(message + b"\n" for message in messages(held))
        settings = Settings(source=(str(path),), target="label", id="id")
        step = Step.from_settings(settings)
        learning = run_job(settings, step)["seconds"]
        start = time.perf_counter()
        Checkpoints(folder).save({}, step)
        took = time.perf_counter() - start
        size = next(Path(folder).glob("*.bin")).stat().st_size
    share = took / (took + max(DEFAULT_SECONDS, REST_FACTOR * took))
    kept = step.model.stats["records_held"]
    return f"| {kept:,} | {learning:.1f} | {took:.2f} | {size / 1e6:.0f} | {share:.1%} |"


@functools.cache
def filled_topic(count):
    """Return a topic of so many records, once the engine is loaded and the broker is warm."""
    broker = shared_broker()
    source, warm_up = broker.topic(partitions=4), broker.topic()
    broker.send(source, list(messages(count)), **ROOMY)
    broker.send(warm_up, list(messages(min(count, 20_000))))
    for library in LIBRARIES:
        our_rate(library, broker, warm_up)
    return source


def rates(arguments):
    broker, source = shared_broker(), filled_topic(arguments.records)
    print("\n| client | plain loop, records/s | streamtree | ratio | median latency, ms | 99th |")
    print("|---|--:|--:|--:|--:|--:|")
    for library in LIBRARIES:
        plain = plain_rate(library, broker, source, arguments.records)
        ours = our_rate(library, broker, source)
        cuts = statistics.quantiles(
            latencies(library, broker, arguments.pings), n=100, method="inclusive"
        )
        print(
            f"| {library} | {plain:,.0f} | {ours:,.0f} | {ours / plain:.1f} "
            f"| {cuts[49] * 1000:.0f} | {cuts[98] * 1000:.0f} |",
            flush=True,
        )


def options(arguments):
    broker, source = shared_broker(), filled_topic(arguments.records)
    records, labels = late_topics(broker, arguments.records)
    timeout = {"labels": (broker.address(labels),), "label_timeout": 6 * 3600}
    cases = {
        "none": (source, {}),
        "`--keep '*'`": (source, {"keep": ("*",)}),
        "`--label-timeout`": (records, timeout | {"default_label": "no"}),
        "`--model`, the plain loop's own": (source, {"model": "benchmarks.kafka:own_model"}),
    }
    rows = (
        [name, *(our_rate(library, broker, topic, **more) for library in LIBRARIES)]
        for name, (topic, more) in cases.items()
    )
    harness.print_table(["option", *(f"{each}, records/s" for each in LIBRARIES)], rows)


def checkpoint(arguments):
    print("\n| records held | learning, s | one checkpoint, s | MB | share of a long run |")
    print("|--:|--:|--:|--:|--:|")
    print(checkpoint_row(arguments.held))


def main():
    parts = {"rates": rates, "options": options, "checkpoint": checkpoint}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=200_000, help="records for each rate")
    parser.add_argument("--pings", type=int, default=300, help="records for each latency")
    parser.add_argument("--held", type=int, default=1_000_000, help="records in the checkpoint")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder  # for the jobs' default checkpoints
        for part in arguments.only:
            parts[part](arguments)


if __name__ == "__main__":
    main()
