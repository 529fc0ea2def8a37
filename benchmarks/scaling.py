"""How time and memory grow on synthetic streams, and how long start-up takes.

python -m benchmarks.scaling [--only growth pauses window start]
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import noisy, print_table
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
    parts = {part.__name__: part for part in (growth, pauses, window, start)}
    harness.run_parts(__doc__, parts, needs_data=False)
