"""Predicting the positive class from a chosen probability up, and not only when it is likeliest."""

import copy
import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from streamtree.base.labels import label_key
from streamtree.base.outcome import Answer, Label, Outcome


def rarer(keys: Any, counts: dict[str, int]) -> str:
    """Choose the positive class. On a tie it is `true`, `1` or `yes`, which sort last."""
    return max(keys, key=lambda key: (-counts.get(key, 0), key))


def decide(probabilities: dict[Label, float], positive: Any, threshold: float) -> Label | None:
    """Return the positive class if it is likely enough, and else the likeliest other."""
    key, best, highest = label_key(positive), None, -1.0
    for label, probability in probabilities.items():
        if label_key(label) == key:
            if probability >= threshold or len(probabilities) == 1:
                return label
        elif probability > highest or (probability == highest and str(label) < str(best)):
            best, highest = label, probability
    return best


class Threshold:
    """Without a named positive class, it is the rarer of two among the labels so far."""

    def __init__(self, probability: float, positive: Any, counts: dict[str, int]) -> None:
        self.probability = probability
        self.positive = positive
        self._counts = Counter(counts)

    @classmethod
    def of_run(cls, run: dict[str, Any]) -> Threshold | None:
        """Return the threshold of the job that wrote a snapshot, if it had one."""
        probability, positive = run.get("threshold"), run.get("positive")
        if probability is None or positive is None:
            return None
        return cls(float(probability), positive, {})

    def count(self, label: Label, change: int = 1) -> None:
        key = label_key(label)
        if self.positive is None and (len(self._counts) <= 2 or key in self._counts):
            self._counts[key] += change

    def apply_one(self, answer: Answer) -> Answer:
        positive, probabilities = self.positive, answer.probabilities
        if positive is None and len(probabilities) == 2:
            positive = rarer(map(label_key, probabilities), self._counts)
        if positive is None or not probabilities:
            return answer
        prediction = decide(probabilities, positive, self.probability)
        return (
            answer
            if prediction == answer.prediction
            else copy.replace(answer, prediction=prediction)
        )

    def apply(self, outcome: Outcome) -> Outcome:
        """Decide anew those rows of a batch on which the model and the threshold disagree."""
        classes = outcome.classes[: outcome.probabilities.shape[1]]
        keys = list(map(label_key, classes))
        if label_key(self.positive) not in keys:
            return outcome
        column, predictions = keys.index(label_key(self.positive)), outcome.predictions.copy()
        alarms = outcome.probabilities[:, column] >= self.probability
        for row in np.flatnonzero(alarms != (predictions == column)).tolist():
            shares = zip(classes, outcome.probabilities[row].tolist(), strict=True)
            known = {label: share for label, share in shares if share == share}
            predictions[row] = classes.index(decide(known, self.positive, self.probability))  # type: ignore[arg-type]
        return dataclasses.replace(outcome, predictions=predictions)
