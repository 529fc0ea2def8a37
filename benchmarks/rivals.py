"""What people would run in place of a stream tree: LightGBM, MOA's forest and Vowpal Wabbit.

python -m benchmarks.rivals DATA [--sets NAME ...] [--learners NAME ...] [--moa-trees N]
"""

import argparse
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness, moa
from streamtree import ITIClassifier, ITIForestClassifier

FAST = {"tolerance": 1, "min_gain": 16, "max_depth": 3}
REFIT_GROWTH = 1.15
# One confident mistake costs at most 13.8, whichever learner makes it.
LEAST_PROBABILITY = 1e-6


@dataclass
class Scored:
    """What a learner said of each record before it learned it."""

    probabilities: np.ndarray  # [record, class]
    labels: np.ndarray
    seconds: float  # of CPU

    @property
    def errors(self):
        """In percent. A record that got no answer is an error."""
        right = (self.probabilities.argmax(axis=1) == self.labels) & self.probabilities.any(axis=1)
        return 100 * (1 - right.mean())

    @property
    def log_loss(self):
        """Without the first record of each class, which no learner can know of."""
        given = self.probabilities[np.arange(len(self.labels)), self.labels]
        firsts = np.unique(self.labels, return_index=True)[1]
        return -np.log(np.delete(given, firsts).clip(LEAST_PROBABILITY)).mean()

    @property
    def microseconds(self):
        return 1e6 * self.seconds / len(self.labels)


def _codes(series):
    return (series.cast(pl.String).rank("dense") - 1).to_numpy().astype(np.intp)


def ours(model, data):
    labels, start = _codes(data.y), time.process_time()
    frame = model.predict_then_learn_many(data.X, labels)
    seconds = time.process_time() - start
    answers = frame.select(map(str, range(labels.max() + 1))).to_numpy()
    return Scored(np.nan_to_num(answers), labels, seconds)


def tree_alone():
    """The default tree with its smoothing, as it answers before the helpers are mixed in."""
    model = ITIClassifier()
    model._learner.engine.model.helpers.is_on = False
    return model


def lightgbm(data):
    """Its default 100 rounds, fitted again each time the records have grown by 15%."""
    from lightgbm import LGBMClassifier

    warnings.filterwarnings("ignore", "The number of unique classes")  # in the first few records
    values = data.X.with_columns(pl.selectors.string().rank("dense")).cast(pl.Float32).to_numpy()
    nominal, labels = [data.X.columns.index(name) for name in data.nominal], _codes(data.y)
    answers, seen, start = np.zeros((len(labels), labels.max() + 1)), 1, time.process_time()
    while seen < len(labels):
        ahead = slice(seen, int(seen * REFIT_GROWTH) + 1)
        if len(known := np.unique(labels[:seen])) == 1:
            answers[ahead, known] = 1
        else:
            model = LGBMClassifier(n_jobs=1, verbose=-1)
            model.fit(values[:seen], labels[:seen], categorical_feature=nominal)
            answers[ahead, known] = model.predict_proba(values[ahead])
        seen = ahead.stop
    return Scored(answers, labels, time.process_time() - start)


def moa_forest(data, n_trees):
    """The adaptive random forest. Its time includes two calls a record from Python into Java."""
    instances = moa.instances_of(data)
    from moa.classifiers.meta import AdaptiveRandomForest
    from moa.streams import CachedInstancesStream

    stream, forest, labels = (
        CachedInstancesStream(instances),
        AdaptiveRandomForest(),
        _codes(data.y),
    )
    forest.ensembleSizeOption.setValue(n_trees)
    forest.setModelContext(stream.getHeader())
    forest.prepareForUse()
    answers, start = np.zeros((len(labels), labels.max() + 1)), time.perf_counter()
    for answer in answers:
        example = stream.nextInstance()
        votes = np.asarray(forest.getVotesForInstance(example))
        answer[: len(votes)] = votes
        forest.trainOnInstance(example)
    seconds, answers = time.perf_counter() - start, np.nan_to_num(answers)
    return Scored(answers / answers.sum(axis=1, keepdims=True).clip(1e-300), labels, seconds)


def _vowpal_lines(data, labels):
    terms = [
        f" f{at}=" + pl.col(name).rank("dense").cast(pl.String)
        if name in data.nominal
        else f" f{at}:" + pl.col(name).cast(pl.String)
        for at, name in enumerate(data.X.columns)
    ]
    features = data.X.select(pl.concat_str(terms, ignore_nulls=True)).to_series()
    return [f"{label + 1} |{line}" for label, line in zip(labels, features, strict=True)]


def vowpal_wabbit(data):
    """One logistic model for each class. Its time includes parsing a line in its Python binding."""
    from vowpalwabbit import Workspace

    labels = _codes(data.y)
    lines, answers = _vowpal_lines(data, labels), []
    model = Workspace(f"--oaa {labels.max() + 1} --probabilities --loss_function logistic --quiet")
    start = time.process_time()
    for line in lines:
        example = model.parse(line)
        answers.append(model.predict(example))
        model.learn(example)
        model.finish_example(example)
    return Scored(np.array(answers), labels, time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    learners = {
        "tree": lambda data: ours(ITIClassifier(), data),
        "alone": lambda data: ours(tree_alone(), data),
        "fast": lambda data: ours(ITIClassifier(**FAST), data),
        "forest": lambda data: ours(ITIForestClassifier(seed=1), data),
        "lightgbm": lightgbm,
        "moa-forest": lambda data: moa_forest(data, arguments.moa_trees),
        "vowpal-wabbit": vowpal_wabbit,
    }
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    parser.add_argument("--sets", nargs="+", help="all, by default")
    parser.add_argument("--learners", nargs="+", choices=learners, default=list(learners))
    parser.add_argument(
        "--moa-trees", type=int, default=10, help="10 as in our forest; MOA has 100"
    )
    arguments, runs = parser.parse_args(), []

    def cells(name, figures):
        return name, *(f"{a:.2f} / {b:.3f} / {harness.cell(c)}" for a, b, c in figures)

    def rows():
        for path in sorted(arguments.data.glob("classification/*.csv*")):
            if arguments.sets and path.name.split(".")[0] not in arguments.sets:
                continue
            data = harness.Data.read(path)
            ours(ITIClassifier(), data.head(100))  # loads the engine
            scored = (learners[name](data) for name in arguments.learners)
            runs.append([(each.errors, each.log_loss, each.microseconds) for each in scored])
            yield cells(data.name, runs[-1])
        errors, losses, times = np.transpose(runs)
        means = errors.mean(axis=1), losses.mean(axis=1), map(harness.geometric_mean, times)
        yield cells("mean", zip(*means, strict=True))

    harness.print_table(["errors, % / log loss / µs", *arguments.learners], rows())


if __name__ == "__main__":
    main()
