"""Data sets, timed test-then-train loops and tables, for the benchmarks of the estimators."""

import argparse
import functools
import itertools
import json
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from river import evaluate, metrics, tree

TIME_ORDERED = ("airlines2007", "elec2", "insects_gradual", "weather")


@dataclass
class Data:
    name: str
    X: pl.DataFrame
    y: pl.Series

    @classmethod
    def read(cls, path):
        frame = pl.read_csv(path, infer_schema_length=None)
        return cls(Path(path).name.split(".")[0], frame.drop("label"), frame["label"])

    @classmethod
    def of_records(cls, name, records):
        xs, ys = zip(*records, strict=True)
        return cls(
            name, pl.DataFrame([{str(k): v for k, v in x.items()} for x in xs]), pl.Series(ys)
        )

    @property
    def nominal(self):
        return [name for name, dtype in self.X.schema.items() if dtype == pl.String]

    @functools.cached_property
    def records(self):
        """Dicts of floats and strings. River's trees need missing values left out."""
        rows = self.X.with_columns(pl.selectors.numeric().cast(pl.Float64)).iter_rows(named=True)
        xs = [{name: value for name, value in x.items() if value is not None} for x in rows]
        return list(zip(xs, self.y, strict=True))

    def head(self, count):
        return Data(self.name, self.X[:count], self.y[:count])


@dataclass
class Run:
    predictions: list  # of the records done in the time allowed
    microseconds: float  # of CPU, a record

    def accuracy(self, data, count=None):
        pairs = list(zip(self.predictions[:count], data.y.to_list(), strict=False))
        return 100 * sum(guess == label for guess, label in pairs) / len(pairs)

    def describe(self, data):
        mark = "*" if len(self.predictions) < len(data.y) else ""
        return f"{self.accuracy(data):.1f} / {cell(self.microseconds)}{mark}"

    def error(self, data):
        return np.abs(
            np.array(self.predictions) - data.y[: len(self.predictions)].to_numpy()
        ).mean()


def folder(path):
    return [Data.read(file) for file in sorted(Path(path).glob("*.csv*"))]


def one_by_one(model, data, seconds=float("inf")):
    """Time `predict_one` then `learn_one`, and stop early after `seconds`."""
    predictions = []

    def test_then_train(chunk):
        predict, learn, keep = model.predict_one, model.learn_one, predictions.append
        for x, y in chunk:
            keep(predict(x))
            learn(x, y)

    return Run(predictions, timed_chunks(test_then_train, data.records, seconds, size=200))


def microseconds(action, count, clock=time.process_time):
    start = clock()
    action()
    return 1e6 * (clock() - start) / count


def timed_chunks(action, records, seconds, clock=time.process_time, size=500):
    """Hand `action` the records, until they end or `seconds` pass. Return µs a record."""
    records, done, start = iter(records), 0, clock()
    while clock() - start < seconds and (chunk := list(itertools.islice(records, size))):
        action(chunk)
        done += len(chunk)
    return 1e6 * (clock() - start) / done


def in_rivers_loop(model, data, seconds=float("inf")):
    def score(chunk):
        evaluate.progressive_val_score(chunk, model, metrics.Accuracy())

    return timed_chunks(score, data.records, seconds)


def hoeffding(nominal):
    return tree.HoeffdingTreeClassifier(nominal_attributes=nominal or None)


def plain_step(model, x, y, **more):
    """Predict and learn a record as a plain script does, and return its line of output."""
    odds = model.predict_proba_one(x)
    model.learn_one(x, y)
    best = max(odds, key=odds.get, default=None)
    return json.dumps({**more, "prediction": best, "probabilities": odds, "label": y}).encode()


def as_frame(model, data, clock=time.process_time):
    return microseconds(lambda: model.predict_then_learn_many(data.X, data.y), len(data.y), clock)


def noisy(count, features=10, seed=0):
    """Uniform features, of which four decide the label, with 10% of the labels flipped."""
    generator = np.random.default_rng(seed)
    values = generator.random((count, features))
    truth = np.where(values[:, 3] < 0.4, values[:, 0] > 0.3, values[:, 1] + values[:, 2] > 1)
    return Data("noisy", pl.DataFrame(values), pl.Series(truth ^ (generator.random(count) < 0.1)))


def geometric_mean(numbers):
    return float(np.exp(np.log(list(numbers)).mean()))


def cell(value):
    if not isinstance(value, float | np.floating):
        return f"{value:,}" if isinstance(value, int) else str(value)
    return (
        f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
    )


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    printed = []
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
        printed.append(row)
    return printed


def run_parts(description, parts, *, needs_data):
    """Run the parts of a benchmark that the command line names, or all."""
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=4, help="allowed to a slow peer on a set")
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments)
