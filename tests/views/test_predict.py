import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamtree import ITIClassifier, Snapshot
from streamtree.files.snapshots import list_snapshots
from tests.kafka.broker import wait_until
from tests.views import documents

pytestmark = pytest.mark.slow

RECORDS = documents.random_records(0, 600)
FRESH = documents.random_records(1, 100)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_predicted_by(model, printed, records=FRESH):
    expected = [model.predict_proba_one(x) for x, _ in records]
    assert [line["probabilities"] for line in lines(printed)] == [
        pytest.approx(shares) for shares in expected
    ]


def learn(command, options="", **layout):
    documents.write_csv("learn.csv", RECORDS, **layout)
    command(f"run learn.csv --target label --snapshots trees {options}")
    return Snapshot.load(list_snapshots("trees")[-1])


@pytest.mark.parametrize("model", ["iti", "id5r", "forest"])
def test_records_without_labels_get_the_snapshots_answers(command, model):
    snapshot = learn(command, f"--model {model}")
    documents.write_csv("new.csv", FRESH, label=False)
    assert_predicted_by(snapshot, command("predict trees new.csv").out)


def test_a_regression_is_served(command):
    documents.write_csv("in.csv", [(x, x.get("a", 0) * 1.5) for x, _ in RECORDS])
    command("run in.csv --target label --model regressor --snapshots trees")
    snapshot = Snapshot.load(list_snapshots("trees")[-1])
    served = [line["prediction"] for line in lines(command("predict trees in.csv").out)]
    assert served == pytest.approx([snapshot.predict_one(x) for x, _ in RECORDS])


def test_labels_are_scored_and_never_learned(command):
    snapshot = learn(command)
    documents.write_csv("new.csv", FRESH)
    summary = json.loads(command("predict trees new.csv --predictions out.jsonl --json").out)
    right = sum(snapshot.predict_one(x) == y for x, y in FRESH)
    assert (summary["learned"], summary["accuracy"]) == (0, right / len(FRESH))
    assert_predicted_by(snapshot, Path("out.jsonl").read_text())


def test_fields_are_read_as_the_learner_read_them(command):
    snapshot = learn(
        command, "--nominal a --missing lost --delimiter ~", missing="lost", delimiter="~"
    )
    as_learned = [({**x, "a": str(x["a"])} if "a" in x else x, y) for x, y in FRESH]
    documents.write_csv("new.csv", FRESH, missing="lost", delimiter="~", label=False)
    assert_predicted_by(snapshot, command("predict trees new.csv").out, as_learned)
    objects = (dict.fromkeys("abcd", "lost") | x for x, _ in FRESH)
    Path("new.jsonl").write_text("".join(json.dumps(x) + "\n" for x in objects))
    assert_predicted_by(snapshot, command("predict trees new.jsonl --format jsonl").out, as_learned)


def test_a_snapshot_saved_from_python_is_served(command):
    model = ITIClassifier()
    for x, y in RECORDS:
        model.learn_one(x, y)
    model.snapshot().save("tree.json")
    documents.write_csv("new.csv", FRESH)
    assert_predicted_by(model, command("predict tree.json new.csv").out)
    served = lines(command("predict tree.json new.csv --target label --explain").out)
    assert [line["label"] for line in served] == [y for _, y in FRESH]
    assert all(line["path"] for line in served)


@pytest.mark.parametrize(
    ("name", "values", "cells"),
    [
        ("flag", [True, False], ["true", "false"]),
        ("code", [7, 8], ["7", "8"]),
        (0, [7, 8], ["7", "8"]),
        ("size", [1.5, 2.0], ["1.5", "2.0"]),
        ("word", ["True", "False"], ['"True"', '"False"']),
    ],
)
def test_pythons_own_kinds_of_names_and_values_are_found_in_a_file(command, name, values, cells):
    model = ITIClassifier(nominal_attributes=[name])
    for value, label in zip(values * 20, ["on", "off"] * 20, strict=True):
        model.learn_one({name: value}, label)
    model.snapshot().save("tree.json")
    Path("new.jsonl").write_text("".join(f'{{"{name}": {cell}}}\n' for cell in cells))
    served = lines(command("predict tree.json new.jsonl").out)
    assert [line["prediction"] for line in served] == ["on", "off"]


def test_an_input_without_the_trees_fields_is_not_answered_quietly(command):
    learn(command)
    Path("other.csv").write_text("x,y\n1,2\n3,4\n")
    out, err = command("predict trees other.csv", status=2)
    assert out == "" and "none of the fields that the tree tests" in err
    Path("part.csv").write_text("a,b,d\n1,0.5,v1\n")
    assert "which the first records lack" in command("predict trees part.csv").err


def test_wrong_settings_are_refused_and_the_snapshot_is_safe(command):
    learn(command)
    path = list_snapshots("trees")[-1]
    before = path.read_bytes()
    refusal = command(f"predict trees learn.csv --predictions {path} --overwrite", status=2).err
    assert "is an input" in refusal and path.read_bytes() == before
    assert "is a feature" in command("predict trees learn.csv --id a", status=2).err
    Path("job.toml").write_text('source = "learn.csv"\nsnapshots = "trees"\n')
    assert "not of `predict`" in command("predict trees --config job.toml", status=2).err


def test_a_checkpoint_lets_serving_go_on_where_it_stopped(command):
    snapshot = learn(command)
    for count in (40, 100):
        documents.write_csv("new.csv", FRESH[:count])
        command("predict trees new.csv --predictions out.jsonl --checkpoint state")
    assert_predicted_by(snapshot, Path("out.jsonl").read_text())


@pytest.fixture
def start_server(tmp_path):
    started = []

    def start_server(line):
        with (tmp_path / "server.log").open("w") as log:
            arguments = [sys.executable, "-m", "streamtree", "predict", *line.split()]
            started.append(subprocess.Popen(arguments, stderr=log, cwd=tmp_path))
        return started[-1]

    yield start_server
    for server in started:
        server.kill()
        server.wait()


def teach(command, label, count, options):
    Path("learn.jsonl").write_text(f'{{"x": 1, "label": "{label}"}}\n' * count)
    command(f"run learn.jsonl --target label {options}")


def logged(text):
    return text in Path("server.log").read_text()


def test_a_server_switches_to_each_new_snapshot_and_outlives_bad_ones(command, start_server):
    def ask():
        asked = len(Path("new.jsonl").read_text().splitlines())
        with open("new.jsonl", "a") as file:
            file.write('{"x": 1}\n')
        out = Path("out.jsonl")
        wait_until(lambda: out.exists() and out.read_text().count("\n") > asked, "an answer")
        return lines(out.read_text())[-1]["prediction"]

    Path("trees").mkdir()
    Path("new.jsonl").touch()
    server = start_server("trees new.jsonl --follow --predictions out.jsonl")
    wait_until(lambda: logged("waiting for the first snapshot"), "the server")
    teach(command, "first", 5, "--snapshots trees")
    assert ask() == "first"
    teach(command, "second", 5, "--snapshots trees --overwrite")
    assert ask() == "second"
    Path("trees/snapshot-000000000006.json").write_text("{")
    assert ask() == "second" and logged("still serving the snapshot of 5 records")
    teach(command, 1.5, 7, "--snapshots trees --overwrite --model regressor")
    assert ask() == "second" and logged("predicts something else")
    teach(command, "third", 8, "--snapshots trees --overwrite")
    assert ask() == "third"
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_topics_are_shown_and_served(command, start_server, broker):
    trees, asked, answered = broker.name("trees"), broker.topic(), broker.topic()
    first, second = broker.name("job"), broker.name("job")

    def ask():
        before = len(broker.read(answered))
        broker.send(asked, [b'{"x": 1}'])
        wait_until(lambda: len(broker.read(answered)) > before, "an answer")
        return json.loads(broker.read(answered)[-1].value())["prediction"]

    def publish(label, count, job):
        broker.send(lessons, [json.dumps({"x": 1, "label": label}).encode()] * count)
        options = f"--target label --until-end --name {job} --snapshots {broker.address(trees)}"
        command(f"run {broker.address(lessons)} {options}")

    lessons = broker.topic()
    publish("old", 5, first)
    assert "all records: old (100.0% of 5)" in command(f"show {broker.address(trees)}").out
    addresses = map(broker.address, (trees, asked, answered))
    server = start_server("{} {} --predictions {}".format(*addresses))
    assert ask() == "old"
    publish("new", 50, first)
    wait_until(lambda: ask() == "new", "the switch")
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0

    publish("other", 100, second)
    assert "choose one with --key" in command(f"show {broker.address(trees)}", status=2).err
    assert "55 records" in command(f"show {broker.address(trees)} --key {first}").out
    compared = command(f"compare {broker.address(lessons)} --target label --against iti --json")
    assert json.loads(compared.out)["records"] == 155
