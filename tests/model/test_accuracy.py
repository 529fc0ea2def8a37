"""What the helpers are for, on seeded streams whose truth is known."""

import itertools

import numpy as np
import polars as pl
import pytest
from river import datasets, tree
from river.datasets import synth
from river.forest import ARFRegressor
from sklearn.metrics import average_precision_score

from streamtree import ITIClassifier, ITIForestRegressor, ITIRegressor


def errors(model, X, y):
    outcome = model.process_many(pl.DataFrame(X), y)
    return (
        np.abs(outcome.predictions - outcome.labels)
        if model.is_regressor
        else outcome.predictions != outcome.labels
    )


def shares(model):
    return model.snapshot().to_dict()["helpers"]["summary"]["shares"]


def chance_of_true(model, X):
    return model.predict_proba_many(pl.DataFrame(X))["True"].to_numpy()


@pytest.mark.slow
@pytest.mark.parametrize("stream", [synth.Hyperplane(seed=3), synth.SEA(0, 0.1, seed=3)], ids=type)
@pytest.mark.parametrize(
    "peer", [tree.LASTClassifier(), tree.HoeffdingAdaptiveTreeClassifier(seed=1)], ids=type
)
def test_a_slanted_border_is_learned_better_than_by_rivers_trees(stream, peer):
    records, peer, wrong = list(stream.take(20_000)), peer.clone(), 0
    for x, y in records:
        wrong += peer.predict_one(x) != y
        peer.learn_one(x, y)
    X = np.array([list(x.values()) for x, _ in records])
    assert errors(ITIClassifier(), X, [y for _, y in records]).sum() < wrong


def test_helpers_step_back_where_the_tree_is_right():
    generator, model = np.random.default_rng(1), ITIClassifier()
    X = generator.random((20_000, 4))
    y = (np.digitize(X[:, 0], [0.1, 0.4, 0.5, 0.7, 0.8]) + (X[:, 1] > 0.8)) % 2
    noisy = y ^ (generator.random(20_000) < 0.05)
    assert errors(model, X, noisy)[10_000:].mean() < 0.065
    assert shares(model)["tree"] > 0.6


@pytest.mark.slow
def test_helpers_that_do_not_help_drop_out_and_return_when_they_would():
    generator, model = np.random.default_rng(1), ITIClassifier(window=10_000)
    X = generator.random((60_000, 6))
    stripes = (np.digitize(X[:, 0], np.linspace(0, 1, 17)) % 2) ^ (generator.random(60_000) < 0.1)
    resting = []
    for start in range(0, 40_000, 1000):
        model.learn_many(pl.DataFrame(X[start : start + 1000]), stripes[start : start + 1000])
        resting.append(shares(model)["tree"] == 1)
        questions, snapshot = pl.DataFrame(X[-20:]), model.snapshot()
        assert snapshot.predict_proba_many(questions).equals(model.predict_proba_many(questions))
    assert np.mean(resting[20:]) > 0.5
    assert errors(model, X[40_000:], (X[40_000:].sum(axis=1) > 3) * 1)[-5000:].mean() < 0.04


def test_helpers_fall_silent_while_the_tree_is_sure_and_return_when_it_errs():
    model, signs = ITIClassifier(), ["a", "b"] * 8000
    model.learn_many(pl.DataFrame({"sign": signs}), signs)
    assert "helpers" not in model.snapshot().to_dict()
    model.learn_one({"sign": "a"}, "b")
    assert "helpers" in model.snapshot().to_dict()


@pytest.mark.parametrize("one_in", [200, 1000])
def test_the_top_scores_of_a_rare_class_are_calibrated(one_in):
    generator = np.random.default_rng(5)
    y, X = generator.random(100_000) < 1 / one_in, generator.normal(size=(100_000, 6))
    X[y] += 1
    scores = ITIClassifier().predict_then_learn_many(pl.DataFrame(X), y)["True"].to_numpy()
    top = np.argsort(-scores)[:300]
    assert 1 / 1.5 < scores[top].mean() / y[top].mean() < 1.5
    assert average_precision_score(y, scores) > 0.5 * average_precision_score(y, X.sum(axis=1))
    alone = ITIClassifier(max_depth=0).predict_then_learn_many(pl.DataFrame(X), y)["True"]
    assert average_precision_score(y, scores) > 0.9 * average_precision_score(y, alone)


@pytest.mark.parametrize("with_clock", [True, False])
def test_a_rare_class_stays_calibrated_days_after_the_last_label(with_clock):
    generator, steps, model = np.random.default_rng(1), np.arange(30_000), ITIClassifier()
    X = pl.DataFrame({"amount": generator.lognormal(3.5, 1, len(steps))})
    X = X.with_columns(hour=steps * 24 // 1000 % 24, weekday=steps // 1000 % 7)
    X = X.with_columns(time=1.77e9 + steps * 86.4) if with_clock else X
    risks = np.where((X["amount"] > 100) & (X["hour"] < 6), 0.15, 0.001)
    y, scores = generator.random(len(steps)) < risks, []
    for start in range(0, 27_000, 250):
        model.learn_many(X[start : start + 250], y[start : start + 250])
        if start >= 5000:
            scores.append(chance_of_true(model, X[start + 3000 : start + 3250]))
    assert 1 / 1.5 < np.mean(scores) / y[8000:].mean() < 1.5


def test_helpers_learn_classes_that_come_late():
    generator = np.random.default_rng(1)
    y = np.concatenate([generator.integers(2, size=2000), generator.integers(12, size=3000)])
    X = generator.normal(size=(5000, 12)) + 5 * np.eye(12)[y]
    assert errors(ITIClassifier(max_depth=0), X, y)[3000:].mean() < 0.02


def test_words_that_each_say_little_add_up():
    generator, model, wrong = np.random.default_rng(1), ITIClassifier(), []
    for label in generator.integers(2, size=3000).tolist():
        leanings = label ^ (generator.random(20) < 0.25)
        x = {f"word {at}": 1.0 for at in (2 * generator.integers(300, size=20) + leanings).tolist()}
        wrong.append(model.predict_one(x) != label)
        model.learn_one(x, label)
    assert np.mean(wrong[1500:]) < 0.03  # the least possible is 0.009


def test_a_weight_counts_as_that_many_records_in_any_unit():
    generator = np.random.default_rng(1)
    X, y = generator.normal(size=(6000, 3)), generator.random(6000) < 0.5
    for unit in (0.01, 1):
        model = ITIClassifier(max_depth=0)
        model.learn_many(pl.DataFrame(X), y, w=unit * np.where(y & (X[:, 0] > 0), 4, 1))
        assert chance_of_true(model, X[X[:, 0] > 0.7]).mean() == pytest.approx(0.8, abs=0.07)
        assert chance_of_true(model, X[X[:, 0] < -0.7]).mean() == pytest.approx(0.5, abs=0.07)


def test_helpers_learn_from_a_value_being_missing():
    generator = np.random.default_rng(1)
    y, X = generator.random(2000) < 0.5, generator.normal(size=(2000, 2))
    X[y, 0] = np.nan
    assert errors(ITIClassifier(max_depth=0), X, y)[500:].mean() < 0.02


def test_labels_that_come_as_corrections_are_learned():
    generator, model = np.random.default_rng(1), ITIClassifier()
    X = generator.normal(size=(5000, 5))
    y = X.sum(axis=1) > 2.5
    records = pl.DataFrame(X[:4000]).to_dicts()
    for step, x in enumerate(records):
        model.learn_one(x, False)
        if step >= 20 and y[step - 20]:
            assert model.relabel_one(records[step - 20], False, True)
    assert ((chance_of_true(model, X[4000:]) > 0.5) != y[4000:]).mean() < 0.05


@pytest.mark.parametrize(("max_depth", "allowed"), [(0, 0.6), (None, 0.3)])
def test_numbers_that_come_as_corrections_are_learned(max_depth, allowed):
    generator, model, misses = np.random.default_rng(1), ITIRegressor(max_depth=max_depth), []
    records = pl.DataFrame(generator.normal(size=(4000, 3)), schema=list("abc")).to_dicts()
    y = [100.0 * (x["a"] > 0.5) for x in records]
    for step, x in enumerate(records):
        misses.append(abs(model.predict_one(x) - y[step]))
        model.learn_one(x, 0.0)
        if step >= 5 and y[step - 5]:
            assert model.relabel_one(records[step - 5], 0.0, 100.0)
    assert np.mean(misses[2000:]) < allowed * np.mean(y)  # which always saying 0 would miss by


def test_a_model_that_learned_one_class_after_another_knows_the_first():
    generator, model = np.random.default_rng(1), ITIClassifier()
    y = np.repeat(np.arange(5), 1000)
    X = pl.DataFrame(generator.normal(size=(5000, 5)) + 4 * np.eye(5)[y])
    model.learn_many(X, y)
    assert (model.predict_many(X).to_numpy() == y).mean() > 0.95


@pytest.mark.parametrize("model", [ITIRegressor(), ITIForestRegressor(seed=1)], ids=type)
def test_a_regressor_that_learned_sorted_records_knows_the_first(model):
    X = pl.DataFrame({"x": np.arange(2000.0)})
    model.learn_many(X, 2 * X["x"])
    assert (model.predict_many(X) - 2 * X["x"]).abs().mean() < 60


@pytest.mark.parametrize("make", [ITIRegressor, lambda: ITIForestRegressor(seed=1)])
@pytest.mark.parametrize("series", [datasets.WaterFlow, datasets.TrumpApproval])
def test_a_slow_series_is_followed_as_well_as_by_its_last_target(make, series):
    model, total, records = make(), 0, list(series())
    for x, y in records:
        x = {"time": x["Time"].timestamp(), "hour": x["Time"].hour} if "Time" in x else x
        total += abs(model.predict_one(x) - y)
        model.learn_one(x, y)
    targets = [0, *(y for _, y in records)]
    assert total < 1.05 * sum(abs(a - b) for a, b in itertools.pairwise(targets))


@pytest.mark.slow
def test_the_forest_regressor_errs_less_than_rivers():
    records, peer, total = list(synth.Friedman(seed=3).take(1500)), ARFRegressor(seed=1), 0
    for x, y in records:
        total += abs(peer.predict_one(x) - y)
        peer.learn_one(x, y)
    X = np.array([list(x.values()) for x, _ in records])
    assert np.nansum(errors(ITIForestRegressor(seed=1), X, [y for _, y in records])) < 0.8 * total


def test_the_forest_regressor_is_the_mean_of_its_trees_and_beats_one():
    generator = np.random.default_rng(1)
    X = generator.random((3000, 5))
    y = 100 + 10 * np.sin(3 * X[:, 0] * X[:, 1]) + 5 * X[:, 2] + generator.normal(size=3000)
    forest = ITIForestRegressor(seed=1, smoothing=False)
    assert errors(forest, X, y).mean() < 0.95 * errors(ITIRegressor(smoothing=False), X, y).mean()

    def leaf_mean(nodes, x, at=0):
        while "branches" in (node := nodes[at]):
            at = node["branches"][x[node["feature"]] > node["branches"][0]["value"]]["node"]
        return node["mean"]

    trees = forest.snapshot().to_dict()["trees"]
    for x in pl.DataFrame(X[:20]).to_dicts():
        expected = np.mean([leaf_mean(each["nodes"], x) for each in trees])
        assert forest.predict_one(x) == pytest.approx(expected)


def test_trees_that_hold_nothing_yet_do_not_count_in_the_mean():
    forest = ITIForestRegressor(n_models=50, seed=1)
    assert forest.predict_one({"x": 1}) == 0.0
    forest.learn_one({"x": 1}, 7.0)
    assert (
        forest.predict_one({"x": 1}) == forest.snapshot().predict_one({"x": 1}) == pytest.approx(7)
    )
