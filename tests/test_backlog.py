"""A replayed backlog scores as the live job would have, in every command."""

import json
import random
import urllib.request

import pytest
from sklearn import metrics

from tests.cluster.workers import Cluster
from tests.kafka.broker import free_port, shared_broker, wait_until
from tests.loop import support

START, HOUR, COUNT = 1_780_000_000, 3_600, 6_000
SECONDS_APART = 30
ROLES = ("--target", "fraud", "--id", "id", "--time", "at", "--ignore", "at", "--threshold", 0.03)


def backlog(delay):
    """Each hour one new shop defrauds its customers, so only a prompt label tells anything."""
    rng, payments, labels = random.Random(0), [], []
    for number in range(COUNT):
        at, shop = START + number * SECONDS_APART, rng.randrange(8)
        hour = number * SECONDS_APART // HOUR
        payments.append({"id": number, "at": at, "shop": f"s{hour}x{shop}", "sum": rng.random()})
        labels.append({"id": number, "at": at + delay, "fraud": shop == hour * 3 % 8})
    return payments, labels


def scikit_learns_scores(lines, labels):
    lines = [line for line in lines if line["prediction"] is not None]
    truth = [labels[line["id"]]["fraud"] for line in lines]
    said = [line["prediction"] for line in lines]
    chances = [line["probabilities"].get("true", 0.0) for line in lines]
    clipped = [min(max(chance, 1e-15), 1 - 1e-15) for chance in chances]
    exact = {
        "log_loss": metrics.log_loss(truth, clipped),
        "precision": metrics.precision_score(truth, said),
        "recall": metrics.recall_score(truth, said),
        "roc_auc": metrics.roc_auc_score(truth, chances),
        "average_precision": metrics.average_precision_score(truth, chances),
    }
    return {name: pytest.approx(value, abs=2e-3) for name, value in exact.items()}


def files(delay):
    payments, labels = backlog(delay)
    sources = support.write_jsonl("in.jsonl", payments), support.write_jsonl("labels.jsonl", labels)
    return (sources[0], "--labels", sources[1], *ROLES), labels


@pytest.mark.slow
@pytest.mark.parametrize(("delay", "lowest", "highest"), [(0, 0.9, 1), (4 * HOUR, 0.4, 0.6)])
def test_run_and_compare_use_no_label_before_its_time(
    delay, lowest, highest, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    flags, labels = files(delay)
    summary = support.run(*flags, "--predictions", "p").summary
    expected = scikit_learns_scores(support.read_jsonl("p"), labels)
    assert {name: summary[name] for name in expected} == expected
    assert lowest < summary["roc_auc"] < highest
    ours = json.loads(support.command("compare", *flags, "--against", "iti", "--json").out)
    assert {name: ours["models"][0][name] for name in expected} == expected


@pytest.mark.broker
@pytest.mark.parametrize("command", ["run", "cluster"])
def test_topics_give_the_scores_of_the_files_in_the_metrics(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags, labels = files(4 * HOUR)
    on_files = support.run(*flags, "--predictions", "p").summary
    broker, port = shared_broker(), free_port()
    job = Cluster(broker, tmp_path)
    label_topic, producer = broker.topic("labels", partitions=4), broker.producer()
    for topic, name in ((label_topic, "labels.jsonl"), (job.input, "in.jsonl")):
        for row in support.read_jsonl(name):
            producer.produce(topic, json.dumps(row), b"bank", headers={"trace": str(row["id"])})
    assert producer.flush(60) == 0
    addresses = (broker.address(topic) for topic in (job.input, label_topic, job.output))
    source, label_source, output = addresses
    more = ("--keep", "shop", "--metrics-port", port, "--predictions", output)
    job.launch(command, source, "--labels", label_source, *ROLES, *more)

    def final_metrics():
        page = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        rows = (line.split() for line in page.splitlines() if line.startswith("streamtree_"))
        found = {name.removeprefix("streamtree_"): float(value) for name, value in rows}
        return found.get("learned_total") == COUNT and found

    try:
        lines = sorted(job.predictions(COUNT), key=lambda line: line["id"])
        found = wait_until(final_metrics, "the last label")
    finally:
        job.close()
    expected = scikit_learns_scores(lines, labels)
    assert {name: found[name] for name in expected} == expected
    assert found["roc_auc"] == pytest.approx(on_files["roc_auc"])
    assert [line["fields"] for line in lines] == [
        {"shop": row["shop"]} for row in support.read_jsonl("in.jsonl")
    ]
    for message in broker.read(job.output):
        assert dict(message.headers())["trace"] == b"%d" % json.loads(message.value())["id"]
