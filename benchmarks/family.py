"""Regression, forests, rare classes and drift, beside river's counterparts.

python -m benchmarks.family DATA [--only PART ...] [--seconds S]
"""

import time

import numpy as np
import polars as pl
from river import datasets, tree
from river import drift as detectors
from river import forest as forests
from river.datasets import synth
from sklearn.metrics import average_precision_score

from benchmarks import harness
from benchmarks.harness import TIME_ORDERED, Data, geometric_mean, one_by_one, print_table
from streamtree import ITIClassifier, ITIForestClassifier, ITIForestRegressor, ITIRegressor

LENGTH = 20_000


def regression_sets(arguments):
    """Yield each set, and the same with one-hot columns: river's linear leaves refuse strings."""
    friedman = Data.of_records("friedman", synth.Friedman(seed=1).take(LENGTH))
    for data in [*harness.folder(arguments.data / "regression"), friedman]:
        X, y = data.X, data.y.cast(float)
        yield Data(data.name, X, y), Data("", X.to_dummies(data.nominal) if data.nominal else X, y)


def regression(arguments):
    def rows():
        for data, one_hot in regression_sets(arguments):
            means = tree.HoeffdingTreeRegressor(
                leaf_prediction="mean", nominal_attributes=data.nominal
            )
            runs = [
                one_by_one(ITIRegressor(), data),
                one_by_one(tree.HoeffdingTreeRegressor(), one_hot),
                one_by_one(means, data),
            ]
            cells = [f"{run.error(data):,.6g} / {harness.cell(run.microseconds)}" for run in runs]
            yield data.name, *cells, *(run.microseconds / runs[0].microseconds for run in runs[1:])

    peers = ["river, default on one-hot", "river, mean leaves"]
    print_table(["MAE / µs", "streamtree", *peers, "speed against the first", "the second"], rows())


def regression_forest(arguments):
    """Errors and times are over the records that river's forest does in the time allowed."""

    def rows():
        for data, one_hot in regression_sets(arguments):
            theirs = one_by_one(forests.ARFRegressor(seed=1), one_hot, arguments.seconds)
            data = data.head(len(theirs.predictions))
            ours = one_by_one(ITIForestRegressor(seed=1), data)
            errors = [f"{run.error(data):,.5g}" for run in (ours, theirs)]
            speed = theirs.microseconds / ours.microseconds
            yield data.name, len(data.y), *errors, ours.microseconds, theirs.microseconds, speed

    print_table(["set", "records", "MAE", "river's", "µs", "river's µs", "speed"], rows())


def series(arguments):
    def as_numbers(x):
        return {"time": x["Time"].timestamp(), "hour": x["Time"].hour} if "Time" in x else x

    def rows():
        for make in (datasets.WaterFlow, datasets.TrumpApproval):
            data = Data.of_records(make.__name__, [(as_numbers(x), y) for x, y in make()])
            models = ITIRegressor(), ITIForestRegressor(seed=1)
            errors = [one_by_one(model, data).error(data) for model in models]
            errors.append((data.y - data.y.shift(fill_value=0)).abs().mean())
            yield data.name, *(f"{error:.4f}" for error in errors)

    print_table(["MAE", "regressor", "forest", "the last target"], rows())


def rare_streams(count=100_000):
    """Positives lie a deviation higher in six features, or three fifths of them in one corner."""
    for one_in in (200, 400, 1000):
        generator = np.random.default_rng(7)
        X, chances = generator.normal(size=(count, 6)), generator.random(count) * one_in
        yield Data(f"1 in {one_in}, shifted", X + (chances < 1)[:, None], chances < 1)
        corner = (X[:, 0] > 1.5) & (X[:, 1] > 1)
        yield Data(f"1 in {one_in}, corner", X, chances < 0.4 + 0.6 * corner / corner.mean())


def rare(arguments):
    def rows():
        for data in rare_streams():
            scores, helpers = (
                model.predict_then_learn_many(pl.DataFrame(data.X), data.y)["True"]
                .fill_nan(0)
                .to_numpy()
                for model in (ITIClassifier(), ITIClassifier(max_depth=0))
            )
            top = np.argsort(-scores)[:300]
            precisions = (average_precision_score(data.y, each) for each in (scores, helpers))
            figures = scores[top].mean(), data.y[top].mean(), *precisions
            yield data.name, *(f"{figure:.3f}" for figure in figures)

    header = ["", "mean of the 300 top scores", "positive", "average precision", "helpers alone"]
    print_table(header, rows())


def forest(arguments):
    """Errors and times are over the records that river's forest does in the time allowed."""

    def rows():
        for data in harness.folder(arguments.data / "classification"):
            peer = forests.ARFClassifier(seed=1, nominal_attributes=data.nominal or None)
            theirs = one_by_one(peer, data, arguments.seconds)
            data = data.head(len(theirs.predictions))
            ours = one_by_one(ITIForestClassifier(seed=1), data)
            frames = harness.as_frame(ITIForestClassifier(seed=1), data, time.perf_counter)
            errors = [100 - run.accuracy(data) for run in (ours, theirs)]
            yield data.name, len(data.y), *errors, ours.microseconds, frames, theirs.microseconds

    header = ["set", "records", "errors, %", "river's", "µs", "µs elapsed, frames", "river's µs"]
    _, _, ours, theirs, single, _, peer = zip(*print_table(header, rows()), strict=True)
    print(
        f"\nErrors fall by {1 - np.mean(ours) / np.mean(theirs):.0%}, their geometric mean "
        f"by {1 - geometric_mean(np.divide(ours, theirs)):.0%}, "
        f"at {geometric_mean(np.divide(peer, single)):.1f} times the speed."
    )


def drifting_streams():
    concepts = {
        "SEA": lambda: (synth.SEA(0, 0.1, seed=1), synth.SEA(2, 0.1, seed=2)),
        "Agrawal": lambda: (synth.Agrawal(0, seed=1), synth.Agrawal(4, seed=2)),
        "Sine": lambda: (synth.Sine(0, seed=1), synth.Sine(1, seed=2)),
        "STAGGER": lambda: (synth.STAGGER(0, seed=1), synth.STAGGER(2, seed=2)),
    }
    for name, make in concepts.items():
        yield Data.of_records(
            f"{name}, abrupt", [r for each in make() for r in each.take(LENGTH // 2)]
        )
        gradual = synth.ConceptDriftStream(*make(), position=LENGTH // 2, width=LENGTH // 5, seed=1)
        yield Data.of_records(f"{name}, gradual", gradual.take(LENGTH))
    plane = synth.Hyperplane(seed=1, n_drift_features=5, mag_change=0.001)
    yield Data.of_records("Hyperplane", plane.take(LENGTH))
    blobs = synth.RandomRBFDrift(1, 2, change_speed=0.0005, n_drift_centroids=25)
    yield Data.of_records("RandomRBFDrift", blobs.take(LENGTH))


def drift(arguments):
    def rows(sets, with_peers):
        for data in sets:
            watched = ITIClassifier(drift_detector=detectors.ADWIN())
            runs = [one_by_one(model, data) for model in (ITIClassifier(), watched)]
            if with_peers(data):
                given = {"nominal_attributes": data.nominal or None}
                peers = (
                    tree.HoeffdingAdaptiveTreeClassifier(seed=1, **given),
                    tree.LASTClassifier(**given),
                )
                runs += [one_by_one(peer, data) for peer in peers]
            errors = [100 - run.accuracy(data) for run in runs]
            yield data.name, *errors[:2], watched.stats["drifts"], *(errors[2:] or ["", ""])

    header = ["errors, %", "no detector", "ADWIN", "cuts", "river adaptive", "river LAST"]
    print_table(header, rows(drifting_streams(), lambda data: True))
    real = harness.folder(arguments.data / "classification")
    print_table(header, rows(real, lambda data: data.name in TIME_ORDERED))


if __name__ == "__main__":
    parts = regression, regression_forest, series, rare, forest, drift
    harness.run_parts(__doc__, {part.__name__: part for part in parts}, needs_data=True)
