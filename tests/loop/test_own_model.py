"""`--model MODULE:FUNCTION`, against the same estimator in a plain loop."""

import json
import pickle
from pathlib import Path

import pytest

import streamtree
from streamtree.errors import SettingsError
from tests.loop import own_models
from tests.loop.support import (
    command,
    features,
    label_of,
    read_jsonl,
    run,
    run_process,
    stream,
    unlabelled,
    write_csv,
    write_jsonl,
)

JOB = ("--target", "label", "--id", "id", "--predictions", "p")


def own(name):
    return "--model", f"tests.loop.own_models:{name}"


def two_classes(count, no=0, yes=1):
    return [r | {"label": yes if r["label"] == "yes" else no} for r in stream(count)]


def test_a_pipeline_learns_late_labels_across_restarts_as_in_a_plain_loop():
    records, events = two_classes(400), []
    for number, record in enumerate(records):
        events += [unlabelled(record), *map(label_of, records[: max(number - 19, 0)][-1:])]
    for count in (150, 500, len(events)):
        source = write_jsonl("in.jsonl", events[:count])
        result = run(source, *JOB, *own("aggregates"), "--set", "max_depth=3", "--checkpoint", "c")
    model, by_id, expected = own_models.aggregates(max_depth=3), {r["id"]: r for r in records}, []
    for event in events:
        if "label" in event:
            model.learn_one(features(by_id[event["id"]]), event["label"])
        else:
            expected.append(
                {str(c): p for c, p in model.predict_proba_one(features(event)).items()}
            )
    assert [line["probabilities"] for line in read_jsonl("p")] == expected
    assert result.summary["learned"] == 380


@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("FALSE", "TRUE"), ("ham", "spam")])
def test_a_binary_classifier_takes_a_tables_labels(no, yes):
    records = (
        sorted(two_classes(200, no, yes)[:2], key=lambda r: r["label"])
        + two_classes(200, no, yes)[2:]
    )
    records[0]["label"], records[1]["label"] = no, yes
    assert run(write_csv("in.csv", records), *JOB, *own("logistic")).summary["learned"] == 200
    model = own_models.logistic()
    for line, record in zip(read_jsonl("p"), records, strict=True):
        if line["record"] > 2:
            assert line["probabilities"][yes] == model.predict_proba_one(features(record))[True]
        model.learn_one(features(record), record["label"] == yes)


def test_a_regressor_is_scored_by_its_errors():
    records, model, errors = (
        [r | {"label": 3 * r["x"]} for r in stream(100)],
        own_models.linear(),
        [],
    )
    for record in records:
        errors.append(abs(model.predict_one(features(record)) - record["label"]))
        model.learn_one(features(record), record["label"])
    summary = run(write_jsonl("in.jsonl", records), *JOB, *own("linear")).summary
    assert summary["mae"] == pytest.approx(sum(errors) / 100)


def test_a_record_that_the_model_raises_on_is_rejected_with_the_cause():
    records = two_classes(30)
    del records[9]["colour"]
    summary = run(
        write_jsonl("in.jsonl", records), *JOB, *own("aggregates"), "--rejects", "r"
    ).summary
    assert summary["learned"] == 29
    assert [(line["line"], line["reason"]) for line in read_jsonl("r")] == [
        (10, "KeyError: 'colour'")
    ]


def test_a_pickle_is_opened_only_for_a_job_that_names_its_maker(monkeypatch):
    source = write_jsonl("in.jsonl", stream(50))
    run(source, *JOB, *own("hoeffding"), "--checkpoint", "c", "--save-model", "m")
    assert streamtree.load_job("m", trust=own("hoeffding")[1]).estimator.height >= 1
    monkeypatch.setattr(pickle, "loads", lambda content: pytest.fail("it was unpickled"))
    for path in ("m", "c"):
        with pytest.raises(SettingsError, match="runs code"):
            streamtree.load_job(path)
        for model in ((), own("ours")):
            assert "runs code" in run(source, *JOB[:4], "--from-model", path, *model).log
    assert run(source, *JOB, "--checkpoint", "c").status == 2


def test_one_of_our_estimators_needs_no_pickle_and_can_be_frozen(monkeypatch):
    monkeypatch.setattr(pickle, "dumps", lambda *_: pytest.fail("it was pickled"))
    flags = ("--snapshots", "s", "--checkpoint", "c", "--save-model", "m")
    for count in (100, 200):
        assert run(write_jsonl("in.jsonl", stream(count)), *JOB, *own("ours"), *flags).status == 0
    model = streamtree.ITIClassifier.load("m")
    assert (model.max_depth, model.stats["records_held"]) == (2, 200)


def test_the_module_may_be_in_the_working_folder():
    Path("mine.py").write_text("from river import dummy\nbuild = dummy.PriorClassifier\n")
    result = run_process(write_jsonl("in.jsonl", stream(20)), *JOB, "--model", "mine:build")
    assert result.summary["learned"] == 20


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((*own("hoeffding"), "--snapshots", "s"), "cannot be frozen"),
        ((*own("hoeffding"), "--explain"), "no path"),
        ((*own("with_lambda"), "--checkpoint", "c"), "cannot be pickled"),
        ((*own("hoeffding"), "--set", "depth=1"), "unexpected keyword"),
        (own("no_model"), "returned StandardScaler"),
        (own("broken"), "no such luck"),
        (own("absent"), "must name a function"),
        (("--model", "nowhere:build"), "No module named"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(flags, cause):
    result = run(write_jsonl("in.jsonl", stream(5)), *JOB, *flags)
    assert result.status == 2 and cause in result.log
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


def test_compare_scores_it_as_run_does():
    source = write_jsonl("in.jsonl", two_classes(300))
    flags = (*JOB[:4], *own("aggregates"), "--threshold", 0.4)
    summary = run(source, *flags).summary
    out = command("compare", source, *flags, "--against", own("logistic")[1], "--json").out
    first, second, *_ = json.loads(out)["models"]
    scores = ("accuracy", "log_loss", "precision", "recall", "roc_auc", "average_precision")
    assert [first[score] for score in scores] == [summary[score] for score in scores]
    assert (second["from"], second["failure"]) == ("yours", None)
