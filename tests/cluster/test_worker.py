"""One worker, and the drop-in step, on a real broker."""

import contextlib
import json
import sys
import tomllib
import urllib.request
from collections import defaultdict

import pytest
import yaml
from confluent_kafka.admin import NewPartitions
from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBackpressureError

import streamtree
from streamtree.base.stop import stop_on_signals
from streamtree.cluster import predict_then_learn
from streamtree.cluster.stage import Stage
from streamtree.errors import SettingsError
from tests.cluster.support import check_against_oracle, keyed_stream
from tests.cluster.workers import KEYS
from tests.kafka.broker import free_port, wait_until
from tests.kafka.jobs import Process
from tests.loop import support


def by_partition(cluster):
    """Return the input as pairs of partition and record."""
    return [(m.partition(), json.loads(m.value())) for m in cluster.broker.read(cluster.input)]


def test_records_without_a_key_share_their_partitions_model_and_bad_ones_are_kept(cluster):
    cluster.feed(400, [None])
    expected = by_partition(cluster)
    cluster.feed(300)
    cluster.broker.send(cluster.input, [b"{broken", None], [b"bad", b"bad"])
    summary = cluster.run().summary
    assert (summary["records"], summary["learned"], summary["rejected"]) == (702, 700, 2)
    predictions = cluster.predictions()
    check_against_oracle(predictions, expected + cluster.pairs[400:])
    right = [line["prediction"] == line["label"] for line in predictions if line["prediction"]]
    assert summary["accuracy"] == pytest.approx(sum(right) / len(right))
    assert [line["raw"] for line in cluster.read(f"{cluster.name}.rejects", 2)] == ["{broken", None]

    cluster.feed(1)
    refusal = cluster.run("--set", "window=10")
    assert refusal.status == 2 and "--set window was 1000000 and is now 10" in refusal.log

    more = NewPartitions(cluster.input, 5)
    cluster.broker.admin.create_partitions([more])[cluster.input].result()
    wait_until(lambda: len(cluster.broker.partitions(cluster.input)) == 5, "a fifth partition")
    refusal = cluster.run()
    assert refusal.status == 2 and "number of partitions has changed" in refusal.log


def test_the_compose_workers_learn_by_partition_and_predict_averages_them(cluster, tmp_path):
    service = yaml.safe_load((support.ROOT / "docker-compose.yml").read_text())["services"][
        "worker"
    ]
    assert service["profiles"] == ["cluster"] and service["deploy"]["replicas"] > 1
    config = (support.ROOT / service["command"][-1].removeprefix("/opt/streamtree/")).read_text()
    assert tomllib.loads(config)["source"] == "kafka://kafka:9092/segments"
    (tmp_path / "job.toml").write_text(config)

    cluster.feed(1_200)
    assert cluster.run("--config", tmp_path / "job.toml").summary["learned"] == 1_200
    models = check_against_oracle(cluster.predictions(), by_partition(cluster)).values()
    assert len(models) == 4

    fresh = support.stream(50, seed=9, start=5_000)
    path = support.write_jsonl(tmp_path / "fresh.jsonl", fresh)
    served = support.command("predict", cluster.broker.address(cluster.snapshots), path)
    assert served.status == 0, served.log
    for record, line in zip(fresh, map(json.loads, served.out.splitlines()), strict=True):
        mean = defaultdict(float)
        for model in models:
            for label, share in model.predict_proba_one(support.features(record)).items():
                mean[label] += share / 4
        assert line["probabilities"] == pytest.approx(mean)
        assert (line["prediction"], line["label"]) == (max(mean, key=mean.get), record["label"])


def test_labels_come_from_a_second_topic(cluster):
    labels, pairs = cluster.broker.topic("labels", partitions=4), keyed_stream(600, KEYS[:6])
    cluster.send([(key, support.unlabelled(record)) for key, record in pairs])
    cluster.send([(key, support.label_of(record)) for key, record in pairs], labels)
    summary = cluster.run("--labels", cluster.broker.address(labels)).summary
    assert (summary["predicted"], summary["labels"], summary["learned"]) == (600, 600, 600)
    shown = support.command("show", cluster.broker.address(cluster.snapshots), "--key", "tenant-1")
    assert shown.status == 0 and "x" in shown.out


def test_the_end_is_seen_while_another_partition_is_busy(cluster, monkeypatch):
    """The partitions that an earlier worker finished give this one no message."""
    cluster.feed(100)
    assert cluster.run().status == 0
    accept = Stage.accept

    def send_another(stage, side, message):
        accept(stage, side, message)
        cluster.feed(1, KEYS[:1])

    cluster.feed(1, KEYS[:1])
    monkeypatch.setattr(Stage, "accept", send_another)
    assert cluster.run().summary["records"] >= 1


def test_a_model_larger_than_a_message_is_recovered(cluster):
    cluster.feed(40_000, [b"big"])
    assert cluster.run().summary["learned"] == 40_000
    sizes = [len(message.value() or b"") for message in cluster.broker.read(cluster.changelog)]
    assert sum(sizes) > 2**20 and max(sizes) <= 2**19
    cluster.feed(100, [b"big"])
    assert cluster.run().summary["learned"] == 100
    check_against_oracle(cluster.predictions(), cluster.pairs)


def test_deleted_records_stop_a_worker_unless_they_may_be_skipped(cluster):
    records = [(b"a", record) for record in support.stream(30)]
    cluster.send(records[:10], partition=0)
    assert cluster.run().summary["records"] == 10
    cluster.send(records[10:], partition=0)
    cluster.broker.delete_before(cluster.input, 20)
    refusal = cluster.run()
    assert refusal.status == 1 and "--skip-lost" in refusal.log
    assert cluster.run("--skip-lost").summary["records"] == 10
    check_against_oracle(cluster.predictions(20), records[:10] + records[20:])


def test_a_quiet_worker_publishes_snapshots_and_metrics(cluster):
    port = free_port()
    cluster.feed(200, KEYS[:3])
    worker = cluster.start("--snapshot-every", "3s", "--metrics-port", port)
    cluster.predictions()
    wait_until(lambda: len(cluster.broker.read(cluster.snapshots)) >= 3, "snapshots")

    def metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
            return answer.read().decode()

    wait_until(lambda: "streamtree_learned_total 200.0" in metrics(), "metrics")
    assert "streamtree_models 3.0" in metrics() and "streamtree_partitions 4.0" in metrics()
    assert worker.stop().summary["learned"] == 200


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["data.csv"], "SOURCE must be one topic"),
        (["{topic}", "--predictions", "out.jsonl"], "--predictions must be a Kafka topic"),
        (["{topic}", "--per", "tenant"], "key or partition"),
        (["{topic}-absent"], "there is no topic"),
        (["{topic}", "--kafka", "no.such.setting=1"], "a Kafka setting is wrong"),
    ],
)
def test_wrong_settings_are_refused(broker, arguments, complaint):
    topic = broker.address(broker.topic())
    words = [word.format(topic=topic) for word in arguments]
    result = support.command("cluster", *words, "--target", "label")
    assert result.status == 2 and complaint in result.log


def test_the_example_application_raises_the_alerts_of_one_model_for_each_key(cluster):
    readings = [
        (key, {"id": r["id"], "fahrenheit": 100 + 90 * r["x"], "failed": r["x"] > 0.6 + r["y"] / 9})
        for key, r in keyed_stream(1_500, KEYS[:5])
    ]
    models, expected = defaultdict(streamtree.ITIClassifier), {}
    for key, reading in readings:
        features = {"celsius": (reading["fahrenheit"] - 32) / 1.8}
        if (risk := models[key].predict_proba_one(features).get(True, 0)) > 0.5:
            expected[reading["id"]] = risk
        models[key].learn_one(features, reading["failed"])
    cluster.send(readings)
    script = support.ROOT / "examples/quix_app.py"
    words = [sys.executable, script, cluster.broker.servers, cluster.input, cluster.output]
    with contextlib.chdir(cluster.folder):
        cluster.workers.append(example := Process(words, cluster.folder / "example"))
    cluster.predictions(len(expected))
    assert example.stop().status == 0
    alerts = cluster.predictions(len(expected))
    assert len(alerts) == len(expected) > 100
    assert {alert["id"]: alert["risk"] for alert in alerts} == expected


class HesitantSink(BatchingSink):
    """Refuses its first batch, upon which Quix aborts the transaction and reads it again."""

    def __init__(self):
        super().__init__()
        self.lines, self.refused = [], False

    def write(self, batch):
        if not self.refused:
            self.refused = True
            raise SinkBackpressureError(retry_after=0.1)
        self.lines += [item.value for item in batch]


def application(cluster, **options):
    return Application(
        cluster.broker.servers,
        consumer_group=cluster.name,
        auto_offset_reset="earliest",
        consumer_poll_timeout=0.1,
        state_dir=cluster.folder / "state",
        loglevel=None,
        **{"commit_interval": 0.2} | options,
    )


def test_the_step_learns_nothing_twice_when_a_sink_pushes_back(cluster):
    cluster.feed(2_000)
    app, sink = application(cluster, processing_guarantee="exactly-once"), HesitantSink()
    frame = app.dataframe(app.topic(cluster.input))
    predict_then_learn(app, frame, target="label", id="id", set={"window": 30}).sink(sink)
    frame._registry.register_periodic_task(lambda: len(sink.lines) >= 2_000 and app.stop())
    with stop_on_signals():  # puts back the handlers that Quix replaces
        app.run(timeout=60)
    assert sink.refused
    check_against_oracle(sink.lines, cluster.pairs, window=30)


def test_a_batch_that_was_open_when_the_partitions_were_lost_is_dropped(cluster):
    cluster.feed(300)
    app = application(
        cluster,
        processing_guarantee="exactly-once",
        commit_interval=600,
        consumer_extra_config={"session.timeout.ms": 6_000, "max.poll.interval.ms": 6_000},
        on_consumer_error=lambda *_: True,
    )
    seen, admin = [], cluster.broker.admin

    def was_expelled():
        return not admin.describe_consumer_groups([cluster.name])[cluster.name].result().members

    def stall_once(record):
        seen.append(record)
        if len(seen) == 300:
            wait_until(was_expelled, "the group to give up on us")
        elif len(seen) == 600:
            app.stop()

    frame = app.dataframe(app.topic(cluster.input)).update(stall_once)
    predict_then_learn(app, frame, target="label", id="id").to_topic(app.topic(cluster.output))
    with stop_on_signals():
        app.run(timeout=60)
    assert len(seen) == 600
    check_against_oracle(cluster.predictions(), cluster.pairs)


def test_the_step_needs_exactly_once_and_known_settings(cluster):
    app = application(cluster)
    with pytest.raises(SettingsError, match="exactly-once"):
        predict_then_learn(app, app.dataframe(app.topic(cluster.input)), target="label")
    app = application(cluster, processing_guarantee="exactly-once")
    with pytest.raises(SettingsError, match="unknown setting 'colour'"):
        predict_then_learn(app, app.dataframe(app.topic(cluster.input)), target="label", colour=1)
