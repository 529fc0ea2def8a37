"""Data sets as other programs write them: ARFF, libsvm, and tables with quotes of their own."""

import csv
import io

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from tests.files.decoding import decode, decode_with_restarts
from tests.files.reading import read, values


def test_moa_ends_each_row_with_a_comma(save):
    header = "@relation r\n@attribute a numeric\n@attribute c {no,yes}\n@data\n\n"
    assert decode(save(header + '0.1,no,\n0.9,"yes", % why\n1,no\n1,no,2,\n', "a.arff")) == [
        {"a": "0.1", "c": "no"},
        {"a": "0.9", "c": "yes"},
        {"a": "1", "c": "no"},
        "the row has 4 fields, not 2",
    ]


@pytest.mark.parametrize(
    ("pattern", "cell", "seconds"),
    [
        ("dd/MM/yyyy", "02/01/1970", 86_400),
        ("MM/dd/yy hh:mm a", "01/02/70 01:00 PM", 133_200),
        ("yyyyMMddHH", "1970010201", 90_000),
        ("yyyy-MM", "1970-02", 31 * 86_400),
        ("yyyy", "1971", 365 * 86_400),
        ("EEE, d MMM yyyy 'at' HH:mm:ss.SSS Z", "Fri, 2 Jan 1970 at 01:00:00.500 +0100", 86_400.5),
        ("yyyy-MM-dd hh:mm", "1970-01-01 01:00", 3600),
    ],
)
def test_an_arff_date_is_read_as_declared(save, pattern, cell, seconds):
    text = f'@relation r\n@attribute at date "{pattern}"\n@attribute label {{a}}\n@data\n'
    rows = read(save(f'{text}"{cell}",a\n?,a\n', "a.arff"))
    assert values(rows, "at.time") == [seconds, None]


@pytest.mark.parametrize("name", ["data.svm", "a9a"])
def test_libsvm_is_read_as_scikit_learn_meant_it(tmp_path, name):
    rng = np.random.default_rng(0)
    is_kept = rng.random((200, 300)) < np.where(np.arange(300) < 3, 0.9, 0.01)
    x, y = rng.integers(1, 99, is_kept.shape) / 4 * is_kept, rng.choice([-1, 1], 200)
    dump_svmlight_file(x, y, str(tmp_path / name), comment="made up")
    expected = [
        {"label": label} | {str(index): row[index] for index in row.nonzero()[0]}
        for row, label in zip(x, y, strict=True)
    ]
    assert decode(tmp_path / name) == decode(tmp_path / name, 7) == expected


def test_a_bad_libsvm_line_costs_only_itself(save):
    text = "+1 qid:2 3:1e-2 # 4:1\n1,2 3:1\n1 3:x\n1 3:1 3:2\n0.5\n7:1\n"
    assert decode(save(text), format="libsvm") == [
        {"label": 1, "qid": 2, "3": 0.01},
        "the record has several labels",
        "the line is not a label followed by index:value pairs",
        "the record has an index twice",
        {"label": 0.5},
        {"7": 1},
    ]


def test_a_tsv_may_have_no_quoting(save):
    titles = ['"Blue" is back', '"Never closed', 'a 5"', 'say "hi" now', "plain"]
    text = "n\ttitle\n" + "".join(f"{n}\t{title}\n" for n, title in enumerate(titles))
    path = save(text, "a.tsv")
    assert [row["title"] for row in decode(path)] == titles
    assert decode_with_restarts(path) == decode(path)


@pytest.mark.parametrize("limit", [1, 100])
def test_quotes_may_be_escaped_with_backslashes(save, limit):
    titles = ['a 5" nail, bent', '"both"', 'two\nlines, one "', "plain", '5"']
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, doublequote=False, escapechar="\\")
    writer.writerows([["title", "n"], *([title, n] for n, title in enumerate(titles))])
    assert [row["title"] for row in decode(save(text.getvalue()), limit)] == titles


def test_a_quoted_cell_may_end_in_a_backslash(save):
    rows = decode(save('folder,note\n"C:\\","a, b"\n"D:\\",c\n'))
    assert rows == [{"folder": "C:\\", "note": "a, b"}, {"folder": "D:\\", "note": "c"}]


@pytest.mark.parametrize("before", [1, 49, 120])
def test_a_header_padded_for_one_long_row_is_the_header(save, before):
    text = "label,text,,,\n" + "ham,hi,,,\n" * before + "ham,one, two, three, four\nspam,win,,,\n"
    rows = decode(save(text))
    assert (len(rows), rows[-1]) == (before + 2, {"label": "spam", "text": "win"})


@pytest.mark.parametrize(
    ("row", "is_record"),
    [
        ("$,kg,", False),
        ("$,-,", False),
        ("-,-,a", True),
        ("(EUR),m/s,-", False),
        ("pending,,b", True),
        ("$,kg,a", True),
    ],
)
def test_a_row_of_units_is_no_record(save, row, is_record):
    assert len(decode(save(f"price,size,label\n{row}\n1,2,a\n3,4,a\n"))) == 2 + is_record


@pytest.mark.parametrize(("first", "count"), [("spam\ttext", 2), ("ham\tSee you at the pub", 3)])
def test_a_labelled_sentence_is_no_header(save, first, count):
    assert len(decode(save(f"{first}\nham\tOk then\nspam\tWin now\n", "sms.tsv"))) == count
