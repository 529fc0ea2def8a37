"""Flags about labels, the model and its scores."""

import json
import statistics
from pathlib import Path

import pytest

import streamtree
from tests.flags.commands import RECORDS
from tests.kafka.broker import wait_until
from tests.loop import support
from tests.loop.support import label_of, stream, unlabelled

flags = pytest.mark.flags
ID = ("--id", "id")
TIMED = [unlabelled(record) | {"at": 1_700_000_000 + n} for n, record in enumerate(RECORDS)]


def late_labels(command, content, *flags):
    return command.go(content, *ID, *flags).summary["late_labels"]


@flags("run predict cluster", "--id")
def test_an_id_is_carried_to_the_output(command):
    assert [line["id"] for line in command.predictions(RECORDS, *ID)] == [r["id"] for r in RECORDS]


@flags("compare", "--id")
def test_an_id_is_no_feature(command):
    leaking = [record | {"n": n + 1000 * len(record["label"])} for n, record in enumerate(RECORDS)]
    assert command.scores(leaking, "--id", "n") == command.scores() != command.scores(leaking)


@flags("run cluster", "--labels")
def test_labels(command):
    labels = command.place("labels", map(label_of, RECORDS))
    assert late_labels(command, map(unlabelled, RECORDS), "--labels", labels)["joined"] == 120


@flags("run cluster", "--time", "--label-timeout", "--default-label")
def test_a_timeout_goes_by_the_records_time(command):
    timeout = ("--time", "at", "--label-timeout", "19.5s")
    first = [RECORDS[0] | {"id": "labelled", "at": 1_600_000_000}]
    assert late_labels(command, first + TIMED, *timeout)["dropped_records"] == 100
    summary = command.go(TIMED, *ID, *timeout, "--default-label", "no").summary
    assert summary["learned"] == summary["late_labels"]["timed_out"] == 100


@flags("predict", "--time")
@pytest.mark.broker
def test_partitions_are_read_in_the_order_of_a_field(command):
    command.use_kafka()
    topic = command.broker.topic(partitions=2)
    for partition in (0, 1):
        values = [json.dumps(record).encode() for record in TIMED[partition::2]]
        command.broker.send(topic, values, partition=partition)
    found = command.predictions(command.broker.address(topic), *ID, "--time", "at")
    assert [line["id"] for line in found] == [record["id"] for record in RECORDS]


@flags("run cluster", "--max-waiting", "--waiting-memory")
def test_limits_on_waiting(command):
    waiting = [RECORDS[0], *(unlabelled(r) | {"note": "n" * 20_000} for r in RECORDS[1:])]
    assert late_labels(command, waiting, "--max-waiting", 7)["waiting_records"] == 7
    held = late_labels(command, waiting, "--waiting-memory", 1, "--nominal", "note")
    assert 10 < held["waiting_records"] <= 2**20 // 20_000


@flags("run compare cluster", "--model", "--set")
def test_model_and_parameters(command):
    numbers = [record | {"label": record["x"] * 10} for record in RECORDS]
    against = ("--against", "linear") if command.name == "compare" else ()
    regressor = ("--model", "regressor", *against)
    spread = statistics.pstdev(record["label"] for record in numbers)
    assert command.scores(numbers, *regressor)["mae"] < spread / 2
    assert command.scores(RECORDS, "--set", "window=3") != command.scores()


@flags("run cluster", "--save-model", "--from-model")
def test_a_saved_model_goes_on(command):
    whole = command.predictions(RECORDS, *ID)
    command.go(RECORDS[:80], *ID, "--save-model", "saved")
    (saved,) = Path("saved").iterdir() if command.name == "cluster" else [Path("saved")]
    assert streamtree.load_job(saved).model.stats["records_held"] == 80
    rest = command.predictions(RECORDS[80:], *ID, "--from-model", "saved")
    assert [line["probabilities"] for line in rest] == [x["probabilities"] for x in whole[80:]]


@flags("compare", "--labels", "--time", "--label-timeout", "--default-label", "--waiting-memory")
def test_models_are_compared_under_late_labels_as_a_job_would_run(command):
    labels = [label_of(r) | {"at": TIMED[n]["at"] + 5} for n, r in enumerate(RECORDS)]
    some = command.place("labels", [label for label in labels if label["label"] == "yes"])
    late = (*ID, "--labels", some, "--time", "at", "--label-timeout", "20s")
    heavy = [record | {"note": "n" * 100_000} for record in TIMED]
    found = []
    for more in ((), ("--waiting-memory", 1)):
        flags = (*late, "--default-label", "no", "--nominal", "note", "--positive", "yes", *more)
        found.append(command.scores(heavy, *flags)["log_loss"])
        job = support.run(command.source, "--target", "label", *flags)
        assert found[-1] == pytest.approx(job.summary["log_loss"])
    assert found[0] != found[1]


@flags("run predict compare cluster", "--positive", "--threshold")
def test_a_threshold_of_zero_finds_all_of_the_positive_class_and_no_other(command):
    for label in ("yes", "no"):
        share = statistics.fmean(record["label"] == label for record in RECORDS)
        scores = command.scores(RECORDS, "--positive", label, "--threshold", 0)
        assert scores["recall"] > 0.95 and scores["accuracy"] == pytest.approx(share, abs=0.03)


@flags("cluster", "--per")
def test_per(command):
    def first_numbers(*flags):
        topic, values = command.broker.topic(), [json.dumps(r).encode() for r in RECORDS[:4]]
        command.broker.send(topic, values, [b"a", b"b", b"a", b"b"])
        lines = command.predictions(command.broker.address(topic), *flags)
        return sorted(line["record"] for line in lines)

    assert first_numbers("--per", "key") == [1, 1, 2, 2]
    assert first_numbers("--per", "partition") == [1, 2, 3, 4]


@flags("cluster", "--model-memory")
def test_a_model_that_leaves_memory_is_saved_while_the_worker_runs(command):
    topic, records = command.broker.topic(), stream(400)
    keys = [b"%d" % (number // 2) for number in range(len(records))]
    command.broker.send(topic, [json.dumps(record).encode() for record in records], keys)
    words = command.words(command.broker.address(topic), "--save-model", "saved")
    worker = command.start(*words, "--model-memory", 1)
    wait_until(lambda: any(Path("saved").glob("*")), "a model to leave memory", 60)
    assert worker.stop().status == 0


@flags("compare", "--against", "--limit", "--html", "--overwrite")
def test_the_flags_of_compare(command):
    summary = command.go(RECORDS, "--against", "forest", "--limit", 30, "--html", "page").summary
    ours = [model["model"] for model in summary["models"] if model["from"] == "streamtree"]
    assert summary["records"] == 30 and len(ours) == 2 and "forest" in ours[1].lower()
    assert "30 records" in Path("page").read_text()
    assert command.again("--limit", 40).status == 2
    assert command.again("--limit", 40, "--overwrite").status == 0
    assert "40 records" in Path("page").read_text()
