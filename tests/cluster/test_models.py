"""Many models over a state store, without Kafka."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest

from streamtree import Snapshot
from streamtree.base.records import Batch, Merged
from streamtree.cluster import models as models_module
from streamtree.errors import FormatError, SettingsError
from streamtree.fields import Fields
from streamtree.formats import ReadOptions, decode_messages
from streamtree.kafka.batches import message_origin
from streamtree.kafka.model_names import is_partition_model, model_name
from streamtree.loop.settings import Every
from streamtree.loop.step import Step
from tests.cluster.support import Bench, Store, check_against_oracle, keyed_stream
from tests.loop import support

KEYS = [b"a", b"a", b"a", b"a", b"b", b"c", b"\xff\x00", b""]


@pytest.mark.parametrize("seed", range(3))
def test_any_batches_and_restarts_give_each_keys_own_predictions(seed):
    bench, pairs = Bench(entry_bytes=5_000), keyed_stream(5_000, KEYS, seed)
    bench.feed_in_batches(pairs, [1, 7, 60, 900], seed, restarts=0.3)
    check_against_oracle(bench.predictions, pairs)
    assert max(map(len, bench.store.values())) <= 5_000


def messy_record(rng, number, tenant, regression):
    """Tenants differ in the kinds of their fields and labels, and fields come and go."""
    if rng.random() < 0.03:
        return rng.choice([b"{broken", b"", None, b"[1]"])
    x = rng.random()
    labels = [(0, 1), (False, True), ("0", "1"), (1, "1", "two"), ("é", 'q"')][tenant]
    label = x * 3 if regression else labels[min(int(x * len(labels)), len(labels) - 1)]
    record = {"id": rng.choice([number, f"r{number}"]), "x": x, "label": label}
    record["mixed"] = rng.choice("abc") if tenant % 2 else rng.choice([1, 2.5, 4] * 9 + ["oops"])
    if number > 200 * tenant:
        record[f"late{tenant % 2}"] = {"inner": rng.random()}
    for name in ("x", "label", "id", "mixed"):
        if rng.random() < 0.02:
            del record[name]
    return {"id": number - 5, "label": label} if rng.random() < 0.02 else record


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"id": None, "ignore": ("id",)},
        {"model": "regressor"},
        {"model": "id5r", "set": {"window": 50}},
        {"model": "forest", "set": {"n_models": 3, "seed": 1}},
        {"explain": True},
        {"set": {"drift_detector": "adwin"}},
    ],
    ids=str,
)
def test_each_key_gets_the_lines_and_snapshot_that_run_would_give_it(settings):
    rng, bench = random.Random(1), Bench(snapshots="kafka://broker/snapshots", **settings)
    tenants = [rng.randrange(5) for _ in range(1_200)]
    regression = settings.get("model") == "regressor"
    pairs = [(b"%d" % t, messy_record(rng, n, t, regression)) for n, t in enumerate(tenants)]
    bench.feed_in_batches(pairs[:-100], [3, 30, 100], restarts=0.1)
    bench.feed(pairs[-100:])
    bench.models.snapshot(bench.models.held)
    snapshots = dict(bench.models.take_snapshots())
    for key in map(str, range(5)):
        messages = [
            (0, offset, own, json.dumps(record).encode() if isinstance(record, dict) else record)
            for offset, (own, record) in enumerate(pairs)
            if own == key.encode()
        ]
        step = Step.from_settings(bench.settings)
        records = decode_messages([message[3] for message in messages], bench.settings.read)
        batch = Batch(records, message_origin("in", messages), np.zeros(len(records), np.int64))
        output = step.process(Merged(batch, None, np.zeros(len(records), bool)))
        for ours, lines in (
            (bench.predictions, output.predictions),
            (bench.rejects, output.rejects),
        ):
            assert [line for line in ours if line["key"] == key] == [*map(json.loads, lines.text)]
        ours, theirs = Snapshot.from_bytes(snapshots[key]).to_dict(), step.snapshot().to_dict()
        for document in (ours, theirs):
            del document["run"]["time"], document["run"]["position"], document["fields"]["labels"]
        assert ours == theirs


FIRST_VALUES = [
    *(1, 2.5, "1", "2.5", "007", "-3", "5 ms", "NA", "US", "word", "-", "", True, None, "1e3"),
    *("2024-02-29", "2023-02-29", "2024-01-31T10:00:00Z", "2024-01-31T25:00:00Z", "0001-01-01"),
    *("01/02/2024", "13/02/2024", {"inner": 1}, -999),
]


@pytest.mark.parametrize(
    "read",
    [
        ReadOptions(),
        ReadOptions(missing=("-999", "1")),
        ReadOptions(format="csv", columns=("x", "label")),
    ],
    ids=["json", "missing", "csv"],
)
def test_models_that_begin_together_judge_their_fields_as_they_would_alone(read):
    rng = random.Random(0)
    firsts = [(x, rng.choice(["a", "US", "1", "1.0"])) for x in FIRST_VALUES * 3]
    values = [
        (f"{x},{label}" if read.format else json.dumps({"x": x, "label": label})).encode()
        for x, label in firsts
    ]
    bench = Bench(id=None, read=read)
    bench.feed([(b"%d" % key, value) for key, value in enumerate(values)])
    for key, value in enumerate(values):
        alone, ours = Fields("label"), bench.models.held[0, b"%d" % key].step._fields_state()
        alone.prepare(decode_messages([value], read))
        ours["labels"]["watched"] = alone.state()["labels"]["watched"]
        assert ours == alone.state(), value


def test_labels_from_their_own_topic_are_joined_across_restarts():
    bench, pairs = Bench(), keyed_stream(600, [b"a", b"b", b"c"])
    for start in range(0, len(pairs), 40):
        some = pairs[start : start + 40]
        bench.feed([(key, support.unlabelled(record)) for key, record in some])
        if start % 120 == 0:
            bench.restart()
        bench.feed([(key, support.label_of(record)) for key, record in some], "labels")
    assert len(bench.predictions) == 600 and not bench.rejects
    for (_, key), held in bench.models.held.items():
        expected = support.tree_after([record for own, record in pairs if own == key])
        assert support.tree_of(held.step.snapshot().to_dict()) == expected


@pytest.mark.slow
def test_state_follows_the_window_and_not_the_stream():
    bench, pairs = Bench(set={"window": 2_000}), keyed_stream(40_000, [b"a"])
    sizes = []
    for start in range(0, len(pairs), 250):
        bench.feed(pairs[start : start + 250])
        sizes.append(bench.store.size)
    assert max(sizes[80:]) < 1.25 * max(sizes[:40])
    assert bench.store.written < 3 * sum(len(json.dumps(record)) for _, record in pairs)


@pytest.mark.slow
def test_a_model_is_not_serialised_for_each_record(monkeypatch):
    bench, writes, write = Bench(), [], Step.write
    monkeypatch.setattr(Step, "write", lambda step, file: writes.append(write(step, file)))
    bench.feed_in_batches(keyed_stream(1_000, [b"a"]), [1, 4])
    assert len(writes) == 1


def test_huge_keys_and_records_make_small_entries():
    bench, key = Bench(entry_bytes=10_000), b"k" * 50_000
    pairs = keyed_stream(20, [key])
    pairs[3][1]["id"] = "r" * 40_000
    bench.feed_in_batches(pairs, [2], restarts=1)
    check_against_oracle(bench.predictions, pairs)
    assert max(len(b"".join(name) + value) for name, value in bench.store.items()) < 10_100


def test_models_leave_memory_and_come_back(monkeypatch):
    bench = Bench(model_memory=1, snapshots="kafka://broker/snapshots")
    pairs = keyed_stream(900, [b"%d" % number for number in range(60)])
    bench.feed_in_batches(pairs, [100])
    assert 0 < len(bench.models.held) < 40 and bench.models.size <= 2**20
    monkeypatch.setattr(models_module, "IDLE_SECONDS", 0)
    bench.models.evict()
    assert not bench.models.held and bench.models.size == 0
    expected = check_against_oracle(bench.predictions, pairs)
    snapshots = dict(bench.models.take_snapshots())
    for key, model in expected.items():
        found = json.loads(snapshots[key.decode()])
        assert support.tree_of(found) == support.tree_of(model.snapshot().to_dict())


def test_an_aborted_batch_is_forgotten():
    bench, pairs = Bench(), keyed_stream(600, KEYS)
    bench.feed(pairs[:200])
    committed = Store(bench.store)
    bench.feed(pairs[200:400])
    bench.store, bench.predictions = committed, bench.predictions[:200]
    bench.feed(pairs[200:])
    check_against_oracle(bench.predictions, pairs)


def test_entries_whose_deletion_a_disk_missed_are_passed_over(monkeypatch):
    monkeypatch.setattr(Store, "delete", lambda *_: None)
    bench, pairs = Bench(), keyed_stream(3_000, [b"a"])
    bench.feed_in_batches(pairs, [20, 100], restarts=0.3)
    check_against_oracle(bench.predictions, pairs)


def test_snapshots_come_by_each_models_own_count():
    bench = Bench(snapshots="kafka://broker/snapshots", snapshot_every=Every(records=100))
    bench.feed(keyed_stream(120, [b"busy"]) + keyed_stream(90, [b"quiet"]))
    assert list(dict(bench.models.take_snapshots())) == ["busy"]


def test_state_is_refused_under_other_settings_or_from_a_newer_release():
    first, second = Bench(), Bench(per="partition")
    first.feed(keyed_stream(10, [b"a"]))
    second.store = first.store
    with pytest.raises(SettingsError, match='--per was "key" and is now "partition"'):
        second.feed(keyed_stream(10, [b""]))
    first.store.update({k: b"\x63" + v[1:] for k, v in first.store.items() if k[1] == b"0"})
    first.restart()
    with pytest.raises(FormatError, match="version 99"):
        first.feed(keyed_stream(10, [b"a"]))


def test_a_continuous_target_is_refused_at_the_start():
    with pytest.raises(SettingsError, match="looks continuous"):
        Bench().feed([(b"a", {"x": n, "label": n / 7}) for n in range(150)])


def test_no_key_takes_the_name_of_another_model():
    keys = [b"a", b"partition=0", b"partition%3D0", b"\xff", b"%FF", b"k" * 300, b"k" * 301, b""]
    names = [model_name(0, key) for key in keys]
    assert len(set(names)) == len(keys) and max(map(len, names)) <= 200
    assert list(filter(is_partition_model, names)) == ["partition=0"]
    assert model_name(3, "café:1/x".encode()) == "café:1/x"


TEN_THOUSAND_KEYS = """
import resource
from tests.cluster.support import Bench
from tests.loop.support import stream
import quixstreams

bench, records = Bench(predictions=None), stream(10)
for first in range(0, 10_000, 1_000):
    bench.feed([(b"%d" % key, r) for key in range(first, first + 1_000) for r in records])
print(bench.models.totals.counts.learned, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
def test_ten_thousand_small_keys_fit_in_a_gibibyte():
    Bench().feed(keyed_stream(5, KEYS))  # so that the engine is not compiled in the child
    words = [sys.executable, "-c", TEN_THOUSAND_KEYS]
    learned, peak = map(int, subprocess.check_output(words, cwd=support.ROOT, timeout=300).split())
    assert learned == 100_000 and peak < 2**20
