"""Records and labels are taken in the order of their times, however batches are cut."""

import itertools
import random
import signal
from pathlib import Path

import numpy as np
import pytest

import streamtree
from streamtree.base.merging import LABEL_LANES, Lane, merge_order
from streamtree.loop import step
from tests.loop import support
from tests.loop.support import label_of, read_jsonl, run, stream, unlabelled, write_csv, write_jsonl

JOB = ("in.jsonl", "--target", "label", "--id", "id", "--labels", "labels.csv", "--time", "at")
JOB += ("--ignore", "at", "--predictions", "p")
EPOCH = 1_700_000_000


def earliest_first(lanes):
    lanes, order = {id: list(times) for id, times in lanes.items()}, []
    while heads := [(times[0], id) for id, times in lanes.items() if times]:
        order.append(min(heads)[1])
        lanes[order[-1]].pop(0)
    return order


@pytest.mark.parametrize("seed", range(30))
def test_lanes_that_are_seen_bit_by_bit_merge_as_whole_ones_do(seed):
    rng = random.Random(seed)
    lanes = {
        id: [number // 2 + rng.randrange(6) for number in range(rng.randrange(40))]
        for id in (0, 1, 5, LABEL_LANES, LABEL_LANES + 1)
    }
    expected, order = earliest_first(lanes), []
    while any(lanes.values()):
        shown = {id: rng.randrange(12) for id in lanes}
        seen = [
            Lane(id, np.array(times[: shown[id]], np.int64), shown[id] < len(times))
            for id, times in lanes.items()
        ]
        for id in merge_order(seen, rng.randrange(1, 20)).tolist():
            order.append(id)
            lanes[id].pop(0)
    assert order == expected


def write_late_labels(count, delay):
    records = [record | {"at": EPOCH + 100 * n} for n, record in enumerate(stream(count))]
    write_jsonl("in.jsonl", map(unlabelled, records))
    write_csv("labels.csv", [label_of(r) | {"at": r["at"] + 100 * delay} for r in records])
    return records


def honest_answers(records, delay):
    """A label that is due at the very time of a record comes after it."""
    model, answers = streamtree.ITIClassifier(), []
    for number, record in enumerate(records):
        answers.append(model.predict_proba_one(support.features(record)))
        if number >= delay:
            due = records[number - delay]
            model.learn_one(support.features(due), due["label"])
    return [pytest.approx(answer) for answer in answers]


def answers():
    return [line["probabilities"] for line in read_jsonl("p")]


@pytest.mark.parametrize("size", [7, 32_768])
@pytest.mark.slow
def test_two_files_are_merged_by_time(size, monkeypatch):
    monkeypatch.setattr(step, "BATCH_RECORDS", size)
    records = write_late_labels(1500 if size > 7 else 300, 40)
    assert run(*JOB).summary["learned"] == len(records)
    assert answers() == honest_answers(records, 40)


def test_two_files_without_times_are_said_to_be_read_in_turns():
    write_late_labels(50, 4)
    assert "read in turns" not in run(*JOB).log
    place = JOB.index("--time")
    assert "read in turns" in run(*JOB[:place], *JOB[place + 2 :], "--overwrite").log


def test_one_wrong_date_lets_no_label_overtake_the_records():
    records = write_late_labels(400, 40)
    records[100]["at"] += 10**8
    write_jsonl("in.jsonl", map(unlabelled, records))
    assert run(*JOB).summary["learned"] == 400
    assert answers()[101:] == honest_answers(records, 40)[101:]


def test_one_wrong_date_holds_up_no_other_label():
    records = write_late_labels(400, 40)
    labels = [label_of(r) | {"at": r["at"] + 4000} for r in records]
    labels[100]["at"] += 10**8
    write_csv("labels.csv", labels)
    assert "sort the records" not in run(*JOB).log
    assert answers()[142:] == honest_answers(records, 40)[142:]


def test_records_that_are_not_sorted_are_named():
    records = write_late_labels(400, 40)
    write_jsonl("in.jsonl", map(unlabelled, records[200:] + records[:200]))
    assert "record 201 is earlier than a label" in run(*JOB).log


@pytest.mark.slow
def test_a_merge_goes_on_after_a_kill():
    records = write_late_labels(900, 150)
    saved = (*JOB, "--checkpoint", "state", "--checkpoint-every", 130)
    for call in (9, 7):
        fault = ("kill", "after", "streamtree.loop.outputs:Outputs.write", call)
        assert support.run_process(*saved, fault=fault).status == -signal.SIGKILL
    result = run(*saved)
    assert "resumed" in result.log and result.summary["learned"] == 900
    assert answers() == honest_answers(records, 150)


def test_labels_without_the_time_are_refused():
    write_csv("labels.csv", list(map(label_of, write_late_labels(50, 5))))
    result = run(*JOB)
    assert result.status == 2 and "labels.csv" in result.log and not Path("p").read_text()


def test_rejects_keep_their_place_among_both_sides():
    write_late_labels(30, 5)
    for name, at in (("in.jsonl", 20), ("labels.csv", 4)):
        lines = Path(name).read_text().splitlines()
        Path(name).write_text("\n".join(itertools.chain(lines[:at], ["{bad"], lines[at:])))
    assert run(*JOB, "--rejects", "r").summary["learned"] == 30
    assert [reject["file"] for reject in read_jsonl("r")] == ["labels.csv", "in.jsonl"]
