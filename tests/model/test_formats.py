"""Damaged and newer files are refused; files of released formats still open."""

import io
import random
from pathlib import Path

import pytest

from streamtree import ID5RClassifier, ITIClassifier, ITIRegressor, Snapshot
from streamtree.errors import FormatError
from streamtree.estimators.registry import read_model
from tests.model.streams import awkward_stream, fed, noisy_stream

STORED = Path(__file__).with_name("stored")


def test_any_damage_to_a_saved_model_is_noticed():
    file, generator = io.BytesIO(), random.Random(0)
    fed(ITIClassifier(), noisy_stream(0, 100)).write(file)
    for _ in range(200):
        content, at = bytearray(file.getvalue()), generator.randrange(file.tell())
        content[at] ^= 1 << generator.randrange(8)
        for damaged in (content, file.getvalue()[:at]):
            with pytest.raises(FormatError):
                read_model(io.BytesIO(damaged))


def test_newer_formats_and_other_models_are_named(tmp_path):
    with pytest.raises(FormatError, match="format 999; upgrade"):
        read_model(io.BytesIO(b"streamtree.model/999\n"))
    with pytest.raises(FormatError, match="newer format"):
        Snapshot.from_dict({"format": "streamtree.tree/999"})
    ITIRegressor().save(tmp_path / "model")
    with pytest.raises(FormatError, match="holds an ITIRegressor"):
        ITIClassifier.load(tmp_path / "model")


def test_a_snapshot_with_only_the_required_keys_predicts():
    branches = [{"op": "<=", "value": 30.5, "node": 1}, {"op": ">", "value": 30.5, "node": 2}]
    root = {"counts": [5, 3], "feature": "age", "missing": 2, "branches": branches}
    nodes = [root, {"counts": [4, 0]}, {"counts": [1, 3]}]
    tree = Snapshot.from_dict(
        {"format": "streamtree.tree/1", "classes": ["no", "yes"], "nodes": nodes}
    )
    assert tree.predict_proba_one({"age": 30}) == {"no": 1.0, "yes": 0.0}
    assert tree.predict_proba_one({}) == {"no": 0.25, "yes": 0.75}


def places(value):
    items = enumerate(value) if isinstance(value, list) else value.items()
    for key, item in items:
        yield value, key
        if isinstance(item, list | dict) and key != "recent":
            yield from places(item)


@pytest.mark.parametrize("make", [ITIClassifier, ID5RClassifier])
def test_an_edited_snapshot_is_refused_or_still_predicts(make, seeds):
    records, refused = awkward_stream(12, 40), 0
    snapshot = fed(make(min_gain=0), records).snapshot()
    for seed in seeds(400):
        generator, document = random.Random(seed), snapshot.to_dict()
        owner, key = generator.choice(list(places(document)))
        owner[key] = generator.choice([None, -1, 0, 1, 2, 10**18, 0.5, "==", "x", [], {}, True])
        try:
            edited = Snapshot.from_dict(document)
        except FormatError:
            refused += 1
        else:
            assert len(edited.predict_proba_one({})) == len(document["known_classes"])
    assert refused


def test_version_1_files_still_open():
    model, snapshot = ITIClassifier.load(STORED / "model-1"), Snapshot.load(STORED / "tree-1.json")
    records = noisy_stream(0, 60)
    for x, _, _ in records:
        assert model.predict_proba_one(x) == pytest.approx(snapshot.predict_proba_one(x))
    for x, y, _ in records:
        model.forget_one(x, y)
    assert model.stats["records_held"] == 0
