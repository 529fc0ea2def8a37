"""Each command on a topic of framed messages, with a real broker and registry."""

import json
import sys

import pytest

from tests.cluster.support import check_against_oracle
from tests.kafka.broker import wait_until
from tests.kafka.jobs import KafkaJob, Process
from tests.loop import support
from tests.registry.producing import record
from tests.registry.test_access import BASIC, LOGIN

pytestmark = pytest.mark.slow
SCHEMA = record("Sale", id="string", x="double", y="double", colour="string", label="string")
PROTO = """syntax = "proto3";
message Sale { string id = 1; double x = 2; double y = 3; string colour = 4; string label = 5; }"""


@pytest.fixture(params=["kafka-python", "confluent-kafka"])
def job(request, broker, front, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMTREE_REGISTRY_BASIC_AUTH_USER_INFO", LOGIN)
    front.login = BASIC
    job = KafkaJob(broker, request.param, tmp_path)
    job.flags["--schema-registry"] = front.url
    yield job
    job.kill_all()


def in_each_format(producer, records):
    sale = producer.compile({"sale.proto": PROTO})["Sale"]
    formats = (
        producer.avro(SCHEMA, records),
        producer.protobuf([sale(**each) for each in records]),
        producer.json(records),
    )
    return [formats[number % 3][number] for number in range(len(records))]


def test_run_predict_and_compare_read_each_format(job, producer, broker, front, tmp_path):
    job.records = support.stream(300)
    broker.send(job.input, in_each_format(producer, job.records))
    learned = job.run()
    job.check(learned)

    reading = [job.source, "--schema-registry", front.url, "--json", "--kafka-client", job.library]
    out = tmp_path / "served.jsonl"
    serving = ["--until-end", "--predictions", out]
    served = support.command("predict", job.flags["--snapshots"], *reading, *serving)
    assert (served.summary["predicted"], served.summary["rejected"]) == (300, 0)
    assert served.summary["accuracy"] > 0.7

    compared = support.command("compare", *reading, "--target", "label", "--id", "id")
    assert compared.status == 0, compared.log
    assert json.loads(compared.out)["records"] == 300

    kept = [path.read_bytes() for path in job.checkpoint.rglob("*") if path.is_file()]
    kept += [text.encode() for text in (learned.log, served.log, json.dumps(job.snapshot()))]
    assert not any(b"horse" in content or front.prefix.encode() in content for content in kept)


def test_a_job_waits_for_its_registry_and_rejects_nothing(job, producer, broker, front):
    job.records = support.stream(120)
    broker.send(job.input, producer.avro(SCHEMA, job.records[:60]))
    process = job.start()
    job.await_predictions(60)
    front.fault = 503
    broker.send(job.input, producer.json(job.records[60:]))
    process.await_log("waiting for the schema registry")
    assert "a restart loses nothing" in process.stop().log

    process = job.start()
    process.await_log("waiting for the schema registry")
    front.fault = None
    job.await_predictions()
    job.check(process.stop())


def test_a_cluster_waits_for_its_registry(broker, producer, front, tmp_path):
    source, output = broker.topic(), broker.topic()
    pairs = [(b"ab"[n % 2 :][:1], each) for n, each in enumerate(support.stream(90))]
    keys, records = zip(*pairs, strict=True)
    broker.send(source, in_each_format(producer, records), keys)
    front.fault = "hang up"
    words = ["cluster", broker.address(source), "--target", "label", "--id", "id", "--until-end"]
    words += ["--predictions", broker.address(output), "--schema-registry", front.url, "--json"]
    process = Process([sys.executable, "-m", "streamtree", *words], tmp_path / "worker")
    try:
        process.await_log("waiting for")
        front.fault = None
        assert process.wait().status == 0, process.log
    finally:
        process.handle.kill()
    wait_until(lambda: len(broker.read(output)) >= len(pairs), "the predictions")
    check_against_oracle([json.loads(message.value()) for message in broker.read(output)], pairs)
