"""Flags about what a command writes, and where."""

import json
from pathlib import Path

import pytest

from tests.flags.commands import RECORDS, lines
from tests.kafka.broker import free_port, wait_until
from tests.loop.support import stream
from tests.registry.servers import fetch

flags = pytest.mark.flags
JOBS = "run predict cluster"
# Loopback, but not the address that is listened on by default.
OTHER_HOST = "127.0.0.2"
DEEP = ("--model", "id5r", "--nominal", "x")


@flags(JOBS, "--predictions", "--rejects", "--keep", "--explain", "--no-explain")
def test_predictions_and_rejects(command):
    rejects, content = command.place("rejects"), lines(RECORDS) + b"{broken\n"
    found = command.predictions(content, "--rejects", rejects, "--keep", "colour", "--explain")
    assert [line["fields"] for line in found] == [{"colour": r["colour"]} for r in RECORDS]
    assert found[-1]["path"]
    assert [line["raw"] for line in command.read(rejects)] == ["{broken"]
    assert "path" not in command.predictions(RECORDS, *command.undone("--explain"))[-1]


@flags(f"{JOBS} compare", "--config", "--json", "--no-json")
def test_the_summary_as_json_or_text(command):
    assert command.go().summary["records"] == len(RECORDS)
    assert "accuracy  " in command.go(RECORDS, *command.undone("--json")).out


@flags(f"{JOBS} compare demo show serve", "--log-format")
def test_even_an_error_is_logged_as_json(command):
    refused = command.exactly("--log-format", "json", "--unknown")
    assert refused.status == 2 and json.loads(refused.log)["level"] == "ERROR"


@flags("run predict", "--overwrite", "--no-overwrite")
def test_overwrite(command):
    output = command.output_of(RECORDS)
    assert command.again(*command.undone("--overwrite")).status == 2
    Path(output).write_text("{}\n")
    assert command.again("--overwrite").status == 0
    assert len(command.read(output)) == len(RECORDS)


@flags("run", "--snapshots", "--snapshot-every", "--keep-snapshots")
def test_a_folder_of_snapshots(command):
    def numbers(folder, *flags):
        command.go(RECORDS, "--snapshots", folder, "--snapshot-every", 20, *flags)
        return sorted(int(path.stem[-12:]) for path in Path(folder).glob("snapshot-*.json"))

    assert numbers("all") == [20, 40, 60, 80, 100, 120]
    assert len(kept := numbers("some", "--keep-snapshots", 3)) == 3 and kept[-1] == 120


@flags("cluster", "--snapshots", "--snapshot-every")
def test_a_worker_publishes_snapshots_as_it_runs(command):
    trees = command.place("trees")
    command.start(*command.words(RECORDS[:3], "--snapshots", trees, "--snapshot-every", 1))
    first = command.newest_snapshot(trees)["run"]["records"]
    command.append(command.source, RECORDS[3:4])
    # By default the next would come after 30 s.
    wait_until(lambda: command.newest_snapshot(trees)["run"]["records"] > first, "another", 20)


@flags(JOBS, "--skip-bad", "--no-skip-bad")
def test_skip_bad(command):
    content = lines(RECORDS[:20]) + b"{broken\n" * 2000
    stopped = command.go(content, *command.undone("--skip-bad"))
    assert stopped.status == 1 and "--skip-bad" in stopped.log
    assert command.go(content, "--skip-bad").summary["rejected"] == 2000


@flags("run predict", "--checkpoint")
def test_a_checkpoint_is_gone_on_from(command):
    output = command.output_of(RECORDS[:50], "--checkpoint", "state")
    command.append(command.source, RECORDS[50:])
    assert command.again().summary["records"] == len(command.read(output)) == len(RECORDS)


@flags("cluster", "--checkpoint")
def test_a_worker_keeps_its_state_in_the_folder(command):
    assert command.go(RECORDS, "--checkpoint", "state").status == 0
    assert any(Path("state").rglob("MANIFEST-*"))


@flags("run predict", "--follow", "--no-follow", "--checkpoint-every")
@pytest.mark.slow
def test_a_file_is_followed_and_checkpointed(command):
    assert command.go(RECORDS, *command.undone("--follow")).status == 0
    often = ("--checkpoint", "state", "--checkpoint-every", 10)
    job, output = command.start(*command.words(RECORDS[:50], "--follow", *often)), command.output

    def await_lines(count):
        wait_until(lambda: Path(output).exists() and len(command.read(output)) == count, "lines")

    await_lines(50)
    earlier = set(Path("state").iterdir())
    command.append(command.source, RECORDS[50:])
    await_lines(len(RECORDS))
    wait_until(lambda: set(Path("state").iterdir()) - earlier, "another checkpoint", 20)
    assert job.stop().summary["records"] == len(RECORDS)


@flags(JOBS, "--metrics-port", "--metrics-host")
@pytest.mark.slow
def test_metrics_are_served_there_alone(command):
    port, endless = free_port(), () if command.broker else ("--follow",)
    words = command.words(RECORDS, *endless, "--metrics-port", port, "--metrics-host", OTHER_HOST)
    command.start(*words)
    counted = b"streamtree_records_total 120"
    wait_until(lambda: counted in fetch(f"http://{OTHER_HOST}:{port}/metrics")[1], "the metrics")
    assert fetch(f"http://127.0.0.1:{port}/metrics")[0] is None


@flags("serve", "--host", "--port")
def test_a_server_listens_there_alone(command):
    command.start(command.teach(), "--host", OTHER_HOST, "--port", port := free_port())
    wait_until(lambda: fetch(f"http://{OTHER_HOST}:{port}/readyz")[0] == 200, "the server")
    assert fetch(f"http://127.0.0.1:{port}/readyz")[0] is None


@flags("show", "--format", "--max-nodes", "--whole", "--tree")
def test_the_flags_of_show(command):
    def shown(*words):
        result = command.exactly(*words)
        assert result.status == 0, result.log
        return result.out

    tree = command.teach([r | {"label": n % 2} for n, r in enumerate(stream(600))], *DEEP)
    nodes = len(command.newest_snapshot(tree)["nodes"])
    assert "digraph" in shown(tree, "--format", "dot")
    assert shown(tree, "--max-nodes", 3).count("─ ") <= 2
    assert shown(tree).count("─ ") < shown(tree, "--whole").count("─ ") == nodes - 1
    forest = command.teach(RECORDS, "--model", "forest", "--set", "n_models=2")
    assert shown(forest, "--tree", 1) != shown(forest, "--tree", 2)
