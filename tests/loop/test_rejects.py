"""No reject is thrown away, and a stream that has stopped making sense stops its job."""

import json
import stat
from pathlib import Path

import pytest

from tests.loop import support
from tests.loop.support import read_jsonl, run, stream

JOB = ("in.jsonl", "--target", "label", "--id", "id", "--predictions", "p")
SAVED = (*JOB, "--checkpoint", "state")


def good(count, start=0):
    return [json.dumps(record) for record in stream(count, start=start)]


def write(*parts):
    Path("in.jsonl").write_text("".join(line + "\n" for part in parts for line in part))


def test_the_summary_counts_each_reason_and_says_how_to_get_the_records():
    write(good(50), ["[]"] * 3, ["{bad", '{"a": 1,, }', "[1]"], good(50, 50))
    rejects = run(*JOB, "--rejects", "r").summary["rejects"]
    lines = read_jsonl("r")
    assert sum(rejects["reasons"].values()) == len(lines) == 6
    assert next(iter(rejects["reasons"].items())) == (lines[0]["reason"], 4)
    assert rejects["records"] == "they are in r"
    text = support.command("run", *JOB, "--overwrite").out
    assert f"4: {lines[0]['reason']}" in text and "--rejects FILE" in text


def test_a_checkpoint_keeps_rejects_and_their_counts():
    write(good(20), ["[]"], good(5, 20))
    run(*SAVED)
    write(good(20), ["[]"], good(5, 20), ["[]"], good(5, 25))
    rejects = run(*SAVED).summary["rejects"]
    assert list(rejects["reasons"].values()) == [2] and "state/rejects.jsonl" in rejects["records"]
    assert [line["line"] for line in read_jsonl("state/rejects.jsonl")] == [21, 27]


@pytest.mark.slow
def test_rejects_of_a_pipe_are_kept_privately(state_folder):
    lines = "\n".join([*good(20), *["{bad"] * 9])
    summary = support.run_process("-", *JOB[1:], input=lines).summary
    (kept,) = state_folder.rglob("*.jsonl")
    assert str(kept) in summary["rejects"]["records"]
    assert [line["raw"] for line in read_jsonl(kept)] == ["{bad"] * 9
    assert stat.S_IMODE(kept.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("more", [(), ("--checkpoint-every", 70)])
@pytest.mark.parametrize(
    "rest",
    [["{bad"] * 150, ["{bad"] * 1200 + good(500, 5000), (["{bad"] * 19 + good(1, 5000)) * 120],
    ids=["at the end", "in the middle", "among a few good ones"],
)
@pytest.mark.slow
def test_a_lasting_job_stops_just_before_nonsense_however_often_it_is_started(rest, more):
    write(good(1030), rest)
    for _ in range(2):
        result = run(*SAVED, *more)
        assert result.status == 1 and "line 1031" in result.log and "--skip-bad" in result.log
        assert len(read_jsonl("p")) == 1030 and not read_jsonl("state/rejects.jsonl")
    summary = run(*SAVED, "--skip-bad").summary
    assert (summary["records"], summary["rejected"]) == (1030 + len(rest), rest.count("{bad"))


def test_a_burst_of_bad_lines_is_passed():
    write(good(1000), ["{bad"] * 900, good(3, 1000), ["{bad"], good(200, 1003), ["{bad"] * 20)
    assert run(*SAVED, "--checkpoint-every", 300).summary["rejected"] == 921


def test_a_plain_run_reads_on_and_fails_only_if_it_ends_in_nonsense():
    write(good(1000), ["{bad"] * 1500, good(300, 1000))
    assert run(*JOB).summary["learned"] == 1300
    write(good(1000), ["{bad"] * 1500)
    result = run(*JOB, "--overwrite")
    assert result.status == 1 and "1,500 of 2,500" in result.log and len(read_jsonl("p")) == 1000


def test_targets_that_stop_being_numbers_stop_a_lasting_job():
    numbers = [json.dumps(record | {"label": record["x"]}) for record in stream(1024)]
    write(numbers, good(3000, 1024))
    for _ in range(2):
        result = run(*SAVED, "--model", "regressor")
        assert result.status == 1 and "not committed" in result.log
        assert not read_jsonl("state/rejects.jsonl")
