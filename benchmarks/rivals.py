"""What people would run in place of a stream tree: LightGBM, MOA's forest and Vowpal Wabbit.

Each function predicts every record before it learns it, and returns `Scored` probabilities.
"""

import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks import moa

REFIT_GROWTH = 1.15
# One confident mistake costs at most 13.8, whichever learner makes it.
LEAST_PROBABILITY = 1e-6


@dataclass
class Scored:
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


def lightgbm(data):
    """Its default 100 rounds, fitted again each time the records have grown by 15%."""
    from lightgbm import LGBMClassifier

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


def moa_forest(data):
    """The adaptive random forest with its defaults: 100 trees."""
    instances = moa.instances_of(data)
    from moa.classifiers.meta import AdaptiveRandomForest
    from moa.streams import CachedInstancesStream

    stream, forest, labels = (
        CachedInstancesStream(instances),
        AdaptiveRandomForest(),
        _codes(data.y),
    )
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


RIVALS = {"LightGBM": lightgbm, "MOA forest": moa_forest, "Vowpal Wabbit": vowpal_wabbit}
