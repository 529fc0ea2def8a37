"""Frozen prediction beside scikit-learn, and writing, loading and showing a large snapshot.

python -m benchmarks.snapshots [--only frames raw storing] [--records N] [--nodes N]
"""

import argparse
import functools
import itertools
import json
import random
import subprocess
import sys
import tempfile
import timeit
from collections import deque
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import print_table
from benchmarks.shapes import shaped_streams
from streamtree import ITIClassifier, Snapshot, views

FEATURES = 10
REPEATS = 3
COMMAND = sys.executable, "-m", "streamtree"

run = functools.partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)


def records(count, seed):
    """Two noisy classes, so that a full tree keeps growing with the records."""
    rng = np.random.default_rng(seed)
    values = rng.random((count, FEATURES))
    labels = values[:, 0] + values[:, 1] * values[:, 2] + rng.normal(0, 0.3, count) > 0.75
    return pl.DataFrame(values), pl.Series(labels.astype(int))


def grow(nodes):
    """Return a full tree of just over `nodes` nodes."""
    X, y = records(10 * nodes, seed=0)
    model, learned, step = ITIClassifier(min_gain=0), 0, max(1, nodes // 20)
    while learned < len(X) and (not learned or model.n_nodes < nodes):
        model.learn_many(X[learned : learned + step], y[learned : learned + step])
        learned += step
    return model


def seconds(action):
    return min(timeit.repeat(action, setup="gc.enable()", number=1, repeat=REPEATS))


def frames(arguments):
    """scikit-learn gets as many leaves, and a float32 array with the categories numbered."""

    def row(name, data):
        codes = data.X.with_columns(pl.col(data.nominal).rank("dense"))
        array, cells = np.ascontiguousarray(codes.to_numpy(), dtype=np.float32), [name]
        for smoothing in (False, True):
            model = ITIClassifier(smoothing=smoothing)
            model.learn_many(data.X, data.y)
            cells.append(seconds(functools.partial(model.snapshot().predict_proba_many, data.X)))
        peer = DecisionTreeClassifier(max_leaf_nodes=max(2, model.n_leaves), random_state=0)
        theirs = seconds(functools.partial(peer.fit(array, data.y).predict_proba, array))
        times = [f"{1e6 * taken / len(array):.3f}" for taken in (*cells[1:], theirs)]
        return name, *times, theirs / cells[1], theirs / cells[2]

    header = ["stream", "`smoothing=False`, µs", "default, µs", "scikit-learn, µs"]
    header += ["`smoothing=False`, times as fast", "default, times as fast"]
    print_table(header, itertools.starmap(row, shaped_streams(arguments.records)))


def payments(count, seed):
    """Ten fields as a service gets them: a time, numbers, categories and a nested object."""
    rng = random.Random(seed)
    for _ in range(count):
        at = datetime.fromtimestamp(1_790_000_000 + rng.randrange(10**7), UTC)
        amount, age = round(rng.lognormvariate(3, 1), 2), rng.randrange(18, 80)
        record = {
            "at": f"{at:%FT%TZ}",
            "amount": amount,
            "items": rng.randint(1, 9),
            "distance": 100 * rng.random(),
            "attempts": rng.randint(1, 3),
            "method": rng.choice(["card", "invoice", "wallet"]),
            "merchant": f"m{rng.randrange(300)}",
            "is_new": rng.random() < 0.2,
            "user": {"age": age, "country": rng.choice(["de", "fr", "us", "jp"])},
        }
        signs = at.hour < 6, amount > 50, age < 25, record["is_new"]
        yield record, (sum(signs) >= 2) ^ (rng.random() < 0.05)


def raw(arguments):
    def each(predict, records):
        return 1e6 * seconds(lambda: deque(map(predict, records), maxlen=0)) / len(records)

    with tempfile.TemporaryDirectory() as folder:
        path, stored = Path(folder, "payments.jsonl"), Path(folder, "snapshots")
        lines = (json.dumps(x | {"fraud": y}) for x, y in payments(arguments.records, seed=0))
        path.write_text("\n".join(lines))
        run([*COMMAND, "run", path, "--target", "fraud", "--snapshots", stored])
        snapshot = Snapshot.load(max(stored.glob("snapshot-*.json")))
    nested = [x for x, _ in payments(arguments.records, seed=1)]
    flat = pl.json_normalize(nested)
    features, bare = list(map(snapshot.features_of, nested)), snapshot.features_only
    rows = {
        "a raw record": each(snapshot.predict_proba_one, flat.to_dicts()),
        "a raw record with a nested object": each(snapshot.predict_proba_one, nested),
        "its features, to `features_only`": each(bare.predict_proba_one, features),
        "a row of a raw frame": 1e6
        * seconds(lambda: snapshot.predict_proba_many(flat))
        / len(flat),
    }
    print_table(["a job's snapshot, ten fields", "µs"], rows.items())


def storing(arguments):
    with tempfile.TemporaryDirectory() as folder:
        store_and_show(grow(arguments.nodes), Path(folder) / "snapshot.json")


def store_and_show(model, path):
    show = [*COMMAND, "show", path, "--format"]
    actions = {
        "`model.snapshot().save`": lambda: model.snapshot().save(path),
        "`Snapshot.load`": lambda: Snapshot.load(path),
    }
    for format in views.FORMATS:
        for more in ([], ["--whole"]):
            name = " ".join(["streamtree show --format", format, *more])
            actions[f"`{name}`, start to exit"] = functools.partial(run, [*show, format, *more])
    print(f"\n| {model.n_nodes:,} nodes | seconds |\n|---|---|")
    for name, action in actions.items():
        print(f"| {name} | {seconds(action):.2f} |")


def main():
    parts = {part.__name__: part for part in (frames, raw, storing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--records", type=int, default=100_000, help="to learn, and to predict")
    parser.add_argument("--nodes", type=int, default=100_000, help="in the tree that is stored")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments)


if __name__ == "__main__":
    main()
