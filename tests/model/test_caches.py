"""Ledgers and lists of unusual values make scoring faster, and change no answer."""

import itertools
import pickle

import pytest

from streamtree import ID5RClassifier, ITIClassifier
from tests.model import oracle
from tests.model.streams import awkward_stream, fed, noisy_stream, sparse_stream
from tests.model.test_oracle import CRITERIA, check_stays_within_bound, held_after_each_change


def exact_model(multiway, **settings):
    return ID5RClassifier(**settings) if multiway else ITIClassifier(tolerance=0, **settings)


def assert_is_batch_tree_throughout(records, seed, criterion, multiway, window, every):
    limits = {"max_depth": 3, "min_gain": seed % 3}
    model = exact_model(multiway, criterion=criterion, window=window, **limits)
    changes = held_after_each_change(model, records, seed, window)
    for held in itertools.islice(changes, every, None, every):
        expected = oracle.build(held, criterion, multiway, **limits)
        assert model.snapshot().to_dict()["nodes"] == expected, seed


@pytest.mark.parametrize("multiway", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_nodes_with_ledgers_are_those_of_the_batch_tree(criterion, multiway, seeds):
    for seed in seeds(8 if criterion == "info_gain" else 2):
        records = [
            ({name: round(v, 1) if isinstance(v, float) else v for name, v in x.items()}, y, w)
            for x, y, w in awkward_stream(seed, 1300)
        ]
        assert_is_batch_tree_throughout(
            records, seed, criterion, multiway, [None, 700][seed % 2], 310
        )


@pytest.mark.parametrize("multiway", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_sparse_features_give_the_batch_tree(criterion, multiway, seeds):
    for seed in seeds(6 if criterion == "info_gain" else 2):
        window = [None, 150][seed % 2]
        assert_is_batch_tree_throughout(
            sparse_stream(seed, 450), seed, criterion, multiway, window, 70
        )


@pytest.mark.parametrize("regression", [False, True])
def test_sparse_features_stay_within_the_bound(regression, seeds):
    for seed in seeds(2 if regression else 4):
        stream = sparse_stream(seed, 500, regression)
        check_stays_within_bound(stream, seed, regression, tolerance=0.02, max_depth=3)


def test_a_large_fresh_node_in_exact_mode_takes_the_best_test():
    """The last class changes the root's test, and its children are scored in chunks."""
    records = [
        (
            {"late": step >= 5000, "twin": round(x["x1"], 1)}
            | {n: round(x[n], 1) for n in ("x0", "x1")},
            y,
            w,
        )
        for step, (x, y, w) in enumerate(noisy_stream(3, 5600))
    ]
    records[5000:] = [(x, "other", w) for x, _, w in records[5000:]]
    model = fed(ITIClassifier(tolerance=0, min_gain=2, max_depth=3), records)
    assert model.snapshot().to_dict()["nodes"] == oracle.build(records, min_gain=2, max_depth=3)


@pytest.mark.parametrize("tolerance", [0, 0.08])
def test_a_model_that_lost_its_caches_goes_on_alike(tolerance, seeds):
    for seed in seeds(3):
        kept = ITIClassifier(tolerance=tolerance, window=[None, 900][seed % 2])
        reloaded = kept.clone()
        for step, (x, y, w) in enumerate(sparse_stream(seed, 3000)):
            if step % 397 == 0:
                reloaded = pickle.loads(pickle.dumps(reloaded))
            assert reloaded.predict_proba_one(x) == kept.predict_proba_one(x)
            kept.learn_one(x, y, w=w)
            reloaded.learn_one(x, y, w=w)


def test_a_rival_that_keeps_drawing_level_does_not_have_all_records_counted_again():
    model = ID5RClassifier(max_depth=1)
    for a, b in ["xx", "yy", "yx", "xy", "xx"] * 4000:
        model.learn_one({"a": a, "b": b}, a == b == "x")
    assert model.stats["reviews"] > 1000
    assert model.stats["count_additions"] < 20 * 20_000
