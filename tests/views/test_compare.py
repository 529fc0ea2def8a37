import json
import math
from pathlib import Path

import pytest
from river import tree
from sklearn import metrics

from streamtree import ITIClassifier, ITIRegressor
from streamtree.compare import peers
from tests.views import documents

RECORDS = documents.random_records(0, 700)


def compared(command, options, records=RECORDS, status=0):
    documents.write_csv("in.csv", records)
    printed = command(f"compare in.csv --target label --json {options}", status)
    return {entry["model"]: entry for entry in json.loads(printed.out)["models"]}


def answers(model, predict, records):
    """Test, then train, and return the answers after the first record."""
    given = []
    for x, y in records:
        given.append(predict(x))
        model.learn_one(x, y)
    return given[1:]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("iti", lambda: ITIClassifier(max_depth=2)),
        ("hoeffding", lambda: tree.HoeffdingTreeClassifier(nominal_attributes=["c", "d"])),
    ],
)
def test_scores_equal_scikit_learns_on_a_plain_loop(command, name, model):
    model = model()
    shares = answers(model, model.predict_proba_one, RECORDS)
    labels = [y for _, y in RECORDS[1:]]
    predictions = [max(share, key=share.get) for share in shares]
    losses = [-math.log(max(s.get(y, 0), 1e-15)) for s, y in zip(shares, labels, strict=True)]
    entry = compared(command, "--against hoeffding --set max_depth=2")[name]
    assert entry["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predictions))
    assert entry["kappa"] == pytest.approx(metrics.cohen_kappa_score(labels, predictions))
    assert entry["log_loss"] == pytest.approx(sum(losses) / len(losses))


def test_our_accuracy_is_that_of_run(command):
    entries = compared(command, "--against iti")
    summary = json.loads(command("run in.csv --target label --json").out)
    assert entries["iti"]["accuracy"] == summary["accuracy"]
    assert entries["repeat-last"]["accuracy"] == summary["baselines"]["repeat_last"]


def test_our_memory_counts_the_held_records(command):
    many = documents.random_records(0, 20_000)
    assert compared(command, "--against iti", many)["iti"]["memory_bytes"] > 8 * len(many)


def test_every_classifier_runs_on_mixed_and_missing_values(command):
    entries = compared(command, "--against all --limit 250")
    assert entries.keys() == {"iti", "id5r", "forest", *peers.CLASSIFIERS}
    assert all(entry["accuracy"] > 0.3 for entry in entries.values())


def test_regression_scores_equal_scikit_learns(command):
    records = [(x, x.get("a", 0) + len(y) / 2) for x, y in RECORDS[:200]]
    model, labels = ITIRegressor(), [y for _, y in records]
    predictions = [0.0, *answers(model, model.predict_one, records)]
    entries = compared(command, "--model regressor --against all", records)
    assert not any(entry["failure"] for entry in entries.values())
    assert [entries["regressor"][score] for score in ("mae", "rmse", "r2")] == pytest.approx(
        [
            metrics.mean_absolute_error(labels, predictions),
            metrics.root_mean_squared_error(labels, predictions),
            metrics.r2_score(labels, predictions),
        ]
    )


def test_a_failing_peer_is_reported_and_the_rest_go_on(command, monkeypatch):
    class Fragile(peers.MixedNaiveBayes):
        def learn_one(self, x, y):
            if self.nominal.class_counts.total() == 599:
                raise ZeroDivisionError("too many")
            super().learn_one(x, y)

    monkeypatch.setitem(peers.CLASSIFIERS, "knn", lambda nominal: Fragile())
    entries = compared(command, "--against knn")
    assert entries["knn"]["failure"] == "failed at record 600: ZeroDivisionError: too many"
    assert "accuracy" not in entries["knn"] and entries["iti"]["accuracy"] > 0.6


def test_the_table_and_the_page(command, open_page):
    documents.write_csv("in.csv", [*RECORDS, ({"a": 1}, ""), ({}, "one,too many")])
    out = command("compare in.csv --target label --against hoeffding --html curves.html").out
    summary, _, heading, *rows, _, _ = out.replace("*", "").splitlines()
    assert summary.startswith("702 records (1 rejected, 1 unlabelled)")
    assert heading.split() == "model from accuracy kappa log loss records/s memory".split()  # noqa: SIM905
    page = open_page(Path("curves.html").read_text(encoding="utf-8"), width=360)
    assert page.locator("tbody tr").all_inner_texts()[0].split() == rows[0].split()
    assert page.locator("polyline").count() == len(rows) == 4
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target lable", "did you mean"),
        ("--target label --against xgboost", "hoeffding, adaptive-hoeffding"),
        ("--target label --html in.csv --overwrite", "is an input"),
        ("--target label --html kept.html", "--overwrite"),
        ("--target label --html nowhere/page.html", "a folder that exists"),
        ("--target label --limit 0", "--limit"),
        ("", "--target"),
    ],
)
def test_wrong_settings_are_refused_at_once(command, options, cause):
    documents.write_csv("in.csv", RECORDS)
    Path("kept.html").write_text("mine")
    assert cause in command(f"compare in.csv {options}", status=2).err
    assert Path("kept.html").read_text() == "mine"
