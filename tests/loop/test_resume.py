"""A file job that is stopped and started again writes the bytes of an unbroken run."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

from streamtree.loop import checkpoints
from tests.loop import support
from tests.loop.support import run, run_process, stream

pytestmark = pytest.mark.slow
JOB = ("in.jsonl", "--target", "label", "--id", "id", "--predictions", "p", "--rejects", "r")
SAVED = (*JOB, "--checkpoint", "state", "--checkpoint-every", 130)
SMALL_BATCHES = ("--snapshots", "s", "--snapshot-every", 50)


def totals(result):
    return [result.summary[name] for name in ("records", "learned", "rejected", "accuracy")]


def unbroken(*more):
    """Run without a checkpoint, and return a check that a later run did the same."""
    expected = totals(run(*JOB, *more)), Path("p").read_bytes(), Path("r").read_bytes()
    Path("p").unlink()
    Path("r").unlink()

    def check(result):
        assert (totals(result), Path("p").read_bytes(), Path("r").read_bytes()) == expected

    return check


@pytest.fixture
def check():
    records = [[] if number % 97 == 96 else record for number, record in enumerate(stream(2000))]
    support.write_jsonl("in.jsonl", records)
    return unbroken()


def test_sigkill_at_each_step(check):
    for when, place in support.FILE_STEPS:
        result = run_process(*SAVED, *SMALL_BATCHES, fault=("kill", when, place, 3))
        assert result.status == -signal.SIGKILL, result.log
    result = run(*SAVED, *SMALL_BATCHES)
    assert "resumed" in result.log
    check(result)
    check(run(*SAVED, *SMALL_BATCHES))
    assert len(list(Path("state").glob("*checkpoint*"))) == 2


def test_sigkill_before_any_periodic_checkpoint(check):
    saved = (*JOB, "--checkpoint", "state", *SMALL_BATCHES)
    run_process(*saved, fault=("kill", *support.FILE_STEPS[2], 3))
    assert Path("p").stat().st_size
    check(run(*saved))


def test_sigkill_with_a_file_of_labels():
    records = stream(1500)
    support.write_jsonl("in.jsonl", map(support.unlabelled, records))
    late = records[300:900] + records[:300] + records[900::3]
    support.write_csv("labels.csv", list(map(support.label_of, late)))
    labels = ("--labels", "labels.csv", "--max-waiting", 400)
    check = unbroken(*labels)
    for call in (7, 9):
        result = run_process(*SAVED, *labels, fault=("kill", *support.FILE_STEPS[2], call))
        assert result.status == -signal.SIGKILL, result.log
    check(run(*SAVED, *labels))


@pytest.mark.parametrize("action", ["terminate", "interrupt"])
def test_a_signal_finishes_the_batch_and_checkpoints(check, action):
    result = run_process(*SAVED, *SMALL_BATCHES, fault=(action, *support.FILE_STEPS[0], 2))
    assert result.summary["records"] == 100
    resumed = run(*SAVED, *SMALL_BATCHES)
    assert "resumed from the checkpoint at record 100" in resumed.log
    check(resumed)


@pytest.mark.parametrize(
    "place",
    [
        "streamtree.loop.outputs:Outputs.write",
        "streamtree.files.snapshots:SnapshotFolder.write",
        "streamtree.loop.checkpoints:Checkpoints.save",
    ],
)
def test_a_full_disk_is_reported_and_loses_nothing(check, place):
    result = run_process(*SAVED, *SMALL_BATCHES, fault=("fill-disk", "before", place, 4))
    assert result.status == 1 and "cannot write" in result.log and "Traceback" not in result.log
    check(run(*SAVED, *SMALL_BATCHES))


@pytest.mark.parametrize("share", [0, 0.002, 0.02, 0.5, 0.999])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(check, damage, share):
    run(*SAVED)
    newest = max(Path("state").glob("*.bin"))
    content = bytearray(newest.read_bytes())
    at = int(share * len(content))
    content[at] ^= 0x10
    newest.write_bytes(content[:at] if damage == "cut" else content)
    result = run(*SAVED)
    assert f"{newest} is damaged" in result.log
    check(result)


def test_with_every_checkpoint_damaged_nothing_is_touched(check):
    run(*SAVED)
    before = Path("p").read_bytes()
    for path in Path("state").glob("*.bin"):
        path.write_bytes(b"")
    result = run(*SAVED)
    assert result.status == 1 and "every checkpoint in state is damaged" in result.log
    assert Path("p").read_bytes() == before


def test_a_newer_checkpoint_is_refused(check, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", 2)
        run(*SAVED)
    result = run(*SAVED)
    assert result.status == 1 and "upgrade" in result.log


@pytest.mark.parametrize(
    "change",
    [
        ("--set", "max_depth=3"),
        ("--target", "colour"),
        ("--ignore", "y"),
        ("--nominal", "x"),
        ("--model", "id5r"),
        ("--missing", "r"),
    ],
)
def test_settings_that_change_the_models_meaning_are_refused(check, change):
    run(*SAVED)
    result = run(*SAVED, *change)
    assert result.status == 2 and f"{change[0]} " in result.log and "other settings" in result.log
    check(run(*SAVED, *SMALL_BATCHES))


def test_settings_may_change_until_something_is_learned():
    support.write_jsonl("in.jsonl", [{**r, "label": r["x"] + 0.0001} for r in stream(500)])
    assert run(*SAVED).status == 2
    assert run(*SAVED, "--model", "regressor").summary["learned"] == 500


def test_a_replaced_input_or_output_is_noticed(check):
    run(*SAVED)
    written = Path("p").read_bytes()
    Path("p").write_bytes(written.upper())
    result = run(*SAVED)
    assert result.status == 1 and "no longer holds" in result.log
    Path("p").write_bytes(written)

    Path("other").write_text("precious")
    assert run(*SAVED, "--rejects", "other").status == 2

    support.write_jsonl("in.jsonl", stream(2500, seed=1))
    result = run(*SAVED)
    assert result.status == 1 and "replaced" in result.log
    assert Path("p").read_bytes() == written


def test_a_followed_file_is_one_process_at_a_time(check):
    words = support.command_line(*SAVED, "--follow")
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not (Path("p").exists() and Path("p").stat().st_size):
                time.sleep(0.05)
            second = run(*SAVED)
        finally:
            process.terminate()
    assert process.returncode == 0
    assert second.status == 1 and "another process" in second.log
    check(run(*SAVED))
