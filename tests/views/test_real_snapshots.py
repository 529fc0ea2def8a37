"""The views and the schema, on snapshots of streamtree's own models."""

import json
from importlib import resources

import jsonschema
import pytest

import streamtree
from streamtree import views
from streamtree.files.snapshots import list_snapshots
from tests.views import documents

SCHEMA = json.loads((resources.files("streamtree") / "snapshot.schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def learned(model, records):
    for x, y in records:
        model.learn_one(x, y)
    return model


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [("ID5RClassifier", {}), ("ITIClassifier", {"smoothing": False, "min_gain": 0})],
)
def test_rules_say_what_the_model_predicts(kind, parameters, seed):
    records = documents.random_records(seed)
    model = learned(getattr(streamtree, kind)(**parameters), records)
    rules = views.rules(model.snapshot().to_dict())
    for rule in rules:
        assert sum(rule.matches(x) for x, _ in records) == rule.support
    for x, _ in records + documents.random_records(seed + 100):
        for rule in (rule for rule in rules if rule.matches(x)):
            assert model.predict_one(x) == rule.prediction
            assert model.predict_proba_one(x)[rule.prediction] == pytest.approx(rule.confidence)


def test_a_regressors_rules_give_the_means_of_their_records():
    records = [(x, x.get("a", 0) + len(y)) for x, y in documents.random_records(0)]
    rules = views.rules(learned(streamtree.ITIRegressor(), records).snapshot().to_dict())
    assert len(rules) > 3
    for rule in rules:
        values = [y for x, y in records if rule.matches(x)]
        assert rule.prediction == pytest.approx(sum(values) / len(values))


@pytest.mark.parametrize("model", ["iti", "id5r", "forest", "regressor"])
def test_a_runs_snapshots_meet_the_schema_and_show_in_every_format(command, open_page, model):
    records = documents.random_records(0)
    if model == "regressor":
        records = [(x, x.get("a", 0) + len(y)) for x, y in records]
    documents.write_csv("in.csv", records)
    command(f"run in.csv --target label --model {model} --snapshots trees --snapshot-every 100")
    for path in list_snapshots("trees"):
        VALIDATOR.validate(json.loads(path.read_text()))
    for format in ("text", "rules", "dot", "svg"):
        assert "records" in command(f"show trees --format {format}").out
    page = open_page(command("show trees --format html").out)
    assert "Snapshot 3 of 3 · 300 records" in page.text_content("#moment")
    assert page.locator("#history polyline").count() == 3


@pytest.mark.parametrize("kind", ["ITIClassifier", "ITIRegressor", "ITIForestClassifier"])
def test_an_empty_model_meets_the_schema_and_has_no_rules(kind):
    document = getattr(streamtree, kind)().snapshot().to_dict()
    VALIDATOR.validate(document)
    assert views.rules(document) == []
    assert "nothing learned yet" in views.render(document)


def test_the_schema_is_sound_and_takes_every_kind_of_test():
    VALIDATOR.check_schema(SCHEMA)
    VALIDATOR.validate(documents.random_tree(documents.random_records(0), 0))


@pytest.mark.parametrize(
    "damage",
    [
        lambda document: document.update(format="streamtree.tree/99"),
        lambda document: document.update(format="streamtree.forest/1"),
        lambda document: document.update(task="regression"),
        lambda document: document.update(nodes=[]),
        lambda document: document["nodes"][0].pop("feature"),
        lambda document: document["nodes"][1].update(counts=[-1, 0]),
        lambda document: document["nodes"][0]["branches"][0].update(op="<"),
        lambda document: document["nodes"][0]["branches"][0].update(value="30"),
        lambda document: document["nodes"][0]["branches"][0].update(node=0),
    ],
)
def test_the_schema_and_the_loader_refuse_the_same_damage(damage):
    document = documents.ages()
    damage(document)
    assert not VALIDATOR.is_valid(document)
    with pytest.raises(streamtree.errors.FormatError):
        streamtree.Snapshot.from_dict(document)
