"""The helpers keep every promise of the tree: same answers by any route, and snapshots that tell
nothing more than they must."""

import base64
import io
import math
import pickle
import random
import struct

import numpy as np
import polars as pl
import pytest
from river import drift

from streamtree import (
    ID5RClassifier,
    ITIClassifier,
    ITIForestClassifier,
    ITIForestRegressor,
    ITIRegressor,
    Snapshot,
)
from streamtree.base.snapshot_format import helpers_checksum
from streamtree.errors import FormatError
from streamtree.estimators.registry import read_model

MODELS = {
    "tree": lambda **given: ITIClassifier(**given),
    "forest": lambda **given: ITIForestClassifier(n_models=4, seed=1, **given),
    "regressor": lambda **given: ITIRegressor(**given),
    "forest-regressor": lambda **given: ITIForestRegressor(n_models=4, seed=1, **given),
}
ENTRIES = pl.List(pl.Struct({"name": pl.String, "number": pl.Float64, "category": pl.String}))
DENSE = ("size", "rate", "shop", "id")
each_model = pytest.mark.parametrize("kind", MODELS)


def shop_stream(seed, length, regression=False):
    """Numbers, categories, an id and words. Shops come and go, and some labels are missing."""
    generator, records = random.Random(seed), []
    for step in range(length):
        shop, words = generator.randrange(30) + step // 100, generator.choices(range(400), k=4)
        x = {"size": generator.gauss(0, 1), "rate": generator.expovariate(1e-3)}
        x |= {"shop": f"shop {shop}", "id": f"order {seed} {step}"}
        x |= {f"word {word}": 1.0 for word in words} | {f"tag {words[0] % 40}": "ab"[shop % 2]}
        if generator.random() < 0.1:
            del x[generator.choice(DENSE)]
        score = x.get("size", 0) + shop % 3 + sum(word % 2 for word in words)
        y = score if regression else int(abs(score) * (1 + step // 300)) % 11
        records.append((x, None if step % 9 == 8 else y))
    return records


def as_frame(xs):
    def entry(name, value):
        return {"name": name, "category" if isinstance(value, str) else "number": value}

    rest = [[entry(*item) for item in x.items() if item[0] not in DENSE] for x in xs]
    columns = {name: [x.get(name) for x in xs] for name in DENSE}
    return pl.DataFrame(columns).with_columns(rest=pl.Series(rest, dtype=ENTRIES))


def answer(model, x):
    return model.predict_one(x) if model.is_regressor else model.predict_proba_one(x)


def answers_in(outcome):
    if not outcome.classes:
        return outcome.predictions.tolist()
    return [
        {label: p for label, p in zip(outcome.classes, row, strict=True) if not math.isnan(p)}
        for row in outcome.probabilities.tolist()
    ]


def run(model, records):
    answers = []
    for x, y in records:
        answers.append(answer(model, x))
        if y is not None:
            model.learn_one(x, y)
    return answers


def stream_for(kind, seed, length):
    return shop_stream(seed, length, "regressor" in kind)


@each_model
@pytest.mark.parametrize("window", [None, 60])
def test_frames_and_dicts_in_any_order_of_keys_give_the_same_answers(kind, window):
    records = stream_for(kind, 1, 1400)
    expected = run(MODELS[kind](window=window), records)
    backwards = [(dict(reversed(x.items())), y) for x, y in records]
    assert run(MODELS[kind](window=window), backwards) == expected
    model, found = MODELS[kind](window=window), []
    for start, stop in [(0, 50), (50, 1200), (1200, 1400)]:
        xs, ys = zip(*records[start:stop], strict=True)
        found += answers_in(model.process_many(as_frame(xs), ys))
    assert found == expected


@each_model
@pytest.mark.parametrize("tolerance", [0, 0.16])
def test_learning_is_the_same_whether_or_not_anything_was_read(kind, tolerance):
    records = [(x, y) for x, y in stream_for(kind, 2, 700) if y is not None]
    read, unread, in_bulk = (MODELS[kind](window=100, tolerance=tolerance) for _ in range(3))
    for step, (x, y) in enumerate(records):
        answer(read, records[step // 2][0] if step % 3 else x)
        if step % 50 == 0:
            read.debug_one(x), read.snapshot(), pickle.dumps(read)
        read.learn_one(x, y)
        unread.learn_one(x, y)
    xs, ys = zip(*records, strict=True)
    in_bulk.learn_many(as_frame(xs), ys)
    later = stream_for(kind, 3, 60)
    assert run(read, later) == run(unread, later) == run(in_bulk, later)


@each_model
@pytest.mark.parametrize("length", [0, 5, 700])
def test_a_saved_model_goes_on_exactly(kind, length):
    records, model, file = stream_for(kind, 4, length + 400), MODELS[kind](window=300), io.BytesIO()
    run(model, records[:length])
    model.write(file)
    file.seek(0)
    assert run(read_model(file), records[length:]) == run(model, records[length:])


@each_model
@pytest.mark.parametrize("window", [None, 80])
def test_a_snapshot_predicts_exactly_what_its_tests_never_name(kind, window):
    model = MODELS[kind](window=window)
    model.learn_one({f"unused {at}": 1.0 for at in range(1100)}, 1)
    run(model, stream_for(kind, 5, 900))
    snapshot = Snapshot.from_bytes(model.snapshot().to_bytes())
    xs = [x for x, _ in stream_for(kind, 6, 200)]
    expected = [answer(model, x) for x in xs]
    assert [answer(snapshot, x) for x in xs] == expected
    assert answers_in(snapshot.process_many(as_frame(xs), None)) == expected
    assert (
        answers_in(snapshot.process_many(pl.from_dicts(xs, infer_schema_length=None), None))
        == expected
    )
    assert [snapshot.debug_one(x) for x in xs[:20]] == [model.debug_one(x) for x in xs[:20]]
    alone = Snapshot.from_dict({k: v for k, v in snapshot.to_dict().items() if k != "helpers"})
    assert [answer(alone, x) for x in xs] != expected


def test_a_snapshot_knows_unlisted_features_of_every_type():
    names = [[f"w{at}", at, ("pair", at)][at % 3] for at in range(1500)]
    generator, model = random.Random(1), ITIClassifier(nominal_attributes=names[::7])

    def record():
        chosen = generator.sample(range(1500), 8)
        x = {names[at]: [True, "a", 2, np.float32(0.5)][at % 4] for at in chosen}
        return x, sum(at % 2 for at in chosen) > 4

    run(model, [record() for _ in range(2000)])
    snapshot = Snapshot.from_bytes(model.snapshot().to_bytes())
    assert len(snapshot.to_dict()["features"]) < 1000
    for x, _ in [record() for _ in range(200)]:
        odd = x | {"new": object(), "\ud800": 1, 2.5: "a", "huge": 10**400}
        assert answer(snapshot, odd) == answer(snapshot, x) == answer(model, odd)


def test_hashes_never_change_since_stored_models_hold_them():
    hash_of = ITIClassifier()._learner.engine.hash_of
    assert hash_of(True) == hash_of(1) == hash_of(1.0) and hash_of(0) == hash_of(-0.0)
    hashes = [hash_of(value) for value in ("", "größe 12", 7, 0.5, ("a", 1))]
    assert hashes == [492223286, 280205327, 198189094, 547943962, 727931447]


def helpers_content(model):
    return base64.b64decode(model.snapshot().to_dict()["helpers"]["packed"])


def test_a_snapshot_holds_no_value_beyond_its_tests():
    generator, model, secret = random.Random(1), ITIClassifier(max_depth=1), 4111111111.0
    for step in range(500):
        x = {"size": generator.random(), "mail": f"person{step % 40}@example.org", "card": secret}
        model.learn_one(x, x["size"] > 0.5)
    content = model.snapshot().to_bytes() + helpers_content(model)
    assert b"example.org" not in content and b"4111111111" not in content
    assert struct.pack("<d", secret) not in content


def learned_with_ids(length, repeats):
    generator, model = np.random.default_rng(0), ITIClassifier(max_depth=1)
    size, ids = generator.normal(size=length), np.arange(length) // repeats
    model.learn_many(
        pl.DataFrame({"size": size, "id": ids.astype(str)}),
        size + generator.normal(size=length) > 0,
    )
    return model


def test_ids_do_not_swell_a_snapshot():
    assert len(helpers_content(learned_with_ids(30_000, 1))) < 2000
    assert len(helpers_content(learned_with_ids(120_000, 3))) < 350_000  # 40,000 ids of 3 records


@pytest.mark.parametrize(
    "damage",
    [
        lambda helpers: helpers.update(packed=helpers["packed"][:-8]),
        lambda helpers: helpers["numbers"].update(n_classes=500),
        lambda helpers: helpers["numbers"].update(n_classes=1),
        lambda helpers: helpers["numbers"].pop("mass"),
        lambda helpers: helpers["arrays"].pop(),
        lambda helpers: helpers["arrays"].reverse(),
        lambda helpers: helpers.update(packed="AAAA"),
    ],
)
def test_damaged_helpers_are_refused(damage):
    model = ITIClassifier()
    run(model, shop_stream(1, 100))
    document = model.snapshot().to_dict()
    damage(document["helpers"])
    with pytest.raises(FormatError, match="damaged"):
        Snapshot.from_dict(document)
    document["helpers"]["checksum"] = helpers_checksum(document["helpers"])
    with pytest.raises(FormatError, match="damaged"):
        Snapshot.from_dict(document).predict_one({})


@pytest.mark.parametrize("model", [ITIClassifier(smoothing=False), ID5RClassifier()], ids=str)
def test_plain_trees_have_no_helpers(model):
    run(model, shop_stream(1, 100))
    document = model.snapshot().to_dict()
    assert "helpers" not in document and document["format"] == "streamtree.tree/1"
    assert "helpers" not in model.debug_one({"size": 1.0})


@pytest.mark.parametrize("kind", ["tree", "regressor"])
def test_an_explanation_has_the_trees_own_answer_and_the_features_that_moved_it(kind):
    generator, model = np.random.default_rng(1), MODELS[kind]()
    X = pl.DataFrame(generator.normal(size=(3000, 8)), schema=list("abcdefgh"))
    score = X["a"] + X["b"] - X["c"] + X["d"] + generator.normal(size=3000) / 4
    model.learn_many(X, score if model.is_regressor else score > 0)
    x = dict.fromkeys("abcdefgh", 0.0) | {"a": 2.0, "c": 0.8, "h": 1.0}
    step = model.process_one(x, None, explain=True).path[-1]["helpers"]
    document = model.snapshot().to_dict()
    summary = document.pop("helpers")["summary"]
    assert step["answer"] == answer(model, x)
    assert step["tree"] == answer(Snapshot.from_dict(document), x)
    assert step["shares"] == summary["shares"] and step["shares"]["tree"] < 0.3
    assert sum(step["shares"].values()) == pytest.approx(1)
    first, second = step["strongest"][:2]
    assert (first["feature"], first["value"], second["feature"]) == ("a", 2.0, "c")
    assert first["effect"] > 0 > second["effect"]
    assert {entry["feature"] for entry in summary["strongest"][:4]} == set("abcd")
    assert "network" in model.debug_one(x)


@each_model
def test_extreme_numbers_and_weights_leave_finite_answers(kind):
    generator, model = random.Random(1), MODELS[kind]()
    extremes = [math.inf, -math.inf, 1e308, -1e308, 5e-324, 0.0, 1.0]
    for step in range(600):
        x = {"wild": generator.choice(extremes), "tiny": step % 2 * 5e-324, "step": step * 1e300}
        y = generator.choice([0, 1, 1e100] if model.is_regressor else [0, 1, 2])
        model.learn_one(x, y, w=generator.choice([1e-3, 1, 1e4]))
        given = answer(model, x)
        assert (
            math.isfinite(given) if model.is_regressor else sum(given.values()) == pytest.approx(1)
        )
    assert answer(Snapshot.from_bytes(model.snapshot().to_bytes()), x) == given


def test_a_new_class_in_a_reused_slot_inherits_nothing():
    model = ITIClassifier(window=40)
    for label in range(1000):
        for _ in range(30 if label == 0 else 1):
            model.learn_one({"sign": "old" if label == 0 else "other"}, label)
    for _ in range(30):
        model.learn_one({"sign": "new"}, "newcomer")
    assert model.classes[0] == "newcomer" and model.predict_one({"sign": "new"}) == "newcomer"
    # The old sign is now evidence for no class, where it would be for the slot's new one.
    step = model.process_one({"sign": "old"}, None, explain=True).path[-1]["helpers"]
    assert all(entry["effect"] < 0.5 for entry in step["strongest"])
    assert answer(model.snapshot(), {"sign": "old"}) == answer(model, {"sign": "old"})


def test_helpers_follow_a_drift_cut():
    generator = np.random.default_rng(1)
    X = pl.DataFrame(generator.normal(size=(9000, 8)))
    y = (X.sum_horizontal().to_numpy() > 0) ^ (np.arange(9000) >= 8000)
    watched = ITIClassifier(drift_detector=drift.ADWIN())
    outcome = watched.process_many(X, y)
    assert watched.stats["drifts"] >= 1
    assert (outcome.predictions != outcome.labels)[8300:].mean() < 0.1


def test_a_drift_cut_drops_the_values_that_only_came_before_it():
    generator, steps = np.random.default_rng(1), np.arange(8600)
    X = pl.DataFrame(generator.normal(size=(8600, 4)))
    y, known = (X.sum_horizontal().to_numpy() > 0) ^ (steps >= 8000), []
    X = X.with_columns(shop=np.where(steps < 8000, steps % 1000, -1).astype(str))
    for detector in (None, drift.ADWIN()):
        model = ITIClassifier(drift_detector=detector)
        model.learn_many(X, y)
        known.append(dict(model.snapshot().to_dict()["helpers"]["arrays"])["keys"])
    assert known == [1005, 5]


def test_a_forgotten_record_leaves_the_helpers_once_the_rest_are_learned_again():
    records = [(x, y) for x, y in shop_stream(1, 200) if y is not None]
    model, expected = ITIClassifier(), ITIClassifier()
    run(model, records)
    model.forget_one(*records.pop(150))
    run(expected, records)
    clean = model.clone()
    clean.learn_from(model)
    assert helpers_content(clean) == helpers_content(expected) != helpers_content(model)
