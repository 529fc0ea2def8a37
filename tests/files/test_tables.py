"""CSV and TSV, clean and as people save them."""

import gzip
from compression import zstd

import pytest

from streamtree.base.limits import MAX_RECORD_BYTES
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.fields import Fields
from tests.files.reading import Row, read, records, rejected, values

HEADER, *BODY = LINES = [
    "size,count,city,label",
    "1.5,12,Zürich,yes",
    "-2.25,3,New York,no",
    ",40,Oslo,yes",
    "1234.5,7,,no",
]
CLEAN = "\n".join(LINES) + "\n"
EXPECTED = [
    Row({"size": 1.5, "count": 12, "city": "Zürich"}, "yes", None, None),
    Row({"size": -2.25, "count": 3, "city": "New York"}, "no", None, None),
    Row({"count": 40, "city": "Oslo"}, "yes", None, None),
    Row({"size": 1234.5, "count": 7}, "no", None, None),
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in LINES)
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR CR LF": QUOTED.replace("\n", "\r\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": QUOTED,
    "quotes and spaces": QUOTED.replace(",", ", "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Sales, by city\n\n" + CLEAN,
    "title above decimal commas": "Sales, by city\n" + EUROPEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Report:,Sales\nYear:,2024\n\n" + CLEAN,
    "group names": "Measures,,Place,\n" + CLEAN,
    "comments": "# made by, among others, a, b, script\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "delimiter after each record": HEADER + "\n" + "".join(line + ",\n" for line in BODY),
    "two files joined": "\n".join([HEADER, *BODY[:2], "\ufeff" + HEADER, *BODY[2:]]),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    **{
        f"missing as {word}": CLEAN.replace("\n,40", f"\n{word},40").replace(",,", f",{word},")
        for word in ("?", "NA", "N/A", "n/a", "null", "NULL", "NaN", "#N/A", "\\N")
    },
    **{
        f"missing number as {word}": CLEAN.replace("\n,40", f"\n{word},40")
        for word in ("None", "-", "missing")
    },
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip members": b"".join(gzip.compress(f"{line}\n".encode()) for line in LINES) + b"\0" * 9,
    "zstd frames": b"".join(zstd.compress(f"{line}\n".encode()) for line in LINES),
}


@pytest.mark.parametrize("way", AS_SAVED)
def test_a_file_as_saved_gives_the_clean_result(save, way):
    assert records(read(save(AS_SAVED[way]))) == EXPECTED


@pytest.mark.parametrize("name", ["DATA.CSV", "data.txt", "data", "[a] *.csv"])
def test_the_name_does_not_matter(save, name):
    assert records(read(save(CLEAN, name))) == EXPECTED


def test_short_and_long_rows_are_rejected_with_their_lines(save):
    rows = read(save("a,b,label\n1,2,x\n\n3,y\n4,5,6,z\n7,8,x\n"))
    assert rejected(rows) == {4: "the row has 2 fields, not 3", 5: "the row has 4 fields, not 3"}
    assert values(rows, "a") == [1, 7]


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_a_quoted_cell_may_span_lines(save, limit):
    text = 'note,label\n"one,\n\n""two""\nthree",x\nplain,y\n"a\nb",z\n'
    rows = read(save(text), limit=limit)
    assert values(rows, "note") == ['one,\n\n"two"\nthree', "plain", "a\nb"]
    assert [row.line for row in rows] == [2, 6, 7]


@pytest.mark.parametrize("later", ["e", 'e"', '"e"', '"e'])
@pytest.mark.parametrize("limit", [1, 100])
def test_a_stray_quote_swallows_no_rows(save, later, limit):
    text = f'n,word,label\n1,"b,x\n2,c,x\n3,5" disk,x\n4,"b,x\n5,d,x\n6,{later},x\n7,f,x\n'
    rows = read(save(text), limit=limit)
    assert [row.line for row in rows] == list(range(2, 9))
    assert rejected(rows)[2] == "a quote in field 2 is never closed"
    assert {2, 3, 5, 7} <= set(values(rows, "n"))


def test_a_row_that_looks_compressed_is_text(save):
    assert values(read(save("f,label\nx^2,a\n")), "f") == ["x^2"]


def test_any_name_is_only_a_name(save):
    rows = read(save("^a$,*,,label\n1,b,2024-01-02,x\n"))
    assert set(rows[0].features) == {"^a$", "*", "3.time", "3.hour", "3.weekday"}


def test_repeated_column_names_are_refused_until_renamed(save):
    path = save("a,label,label\n1,x,y\n")
    with pytest.raises(SettingsError, match=r"two columns are named 'label'.*--columns"):
        read(path)
    assert records(read(path, columns="a,b,label")) == [Row({"a": 1, "b": "x"}, "y", None, None)]


def test_columns_are_named_by_position_or_by_option(save):
    path = save("\n".join(BODY))
    assert [row.label for row in read(path, Fields("4"))] == ["yes", "no", "yes", "no"]
    assert records(read(path, columns=HEADER)) == EXPECTED
    assert records(read(save(CLEAN), columns=HEADER)) == EXPECTED
    with pytest.raises(SettingsError, match="2 names, but the table has 4"):
        read(path, columns="a,b")


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("red,big,yes\nred,small,no\nblue,big,yes\n", "3"),
        ("colour,size,label\nred,small,yes\nblue,big,yes\nred,big,yes\n", "label"),
        ("0,1,2,label\n5,6,7,yes\n5,3,7,no\n1,1,1,no\n", "label"),
        ("id,2019,2021,label\n1,6,7,yes\n2,3,7,no\n3,1,1,no\n", "label"),
        (",label\n0,yes\n1,no\n2,no\n", "label"),
        ("a,b,label\n1,x,yes\n2,y,no,3,z,no\n4,x,no\n", "label"),
        ("1,0,yes\n4,2,no\n7,1,no\n", "3"),
        ("a,b,label\nx,y,yes\n1,2,no\nz,w,no\n", "label"),
        ("a,b,label\n1,x|y,yes\n2,x|z,no\n3,y|z\n", "label"),
    ],
)
def test_the_first_record_is_told_from_a_header(save, text, target):
    rows = read(save(text), Fields(target))
    assert (len(rows), rows[0].label) == (3, "yes")


def test_the_header_line_can_be_given(save):
    assert records(read(save("a,b,c,d\n" + CLEAN), header_line=2)) == EXPECTED
    assert len(read(save(CLEAN), Fields("4"), no_header=True)) == 5


def test_a_totals_row_is_not_learned(save):
    rows = read(save("city,note,label\nOslo,a,1\nRome,b,1\nTotal,,2\n"))
    assert rejected(rows) == {4: "the row holds totals, not a record"}
    assert not rejected(read(save("city,note,label\nTotal,,1\nRome,b,1\nTotal,,2\n")))


@pytest.mark.parametrize(
    "text", ['a,label\n"1,234",x\n', "a;label\n1.234;x\n", "a;label\n1,234;x\n"]
)
def test_an_ambiguous_number_is_not_guessed(save, text):
    with pytest.raises(SettingsError, match="two ways; name the decimal mark with --decimal"):
        read(save(text))
    assert {values(read(save(text), decimal=mark), "a")[0] for mark in ".,"} == {1234, 1.234}


@pytest.mark.parametrize("rows", ["1,234;x\n1,234,567;x\n", "1.234;x\n1.234.567;x\n"])
def test_a_number_in_millions_shows_the_mark(save, rows):
    assert values(read(save("a;label\n" + rows)), "a") == [1_234, 1_234_567]


@pytest.mark.parametrize("times", [1, 300])
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_a_column_may_have_its_own_mark(save, marks, times):
    rows = "1,5;52.52;x\n2,5;48.137;x\n1.234;1,234;x\n".translate(str.maketrans(",.", marks))
    found = read(save("price;north;label\n" + rows * times))
    assert values(found, "price") == [1.5, 2.5, 1234] * times
    assert values(found, "north") == [52.52, 48.137, 1234] * times


def test_a_header_that_columns_may_have_left_in_is_pointed_out(save, caplog):
    caplog.set_level("INFO", "streamtree")
    read(save("red,yes\nblue,yes\nred,no\n"), columns="a,label")
    assert not caplog.messages
    path = save("colour,class\nred,yes\nblue,no\n")
    assert values(read(path, columns="a,label", header_line=1), "a") == ["red", "blue"]
    read(path, columns="a,label")
    assert "if it is a header, give --header-line" in caplog.text


def test_another_encoding_gets_a_message_naming_the_option(save):
    path = save(CLEAN.encode("cp1252"))
    assert "--encoding" in rejected(read(path))[2]
    assert records(read(path, encoding="cp1252")) == EXPECTED
    for content in (CLEAN.encode("utf-16"), "größe,label\n1,x\n".encode("cp1252")):
        with pytest.raises(SettingsError, match="--encoding"):
            read(save(content))
    assert records(read(save(CLEAN.encode("utf-16")), encoding="utf-16")) == EXPECTED


def test_an_overlong_line_is_rejected_and_the_next_is_read(save):
    line = b"1," + b"x" * (MAX_RECORD_BYTES + 2**20) + b"\n"
    rows = read(save(b"a,label\n1,x\n" + line + b"2,y\n"))
    assert rejected(rows) == {3: "the record is longer than the limit of 16 MiB"}
    assert values(rows, "a") == [1, 2]


def test_a_wide_table_is_read_and_a_wider_one_refused(save):
    def table(columns):
        header = ",".join(f"f{index}" for index in range(columns))
        return save(f"{header},label\n" + ("1," * columns + "x\n") * 2 + "1,x\n")

    rows = read(table(1200))
    assert [len(row.features or ()) for row in rows] == [1200, 1200, 0]
    with pytest.raises(StreamtreeError, match="the limit is 10,000 features"):
        read(table(10_010))


@pytest.mark.parametrize("text", ["", "\n\n", "a,label\n"])
def test_a_file_without_records_has_none(save, text):
    assert read(save(text)) == []
