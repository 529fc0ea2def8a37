"""Frozen prediction beside scikit-learn, and writing, loading and showing a large snapshot.

python -m benchmarks.snapshots [--records N] [--nodes N] [--large-nodes N]
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from streamtree import ITIClassifier, Snapshot, views

FEATURES = 10
REPEATS = 3


def records(count, seed):
    """Two noisy classes, so that a full tree keeps growing with the records."""
    rng = np.random.default_rng(seed)
    values = rng.random((count, FEATURES))
    labels = values[:, 0] + values[:, 1] * values[:, 2] + rng.normal(0, 0.3, count) > 0.75
    return pl.DataFrame(values), pl.Series(labels.astype(int))


def grow(nodes, **parameters):
    """Return a full tree of just over `nodes` nodes, and the records that it learned."""
    X, y = records(10 * nodes, seed=0)
    model, learned, step = ITIClassifier(min_gain=0, **parameters), 0, max(1, nodes // 20)
    while learned < len(X) and (not learned or model.n_nodes < nodes):
        model.learn_many(X[learned : learned + step], y[learned : learned + step])
        learned += step
    return model, X[:learned], y[:learned]


def seconds(action):
    return min(timeit.repeat(action, setup="gc.enable()", number=1, repeat=REPEATS))


def predicting(count, nodes):
    X, _ = records(count, seed=1)
    print("| model | nodes | records/s |\n|---|---|---|")
    for smoothing in (True, False):
        model, learned, labels = grow(nodes, smoothing=smoothing)
        taken = seconds(functools.partial(model.snapshot().predict_proba_many, X))
        name = f"`Snapshot.predict_proba_many`, `smoothing={smoothing}`"
        print(f"| {name} | {model.n_nodes:,} | {count / taken:,.0f} |")
    peer = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=model.n_leaves)
    peer.fit(learned.to_numpy(), labels.to_numpy())
    # scikit-learn gets the layout that it needs no copy for.
    rows = np.ascontiguousarray(X.to_numpy(), dtype=np.float32)
    taken = seconds(lambda: peer.predict_proba(rows))
    print(f"| scikit-learn `predict_proba` | {peer.tree_.node_count:,} | {count / taken:,.0f} |")


def storing_and_showing(nodes, path):
    model, _, _ = grow(nodes)
    show = [sys.executable, "-m", "streamtree", "show", path, "--format"]
    run = functools.partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=2_000_000, help="records to predict")
    parser.add_argument("--nodes", type=int, default=1_000, help="in the tree that predicts")
    parser.add_argument("--large-nodes", type=int, default=100_000, help="in the tree shown")
    args = parser.parse_args()
    predicting(args.records, args.nodes)
    with tempfile.TemporaryDirectory() as folder:
        storing_and_showing(args.large_nodes, Path(folder) / "snapshot.json")


if __name__ == "__main__":
    main()
