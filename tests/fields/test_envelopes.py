"""Debezium's and Kafka Connect's envelopes, and --unwrap."""

import random

import pandas as pd
import polars as pl
import pytest

from streamtree.errors import RecordError
from streamtree.fields import Fields, event_times, feature_dicts
from streamtree.fields.raw import RawReader
from streamtree.formats import ReadOptions, decode_messages
from tests.files.reading import consume, features, messages, read

ROW = {"id": 7, "amount": 5.5, "user": {"age": 30}, "fraud": True}
FEATURES = {"amount": 5.5, "user.age": 30}


def change(op, before=None, after=None):
    source = {"connector": "postgresql", "table": "payments", "lsn": 99}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1710676800000}


def connect(payload):
    schema = {"type": "struct", "fields": [{"type": "int32", "field": "id"}], "optional": False}
    return {"schema": schema, "payload": payload}


UPDATE = change("u", ROW | {"fraud": False}, ROW)


@pytest.mark.parametrize("wrapped", [change("c", after=ROW), UPDATE, connect(UPDATE), connect(ROW)])
def test_the_record_is_taken_out_of_its_envelope(save, wrapped):
    path = save(messages([wrapped])[0], "a.jsonl")
    (row,) = read(path, Fields("fraud", id="id"))
    assert row[:3] == (FEATURES, True, 7)


CONNECT_DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
ANY_DECIMAL = "io.debezium.data.VariableScaleDecimal"
NOON = {"x.time": 1710676800, "x.hour": 12, "x.weekday": 7}


@pytest.mark.parametrize(
    ("own", "value", "expected"),
    [
        (CONNECT_DECIMAL, "BOI=", {"x": 12.5}),
        (CONNECT_DECIMAL, "+x4=", {"x": -12.5}),
        (CONNECT_DECIMAL, 12.5, {"x": 12.5}),
        (CONNECT_DECIMAL, "not base64", {"x": "not base64"}),
        ({"type": "array", "items": {"type": "bytes"} | CONNECT_DECIMAL}, ["AQ=="], {"x.0": 0.01}),
        ({"name": ANY_DECIMAL}, {"scale": 1, "value": "fQ=="}, {"x": 12.5}),
        ({"name": "io.debezium.time.MicroTimestamp"}, 1710676800 * 10**6, NOON),
        ({"name": "io.debezium.time.Date"}, 19799, NOON | {"x.time": 1710633600, "x.hour": 0}),
        ({"name": "io.debezium.time.Date"}, 10**8, {"x": 10**8}),
        ({"name": ["odd"]}, 1, {"x": 1}),
    ],
)
def test_a_connect_schema_gives_decimals_and_times(own, value, expected):
    row = {"type": "struct", "field": "after", "fields": [{"type": "bytes", "field": "x"} | own]}
    event = connect(change("c", after={"x": value, "fraud": True}))
    event["schema"]["fields"] = [row]
    fields = Fields("fraud")
    assert features(consume(messages([event]), fields)) == [expected]
    reader = RawReader(fields.state(), {})
    assert reader.features_of(event) == expected
    for frame in (pd.DataFrame([event]), pl.DataFrame([event])):
        assert feature_dicts(reader.frame_of(frame)[0], 1) == [expected]


def test_names_are_checked_inside_the_envelope():
    fields = Fields("fraud", id="id", ignore=["user"])
    fields.check(
        ["payload.op", "payload.after.fraud", "payload.after.id", "payload.after.user.age"]
    )
    assert features(consume(messages([connect(UPDATE)]), fields)) == [{"amount": 5.5}]


def test_a_delete_is_set_aside_with_its_reason():
    events = [change("d", before=ROW), UPDATE, change("t")]
    assert features(consume(messages(events), Fields("fraud", id="id"))) == [
        "the change event is a delete",
        FEATURES,
        "the change event is a truncation",
    ]


def test_a_target_named_with_its_envelope_never_sees_the_old_row():
    (row,) = consume(messages([UPDATE]), Fields("after.fraud", id="after.id"))
    assert row[:3] == ({"after.amount": 5.5, "after.user.age": 30}, True, 7)


def test_a_record_that_only_resembles_an_envelope_is_left_alone():
    objects = [{"op": "d", "after": {"x": 1}, "label": 1}, {"op": "u"}, {"payload": {"x": 1}}]
    assert features(consume(messages(objects))) == [
        {"op": "d", "after.x": 1},
        {"op": "u"},
        {"payload.x": 1},
    ]


def test_unwrap_takes_the_object_at_a_path():
    objects = [{"meta": 1, "body": {"data": ROW}}, {"meta": 2}]
    assert features(consume(messages(objects), Fields("fraud", id="id", unwrap="body.data"))) == [
        FEATURES,
        "the record has no object at --unwrap 'body.data'",
    ]


def test_labels_may_come_wrapped_or_plain():
    decoded = decode_messages(messages([{"d": ROW}, {"id": 8, "fraud": False}]), ReadOptions())
    prepared = Fields("fraud", id="id", unwrap="d").prepare_labels(decoded)
    assert (prepared.ids.to_list(), prepared.labels.to_list()) == ([7, 8], [True, False])


def test_a_time_may_be_the_records_or_the_envelopes():
    decoded = decode_messages(messages([change("c", after={"at": 60})]), ReadOptions())
    assert event_times(decoded, "at").to_list() == [60 * 10**6]
    assert event_times(decoded, "ts_ms").to_list() == [1710676800 * 10**6]


def test_a_messages_own_parts_survive_unwrapping():
    decoded = decode_messages(messages([UPDATE]), ReadOptions())
    decoded.fields.insert_column(0, pl.Series("kafka.key", ["k"]))
    assert Fields("fraud", id="kafka.key").prepare(decoded).ids.to_list() == ["k"]


@pytest.mark.parametrize("seed", range(4))
def test_mixed_streams_read_alike_in_any_batches_and_one_by_one(seed):
    rng = random.Random(seed)

    def record():
        row = {"amount": rng.random(), f"k{rng.randrange(30)}": rng.choice([1, "a"])}
        event = change(rng.choice("cud"), ROW, row)
        return rng.choice([row, event, event, connect(event), connect(row)][seed % 2 :]), row

    objects, inner = zip(*(record() for _ in range(60)), strict=True)
    fields = Fields("fraud")
    found = features(consume(messages(objects), fields))
    assert found == features(consume(messages(objects), Fields("fraud"), limit=1))
    kept = [row for row, own in zip(inner, found, strict=True) if type(own) is dict]
    assert [own for own in found if type(own) is dict] == features(consume(messages(kept)))
    reader = RawReader(fields.state(), {})
    for wrapped, own in zip(objects, found, strict=True):
        if type(own) is dict:
            assert reader.features_of(wrapped) == own
        else:
            with pytest.raises(RecordError, match=own):
                reader.features_of(wrapped)
