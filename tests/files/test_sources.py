"""Several files, pipes, positions, and logs that grow and are rotated."""

import bz2
import gzip
import lzma
import os
import random
import shutil
import sys
from compression import zstd

import polars as pl
import pytest

from streamtree.errors import SettingsError, StreamtreeError
from streamtree.fields import Fields
from streamtree.files import followed_file
from streamtree.files import source as files
from streamtree.files.source import open_files
from streamtree.formats import ReadOptions
from tests.files.reading import drain, read, values


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(files, "_IDLE_SECONDS", 0)
    monkeypatch.setattr(followed_file, "QUIET_SECONDS", 0)


@pytest.fixture
def opened():
    sources = []

    def opened(*paths, follow=False, at=None):
        sources.append(open_files(list(map(str, paths)), ReadOptions(), follow=follow))
        if at is not None:
            sources[-1].seek(at)
        return sources[-1]

    yield opened
    for source in sources:
        source.close()


def table(numbers):
    return "n,label\n" + "".join(f"{number},a\n" for number in numbers)


def numbers(source, limit=100):
    rows = drain(source, Fields("label"), limit)
    assert not any(row.error for row in rows)
    return values(rows, "n")


def short_bzip2(data):
    return bz2.compress(data, compresslevel=1)  # for blocks of 100 kB


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_numbered_files_are_read_in_natural_order(save, tmp_path):
    parts = [save(table([number]), f"part-{number}.csv") for number in (1, 10, 2)]
    assert values(read(tmp_path / "part-*.csv"), "n") == [1, 2, 10]
    assert values(read([*parts, parts[0]]), "n") == [1, 2, 10]


@pytest.mark.parametrize("names", [["train.csv", "test.csv"], ["a.csv.2", "a.csv.1", "a.csv"]])
def test_a_deliberate_order_is_kept(save, names):
    paths = [save(table([place]), name) for place, name in enumerate(names)]
    assert values(read(paths), "n") == list(range(len(names)))


def test_each_file_has_its_own_header_and_format(save, caplog):
    paths = [
        save("n,m,label\n1.5,0,a\n", "1.csv"),
        save("", "2.csv"),
        save("label;n\na;2,5\n", "3.csv"),
    ]
    assert values(read([*paths, save('{"n": 3}', "4.jsonl")]), "n") == [1.5, 2.5, 3]
    assert "3.csv lacks the column 'm'" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [("no.csv", "no file is named"), ("*.csv", "no file matches"), ("", "folder")],
)
def test_a_wrong_path_is_explained(tmp_path, name, cause):
    with pytest.raises(SettingsError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress, lzma.compress, short_bzip2])
def test_a_cut_archive_gives_its_whole_lines_and_then_fails(save, opened, compress):
    expected = random.Random(0).sample(range(10**6), 60_000)
    packed = compress(table(expected).encode())
    source, found = opened(save(packed[: len(packed) // 2])), []
    with pytest.raises(StreamtreeError, match=r"data\.csv: the compressed data is cut short"):
        while True:
            found += source.read(5000).records.fields.rows()
    assert len(found) > 10_000
    assert found == [(str(number), "a") for number in expected[: len(found)]]


def test_standard_input_gives_records_as_they_come(monkeypatch, opened):
    reading, writing = os.pipe()
    with open(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        source = opened("-")
        assert (source.paths, source.field_names(), numbers(source)) == ([], None, [])
        os.write(writing, b"n,label\n1,a\n2,")
        assert numbers(source) == [1]
        os.write(writing, b"a")
        os.close(writing)
        assert numbers(source) == [2]
        assert source.read(1) is None


def test_every_position_resumes_with_the_next_record(save, opened, tmp_path):
    save(gzip.compress(table([0, 1]).encode()), "part1.csv.gz")
    pl.DataFrame({"n": [2, 3], "label": "a"}).write_parquet(tmp_path / "part2.parquet")
    save('\n{"n": 4}\n\n{"n": 5}', "part3.jsonl")
    source = opened(tmp_path / "part*")
    for done in range(8):
        assert numbers(opened(tmp_path / "part*", at=source.position())) == list(range(done, 6))
        source.read(1)


def test_a_file_that_only_grew_is_resumed(save, opened):
    path = save(table([1, 2]))
    source = opened(path)
    numbers(source)
    append(path, "3,a\n")
    assert numbers(opened(path, at=source.position())) == [3]


@pytest.mark.parametrize(
    "content", [table([1, 9, 3, 4]), table([1]), "", "other\n", table([1, 2, 3]) + "x"]
)
def test_a_replaced_file_is_noticed(save, opened, content):
    source = opened(save(table([1, 2, 3]).rstrip() if content.endswith("x") else table([1, 2, 3])))
    numbers(source)
    changed = content.replace("\nx", "x")
    with pytest.raises(StreamtreeError, match="replaced or changed since the checkpoint"):
        opened(save(changed), at=source.position())


def test_a_change_among_earlier_files_is_noticed(save, opened, tmp_path):
    save(table([1]), "1.csv"), save(table([3]), "3.csv")
    source = opened(tmp_path / "*.csv")
    numbers(source)
    save(table([2]), "2.csv"), save(table([7]), "1.csv")
    with pytest.raises(StreamtreeError, match="changed, added to or removed"):
        opened(tmp_path / "*.csv", at=source.position())


def test_a_replaced_parquet_file_is_noticed(opened, tmp_path):
    path = tmp_path / "a.parquet"
    pl.DataFrame({"n": [1, 2]}).write_parquet(path)
    source = opened(path)
    source.read(1)
    pl.DataFrame({"n": [1, 3]}).write_parquet(path)
    with pytest.raises(StreamtreeError, match="replaced or changed"):
        opened(path, at=source.position())


def test_following_waits_for_the_rest_of_a_record(save, opened):
    path = save("")
    source = opened(path, follow=True)
    for text, expected in [
        ("n,lab", []),
        ("el\n1", []),
        ("2,a\n3,", [12]),
        ('"a\n', []),
        ('b"\n', [3]),
    ]:
        append(path, text)
        assert numbers(source) == expected


def rename(path, backup):
    path.rename(backup)
    path.touch()


def copy_and_truncate(path, backup):
    shutil.copy(path, backup)
    os.truncate(path, 0)


def rename_and_compress(path, backup):
    backup.with_name(backup.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    path.touch()


ROTATIONS = [rename, copy_and_truncate, rename_and_compress]


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("seed", range(12))
def test_no_record_is_lost_or_repeated_across_rotations_and_restarts(
    save, opened, caplog, rotate, seed
):
    rng = random.Random(seed)
    path = save(table([0]), "app.csv")
    source = opened(path, follow=True)
    found, written, rotations = numbers(source), 1, 0
    for _ in range(25):
        action = rng.choice(["write", "write", "rotate", "read", "restart"])
        if action == "rotate":
            rotations += 1
            rotate(path, path.with_name(f"app.csv-{20240100 + rotations}"))
            append(path, "n,label\n")
        if action in ("write", "rotate"):
            append(path, f"{written},a\n")
            written += 1
        elif action == "read":
            found += map(float, source.read(2).records.fields.get_column("n", default=[]))
        else:
            source = opened(path, follow=True, at=source.position())
    assert found + numbers(source) == list(range(written))
    assert "is lost;" not in caplog.text


@pytest.mark.parametrize("rotate", ROTATIONS)
@pytest.mark.parametrize("restart", [False, True])
def test_a_rotation_before_the_first_record_loses_nothing(save, opened, rotate, restart):
    os.utime(save(table([-1]), "data.csv-1"), (0, 0))
    path = save(table([]))
    source = opened(path, follow=True)
    assert numbers(source) == []
    append(path, "1,a\n")
    rotate(path, path.with_name("data.csv-2"))
    append(path, table([2]))
    if restart:
        source = opened(path, follow=True, at=source.position())
    assert numbers(source) == [1, 2]


@pytest.mark.parametrize(("name", "restart"), [("elsewhere", False), ("data.csv.1", True)])
def test_a_renamed_log_is_read_until_its_successor_begins(save, opened, name, restart):
    path = save(table([1]))
    source, backup = opened(path, follow=True), path.with_name(name)
    path.rename(backup)
    assert numbers(source) == [1]
    path.touch()
    if restart:
        source = opened(path, follow=True, at=source.position())
    assert numbers(source) == []
    append(backup, "2,a\n")
    append(path, table([3]))
    assert numbers(source) == [2, 3]


@pytest.mark.parametrize(("suffix", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_a_compressed_backup_is_followed_by_the_plain_one(save, opened, suffix, compress):
    path = save(table([0]), "app.csv")
    source = opened(path, follow=True)
    assert numbers(source) == [0]
    path.unlink()
    save(compress(table([0, 1]).encode()), f"app.csv.2.{suffix}")
    save(table([2]), "app.csv.1")
    save(table([3]), "app.csv")
    assert numbers(opened(path, follow=True, at=source.position())) == [1, 2, 3]


def test_older_backups_are_not_read(save, opened):
    os.utime(save(table([-1]), "data.csv.2"), (0, 0))
    path = save(table([1]))
    source = opened(path, follow=True)
    numbers(source)
    rename(path, path.with_name("data.csv.1"))
    append(path, table([2]))
    assert numbers(source) == [2]


def test_a_truncation_with_no_copy_is_reported(save, opened, caplog):
    path = save(table([1]))
    source = opened(path, follow=True)
    numbers(source)
    before = source.position()
    path.write_text(table([2, 3]))
    assert numbers(source) == [2, 3]
    assert "was truncated" in caplog.text
    assert numbers(opened(path, follow=True, at=before)) == [2, 3]
    assert caplog.text.count("anything written after line 2 is lost") == 2


def test_a_copy_that_lacks_the_last_lines_is_not_read_again(save, opened):
    path = save(table([1, 2]))
    source = opened(path, follow=True)
    assert numbers(source) == [1, 2]
    save(table([1]), "data.csv.1")
    path.write_text(table([3]))
    assert numbers(source) == [3]


def test_a_backup_is_not_followed_in_place_of_the_live_log(save, opened, tmp_path):
    save("", "app.log"), save("", "app.log.1")
    with pytest.raises(SettingsError, match="name the live file last"):
        opened(tmp_path / "app.log*", follow=True)
