"""The compose file's parts fit together, and its feeder, job and server run on a real broker."""

import json
import subprocess
import sys
import tomllib
from urllib.request import Request

import yaml

from tests.kafka.broker import IMAGE, SCRIPT, free_port, wait_until
from tests.kafka.jobs import Process
from tests.loop import support
from tests.registry.servers import fetch

SERVICES = yaml.safe_load((support.ROOT / "docker-compose.yml").read_text())["services"]
CONFIG = support.ROOT / "configs/kafka.toml"


def test_the_services_agree_on_addresses_and_ports():
    config = tomllib.loads(CONFIG.read_text())
    servers, topic = config["source"].removeprefix("kafka://").split("/")
    assert f"://{servers}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"--topic {topic} " in SERVICES["topic"]["command"]
    assert SERVICES["feeder"]["entrypoint"][-1] == config["source"]
    assert SERVICES["streamtree"]["ports"][0].endswith(f":{config['metrics-port']}")
    assert SERVICES["serve"]["command"][1] == config["snapshots"]
    assert SERVICES["serve"]["ports"][0].endswith(f":{SERVICES['serve']['command'][-1]}")
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_compose_and_the_tests_run_the_same_kafka():
    assert {service["image"] for service in SERVICES.values() if "image" in service} == {IMAGE}
    assert f"KAFKA_VERSION={IMAGE.split(':')[1]}\n" in SCRIPT.read_text()


def test_the_server_answers_with_what_the_job_learns_from_the_feeder(broker, tmp_path, monkeypatch):
    def on_our_broker(text):
        return text.replace("kafka:9092", broker.servers).replace("segments", topic)

    monkeypatch.chdir(tmp_path)
    topic, port = broker.topic("segments", partitions=4), free_port()
    feeder = [sys.executable, support.ROOT / "scripts/feed-demo", broker.address(topic)]
    subprocess.run([*feeder, "--rate", "1e6"], check=True, capture_output=True)
    (tmp_path / "job.toml").write_text(on_our_broker(CONFIG.read_text()))
    job = support.run("--config", "job.toml", "--until-end", "--metrics-port", free_port())
    assert job.summary["learned"] == 2310 and job.summary["accuracy"] > 0.8

    words = [*map(on_our_broker, SERVICES["serve"]["command"][:2]), "--port", str(port)]
    server = Process([sys.executable, "-m", "streamtree", *words], tmp_path / "server")
    try:
        server.await_log("listening on")
        wait_until(lambda: fetch(f"http://127.0.0.1:{port}/readyz")[0] == 200, "a model")
        _, answer = fetch(Request(f"http://127.0.0.1:{port}/predict", b'{"intensity-mean": 130}'))
        assert len(json.loads(answer)["probabilities"]) == 7
    finally:
        ended = server.stop()
    assert ended.status == 0, ended.log
