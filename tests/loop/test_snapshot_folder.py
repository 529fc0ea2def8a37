"""The snapshot folder and its schedule."""

import itertools
from pathlib import Path

import pytest

from streamtree.errors import StreamtreeError
from streamtree.files.snapshots import SnapshotFolder, list_snapshots
from tests.loop.support import run, stream, write_csv


def opened(keep, *, resumes=False, overwrite=False):
    folder = SnapshotFolder("s", keep)
    folder.claim("job", resumes=resumes, overwrite=overwrite)
    folder.open()
    return folder


def counts():
    return [int(path.stem.removeprefix("snapshot-")) for path in list_snapshots("s")]


@pytest.mark.slow
def test_a_bounded_number_stays_spread_over_the_run():
    for start in (1, 151):
        folder = opened(12, resumes=True)
        for records in range(start, start + 150):
            folder.write(records, b"%d" % records)
    kept = counts()
    assert (len(kept), kept[0], kept[-2:]) == (12, 1, [299, 300])
    assert max(later - earlier for earlier, later in itertools.pairwise(kept)) <= 2 * 300 / 10


def test_files_that_it_did_not_write_are_never_deleted_or_replaced():
    folder = opened(2)
    folder.write(2, b"ours")
    others = ["notes.txt", ".snapshot.1.partial", *(f"snapshot-{n:012d}.json" for n in (1, 2, 50))]
    for name in others:
        Path("s", name).write_text("theirs")
    for records in range(3, 10):
        folder.write(records, b"ours")
    with pytest.raises(StreamtreeError, match="did not write"):
        folder.write(50, b"ours")
    opened(2, overwrite=True)
    assert counts() == [1, 2, 50]
    assert all(Path("s", name).read_text() == "theirs" for name in others)


def test_a_new_run_does_not_mix_with_an_old_one():
    flags = ("--target", "label", "--ignore", "id", "--snapshots", "s")
    run(write_csv("in.csv", stream(4500)), *flags)
    assert counts() == [1000, 2000, 4000, 4500]
    assert run(write_csv("in.csv", stream(30)), *flags).status == 2
    assert run("in.csv", *flags, "--overwrite").status == 0
    assert counts() == [30]


def test_snapshots_by_time(monkeypatch):
    monkeypatch.setattr("streamtree.loop.step.BATCH_RECORDS", 10)
    source = write_csv("in.csv", stream(30))
    for every, expected in (("0.000001ms", [10, 20, 30]), ("1h", [30])):
        run(
            source,
            "--target",
            "label",
            "--snapshots",
            "s",
            "--snapshot-every",
            every,
            "--overwrite",
        )
        assert counts() == expected
