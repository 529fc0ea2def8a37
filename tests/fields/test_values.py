"""How cells become features, labels and ids."""

import datetime
import json
import random

import pytest

from streamtree.errors import FormatError, SettingsError
from streamtree.fields import Fields
from streamtree.files.text_file import HEAD_LINES
from tests.files.reading import consume, features, messages, read, rejected, values


def labelled(labels):
    return "x,label\n" + "".join(f"1,{label}\n" for label in labels)


@pytest.mark.parametrize(("late", "expected"), [("1.5", 1.5), ("red", "red")])
def test_a_column_that_starts_empty_takes_its_kind_later(column, late, expected):
    rows = read(column([""] * HEAD_LINES + ["NA", late]), limit=5000)
    assert values(rows, "x")[-3:] == [None, None, expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "90210", "10001"],
        ["EU", "NA", "AS"],
        ["None", "Low", "nil"],
        ["4K", "8K"],
        ["1.2.3", "10.0.1"],
        ["192.168.100.200", "10.0.0.1"],
    ],
)
def test_codes_stay_as_they_are(column, cells):
    assert values(read(column(cells)), "x") == cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3.25"], [1200.5, -3.25]),
        (["12%", "7 %"], [12, 7]),
        (["\uff12\uff15\uff0e\uff15", "\uff0d\uff17"], [25.5, -7]),
        (["1.5 kg", "2 kg", "n/a"], [1.5, 2, None]),
        (["#DIV/0!", "1.5 kg", "#VALUE!", "#N/A", "2 kg"], [None, 1.5, None, None, 2]),
        (["inf", "-1e3", "+.5"], [float("inf"), -1000, 0.5]),
        (["TRUE", "true", "False"], ["true", "true", "false"]),
    ],
)
def test_spellings_are_understood(column, cells, expected):
    assert values(read(column(cells)), "x") == expected


def test_options_override_the_judgement(column):
    path = column(["01", "-999", "NA"])
    assert values(read(path, numeric="x", missing="-999"), "x") == [1, None, None]
    assert values(read(path, Fields("label", nominal=["x"]), missing=""), "x") == [
        "01",
        "-999",
        "NA",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-17T15:04:05Z",
        "2024-03-17 15:04:05",
        "2024-03-17 15:04:05,000",
        "2024-03-17T20:34:05.000000+05:30",
        "2024-03-17 10:04:05 -0500",
        "2024-03-17 16:04:05+01",
        "2024/03/17 15:04:05 UTC",
        "17.03.2024 15:04:05",
        "17/03/2024 15:04:05",
        "3/17/24 3:04:05 PM",
        "17/Mar/2024:15:04:05 +0000",
        "17 March 2024, 15:04:05",
        "Sun, 17 Mar 2024 15:04:05 GMT",
        "Sun Mar 17 15:04:05 2024",
        "20240317T150405Z",
        "2024-03-17t15:04:05z",
        "2024.03.17 15:04:05",
        "2024/03/17 - 15:04:05",
        "17/MAR/2024:15:04:05 +0000",
        "17 march 2024 15:04:05",
        "17-MAR-24 15:04:05",
        "17.03.24 15:04:05",
        "Mar. 17, 2024 15:04:05",
        "Mar 17 2024 3:04:05 pm",
        "SUN, 17 MAR 2024 15:04:05 GMT",
        "Sun Mar 17 15:04:05 UTC 2024",
        "sun mar 17 15:04:05 utc 2024",
    ],
)
def test_a_timestamp_becomes_time_hour_and_weekday(column, text):
    moment = datetime.datetime(2024, 3, 17, 15, 4, 5, tzinfo=datetime.UTC)
    expected = {"x.time": moment.timestamp(), "x.hour": 15, "x.weekday": moment.isoweekday()}
    assert [row.features for row in read(column([text, "", "-"]))] == [expected, {}, {}]


@pytest.mark.parametrize(
    "cells", [["Feb  9 15:04:05", "Feb  9 16:04:06"], ["15:04:05", "16:04:06"]]
)
def test_a_time_without_a_year_has_no_weekday(column, cells):
    first, second = (row.features for row in read(column(cells)))
    assert first.keys() == {"x.time", "x.hour"}
    assert (first["x.hour"], second["x.time"] - first["x.time"]) == (15, 3601)


@pytest.mark.parametrize("count", [1, 300])
def test_a_narrow_space_may_precede_pm(column, count):
    for cell in ("3/17/2024, 3:04:05\u202fPM", "3:04\u202fPM"):
        assert values(read(column([cell] * count)), "x.hour") == [15] * count


def test_september_may_have_four_letters(column):
    cells = ["17 Sep 2024", "17 Sept 2024", "17 SEPT. 2024", "17 September 2024"]
    moment = datetime.datetime(2024, 9, 17, tzinfo=datetime.UTC)
    assert values(read(column(cells)), "x.time") == [moment.timestamp()] * 4


def test_a_time_of_day_needs_no_seconds(column):
    cells = ["9:05", "09:05", "9:05:00", "9:05 am", "21:05", "9:05 PM"]
    assert values(read(column(cells)), "x.time") == [32_700] * 4 + [75_900] * 2


@pytest.mark.parametrize(
    "cells",
    [
        ["16:10", "16:9", "4:3"],
        ["1.2.10", "1.10.12", "2.0.11"],
        ["3:45"] * 30 + ["45:10"],
        ["22.04.03"] * 30 + ["22.04.3"],
    ],
)
def test_ratios_versions_and_durations_stay_apart_though_some_look_like_times(column, cells):
    found = [frozenset(row.features.items()) for row in read(column(cells))]
    assert all(found)
    assert len(set(found)) == len(set(cells))


@pytest.mark.parametrize(
    ("cell", "remarked"),
    [
        ("2024-03-17 15:04:05 CST", True),
        ("2024-03-17T15:04:05+01:00[Europe/Paris]", True),
        ("17-03-24", True),
        ("00:11:22:33:44:55", False),
    ],
)
def test_a_time_in_an_unknown_style_is_pointed_out(column, cell, remarked):
    fields = Fields("label")
    assert values(read(column([cell]), fields), "x") == [cell]
    assert any("in no known style" in line for line in fields.describe()) == remarked


def test_a_label_read_as_missing_is_pointed_out(save):
    path, fields = save(labelled(["yes", "N/A", "?"])), Fields("label")
    read(path, fields)
    assert "'N/A' in label is read as no label; --missing '' makes it a class" in fields.describe()
    assert [row.label for row in read(path, missing="")] == ["yes", "N/A", "?"]


def test_timestamps_agree_with_pythons_calendar(column):
    rng = random.Random(0)
    zones = [datetime.timezone(datetime.timedelta(minutes=30 * step)) for step in range(-20, 20)]
    seconds = [rng.randrange(-(2**31), 2**32) + rng.choice([0, 0.25]) for _ in range(300)]
    moments = [datetime.datetime.fromtimestamp(second, datetime.UTC) for second in seconds]
    cells = [moment.astimezone(rng.choice(zones)).isoformat(rng.choice("T ")) for moment in moments]
    rows = read(column([*cells, "2024-02-30", "soon"]))
    parts = ("x.time", "x.hour", "x.weekday")
    assert [tuple(map(row.features.get, parts)) for row in rows[:-2]] == [
        (moment.timestamp(), moment.hour, moment.isoweekday()) for moment in moments
    ]
    assert features(rows[-2:]) == [{"x (text)": "2024-02-30"}, {"x (text)": "soon"}]


def test_an_ambiguous_date_is_not_guessed(column):
    path = column(["01/02/1970", "03/04/1970"])
    with pytest.raises(SettingsError, match=r"'01/02/1970' can be read in two ways; give --dates"):
        read(path)
    assert values(read(path, dates="day-first"), "x.time")[0] == 31 * 86_400
    assert values(read(path, dates="month-first"), "x.time")[0] == 86_400
    assert values(read(column(["01/02/1970", "13/04/1970"])), "x.time")[0] == 31 * 86_400


@pytest.mark.parametrize("limit", [1, 100])
def test_json_labels_and_ids_keep_their_types(limit):
    given = [0, 7.0, "other", "1", True, None, 2**53 + 1, 2**64 - 1, 2**80 + 1, " a ", "NA", 0.5]
    expected = [
        0,
        7,
        "other",
        "1",
        True,
        None,
        2**53 + 1,
        2**64 - 1,
        str(2**80 + 1),
        "a",
        "NA",
        "0.5",
    ]
    objects = ({"label": value, "key": value} for value in given)
    rows = consume(messages(objects), Fields("label", id="key"), limit=limit)
    assert repr([row.label for row in rows]) == repr([row.id for row in rows]) == repr(expected)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["yes", " yes ", "?", "NA", "None"], ["yes", "yes", None, None, "None"]),
        (["NA", "EU", ""], ["NA", "EU", None]),
        (["True", "TRUE", "1.0", "1", "01"], ["True", "True", "1.0", "1.0", "01"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
    ],
)
def test_labels_in_text_are_spelled_as_first_seen(save, given, expected):
    assert [row.label for row in read(save(labelled(given)), limit=2)] == expected


def test_a_continuous_target_is_pointed_to_the_regressor(save):
    rng = random.Random(0)
    for labels in (
        [rng.random() for _ in range(30)],
        [rng.randrange(10**6) for _ in range(500)],
        [int(rng.expovariate(0.01)) for _ in range(3000)],
    ):
        path = save(labelled(labels))
        with pytest.raises(SettingsError, match="--model regressor"):
            read(path, limit=1)
        assert [row.label for row in read(path, Fields("label", regression=True))] == labels
        assert len(read(path, Fields("label", nominal=["label"]))) == len(labels)
    with pytest.raises(SettingsError, match="--model regressor"):
        consume(messages({"label": rng.random()} for _ in range(100)))


def test_many_numbered_classes_and_half_stars_are_classes(save):
    for labels in ([number % 300 for number in range(900)], [n % 10 / 2 for n in range(100)]):
        assert not rejected(read(save(labelled(labels))))


def test_a_word_is_no_regression_target(save):
    rows = read(save(labelled([1.5, "high", "NA"])), Fields("label", regression=True))
    assert [row.error or row.label for row in rows] == [
        1.5,
        "'label' is numeric, but holds 'high'",
        None,
    ]


def test_ignoring_covers_nested_fields_and_the_parts_of_a_time():
    fields = Fields("label", ignore=["user", "at.time"])
    fields.check(["user.a", "username", "at", "label"])
    (row,) = consume(messages([{"user": {"a": 1}, "username": "b", "at": "2024-01-01"}]), fields)
    assert row.features == {"username": "b", "at.hour": 0, "at.weekday": 1}


def test_an_unknown_name_is_told_with_the_choices():
    message = r"--target 'labels' is not a field .*did you mean 'label'.* x\\x1b, label$"
    with pytest.raises(SettingsError, match=message):
        Fields("labels").check(["x\x1b", "label"])


def test_a_name_is_pointed_to_where_it_is_nested():
    with pytest.raises(SettingsError, match=r"did you mean 'data\.order\.label'"):
        Fields("label").check(["labels", "data.order.label"])
    with pytest.raises(SettingsError, match="in the items of a list"):
        Fields("label").check(["data.0.label", "data.1.label"])


def test_the_description_names_kinds_and_ids_once(save):
    body = "".join(f"{n},u{n},{n * n},2024-01-01,a\n" for n in range(60))
    fields = Fields("label")
    read(save("row,user,size,day,label\n" + body), fields)
    assert fields.describe() == [
        "numeric: row, size",
        "nominal: user",
        "time (as time, hour, weekday): day",
        "row looks like an id; leave it out with --id row or --ignore row",
        "user looks like an id; leave it out with --id user or --ignore user",
    ]
    assert fields.describe() == []


def test_stored_fields_read_new_records_as_training_did(save):
    fields = Fields("label")
    read(save("zip,day,label\n02134,13/01/1970,a\n"), fields)
    restored = Fields.from_state(json.loads(json.dumps(fields.state())))
    (row,) = consume(messages([{"zip": 90210, "day": "02/01/1970"}]), restored)
    assert (row.features["zip"], row.features["day.time"], row.label) == ("90210", 86_400, None)
    for damaged in ({"format": "streamtree.fields/99"}, fields.state() | {"fields": [{}]}):
        with pytest.raises(FormatError):
            Fields.from_state(damaged)
