"""--save-model, --from-model and a job's model in Python."""

import random
from pathlib import Path

import pytest

import streamtree
from streamtree.errors import FormatError
from tests.loop.support import (
    features,
    label_of,
    read_jsonl,
    run,
    stream,
    tree_of,
    unlabelled,
    write_csv,
    write_jsonl,
)

JOB = ("--target", "label", "--id", "id")
RECORDS = stream(600)


def answers(path):
    return [(line["id"], line["probabilities"]) for line in read_jsonl(path)]


def learned(model, records):
    for record in records:
        model.learn_one(features(record), record["label"])
    return model


def same_tree(one, other):
    return tree_of(one.snapshot().to_dict()) == tree_of(other.snapshot().to_dict())


@pytest.fixture
def history():
    flags = ("--save-model", "m", "--checkpoint", "c", "--set", "max_depth=5")
    assert run(write_csv("old.csv", RECORDS[:400]), *JOB, *flags).status == 0
    return write_jsonl("new.jsonl", RECORDS[400:])


@pytest.mark.parametrize("path", ["m", "c"])
def test_a_new_job_goes_on_as_the_first_would_have(history, path):
    run(write_jsonl("all.jsonl", RECORDS), *JOB, "--set", "max_depth=5", "--predictions", "whole")
    summary = run(history, *JOB, "--from-model", path, "--predictions", "p").summary
    assert answers("p") == answers("whole")[400:]
    assert (summary["learned"], summary["model"]["records_held"]) == (200, 600)


def test_python_loads_a_jobs_model_and_a_job_loads_pythons(history):
    model = learned(streamtree.ITIClassifier(max_depth=5), RECORDS[:400])
    for loaded in (streamtree.ITIClassifier.load("m"), streamtree.load_job("c").estimator):
        assert same_tree(loaded, model)
    model.save("own")
    run(history, *JOB, "--from-model", "own", "--save-model", "own")
    assert same_tree(streamtree.ITIClassifier.load("own"), learned(model, RECORDS[400:]))


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        (("--set", "tolerance=0"), lambda: streamtree.ITIClassifier(max_depth=5, tolerance=0)),
        (("--model", "id5r"), streamtree.ID5RClassifier),
    ],
)
def test_other_settings_rebuild_from_the_held_records(history, flags, model):
    assert run(history, *JOB, "--from-model", "m", *flags, "--save-model", "next").status == 0
    assert same_tree(streamtree.load_job("next").estimator, learned(model(), RECORDS))


def test_a_field_that_is_now_ignored_leaves_the_model(history):
    run(history, *JOB, "--from-model", "m", "--ignore", "colour", "--save-model", "next")
    model = streamtree.ITIClassifier(max_depth=5)
    learned(model, ({k: v for k, v in r.items() if k != "colour"} for r in RECORDS))
    assert same_tree(streamtree.load_job("next").estimator, model)


def test_a_restart_needs_the_first_model_no_more(history):
    flags = (*JOB, "--from-model", "m", "--checkpoint", "d")
    run(write_jsonl(history, RECORDS[400:500]), *flags)
    Path("m").unlink()
    assert run(write_jsonl(history, RECORDS[400:]), *flags).summary["model"]["records_held"] == 600


def test_records_that_waited_get_their_labels_in_the_new_job():
    run(
        write_jsonl("old.jsonl", [*RECORDS[:50], *map(unlabelled, RECORDS[50:80])]),
        *JOB,
        "--save-model",
        "m",
    )
    source = write_jsonl("new.jsonl", map(label_of, RECORDS[50:80]))
    assert run(source, *JOB, "--from-model", "m", "--save-model", "m").summary["learned"] == 30
    model = learned(streamtree.ITIClassifier(), RECORDS[:80])
    assert same_tree(streamtree.load_job("m").estimator, model)


def test_fields_are_read_as_the_first_job_read_them():
    rng = random.Random(0)
    rows = [
        {
            "at": f"2026-03-{1 + n % 28:02}T{rng.randrange(24):02}:00:00Z",
            "zip": rng.randrange(3),
            "secret": n,
        }
        for n in range(400)
    ]
    rows = [row | {"label": row["at"][11:13] < "06" or row["zip"] == 1} for row in rows]
    flags = ("--target", "label", "--nominal", "zip", "--ignore", "secret")
    run(write_jsonl("all.jsonl", rows), *flags, "--predictions", "whole")
    run(write_jsonl("old.jsonl", rows[:300]), *flags, "--save-model", "m")
    run(write_jsonl("new.jsonl", rows[300:]), *flags[:2], "--from-model", "m", "--predictions", "p")
    expected = [line["probabilities"] for line in read_jsonl("whole")[300:]]
    assert [line["probabilities"] for line in read_jsonl("p")] == expected
    assert (
        streamtree.load_job("m").snapshot().predict_proba_one(rows[300])[True]
        == expected[0]["true"]
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--from-model", "absent"), "No such file"),
        (("--from-model", "old.csv"), "not a saved streamtree model"),
        (("--from-model", "."), "holds no checkpoint"),
        (("--from-model", "m", "--model", "regressor"), "cannot become"),
        (("--from-model", "m", "--nominal", "x"), "without --nominal"),
        (("--save-model", "m"), "--overwrite"),
        (("--save-model", "old.csv", "--overwrite"), "no saved model"),
        (("--save-model", "nowhere/m"), "a folder that can be written"),
        (("--save-model", "p", "--predictions", "p"), "named twice"),
    ],
)
def test_wrong_paths_are_refused_and_nothing_is_lost(history, flags, cause):
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    result = run(history, *JOB, *flags)
    assert result.status != 0 and cause in result.log
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_a_damaged_file_does_not_load(history):
    whole = Path("m").read_bytes()
    for damaged in (whole[:-3], whole[:-60] + b"?" + whole[-59:]):
        Path("m").write_bytes(damaged)
        with pytest.raises(FormatError):
            streamtree.load_job("m")
