"""A model whose parameters, weights or engine change keeps what it has learned."""

import pytest
from river import drift

from streamtree import ID5RClassifier, ITIClassifier
from streamtree.engine import state
from streamtree.errors import SettingsError
from tests.model import oracle
from tests.model.streams import awkward_stream, fed, noisy_stream, word_stream
from tests.model.test_promises import answer, each_model, frame_of, reloaded, stream_for


@pytest.mark.parametrize("stream", [awkward_stream, word_stream])
def test_a_new_value_of_a_parameter_rebuilds_the_tree(stream, seeds):
    for seed in seeds(4):
        records = stream(seed, 120)
        model = fed(ITIClassifier(), records)
        model.mutate({"tolerance": 0, "criterion": "gini", "max_depth": 3})
        expected = oracle.build(records, "gini", min_gain=2, max_depth=3)
        assert model.snapshot().to_dict()["nodes"] == expected
        model.window = 50
        expected = oracle.build(records[-50:], "gini", min_gain=2, max_depth=3)
        assert reloaded(model).snapshot().to_dict()["nodes"] == expected
        assert reloaded(model).window == 50


def test_numbers_become_categories_when_declared():
    model = fed(ID5RClassifier(), [({"code": code}, code % 2, 1) for code in range(4)])
    model.nominal_attributes = ["code"]
    assert len(model.snapshot().to_dict()["nodes"][0]["branches"]) == 4


def test_a_detectors_parameter_is_mutated_as_river_spells_it():
    model = fed(ITIClassifier(drift_detector=drift.ADWIN()), noisy_stream(0, 50))
    model.mutate({"drift_detector": {"delta": 0.5}})
    assert (reloaded(model).drift_detector.delta, model.stats["records_held"]) == (0.5, 50)


def test_a_refused_value_changes_nothing():
    model = fed(ITIClassifier(), noisy_stream(0, 50))
    before = model.snapshot().to_dict()
    with pytest.raises(SettingsError, match="max_depth must be"):
        model.max_depth = -1
    with pytest.raises(SettingsError, match="'depth' is not a parameter"):
        model.mutate({"depth": 1})
    assert (model.max_depth, model.snapshot().to_dict()) == (None, before)


@pytest.mark.parametrize("weights", [[0.3, 2.5], [1, 1 / 3], [1e-6, 2e-6], [1e12, 7e12], [1, 1e8]])
def test_any_positive_weight_is_counted_and_taken_out_again(weights):
    records = [(x, y, weights[at % 2]) for at, (x, y, _) in enumerate(noisy_stream(0, 300))]
    model = fed(ITIClassifier(window=100), records)
    counts = oracle.class_counts(records[-100:])
    root = model.snapshot().to_dict()["nodes"][0]
    assert root["counts"] == pytest.approx([counts["no"], counts["yes"]], rel=1e-4)
    for x, y, _ in records[-100:]:
        model.forget_one(x, y)
    assert model.summary["total_observed_weight"] == 0


@each_model
def test_a_row_whose_weight_needs_a_finer_unit_is_learned_as_one_record_is(make):
    single, batched = make(), make()
    stream = [(x, int(y == "yes")) for x, y, _ in noisy_stream(0, 400)]
    records = [(x, y, {100: 0.5, 300: 0.01}.get(at, 1)) for at, (x, y) in enumerate(stream)]
    batched.learn_many(*frame_of("polars", records), w=[w for _, _, w in records])
    assert batched.snapshot().to_dict() == fed(single, records).snapshot().to_dict()


@each_model
def test_another_engines_search_state_is_discarded(make, seeds, monkeypatch, tmp_path):
    for seed in seeds(3):
        model = make()
        records = stream_for(model, seed)
        fed(model, records[:300]).save(tmp_path / "model")
        with monkeypatch.context() as patch:
            patch.setattr(state, "SEARCH_FORMAT", "another")
            patch.delattr(state, "restore_search")
            opened = type(model).load(tmp_path / "model")
        assert [answer(opened, x) for x, _, _ in records] == [
            answer(model, x) for x, _, _ in records
        ]
        fed(opened, records[300:])
        if type(model) is ITIClassifier and model.drift_detector is None:
            held, document = records[-model.window :], opened.snapshot().to_dict()
            limits = model.tolerance, model.criterion, model.min_gain
            oracle.assert_within_bound(document, held, *limits)
