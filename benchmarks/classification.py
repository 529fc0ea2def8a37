"""Speed of the tree on real data, beside the Hoeffding trees of river and MOA.

python -m benchmarks.classification DATA [--only sets settings]
"""

import importlib.util
from collections import defaultdict

import numpy as np

from benchmarks import harness, moa
from benchmarks.harness import Data, Run, geometric_mean, print_table
from benchmarks.rivals import FAST
from streamtree import ID5RClassifier, ITIClassifier, ITIForestClassifier


def fastest_runs(data):
    """Run each as often as MOA's runs, in turns, so that a busy spell falls on all alike."""
    fast = harness.one_by_one(ITIClassifier(**FAST), data).predictions

    def turn():
        singly = harness.one_by_one(ITIClassifier(), data)
        return {
            "one by one": singly,
            "frames": Run(singly.predictions, harness.as_frame(ITIClassifier(), data)),
            "frames, fast": Run(fast, harness.as_frame(ITIClassifier(**FAST), data)),
            "river": harness.one_by_one(harness.hoeffding(data.nominal), data),
        }

    turns = [turn() for _ in range(moa.REPEATS)]
    return {
        name: min((each[name] for each in turns), key=lambda run: run.microseconds)
        for name in turns[0]
    }


def sets(arguments):
    """Cells are accuracy in % and CPU microseconds a record."""
    accuracies, times, ratios, rows = defaultdict(list), defaultdict(list), defaultdict(list), []
    for data in harness.folder(arguments.data / "classification"):
        runs = fastest_runs(data)
        peers = {"river": runs["river"]}
        if importlib.util.find_spec("capymoa"):
            peers["MOA"] = moa.run("HoeffdingTree", data, arguments.seconds)
        runs |= peers
        for name, run in runs.items():
            accuracies[name].append(run.accuracy(data))
            times[name].append(run.microseconds)
        kind = "sets with nominal features" if data.nominal else "numeric sets"
        ratios[f"one by one, river, {kind}"].append(times["river"][-1] / times["one by one"][-1])
        quickest = min(run.microseconds for run in peers.values())
        for name in ("frames", "frames, fast"):
            ratios[f"{name}, the faster peer"].append(quickest / times[name][-1])
        rows.append([data.name, *(run.describe(data) for run in runs.values())])
    means = (
        f"{np.mean(accuracies[n]):.1f} / {harness.cell(geometric_mean(times[n]))}" for n in runs
    )
    print_table(["set", *runs], [*rows, ["mean", *means]])
    speeds = ([name, geometric_mean(each)] for name, each in ratios.items())
    print_table(["against", "our speed, as a multiple"], speeds)


def settings(arguments):
    """What each choice gives and costs, one by one."""
    names = ("adult", "elec2", "letter", "nursery")
    folder = arguments.data / "classification"
    sets = [Data.read(folder / f"{name}.csv.gz").head(5000) for name in names]
    models = {
        "default": ITIClassifier,
        "smoothing=False": lambda: ITIClassifier(smoothing=False),
        "tolerance=0": lambda: ITIClassifier(tolerance=0),
        **{
            f"criterion={name}": lambda name=name: ITIClassifier(criterion=name)
            for name in ("gini", "gain_ratio", "chi_square")
        },
        "ID5RClassifier": ID5RClassifier,
        "ITIForestClassifier": lambda: ITIForestClassifier(seed=1),
    }
    rows = (
        [
            name,
            *(harness.one_by_one(make(), data, arguments.seconds).describe(data) for data in sets),
        ]
        for name, make in models.items()
    )
    print_table(["5,000 records", *names], rows)


if __name__ == "__main__":
    harness.run_parts(__doc__, {"sets": sets, "settings": settings}, needs_data=True)
