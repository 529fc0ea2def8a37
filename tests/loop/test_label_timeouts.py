"""Streams where most labels never come, and labels that change."""

import datetime
import gc
import json
import random
import tracemalloc

import pytest
from sklearn import metrics

import streamtree
from streamtree.base.outcome import Answer
from streamtree.files.snapshots import list_snapshots
from streamtree.loop.late_labels import LateLabels
from streamtree.loop.settings import Settings
from tests.loop.support import read_jsonl, run, write_csv, write_jsonl

JOB = ("--target", "fraud", "--id", "id", "--predictions", "p", "--snapshots", "s")
TIMED = (*JOB, "--time", "at", "--ignore", "at", "--label-timeout", "1h")
HOUR = 60  # minutes


def at(minute):
    start = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)
    return (start + datetime.timedelta(minutes=minute)).isoformat(timespec="milliseconds")


def payments(count, seed, *, longest=90):
    """Return (minute, row) in order. Only frauds get a label, some of them after the hour."""
    rng, events = random.Random(seed), []
    for number in range(count):
        record = {"id": f"p{number}", "amount": round(rng.random(), 3), "shop": rng.choice("abc")}
        events.append((number, record))
        if rng.random() < (0.6 if record["amount"] > 0.8 else 0.03):
            events.append(
                (number + rng.randrange(longest) + 0.5, {"id": f"p{number}", "fraud": True})
            )
    return sorted(events, key=lambda event: event[0])


def rows_of(events):
    return [{**row, "at": at(minute)} for minute, row in events]


def plain_loop(events):
    """Return the model, each id's probability of fraud, and the labels of those learned."""
    model, waiting, features, labels, chances, learned = (
        streamtree.ITIClassifier(),
        [],
        {},
        {},
        {},
        {},
    )
    for minute, row in events:
        while waiting and waiting[0][0] + HOUR < minute:
            id = waiting.pop(0)[1]
            model.learn_one(features[id], learned.setdefault(id, labels.get(id, False)))
        id = row["id"]
        if "fraud" not in row:
            features[id] = {"amount": row["amount"], "shop": row["shop"]}
            chances[id] = model.predict_proba_one(features[id])
            waiting.append((minute, id))
        elif id in learned:
            assert model.relabel_one(features[id], False, True)
            learned[id] = True
        labels[id] = row.get("fraud", False)
    return model, chances, learned


def held_labels():
    document = json.loads(list_snapshots("s")[-1].read_bytes())
    counts = dict(zip(document["classes"], document["nodes"][0]["counts"], strict=True))
    return {label: count for label, count in counts.items() if count}


@pytest.mark.parametrize("seed", range(3))
def test_timeouts_and_corrections_agree_with_a_plain_loop_across_restarts(seed):
    events = payments(1_500, seed)
    for count in (40, 333, 900, len(events)):
        source = write_jsonl("in.jsonl", rows_of(events[:count]))
        summary = run(source, *TIMED, "--default-label", "false", "--checkpoint", "c").summary
    _, chances, learned = plain_loop(events)
    expected = [{json.dumps(c): p for c, p in shares.items()} for shares in chances.values()]
    assert [line["probabilities"] for line in read_jsonl("p")] == expected
    frauds = sum(learned.values())
    assert held_labels() == {False: len(learned) - frauds, True: frauds}
    scored = [id for id in learned if chances[id]]
    truth, scores = [learned[id] for id in scored], [chances[id].get(True, 0) for id in scored]
    assert summary["positive"] is True and summary["late_labels"]["corrected"] > 10
    assert summary["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, scores), abs=1e-3)


def test_a_fraud_is_learned_no_sooner_than_the_payments_beside_it():
    """Every payment has the same risk, so a model that is taught fairly finds no trend."""
    rng, events = random.Random(0), []
    for number in range(3_000):
        events.append((number / 10, {"id": number, "serial": number}))
        if rng.random() < 0.1:
            events.append((number / 10 + 0.05, {"id": number, "fraud": True}))
    run(write_jsonl("in.jsonl", rows_of(events)), *TIMED, "--default-label", "false")
    chances = [line["probabilities"]["true"] for line in read_jsonl("p")[1_500:]]
    assert sum(chances) / len(chances) == pytest.approx(0.1, abs=0.04)


def test_without_a_default_a_record_past_its_time_is_dropped_and_counted():
    events = [(0, {"id": "a", "x": 1}), (1, {"id": "b", "x": 2}), (60.5, {"id": "c", "x": 3})]
    events += [(61, {"id": "b", "fraud": True}), (62, {"id": "a", "fraud": False})]
    result = run(write_jsonl("in.jsonl", rows_of(events)), *TIMED)
    late = result.summary["late_labels"]
    assert (late["timed_out"], late["dropped_records"], late["joined"]) == (1, 1, 1)
    assert held_labels() == {True: 1} and "--default-label" in result.log


@pytest.mark.parametrize(
    ("default", "given", "other"),
    [("false", "FALSE", "TRUE"), ("0", "0", "1"), ("no", "No", "Yes"), ("false", "0", "1")],
)
def test_the_default_is_one_class_with_a_tables_own_spelling(default, given, other):
    rows = [
        {"id": n, "x": n % 3, "fraud": ["", given, other][n % 3], "at": at(n)} for n in range(151)
    ]
    summary = run(write_csv("in.csv", rows), *TIMED, "--default-label", default).summary
    assert sorted(held_labels().values()) == [30, 60] and summary["positive"] == other


def test_one_row_with_a_wrong_date_does_not_end_every_later_wait():
    events = payments(600, 0, longest=50)
    rows = rows_of(events)
    rows.insert(5, {"id": "odd", "amount": 0.5, "at": "2099-01-01T00:00:00.000+00:00"})
    summary = run(write_jsonl("in.jsonl", rows), *TIMED, "--default-label", "false").summary
    assert summary["late_labels"]["corrected"] <= 5 and summary["learned"] > 500


def test_a_job_that_sees_only_frauds_says_so_and_claims_no_score():
    source = write_jsonl("in.jsonl", rows_of(payments(200, 0)))
    result = run(source, *JOB, "--ignore", "at", "--time", "at")
    assert "--default-label" in result.log and result.summary["accuracy"] is None
    assert json.loads(list_snapshots("s")[-1].read_bytes())["run"]["accuracy"] is None


def test_a_different_label_corrects_a_record_and_the_same_one_changes_nothing():
    rows = [{"id": "a", "amount": 900}, *({"id": "a", "fraud": y} for y in (False, True, True))]
    late = run(write_jsonl("in.jsonl", [*rows, {"id": "b", "amount": 9}]), *JOB).summary[
        "late_labels"
    ]
    assert held_labels() == {True: 1}
    assert (late["joined"], late["corrected"], late["repeated_labels"]) == (1, 1, 1)


def test_a_second_record_of_one_id_is_predicted_and_leaves_the_first_its_label():
    rows = [
        {"id": "a", "amount": 1, "shop": "x", "status": "paid"},
        {"id": "a", "amount": 2, "shop": "x", "status": "paid"},
        {"id": "a", "amount": 3, "shop": "x", "status": "paid", "fraud": False},
        {"id": "a", "status": "charged back", "fraud": True},
    ]
    result = run(write_jsonl("in.jsonl", rows), *JOB, "--model", "id5r", "--save-model", "m")
    assert (result.summary["predicted"], result.summary["late_labels"]["repeated_ids"]) == (3, 2)
    assert "the same id" in result.log
    model = streamtree.ID5RClassifier.load("m")
    model.forget_one({"amount": 1, "shop": "x", "status": "paid"}, True)
    model.forget_one({"amount": 3, "shop": "x", "status": "paid"}, False)
    assert model.stats["records_held"] == 0


@pytest.mark.slow
def test_labels_that_come_over_a_hundred_thousand_records_late_are_learned():
    rows = [{"id": n, "x": n % 2} for n in range(100_200)]
    rows += [{"id": n, "fraud": n % 2} for n in range(100)]
    summary = run(write_jsonl("in.jsonl", rows), "--target", "fraud", "--id", "id").summary
    assert (summary["learned"], summary["late_labels"]["dropped_records"]) == (100, 0)


@pytest.mark.slow
def test_the_budget_counts_real_memory_and_holds_three_million_payments():
    settings, rng = Settings(source=("in",), id="id"), random.Random(0)
    late, count = LateLabels(settings), 22_000  # just after its table has doubled
    gc.collect()
    tracemalloc.start()
    for _ in range(count):
        features = {f"feature {n}": rng.random() if n < 20 else "category" for n in range(30)}
        late.take_record(
            rng.randbytes(18).hex(), features, Answer(False, {False: 0.9, True: 0.1}, None)
        )
    used = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.8 * late.memory_bytes < used < 1.1 * late.memory_bytes
    assert late.memory_bytes / count * 3_000_000 < settings.waiting_memory * 2**20


@pytest.mark.slow
def test_past_the_budget_the_older_records_see_their_wait_out_and_it_can_be_raised():
    events = [(n / 200, {"id": n, "x": n % 7}) for n in range(30_000)]
    flags = (*TIMED, "--default-label", "false", "--checkpoint", "c", "--waiting-memory")
    first = run(write_jsonl("in.jsonl", rows_of(events[:15_000])), *flags, 1)
    dropped = first.summary["late_labels"]["dropped_records"]
    assert dropped > 0 and first.summary["learned"] > 2_000 and "--waiting-memory" in first.log
    second = run(write_jsonl("in.jsonl", rows_of(events)), *flags, 100).summary
    assert second["late_labels"]["dropped_records"] == dropped
    assert second["learned"] + second["late_labels"]["waiting_records"] + dropped == 30_000


def test_max_waiting_can_be_raised_on_a_restart():
    rows = [{"id": n, "x": n} for n in range(30)]
    run(write_jsonl("in.jsonl", rows[:10]), *JOB, "--checkpoint", "c", "--max-waiting", 5)
    summary = run(
        write_jsonl("in.jsonl", rows), *JOB, "--checkpoint", "c", "--max-waiting", 50
    ).summary
    assert summary["late_labels"]["waiting_records"] == 25


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--label-timeout", "1h"), "--time"),
        (("--default-label", "false"), "--label-timeout"),
        ((*TIMED[8:], "--default-label", "no", "--model", "regressor"), "predicts numbers"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, cause):
    result = run(write_jsonl("in.jsonl", rows_of(payments(5, 0))), *JOB, *flags)
    assert result.status == 2 and cause in result.log
