"""How time and memory grow on synthetic streams, and how long start-up takes.

python -m benchmarks.scaling [--only growth pauses window shapes start] [--seconds S]
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from river import tree
from river.datasets import synth

from benchmarks import harness
from benchmarks.harness import Data, noisy, print_table
from streamtree import ITIClassifier

MILLION = 1_000_000


def growth(arguments):
    def rows():
        for count in (MILLION // 10, MILLION, 10 * MILLION):
            model, spent = ITIClassifier(window=None), 0.0
            for seed in range(count // 100_000):
                spent += harness.as_frame(model, noisy(100_000, seed=seed)) / 10
            yield count, spent, model._raw_memory_usage / (80 * count)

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
    def rows():
        for size in (1000, 10_000, 100_000, MILLION):
            growing = harness.as_frame(model := ITIClassifier(window=size), noisy(size))
            full = harness.as_frame(model, noisy(max(size, 100_000), seed=1))
            yield size, growing, full, full / growing

    print_table(["window", "µs a record, growing", "full", "ratio"], rows())


def shaped_streams(count=100_000):
    generator, plain = np.random.default_rng(1), noisy(count)
    values = plain.X.to_numpy()
    yield "10 numbers", plain
    yield "500 numbers", noisy(count // 10, features=500)
    gaps = noisy(count // 10, features=500)
    sparse = np.where(generator.random(gaps.X.shape) < 0.02, gaps.X.to_numpy(), np.nan)
    sparse[:, :4] = gaps.X.to_numpy()[:, :4]
    yield "500 numbers, 98% missing", Data("", pl.DataFrame(sparse).fill_nan(None), gaps.y)
    present = generator.random((count // 10, 2000)) < 1 / np.arange(3, 2003)
    moods = present @ generator.normal(size=2000)
    words = pl.DataFrame(np.where(present, 1.0, np.nan)).fill_nan(None)
    yield "2,000 words", Data("", words, pl.Series(moods > np.median(moods)))
    ids = pl.Series(generator.permutation(count)).cast(pl.String)
    yield "a unique id", Data("", plain.X.with_columns(id=ids), plain.y)
    cells = (values[:, 0] * 10).astype(int) * 10 + (values[:, 1] * 10).astype(int)
    yield "100 classes", Data("", plain.X, pl.Series(cells))
    shops = generator.zipf(1.2, count) % 10_000
    X = plain.X.with_columns(shop=pl.Series(shops).cast(pl.String))
    yield "10,000 categories", Data("", X, plain.y ^ pl.Series(shops % 7 == 0))
    rare = (values[:, 0] > 0.95) & (values[:, 1] < 0.04)
    yield "one class in 500", Data("", plain.X, pl.Series(rare))
    order = np.argsort(values[:, 0])
    yield "sorted by a feature", Data("", plain.X[order], plain.y[order])
    tilt = np.linspace(0, 1, count)
    yield (
        "drifting",
        Data("", plain.X, pl.Series(tilt * values[:, 0] + (1 - tilt) * values[:, 1] > 0.5)),
    )
    for stream in (synth.Waveform(seed=1), synth.LED(1, 0.1, True), synth.RandomTree(1, 1)):
        yield f"river's {type(stream).__name__}", Data.of_records("", stream.take(count // 2))


def shapes(arguments):
    def rows():
        for name, data in shaped_streams():
            ours = harness.one_by_one(ITIClassifier(), data)
            peer = tree.HoeffdingTreeClassifier(nominal_attributes=data.nominal or None)
            theirs = harness.one_by_one(peer, data, arguments.seconds)
            done = len(theirs.predictions)
            times = ours.microseconds, harness.as_frame(ITIClassifier(), data), theirs.microseconds
            yield name, *times, ours.accuracy(data, done), theirs.accuracy(data)

    header = ["stream", "µs, one by one", "frames", "river Hoeffding", "accuracy", "river's"]
    print_table(header, rows())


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
    parts = {part.__name__: part for part in (growth, pauses, window, shapes, start)}
    harness.run_parts(__doc__, parts, needs_data=False)
