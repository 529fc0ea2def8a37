"""A job's snapshot reads raw records as the job did, and a damaged one does not load."""

import datetime
import decimal
import json
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamtree import ITIClassifier, ITIRegressor, Snapshot
from streamtree.errors import FormatError, RecordError
from streamtree.fields import Fields
from streamtree.fields.raw import RawReader
from tests.files.reading import consume, messages
from tests.loop import support

START = datetime.datetime(2026, 10, 1, tzinfo=datetime.UTC)


def payments(count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        at = START + datetime.timedelta(minutes=rng.randrange(20_000))
        age, took = rng.randrange(18, 80), rng.choice(["888µs", "145ms", "4.4s"])
        note = rng.choice(
            ["the card was declined twice by the bank", "paid in full at the till today"]
        )
        amount = "pending" if rng.random() < 0.1 else round(100 * rng.random(), 2)
        signs = at.hour < 6, age > 60, took == "4.4s", "declined" in note, amount == "pending"
        record = {"at": at.isoformat(), "user": {"age": age}, "took": took, "note": note}
        yield record | {"amount": amount, "fraud": sum(signs) >= 2}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A job's last snapshot, new records, and what `streamtree predict` says about them."""
    folder, records = tmp_path_factory.mktemp("job"), list(payments(250, 1))
    for name, stream in (("old", payments(2000, 0)), ("new", records)):
        (folder / f"{name}.jsonl").write_bytes(b"\n".join(messages(stream)))
    support.command("run", folder / "old.jsonl", "--target", "fraud", "--snapshots", folder / "s")
    support.command("predict", folder / "s", folder / "new.jsonl", "--predictions", folder / "out")
    lines = support.read_jsonl(folder / "out")
    assert sum(line["prediction"] == line["label"] for line in lines) > 0.95 * len(lines)
    shares = [line["probabilities"]["true"] for line in lines]
    return (
        Snapshot.load(max((folder / "s").glob("snapshot-*.json"))),
        records,
        pytest.approx(shares),
    )


def test_raw_records_get_the_answers_of_predict(job):
    snapshot, records, expected = job
    before = snapshot.to_bytes()
    assert [snapshot.predict_proba_one(record)[True] for record in records] == expected
    assert [snapshot.process_one(x, None).probabilities[True] for x in records] == expected
    assert snapshot.debug_one(records[0]) == snapshot.features_only.debug_one(
        snapshot.features_of(records[0])
    )
    assert snapshot.to_bytes() == before
    assert pickle.loads(pickle.dumps(snapshot)).predict_one(records[0]) == records[0]["fraud"]


def test_features_are_still_taken_by_name(job):
    snapshot, records, expected = job
    features = list(map(snapshot.features_of, records))
    assert {"at.hour", "user.age", 'note has "the"'} < features[0].keys()
    for model in (snapshot, snapshot.features_only):
        assert [model.predict_proba_one(x)[True] for x in features] == expected
    frame = pl.DataFrame(features, infer_schema_length=None)
    assert snapshot.predict_proba_many(frame)["True"].to_list() == expected


def test_pythons_own_types_are_read_as_their_text_is(job):
    snapshot, records, expected = job
    typed = [
        record
        | {
            "at": datetime.datetime.fromisoformat(record["at"]),
            "user": {"age": np.int32(record["user"]["age"])},
            "amount": x if (x := record["amount"]) == "pending" else decimal.Decimal(str(x)),
        }
        for record in records
    ]
    assert [snapshot.predict_proba_one(record)[True] for record in typed] == expected
    assert snapshot.predict_proba_many(pd.DataFrame(typed))[True].tolist() == expected


@pytest.mark.parametrize(("names", "drop"), [("at", True), (["at", "took"], True), ("at", False)])
def test_a_field_in_a_frames_index_is_read(job, names, drop):
    snapshot, records, expected = job
    frame = pd.DataFrame(records).astype({"at": "datetime64[us, UTC]"}).set_index(names, drop=drop)
    assert snapshot.predict_proba_many(frame)[True].tolist() == expected


@pytest.mark.parametrize("library", [pl.DataFrame, pd.DataFrame, pa.Table.from_pylist])
def test_raw_frames_get_the_answers_of_predict(job, library):
    snapshot, records, expected = job
    frame = library([record | {"amount": str(record["amount"])} for record in records])
    assert np.asarray(snapshot.predict_proba_many(frame))[:, 1].tolist() == expected
    assert np.asarray(snapshot.predict_many(frame)).tolist() == list(
        map(snapshot.predict_one, records)
    )


def test_a_frame_with_no_known_field_still_gets_a_row_each(job):
    snapshot = job[0]
    answers = snapshot.predict_many(pl.DataFrame({"other": [1, 2]})).to_list()
    assert answers == [snapshot.predict_one({})] * 2


def test_what_the_job_leaves_out_is_no_feature():
    record, fields = {"id": 1, "a": 2.0, "b": 3.0, "label": "yes"}, Fields("label", id="id")
    consume(messages([record]), fields)
    reader = RawReader(fields.state() | {"ignore": ["b"]}, {})
    assert reader.features_of(record) == {"a": 2.0}
    assert reader.frame_of(pl.DataFrame([record]))[0].to_dicts() == [{"a": 2.0}]


@pytest.mark.slow
def test_a_record_past_a_limit_is_refused(job):
    endless = {}
    endless["a"] = endless
    for record, reason in (
        (endless, "nested deeper"),
        ([1], "a dict"),
        ({"user.age": 1, "user": {"age": 2}}, "two fields are named"),
        ({"a": [0] * 10**6}, "limit"),
    ):
        with pytest.raises(RecordError, match=reason):
            job[0].predict_one(record)


@pytest.fixture(scope="module")
def regressor():
    model, rng = ITIRegressor(), random.Random(0)
    for _ in range(200):
        x = {"a": float(rng.randrange(50)), "b": rng.choice("xyz")}
        model.learn_one(x, x["a"] * (x["b"] == "x") + rng.random())
    return model.snapshot()


def test_no_flipped_bit_goes_unnoticed(regressor):
    content, rng = regressor.to_bytes(), random.Random(0)
    near_checksum = range(content.rindex(b'"checksum"'), len(content))
    for place in [*rng.choices(range(len(content)), k=500), *near_checksum]:
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.randrange(8)
        try:
            loaded = Snapshot.from_bytes(bytes(damaged))
        except FormatError:
            continue
        # A number can be spelled in several ways.
        assert json.loads(damaged) == json.loads(content)
        assert loaded.to_dict() == regressor.to_dict()


def test_other_programs_may_reformat_edit_or_write_a_snapshot(regressor):
    def whole(text):
        return (
            int(number) if (number := float(text)).is_integer() and abs(number) < 1e15 else number
        )

    document = json.loads(regressor.to_bytes(), parse_float=whole)
    reformatted = json.dumps(document, indent=2, sort_keys=True).encode()
    assert Snapshot.from_bytes(reformatted).to_dict() == regressor.to_dict()
    document["note"] = "reviewed"
    with pytest.raises(FormatError, match='remove "checksum"'):
        Snapshot.from_dict(document)
    del document["checksum"]
    assert Snapshot.from_dict(document).predict_one({"a": 3}) == regressor.predict_one({"a": 3})


@pytest.mark.parametrize("smoothing", [False, True])
def test_a_snapshot_reads_long_text_columns_as_it_reads_single_records(smoothing):
    rng, model = random.Random(0), ITIClassifier(smoothing=smoothing)
    for _ in range(600):
        shop = rng.choice(["a", "b", "b?", "", None])
        model.learn_one({"shop": shop, "idle": "same"}, shop or str(shop))
    shops = ["a", "b", "b?", "b??", "", None, *(f"new {n}" for n in range(50))]
    records = [{"shop": rng.choice(shops), "idle": rng.choice("xy")} for _ in range(2_500)]
    frozen = model.snapshot()
    answers = frozen.predict_proba_many(pl.DataFrame(records)).to_dicts()
    assert answers == [frozen.predict_proba_one(record) for record in records]
