"""Labels that come apart from their records."""

import json
import random
from pathlib import Path

import pytest

import streamtree
from streamtree.files.snapshots import list_snapshots
from tests.loop import support
from tests.loop.support import label_of, read_jsonl, run, stream, unlabelled, write_csv, write_jsonl

JOB = ("--target", "label", "--id", "id", "--predictions", "p", "--snapshots", "s")


def last_tree():
    return support.tree_of(json.loads(list_snapshots("s")[-1].read_bytes()))


@pytest.mark.parametrize("seed", range(3))
def test_labels_on_the_same_stream_agree_with_a_plain_join(seed):
    rng, events = random.Random(seed), []
    for place, record in enumerate(stream(500, seed)):
        if rng.random() < 0.2:
            del record["y"]
        events += [(place, unlabelled(record)), (place + rng.uniform(-10, 60), label_of(record))]
    events = [event for _, event in sorted(events, key=lambda pair: pair[0])]
    for count in (450, len(events)):
        summary = run(write_jsonl("in.jsonl", events[:count]), *JOB, "--checkpoint", "c").summary

    model, seen, labels, predictions = streamtree.ITIClassifier(), {}, {}, {}
    for event in events:
        key = event["id"]
        if "label" in event:
            labels[key] = event["label"]
        else:
            seen[key] = support.features(event)
            predictions[key] = model.predict_one(seen[key])
        if key in seen and key in labels:
            model.learn_one(seen[key], labels[key])
    assert [(line["id"], line["prediction"]) for line in read_jsonl("p")] == [*predictions.items()]
    assert last_tree() == support.tree_of(model.snapshot().to_dict())
    hits = [guess == labels[key] for key, guess in predictions.items() if guess is not None]
    assert (summary["learned"], summary["accuracy"]) == (500, pytest.approx(sum(hits) / len(hits)))


def test_a_label_that_repeats_its_record_teaches_the_features_as_predicted():
    first = [{"id": n, "x": "inf" if n % 2 else n} for n in range(40)]
    again = [{**row, "reason": "ab"[n % 2], "label": n % 2} for n, row in enumerate(first)]
    rows = [{"label": "", "reason": "", **row} for row in first + again]
    assert run(write_csv("in.csv", rows), *JOB).summary["predicted"] == 40
    _, nodes = last_tree()
    assert sorted(node["counts"] for node in nodes) == [[0, 20], [20, 0], [20, 20]]


def test_a_file_of_labels_in_the_same_order_is_as_good_as_one_file():
    records = stream(1000)
    write_jsonl("in.jsonl", map(unlabelled, records))
    write_csv("labels.csv", list(map(label_of, records)))
    assert run("in.jsonl", *JOB, "--labels", "labels.csv", "--max-waiting", 200).status == 0
    support.check_against_oracle(read_jsonl("p"), records)


@pytest.mark.parametrize(("record_step", "label_step"), [(1, 10), (10, 1), (2, 3)])
def test_neither_file_runs_away_from_the_other(record_step, label_step):
    records = [{**record, "id": number} for number, record in enumerate(stream(6000))]
    write_jsonl("in.jsonl", map(unlabelled, records[::record_step]))
    write_csv("labels.csv", list(map(label_of, records[::label_step])))
    summary = run("in.jsonl", *JOB, "--labels", "labels.csv", "--max-waiting", 200).summary
    assert summary["learned"] == len(records[:: record_step * label_step])


def test_waiting_is_bounded_and_counts_what_it_drops():
    records = stream(30)
    strangers = [{"id": f"unknown{number}", "label": "no"} for number in range(12)]
    events = [*map(unlabelled, records), *map(label_of, records[20:] * 2), *strangers]
    result = run(write_jsonl("in.jsonl", events), *JOB, "--max-waiting", 10)
    assert result.summary["late_labels"] == {
        "waited": 30,
        "joined": 10,
        "timed_out": 0,
        "corrected": 0,
        "repeated_ids": 0,
        "dropped_records": 20,
        "dropped_labels": 2,
        "repeated_labels": 10,
        "waiting_records": 0,
        "waiting_labels": 10,
    }
    assert "--max-waiting" in result.log and last_tree() == support.tree_after(records[20:])


def test_records_without_features_are_named_as_the_cause():
    source = write_jsonl("in.jsonl", [*stream(5), {"id": "bare", "label": "no"}])
    result = run(source, *JOB)
    assert result.summary["learned"] == 5 and "but no features" in result.log
    assert run(source, "--target", "label", "--ignore", "id").summary["learned"] == 6

    late = [*map(unlabelled, stream(5)), *map(label_of, stream(6))]
    assert "but no features" not in run(write_jsonl("late.jsonl", late), *JOB, "--overwrite").log


def test_a_label_without_an_id_or_a_value_is_rejected():
    write_jsonl("in.jsonl", map(unlabelled, stream(3)))
    Path("labels.csv").write_text("id,label\nr0,yes\n,no\nr1,\nr2,no\n")
    summary = run("in.jsonl", *JOB, "--labels", "labels.csv", "--rejects", "r").summary
    assert (summary["predicted"], summary["learned"]) == (3, 2)
    assert [(r["file"], r["line"]) for r in read_jsonl("r")] == [
        ("labels.csv", 3),
        ("labels.csv", 4),
    ]


def test_without_an_id_an_unlabelled_record_is_only_predicted():
    records = stream(10)
    source = write_jsonl("in.jsonl", [*records[:6], *map(unlabelled, records[6:])])
    summary = run(source, "--target", "label", "--ignore", "id", "--predictions", "p").summary
    assert (summary["predicted"], summary["learned"], "late_labels" in summary) == (10, 6, False)
    assert read_jsonl("p")[-1]["label"] is None
