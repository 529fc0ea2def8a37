"""Batches between the reader and the model cost what they hold."""

import json
import random

import pytest

from streamtree.fields import Fields, feature_dicts, features
from streamtree.formats import ReadOptions, decode_messages
from streamtree.formats.decoded import records_of
from tests.files import reading
from tests.files.reading import consume, messages

N_RECORDS = 4_000


def one_long_list():
    objects = [{"a": n, "b": "red"} for n in range(N_RECORDS)]
    objects[2_000]["items"] = list(range(3_000))
    return objects


def a_few_long_lists():
    return [{"a": n} | ({} if n % 200 else {"items": [n] * 500}) for n in range(N_RECORDS)]


def a_new_key_each():
    return [{"a": n, f"key{n}": n} for n in range(N_RECORDS)]


def bags_of_words():
    rng = random.Random(0)
    return [{"w": {f"w{rng.randrange(9_000)}": 1 for _ in range(8)}} for _ in range(N_RECORDS)]


def flat(record):
    nested = {k: v for k, v in record.items() if isinstance(v, dict | list)}
    pairs = {k: v.items() if isinstance(v, dict) else enumerate(v) for k, v in nested.items()}
    inner = {f"{name}.{key}": value for name in pairs for key, value in pairs[name]}
    return {name: value for name, value in record.items() if name not in nested} | inner


@pytest.mark.parametrize("stream", [one_long_list, a_few_long_lists, a_new_key_each, bags_of_words])
def test_a_batch_is_as_large_as_its_values(stream):
    objects = stream()
    expected = list(map(flat, objects))
    decoded = decode_messages(messages(objects), ReadOptions(), partial=True)
    prepared = Fields("label").prepare(decoded)
    assert records_of(decoded.fields) == expected
    assert feature_dicts(prepared.features, N_RECORDS) == expected
    for frame in (decoded.fields, prepared.features):
        assert frame.estimated_size() < 64 * sum(map(len, expected))


def test_logfmt_with_a_new_key_each_is_as_large_as_its_values():
    lines = [f"a={n} key{n}={n}".encode() for n in range(N_RECORDS)]
    decoded = decode_messages(lines, ReadOptions(format="logfmt"), partial=True)
    assert feature_dicts(Fields("label").prepare(decoded).features, N_RECORDS) == a_new_key_each()
    assert decoded.fields.estimated_size() < 64 * 2 * N_RECORDS


@pytest.mark.parametrize("limit", [1, 300])
def test_ever_new_keys_are_all_read_but_not_all_remembered(monkeypatch, limit):
    monkeypatch.setattr(features, "MAX_REMEMBERED", 5)
    objects = [{f"k{n:03}": "red" if n % 3 else n} for n in range(300 if limit > 1 else 12)]
    fields = Fields("label")
    expected = [
        {name + " (text)" * (n >= 5 and value == "red"): value for name, value in record.items()}
        for n, record in enumerate(objects)
    ]
    assert reading.features(consume(messages(objects), fields, limit=limit)) == expected
    assert len(fields.state()["fields"]) == 5


def test_long_names_on_many_values_give_smaller_batches():
    record = json.dumps({"n" * 900: [0] * 30_000}).encode()
    assert len(decode_messages([record] * 8, ReadOptions(), partial=True)) <= 2


@pytest.mark.parametrize("others", [0, 30, 1_200])
@pytest.mark.parametrize("usual", [{"a.b": 0}, {"a": {"b": 0}}, {"c": 0}])
def test_a_name_given_two_ways_is_one_field(usual, others):
    objects = [usual] * others + [{"a.b": 1}, {"a": {"b": 2}}, {"a.b": 1, "a": {"b": 2}}]
    found = reading.features(consume(messages(objects), limit=2_000))
    assert found[-3:] == [{"a.b": 1}, {"a.b": 2}, "two fields are named 'a.b'"]
