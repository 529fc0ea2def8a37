"""How time and memory grow on synthetic streams, and how long start-up takes.

python -m benchmarks.scaling [--only growth pauses window runs words start]
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from itertools import starmap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from river.datasets import synth

from benchmarks import harness
from benchmarks.harness import Data, noisy, print_table
from benchmarks.shapes import beside, messages, our_replay, plain_replay
from streamtree import ITIClassifier
from tests.model.shapes import Shape

MILLION = 1_000_000
WINDOWS, AFTER = (1000, 30_000, MILLION), 300_000
SHAPES = {
    "a + b > 1, no noise": Shape(),
    "the same, 20% noise": Shape(noise=0.2),
    "the same, one in 500": Shape(rare=0.002),
}


def growth(arguments):
    def rows():
        for count in (MILLION // 10, MILLION, 10 * MILLION):
            model, spent = ITIClassifier(window=None), 0.0
            for seed in range(count // 100_000):
                spent += harness.as_frame(model, noisy(100_000, seed=seed)) / 10
            yield count, spent, model.memory_bytes / (80 * count)

    print_table(["noisy records held", "seconds", "memory, as a multiple of the values"], rows())


def pauses(arguments):
    model, waits = ITIClassifier(), []
    for seed in range(15):
        for x, y in noisy(100_000, seed=seed).records:
            start = time.perf_counter()
            model.predict_one(x)
            model.learn_one(x, y)
            waits.append(1000 * (time.perf_counter() - start))
    saving = harness.microseconds(lambda: model.write(io.BytesIO()), 1000)
    parts = {"the first million": waits[:MILLION], "500,000 more, window full": waits[MILLION:]}
    rows = ([name, np.percentile(each, 99.9), max(each)] for name, each in parts.items())
    print_table(["pause, ms", "99.9th percentile", "worst"], rows)
    print(f"\nSaving that model takes {saving:.0f} ms.")


def window(arguments):
    """One by one: while the window fills, and over the next 300,000 records."""

    def streams(count):
        yield "10 numbers, 10% noise", noisy(count)
        yield "river's SEA", Data.of_records("", synth.SEA(seed=1).take(count))
        for name, shape in SHAPES.items():
            yield name, Data("", *shape.stream(count))

    def row(name, data):
        yield name
        for size in WINDOWS:
            model = ITIClassifier(window=size)
            filling = harness.one_by_one(model, data.head(size)).microseconds
            later = Data("", data.X[size:][:AFTER], data.y[size:][:AFTER])
            full = harness.one_by_one(model, later).microseconds
            yield f"{harness.cell(filling)} / {harness.cell(full)} ({full / filling:.1f}x)"

    header = ["µs a record, filling / full", *(f"window of {size:,}" for size in WINDOWS)]
    print_table(header, (list(row(*each)) for each in streams(MILLION + AFTER)))


def runs(arguments):
    """A timestamp, and a label that flips every 50 records."""

    def row(count):
        model, data = ITIClassifier(), Data("", *Shape(concept="runs").stream(count))
        return count, harness.one_by_one(model, data).microseconds, model.height

    print_table(
        ["labels in runs, records", "µs a record", "height"], map(row, (6500, 65_000, 650_000))
    )


def words(arguments):
    """Bags of 15 words, drawn by Zipf's law: one by one, and through JSON Lines."""

    def row(n_words, count):
        generator = np.random.default_rng(0)
        drawn = np.exp(generator.random((count, 15)) * np.log(n_words)).astype(int)
        moods = generator.normal(size=n_words)[drawn].sum(axis=1)
        bags = (dict.fromkeys(map("w{}".format, bag), 1.0) for bag in drawn.tolist())
        labels = (moods > np.median(moods)).tolist()
        records = list(zip(bags, labels, strict=True))
        data = SimpleNamespace(records=records, y=pl.Series(labels), nominal=[])
        ours = harness.one_by_one(ITIClassifier(), data)
        theirs = harness.one_by_one(harness.hoeffding([]), data, arguments.seconds)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "words.jsonl")).write_bytes(b"\n".join(messages(data)) + b"\n")
            replays = our_replay(path, data), plain_replay(path, data, arguments.seconds)
        cells = ours.describe(data), theirs.describe(data), beside(*replays)
        return len(np.unique(drawn)), count, *cells

    sizes = ((2000, 10_000), (2000, 200_000), (100_000, 200_000), (20 * MILLION, 200_000))
    header = ["distinct words", "records", "accuracy / µs", "river's", "JSON Lines, µs / river's"]
    print_table(header, starmap(row, sizes))


def start(arguments):
    def seconds(*words, repeats=5, **environment):
        command, times = [sys.executable, "-m", "streamtree", *words], []
        for _ in range(repeats):
            begun = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
            times.append(time.perf_counter() - begun)
        return min(times)

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "two.csv")
        path.write_text("a,label\n1,yes\n2,no\n")
        run = ("run", str(path), "--target", "label", "--predictions", "-")
        rows = [
            ("--help", seconds("--help")),
            ("run, two records, to exit", seconds(*run)),
            ("the same, with the first compile", seconds(*run, repeats=1, NUMBA_CACHE_DIR=scratch)),
        ]
    print_table(["command", "seconds"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (growth, pauses, window, runs, words, start)}
    harness.run_parts(__doc__, parts, needs_data=False)
