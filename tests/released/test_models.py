"""Released models and snapshots open whole, and answer as the release did."""

import json

import pytest

import streamtree
from tests.released import cases

pytestmark = pytest.mark.parametrize("name", cases.MODELS)


@pytest.fixture
def facts(stored, name):
    return json.loads((stored / f"models/{name}.json").read_text())


@pytest.fixture
def model(stored, name):
    return getattr(streamtree, cases.MODELS[name][0]).load(stored / f"models/{name}.model")


def check_answers(predictor, name, answers):
    for x, (prediction, probabilities) in zip(cases.questions(name), answers, strict=True):
        assert predictor.predict_one(x) == prediction
        if probabilities:
            assert predictor.predict_proba_one(x) == probabilities


def test_a_snapshot_answers_exactly_as_it_did(stored, name, facts):
    snapshot = streamtree.Snapshot.load(stored / f"models/{name}.snapshot.json")
    check_answers(snapshot, name, facts["answers"])
    check_answers(streamtree.Snapshot.from_bytes(snapshot.to_bytes()), name, facts["answers"])


def test_a_model_answers_as_it_did_and_can_be_saved_again(model, name, facts, tmp_path):
    check_answers(model, name, facts["answers"])
    check_answers(model.snapshot(), name, facts["answers"])
    model.save(tmp_path / "again")
    check_answers(type(model).load(tmp_path / "again"), name, facts["answers"])


def test_a_model_keeps_its_parameters_and_every_record(model, name, facts):
    for parameter, value in cases.MODELS[name][1].items():
        found = getattr(model, parameter)
        assert (type(found).__name__ if parameter == "drift_detector" else found) == value
    held = facts["stats"]["records_held"]
    assert (model.stats["records_held"], model.stats["drifts"]) == (held, facts["stats"]["drifts"])
    for x, y, _ in cases.examples(name)[0][-held:]:
        model.forget_one(x, y)
    assert model.stats["records_held"] == 0


def test_a_model_goes_on_learning(model, name, facts):
    """A later engine may grow another tree within the bound, so most answers agree, not all."""
    for x, y, weight in cases.examples(name)[1]:
        model.learn_one(x, y, w=weight)
    assert model.stats["records_held"] == facts["later stats"]["records_held"]
    pairs = zip(cases.questions(name), facts["later predictions"], strict=True)
    agreed = [model.predict_one(x) == pytest.approx(then, abs=10) for x, then in pairs]
    assert sum(agreed) >= 0.85 * len(agreed)
