"""Accuracy and speed of the default tree on real data, beside river, MOA and scikit-learn.

python -m benchmarks.classification DATA [--only sets exact interfaces] [--seconds S]
"""

import importlib.util
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from river import tree
from sklearn.tree import DecisionTreeClassifier

from benchmarks import harness, moa
from benchmarks.harness import TIME_ORDERED, Data, Run, geometric_mean, print_table
from streamtree import ID5RClassifier, ITIClassifier

RIVER = {
    "river Hoeffding": tree.HoeffdingTreeClassifier,
    "river adaptive": lambda **given: tree.HoeffdingAdaptiveTreeClassifier(seed=1, **given),
    "river EFDT": tree.ExtremelyFastDecisionTreeClassifier,
    "river LAST": tree.LASTClassifier,
}
MOA = {"MOA Hoeffding": "HoeffdingTree", "MOA EFDT": "EFDT"}
REFIT_GROWTH = 1.1
LABELLED_BELOW = ("streamtree, frames", "MOA Hoeffding")
PLOT = Path(__file__).parent.parent / "docs/images/accuracy-speed.png"


def refitted(data):
    """scikit-learn's entropy tree, fitted again each time the records have grown by a tenth."""
    codes = pl.selectors.string().rank("dense")
    values, labels = data.X.with_columns(codes).cast(pl.Float32).to_numpy(), data.y.to_numpy()
    predictions, start = [None], time.process_time()
    while (seen := len(predictions)) < len(labels):
        model = DecisionTreeClassifier(criterion="entropy", random_state=0)
        model.fit(values[:seen], labels[:seen])
        predictions += model.predict(values[seen : int(seen * REFIT_GROWTH) + 1]).tolist()
    return Run(predictions, 1e6 * (time.process_time() - start) / len(labels))


def fastest(make_run):
    return min((make_run() for _ in range(2)), key=lambda run: run.microseconds)


def run_all(data, seconds):
    runs = {"streamtree": fastest(lambda: harness.one_by_one(ITIClassifier(), data))}
    for name, make in RIVER.items():
        # The main peer always runs to the end.
        allowed = np.inf if name == "river Hoeffding" else seconds
        runs[name] = harness.one_by_one(
            make(nominal_attributes=data.nominal or None), data, allowed
        )
    if importlib.util.find_spec("capymoa"):
        runs |= {name: moa.run(kind, data, seconds) for name, kind in MOA.items()}
    return runs | {"scikit-learn refitted": refitted(data)}


def plot(accuracies, times):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, each in accuracies.items():
        point = geometric_mean(times[name]), np.mean(each)
        axes.scatter(*point, color="#0b6e4f" if name.startswith("streamtree") else "#777777")
        axes.annotate(
            name,
            point,
            xytext=(4, -11 if name in LABELLED_BELOW else 5),
            textcoords="offset points",
        )
    axes.set(xscale="log", ylabel="mean accuracy, %", xlabel="µs a record, geometric mean")
    axes.margins(0.2, 0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT, dpi=110)


def sets(arguments):
    """Cells are accuracy in % and CPU microseconds a record. A * marks a run that was cut short."""
    accuracies, times, ratios, wins, rows = (*(defaultdict(list) for _ in range(3)), [], [])
    for data in harness.folder(arguments.data / "classification"):
        runs = run_all(data, arguments.seconds)
        ours, kind = runs["streamtree"], "nominal sets" if data.nominal else "numeric sets"
        frames = Run(
            ours.predictions, min(harness.as_frame(ITIClassifier(), data) for _ in range(2))
        )
        runs = {"streamtree": ours, "streamtree, frames": frames} | runs
        for name, run in runs.items():
            accuracies[name].append(run.accuracy(data))
            times[name].append(run.microseconds)
        for name in ("river Hoeffding", "river EFDT"):
            ratios[f"one by one, {name}, {kind}"].append(
                runs[name].microseconds / ours.microseconds
            )
        quickest = min(run.microseconds for name, run in runs.items() if "Hoeffding" in name)
        ratios["frames, the faster Hoeffding tree"].append(quickest / frames.microseconds)
        # A run that was cut short is compared on the records that it did.
        trees = [run for name, run in runs.items() if name in RIVER or name in MOA]
        wins.append(all(ours.accuracy(data, len(r.predictions)) > r.accuracy(data) for r in trees))
        repeat = 100 * (data.y == data.y.shift()).mean() if data.name in TIME_ORDERED else ""
        rows.append(
            [data.name, *(run.describe(data) for run in runs.values()), repeat, "yes" * wins[-1]]
        )
    means = [
        f"{np.mean(accuracies[n]):.2f} / {harness.cell(geometric_mean(times[n]))}" for n in runs
    ]
    rows.append(["mean", *means, "", f"{sum(wins)} of {len(wins)}"])
    print_table(["set", *runs, "repeat last", "best stream tree"], rows)
    speeds = ([name, geometric_mean(each)] for name, each in ratios.items())
    print_table(["against", "our speed, as a multiple"], speeds)
    if importlib.util.find_spec("matplotlib"):
        plot(accuracies, times)


def exact(arguments):
    nursery = Data.read(arguments.data / "classification/nursery.csv.gz")
    drawn = np.random.default_rng(0).integers(len(nursery.y), size=1_000_000)
    long = Data("nursery", nursery.X[drawn], nursery.y[drawn])

    models = {"ITI": lambda: ITIClassifier(tolerance=0), "ID5R": ID5RClassifier}

    def row(name, model, data):
        single = harness.one_by_one(models[model](), data).microseconds
        return name, model, single, harness.as_frame(models[model](), data)

    def rows():
        for name in ("elec2", "weather", "adult"):
            yield row(name, "ITI", Data.read(arguments.data / f"classification/{name}.csv.gz"))
        for model in models:
            for count in (100_000, 1_000_000):
                yield row(f"{count:,} drawn from nursery", model, long.head(count))

    print_table(["tolerance=0 on", "model", "µs, one by one", "frames"], rows())


def interfaces(arguments):
    def times(data):
        count = len(data.y)
        yield data.name
        yield harness.one_by_one(ITIClassifier(), data).microseconds
        yield harness.microseconds(lambda: ITIClassifier().learn_many(data.X, data.y), count)
        yield harness.in_rivers_loop(ITIClassifier(), data)
        yield harness.in_rivers_loop(harness.hoeffding(data.nominal), data)

    names = ("vote", "elec2", "weather")
    sets = [Data.read(arguments.data / f"classification/{name}.csv.gz") for name in names]
    header = ["µs a record", "one by one", "learn_many", "river's loop", "the same, Hoeffding"]
    print_table(header, (list(times(data)) for data in sets))


if __name__ == "__main__":
    parts = {"sets": sets, "exact": exact, "interfaces": interfaces}
    harness.run_parts(__doc__, parts, needs_data=True)
