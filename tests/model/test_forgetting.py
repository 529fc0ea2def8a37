"""Erasure, and cutting the window when errors rise."""

import io
import struct

import numpy as np
import polars as pl
import pytest
from river import drift

from streamtree import ID5RClassifier, ITIClassifier, ITIForestClassifier, ITIRegressor
from streamtree.estimators.registry import DETECTORS, build_model, read_model
from streamtree.model.drift import records_since_rise
from tests.model.streams import fed, noisy_stream

MODELS = [ITIClassifier, ID5RClassifier, ITIRegressor, ITIForestClassifier]


def saved(model):
    file = io.BytesIO()
    model.write(file)
    return file.getvalue()


@pytest.mark.parametrize("make", MODELS)
@pytest.mark.parametrize("by_window", [False, True])
def test_a_forgotten_records_values_are_gone_from_the_saved_state(make, by_window):
    model = make(min_gain=0, window=150 if by_window else None)
    records = [(x, int(y == "yes"), 1) for x, y, _ in noisy_stream(0, 300)]
    secret = {"x0": 0.4321987654, "x1": 0.5123456789, "kind": "jane@example.org"}
    target = 7.123456789 if model.is_regressor else 2
    traces = [b"jane@", *(struct.pack("<d", v) for v in (secret["x0"], secret["x1"], 7.123456789))]
    fed(model, [*records[:100], (secret, target, 1), *records[100:140]])
    assert all(trace in saved(model) for trace in traces[:3])
    if not by_window:
        model.forget_one(secret, target)
    else:
        fed(model, records[140:])
    assert not any(trace in saved(model) + model.snapshot().to_bytes() for trace in traces)


@pytest.mark.parametrize("make", MODELS)
def test_forgetting_a_record_that_is_not_held_raises_and_changes_nothing(make):
    model = fed(make(window=2), [({"a": at, "b": "x"}, at, 1) for at in range(3)])
    before = model.snapshot().to_dict()
    for x, y in [({"a": 0, "b": "x"}, 0), ({"a": 1, "b": "x"}, 2), ({"a": 1}, 1), ({"c": 1}, 9)]:
        with pytest.raises(KeyError):
            model.forget_one(x, y)
    assert model.snapshot().to_dict() == before


@pytest.mark.parametrize("make", MODELS)
def test_a_model_can_forget_everything_and_learn_again(make):
    records = [(x, int(y == "yes"), 1) for x, y, _ in noisy_stream(0, 80)]
    model = fed(make(), records)
    for x, y, _ in records:
        model.forget_one(x, y)
    assert (model.stats["records_held"], model.snapshot().classes) == (0, [])
    assert model.predict_one({}) == (0.0 if model.is_regressor else None)
    assert fed(model, records[:1]).predict_one({}) == pytest.approx(records[0][1])


def test_the_regressor_recovers_from_a_forgotten_outlier():
    records = [({"a": at % 2}, 0.001 * (at % 2), 1) for at in range(40)]
    model = fed(ITIRegressor(), [*records[:20], ({"a": 0}, 1e15, 1), *records[20:]])
    model.forget_one({"a": 0}, 1e15)
    means = [node["mean"] for node in model.snapshot().to_dict()["nodes"]]
    assert means == pytest.approx([0.0005, 0, 0.001], abs=1e-15)


def flipping(length, at):
    values = np.random.default_rng(0).random((length, 3))
    return pl.DataFrame(values), (values[:, 0] > values[:, 1]) ^ (np.arange(length) >= at)


@pytest.mark.parametrize("model", ["iti", "forest", "regressor"])
def test_a_rise_in_errors_drops_the_records_from_before_it(model):
    X, y = flipping(5000, 3000)
    watched = build_model(model, {"drift_detector": "adwin"})
    outcome = watched.process_many(X, y.astype(float) if model == "regressor" else y)
    assert 3000 < outcome.drifts[0].row < 3200
    assert abs(outcome.drifts[0].dropped - 3000) < 30
    assert watched.stats["drifts"] == len(outcome.drifts)


def test_a_learner_that_improves_is_never_cut():
    X, y = flipping(20_000, 20_000)
    model = ITIClassifier(drift_detector=drift.ADWIN())
    model.learn_many(X, y)
    assert model.stats["records_held"] == 20_000


def test_the_cut_is_where_the_errors_rose():
    errors = np.r_[np.zeros(500), np.ones(40)]
    assert records_since_rise(errors) == 40
    assert records_since_rise(1 - errors) is None


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_finds_a_rise_in_errors(name):
    X, y = flipping(2000, 2000)
    y[1500:] = np.random.default_rng(1).permutation(y[1500:])
    detector = {"name": name, "seed": 1} if name == "kswin" else name
    drifts = build_model("iti", {"drift_detector": detector}).process_many(X, y).drifts
    assert 1500 <= drifts[0].row < 1800


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_resumes_from_a_saved_model(name):
    X, y = flipping(900, 500)
    detector = {"name": name, "seed": 1} if name == "kswin" else name
    model = build_model("iti", {"drift_detector": detector})
    model.learn_many(X[:450], y[:450])
    restored = read_model(io.BytesIO(saved(model)))
    first, second = (each.process_many(X[450:], y[450:]) for each in (model, restored))
    assert first.drifts == second.drifts
    assert np.array_equal(first.probabilities, second.probabilities)
