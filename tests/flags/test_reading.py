"""With its flag, an odd input scores as the plain one does. Without it, it does not."""

import io
import json
import re
import zipfile

import pytest

from tests.flags.commands import RECORDS, lines, without_ids
from tests.loop.support import stream

flags = pytest.mark.flags
FILES, LEARNERS = "run predict compare", "run compare cluster"
ALL = f"{FILES} cluster"
PLAIN = without_ids(RECORDS)
NAMES = "x,y,colour,label"


def table(records=PLAIN, mark=","):
    return "".join(mark.join(map(str, record.values())) + "\n" for record in records).encode()


def check(command, odd, *flags, plain=PLAIN, shared=(), otherwise=()):
    command.teach(plain)
    expected = command.scores(plain)
    assert expected["accuracy"] > 0.55
    assert command.scores(odd, *shared, *flags) == expected
    assert command.scores(odd, *shared, *otherwise) != expected


def changed(name, change, records=PLAIN):
    return [record | {name: change(record)} for record in records]


@flags(ALL, "--format")
def test_format(command):
    pairs = (" ".join(f"{name}={value}" for name, value in row.items()) for row in PLAIN)
    odd = "".join(f"{line}\n" for line in pairs).encode()
    check(command, odd, "--format", "logfmt", otherwise=("--format", "jsonl"))


@flags(ALL, "--encoding")
def test_encoding(command):
    plain = changed("label", lambda record: {"yes": "да", "no": "нет"}[record["label"]])
    odd = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in plain).encode(
        "koi8-r"
    )
    command.teach(plain)
    assert command.scores(odd, "--encoding", "koi8-r") == command.scores(plain)
    if command.name != "compare":
        labels = {line["label"] for line in command.predictions(odd, "--encoding", "koi8-r")}
        assert labels == {"да", "нет"}
    assert command.scores(odd, "--encoding", "ascii") is None


@flags(ALL, "--delimiter", "--columns")
def test_delimiter_and_columns(command):
    check(command, table(mark="~"), "--delimiter", "~", shared=("--columns", NAMES))


@flags(ALL, "--decimal")
def test_decimal(command):
    plain = changed("x", lambda record: round(1 + record["x"], 3) if record["x"] > 0.5 else 2)
    odd = table(changed("x", lambda r: "2" if r["x"] == 2 else f"{r['x']:.3f}", plain), ";")
    shared = ("--columns", NAMES, "--delimiter", ";")
    odd = odd.replace(b".", b",")
    check(command, odd, "--decimal", ",", plain=plain, shared=shared, otherwise=("--decimal", "."))


@flags(FILES, "--header-line")
def test_header_line(command):
    odd = f"a,b,c,d\n{NAMES}\n".encode() + table()
    check(command, odd, "--header-line", "2", otherwise=("--header-line", "1"))


@flags(FILES, "--no-header", "--header")
def test_no_header(command):
    # Its first line reads like a header, and is a record.
    content, named = f"{NAMES}\n".encode() + table(), ("--columns", NAMES)
    assert command.go(content, *named, "--no-header").summary["records"] == len(PLAIN) + 1
    undone = command.undone("--no-header", "--header")
    assert command.go(content, *named, *undone).summary["records"] == len(PLAIN)


@flags(FILES, "--table")
def test_table(command):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("first.jsonl", lines(stream(200, seed=1)))
        archive.writestr("second.jsonl", lines(PLAIN))
    check(command, content.getvalue(), "--table", "second.jsonl")


@flags("cluster", "--header-line", "--table", "--no-header", "--header")
def test_messages_have_no_header_and_no_tables(command):
    refused = command.go(table(), "--columns", NAMES, "--table", "first")
    assert refused.status == 2 and "--table" in refused.log
    for words in (["--no-header"], ["--header-line", 2]):
        assert "--columns" in command.go(PLAIN, *words).log
    assert command.scores(PLAIN, *command.undone("--no-header", "--header"))


@flags(ALL, "--pattern")
def test_pattern(command):
    odd = "".join("{label} at {x}/{y} in {colour}\n".format_map(row) for row in PLAIN).encode()
    check(command, odd, "--pattern", r"(?P<label>\w+) at (?P<x>\S+)/(?P<y>\S+) in (?P<colour>\w)")


@flags(ALL, "--missing")
def test_missing(command):
    plain, odd = (changed("x", lambda r, v=v: v if r["y"] < 0.3 else r["x"]) for v in (None, "-99"))
    check(command, odd, "--missing=-99", "--missing", "unknown", plain=plain)


@flags(LEARNERS, "--numeric")
def test_numeric(command):
    plain = changed("x", lambda record: int(record["x"] * 40))
    odd = changed("x", lambda record: f"{record['x']:05d}", plain)
    check(command, odd, "--numeric", "x", plain=plain)


@flags(LEARNERS, "--nominal")
def test_nominal(command):
    codes = changed("x", lambda record: int(record["x"] * 8))
    assert re.search(r"nominal: .*\bx\b", command.go(codes, "--nominal", "x").log)
    assert command.scores(codes, "--nominal", "x") != command.scores(codes)


@flags(ALL, "--dates")
def test_dates(command):
    def dated(form):
        days = ((1 + int(record["x"] * 11.9), 1 + int(record["y"] * 11.9)) for record in PLAIN)
        labelled = ((month, day, "yes" if month > 6 else "no") for month, day in days)
        return [{"on": form.format(m=m, d=d), "label": label} for m, d, label in labelled]

    plain, odd = dated("2024-{m:02}-{d:02}"), dated("{d:02}/{m:02}/2024")
    check(command, odd, "--dates", "day-first", plain=plain, otherwise=("--dates", "month-first"))


@flags(LEARNERS, "--text")
def test_text(command):
    said = [{"note": f"{r['label']} n{n % 60}", "label": r["label"]} for n, r in enumerate(PLAIN)]
    as_words, whole = (command.scores(said, flag, "note") for flag in ("--text", "--nominal"))
    assert as_words["accuracy"] > 0.9 > whole["accuracy"]


@flags(LEARNERS, "--ignore", "--features")
def test_ignore_and_features(command):
    leaking = changed("leak", lambda record: record["label"])
    check(command, leaking, "--ignore", "leak")
    assert command.scores(leaking, "--features", "x,y,colour") == command.scores(PLAIN)


@flags(ALL, "--unwrap")
def test_unwrap(command):
    check(command, [{"payload": {"row": row}} for row in PLAIN], "--unwrap", "payload.row")


@flags(ALL, "--target")
def test_target(command):
    odd = lines(PLAIN).replace(b'"label"', b'"outcome"')
    check(command, odd, "--target", "outcome")
