"""No value costs a record its prediction, and no record's features depend on how it came."""

import datetime
import json
import random

import pytest

from streamtree.errors import SettingsError
from streamtree.fields import Fields, columns, event_times
from streamtree.fields.raw import RawReader
from streamtree.files.text_file import HEAD_LINES
from streamtree.formats import ReadOptions, decode_messages
from tests.files.reading import consume, features, messages, read, records, values
from tests.loop import support

NOON = datetime.datetime(2024, 3, 17, 12, tzinfo=datetime.UTC).timestamp()
TEXTS = [
    *("", " ", "NA", "None", "unknown", "-", "?", "1", " 7 ", "1.0", "-2.5", "007", "0", "0.5"),
    *("0e5", "0,5", "1,234", "1,234.5", "1.234,5", "1,5", "$3", "-$3", "$3%", "12%", "3 €", "inf"),
    *("nan", "1e999", "-999", "-999ms", "TRUE", "true", "EU", "Red", "red", "RED", "A", "a", "é"),
    *(
        "e\u0301",
        "888µs",
        "4.4s",
        "2m",
        "1h2m",
        "3 kB",
        "1.5GiB",
        "5more",
        "u123",
        "a@b.c",
        "12ab34c",
    ),
    *("12e45", "192.168.100.200", "123e4567-e89b-12d3-a456-426614174000", "9007199254740993"),
    *("2024-01-02", "2024-02-31", "2024-01-02T03:04:05.5+01:00", "13/01/2024", "01/02/2024"),
    *("17 Mar 2024 3:04 PM", "Mar 17 15:04:05", "15:04", "1710676800", "1710676800123"),
    *("/a/b?c=1", "the disk is full now", "user 12 gave up after three more tries"),
]
SCALARS = [*TEXTS, None, True, False, 0, 1, 12, -999, -2.5, 1e300, 1e-7, 2**70, 1710676800]


def one_field(cells, name="x", **options):
    return features(consume(messages({name: cell} for cell in cells), **options))


@pytest.mark.parametrize("place", [1, HEAD_LINES + 50])
def test_a_word_among_numbers_is_learned_and_pointed_out_once(column, place):
    cells = [str(number % 7) for number in range(place + 100)]
    cells[place], cells[place + 60] = "TIMEOUT", "012"
    fields = Fields("label")
    found = features(read(column(cells), fields, limit=50 if place == 1 else 5000))
    assert found == [{"x": int(cell)} if len(cell) == 1 else {"x (text)": cell} for cell in cells]
    assert fields.describe() == [
        "numeric: x",
        "x (numeric): it also has text, such as 'TIMEOUT', learned as 'x (text)'",
    ]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["pending", 12.5, "3.5"], [{"x": "pending"}, {"x (number)": 12.5}, {"x (number)": 3.5}]),
        (["12.50", 7, True], [{"x": 12.5}, {"x": 7}, {"x (text)": "true"}]),
        ([90210, "SW1A 1AA"], [{"x": 90210}, {"x (text)": "SW1A 1AA"}]),
        (["12", "012", 1.5], [{"x": "12", "x (number)": 12}, {"x": "012"}, {"x (number)": 1.5}]),
        (["888µs", "4.4s", "1m30s", "2m"], [{"x": 888e-6}, {"x": 4.4}, {"x": 90}, {"x": 120}]),
        (["1.5kB", "2MiB", "3s"], [{"x": 1500}, {"x": 2 * 2**20}, {"x (text)": "3s"}]),
        ([1, "5m"], [{"x": 1}, {"x (text)": "5m"}]),
    ],
)
def test_each_sort_of_value_has_its_face(cells, expected):
    assert one_field(cells) == expected


def test_a_face_never_takes_another_fields_name():
    objects = [{"x": 1}, {"x": "a", "x (text)": 2}]
    assert features(consume(messages(objects)))[1] == {"x (text)": "a", "x (text)_": 2}


@pytest.mark.parametrize("count", [NOON, NOON * 1e3, int(NOON) * 10**9, str(int(NOON * 1e6))])
def test_an_epoch_is_a_time_where_the_name_says_so(count):
    expected = {"createdAt.time": NOON, "createdAt.hour": 12, "createdAt.weekday": 7}
    assert one_field([count], "createdAt") == [expected]
    for name in ("executed_at", "response_timestamp_ms"):
        assert one_field([count], name)[0][f"{name}.hour"] == 12
    for name in ("bytes", "response_time", "total_at_risk"):
        assert f"{name}.hour" not in one_field([count], name)[0]
    assert one_field([1.5], "time") == [{"time": 1.5}]


def test_a_topic_takes_the_order_of_dates_from_the_first_that_shows_it():
    fields, dates = Fields("label"), ["01/02/1970", "13/01/1970", "01/02/1970"]
    rows = consume(messages({"x": date} for date in dates), fields)
    assert values(rows, "x.time") == [None, 12 * 86_400, 31 * 86_400]
    assert rows[0].features == {"x (text)": "01/02/1970"}
    assert "give --dates day-first or --dates month-first" in fields.describe()[-1]


def test_event_times_take_any_style_and_unit():
    cells = [
        NOON,
        NOON * 1e3,
        "2024-03-17T13:00+01:00",
        "Sun Mar 17 12:00:00 2024",
        5,
        "soon",
        None,
    ]
    decoded = decode_messages(messages({"at": cell} for cell in cells), ReadOptions())
    assert event_times(decoded, "at").to_list() == [NOON * 10**6] * 4 + [5 * 10**6, None, None]


def test_words_that_differ_in_case_are_one_and_letters_are_two(save):
    fields = Fields("label")
    rows = read(save("c,g,label\nRed,A,Yes\nRED,a,yes\nred,A,YES\nblue,b,no\n"), fields)
    assert [row.label for row in rows] == ["Yes", "Yes", "Yes", "no"]
    assert (values(rows, "c"), values(rows, "g")) == (["Red"] * 3 + ["blue"], list("AaAb"))
    assert fields.describe()[1:] == [
        "label: 'Yes' and 'yes' differ only in case, and are read as one; "
        "--nominal label keeps them apart",
        "c: 'Red' and 'RED' differ only in case, and are read as one; --nominal c keeps them apart",
        "g: 'A' and 'a' differ only in case, and are kept apart",
    ]
    path = save("c,label\nRed,Yes\nred,yes\n")
    rows = read(path, Fields("label", nominal=["c", "label"]))
    assert [(row.features["c"], row.label) for row in rows] == [("Red", "Yes"), ("red", "yes")]
    assert [row.label for row in read(save("c,label\n1,A\n1,a\n"))] == ["A", "a"]


@pytest.mark.parametrize(
    "cells",
    [
        ["Yes", "\uff39\uff25\uff33", "yes"],
        ["\uff2f\uff2b", "ok", "\uff2f\uff2b"],
        ["New York", "new\xa0york"],
        ["\uff34shirt", "\uff34shirt"],
    ],
)
def test_a_word_in_another_width_or_spacing_is_spelled_as_it_first_came(cells):
    stream, fields = messages({"x": cell, "label": cell} for cell in cells), Fields("label")
    rows = consume(stream[:1], fields) + consume(stream[1:], Fields.from_state(fields.state()))
    assert values(rows, "x") == [row.label for row in rows] == cells[:1] * len(cells)
    assert values(consume(stream, Fields("label", nominal=["x"])), "x") == cells


@pytest.mark.parametrize("limit", [1, 9])
def test_the_target_and_the_id_are_found_in_another_case(limit):
    objects = [{"x": 1}, {"x": 2, "ID": 7, "LABEL": "a"}, {"x": 3, "label": "b"}]
    fields = Fields("label", id="id")
    fields.check(["x", "ID", "LABEL"])
    rows = consume(messages(objects), fields, limit=limit)
    assert [row[:3] for row in rows] == [
        ({"x": 1}, None, None),
        ({"x": 2}, "a", 7),
        ({"x": 3}, "b", None),
    ]


def test_the_exact_name_wins_over_another_case(save):
    (row, _) = read(save("Class,class\n1,\n2,b\n"), Fields("class"))
    assert (row.features, row.label) == ({"Class": 1}, None)


def test_a_target_of_counts_is_pointed_to_the_regressor(save):
    body = "".join(f"1,{number * 7 % 181}\n" for number in range(2000))
    fields = Fields("riders")
    read(save("x,riders\n" + body), fields)
    assert "if they are counts or amounts, use --model regressor" in fields.describe()[-1]
    with pytest.raises(SettingsError, match="--model regressor"):
        read(save("x,count\n" + body), Fields("count"))


def test_only_a_field_that_never_repeats_is_called_an_id():
    rng, fields = random.Random(0), Fields("label")
    objects = [{"merchant_id": f"m{rng.randrange(3000)}", "key": f"k{n}"} for n in range(1100)]
    consume(messages(objects), fields, limit=100)
    assert fields.describe()[1:] == [
        "key looks like an id; leave it out with --id key or --ignore key"
    ]


def test_features_chooses_fields_subtrees_parts_and_message_parts():
    record = {"a": 1, "b": 2, "u": {"v": 3}, "at": "2024-01-01", "kafka.key": "k", "label": 1}
    chosen = Fields("label", features=["a", "u", "at.hour", "kafka.key"])
    chosen.check(["a", "u.v", "at", "label"])
    assert features(consume(messages([record]), chosen)) == [
        {"a": 1, "u.v": 3, "at.hour": 0, "kafka.key": "k"}
    ]
    names = ["a", "b", "u.v", "at.hour", "at.time", "a (text)", 'a has "x"', 'b has "x"']
    assert list(filter(chosen.is_feature, names)) == [
        "a",
        "u.v",
        "at.hour",
        "a (text)",
        'a has "x"',
    ]
    assert "kafka.key" not in consume(messages([record]))[0].features
    with pytest.raises(SettingsError, match="--features 'a' is not a field"):
        chosen.check(["label"])


def test_fields_of_the_first_format_are_read_as_they_were():
    kinds = {"note": "nominal", "zip": "nominal", "n": "numeric", "ts": "numeric"}
    state = {
        "format": "streamtree.fields/1",
        **{"target": "label", "id": None, "ignore": [], "nominal": [], "regression": False},
        "fields": [
            {"field": name, "kind": kind, "features": [name]} for name, kind in kinds.items()
        ],
        "labels": {"keeps_na": False, "spellings": {}, "watched": 1000},
    }
    first = {"note": "Paid by card at the till", "zip": 12, "n": "012", "ts": NOON, "label": "Yes"}
    second = first | {"note": "paid by card at the till", "label": "yes"}
    for _ in range(2):
        fields = Fields.from_state(state)
        for record, row in zip(
            (first, second), consume(messages([first, second]), fields), strict=True
        ):
            assert row.features == {"note": record["note"], "zip": "12", "n": 12, "ts": NOON}
            assert row.label == record["label"]
        state = json.loads(json.dumps(fields.state()))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_columns_cells_and_single_records_give_the_same_features(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(columns, "FEW_CELLS", 4)
    options = rng.choice([{}, {}, {"decimal": ","}, {"missing": "-999,u123,2024-01-02,4.4s"}])
    names = [f"{rng.choice(['x', 'time'])}_{number}" for number in range(30)]
    names += ["", "*", "^a$"]
    pools = {name: rng.choice([TEXTS, SCALARS, SCALARS[-8:]]) for name in names}
    shares = {name: rng.choice([1, 1, 0.5, 0.05]) for name in names}
    objects = [
        {name: rng.choice(pools[name]) for name in names if rng.random() < shares[name]}
        for _ in range(150)
    ]
    roles = {"nominal": names[:2], "text": names[2:3], "ignore": [f"{names[3]} (text)"]}
    together, apart = Fields("label", **roles), Fields("label", **roles)
    expected = features(consume(messages(objects), together, **options))
    monkeypatch.setattr(columns, "FEW_CELLS", 200)
    assert features(consume(messages(objects), apart, limit=7, **options)) == expected
    assert together.state() == apart.state()
    # By now every field has its kind, and one record at a time must agree as well.
    reader = RawReader(json.loads(json.dumps(together.state())), options)
    monkeypatch.setattr(columns, "FEW_CELLS", 4)
    again = features(consume(messages(objects), together, **options))
    assert list(map(reader.features_of, objects)) == again


@pytest.mark.parametrize("seed", range(4))
def test_a_file_and_a_topic_give_the_same_features(save, seed):
    rng = random.Random(seed)
    cells = [cell for cell in SCALARS if cell != "01/02/2024"]
    objects = [{name: rng.choice(cells) for name in "abcdefgh"} for _ in range(100)]
    lines = messages(objects)
    assert records(read(save(b"\n".join(lines), "a.jsonl"))) == consume(lines, limit=9)


def test_a_job_loses_nothing_to_a_first_value_of_the_wrong_sort(save):
    rng = random.Random(0)
    amounts = ["pending", *(round(100 * rng.random(), 2) for _ in range(1500))]
    objects = [{"amount": a, "label": a != "pending" and a > 60} for a in amounts]
    path = save(b"\n".join(messages(objects)), "a.jsonl")
    summary = support.command("run", str(path), "--target", "label", "--json").summary
    assert (summary["learned"], summary["rejected"]) == (len(objects), 0)
    assert summary["accuracy"] > 0.98
