"""After every change, exact mode is the batch tree and the default mode is within its bound."""

import itertools
import random

import numpy as np
import pytest
from scipy.special import xlogy

from streamtree import ID5RClassifier, ITIClassifier, ITIRegressor
from tests.model import oracle
from tests.model.streams import awkward_stream, fed, noisy_stream

CRITERIA = ["info_gain", "gain_ratio", "gini", "weighted_gain", "chi_square"]


def held_after_each_change(model, records, seed, window):
    """Learn the records, forgetting some on the way, and yield those held after each step."""
    generator, held = random.Random(seed), []
    forgets = generator.choice([0, 0.25])
    for x, y, w in records:
        model.learn_one(x, y, w=w)
        held = [*held, (x, y, w)][-(window or len(records)) :]
        yield held
        if generator.random() < forgets:
            x, y, _ = generator.choice(held)
            model.forget_one(x, y)
            equal = [at for at, r in enumerate(held) if (_present(r[0]), r[1]) == (_present(x), y)]
            del held[equal[-1]]
            yield held


def _present(x):
    return {name: value for name, value in x.items() if value is not None}


def random_limits(seed):
    generator = random.Random(seed)
    return generator.choice([None, None, 5, 25]), {
        "min_gain": generator.choice([0, 0, 0.2, 2]),
        "max_depth": generator.choice([None, None, None, 2]),
        "min_samples_split": generator.choice([2, 2, 5]),
    }


@pytest.mark.parametrize("multiway", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_exact_mode_is_the_batch_tree(criterion, multiway, seeds):
    for seed in seeds(60 if criterion == "info_gain" else 12):
        window, limits = random_limits(seed)
        settings = {"criterion": criterion, "window": window, **limits}
        model = ID5RClassifier(**settings) if multiway else ITIClassifier(tolerance=0, **settings)
        for held in held_after_each_change(model, awkward_stream(seed, 45), seed, window):
            expected = oracle.build(held, criterion, multiway, **limits)
            assert model.snapshot().to_dict()["nodes"] == expected, seed


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_exact_regressor_is_the_batch_tree(offset, seeds):
    for seed in seeds(10):
        window, limits = random_limits(seed)
        model = ITIRegressor(tolerance=0, window=window, **limits)
        records = awkward_stream(seed, 30, regression=True, offset=offset)
        for held in held_after_each_change(model, records, seed, window):
            expected = oracle.build(held, "squared_error", **limits)
            for node in expected:
                node["mean"] = pytest.approx(node["mean"], rel=1e-14, abs=1e-12)
            assert model.snapshot().to_dict()["nodes"] == expected, seed


@pytest.mark.parametrize("criterion", [*CRITERIA, "squared_error"])
def test_default_mode_is_within_its_bound(criterion, seeds):
    regression = criterion == "squared_error"
    for seed in seeds(24 if criterion == "info_gain" else 6):
        window, limits = random_limits(seed)
        tolerance = [0.08, 0.01, 0.2][seed % 3]
        settings = {"tolerance": tolerance, "window": window and 2 * window, **limits}
        model = (
            ITIRegressor(**settings)
            if regression
            else ITIClassifier(criterion=criterion, **settings)
        )
        records = awkward_stream(seed, 50 if regression else 90, regression, offset=1e9)
        for held in held_after_each_change(model, records, seed, settings["window"]):
            document = model.snapshot().to_dict()
            oracle.assert_within_bound(document, held, tolerance, criterion, **limits)


@pytest.mark.parametrize("window", [None, 1500, 6000])
def test_large_nodes_stay_within_the_bound(window):
    """Thousands of rows bring in chunks, cores and the radix sort."""
    records = [
        ({name: v if name == "kind" else round(v, 1) for name, v in x.items()}, y, w)
        for x, y, w in noisy_stream(1, 14_000, n_features=3, drift=True)
    ]
    model = ITIClassifier(window=window, min_gain=3, max_depth=4, tolerance=0.02)
    for stop in range(1000, len(records) + 1, 1000):
        fed(model, records[stop - 1000 : stop])
        held = records[:stop][-(window or stop) :]
        oracle.assert_within_bound(model.snapshot().to_dict(), held, 0.02, min_gain=3, max_depth=4)


@pytest.mark.parametrize("multiway", [False, True])
def test_exact_mode_ignores_the_order_of_arrival(multiway, seeds):
    for seed in seeds(8):
        records = awkward_stream(seed, 700)
        trees = []
        for _ in range(2):
            random.Random(seed).shuffle(records)
            model = ID5RClassifier() if multiway else ITIClassifier(tolerance=0, min_gain=seed % 3)
            trees.append(fed(model, records).snapshot().to_dict())
        assert (trees[0]["classes"], trees[0]["nodes"]) == (trees[1]["classes"], trees[1]["nodes"])


def test_exact_mode_with_a_window_is_the_tree_of_that_window(seeds):
    for seed in seeds(6):
        records = awkward_stream(seed, 900)
        sliding = fed(ITIClassifier(tolerance=0, min_gain=0, window=300), records)
        direct = fed(ITIClassifier(tolerance=0, min_gain=0), records[-300:])
        assert sliding.snapshot().to_dict()["nodes"] == direct.snapshot().to_dict()["nodes"]


def test_large_nodes_in_exact_mode_have_the_best_threshold_after_every_record(seeds):
    for seed in seeds(6):
        generator = np.random.default_rng(seed)
        values = generator.random(900).round(2 + seed % 3)
        labels = (values + generator.normal(0, 0.3 + seed % 2, 900) > 0.5).astype(int)
        weights = generator.integers(1, 2 + 3 * (seed % 2), 900)
        model = ITIClassifier(tolerance=0, min_gain=0, max_depth=1)
        for count, record in enumerate(zip(values, labels, weights, strict=True), 1):
            model.learn_one({"x": record[0]}, record[1], w=record[2])
            if count > 100:
                expected = best_threshold(values[:count], labels[:count], weights[:count])
                assert model.snapshot().to_dict()["nodes"][0]["branches"][0]["value"] == expected


def best_threshold(values, labels, weights):
    distinct, places = np.unique(values, return_inverse=True)
    counts = np.zeros((len(distinct), 2))
    np.add.at(counts, (places, labels), weights)
    left = counts.cumsum(axis=0)[:-1]
    costs = sum(
        xlogy(side.sum(axis=1), side.sum(axis=1)) - xlogy(side, side).sum(axis=1)
        for side in (left, counts.sum(axis=0) - left)
    )
    best = np.argmax(costs <= costs.min() + 1e-9)
    return (distinct[best] + distinct[best + 1]) / 2


def test_every_kind_of_restructuring_is_exercised():
    model = fed(ITIClassifier(tolerance=0, min_gain=0), noisy_stream(0, 600))
    assert all(model.stats[name] for name in ("transpositions", "regrowths", "reroutings"))
    assert model.stats["bound_checks_passed"] > model.stats["reviews"]


def check_stays_within_bound(stream, seed, regression, *, tolerance, max_depth):
    """Check the bound every 110 changes, with a window for every other seed."""
    window, limits = [None, 200][seed % 2], {"max_depth": max_depth, "min_gain": 2}
    make, criterion = (
        (ITIRegressor, "squared_error") if regression else (ITIClassifier, "info_gain")
    )
    model = make(tolerance=tolerance, window=window, **limits)
    changes = held_after_each_change(model, stream, seed, window)
    for held in itertools.islice(changes, 110, None, 110):
        oracle.assert_within_bound(model.snapshot().to_dict(), held, tolerance, criterion, **limits)
