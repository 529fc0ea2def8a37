"""`streamtree run` on CSV and JSON Lines, start to exit, beside a plain river script.

python -m benchmarks.files [--records N] [--reading]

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

RIVER_SCRIPT = """
import json, sys
from river import stream, tree

path, output, numeric = sys.argv[1], sys.argv[2], int(sys.argv[3])
names = [f"f{index}" for index in range(10)]
model = tree.HoeffdingTreeClassifier(nominal_attributes=names[numeric:] or None)
if path.endswith(".csv"):
    converters = dict.fromkeys(names[:numeric], float)
    records = stream.iter_csv(path, target="label", converters=converters)
else:
    records = ((x, x.pop("label")) for x in map(json.loads, open(path)))
seen = right = 0
with open(output, "w") as predictions:
    for x, y in records:
        odds = model.predict_proba_one(x)
        guess = max(odds, key=odds.get) if odds else None
        model.learn_one(x, y)
        line = {"prediction": guess, "probabilities": odds, "label": y}
        predictions.write(json.dumps(line) + "\\n")
        seen += 1
        right += guess == y
print(json.dumps({"records": seen, "accuracy": right / seen}))
"""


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


def run_streamtree(path, output):
    options = ["--target", "label", "--predictions", output, "--overwrite", "--json"]
    return measure(["-m", "streamtree", "run", path, *options])


def compare(folder, count):
    output = folder / "predictions.jsonl"
    # The first run ever compiles the engine.
    generate(folder / "warm-up.csv", WARM_UP_RECORDS, NUMERIC_FEATURES["mixed"])
    run_streamtree(folder / "warm-up.csv", output)
    print(
        "| file | streamtree, records/s | river, records/s | ratio "
        "| streamtree, accuracy | river, accuracy | streamtree, peak MB |"
    )
    print("|---" * 7 + "|")
    for path, numeric in inputs(folder):
        generate(path, count, numeric)
        ours, seconds, memory = run_streamtree(path, output)
        peer, peer_seconds, _ = measure(["-c", RIVER_SCRIPT, path, output, numeric])
        assert ours["records"] == peer["records"] == count
        print(
            f"| {path.name} | {count / seconds:,.0f} | {count / peer_seconds:,.0f} "
            f"| {peer_seconds / seconds:.1f} | {ours['accuracy']:.1%} | {peer['accuracy']:.1%} "
            f"| {memory:,.0f} |",
            flush=True,
        )


def reading_alone(folder, count):
    from streamtree.fields import Fields
    from streamtree.files.source import open_files
    from streamtree.formats import ReadOptions

    print("| file | reading, µs a record | typing, µs a record |\n|---|---|---|")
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
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--reading", action="store_true", help="time only reading and typing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (reading_alone if arguments.reading else compare)(Path(folder), arguments.records)


if __name__ == "__main__":
    main()
