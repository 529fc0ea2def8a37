"""The compose file's parts fit together, and its feeder and job run on a real broker."""

import subprocess
import sys
import tomllib

import yaml

from tests.kafka.broker import free_port
from tests.loop import support

SERVICES = yaml.safe_load((support.ROOT / "docker-compose.yml").read_text())["services"]
CONFIG = support.ROOT / "configs/kafka.toml"


def test_the_services_agree_on_addresses_and_ports():
    config = tomllib.loads(CONFIG.read_text())
    servers, topic = config["source"].removeprefix("kafka://").split("/")
    assert f"://{servers}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"--topic {topic} " in SERVICES["topic"]["command"]
    assert SERVICES["feeder"]["entrypoint"][-1] == config["source"]
    assert SERVICES["streamtree"]["ports"][0].endswith(f":{config['metrics-port']}")
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_the_job_learns_what_the_feeder_sends(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    topic = broker.topic("segments", partitions=4)
    feeder = [sys.executable, support.ROOT / "scripts/feed-demo", broker.address(topic)]
    subprocess.run([*feeder, "--rate", "1e6"], check=True, capture_output=True)
    config = CONFIG.read_text().replace("kafka:9092", broker.servers).replace("segments", topic)
    (tmp_path / "job.toml").write_text(config)
    summary = support.run(
        "--config", "job.toml", "--until-end", "--metrics-port", free_port()
    ).summary
    assert summary["learned"] == 2310 and summary["accuracy"] > 0.8
