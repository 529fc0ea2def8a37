"""Compression, archives, workbooks, JSON documents and partitioned folders."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import os
import random
import struct
import sys
import tarfile
import zipfile
from compression import zstd

import pandas as pd
import pytest
import xlsxwriter

from streamtree.errors import SettingsError, StreamtreeError
from streamtree.files.json_documents import one_record_a_line
from tests.files.decoding import decode, decode_with_restarts, opened, rest_of
from tests.files.reading import read, records, values
from tests.kafka.broker import wait_until

TABLE = b"n,label\n1,a\n2,b\n"
ROWS = [{"n": "1", "label": "a"}, {"n": "2", "label": "b"}]


def pzstd(data):
    frame = zstd.compress(data)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


COMPRESSORS = [gzip.compress, zstd.compress, pzstd, lzma.compress, bz2.compress]


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def workbook(sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_parts_are_one_file(save, compress):
    path = save(compress(TABLE[:10]) + compress(TABLE[10:]), "data")
    assert decode(path) == decode_with_restarts(path) == ROWS


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("place", [0, 4])
def test_a_damaged_later_part_is_not_taken_for_the_end(save, compress, place):
    later = bytearray(compress(random.Random(0).randbytes(2**19)))
    later[place : place + 10] = b"\xff" * 10
    with pytest.raises(StreamtreeError, match="the compressed data is"):
        decode(save(compress(TABLE) + later))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_pipe_gives_records_as_they_come(monkeypatch, compress):
    reading, writing = os.pipe()
    with open(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        with opened("-") as source:
            later = compress(b"3,c\n")
            os.write(writing, compress(TABLE) + later[:1])
            assert wait_until(lambda: rest_of(source), "the first part") == ROWS
            os.write(writing, later[1:] + later[:-1])
            assert wait_until(lambda: rest_of(source, 1), "the next")[0] == {"n": "3", "label": "c"}
            os.close(writing)
            with pytest.raises(StreamtreeError, match="cut short"):
                wait_until(lambda: source.read(1) is None, "the end")


def test_a_zip_of_one_table_is_that_table(save):
    beside = {"README.md": "hi", "__MACOSX/._a.tsv": "\0", "set/": ""}
    path = save(zipped({"set/a.tsv": TABLE.replace(b",", b"\t"), **beside}), "set.zip")
    assert decode(path) == decode_with_restarts(path) == ROWS


def test_a_zip_of_several_tables_asks_which(save):
    path = save(zipped({"train.csv": TABLE, "set/test.csv": "n,label\n3,c"}), "set.zip")
    with pytest.raises(SettingsError, match=r"'train\.csv', 'set/test\.csv'; choose one with --t"):
        decode(path)
    assert decode(path, table="test.csv") == [{"n": "3", "label": "c"}]


def test_a_workbook_reads_as_its_table_does(save):
    noon = datetime.datetime(2024, 3, 1, 12, 30)
    rows = [["at", "price", "zip", "new", "note", "label"]]
    rows += [[noon, 1.234, "02134", True, 'a, "b"\nc', 1], [noon, 1e3, "90210", False, None, 2]]
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    path = save(workbook({"empty": [], "sales": [["Sales"], [], *rows]}), "sales.xlsx")
    assert records(read(path)) == records(read(save(text.getvalue())))
    assert decode(path) == decode_with_restarts(path)


def test_numbers_typed_as_text_may_have_decimal_commas(save):
    path = save(workbook({"a": [["n", "label"], ["1.234,5", "a"], [1.234, "b"]]}), "book.xlsx")
    assert values(read(path), "n") == [1234.5, 1.234]


def test_the_largest_sheet_is_read_unless_another_is_named(save, caplog):
    path = save(
        workbook({"b": [["n", "m"], [3, 4]], "a": [["n", "m"], [1, 2], [1, 2]]}), "book.xlsx"
    )
    assert decode(path) == [{"n": "1", "m": "2"}] * 2
    assert "choose another with --table" in caplog.text
    assert decode(path, table="b") == [{"n": "3", "m": "4"}]
    with pytest.raises(SettingsError, match="--table 'c' is not one"):
        decode(path, table="c")


def tarred(data):
    content, member = io.BytesIO(), tarfile.TarInfo("a.csv")
    member.size = len(data)
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"a.csv": TABLE})[:-9], "cut short or damaged"),
        (zipped({"xl/workbook.xml": "<"}), "the workbook cannot be read"),
        (gzip.compress(zipped({"a.csv": TABLE})), "read from a plain file"),
        (tarred(TABLE), "tar archive"),
        (b"Obj\x01\x04\x14avro.codec", "Avro file"),
        (b'[{"a": 1}, {"a": 2', "record 2 of the JSON document"),
        (b'[{"a": 1},\n', "cut short after record 1"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_called_by_its_name(save, content, cause):
    with pytest.raises(StreamtreeError, match=cause):
        decode(save(content, "data"))


def test_a_compressed_file_is_not_waited_for(save):
    with opened(save(gzip.compress(TABLE)), follow=True) as source:
        assert (rest_of(source), source.read(1)) == (ROWS, None)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_reads_as_its_lines_do(save, indent):
    data = [{"a": [1, {"b": "é],\n{"}], "label": n} for n in range(3)]
    path = save("\ufeff" + json.dumps(data, indent=indent, ensure_ascii=False), "data.json")
    expected = decode(save("\n".join(map(json.dumps, data)), "data.jsonl"))
    assert decode(path) == decode_with_restarts(path) == expected
    assert decode(save("\n".join(json.dumps(row, indent=2) for row in data), "jq")) == expected


@pytest.mark.parametrize("seed", range(8))
def test_a_json_array_does_not_depend_on_how_bytes_arrive(seed):
    rng = random.Random(seed)
    data = [{"k": rng.choice(['"}]', "é\\", 12.5, None, [[]]])} for _ in range(20)] + [1234]
    text = json.dumps(data, indent=rng.choice([None, 1]), ensure_ascii=False).encode()
    cuts = sorted(rng.sample(range(1, len(text)), 60))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    lines = b"".join(one_record_a_line(iter(chunks))).splitlines()
    assert list(map(json.loads, lines)) == data


def test_the_folders_of_a_partitioned_data_set_are_fields(tmp_path):
    data = [{"year": 2023, "city": "a/b c", "label": "x"}, {"year": 2024, "label": "y"}]
    pd.DataFrame(data).to_parquet(tmp_path, partition_cols=["year", "city"])
    (tmp_path / "_SUCCESS").touch()
    assert decode(tmp_path) == decode_with_restarts(tmp_path / "**/*.parquet") == data
