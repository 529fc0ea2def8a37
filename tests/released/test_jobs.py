"""A job that a release began goes on under the same command, and loses or repeats nothing."""

import json
import statistics
from collections import Counter
from pathlib import Path

import pytest

from streamtree import Snapshot
from streamtree.kafka.snapshots import SnapshotReader
from tests.kafka.broker import LocalBroker, need_local_broker, wait_until
from tests.loop import support
from tests.released import cases


@pytest.fixture(scope="module")
def broker(stored):
    """The broker that the release used, started again on its own data."""
    need_local_broker()
    broker = LocalBroker(stored / "broker", *cases.BROKER_PROPERTIES)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def begun(stored, name, monkeypatch):
    """Enter the job's working folder, and return the release's last summary."""
    monkeypatch.chdir(stored / "jobs" / name)
    return json.loads(Path("summary.json").read_text())


def go_on(name, job, broker=None):
    """Run the second half in two steps: what is written on top of old state must open too."""
    rows, labels = job.half(second=True)
    summaries = []
    for part, piece in enumerate((slice(100), slice(100, None)), 2):
        cases.supply(name, job, rows[piece], labels[piece], part, broker)
        summaries.append(support.command(*job.words(name, broker and broker.servers)).summary)
    return summaries


def check_predictions(job, lines):
    stream = cases.records(job.total)
    assert sorted(line["id"] for line in lines) == sorted(record["id"] for record in stream)
    # Only a model that was carried over, and reads its fields as before, is this good at once.
    by_id, next_records = {line["id"]: line for line in lines}, stream[job.first : job.first + 60]
    target = "cost" if "regressor" in job.command else "label"
    right = [by_id[r["id"]]["prediction"] == pytest.approx(r[target], abs=15) for r in next_records]
    assert sum(right) >= 0.8 * len(right)


def check_learned_once(snapshot, records):
    document = Snapshot.from_bytes(snapshot).to_dict()
    assert document["run"]["learned"] == len(records)
    if "trees" in document:  # a forest, whose trees weigh records at random
        return
    root = document["nodes"][0]
    if "mean" in root:
        assert root["mean"] == pytest.approx(statistics.fmean(r["cost"] for r in records))
    else:
        counts = dict(zip(document["classes"], root["counts"], strict=True))
        assert counts == Counter(record["label"] for record in records)


def check_totals(job, summary):
    assert summary["predicted"] == summary["learned"] == job.total
    assert summary["model"]["records_held"] == job.total
    # Each of the four parts of such a file ends in a bad line.
    assert summary["rejected"] == (4 if job.command.startswith("run in.jsonl") else 0)


def check_files(job, published, summary):
    assert Path("out.jsonl").read_bytes().startswith(published)
    check_predictions(job, support.read_jsonl("out.jsonl"))
    assert len(support.read_jsonl("rejects.jsonl")) == summary["rejected"]
    newest = max(Path("trees").glob("snapshot-*.json"))
    check_learned_once(newest.read_bytes(), cases.records(job.total))


@pytest.mark.parametrize("name", cases.FILE_JOBS)
def test_a_job_on_files_goes_on(name, begun):
    job, published = cases.FILE_JOBS[name], Path("out.jsonl").read_bytes()
    if job.late:
        assert (begun["late_labels"]["waiting_records"], begun["labels"]) == (50, 370)
    if name == "crashed":  # what followed its checkpoint is taken back, and predicted anew
        published = b"".join(published.splitlines(keepends=True)[:300])
    summary = go_on(name, job)[-1]
    check_totals(job, summary)
    check_files(job, published, summary)


def read_topics(broker, name, job):
    """Return the predictions, and each model's snapshot once they cover every record."""
    wait_until(lambda: len(broker.read(f"{name}.out")) >= job.total, "the predictions")
    reader, snapshots = SnapshotReader(broker.address(f"{name}.trees")), {}

    def complete():
        snapshots.update(reader.poll_models())
        return sum(json.loads(each)["run"]["learned"] for each in snapshots.values()) >= job.total

    try:
        wait_until(complete, "the last snapshots", 30)
    finally:
        reader.close()
    return [json.loads(message.value()) for message in broker.read(f"{name}.out")], snapshots


def test_a_snapshot_in_parts_is_read(broker):
    assert len({message.key() for message in broker.read("unnamed.trees")}) > 1
    reader = SnapshotReader(broker.address("unnamed.trees"))
    check_learned_once(reader.poll(), cases.records(cases.KAFKA_JOBS["unnamed"].first))
    reader.close()


@pytest.mark.parametrize("name", [name for name in cases.KAFKA_JOBS if "cluster" not in name])
def test_a_job_on_kafka_goes_on(name, begun, broker):
    job = cases.KAFKA_JOBS[name]
    published = Path("out.jsonl").read_bytes() if name == "to-files" else None
    summary = go_on(name, job, broker)[-1]
    assert summary["name"] == begun["name"]
    check_totals(job, summary)
    if published:
        check_files(job, published, summary)
    else:
        predictions, snapshots = read_topics(broker, name, job)
        check_predictions(job, predictions)
        check_learned_once(snapshots[begun["name"]], cases.records(job.total))


@pytest.mark.parametrize("name", [name for name in cases.KAFKA_JOBS if "cluster" in name])
def test_a_cluster_goes_on(name, begun, broker):
    job = cases.KAFKA_JOBS[name]
    if name != "cluster":
        broker.delete_group(begun["name"])
    summaries = go_on(name, job, broker)
    assert summaries[-1]["name"] == begun["name"]
    assert sum(summary["predicted"] for summary in summaries) == job.total - job.first
    predictions, snapshots = read_topics(broker, name, job)
    check_predictions(job, predictions)
    for key in ("quiet", "busy"):
        own = [record for record in cases.records(job.total) if cases.key_of(record) == key]
        check_learned_once(snapshots[key], own)
