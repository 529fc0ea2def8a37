"""`streamtree run` on CSV and JSON Lines, start to exit, beside a plain river script.

python -m benchmarks.files [--records N] [--only formats options reading]

Both read the same file of ten features with 10% label noise, predict each record, learn it and
write the prediction as a JSON line. In the mixed files, three of the features are nominal.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NUMERIC_FEATURES = {"numeric": 10, "mixed": 7}
FEATURES = 10
LABEL_NOISE = 0.1
WARM_UP_RECORDS = 2_000
BATCH = 8_192
RIVER_SCRIPT = Path(__file__).with_name("river_script.py")
# One record a second. Each "yes" is told 4 hours later, and the others never.
FIRST_SECOND, LABEL_DELAY_SECONDS = 1_700_000_000, 4 * 3600
TIMEOUT_FLAGS = ("--id", "id", "--time", "at", "--label-timeout", "6h", "--default-label", "no")


def write_records(path, count, numeric):
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    values = rng.random((count, FEATURES)).round(6)
    truth = np.where(values[:, 9] < 0.4, values[:, 0] > 0.3, values[:, 1] + values[:, 2] > 1)
    labels = truth ^ (rng.random(count) < LABEL_NOISE)
    colours = np.array(["red", "green", "blue", "black", "white"])
    columns = {
        f"f{index}": column if index < numeric else colours[(column * 5).astype(int) % 5]
        for index, column in enumerate(values.T)
    }
    frame = pl.DataFrame(columns | {"label": np.where(labels, "yes", "no")})
    (frame.write_csv if path.endswith(".csv") else frame.write_ndjson)(path)


def generate(path, count, numeric):
    """Write in another process: a child's peak memory is never reported below its parent's."""
    call = f"write_records({str(path)!r}, {count}, {numeric})"
    code = f"from benchmarks.files import write_records; {call}"
    subprocess.run([sys.executable, "-c", code], check=True)


def measure(arguments):
    """Return a process's summary, its seconds from start to exit, and its peak memory in MB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            sys.exit(errors.read().decode())
    return json.loads(output), seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_streamtree(path, *flags):
    output = path.with_name("predictions.jsonl")
    options = ["--target", "label", "--predictions", output, "--overwrite", "--json"]
    return measure(["-m", "streamtree", "run", path, *options, *flags])


def print_header(subject):
    print(
        f"\n| {subject} | streamtree, records/s | river, records/s | ratio "
        "| streamtree, accuracy | river, accuracy | streamtree, peak MB |"
    )
    print("|---" * 7 + "|")


def accuracy(summary):
    """A run that is shorter than its timeout scores nothing."""
    return "none" if summary["accuracy"] is None else f"{summary['accuracy']:.1%}"


def print_race(name, path, numeric, flags=(), peer_words=()):
    ours, seconds, memory = run_streamtree(path, *flags)
    output = path.with_name("predictions.jsonl")
    peer, peer_seconds, _ = measure([RIVER_SCRIPT, path, output, numeric, *peer_words])
    count = ours["predicted"]
    assert count == peer["records"]
    print(
        f"| {name} | {count / seconds:,.0f} | {count / peer_seconds:,.0f} "
        f"| {peer_seconds / seconds:.1f} | {accuracy(ours)} | {accuracy(peer)} | {memory:,.0f} |",
        flush=True,
    )


def formats(folder, count):
    print_header("file")
    for path, numeric in inputs(folder):
        generate(path, count, numeric)
        print_race(path.name, path, numeric)


def options(folder, count):
    """Each on numeric JSON Lines, beside a script that does the same."""
    path, records, labels = (folder / f"{name}.jsonl" for name in ("all", "records", "labels"))
    generate(path, count, FEATURES)
    with path.open() as rows, records.open("w") as unlabelled, labels.open("w") as late:
        for id, row in enumerate(map(json.loads, rows)):
            if row.pop("label") == "yes":
                at = FIRST_SECOND + id + LABEL_DELAY_SECONDS
                print(json.dumps({"id": id, "at": at, "label": "yes"}), file=late)
            print(json.dumps({"id": id, "at": FIRST_SECOND + id, **row}), file=unlabelled)
    timeout = ["--labels", labels, "--ignore", "at", *TIMEOUT_FLAGS]
    own = ["--model", "benchmarks.river_script:scaled_tree"]
    print_header("option")
    print_race("none", path, FEATURES)
    print_race("`--keep '*'`", path, FEATURES, ["--keep", "*"], ["keep"])
    print_race("`--label-timeout`", records, FEATURES, timeout, [labels])
    print_race("`--model`, the script's own", path, FEATURES, own, ["scaled"])


def reading_alone(folder, count):
    from streamtree.fields import Fields
    from streamtree.files.source import open_files
    from streamtree.formats import ReadOptions

    print("\n| file | reading, µs a record | typing, µs a record |\n|---|---|---|")
    for path, numeric in inputs(folder):
        generate(path, count, numeric)
        source, fields = open_files([str(path)], ReadOptions()), Fields("label")
        start, typing = time.perf_counter(), 0.0
        while (batch := source.read(BATCH)) is not None:
            read = time.perf_counter()
            fields.prepare(batch.records)
            typing += time.perf_counter() - read
        reading = time.perf_counter() - start - typing
        source.close()
        print(f"| {path.name} | {reading / count * 1e6:.2f} | {typing / count * 1e6:.2f} |")


def inputs(folder):
    return [
        (folder / f"{kind}.{extension}", numeric)
        for kind, numeric in NUMERIC_FEATURES.items()
        for extension in ("csv", "jsonl")
    ]


def main():
    parts = {"formats": formats, "options": options, "reading": reading_alone}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=parts, default=["formats", "options"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # The first run ever compiles the engine.
        generate(first := Path(name, "warm-up.csv"), WARM_UP_RECORDS, NUMERIC_FEATURES["mixed"])
        run_streamtree(first)
        for part in arguments.only:
            parts[part](Path(name), arguments.records)


if __name__ == "__main__":
    main()
