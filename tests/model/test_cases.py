"""Inputs that break other stream learners."""

import json
import math
import pickle
import random
import sys
import threading
import tracemalloc
from functools import partial

import numpy as np
import polars as pl
import pytest

from streamtree import ID5RClassifier, ITIClassifier, ITIForestClassifier, ITIRegressor, Snapshot
from streamtree.base.limits import MAX_CLASSES
from streamtree.errors import RecordError, SettingsError
from streamtree.estimators import parameters
from streamtree.model import room
from tests.model.streams import fed, noisy_stream

both = pytest.mark.parametrize("make", [ID5RClassifier, lambda: ITIClassifier(min_gain=0)])


def accuracy(model, records):
    return np.mean([model.predict_one(x) == y for x, y, _ in records])


@pytest.mark.parametrize(
    "make", [ID5RClassifier, lambda: ITIClassifier(tolerance=0, min_gain=0, smoothing=False)]
)
def test_a_tree_thousands_of_levels_deep_needs_no_recursion(make, tmp_path):
    records = [({"x": i}, i % 2, 1) for i in range(3000)]
    model = fed(make(), records)
    assert model.height > sys.getrecursionlimit()
    model.save(tmp_path / "model")
    model.snapshot().save(tmp_path / "tree.json")
    copies = [type(model).load(tmp_path / "model"), Snapshot.load(tmp_path / "tree.json")]
    for each in [*copies, pickle.loads(pickle.dumps(model))]:
        assert accuracy(each, records) == 1
    assert len(model.to_dataframe()) == model.n_nodes == 5999
    assert "digraph" in model.draw().source


@pytest.mark.parametrize("window", [None, 200])
@pytest.mark.parametrize("make", [ID5RClassifier, partial(ITIClassifier, tolerance=0, min_gain=0)])
def test_a_deep_exact_tree_is_the_same_whenever_it_is_read(make, window):
    records = [({"x": i, "kind": "abc"[i % 7 % 3]}, i % 2, 1) for i in range(150)]
    records += [({"x": i + 0.5 * (i % 3)}, i % 2, 1) for i in range(150, 260)]
    quiet, busy = fed(make(window=window), records[:190]), make(window=window)
    quiet = fed(pickle.loads(pickle.dumps(quiet)), records[190:])
    for record in records:
        fed(busy, [record]).predict_one(record[0])
    assert busy.height > 64
    assert quiet.stats["reviews"] < busy.stats["reviews"]
    assert quiet.snapshot().to_dict() == busy.snapshot().to_dict()


@pytest.mark.parametrize("seed", range(6))
def test_reading_a_deep_smoothed_tree_changes_nothing_as_it_restructures(seed):
    generator = random.Random(seed)
    quiet, busy = (ITIClassifier(tolerance=0, min_gain=0) for _ in range(2))
    for i in range(260):
        is_odd = i > 120 and generator.random() < 0.1
        x = {"x": generator.choice([generator.uniform(-5, i), None]) if is_odd else i}
        y = generator.randrange(2) if is_odd else i % 2
        busy.predict_one(generator.choice([x, {}]))
        for model in (quiet, busy):
            model.learn_one(x, y)
    assert quiet.snapshot().to_dict() == busy.snapshot().to_dict()


@both
def test_nan_none_and_absence_all_mean_missing(make):
    trees = []
    for gap in ({}, {"a": None}, {"a": math.nan}, {"a": np.float32("nan"), "never": math.nan}):
        model = fed(make(), [(gap, "lacks", 1), ({"a": 1.0}, "has", 1)] * 3)
        assert model.predict_one({}) == "lacks"
        trees.append(model.snapshot().to_dict())
    assert all(tree == trees[0] for tree in trees)


@both
def test_infinities_are_extreme_values_and_snapshots_stay_strict(make):
    records = [({"a": -math.inf}, "low", 1), ({"a": 0.0}, "mid", 1), ({"a": math.inf}, "high", 1)]
    model = fed(make(), records * 20)
    assert accuracy(model, records) == 1
    document = json.loads(json.dumps(model.snapshot().to_dict(), allow_nan=False))
    assert accuracy(Snapshot.from_dict(document), records) == 1
    model.forget_one({"a": math.inf}, "high")


@pytest.mark.parametrize("count", [50, 6000])
@pytest.mark.parametrize("spacing", [1.0, 2.4e-7])
def test_close_timestamps_stay_apart(count, spacing):
    times = (1.8e9 + spacing * np.random.default_rng(0).permutation(count)).tolist()
    middle = sorted(times)[count // 2]
    records = [({"t": time}, time > middle, 1) for time in times]
    model = fed(ID5RClassifier(), records)
    assert (model.n_leaves, accuracy(model, records)) == (2, 1)


def test_declared_numbers_are_nominal():
    records = [({"zip": code}, code == 20, 1) for code in (10, 20.0, 30, 2.5)]
    root = fed(ID5RClassifier(nominal_attributes=["zip"]), records).snapshot().to_dict()["nodes"][0]
    assert [branch["value"] for branch in root["branches"]] == [2.5, 10, 20, 30]


@both
def test_labels_that_python_or_json_would_confuse_are_one_class(make):
    model = fed(make(), [({"a": at}, y, 1) for at, y in enumerate([0, 1, 7, "other", "1", True])])
    assert list(model.predict_proba_one({"a": 1})) == [0, 1, 7, "other"]
    assert type(model.predict_one({"a": 5})) is int
    assert model.snapshot().to_dict()["nodes"][0]["counts"] == [1, 3, 1, 1]


def test_an_unseen_or_missing_value_blends_the_branches_by_weight():
    records = [({"sky": "sun"}, "yes", 3), ({"sky": "rain"}, "no", 1)]
    model = fed(ID5RClassifier(), records)
    for x in ({"sky": "snow"}, {}, {"wind": 3}):
        assert model.predict_proba_one(x) == {"no": 0.25, "yes": 0.75}


@pytest.mark.parametrize("make", [ITIClassifier, ID5RClassifier])
def test_memory_levels_off_with_a_unique_id(make):
    model, generator, sizes = make(window=500), random.Random(0), []
    for step in range(1, 10_001):
        model.learn_one(
            {"id": f"user-{step:06}", "a": generator.random()}, generator.random() < 0.5
        )
        if step % 2500 == 0:
            sizes.append(model._raw_memory_usage)
    assert sizes[-1] < 1.3 * sizes[0]


@pytest.mark.parametrize("n_classes", [1, 2])
@pytest.mark.parametrize("make", [ITIClassifier, ID5RClassifier, ITIRegressor])
def test_identical_records_stay_one_leaf_and_are_not_scored(make, n_classes):
    model = fed(make(), [({"a": 1.0, "b": "x"}, at % n_classes, 1) for at in range(10_000)])
    assert model.n_nodes == 1
    assert model.stats["count_additions"] < 10_100


@pytest.mark.parametrize("squares", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_a_checkerboard_among_useless_features_is_learned(squares, seed):
    values = np.random.default_rng(seed).random((8000, 10))
    y = (np.floor(values[:, 3] * squares) + np.floor(values[:, 7] * squares)) % 2 == 1
    outcome = ITIClassifier().process_many(pl.DataFrame(values), pl.Series(y))
    assert (outcome.predictions == outcome.labels)[-2000:].mean() > 0.95


def test_nominal_xor_among_useless_features_is_learned():
    bits = np.random.default_rng(0).random((2000, 20)) < 0.5
    outcome = ITIClassifier().process_many(pl.DataFrame(bits), pl.Series(bits[:, 4] ^ bits[:, 9]))
    assert (outcome.predictions == outcome.labels)[-1000:].mean() == 1


def test_a_rule_for_one_class_in_500_is_found():
    values = np.random.default_rng(0).random((40_000, 6))
    y = (values[:, 1] > 0.95) & (values[:, 4] < 0.04)
    outcome = ITIClassifier().process_many(pl.DataFrame(values), pl.Series(y))
    right = (outcome.predictions == outcome.labels)[20_000:]
    assert right[y[20_000:]].mean() > 0.8
    assert right.mean() > 0.9995


def test_loading_takes_no_second_copy(tmp_path):
    values = np.random.default_rng(0).random((200_000, 10))
    model = ITIClassifier()
    model.learn_many(pl.DataFrame(values), values[:, 0] > 0.5)
    model.save(tmp_path / "model")
    tracemalloc.start()
    loaded = ITIClassifier.load(tmp_path / "model")
    size, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert loaded.stats["records_held"] == 200_000
    assert values.nbytes < size < 1.5 * values.nbytes
    assert peak < 1.2 * size


def test_too_many_classes_or_features_are_refused(monkeypatch):
    monkeypatch.setattr(room, "MAX_HELD_FEATURES", 10_000)
    model = ITIClassifier(max_depth=0)
    outcome = model.process_many(pl.DataFrame(), pl.Series(range(MAX_CLASSES + 2)))
    assert list(outcome.refused) == [MAX_CLASSES, MAX_CLASSES + 1]
    with pytest.raises(RecordError, match="at most 10,000 features"):
        model.learn_one(dict.fromkeys(range(10_001), 1.0), 0)
    with pytest.raises(RecordError, match="regressor"):
        model.learn_one({}, 0.5)


def test_the_window_is_cut_to_the_memory_budget_and_says_so(monkeypatch):
    monkeypatch.setattr(parameters, "MEMORY_BUDGET", 100 * (5 * 8 + 16 + 26))
    with pytest.warns(RuntimeWarning, match="cut to 100 records"):
        model = fed(ITIClassifier(), noisy_stream(0, 400))
    assert model.stats["records_held"] == 100


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"criterion": "entropy"}, "one of info_gain, gain_ratio"),
        ({"tolerance": -1}, "tolerance must be a number from 0"),
        ({"min_gain": "4"}, "min_gain"),
        ({"window": 0}, "window"),
        ({"max_depth": 1.5}, "max_depth"),
        ({"nominal_attributes": "zip"}, "a list of feature names"),
        ({"drift_detector": "adwin"}, "river drift detector"),
        ({"n_models": 0}, "n_models"),
    ],
)
def test_a_bad_parameter_is_named(setting, message):
    with pytest.raises(SettingsError, match=message):
        ITIForestClassifier(**setting)


def test_threads_may_predict_while_one_learns():
    records, model, done = noisy_stream(0, 3000), ITIClassifier(window=500), threading.Event()

    def predict():
        while not done.wait(0.0001):
            model.predict_one({"x0": 0.5})

    reader = threading.Thread(target=predict)
    reader.start()
    fed(model, records)
    done.set()
    reader.join()
    alone = fed(ITIClassifier(window=500), records)
    assert model.snapshot().to_dict() == alone.snapshot().to_dict()


@pytest.mark.parametrize("noise", [0.1, 0.01])
def test_an_id_among_the_features_does_not_grow_a_chain(noise):
    generator, model = random.Random(0), ITIClassifier()
    for number in range(20_000):
        kind = generator.choice("ab")
        model.learn_one(
            {"id": f"u{number}", "kind": kind}, (kind == "a") != (generator.random() < noise)
        )
    assert model.height < 25
