"""The manual's worked example, with its own commands, on files and on Kafka."""

import datetime
import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from tests.kafka.broker import shared_broker, wait_until
from tests.loop import support

PAGE = (support.ROOT / "docs/payments.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


COMMANDS = [line for block in blocks("console") for line in block.replace("\\\n", "").splitlines()]
MAKE, LEARN, REPORT, LIVE = map(shlex.split, COMMANDS)


@pytest.fixture(scope="module")
def on_files(tmp_path_factory):
    """Follow the page without Kafka. Give both summaries and the predictions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("payments"))
        runpy.run_path(str(support.ROOT / MAKE[1]))
        Path("fraud.toml").write_text(blocks("toml")[0])
        history = support.command(*LEARN[1:], "--json").summary
        words = [re.sub(r"kafka://.*/(\w+)", r"\1.jsonl", word) for word in LIVE[1:]]
        del words[(at := words.index("--start")) : at + 2]
        live = support.command(*words, "--json").summary
        yield history, live, support.read_jsonl("scored.jsonl"), Path.cwd()


@pytest.mark.slow
def test_the_alerts_find_fraud_from_the_first_day(on_files, monkeypatch):
    history, live, lines, folder = on_files
    monkeypatch.chdir(folder)
    assert (history["learned"], history["late_labels"]["waiting_records"]) == pytest.approx(
        (17_000, 3_000), abs=5
    )
    assert history["roc_auc"] > 0.8 and live["roc_auc"] > 0.85
    # The model is three days behind the payments that it judges, and must be no less calibrated.
    assert history["log_loss"] < 0.025 and history["accuracy"] > 0.99
    assert live["learned"] == pytest.approx(10_000, abs=5)
    assert "average precision" in support.command(*REPORT[1 : REPORT.index(">")]).out.lower()

    frauds = {row["id"] for row in support.read_jsonl("chargebacks.jsonl")}
    alerts = [line for line in lines if line["prediction"]]
    assert alerts == [line for line in lines if line["probabilities"]["true"] >= 0.2]
    assert sum(line["id"] in frauds for line in alerts) > 0.25 * len(alerts) > 5
    assert alerts[0]["record"] < 1_000
    assert alerts[0]["fields"].keys() == json.loads(blocks("json")[-1])["fields"].keys()


@pytest.mark.broker
def test_the_topics_give_the_predictions_of_the_files(on_files, monkeypatch):
    _, live, lines, folder = on_files
    monkeypatch.chdir(folder)
    broker = shared_broker()
    forever = {"retention.ms": "-1"}
    topics = {
        name: broker.topic(name, 1, forever) for name in ("payments", "chargebacks", "scored")
    }
    producer = broker.producer()
    producer.produce(topics["payments"], b'{"id": "before the start"}', timestamp=1_000)
    for name in ("payments", "chargebacks"):
        for row in support.read_jsonl(f"{name}.jsonl"):
            stamp = int(datetime.datetime.fromisoformat(row["at"]).timestamp() * 1_000)
            producer.produce(topics[name], json.dumps(row), timestamp=stamp)
    assert producer.flush(60) == 0
    words = [re.sub(r"kafka://.*/(\w+)", lambda m: broker.address(topics[m[1]]), w) for w in LIVE]
    summary = support.command(*words[1:], "--until-end", "--json").summary
    assert all(summary[key] == live[key] for key in ("predicted", "roc_auc", "late_labels"))
    wait_until(lambda: len(broker.read(topics["scored"])) >= len(lines), "the predictions")
    published = [json.loads(message.value()) for message in broker.read(topics["scored"])]
    for key in ("id", "prediction", "probabilities", "fields"):
        assert [line[key] for line in published] == [line[key] for line in lines]
