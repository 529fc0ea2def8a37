"""Flags about Kafka and the schema registry."""

import json
import sys
from pathlib import Path
from urllib.request import Request

import pytest

from tests.flags.commands import RECORDS, topic_of
from tests.kafka.broker import free_port, wait_until
from tests.loop import support
from tests.registry.conftest import producer, registry  # noqa: F401
from tests.registry.producing import record
from tests.registry.servers import fetch

pytestmark = pytest.mark.broker
flags = pytest.mark.flags
JOBS = "run predict cluster"


@pytest.fixture
def command(command):
    command.use_kafka()
    return command


@flags(JOBS, "--name", "--start", "--until-end")
def test_a_named_job_starts_at_the_end_and_stops_at_the_next(command):
    name = command.broker.name("job")
    assert command.go(RECORDS, "--name", name, "--start", "end").summary["records"] == 0
    command.append(command.source, RECORDS[:9])
    assert command.again().summary["records"] == 9
    assert command.broker.committed(name, topic_of(command.source)) == {0: len(RECORDS) + 9}


@flags(JOBS, "--no-until-end")
def test_a_job_waits_for_more(command):
    job = command.start(*command.words(RECORDS[:5], *command.undone("--until-end")))
    command.read(command.output, 5)
    command.append(command.source, RECORDS[5:9])
    command.read(command.output, 9)
    assert job.stop().summary["records"] == 9


@flags(JOBS, "--skip-lost", "--no-skip-lost")
def test_skip_lost(command):
    output = command.output_of(RECORDS[:50])
    command.append(command.source, RECORDS[50:])
    command.broker.delete_before(topic_of(command.source), 100)
    stopped = command.again(*command.undone("--skip-lost"))
    assert stopped.status == 1 and "--skip-lost" in stopped.log
    assert command.again("--skip-lost").status == 0
    assert [line["offset"] for line in command.read(output, 70)] == [*range(50), *range(100, 120)]


def reach_kafka(command, *flags):
    if command.name not in ("show", "serve"):
        return command.go(RECORDS, *flags)
    port = ("--port", 0) if command.name == "serve" else ()
    return command.exactly(command.place("trees"), *port, *flags)


@flags(f"{JOBS} compare show serve", "--kafka", "--config")
def test_settings_reach_the_client(command):
    Path("client.toml").write_text('kafka = {"from.a.file" = 1}')
    assert "from.a.file" in reach_kafka(command, "--config", "client.toml").log
    assert "from.a.flag" in reach_kafka(command, "--kafka", "from.a.flag=1").log


@flags("run predict compare show serve", "--kafka-client")
def test_the_client_is_chosen(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "streamtree.kafka.confluent_client", None)
    refused = reach_kafka(command, "--kafka-client", "confluent-kafka")
    assert refused.status == 2 and "confluent-kafka is not installed" in refused.log


@flags("predict show serve", "--key")
def test_a_key_chooses_among_the_models_of_a_topic(command):
    trees, names = command.place("trees"), [command.broker.name("job") for _ in range(2)]
    for name in names:
        source = command.place("in", [record | {"label": name} for record in RECORDS])
        teaching = ("--target", "label", "--name", name, "--snapshots", trees, "--until-end")
        assert support.run(source, *teaching).status == 0
    command.snapshot_path = trees
    for name in names:
        if command.name == "predict":
            assert command.predictions(RECORDS, "--key", name)[0]["prediction"] == name
        elif command.name == "show":
            assert f"all records: {name}" in command.exactly(trees, "--key", name).out
        else:
            command.start(trees, "--key", name, "--port", port := free_port())
            url = f"http://127.0.0.1:{port}"
            wait_until(lambda url=url: fetch(f"{url}/readyz")[0] == 200, "the server")
            assert json.loads(fetch(Request(f"{url}/predict", b"{}"))[1])["prediction"] == name


@flags(f"{JOBS} compare", "--schema-registry")
def test_schema_registry(command, registry, producer):  # noqa: F811
    schema = record("row", id="string", x="double", y="double", colour="string", label="string")
    command.broker.send(topic := command.broker.topic(), producer.avro(schema, RECORDS))
    framed = command.scores(command.broker.address(topic), "--schema-registry", registry)
    assert framed["accuracy"] and framed == command.scores()
