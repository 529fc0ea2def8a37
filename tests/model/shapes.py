"""Long seeded streams of many shapes, and the work that a model counts on them."""

import random
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from streamtree import ITIClassifier, ITIForestClassifier, ITIRegressor


@dataclass(frozen=True)
class Shape:
    concept: str = "plane"
    noise: float = 0.0
    order: str = "shuffled"
    drift: str = "none"
    rare: float = 0.5  # the share of the first class
    classes: int = 2
    width: int = 3
    missing: float = 0.0
    window: int = 20_000
    estimator: str = "info_gain"
    seed: int = 0

    def __str__(self):
        changed = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return f"Shape({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def model(self):
        if self.estimator == "regressor":
            return ITIRegressor(window=self.window)
        if self.estimator == "forest":
            return ITIForestClassifier(n_models=3, seed=self.seed, window=self.window)
        return ITIClassifier(criterion=self.estimator, window=self.window)

    def stream(self, count):
        generator, clock = np.random.default_rng(self.seed), np.arange(count)
        values = generator.random((count, self.width))
        if self.order == "sorted":
            values[:, 0] = clock / count
        elif self.order == "sawtooth":
            values[:, 0] = clock % 997 / 997
        elif self.order == "timestamp" or self.concept == "runs":
            values[:, -1] = clock
        score = self._score(values, clock, generator)
        if self.estimator == "regressor":
            y = score + self.noise * generator.standard_t(3, count)
        else:
            cuts = np.quantile(score, np.linspace(self.rare, 1, self.classes)[:-1])
            y = np.searchsorted(cuts, score)
            y = np.where(generator.random(count) < self.noise, generator.permutation(y), y)
        values[generator.random(values.shape) < self.missing] = np.nan
        X = pl.DataFrame(values)
        if self.concept == "ids":
            X = X.with_columns(pl.col("column_0").mul(2000).floor().cast(pl.String))
        return X, pl.Series(y)

    def _score(self, values, clock, generator):
        a, b = values[:, 0], values[:, 1]
        if self.drift == "gradual":
            b = b * np.cos(clock / self.window * 2)
        elif self.drift == "abrupt":
            b = np.where(clock // (self.window // 3) % 2, b, 1 - b)
        if self.concept == "runs":
            return clock // 50 % 2 + generator.random(len(clock))[clock // 50] / 2
        if self.concept == "ids":
            return generator.random(2000)[(a * 2000).astype(int)]
        if self.concept == "checkers":
            return np.sin(a * 12) * np.sin(b * 12)
        return {"plane": a + b, "step": a, "corner": np.maximum(a, b)}[self.concept]


CHOICES = {
    "concept": ["plane", "step", "corner", "checkers", "runs", "ids"],
    "noise": [0.0, 0.0, 0.001, 0.02, 0.3],
    "order": ["shuffled", "shuffled", "sorted", "sawtooth", "timestamp"],
    "drift": ["none", "none", "gradual", "abrupt"],
    "rare": [0.5, 0.5, 0.05, 0.002],
    "classes": [2, 2, 2, 5, 60],
    "width": [3, 3, 12],
    "missing": [0.0, 0.0, 0.05, 0.9],
    "window": [500, 5_000, 20_000],
    "estimator": ["info_gain"] * 4 + ["regressor", "regressor", "forest", "gini"],
}


def random_shape(seed):
    generator = random.Random(seed)
    return Shape(**{name: generator.choice(each) for name, each in CHOICES.items()}, seed=seed)


def work_by_part(model, X, y, size, limit=float("inf")):
    """Return the values counted for each record, in parts of `size`. Stop early past `limit`."""
    parts, step = [], min(size, 500)
    for start in range(0, len(y), size):
        before = model.stats["count_additions"]
        for done in range(step, size + 1, step):
            rows = slice(start + done - step, start + done)
            model.predict_then_learn_many(X[rows], y[rows])
            if (work := model.stats["count_additions"] - before) > limit * size:
                return [*parts, work / done]
        parts.append(work / size)
    return parts


def work_filling_and_full(shape, limit=float("inf")):
    """Return the work for each value of a record and tree: as the window fills, and after."""
    scale = shape.width * (3 if shape.estimator == "forest" else 1)
    X, y = shape.stream(3 * shape.window)
    parts = work_by_part(shape.model(), X, y, shape.window, limit * scale)
    return parts[0] / scale, max(parts[1:] or parts) / scale
