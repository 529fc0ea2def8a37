"""What the loop's step asks of an estimator."""

import io
import random

import polars as pl
import pytest

from streamtree import ID5RClassifier, ITIClassifier, ITIRegressor
from streamtree.base.outcome import Answer
from streamtree.errors import RecordError
from streamtree.estimators import registry


def stream(count=300):
    rng = random.Random(1)
    rows = [{"a": rng.random(), "b": rng.choice("xyz")} for _ in range(count)]
    return [(x, int(x["a"] > 0.5) + (x["b"] == "z")) for x in rows]


@pytest.mark.parametrize("kind", [ITIClassifier, ITIRegressor])
def test_records_one_by_one_get_the_answers_of_a_frame(kind):
    rows, labels = zip(*stream(), strict=True)
    outcome = kind().process_many(pl.DataFrame(rows), pl.Series(labels), explain=True)
    model = kind()
    answers = [model.process_one(x, y, explain=True) for x, y in stream()]
    predictions = outcome.predictions.tolist()
    if not model.is_regressor:
        predictions = [[*outcome.classes, None][code] for code in predictions]
        last = zip(outcome.classes, outcome.probabilities[-1], strict=True)
        assert answers[-1].probabilities == dict(last)
    assert [answer.prediction for answer in answers] == predictions
    assert [answer.path for answer in answers] == outcome.paths
    assert [answer.label for answer in answers] == list(labels)


def test_a_label_comes_back_as_the_model_spells_it():
    model = ITIClassifier()
    assert model.process_one({"a": 1.0}, 1) == Answer(None, {}, 1)
    assert model.process_one({"a": 1.0}, "1", predict=False) == Answer(None, {}, 1)
    assert model.snapshot().process_one({"a": 1.0}, "other") == Answer(1, {1: 1.0}, None)
    assert model.classes == [1]


def test_a_relabelled_record_is_held_once():
    model = ID5RClassifier()
    for x, y in (({"a": "x"}, "good"), ({"a": "y"}, "good")):
        model.learn_one(x, y)
    with pytest.raises(RecordError):
        model.relabel_one({"a": "x"}, "good", 0.5)
    assert model.relabel_one({"a": "x"}, "good", "fraud")
    assert not model.relabel_one({"a": "x"}, "good", "fraud")
    assert (model.stats["records_held"], model.predict_one({"a": "x"})) == (2, "fraud")


def test_a_model_learns_what_another_holds():
    old, new, direct = ITIClassifier(window=100), ID5RClassifier(), ID5RClassifier()
    for x, y in stream():
        old.learn_one(x, y)
    for x, y in stream()[-100:]:
        direct.learn_one(x, y)
    new.learn_from(old)
    assert new.rules() == direct.rules()
    assert new.stats["records_held"] == 100


def test_reading_a_model_stops_at_its_end():
    file = io.BytesIO()
    ITIRegressor().write(file)
    file.write(b"rest")
    file.seek(0)
    assert (registry.read_model(file).name, file.read()) == ("regressor", b"rest")
