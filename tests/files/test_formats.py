"""JSON Lines, Parquet, ARFF and logs."""

import datetime
import decimal
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamtree.base.limits import MAX_NESTING
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.fields import Fields
from streamtree.formats import ReadOptions, decode_messages, take
from streamtree.formats.decoded import MAX_FIELDS
from tests.files.reading import Row, cells, consume, read, records, rejected, values

ACCESS = (
    "192.0.2.1 - ann lee [17/May/2015:10:05:03 +0200] "
    '"GET /a?b=1?c HTTP/1.1" 200 512 "-" "A \\"b\\""\n'
    '192.0.2.2 - - [17/May/2015:10:05:04 +0000] "\\x16\\x03 junk" 400 - "-" "-" "extra"\n'
    '192.0.2.3 - - [17/May/2015:10:05:05 +0000] "GET / HTTP/1.1" 200 1 "-" "Mozilla/5.0 (cut\n'
)
ARFF = """% A comment, with a ' in it
@RELATION weather
@attribute 'wind speed' REAL
@attribute grade {1, 2, NA} % coded
@attribute note string
@attribute seen date "yyyy-MM-dd"
@attribute label {'a, b', c}
@data
1.5, 2, 'it\\'s 100%', ?, 'a, b'
% another
?,NA,"x",1970-01-02,c % the end
{1 2, 2 'p, q'}
1,2,c
"""


def test_nested_json_gets_dotted_names(save):
    record = {"user": {"age": 3, "tags": ["a", {"k": True}], "none": None}, "label": 1}
    expected = {"user.age": 3, "user.tags.0": "a", "user.tags.1.k": "true"}
    assert read(save(json.dumps(record), "log")) == [Row(expected, 1, None, None, 1)]


def test_bad_messages_are_kept_with_their_reasons():
    good = b'{"x": 1, "label": "a"}'
    messages = [good, b"{bad", b"\xff", b"[]", None, b"", good + b"\n"]
    decoded = decode_messages(messages, ReadOptions())
    reasons = ["not valid JSON", "not UTF-8", "not a JSON object", "tombstone", "empty"]
    assert all(part in error for part, error in zip(reasons, decoded.errors[1:6], strict=True))
    assert decoded.raw.to_list() == messages
    assert cells(take(decoded, [0, 6])) == [{"x": "1", "label": "a"}] * 2
    assert cells(take(decoded, slice(1, 3))) == cells(decoded)[1:3]
    assert len(decode_messages([], ReadOptions())) == 0


def test_a_message_decodes_as_a_line_of_a_file_does(save):
    lines = [b"1.5,red,a", b'2,"a,\nb",b', b"3,c"]
    options = {"columns": "x,colour,label"}
    assert consume(lines, **options) == records(read(save(b"\n".join(lines)), **options))
    assert consume(["x=é label=a".encode("cp1252")], format="logfmt", encoding="cp1252") == [
        Row({"x": "é"}, "a", None, None)
    ]
    with pytest.raises(SettingsError, match="--columns"):
        consume(lines, format="csv")


def test_the_nan_that_python_writes_is_missing():
    rows = consume([b'{"x": NaN, "y": -Infinity}', b'{"x": 2}'])
    assert [row.features for row in rows] == [{"y": float("-inf")}, {"x": 2}]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ('{"a":' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1), "nested deeper"),
        ('{"a":' + "[" * 20_000, "nested deeper"),
        ('{"a":' + "[" * 90_000 + "]" * 90_000 + "}", "nested deeper"),
        ('{"a": "' + "[" * 100, "Unterminated string"),
        (json.dumps({"a": [0] * MAX_FIELDS}), "limit of 100,000 fields"),
        (json.dumps({"a" * 2000: 1}), "limit of 1,000 characters"),
        ('{"a.b": 1, "a": {"b": 2}}', "two fields are named 'a.b'"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"a": ' + "9" * 5000 + "}", "too many digits"),
        ('{"label": ["a"]}', "an object or a list"),
    ],
    ids=lambda value: value[:20],
)
def test_json_past_a_limit_costs_only_that_record(message, reason):
    bad, good = consume([message.encode(), b'{"x": 1, "label": "a"}'])
    assert reason in bad.error
    assert good == Row({"x": 1}, "a", None, None)


def test_json_at_the_nesting_limit_is_read():
    (row,) = consume([b'{"a":' * MAX_NESTING + b"1" + b"}" * MAX_NESTING])
    assert list(row.features.values()) == [1]


def test_parquet_reads_as_the_same_json_does(save, tmp_path):
    data = [
        {"n": n, "code": str(n), "user": {"ok": n > 1, "xs": [0.5] * n}, "label": n % 2}
        for n in range(5)
    ]
    pl.DataFrame(data).write_parquet(tmp_path / "[part]", row_group_size=2)
    expected = read(save("\n".join(map(json.dumps, data)), "data.jsonl"))
    assert read(tmp_path / "[part]", limit=2) == expected
    assert values(expected, "code") == list("01234")


def test_parquet_types_become_numbers_categories_and_times(tmp_path):
    noon = datetime.datetime(1970, 1, 2, 12, tzinfo=datetime.UTC)
    columns = {
        "at": pl.Series([noon]).dt.convert_time_zone("Asia/Tokyo"),
        "price": [decimal.Decimal("1.25")],
        "took": [datetime.timedelta(milliseconds=1500)],
        "kind": pl.Series(["a"], dtype=pl.Categorical),
        "hash": [b"\xff"],
        "key": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "label": pl.Series([3], dtype=pl.Int8),
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    times = {"at.time": 129_600, "at.hour": 12, "at.weekday": 5}
    features = times | {"price": 1.25, "took": 1.5, "kind": "a", "hash": "ff"}
    rows = read(tmp_path / "a.parquet", Fields("label", id="key"))
    assert rows == [Row(features, 3, 2**64 - 1, None, 1)]


def test_damaged_parquet_is_explained(save):
    with pytest.raises(StreamtreeError, match=r"a\.parquet: the Parquet file cannot be read"):
        read(save(b"PAR1 and then nothing", "a.parquet"))


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_cut_parquet_file_is_called_so(save, tmp_path, kept):
    pl.DataFrame({"label": range(50)}).write_parquet(tmp_path / "whole")
    with pytest.raises(StreamtreeError, match="it is cut short"):
        read(save((tmp_path / "whole").read_bytes()[:kept], "a.parquet"))


def test_pandas_row_numbers_are_no_feature(tmp_path):
    frame = pd.DataFrame({"n": [5, 6, 7], "label": list("aab")}).iloc[[2, 0, 1]]
    frame.to_parquet(tmp_path / "a.parquet")
    assert [row.features for row in read(tmp_path / "a.parquet")] == [{"n": n} for n in (7, 5, 6)]


def test_a_parquet_map_reads_as_a_json_object_does(save, tmp_path):
    tags = [{"a": 1}, None, {"b": 2, "a": 3}, {}]
    column = pa.array(tags, pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"tags": column, "label": list("wxyz")}), tmp_path / "a.parquet")
    lines = [json.dumps({"tags": t, "label": y}) for t, y in zip(tags, "wxyz", strict=True)]
    assert read(tmp_path / "a.parquet", limit=1) == read(save("\n".join(lines), "a.jsonl"))


def test_a_parquet_map_keyed_by_ids_is_refused(tmp_path):
    column = pa.array([{str(n): 1} for n in range(8_000)], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"seen": column}), tmp_path / "a.parquet")
    with pytest.raises(StreamtreeError, match="the map 'seen' has too many different keys"):
        read(tmp_path / "a.parquet")


def test_parquet_extension_types_read_as_what_they_store(tmp_path):
    columns = {"month": pd.period_range("1970-03", periods=1, freq="M")}
    pd.DataFrame(columns | {"band": pd.interval_range(4, 5)}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet")[0].features == {"month": 2, "band.left": 4, "band.right": 5}


def test_a_parquet_zone_may_be_any_offset(tmp_path):
    pq.write_table(pa.table({"at": pa.array([60], pa.timestamp("s", "+05:30"))}), tmp_path / "a")
    assert values(read(tmp_path / "a"), "at.time") == [60]


def write_as_spark_does(columns, path):
    pq.write_table(
        pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    return path


@pytest.mark.parametrize("year", [1, 1900, 2024, 9999])
def test_int96_times_keep_their_year(tmp_path, year):
    moment = datetime.datetime(year, 12, 31, tzinfo=datetime.UTC)
    (row,) = read(write_as_spark_does({"at": [moment], "in": [{"ends": [moment]}]}, tmp_path / "a"))
    assert row.features["at.time"] == row.features["in.ends.0.time"] == moment.timestamp()


def test_a_far_int96_time_in_a_map_is_refused(tmp_path):
    ends = [{"k": datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)}]
    columns = {"ends": pa.array(ends, pa.map_(pa.string(), pa.timestamp("us")))}
    with pytest.raises(StreamtreeError, match=r"'ends\.k' has an INT96 time outside the years"):
        read(write_as_spark_does(columns, tmp_path / "a"))


def test_parquet_nanoseconds_are_read_to_the_microsecond(tmp_path):
    at = pa.array([1_500_001_999], pa.timestamp("ns", "+05:30"))
    pq.write_table(
        pa.table({"at": at, "deep": pa.StructArray.from_arrays([at], ["at"])}), tmp_path / "a"
    )
    features = read(tmp_path / "a")[0].features
    assert features["at.time"] == features["deep.at.time"] == 1.500001


def test_a_decimal_too_long_to_read_is_explained(tmp_path):
    pq.write_table(pa.table({"sum": pa.array([1], pa.decimal256(50, 2))}), tmp_path / "a")
    with pytest.raises(StreamtreeError, match="the decimal 'sum' is over the limit of 38 digits"):
        read(tmp_path / "a")


@pytest.mark.parametrize("name", ["weather.arff", "weather"])
def test_arff_keeps_its_declared_kinds(save, name):
    seen = {"seen.time": 86_400, "seen.hour": 0, "seen.weekday": 5}
    assert read(save(ARFF, name)) == [
        Row({"wind speed": 1.5, "grade": "2", "note": "it's 100%"}, "a, b", None, None, 9),
        Row({"grade": "NA", "note": "x", **seen}, "c", None, None, 11),
        Row({"wind speed": 0, "grade": "2", "note": "p, q"}, "a, b", None, None, 12),
        Row(None, None, None, "the row has 3 fields, not 5", 13),
    ]


def test_a_bad_arff_header_names_its_line(save):
    with pytest.raises(StreamtreeError, match="line 2: attributes of type 'relational'"):
        read(save("@relation r\n@attribute bag relational\n@data\n", "a.arff"))


def test_a_combined_log_is_recognised(save):
    first, second, cut = read(save(ACCESS, "access.log"), Fields("status"))
    assert first.features == {
        **{"client": "192.0.2.1", "user": "ann lee", "bytes": 512, "agent": 'A \\"b\\"'},
        **{"method": "GET", "path": "/a", "query": "b=1?c", "protocol": "HTTP/1.1"},
        'path has "a"': 1,
        **{"time.time": 1431849903, "time.hour": 8, "time.weekday": 7},
    }
    assert (second.label, second.features["path"]) == ("400", "\\x16\\x03 junk")
    assert cut.error == "the line is not in the combined log format"


def test_a_common_log_is_recognised(save):
    text = '::1 - - [17/May/2015:10:05:03 +0000] "POST /x HTTP/1.0" 404 7\n'
    (row,) = read(save(text, "access_log"), Fields("status"))
    assert (row.label, row.features["method"], row.features["bytes"]) == ("404", "POST", 7)


def test_logfmt_is_recognised(save):
    text = (
        'took=1.5ms msg="say \\"a=b\\"" cached url=/?a=1 label=x\npanic: oh\ntook=2ms e= label=y\n'
    )
    rows = read(save(text, "app.log"))
    assert rows[0].features == {
        **{"took": 0.0015, "msg": 'say "a=b"', "cached": "true"},
        **{"url": "/?a=1", 'url has "a"': 1, 'url has "0"': 1},
    }
    assert rejected(rows) == {2: "the line is not made of key=value pairs"}
    assert rows[2] == Row({"took": 0.002}, "y", None, None, 3)


@pytest.mark.parametrize(
    "line", ['\x1b[32ma\x1b[0m=1 b="x y" label=z\x1b[0m', 'a=1\xa0 b="x y"\xa0 label=z']
)
def test_logfmt_may_be_copied_from_a_terminal_or_a_page(save, line):
    assert read(save(line, "app.log")) == [Row({"a": 1, "b": "x y"}, "z", None, None, 1)]


def test_messages_have_no_tables():
    with pytest.raises(SettingsError, match="--table is for files"):
        consume([b"{}"], table="Sheet1")


def test_a_header_line_skips_no_message():
    assert consume([b"1,x", b"2,y"], columns="a,label", header_line=1) == consume(
        [b"1,x", b"2,y"], columns="a,label"
    )


def test_a_pattern_names_the_fields(save):
    path = save("INFO took 12\n  at somewhere\nWARN took 7 (slow)\n", "app.log")
    rows = read(path, pattern=r"^(?P<label>[A-Z]+) (took) (?P<ms>\d+)")
    assert [(row.label, row.features) for row in rows[::2]] == [
        ("INFO", {"ms": 12}),
        ("WARN", {"ms": 7}),
    ]
    assert rejected(rows) == {2: "the line does not match --pattern"}
    with pytest.raises(SettingsError, match="--format or --pattern"):
        read(path)


@pytest.mark.parametrize(
    "line", ["INFO 12 \t\n", "\x1b[1;32mINFO\x1b[0m 12\n", "\ufeffINFO 12\r\n\r\n"]
)
def test_a_pattern_passes_over_what_a_terminal_does_not_show(save, line):
    path = save(f"{line}WARN 7\nWARN \n", "app.log")
    rows = read(path, pattern=r"^(?P<label>[A-Z]+) (?P<ms>\d+)$")
    assert [row.error or (row.label, row.features) for row in rows] == [
        ("INFO", {"ms": 12}),
        ("WARN", {"ms": 7}),
        "the line does not match --pattern",
    ]


@pytest.mark.parametrize(("pattern", "cause"), [("(?P<a>x", "unclosed group"), ("(x)", "no named")])
def test_a_bad_pattern_is_explained(save, pattern, cause):
    with pytest.raises(SettingsError, match=cause):
        read(save("x\n"), pattern=pattern)


@pytest.mark.parametrize(
    "option", [{"format": "xml"}, {"encoding": "klingon"}, {"delimiter": "::"}, {"dates": "us"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(SettingsError, match=f"--{next(iter(option))}"):
        ReadOptions(**option)
