"""Servers of jobs' snapshots, as those change, and until a signal."""

import asyncio
import json
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from streamtree import ITIClassifier, Snapshot
from streamtree.base.stop import Stop
from streamtree.kafka.connection import connect
from streamtree.kafka.snapshots import SnapshotTopic
from streamtree.serving import answers
from tests.cluster.support import Bench
from tests.kafka.broker import wait_until

pytestmark = pytest.mark.slow


def payments(seed, count):
    rng = random.Random(seed)
    for number in range(count):
        hour, amount, country = rng.randrange(24), rng.randrange(500), rng.choice(["se", "de"])
        record = {"id": f"p{number}", "at": f"2026-10-09T{hour:02d}:10:00Z", "amount": amount}
        risk = 0.02 + 0.4 * (hour < 6) + 0.2 * (country == "de" and amount > 300)
        yield record | {"card": {"country": country}, "fraud": rng.random() < risk}


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize(
    "options",
    ["--target fraud --positive true --threshold 0.2", "--target amount --model regressor"],
)
def test_raw_records_get_the_answers_and_paths_that_predict_gives(command, serve, options):
    write_lines("learn.jsonl", payments(0, 1500))
    write_lines("new.jsonl", fresh := list(payments(1, 60)))
    command(f"run learn.jsonl --id id --snapshots trees {options}")
    lines = map(json.loads, command("predict trees new.jsonl --explain").out.splitlines())
    members = ("prediction", "probabilities", "path")
    expected = [{name: line[name] for name in members if name in line} for line in lines]
    answered = serve("trees").predict(fresh, "?explain=true")
    assert answered == expected
    if "--threshold" in options:
        shares = [answer["probabilities"]["true"] for answer in answered]
        assert [answer["prediction"] for answer in answered] == [p >= 0.2 for p in shares]
        assert any(0.2 < p < 0.5 for p in shares)


def teach(command, label, count, options=""):
    write_lines("learn.jsonl", [{"x": 1, "label": label}] * count)
    command(f"run learn.jsonl --target label --snapshots trees --overwrite {options}")


def test_new_snapshots_are_taken_up_and_bad_ones_left_with_no_request_dropped(command, serve):
    Path("trees").mkdir()
    server = serve("trees --log-format json")
    assert [server.send("GET", path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert server.post(b"{}") == (503, {"error": "there is no snapshot yet"})
    teach(command, "first", 5)
    wait_until(lambda: server.send("GET", "/readyz")[0] == 200, "readiness")
    heard, done = [], threading.Event()

    def ask_without_end():
        while not done.wait(0.002):
            prediction = server.predict({"x": 1})["prediction"]
            if heard[-1:] != [prediction]:
                heard.append(prediction)

    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask_without_end)
        try:
            wait_until(lambda: heard, "an answer")
            teach(command, "second", 5)
            wait_until(lambda: "second" in heard, "the switch")
            Path("trees/snapshot-000000000006.json").write_text("{")
            wait_until(lambda: "still serving the snapshot of 5 records" in server.log, "a warning")
            teach(command, 1.5, 7, "--model regressor")
            wait_until(lambda: "predicts something else" in server.log, "a warning")
            teach(command, "third", 8)
            wait_until(lambda: "third" in heard, "the switch")
        finally:
            done.set()
        asking.result()
    assert heard == ["first", "second", "third"]
    assert server.metric("snapshot_records") == 8 and server.metric("snapshot_failures_total") >= 2
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"INFO", "WARNING"}


def numbered_model(label="yes"):
    model = ITIClassifier()
    for number in range(60):
        model.learn_one({0: number % 10}, label if number % 10 > 4 else "no")
    return model


def test_a_replaced_file_is_taken_up_and_sigterm_finishes_an_open_request(serve, tmp_path):
    numbered_model().snapshot().save(tmp_path / "tree.json")
    server = serve("tree.json --host 127.0.0.2")
    assert server.host == "127.0.0.2"
    assert [server.predict({"0": x})["prediction"] for x in (1, 9)] == ["no", "yes"]
    numbered_model("sure").snapshot().save(tmp_path / "tree.json")
    wait_until(lambda: server.predict({"0": 9})["prediction"] == "sure", "the switch")

    def has_stopped_listening():
        try:
            server.send("GET", "/healthz")
        except ConnectionError:
            return True
        return False

    with server.connect() as connection:
        connection.request("POST", "/predict", b'{"0":', {"Content-Length": "7"})
        server.process.send_signal(signal.SIGTERM)
        wait_until(has_stopped_listening, "the port to close")
        connection.send(b"9}")
        assert json.load(connection.getresponse())["prediction"] == "sure"
    assert server.process.wait() == 0


def test_a_record_with_none_of_the_fields_is_logged_once(command, caplog):
    write_lines("learn.jsonl", payments(0, 300))
    command("run learn.jsonl --id id --target fraud --snapshots trees")
    responder = answers.Responder(Snapshot.load(max(Path("trees").glob("snapshot-*"))))
    enveloped = {"schema": {"type": "struct"}, "payload": {"amount": 5}}
    caplog.clear()
    asyncio.run(responder.answer([{}, {"card": {"country": "se"}}, enveloped], False))
    assert not caplog.messages
    asyncio.run(responder.answer([{"instances": [{"amount": 5}]}] * 2, False))
    assert caplog.messages == ["a record has none of the model's fields (amount, at, card.country)"]


def test_answers_past_their_limit_are_refused(monkeypatch):
    monkeypatch.setattr(answers, "MAX_ANSWER_BYTES", 1000)
    responder = answers.Responder(numbered_model().snapshot())
    with pytest.raises(answers.Refusal, match="send fewer records"):
        asyncio.run(responder.answer([{}] * 100, False))


def test_a_long_list_lets_a_single_record_pass():
    responder = answers.Responder(numbered_model().snapshot())

    async def first_answered():
        asked = [asyncio.create_task(responder.answer(each, False)) for each in ([{}] * 500, {})]
        return json.loads(await next(asyncio.as_completed(asked)))

    assert isinstance(asyncio.run(first_answered()), dict)


def cluster_snapshots(labels):
    """Return what a worker publishes after five records of each key, by the models' names."""
    bench = Bench(snapshots="kafka://broker/snapshots")
    bench.feed([(key, {"x": 1, "label": label}) for key, label in labels.items()] * 5)
    bench.models.snapshot(bench.models.held)
    return dict(bench.models.take_snapshots())


def publish(broker, topic, snapshots):
    client = connect(broker.servers)
    try:
        store = SnapshotTopic(client, topic, Stop())
    finally:
        client.close()
    for name, content in snapshots.items():
        messages = store.messages(name, content)
        broker.send(topic, messages.values, messages.keys)


def test_a_jobs_topic_is_followed(command, serve, broker):
    trees = broker.address(broker.name("trees"))
    job = f"run learn.jsonl --target label --snapshots {trees} --name {broker.name('job')}"
    write_lines("learn.jsonl", records := [{"x": 1, "label": "old"}] * 5)
    command(f"{job} --checkpoint state")
    server = serve(trees)
    assert server.predict({"x": 1})["prediction"] == "old"
    write_lines("learn.jsonl", records + [{"x": 1, "label": "new"}] * 200)
    command(f"{job} --checkpoint state")
    wait_until(lambda: server.predict({"x": 1})["prediction"] == "new", "the switch")
    assert server.metric("snapshot_records") == 205


def test_each_key_of_a_cluster_gets_its_own_newest_model(serve, broker):
    topic = broker.name("trees")
    publish(broker, topic, cluster_snapshots({b"shop": "old"}))
    server = serve(broker.address(topic))

    def says(key):
        return server.post(b'{"x": 1}', f"?key={key}")[1].get("prediction")

    assert says("shop") == "old"
    assert server.post(b"{}")[0] == 400 and server.post(b"{}", "?key=other")[0] == 404
    publish(broker, topic, cluster_snapshots({b"shop": "new", b"a=\xff": "odd", b"": "keyless"}))
    expected = {"shop": "new", "a%3D%FF": "odd", "partition=0": "keyless"}
    wait_until(lambda: {key: says(key) for key in expected} == expected, "the switch")
    publish(broker, topic, {"shop": b"{"})
    wait_until(lambda: says("shop") == "new" and "damaged" in server.log, "a warning")
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait() == 0
    assert (
        serve(f"{broker.address(topic)} --key partition=0").predict({})["prediction"] == "keyless"
    )


def test_a_topics_partitions_are_averaged(serve, broker):
    topic = broker.name("trees")
    one, other = (cluster_snapshots({b"": label})["partition=0"] for label in ("a", "b"))
    publish(broker, topic, {"partition=0": one, "partition=1": other})
    server = serve(broker.address(topic))
    assert server.predict({"x": 1})["probabilities"] == pytest.approx({"a": 0.5, "b": 0.5})
    assert server.post(b"{}", "?explain=true")[0] == 400
