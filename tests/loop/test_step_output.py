"""Thresholds, kept fields and snapshots at drifts, by frames and one by one."""

import json
import random
from pathlib import Path

import polars as pl
import pytest
from sklearn import metrics

from streamtree import Snapshot
from streamtree.files.snapshots import list_snapshots
from tests.loop.support import command, read_jsonl, run, stream, write_csv, write_jsonl

JOB = ("--target", "label", "--ignore", "id", "--predictions", "p", "--overwrite")


def rare_stream(count):
    rng = random.Random(0)
    records = [{"id": n, "x": round(rng.random(), 3)} for n in range(count)]
    return [r | {"label": "Fraud" if rng.random() < r["x"] ** 6 / 2 else "ok"} for r in records]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["iti", "forest", "regressor", "forest-regressor"])
def test_frames_and_single_records_give_the_same_bytes(model, monkeypatch):
    records = stream(1_500)
    if model.endswith("regressor"):
        records = [r | {"label": r["x"] * 10 ** (n % 40 - 20)} for n, r in enumerate(records)]
    flags = ("--model", model, "--keep", "colour", "--explain")
    flags += ("--positive", "rare", "--threshold", 0.2) if model == "iti" else ()
    flags += ("--set", "seed=1") if "forest" in model else ()
    results = []
    for many in (1, 10**9):
        monkeypatch.setattr("streamtree.loop.step.MANY_RECORDS", many)
        summary = run(write_jsonl("in.jsonl", records), *JOB, *flags).summary
        del summary["seconds"], summary["records_per_second"], summary["model"]
        results.append((summary, Path("p").read_text().splitlines()))
    assert results[0] == results[1]


def test_words_and_rare_fields_reach_single_records_as_they_reach_frames(monkeypatch):
    rng, words = random.Random(0), ["win", "cash", "lunch", "today", "call", "now"]
    notes = [" ".join(rng.choices(words, k=n % 9)) for n in range(100)]
    records = [
        {"id": n, "note": note, f"rare{n % 40}": n, "label": "win" in note}
        for n, note in enumerate(notes)
    ]
    monkeypatch.setattr("streamtree.loop.sheet.DICTS_AT_ONCE", 7)
    outputs = []
    for many in (1, 10**9):
        monkeypatch.setattr("streamtree.loop.step.MANY_RECORDS", many)
        run(write_jsonl("in.jsonl", records), *JOB, "--text", "note")
        outputs.append(read_jsonl("p"))
    assert outputs[0] == outputs[1] and len(outputs[0]) == 100


@pytest.mark.parametrize("named", [(), ("--positive", "fraud")])
def test_a_threshold_decides_the_predictions_and_their_scores(named):
    records = rare_stream(3_000)
    flags = (*JOB, *named, "--threshold", 0.15, "--snapshots", "s")
    summary = run(write_csv("in.csv", records), *flags).summary
    lines = read_jsonl("p")[1:]
    alarms = [line["probabilities"].get("Fraud", 0) >= 0.15 for line in lines]
    assert [line["prediction"] == "Fraud" for line in lines][100:] == alarms[100:]
    truth, said = ([line[key] == "Fraud" for line in lines] for key in ("label", "prediction"))
    assert summary["precision"] == pytest.approx(metrics.precision_score(truth, said))
    assert summary["recall"] == pytest.approx(metrics.recall_score(truth, said))

    scores = json.loads(list_snapshots("s")[-1].read_bytes())["run"]
    assert all(scores[key] == summary[key] for key in ("log_loss", "roc_auc", "precision"))
    assert scores["precision_recall"]["recall"][-1] == 1 and scores["calibration"]["count"]
    for given, threshold in (((), 0.15), (("--threshold", 0.3), 0.3)):
        assert (
            command("predict", "s", "in.csv", "--predictions", "q", "--overwrite", *given).status
            == 0
        )
        for line in read_jsonl("q"):
            assert (line["prediction"] == "Fraud") == (line["probabilities"]["Fraud"] >= threshold)

    frozen, table = Snapshot.load(list_snapshots("s")[-1]), pl.read_csv("in.csv")
    chances = frozen.predict_proba_many(table)["Fraud"]
    assert chances.is_between(0.15, 0.45).any()
    assert ((said := frozen.predict_many(table)) == "Fraud").equals(chances >= 0.15)
    assert list(map(frozen.predict_one, table.to_dicts())) == said.to_list()
    assert (frozen.features_only.predict_many(table) == "Fraud").equals(chances > 0.5)


def test_a_threshold_or_a_positive_class_that_cannot_apply_is_named():
    source = write_jsonl("in.jsonl", stream(300))
    assert "--positive" in run(source, *JOB, "--threshold", 0.2).log
    assert "no label so far is --positive" in run(source, *JOB, "--positive", "fraud").log


def test_the_summary_for_people_has_the_scores_of_the_rare_class():
    out = command("run", write_csv("in.csv", rare_stream(500)), *JOB).out
    assert "log loss" in out and "Fraud: precision" in out and "average precision" in out


@pytest.mark.parametrize("count", [20, 400])
def test_a_snapshot_is_scored_on_classes_that_it_lacks(count):
    run(
        write_jsonl("in.jsonl", [{"id": 0, "x": 1, "label": y} for y in "aab"]),
        *JOB,
        "--snapshots",
        "s",
    )
    write_jsonl("new.jsonl", [{"x": 1, "label": "ac"[n % 2]} for n in range(count)])
    summary = command("predict", "s", "new.jsonl", "--predictions", "q", "--json").summary
    assert (summary["scored"], summary["accuracy"]) == (count, 0.5)
    assert [line["label"] for line in read_jsonl("q")[:2]] == ["a", "c"]


def test_kept_fields_come_out_as_they_came_in():
    records = [
        {"id": 1, "card": {"bin": "007", "kind": 'a "b"'}, "amount": 2.5, "label": True},
        {"id": 2, "amount": 7, "new": False},
    ]
    source = write_jsonl("in.jsonl", records)
    run(source, *JOB, "--keep", "card,amount")
    assert [line["fields"] for line in read_jsonl("p")] == [
        {"card.bin": "007", "card.kind": 'a "b"', "amount": 2.5},
        {"amount": 7},
    ]
    run(source, *JOB, "--keep", "*")
    assert read_jsonl("p")[1]["fields"] == records[1]


def test_each_drift_cut_has_a_snapshot_of_the_tree_just_after_it():
    rng = random.Random(0)
    records = [{"id": n, "x": rng.random(), "at": 1_780_000_000 + n} for n in range(3_000)]
    records = [r | {"label": (r["x"] > 0.5) == (r["id"] // 1_000 == 1)} for r in records]
    flags = ("--set", "drift_detector=adwin", "--snapshots", "s", "--time", "at", "--ignore", "at")
    summary = run(write_jsonl("in.jsonl", records), *JOB, *flags).summary
    documents = [json.loads(path.read_bytes()) for path in list_snapshots("s")]
    by_record, held, before = {each["run"]["records"]: each for each in documents}, 0, 0
    drifts = documents[-1]["run"]["drifts"]
    assert len(drifts) == summary["drifts"] >= 2
    for drift in drifts:
        held, before = held + drift["record"] - before - drift["dropped"], drift["record"]
        at_cut = by_record[drift["record"]]
        assert sum(at_cut["nodes"][0]["counts"]) == held and at_cut["run"]["drifts"][-1] == drift
        assert drift["time"].startswith("2026-05-28T")
