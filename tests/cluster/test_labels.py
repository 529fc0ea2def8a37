"""Labels in time, a model's life and many keys, in a worker."""

import json
import random
import time
from pathlib import Path

import pytest

import streamtree
from streamtree.cluster.keyed_step import model_file
from streamtree.cluster.layouts import Layouts
from streamtree.errors import StreamtreeError
from tests.cluster.support import Bench, check_against_oracle, keyed_stream
from tests.loop import own_models, support
from tests.loop.test_label_timeouts import payments, plain_loop, rows_of

MINUTE = 60_000
TIMEOUT = {"target": "fraud", "label_timeout": 3_600, "default_label": False}


def keyed_payments(count, keys):
    """Return each key's events, and all as (side, key, row, minute) in the order of time."""
    own = {key: payments(count, seed) for seed, key in enumerate(keys)}
    events = [
        ("labels" if "fraud" in row else "records", key, row, minute)
        for key, stream in own.items()
        for minute, row in stream
    ]
    return own, sorted(events, key=lambda event: event[3])


def check_payments(predictions, own):
    for key, events in own.items():
        chances = plain_loop(events)[1]
        expected = {id: {json.dumps(c): p for c, p in s.items()} for id, s in chances.items()}
        lines = [line for line in predictions if line["key"] == key.decode()]
        assert len(lines) == len(expected)
        assert {line["id"]: line["probabilities"] for line in lines} == expected


def check_own_models(predictions, pairs):
    assert len(predictions) == len(pairs)
    models, lines = {}, {line["id"]: line for line in predictions}
    for key, record in pairs:
        model, x = models.setdefault(key, own_models.hoeffding()), support.features(record)
        assert lines[record["id"]]["probabilities"] == pytest.approx(model.predict_proba_one(x))
        model.learn_one(x, record["label"])


def test_timeouts_go_by_the_messages_time_through_any_batches_and_restarts():
    bench, rng = Bench(labels=("kafka://broker/labels",), **TIMEOUT), random.Random(0)
    own, events = keyed_payments(1_800, [b"a", b"b"])
    events = [(side, key, row, round(minute * MINUTE)) for side, key, row, minute in events]
    while events:
        size = rng.choice([1, 30, 700])
        bench.feed_events(events[:size])
        del events[:size]
        if rng.random() < 0.4:
            bench.restart()
    check_payments(bench.predictions, own)


@pytest.mark.parametrize("by_field", [False, True], ids=["timestamps", "--time"])
def test_a_backlog_is_replayed_as_the_live_job_would_have_seen_it(cluster, by_field):
    broker, start = cluster.broker, int(time.time() - 86_400) * 1_000
    topics = {"records": cluster.input, "labels": broker.topic("labels", partitions=4)}
    own, events = keyed_payments(900, [b"a", b"b", b"c"])
    producer = broker.producer()
    # Every label is sent first, and only one of the two times tells the truth.
    for side, key, row, minute in sorted(events, key=lambda event: event[0]):
        row, stamp = (
            (rows_of([(minute, row)])[0], 0) if by_field else (row, start + minute * MINUTE)
        )
        producer.produce(topics[side], json.dumps(row), key, timestamp=round(stamp))
    assert producer.flush(60) == 0
    flags = ("--target", "fraud", "--label-timeout", "1h", "--default-label", "false")
    flags += ("--time", "at", "--ignore", "at") if by_field else ()
    summary = cluster.run(*flags, "--labels", broker.address(topics["labels"])).summary
    check_payments(cluster.predictions(2_700), own)
    assert summary["late_labels"]["corrected"] > 0 and summary["roc_auc"] > 0.6


def test_on_a_tie_the_record_goes_first_and_the_models_are_saved_at_the_end(cluster, tmp_path):
    broker, records, stamp = cluster.broker, support.stream(60), int(time.time()) * 1_000
    labels, producer = broker.topic("a-labels", partitions=4), broker.producer()
    for number, record in enumerate(records):
        for topic, part in ((labels, support.label_of), (cluster.input, support.unlabelled)):
            producer.produce(topic, json.dumps(part(record)), b"k", timestamp=stamp + number)
    assert producer.flush(60) == 0
    assert (
        cluster.run("--labels", broker.address(labels), "--save-model", tmp_path / "m").status == 0
    )
    predictions = cluster.predictions(60)
    check_against_oracle(predictions, [(b"k", record) for record in records])
    assert {line["label"] for line in predictions} == {None}
    assert streamtree.ITIClassifier.load(tmp_path / "m/k.model").stats["records_held"] == 60


def test_open_transactions_hold_up_neither_records_nor_labels(cluster):
    broker, records = cluster.broker, support.stream(60)
    labels = broker.topic("labels", partitions=4)
    cluster.send([(b"k", support.unlabelled(record)) for record in records], partition=0)
    cluster.send([(b"k", support.label_of(record)) for record in records], labels, partition=0)
    producer = broker.producer(
        **{"transactional.id": broker.name("writer"), "transaction.timeout.ms": 600_000}
    )
    producer.init_transactions(60)
    for ends in (True, False):
        producer.begin_transaction()
        for topic in (cluster.input, labels):
            producer.produce(topic, b"never committed", partition=0)
        assert producer.flush(60) == 0
        if ends:
            producer.abort_transaction(60)
    summary = cluster.start("--labels", broker.address(labels), "--until-end").wait().summary
    producer.abort_transaction(60)
    assert (summary["records"], summary["learned"], summary["rejected"]) == (60, 60, 0)


def test_a_worker_goes_on_with_the_users_own_model_from_its_changelog(cluster):
    flags = ("--model", "tests.loop.own_models:hoeffding", "--until-end")
    words = cluster.arguments(*flags)
    del words[(at := words.index("--snapshots")) : at + 2]
    for _ in range(2):
        cluster.feed(1_500, [b"a", b"b"])
        assert support.command(*words).status == 0
    check_own_models(cluster.predictions(), cluster.pairs)


def test_unique_keys_are_named_as_the_cause_and_many_keys_are_not():
    unique, many = Bench(), Bench()
    unique.feed([(record["id"].encode(), record) for record in support.stream(50)])
    many.feed(keyed_stream(50, [b"%d" % key for key in range(25)]))
    assert "--per partition" in "".join(unique.models.totals.warnings(final=True))
    assert many.models.totals.warnings(final=True) == []


def test_labels_under_other_keys_are_named_as_the_cause():
    bench, pairs = Bench(), keyed_stream(200, [b"a", b"b"])
    bench.feed([(key, support.unlabelled(record)) for key, record in pairs])
    bench.feed([(r["id"].encode(), support.label_of(r)) for _, r in pairs], "labels")
    warnings = "".join(bench.models.totals.warnings(final=True))
    assert "its record's key" in warnings and "--per partition" not in warnings


@pytest.mark.parametrize(("before", "after"), [(50, 0), (500, 0), (500, 500)])
def test_a_stream_that_stops_making_sense_is_not_passed_over(before, after):
    pairs = keyed_stream(before + after, [b"a", b"b"])
    pairs[before:before] = [(b"a", b"\0framed")] * 2_000
    with pytest.raises(StreamtreeError, match="--skip-bad"):
        Bench().feed(pairs)
    bench = Bench(skip_bad=True)
    bench.feed(pairs)
    assert (len(bench.predictions), len(bench.rejects)) == (before + after, 2_000)
    assert sum(bench.models.totals.rejects.reasons().values()) == 2_000


def test_bad_records_among_good_ones_and_tombstones_do_not_stop_a_worker():
    bench, good = Bench(), keyed_stream(600, [b"a"])
    bench.feed([pair for one in good for pair in (one, (b"b", b"{"), (b"b", b"{"))])
    bench.feed([(b"a", None)] * 2_000)
    assert (len(bench.predictions), len(bench.rejects)) == (600, 3_200)


def test_a_misdated_record_lets_no_label_overtake_the_records_behind_it():
    reader = Bench(labels=("kafka://broker/labels",)).models.reader

    def ranks(side, *stamps):
        return reader.ranks(side, [(p, 0, None, b"{}", at, None, None) for p, at in stamps])

    records = ranks("records", (0, 1_000), (1, 9 * MINUTE), (0, 500 * MINUTE), (0, 3_000))
    (label,) = ranks("labels", (0, 3_000))
    assert records[0] < records[2] == records[3] < label < records[1]


def test_each_key_has_an_own_model_of_its_own_across_restarts():
    bench = Bench(model="tests.loop.own_models:hoeffding")
    pairs = keyed_stream(3_000, [b"a", b"b"])
    bench.feed_in_batches(pairs, [5, 400], restarts=0.5)
    check_own_models(bench.predictions, pairs)


def test_a_new_job_gives_each_key_the_model_that_was_saved_for_it(tmp_path):
    keys, folder = [b"a", b"A", b"../out", b"k" * 190 + b"/" * 10, b""], str(tmp_path / "models")
    pairs = keyed_stream(500, keys) + keyed_stream(300, [*keys, b"new"], start=500)
    first = Bench(save_model=folder)
    first.feed(pairs[:500])
    first.models.save(first.models.held)
    assert len({path.name.lower() for path in Path(folder).iterdir()}) == len(keys)
    assert streamtree.load_job(model_file(folder, "../out")).estimator.stats["records_held"] > 50

    second, whole = Bench(from_model=folder), Bench()
    second.feed(pairs[500:600])
    model_file(folder, "a").unlink()
    second.restart()
    second.feed(pairs[600:])
    whole.feed(pairs)
    answers = [
        {line["id"]: line["probabilities"] for line in b.predictions} for b in (second, whole)
    ]
    assert len(answers[0]) == 300 and answers[0].items() <= answers[1].items()


def test_a_key_that_has_no_file_to_start_from_is_pointed_out_once(tmp_path, caplog):
    first = Bench(save_model=str(tmp_path))
    first.feed(keyed_stream(10, [b"a"]))
    first.models.save(first.models.held)
    second = Bench(from_model=str(tmp_path))
    for key in (b"a", b"b", b"c"):
        second.feed(keyed_stream(10, [key]))
    assert caplog.text.count("starts blank") == 1 and "no file b.model" in caplog.text


def test_every_key_can_start_from_the_model_of_a_run(tmp_path):
    history, saved = support.stream(200), str(tmp_path / "model")
    source = support.write_jsonl(tmp_path / "old.jsonl", history)
    support.run(source, "--target", "label", "--id", "id", "--save-model", saved)
    bench, pairs = Bench(from_model=saved), keyed_stream(100, [b"a", b"b"], start=200)
    bench.feed_in_batches(pairs, [10], restarts=0.5)
    models, lines = {}, {line["id"]: line for line in bench.predictions}
    for key, record in pairs:
        model = models.setdefault(key, streamtree.ITIClassifier.load(saved))
        x = support.features(record)
        assert lines[record["id"]]["probabilities"] == model.predict_proba_one(x)
        model.learn_one(x, record["label"])


def test_a_snapshot_is_published_at_each_drift_cut():
    bench = Bench(set={"drift_detector": "adwin"}, snapshots="kafka://broker/snapshots")
    records = [r for r in support.stream(2_000) if r["label"] != "rare"]
    bench.feed(
        [(b"a", r | {"label": r["x"] > 0.5} if n < 900 else r) for n, r in enumerate(records)]
    )
    runs = [json.loads(snapshot)["run"] for _, snapshot in bench.models.take_snapshots()]
    assert runs and [run["records"] for run in runs] == [d["record"] for d in runs[-1]["drifts"]]


@pytest.mark.parametrize("count", [6, 600])
def test_each_key_keeps_its_own_spelling_of_a_label(count):
    bench, words = Bench(), {b"a": ["Yes", "YES", "no"], b"b": ["yes", "No", "Yes"]}
    for _ in range(2):
        bench.feed([(k, {"x": 1, "label": words[k][n % 3]}) for k in words for n in range(count)])
    classes = [held.step.model.classes for held in bench.models.held.values()]
    assert classes == [["Yes", "no"], ["yes", "No"]]


@pytest.mark.parametrize("size", [5, 900])
def test_each_key_reads_a_word_in_any_case_as_it_first_saw_it(size):
    rng, first = random.Random(0), {b"a": str.title, b"b": str.upper}
    clean, typed = [], []
    for number in range(3 * max(size, 50)):
        key, shop = rng.choice([*first]), rng.choice(["grocer", "garage"])
        record = {"id": number, "shop": first[key](shop), "label": shop == "garage"}
        record |= {"coupon": record["shop"]} if number < 50 or number % 97 == 0 else {}
        clean.append((key, record))
        field = "coupon" if "coupon" in record else "shop"
        typed.append(
            (key, record | {field: shop} if number > max(size, 50) and number % 2 else record)
        )
    benches = Bench(), Bench()
    for bench, pairs in zip(benches, (clean, typed), strict=True):
        bench.feed_in_batches(pairs, [size], restarts=size / 1_000)
    assert benches[0].predictions == benches[1].predictions


def test_a_backlog_of_many_keys_is_taken_in_longer_batches_unless_the_model_is_the_users():
    ours, own = Bench(), Bench(model="tests.loop.own_models:hoeffding")
    for bench in (ours, own):
        bench.feed(keyed_stream(10, [b"a"]))
        assert bench.models.is_full(40_000, 4) and bench.models.is_full(200_000, 100_000)
    assert own.models.is_full(40_000, 10_000) and not ours.models.is_full(40_000, 10_000)


@pytest.mark.slow
def test_judging_fields_takes_no_more_calls_for_more_keys(monkeypatch):
    prepare, calls = Layouts.prepare, []
    monkeypatch.setattr(Layouts, "prepare", lambda *given: calls.append(1) or prepare(*given))
    rng, bench = random.Random(0), Bench(labels=("kafka://broker/labels",))
    for turn in range(3):
        events = []
        for key in range(600):
            record = {"id": turn, "x": rng.random(), "shop": f"shop{rng.choice('abcdefghij')}"}
            record |= {"coupon": 5} if rng.random() < 0.3 else {}
            label = {"id": turn, "label": rng.choice(["cat", "dog", "bird", "fish", "frog"])}
            events += [("records", b"%d" % key, record, 0), ("labels", b"%d" % key, label, 0)]
        bench.feed_events(events)
    assert bench.models.totals.counts.learned == 1_800 and len(calls) < 100
