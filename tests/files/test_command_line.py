"""Whole runs of `streamtree run` on files."""

import gzip
import json
import random
import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from streamtree.cli.main import main
from tests.files.test_formats import ACCESS

COMMAND = [sys.executable, "-m", "streamtree", "run"]
# Generous, since a first run compiles the engine.
PATIENCE_SECONDS = 180


def noisy_records(count):
    rng = random.Random(0)
    for _ in range(count):
        x, colour = round(rng.random(), 4), rng.choice(["red", "green", "blue"])
        label = (x > 0.5 or colour == "red") != (rng.random() < 0.1)
        yield {"x": x, "colour": colour, "label": "yes" if label else "no"}


def run(capsys, *arguments):
    assert main(["run", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def test_every_format_gives_the_same_predictions(save, tmp_path, capsys):
    records = list(noisy_records(1500))
    frame = pl.DataFrame(records)
    frame.write_parquet(tmp_path / "a.parquet")
    rows = frame.write_csv(include_header=False)
    attributes = "@attribute x real\n@attribute colour string\n@attribute label {yes,no}\n"
    paths = [
        save(frame.write_csv(), "a.csv"),
        save(frame.write_csv(separator=";", decimal_comma=True), "b.csv"),
        save(gzip.compress(frame.write_ndjson().encode()), "a.jsonl.gz"),
        save(f"@relation r\n{attributes}@data\n{rows}", "a.arff"),
        save(
            "".join("x={x} colour={colour} label={label}\n".format(**r) for r in records), "a.log"
        ),
        tmp_path / "a.parquet",
    ]
    results = []
    for path in paths:
        output = tmp_path / f"predictions-{len(results)}"
        assert run(capsys, path, "--target", "label", "--predictions", output)["accuracy"] > 0.85
        results.append(
            [json.loads(line)["probabilities"] for line in output.read_text().splitlines()]
        )
    assert all(result == results[0] for result in results)


def test_a_cut_line_is_kept_with_its_number_and_reason(save, tmp_path, capsys):
    rejects = tmp_path / "rejects.jsonl"
    summary = run(capsys, save(ACCESS, "access.log"), "--target", "status", "--rejects", rejects)
    assert (summary["learned"], summary["rejected"]) == (2, 1)
    reject = json.loads(rejects.read_text())
    assert (reject["line"], reject["reason"]) == (3, "the line is not in the combined log format")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and renames")
def test_a_followed_log_survives_a_kill_and_a_rotation(save, tmp_path):
    lines = [json.dumps(record) + "\n" for record in noisy_records(300)]
    path, output = save("".join(lines[:100]), "app.log"), tmp_path / "out.jsonl"
    options = ["--follow", "--checkpoint", tmp_path / "state", "--predictions", output]

    def follow_until(count, ending):
        with subprocess.Popen([*COMMAND, path, "--target", "label", *options]) as process:
            try:
                wait_until(lambda: count_lines(output) >= count, process)
            finally:
                process.send_signal(ending)

    follow_until(100, signal.SIGKILL)
    with path.open("a") as log:
        log.writelines(lines[100:200])
    path.rename(tmp_path / "app.log.1")
    path.write_text("".join(lines[200:]))
    follow_until(300, signal.SIGTERM)
    labels = [json.loads(line)["label"] for line in output.read_text().splitlines()]
    assert labels == [json.loads(line)["label"] for line in lines]
