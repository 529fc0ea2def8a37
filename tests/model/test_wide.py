"""Words, new keys and many classes cost what is held, and give the same trees as dense records."""

import itertools
import json
import pickle
import random

import narwhals as nw
import numpy as np
import polars as pl
import pytest
from river import feature_extraction

from streamtree import ID5RClassifier, ITIClassifier, Snapshot
from streamtree.base.limits import MAX_CLASSES
from streamtree.model import room
from tests.model import oracle
from tests.model.streams import fed, word_stream
from tests.model.test_oracle import check_stays_within_bound, held_after_each_change
from tests.model.test_promises import answers_then_learns, each_model, reloaded


@pytest.mark.parametrize("multiway", [False, True])
def test_words_with_any_weights_give_the_batch_tree(multiway, seeds):
    for seed in seeds(6):
        window, limits = [None, 90][seed % 2], {"max_depth": 4, "min_gain": seed % 3}
        make = ID5RClassifier if multiway else lambda **rest: ITIClassifier(tolerance=0, **rest)
        model = make(window=window, **limits)
        changes = held_after_each_change(model, word_stream(seed, 330), seed, window)
        for held in itertools.islice(changes, 20, None, 61):
            expected = oracle.build(held, multiway=multiway, **limits)
            assert model.snapshot().to_dict()["nodes"] == expected, seed


@pytest.mark.parametrize("regression", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_words_with_any_weights_stay_within_the_bound(regression, seeds):
    for seed in seeds(2 if regression else 6):
        stream = word_stream(seed, 340, regression)
        check_stays_within_bound(stream, seed, regression, tolerance=0.03, max_depth=4)


def as_lists(records):
    """Return a frame whose one column lists each record's features."""
    item = pl.Struct({"name": pl.String, "number": pl.Float64, "category": pl.String})
    rows = [
        [{"name": name, "category" if isinstance(v, str) else "number": v} for name, v in x.items()]
        for x, _, _ in records
    ]
    return pl.DataFrame({"items": rows}, schema={"items": pl.List(item)})


@each_model
def test_a_column_of_lists_gives_the_answers_of_dicts(make, seeds):
    for seed in seeds(3):
        single, batched = make(), make()
        records = word_stream(seed, 700, single.is_regressor, n_words=300)
        for part in (records[:3], records[3:100], records[100:]):
            expected = answers_then_learns(single, part)
            _, y, w = zip(*part, strict=True)
            result = np.asarray(batched.predict_then_learn_many(as_lists(part), y, w=w)).tolist()
            if not single.is_regressor:
                classes = list(single.predict_proba_one({}))
                expected = [[each.get(label, 0.0) for label in classes] for each in expected]
            assert result == expected
        for each in (batched, batched.snapshot(), reloaded(batched)):
            predicted = each.predict_many(as_lists(records)).to_list()
            assert predicted == [single.predict_one(x) for x, _, _ in records]


def small_records(count):
    generator = random.Random(0)
    sizes = [generator.random() for _ in range(count)]
    return [({"size": size, "kind": "ab"[size > 0.9]}, size > 0.5, 1) for size in sizes]


@pytest.mark.parametrize("at", [0, 5000])
def test_one_wide_record_costs_only_its_own_values(at):
    records = small_records(10_000)
    usual = fed(ITIClassifier(smoothing=False), records).memory_bytes
    records[at] = records[at][0] | {f"item.{n}": n for n in range(3000)}, *records[at][1:]
    assert fed(ITIClassifier(smoothing=False), records).memory_bytes < usual + 3000 * 1000


def test_a_new_key_in_each_record_never_fills_the_model(monkeypatch):
    monkeypatch.setattr(room, "MAX_HELD_FEATURES", 1000)
    model, sizes = ITIClassifier(window=300, smoothing=False), []
    for step, (x, y, _) in enumerate(small_records(9000)):
        model.learn_one(x | {f"key{step}": [1.0, "on"][step % 2]}, y)
        sizes.append(model.memory_bytes)
    assert model.stats["records_held"] == 300
    assert max(sizes) < 1.25 * max(sizes[:3000])
    assert model.predict_one({"size": 0.8})


def test_a_window_with_too_many_features_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(room, "MAX_HELD_FEATURES", 1000)
    records = [(x | {f"key{at}": 1}, y, w) for at, (x, y, w) in enumerate(small_records(3000))]
    with pytest.warns(RuntimeWarning, match="within 1,000 features"):
        model = fed(ITIClassifier(), records)
    assert 700 < model.stats["records_held"] < 1000


@pytest.mark.parametrize("as_frame", [False, True])
def test_labels_that_come_and_go_never_fill_the_model(as_frame):
    model, steps = ITIClassifier(window=200), np.arange(10 * (MAX_CLASSES + 300))
    X, y = pl.DataFrame({"turn": steps // 10 % 50}), steps // 10
    if as_frame:
        model.learn_many(X, y)
    else:
        fed(model, zip(X.to_dicts(), y.tolist(), itertools.repeat(1), strict=False))
    held = [({"turn": label % 50}, label, 1) for label in y[-200:].tolist()]
    assert len(model.classes) == MAX_CLASSES
    for each in (model, reloaded(model), model.snapshot()):
        assert [each.predict_one(x) for x, _, _ in held] == [label for _, label, _ in held]


def test_probabilities_keep_a_label_that_is_no_longer_held():
    model = fed(ITIClassifier(window=5), [({}, "old", 1)] + [({}, "new", 1)] * 400)
    assert list(model.predict_proba_one({})) == ["new", "old"]


def test_nodes_and_snapshots_pay_for_the_classes_that_they_have():
    generator = np.random.default_rng(0)
    values = generator.random((10_000, 3))
    y = (values * 10).astype(int) @ [100, 10, 1]
    y = np.where(generator.random(len(y)) < 0.1, generator.permutation(y), y)
    model, X = ITIClassifier(smoothing=False), pl.DataFrame(values)
    model.learn_many(X, y)
    text = json.dumps(model.snapshot().to_dict())
    assert model.memory_bytes < 1000 * len(y)
    assert len(text) < 200 * len(y)
    assert Snapshot.from_dict(json.loads(text)).predict_many(X).equals(model.predict_many(X))


@pytest.mark.parametrize(
    "extractor",
    [feature_extraction.BagOfWords(ngram_range=(1, 2)), feature_extraction.RBFSampler(seed=1)],
    ids=["pairs of words", "random features"],
)
def test_tuples_name_features(extractor):
    generator, model = random.Random(0), ITIClassifier()
    if isinstance(extractor, feature_extraction.BagOfWords):
        texts = [" ".join(generator.sample(["not", "good", "very", "bad"], 4)) for _ in range(300)]
        raw = [(text, "not good" in text) for text in texts]
    else:
        raw = [(x, x["size"] > 0.5) for x in ({"size": generator.random()} for _ in range(300))]
    records = [(extractor.transform_one(x), y, 1) for x, y in raw]
    fed(model, records)
    assert isinstance(model.snapshot().to_dict()["nodes"][0]["feature"], tuple | list)
    snapshot = Snapshot.from_dict(json.loads(json.dumps(model.snapshot().to_dict())))
    for each in (snapshot, reloaded(model), pickle.loads(pickle.dumps(model))):
        answers = [each.predict_proba_one(x) for x, _, _ in records]
        assert answers == [model.predict_proba_one(x) for x, _, _ in records]
    assert np.mean([model.predict_one(x) == y for x, y, _ in records]) > 0.95


def test_narwhals_frames_come_back_as_such():
    X, model = nw.from_native(pl.DataFrame({"size": range(100)})), ITIClassifier()
    model.learn_many(X, X["size"] > 50)
    assert isinstance(model.predict_proba_many(X), nw.DataFrame)
    assert model.predict_many(X)[::99].to_list() == [False, True]
