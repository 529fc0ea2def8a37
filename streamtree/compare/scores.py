"""One model's scores: those that `streamtree run` keeps, and a few more."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.loop.scores import ClassScores, ErrorScores

Figures = dict[str, float | None]
# A label that was given no probability costs about 34.5 nats, as in river, and not infinity.
_LEAST_PROBABILITY = 1e-15


class ClassCard:
    """Accuracy, Cohen's kappa and log loss."""

    def __init__(self) -> None:
        self.scores = ClassScores()
        self._codes: dict[str, int] = {}
        self._loss = 0.0

    def add(self, labels: list[str], answers: list[Any], numbers: NDArray[Any]) -> None:
        """Score the probabilities in `answers`. As in river, an empty answer is not scored."""
        coded, predicted = [], []
        for label, shares in zip(labels, answers, strict=True):
            coded.append(self._codes.setdefault(label, len(self._codes)))
            predicted.append(self._codes[max(shares, key=shares.get)] if shares else -1)
            if shares:
                self._loss -= math.log(max(_LEAST_PROBABILITY, shares.get(label, 0.0)))
        classes: list[Any] = list(self._codes)
        truth = self.scores.code(np.array(coded), classes)
        self.scores.add(truth, self.scores.code(np.array(predicted), classes), numbers)

    def figures(self) -> Figures:
        details, scored = self.scores.details(), self.scores.scored
        shares = np.array(details["confusion"]["counts"]) / scored
        accuracy, chance = details["accuracy"], float(shares.sum(axis=0) @ shares.sum(axis=1))
        kappa = (accuracy - chance) / (1 - chance) if chance < 1 else None
        return {"accuracy": accuracy, "kappa": kappa, "log_loss": self._loss / scored}


class ErrorCard:
    """Mean absolute error, root mean squared error and R²."""

    def __init__(self) -> None:
        self.scores = ErrorScores()
        self._count = 0
        self._squared_error = self._mean = self._spread = 0.0

    def add(self, labels: list[float], answers: list[Any], numbers: NDArray[Any]) -> None:
        for label, answer in zip(labels, answers, strict=True):
            if answer is not None:
                self._count += 1
                self._squared_error += (label - answer) * (label - answer)
                deviation = label - self._mean  # Welford's update
                self._mean += deviation / self._count
                self._spread += deviation * (label - self._mean)
        if not math.isfinite(self._squared_error):
            raise OverflowError("its errors are too large to add up")
        self.scores.add(np.array(labels), np.array(answers, dtype=np.float64), numbers)

    def figures(self) -> Figures:
        return {
            "mae": self.scores.overall()["mae"],
            "rmse": math.sqrt(self._squared_error / self._count),
            "r2": 1 - self._squared_error / self._spread if self._spread else None,
        }
