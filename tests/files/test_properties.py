"""Seeded fuzzing: the parsers against Python's own, and each fast path against its slow twin."""

import contextlib
import csv
import io
import json
import random
import shlex
import struct

import pytest

from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.errors import StreamtreeError
from streamtree.fields import Fields
from streamtree.files import line_reader, text_file
from streamtree.files.source import open_files
from streamtree.formats import ReadOptions, decode_messages, json_lines
from streamtree.formats.decoded import Context
from streamtree.formats.delimited import Table
from streamtree.formats.dialect import ArffDialect, Dialect
from tests.files.reading import cells, consume, drain, read, rows_of
from tests.files.test_formats import ACCESS, ARFF

seeds = pytest.mark.parametrize("seed", range(8))
AWKWARD = [*"ab1 ,;\t\"'\\%{}=é#\0\ufeff", "\n", "\r", '""']
CELLS = [
    *("", " ", "NA", "None", "none", "-", "?", "1", "1.0", "-2.5", "007", "1,234", "1,5", "$3"),
    *("inf", "nan", "TRUE", "true", "EU", " a", "é", "e\u0301", "2024-01-02", "2024-02-31"),
    *("2024-01-02T03:04:05Z", "13/01/2024", "9007199254740993"),
]
SCALARS = [*CELLS, None, True, False, 0, 1, 1.0, -2.5, 1e300, 2**53 + 1, 2**70, float("nan")]


def noise(rng, longest=6, alphabet=AWKWARD):
    return "".join(rng.choices(alphabet, k=rng.randrange(longest)))


def mutated(rng, data, edits):
    data = bytearray(data)
    for _ in range(edits):
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.randrange(3)] = rng.choice([b"\xff", noise(rng, 3).encode()])
    return bytes(data)


@seeds
def test_csv_is_read_as_pythons_writer_meant_it(save, seed):
    rng = random.Random(seed)
    alphabet = [character for character in AWKWARD if character != "\r"]
    rows = [[f"r{row}", noise(rng, 6, alphabet), noise(rng, 6, alphabet)] for row in range(300)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting).writerows([list("abc"), *rows])
    source = open_files([str(save(text.getvalue()))], ReadOptions())
    found = []
    while (batch := source.read(rng.randrange(1, 50))) is not None:
        found += cells(batch.records)
    assert found == [{k: v for k, v in zip("abc", row, strict=True) if v} for row in rows]


@seeds
@pytest.mark.parametrize("dialect", [Dialect(","), Dialect("\t"), ArffDialect(",")])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("most_counted", [0, 1000])
def test_polars_and_the_slow_splitter_agree(monkeypatch, seed, dialect, width, most_counted):
    monkeypatch.setattr("streamtree.formats.dialect._MAX_COUNTED", most_counted)
    rng = random.Random(seed)

    def cell():
        quote = rng.choice(["", "", dialect.quote])
        return quote + noise(rng, 4) + quote

    rows = [dialect.delimiter.join(cell() for _ in range(width)) for _ in range(1000)]
    table = Table(Context(), dialect, list("abc"[:width]))
    expected = []
    for row in rows:
        try:
            split = table.cells(row)
            expected.append({k: v for k, v in zip("abc", split, strict=False) if v})
        except StreamtreeError as error:
            expected.append(str(error))
    assert cells(table.decode([row.encode() for row in rows])) == expected


def flattened(value, prefix=""):
    """The obvious way to give JSON dotted names."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {} if value is None or value == "" or value != value else {prefix[:-1]: value}
    return {k: v for key in value for k, v in flattened(value[key], f"{prefix}{key}.").items()}


def same_cell(text, value):
    if isinstance(value, float):
        return float(text) == value
    return text == (value if isinstance(value, str) else json.dumps(value))


@seeds
def test_both_json_paths_agree_with_python(monkeypatch, seed):
    rng = random.Random(seed)

    def record():
        bits = struct.unpack("d", rng.randbytes(8))[0]
        fields = {
            "maybe": rng.random() < 0.5,
            "x": rng.choice([rng.gauss(0, 1), rng.random() * 10 ** rng.randint(-30, 30), 3, None]),
            "$id": rng.randrange(2**62),
            "in": {"word": noise(rng), "n": rng.randrange(-99, 99)},
        }
        if rng.random() < 0.3:
            del fields["maybe"]
        if rng.random() < 0.1:
            fields[rng.choice([*fields, "new"])] = rng.choice([*SCALARS, bits, [1, "a"], {}, "😀"])
        return mutated(rng, json.dumps(fields).encode(), rng.random() < 0.1)

    messages = [record() for _ in range(2000)]
    shaped = []
    monkeypatch.setattr(json_lines, "_interleave", spy(json_lines._interleave, shaped))
    fast = cells(decode_messages(messages, ReadOptions()))
    assert len(shaped[0][0]) > 1000
    assert fast == cells_in_batches(messages, json_lines.MIN_SHAPED_RECORDS - 1)
    for message, found in zip(messages, fast, strict=True):
        try:
            expected = flattened(json.loads(message.decode().removeprefix("\ufeff")))
        except ValueError:
            assert isinstance(found, str)
        else:
            assert found.keys() == expected.keys()
            assert all(same_cell(found[name], expected[name]) for name in found)


@seeds
def test_sparse_nested_json_agrees_with_python(seed):
    rng = random.Random(seed)

    def value(depth):
        kind = rng.choice(["object", "list", "scalar", "scalar"]) if depth < 3 else "scalar"
        if kind == "list":
            return [value(depth + 1) for _ in range(rng.randrange(3))]
        return (
            record(depth + 1) if kind == "object" else rng.choice([None, 1, 2.5, "a", True, 2**70])
        )

    def record(depth):
        keys = rng.sample(range(3 if depth else 300), rng.randrange(4))
        return {f"k{key}": value(depth) for key in keys}

    records = [record(0) for _ in range(300)]
    found = cells(decode_messages([json.dumps(each).encode() for each in records], ReadOptions()))
    for row, expected in zip(found, map(flattened, records), strict=True):
        assert row.keys() == expected.keys()
        assert all(same_cell(row[name], expected[name]) for name in row)


def spy(function, calls):
    return lambda *arguments: calls.append(arguments) or function(*arguments)


def cells_in_batches(messages, size):
    starts = range(0, len(messages), size)
    batches = [decode_messages(messages[start : start + size], ReadOptions()) for start in starts]
    return [row for batch in batches for row in cells(batch)]


@seeds
def test_logfmt_agrees_with_a_shell_splitter(seed):
    rng = random.Random(seed)
    alphabet = [*'ab =é"\\']
    texts = [
        " ".join(
            f"{rng.choice('abc')}={json.dumps(noise(rng, 6, alphabet), ensure_ascii=False)}"
            for _ in range(rng.randint(1, 4))
        )
        for _ in range(200)
    ]
    expected = [dict(pair.split("=", 1) for pair in shlex.split(text)) for text in texts]
    decoded = decode_messages([text.encode() for text in texts], ReadOptions(format="logfmt"))
    assert cells(decoded) == [{k: v for k, v in pairs.items() if v} for pairs in expected]


@seeds
def test_lines_do_not_depend_on_how_bytes_arrive(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(line_reader, "MAX_RECORD_BYTES", 12)
    for _ in range(50):
        expected = [b"a"] + [b"x" * rng.randrange(20) for _ in range(10)]
        data = b"\xef\xbb\xbf" + b"".join(line + rng.choice([b"\n", b"\r\n"]) for line in expected)
        cuts = sorted(rng.sample(range(1, len(data)), rng.randrange(20)))
        chunks = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        found = line_reader.LineReader(iter(chunks)).peek(100, max_bytes=MAX_RECORD_BYTES)
        assert found == [line[:13] for line in expected]


@seeds
def test_messages_are_typed_alike_in_batches_of_any_size(seed):
    rng = random.Random(seed)
    pools = {name: rng.sample(SCALARS, 4) for name in [*"abcdefgh", "label", "id"]}
    objects = [
        {name: rng.choice(pool) for name, pool in pools.items() if rng.random() < 0.3}
        for _ in range(40)
    ]
    messages = [mutated(rng, json.dumps(o).encode(), rng.random() < 0.1) for o in objects]
    results = []
    for limit in (1, 7, 40):
        fields = Fields("label", id="id")
        rows = consume(messages, fields, limit=limit)
        results.append((rows, repr([row[1:] for row in rows]), fields.state()))
    assert results[0] == results[1] == results[2]


@seeds
def test_a_file_reads_alike_in_any_batches_and_across_restarts(monkeypatch, save, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text_file, "HEAD_LINES", 5)
    monkeypatch.setattr(text_file, "_MIN_HEAD_LINES", 5)
    pools = [rng.sample(CELLS, 3) for _ in range(5)]
    text = io.StringIO()
    csv.writer(text).writerows(
        [rng.choice([*pool, "", "", "a\nb"]) for pool in pools] for _ in range(40)
    )
    path = save(b"a,b,c,d,label\n" + mutated(rng, text.getvalue().encode(), 6))
    options = {"decimal": ".", "header_line": 1}
    rows, position, state = [], None, Fields("label").state()
    while True:
        source, fields = open_files([str(path)], ReadOptions(**options)), Fields.from_state(state)
        if position:
            source.seek(position)
        if (batch := source.read(rng.randint(1, 4))) is None:
            break
        rows += rows_of(fields.prepare(batch.records), batch.origin["line"].to_list())
        position, state = json.loads(json.dumps([source.position(), fields.state()]))
        source.close()
    assert rows == read(path, **options)


@seeds
def test_nearly_empty_columns_read_as_cells_just_as_they_do_as_columns(monkeypatch, save, seed):
    rng = random.Random(seed)
    pools = [rng.sample([*CELLS, "disk 7 is nearly full", "Red", "RED"], 3) for _ in range(90)]
    shares = [rng.choice([0, 0.02, 0.08, 0.08, 0.1, 0.1]) if at > 4 else 0.9 for at in range(90)]
    text = io.StringIO()
    csv.writer(text).writerows(
        [rng.choice(pool) * (rng.random() < p) for pool, p in zip(pools, shares, strict=True)]
        + ["one too many"] * (row % 50 == 7)
        for row in range(200)
    )
    path = save(",".join([*(f"c{at}" for at in range(88)), "id", "label\n"]) + text.getvalue())
    options = {"decimal": rng.choice(".,"), "dates": "day-first", "header_line": 1}
    results = []
    for few_columns in (10, 100):
        monkeypatch.setattr("streamtree.formats.decoded._FEW_COLUMNS", few_columns)
        fields = Fields("label", id="id", ignore=["c9"], nominal=["c10"])
        results.append((read(path, fields, limit=120, **options), fields.state()))
    assert results[0] == results[1]


SAMPLES = {
    "a.csv": 'x,when,note,label\n1.5,2024-01-02 03:04:05,"a, b",y\n2,2024-01-03 03:04:05,c,n\n',
    "a.jsonl": '{"x": [1, {"y": "2024-01-02"}], "label": "y"}\n{"x": 2.5, "label": 1}\n',
    "a.arff": ARFF,
    "a.log": ACCESS,
    "a.logfmt": 'at=2024-01-02T03:04:05Z msg="a \\" b" label=y\ntook=1.5ms ok label=n\n',
}


@seeds
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_gives_records_or_a_clear_error(save, seed, name):
    rng = random.Random(seed)
    for _ in range(5):
        content = mutated(rng, SAMPLES[name].encode(), rng.randint(1, 8))
        source = open_files([str(save(content, name))], ReadOptions())
        with contextlib.closing(source):
            try:
                rows = drain(source, Fields("label"))
            except StreamtreeError as error:
                assert str(error).isprintable()
            else:
                numbers = [row.line for row in rows]
                assert numbers == sorted(set(numbers))
                assert all(row.error is None or row.error.isprintable() for row in rows)
