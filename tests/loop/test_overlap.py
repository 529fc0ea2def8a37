"""Reading and writing beside learning changes no result."""

import gzip
import json
import signal
import threading
from pathlib import Path

import pytest

from streamtree.loop import job
from streamtree.loop.state import State
from tests.loop import support
from tests.loop.support import read_jsonl, run, stream, write_jsonl

JOB = ("in.jsonl", "--target", "label", "--id", "id", "--predictions", "p", "--rejects", "r")
SAVED = (*JOB, "--checkpoint", "state", "--checkpoint-every", 3500)
SNAPSHOTS = ("--snapshots", "s", "--snapshot-every", 5200)


def written():
    snapshots = [json.loads(path.read_bytes()) for path in sorted(Path("s").glob("snapshot-*"))]
    kept = [(each["nodes"], each["fields"], each["run"]["position"]) for each in snapshots]
    return Path("p").read_bytes(), Path("r").read_bytes(), kept


@pytest.fixture
def serial(monkeypatch):
    """A field comes just after a snapshot, which would know of it if it had been read ahead."""
    records = [r | {"late": r["x"]} if n > 5300 else r for n, r in enumerate(stream(9000))]
    write_jsonl("in.jsonl", [[] if n % 997 == 0 else r for n, r in enumerate(records)])
    with monkeypatch.context() as patch:
        patch.setattr(job, "OVERLAP_ROWS", 10**9)
        assert run(*JOB, *SNAPSHOTS).status == 0
    return written()


def test_large_batches_are_learned_on_another_thread_to_the_same_bytes(serial, monkeypatch):
    threads, learn = [], State.learn

    def noting(state, work):
        threads.append(threading.current_thread())
        learn(state, work)

    monkeypatch.setattr(State, "learn", noting)
    assert run(*JOB, *SNAPSHOTS, "--overwrite").status == 0
    assert sum(thread is not threading.main_thread() for thread in threads) > 3
    assert written() == serial


@pytest.mark.slow
def test_a_signal_or_a_kill_with_batches_in_flight(serial):
    place, flags = "streamtree.loop.outputs:Outputs.write", (*SAVED, *SNAPSHOTS, "--overwrite")
    assert support.run_process(*flags, fault=("kill", "after", place, 5)).status == -signal.SIGKILL
    stopped = support.run_process(*flags, fault=("terminate", "before", place, 1)).summary
    assert len(read_jsonl("p")) == stopped["predicted"] < 8000
    assert f"checkpoint at record {stopped['records']}" in run(*flags).log
    assert written()[:2] == serial[:2]


def test_what_was_learned_before_a_failed_read_is_written():
    write_jsonl("in.jsonl", stream(3000))
    Path("in.more.gz").write_bytes(gzip.compress(b"{}\n" * 100)[:11])
    result = run("in.jsonl", "in.more.gz", *JOB[1:])
    assert result.status == 1 and "in.more.gz" in result.log and len(read_jsonl("p")) == 3000
