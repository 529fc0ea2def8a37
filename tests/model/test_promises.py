"""Reading changes nothing; every interface gives the same answers; a refusal leaves no trace."""

import copy
import io
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import drift

from streamtree import ID5RClassifier, ITIClassifier, ITIForestClassifier, ITIRegressor, Snapshot
from streamtree.errors import RecordError
from streamtree.estimators.registry import read_model
from tests.model.streams import awkward_stream, fed, noisy_stream

MODELS = {
    "default": ITIClassifier,
    "window": lambda: ITIClassifier(window=120, min_gain=1),
    "exact": lambda: ITIClassifier(tolerance=0, min_gain=0, window=150),
    "ratio": lambda: ITIClassifier(criterion="gain_ratio"),
    "drift": lambda: ITIClassifier(drift_detector=drift.ADWIN(delta=0.3, clock=4)),
    "id5r": lambda: ID5RClassifier(window=150),
    "regressor": lambda: ITIRegressor(window=200),
    "forest": lambda: ITIForestClassifier(n_models=6, seed=3, window=200),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def answer(model, x):
    return model.predict_one(x) if model.is_regressor else model.predict_proba_one(x)


def answers_then_learns(model, records):
    answers = []
    for x, y, w in records:
        answers.append(answer(model, x))
        model.learn_one(x, y, w=w)
    return answers


def reloaded(model):
    file = io.BytesIO()
    model.write(file)
    return read_model(io.BytesIO(file.getvalue()))


def stream_for(model, seed, length=400):
    return awkward_stream(seed, length, regression=model.is_regressor)


@each_model
def test_reading_changes_no_later_answer(make, seeds):
    for seed in seeds(8):
        quiet, busy, generator = make(), make(), random.Random(seed)
        records = stream_for(quiet, seed)
        for x, y, w in records[:350]:
            quiet.learn_one(x, y, w=w)
            answer(busy, generator.choice([{}, x, generator.choice(records)[0]]))
            if generator.random() < 0.1:
                generator.choice([busy.snapshot, lambda: pickle.dumps(busy), busy.rules])()  # noqa: B023
            busy.learn_one(x, y, w=w)
        assert answers_then_learns(quiet, records[350:]) == answers_then_learns(busy, records[350:])
        assert quiet.snapshot().to_dict() == busy.snapshot().to_dict()


@pytest.mark.parametrize("window", [None, 5000])
def test_reading_changes_no_later_answer_at_large_nodes(window):
    records = noisy_stream(2, 20_000, drift=True)
    quiet, busy = fed(ITIClassifier(window=window), records), ITIClassifier(window=window)
    for start in range(0, len(records), 500):
        fed(busy, records[start : start + 500]).predict_one({})
        busy = reloaded(busy)
    assert quiet.snapshot().to_dict() == busy.snapshot().to_dict()


def test_reading_changes_no_later_answer_as_the_window_slides_along_a_time(seeds):
    """Subtrees then move up, and their nodes must not choose by a depth that they had earlier."""
    for seed in seeds(4):
        generator, quiet, busy = random.Random(seed), *(ITIClassifier(window=4000) for _ in "ab")
        for time in range(16_000):
            x = {"time": time, **{name: generator.random() for name in "abc"}}
            y = (x["a"] + x["b"] > 1) ^ (time // 1500 % 2 == 0) ^ (generator.random() < 0.25)
            for model in (quiet, busy):
                model.learn_one(x, y)
            busy.predict_one({})
        assert quiet.snapshot().to_dict() == busy.snapshot().to_dict()


@each_model
@pytest.mark.parametrize(
    "restore", [reloaded, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_restored_model_goes_on_the_same(make, restore, seeds):
    for seed in seeds(3):
        model = make()
        records = stream_for(model, seed)
        restored = restore(fed(model, records[: 90 * seed]))
        rest = records[90 * seed :]
        assert answers_then_learns(restored, rest) == answers_then_learns(model, rest)
        assert restored.stats["records_held"] == model.stats["records_held"]


@each_model
def test_a_snapshot_predicts_as_its_model_did(make, seeds):
    for seed in seeds(8):
        model = make()
        records = stream_for(model, seed)
        questions = [x for x, _, _ in records[::5]] + [{}, {"colour": "new", "unknown": 1}]
        snapshot = Snapshot.from_dict(fed(model, records[: 50 * seed]).snapshot().to_dict())
        expected = [(answer(model, x), model.predict_one(x)) for x in questions]
        fed(model, records[50 * seed :])
        for _ in range(2):
            assert [(answer(snapshot, x), snapshot.predict_one(x)) for x in questions] == expected


def frame_of(library, records):
    names = dict.fromkeys(name for x, _, _ in records for name in x)
    columns = {name: [x.get(name) for x, _, _ in records] for name in names}
    labels = [y for _, y, _ in records]
    if library == "pandas":
        return pd.DataFrame(columns, index=range(len(records))), pd.Series(labels)
    if library == "polars":
        return pl.DataFrame(columns, strict=False), pl.Series(labels)
    return pa.table(columns), pa.array(labels)


@each_model
@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_frames_give_the_answers_of_single_records(make, library, seeds):
    for seed in seeds(4):
        single, batched = make(), make()
        records = [
            ({str(name): value for name, value in x.items()}, y, w)
            for x, y, w in stream_for(single, seed, 1500 if seed == 0 else 400)
        ]
        for part in (records[:7], records[7:40], records[40:]):
            expected = answers_then_learns(single, part)
            X, y = frame_of(library, part)
            result = batched.predict_then_learn_many(X, y, w=[w for _, _, w in part])
            if single.is_regressor:
                assert np.asarray(result).tolist() == expected
            else:
                classes = list(single.predict_proba_one({}))
                rows = [[each.get(label, 0.0) for label in classes] for each in expected]
                assert np.asarray(result).tolist() == rows
        assert batched.snapshot().to_dict() == single.snapshot().to_dict()
        predicted = np.asarray(batched.predict_many(X)).tolist()
        assert predicted == [single.predict_one(x) for x, _, _ in part]


@each_model
def test_a_snapshot_answers_a_frame_as_its_model_answers_records(make, seeds):
    for seed in seeds(4):
        model = make()
        records = [
            ({str(name): value for name, value in x.items()}, y, w)
            for x, y, w in stream_for(model, seed, 1500)
        ]
        snapshot = fed(model, records[: 1 + 150 * seed]).snapshot()
        whole, _ = frame_of("polars", records)
        for X in (whole, whole[:, 1:], whole[:3]):
            rows = X.to_dicts()
            assert snapshot.predict_many(X).to_list() == [model.predict_one(x) for x in rows]
            if not model.is_regressor:
                expected = [tuple(model.predict_proba_one(x).values()) for x in rows]
                assert snapshot.predict_proba_many(X).rows() == expected


@each_model
def test_the_order_of_a_dict_does_not_matter(make):
    records = stream_for(make(), 5)
    backwards = [(dict(reversed(x.items())), y, w) for x, y, w in records]
    assert answers_then_learns(make(), records) == answers_then_learns(make(), backwards)


@each_model
@pytest.mark.parametrize(
    ("x", "y", "w", "cause"),
    [
        ({"new": "v", "kind": "z", "x0": "abc"}, 9, 1, "'x0' cannot take 'abc'"),
        ({"new": 1, "x0": True}, 9, 1, "'x0' cannot take True"),
        ({"new": 1, "x0": 10**400}, 1, 1, "too large"),
        ({"new": 1, "other": [1]}, 9, 1, "not list"),
        ({"new": 1, "kind": "\ud800"}, 9, 1, "Unicode"),
        ({"new": 1, (1, None): 3}, 9, 1, "feature name"),
        ({"new": 1}, None, 1, "None"),
        ({"new": 1}, float("nan"), 1, "nan"),
        ({"new": 1}, [1], 1, r"\[1\]"),
        ({"new": 1}, 9, 0, "weight"),
        ({"new": 1}, 1, float("nan"), "weight"),
        ([1, 2], 9, 1, "dict"),
    ],
)
def test_a_refused_record_leaves_no_trace(make, x, y, w, cause):
    model = fed(make(), [(x, int(y == "yes"), w) for x, y, w in noisy_stream(0, 60)])
    before = pickle.dumps(model)
    with pytest.raises(RecordError, match=cause):
        model.learn_one(x, y, w=w)
    assert pickle.dumps(model) == before


def test_a_refused_row_is_named_and_the_others_are_learned_as_usual():
    X = pd.DataFrame({"size": [1.0, 2.0, "abc", 4.0], "tag": ["a", "b", "c", "d"]})
    y = ["p", "q", "r", "q"]
    model = ITIClassifier(min_gain=0)
    outcome = model.process_many(X, y)
    assert list(outcome.refused) == [2]
    assert outcome.classes == ["p", "q"]
    expected = ITIClassifier(min_gain=0)
    expected.learn_many(X.drop(index=2), ["p", "q", "q"])
    assert model.snapshot().to_dict() == expected.snapshot().to_dict()
    with pytest.raises(RecordError, match="row 2: feature 'size' cannot take 'abc'"):
        ITIClassifier().learn_many(X, y)


def test_rows_without_a_label_are_only_predicted():
    model = fed(ITIClassifier(), noisy_stream(0, 50))
    before = pickle.dumps(model.snapshot())
    outcome = model.process_many(pl.DataFrame({"kind": ["new"], "late": [1.0]}), pl.Series([None]))
    assert outcome.classes[outcome.predictions[0]] == model.predict_one({"kind": "new"})
    assert pickle.dumps(model.snapshot()) == before


def test_a_weight_counts_as_repeats():
    records = awkward_stream(3, 200)
    weighted = fed(ID5RClassifier(), [(x, y, 3) for x, y, _ in records])
    repeated = fed(ID5RClassifier(), [(x, y, 1) for x, y, _ in records * 3])
    assert weighted.snapshot().to_dict()["nodes"] == repeated.snapshot().to_dict()["nodes"]
