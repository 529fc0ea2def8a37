"""What Confluent's serializers write, through a real registry, comes back as it was meant."""

import datetime
import json
import math
import random
import uuid
from decimal import Decimal

import pytest

from streamtree.base.limits import MAX_NESTING
from streamtree.formats import ReadOptions, decode_messages
from streamtree.formats.messages import MessageDecoder
from tests.files.decoding import records_in
from tests.files.reading import consume, values
from tests.registry.producing import decode, record

pytestmark = pytest.mark.slow
NOON = datetime.datetime(2024, 3, 1, 12, 0, 0, 500_000, datetime.UTC)
PROTO = 'syntax = "proto3"; package shop;'
DECIMAL = """syntax = "proto3"; package confluent.type;
message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"""
SHOP = PROTO + "message Shop { string city = 1; }"
SALE = (
    PROTO
    + """
import "common/shop.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
enum Way { CASH = 0; CARD = 1; }
message Other { int32 n = 1; message Inner { sint32 deep = 1; } }
message Sale {
  int64 id = 1; bool fraud = 2; optional double tip = 3; Way way = 4; Shop shop = 5;
  oneof payer { string name = 6; int32 number = 7; }
  repeated int32 items = 8; map<string, Shop> near = 9; confluent.type.Decimal price = 10;
  google.protobuf.Timestamp at = 11; google.protobuf.Int64Value age = 12;
  google.protobuf.Duration took = 13; google.type.Date born = 14; google.protobuf.Struct more = 15;
}"""
)
FILES = {"common/shop.proto": SHOP, "confluent/type/decimal.proto": DECIMAL, "sale.proto": SALE}
FULL_SALE = {
    **{"id": 2**62 + 1, "fraud": True, "tip": 0, "way": "CARD", "shop": {"city": "Oslo"}},
    **{"number": 0, "items": [4, 10], "near": {"a": {"city": "Bergen"}}, "at": NOON},
    **{"price": {"value": (-1250).to_bytes(2, signed=True), "scale": 2}, "age": {"value": 0}},
    **{"took": {"seconds": 1, "nanos": 500_000_000}, "more": {"k": 1.5}},
    "born": {"year": 1990, "month": 2, "day": 3},
}
SALES = [
    {
        **{"id": 2**62 + 1, "fraud": True, "tip": 0, "way": "CARD", "shop.city": "Oslo"},
        **{"number": 0, "items.0": 4, "items.1": 10, "near.a.city": "Bergen", "price": -12.5},
        **{"at": "2024-03-01T12:00:00.500000Z", "age": 0, "took": 1.5, "born": "1990-02-03"},
        "more.k": 1.5,
    },
    {"id": 0, "fraud": False, "way": "CASH"},
]


def logical(type, name, **more):
    return {"type": type, "logicalType": name, **more}


def as_json(records):
    messages = [json.dumps(each).encode() for each in records]
    return records_in(decode_messages(messages, ReadOptions()))


@pytest.mark.parametrize("seed", range(3))
def test_avro_reads_as_the_same_json_does(producer, registry, seed):
    rng = random.Random(seed)
    schema = record(
        "Any",
        value=["null", "long", "double", "string", "boolean", record("In", x="int")],
        tags={"type": "map", "values": {"type": "array", "items": "string"}},
        colour={"type": "enum", "name": "Colour", "symbols": ["red", "blue"]},
        last="int",
    )
    choices = [None, 2**63 - 1, -2.5, "é\n", True, {"x": 1}, -math.inf, math.nan]
    records = [
        {"value": rng.choice(choices), "tags": {rng.choice("ab"): ["x"] * rng.randrange(3)}}
        # 5 and -7 are written as the bytes of a line feed and a carriage return.
        | {"colour": rng.choice(["red", "blue"]), "last": rng.choice([5, -7])}
        for _ in range(200)
    ]
    assert decode(producer.avro(schema, records), registry) == as_json(records)


def test_avro_decimals_are_numbers_and_timestamps_are_times(producer, registry):
    schema = record(
        "Sale",
        price=["null", logical("bytes", "decimal", precision=9, scale=2)],
        at=logical("long", "timestamp-micros"),
        day=logical("int", "date"),
        changed={"type": "long", "connect.name": "io.debezium.time.Timestamp"},
    )
    sale = {"price": Decimal("-12.50"), "at": NOON, "day": NOON.date(), "changed": 7_200_000}
    messages = producer.avro(schema, [sale, sale | {"at": 2**63 - 1}])
    (row,) = consume(messages[:1], schema_registry=registry)
    expected = {"price": -12.5, "at.time": NOON.timestamp(), "day.weekday": 5, "changed.hour": 2}
    assert row.features.items() >= expected.items()
    assert decode(messages, registry)[1].items() >= {"price": -12.5, "at": 2**63 - 1}.items()


def test_each_message_is_read_with_its_own_schema(producer, front):
    old = producer.avro(record("Sale", n="int", gone="string"), [{"n": 1, "gone": "a"}])
    new = producer.avro(record("Sale", new="boolean", n="double"), [{"n": 2.5, "new": True}])
    messages = [*old, *new, *producer.json([{"n": 3}]), b'{"n": 4}'] * 3
    for _ in range(2):
        assert values(consume(messages, schema_registry=front.url), "n") == [1, 2.5, 3, 4] * 3
    assert len(front.requests) == 3


def test_avro_references_are_followed(producer, registry):
    _, city = producer.register(json.dumps(record("a.City", name="string")), "AVRO")
    _, shop = producer.register(json.dumps(record("a.Shop", city="City")), "AVRO", [city("a.City")])
    schema = record("Sale", shop="a.Shop", home=["null", "a.City"])
    frame, _ = producer.register(json.dumps(schema), "AVRO", [shop("a.Shop"), city("a.City")])
    union, _ = producer.register('["a.City", "a.Shop"]', "AVRO", [city("a.City"), shop("a.Shop")])
    assert decode([frame + b"\2x\2\2y", union + b"\2\2z"], registry) == [
        {"shop.city.name": "x", "home.name": "y"},
        {"city.name": "z"},
    ]
    schema = record("Visit", to="a.City")
    messages = producer.avro(schema, [{"to": {"name": "Oslo"}}], [city("a.City")])
    assert decode(messages, registry) == [{"to.name": "Oslo"}]


def test_protobuf_keeps_defaults_integers_and_well_known_types(producer, registry):
    types = producer.compile(FILES)
    messages = producer.protobuf([types["shop.Sale"](**FULL_SALE), types["shop.Sale"]()])
    assert decode(messages, registry) == SALES
    inner = producer.protobuf([types["shop.Other"].Inner(deep=5)])
    assert decode(inner, registry) == [{"deep": 5}]


def test_a_protobuf_schema_may_be_text_as_javas_serializer_registers_it(producer, registry):
    sale = producer.compile(FILES)["shop.Sale"]
    # As Confluent's registry spells a map, and Connect a field's type.
    entry = "message NearEntry { option map_entry = true; string key = 1; Shop value = 2; }"
    meta = '[(confluent.field_meta) = {params: [{key: "connect.type", value: "int8"}]}]'
    spelled = SALE.replace("map<string, Shop> near", f"{entry} repeated NearEntry near")
    _, shop = producer.register(SHOP, "PROTOBUF")
    for text in (SALE, spelled.replace("number = 7", f"number = 7 {meta}")):
        frame, _ = producer.register(text, "PROTOBUF", [shop("common/shop.proto")])
        messages = [
            frame + b"\2\2" + each.SerializeToString() for each in (sale(**FULL_SALE), sale())
        ]
        assert decode(messages, registry) == SALES


def test_a_bad_message_costs_only_itself(producer, registry):
    (good,) = producer.avro(record("Sale", note="string"), [{"note": "hello\n"}])
    proto, _ = producer.register(SHOP, "PROTOBUF")
    broken, _ = producer.register(PROTO + "message A { Nowhere b = 1; }", "PROTOBUF")
    endless, _ = producer.register('{"type": "array", "items": "null"}', "AVRO")
    chain, _ = producer.register(json.dumps(record("Link", next=["null", "Link"])), "AVRO")
    bad = {
        good[:-1]: "does not fit its Avro schema",
        good + b"\n": "does not fit its Avro schema",
        good[:3]: "too short",
        b"\0\0\x0f\x42\x40\n": "the schema 1000000 cannot be used: the registry does not have it",
        b"\0\xff\xff\xff\xff": "no registry gives that id",
        b"\1" * 20: "the registry does not have it",
        proto + b"\0\x0a\x09x": "does not fit its Protobuf schema",
        proto + b"\2\2": "does not fit its Protobuf schema",
        broken + b"\0": '"Nowhere" is not defined',
        endless + b"\xfe" * 8 + b"\1": "could be endless",
        chain + b"\2" * 500_000 + b"\0": f"the limit of {MAX_NESTING} levels",
        None: "tombstone",
    }
    decoded = decode_messages([*bad, good], ReadOptions(schema_registry=registry))
    *reasons, last = records_in(decoded)
    for reason, expected in zip(reasons, bad.values(), strict=True):
        assert expected in reason
    assert (last, decoded.raw.to_list()) == ({"note": "hello\n"}, [*bad, good])


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_message_gives_a_record_or_a_reason(producer, registry, seed):
    rng = random.Random(seed)
    schema = record(
        "Sale",
        price=logical("bytes", "decimal", precision=4, scale=2),
        times={"type": "array", "items": ["null", logical("long", "timestamp-millis"), "string"]},
        id=logical("string", "uuid"),
    )
    sale = {"price": Decimal("1.25"), "times": [NOON, "x", None], "id": uuid.UUID(int=1)}
    sale_type = producer.compile(FILES)["shop.Sale"]
    for good in (*producer.avro(schema, [sale]), *producer.protobuf([sale_type(**FULL_SALE)])):
        places = [rng.randrange(5, len(good)) for _ in range(500)]
        damaged = [good[:at] + rng.randbytes(rng.randrange(3)) + good[at + 1 :] for at in places]
        *found, last = decode([*damaged, good], registry)
        assert {type(each) for each in found} == {dict, str}
        assert [last] == decode([good], registry)


def test_a_frame_may_be_a_guid_in_a_header(producer, front):
    (message,) = producer.avro(record("Sale", n="int"), [{"n": 0}])
    guid = uuid.uuid4()
    front.aliases[f"/schemas/guids/{guid}"] = f"/schemas/ids/{int.from_bytes(message[1:5])}"
    headers = [[("__value_schema_id", b"\1" + guid.bytes)], None]
    assert decode([message[5:], message], front.url, headers=headers) == [{"n": 0}] * 2


def test_framed_keys_become_text(producer, registry):
    framed = [
        *producer.avro({"type": "string"}, ["é"]),
        *producer.avro(record("Key", id="long"), [{"id": 7}]),
        *producer.avro(record("Pair", a="int", b="string"), [{"a": 1, "b": "x"}]),
    ]
    plain = [b"k", None, (12).to_bytes(8), b"\0\0"]
    decoder = MessageDecoder(ReadOptions(schema_registry=registry))
    assert decoder.decode_keys(framed + plain) == ["é".encode(), b"7", b'{"a":1,"b":"x"}', *plain]
