"""How good the predictions were, beside two baselines. Nothing depends on the batches' sizes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.base.outcome import Label

# Scored records in the rolling score.
RECENT = 1_000
# The history starts with a point for every 25 scored records, and halves its detail when full.
FIRST_STRIDE = 25
MAX_POINTS = 200


def label_text(label: Label) -> str:
    """Spell a label as a JSON key. Labels with one spelling are one class."""
    return str(label).lower() if isinstance(label, bool) else str(label)


class Scores:
    """Running totals of three scores: the model's, a constant guess's and the last label's."""

    names: tuple[str, str, str]

    def __init__(self) -> None:
        self.scored = 0
        self._totals = np.zeros(3)
        self._recent = np.zeros(0)
        self._stride = FIRST_STRIDE
        self._points: list[list[float]] = []  # scored, records read, then the three totals

    def width(self) -> int:
        """Return how many numbers a prediction holds."""
        return 1

    def code(self, values: NDArray[Any], classes: list[Label]) -> NDArray[np.float64]:
        """Turn an outcome's labels or predictions into lasting codes, with NaN for none."""
        raise NotImplementedError

    def _score(self, labels: NDArray[Any], predictions: NDArray[Any]) -> NDArray[Any]:
        """Take in labelled records, and return their three scores, of shape (rows, 3)."""
        raise NotImplementedError

    def add(self, labels: NDArray[Any], predictions: NDArray[Any], records: NDArray[Any]) -> None:
        """Score coded predictions. `records` is how many records had been read at each row."""
        labelled = ~np.isnan(labels)
        if not labelled.any():
            return
        predictions = predictions[labelled]
        # As in river, a record that met an empty model is not scored.
        predicted = ~np.isnan(predictions)
        scores = self._score(labels[labelled], predictions)[predicted]
        # Summed one by one from the old totals, so that rounding is the same for any batches.
        totals = np.cumsum(np.vstack([self._totals, scores]), axis=0)
        self._mark_points(totals, records[labelled][predicted])
        self.scored += len(scores)
        self._totals = totals[-1].copy()
        self._recent = np.concatenate([self._recent, scores[-RECENT:, 0]])[-RECENT:]

    def _mark_points(self, totals: NDArray[Any], records: NDArray[Any]) -> None:
        while (row := (len(self._points) + 1) * self._stride - self.scored) < len(totals):
            self._points.append([self.scored + row, int(records[row - 1]), *totals[row].tolist()])
            if len(self._points) == MAX_POINTS:
                self._points = self._points[1::2]
                self._stride *= 2

    def overall(self) -> dict[str, float | None]:
        means = (self._totals / self.scored).tolist() if self.scored else [None] * 3
        return dict(zip(self.names, means, strict=True))

    def rolling(self) -> float | None:
        return float(self._recent.mean()) if self.scored else None

    def details(self) -> dict[str, Any]:
        """Return what a snapshot carries. Each point covers the records since the one before."""
        points = np.array([[0.0] * 5, *self._points])
        means = np.diff(points[:, 2:], axis=0) / self._stride
        history = [
            {"records": point[1], **dict(zip(self.names, mean, strict=True))}
            for point, mean in zip(self._points, means.tolist(), strict=True)
        ]
        return {self.names[0]: self.overall()[self.names[0]], "history": history}

    def state(self) -> dict[str, Any]:
        return {name.lstrip("_"): value for name, value in vars(self).items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, blank in vars(self).items():
            value = state[name.lstrip("_")]
            is_array = isinstance(blank, np.ndarray)
            setattr(self, name, np.array(value, dtype=blank.dtype) if is_array else value)


class ClassScores(Scores):
    """Accuracy, beside always guessing the commonest label so far and repeating the last."""

    names = ("accuracy", "majority", "repeat_last")

    def __init__(self) -> None:
        super().__init__()
        # Numbered here, not by the model, which may be swapped for another snapshot.
        self._classes: list[Label] = []
        self._counts = np.zeros(0, dtype=np.int64)
        self._confusion = np.zeros((0, 0), dtype=np.int64)  # by label, then prediction
        self._leader = -1
        self._last = -1

    def width(self) -> int:
        return max(len(self._classes), 1)

    def code(self, values: NDArray[Any], classes: list[Label]) -> NDArray[np.float64]:
        if classes == self._classes[: len(classes)]:
            return np.where(values < 0, np.nan, values)
        known = {label_text(label): code for code, label in enumerate(self._classes)}
        new = [label for label in classes if label_text(label) not in known]
        known.update((label_text(label), code) for code, label in enumerate(new, len(known)))
        if new:
            self._classes = self._classes + new
            self._counts = np.pad(self._counts, (0, len(new)))
            self._confusion = np.pad(self._confusion, (0, len(new)))
        return np.array([*(known[label_text(label)] for label in classes), np.nan])[values]

    def _score(self, labels: NDArray[Any], predictions: NDArray[Any]) -> NDArray[Any]:
        labels = labels.astype(np.int32)
        predicted = ~np.isnan(predictions)
        np.add.at(self._confusion, (labels[predicted], predictions[predicted].astype(np.int32)), 1)
        previous = np.concatenate([[self._last], labels[:-1]])
        self._last = int(labels[-1])
        guesses = np.column_stack([predictions, self._leaders(labels), previous])
        return guesses == labels[:, None]

    def _leaders(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Return the commonest label before each row. On a tie the earlier leader stays."""
        rows = np.arange(len(labels))
        in_batch = np.bincount(labels, minlength=len(self._counts))
        order = np.argsort(labels, kind="stable")
        count_so_far = np.empty(len(labels), dtype=np.int64)
        count_so_far[order] = (
            rows + 1 + (self._counts + in_batch - in_batch.cumsum())[labels[order]]
        )
        highest = np.maximum.accumulate(np.concatenate([[self._counts.max()], count_so_far]))
        last_rise = np.maximum.accumulate(np.where(np.diff(highest) > 0, rows, -1))
        leaders = np.concatenate([[self._leader], np.append(labels, self._leader)[last_rise]])
        self._counts += in_batch
        self._leader = int(leaders[-1])
        return leaders[:-1]

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._confusion = self._confusion.reshape(len(self._classes), len(self._classes))

    def details(self) -> dict[str, Any]:
        confusion = {"classes": self._classes, "counts": self._confusion.tolist()}
        return {**super().details(), "confusion": confusion}


class ErrorScores(Scores):
    """Mean absolute error, beside always guessing the mean so far and repeating the last."""

    names = ("mae", "mean", "repeat_last")

    def __init__(self) -> None:
        super().__init__()
        self._seen = 0
        self._sum = 0.0
        self._last = 0.0

    def code(self, values: NDArray[Any], classes: list[Label]) -> NDArray[np.float64]:
        return values.astype(np.float64)

    def _score(self, labels: NDArray[Any], predictions: NDArray[Any]) -> NDArray[Any]:
        sums = np.cumsum(np.concatenate([[self._sum], labels]))
        means = sums[:-1] / np.maximum(self._seen + np.arange(len(labels)), 1)
        previous = np.concatenate([[self._last], labels[:-1]])
        self._seen += len(labels)
        self._sum, self._last = float(sums[-1]), float(labels[-1])
        return np.abs(np.column_stack([predictions, means, previous]) - labels[:, None])
