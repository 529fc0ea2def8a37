"""How good the predictions were, beside two baselines. Nothing depends on the batches' sizes."""

import abc
import math
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.base.outcome import Answer, Outcome

# Scored records in the rolling score.
RECENT = 1_000
# The history starts with a point for every 25 scored records, and halves its detail when full.
FIRST_STRIDE = 25
MAX_POINTS = 200
# Scoring has a fixed cost for each call, so single records wait until an eighth as many have come
# as are scored, within these bounds. Each of a worker's many small models so keeps few.
FEWEST_TOGETHER, MOST_TOGETHER = 512, 8_192


class Scores(abc.ABC):
    """Running totals of three scores: the model's, a constant guess's and the last label's.

    Labelled records are taken in as rows of numbers: the label, the prediction or NaN, what else
    a subclass needs, and last how many records had been read.
    """

    names: tuple[str, str, str]
    _columns: int

    def __init__(self) -> None:
        self._scored = 0
        self._totals = np.zeros(3)
        self._recent = np.zeros(0)
        self._stride = FIRST_STRIDE
        self._points: list[list[float]] = []  # scored, records read, then the three totals
        self._pending = array("d")
        self._most_pending = FEWEST_TOGETHER * self._columns

    @abc.abstractmethod
    def _row(self, label: Any, answer: Answer) -> tuple[float, ...]: ...

    @abc.abstractmethod
    def _rows(self, outcome: Outcome) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        """Return which of the outcome's rows have a label, and the columns of those."""

    @abc.abstractmethod
    def _guesses(self, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Take in labels, and return what the two baselines said before each."""

    @abc.abstractmethod
    def _score(self, guesses: Any, labels: Any) -> NDArray[Any]: ...

    @abc.abstractmethod
    def _count(self, rows: NDArray[Any], weight: int) -> None:
        """Add predicted rows to the further figures, or with -1 take them back."""

    @abc.abstractmethod
    def _relabel(self, old: float, new: float) -> float:
        """Tell the baselines of a correction, and return the constant guess."""

    @abc.abstractmethod
    def _further_figures(self) -> dict[str, Any]: ...

    def width(self) -> int:
        """Return how many numbers a prediction holds."""
        return 1

    def add(self, outcome: Outcome, records: NDArray[Any]) -> int:
        """Score a batch, and return how many labels it had. `records` numbers its rows."""
        self._catch_up()
        labelled, columns = self._rows(outcome)
        if labelled.any():
            self._take(np.column_stack([*columns, records[labelled]]))
        return len(columns[0])

    def add_one(self, label: Any, answer: Answer, records: int) -> None:
        """Score the answer that a record was given, when `records` have been read."""
        self._pending.extend((*self._row(label, answer), records))
        if len(self._pending) >= self._most_pending:
            self._catch_up()

    def correct(self, old: Any, new: Any, answer: Answer) -> None:
        """Score an answer again, under another label."""
        self._catch_up()
        rows = np.array([self._row(old, answer), self._row(new, answer)])
        constant = self._relabel(*rows[:, 0].tolist())
        if answer.prediction is not None:
            self._count(rows[:1], -1)
            self._count(rows[1:], 1)
            before, after = self._score(np.array([rows[0, 1], constant]), rows[:, :1]) * 1.0
            self._totals[:2] += after - before

    def _catch_up(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, array("d")
            self._take(np.array(pending).reshape(-1, self._columns))
            together = min(max(self._scored // 8, FEWEST_TOGETHER), MOST_TOGETHER)
            self._most_pending = together * self._columns

    def _take(self, rows: NDArray[Any]) -> None:
        guesses = np.column_stack([rows[:, 1], *self._guesses(rows[:, 0])])
        # As in river, a record that met an empty model is not scored.
        predicted = ~np.isnan(rows[:, 1])
        rows, scores = rows[predicted], self._score(guesses, rows[:, :1])[predicted]
        self._count(rows, 1)
        totals = running_sums(self._totals, scores)
        self._mark_points(totals, rows[:, -1])
        self._scored += len(scores)
        self._totals = totals[-1].copy()
        self._recent = np.concatenate([self._recent, scores[-RECENT:, 0]])[-RECENT:]

    def _mark_points(self, totals: NDArray[Any], records: NDArray[Any]) -> None:
        while (row := (len(self._points) + 1) * self._stride - self._scored) < len(totals):
            self._points.append([self._scored + row, int(records[row - 1]), *totals[row].tolist()])
            if len(self._points) == MAX_POINTS:
                self._points = self._points[1::2]
                self._stride *= 2

    def figures(self) -> dict[str, Any]:
        """Return the scores over the whole stream, as the summary has them."""
        self._catch_up()
        means = (self._totals / self._scored).tolist() if self._scored else [None] * 3
        return {
            "scored": self._scored,
            self.names[0]: means[0],
            **self._further_figures(),
            "baselines": dict(zip(self.names[1:], means[1:], strict=True)),
        }

    def rolling(self) -> float | None:
        self._catch_up()
        return float(self._recent.mean()) if self._scored else None

    def details(self) -> dict[str, Any]:
        """Return what a snapshot adds. Each point covers the records since the one before."""
        self._catch_up()
        points = np.array([[0.0] * 5, *self._points])
        # Corrections count where they come, and many at once could take a point out of range.
        top = 1 if self.names[0] == "accuracy" else None
        means = (np.diff(points[:, 2:], axis=0) / self._stride).clip(0, top)
        history = [
            {"records": point[1], **dict(zip(self.names, mean, strict=True))}
            for point, mean in zip(self._points, means.tolist(), strict=True)
        ]
        return {"history": history}

    def _saved(self) -> list[str]:
        return ["scored", "totals", "recent", "stride", "points"]

    def state(self) -> dict[str, Any]:
        self._catch_up()
        return {name: getattr(self, f"_{name}") for name in self._saved()}

    def restore(self, state: dict[str, Any]) -> None:
        """Figures that the state lacks are counted from here on."""
        for name in state.keys() & self._saved():
            blank, value = getattr(self, f"_{name}"), state[name]
            is_array = isinstance(blank, np.ndarray)
            setattr(self, f"_{name}", np.array(value, dtype=blank.dtype) if is_array else value)


def running_sums(start: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Sum one by one from the old totals, so that rounding is the same for any batches."""
    return np.cumsum(np.vstack([start, rows]), axis=0)


class ErrorScores(Scores):
    """Mean absolute error, beside always guessing the mean so far and repeating the last."""

    names = ("mae", "mean", "repeat_last")
    _columns = 3

    def __init__(self) -> None:
        super().__init__()
        self._seen = 0
        self._sum = 0.0
        self._last = 0.0
        # Labels are measured from the first, so that their squares keep their precision.
        self._origin: float | None = None
        self._moments = np.zeros(4)  # sums of 1, the squared error, the label and its square

    def _row(self, label: Any, answer: Answer) -> tuple[float, ...]:
        return label, math.nan if answer.prediction is None else answer.prediction

    def _rows(self, outcome: Outcome) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        labelled = ~np.isnan(outcome.labels)
        labelled[list(outcome.refused)] = False
        return labelled, [outcome.labels[labelled], outcome.predictions[labelled]]

    def _guesses(self, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        sums = np.cumsum(np.concatenate([[self._sum], labels]))
        means = sums[:-1] / np.maximum(self._seen + np.arange(len(labels)), 1)
        previous = np.concatenate([[self._last], labels[:-1]])
        self._seen += len(labels)
        self._sum, self._last = float(sums[-1]), float(labels[-1])
        if self._origin is None:
            self._origin = float(labels[0])
        return means, previous

    def _score(self, guesses: Any, labels: Any) -> NDArray[Any]:
        return np.abs(guesses - labels)

    def _count(self, rows: NDArray[Any], weight: int) -> None:
        labels, errors = rows[:, 0] - (self._origin or 0), rows[:, 0] - rows[:, 1]
        terms = np.column_stack([np.ones(len(rows)), errors**2, labels, labels**2])
        self._moments = running_sums(self._moments, weight * terms)[-1].copy()

    def _relabel(self, old: float, new: float) -> float:
        self._sum += new - old
        return self._sum / max(self._seen, 1)

    def _further_figures(self) -> dict[str, Any]:
        count, squared_error, total, squares = self._moments.tolist()
        if not count:
            return {"rmse": None, "r2": None}
        spread = squares - total * total / count
        return {
            "rmse": math.sqrt(max(squared_error, 0) / count),
            "r2": 1 - squared_error / spread if spread > 0 else None,
        }

    def _saved(self) -> list[str]:
        return [*super()._saved(), "seen", "sum", "last", "origin", "moments"]
