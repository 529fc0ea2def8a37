"""A classifier's scores: accuracy and log loss, and those of its positive class."""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtree.base.labels import label_key
from streamtree.base.limits import MAX_CLASSES
from streamtree.base.outcome import Answer, Label, Outcome
from streamtree.base.threshold import rarer
from streamtree.loop.ranking import Ranking
from streamtree.loop.scores import Scores, running_sums

# A label that was given no probability costs about 34.5 nats, as in river, and not infinity.
LEAST_PROBABILITY = 1e-15


class ClassScores(Scores):
    """Accuracy, beside always guessing the commonest label so far and repeating the last.

    A row also holds the probabilities of its label and of the ranked class. That is the positive
    class if one was named, and else the first seen: of two, either ranks as well as the other.
    """

    names = ("accuracy", "majority", "repeat_last")
    _columns = 5

    def __init__(self, positive: Any = None) -> None:
        super().__init__()
        self._named = positive
        # Numbered here, since a model reuses its numbers and a snapshot may be swapped.
        self._classes: list[Label] = []
        self._codes: dict[str, int] = {}
        self._counts = np.zeros(0, dtype=np.int64)
        self._confusion = np.zeros((0, 0), dtype=np.int64)  # by label, then prediction
        self._leader = -1
        self._last = -1
        self._loss = np.zeros(2)  # how many records had probabilities, and their summed loss
        self._ranked = None if positive is None else label_key(positive)
        self._ranking = Ranking()

    def width(self) -> int:
        return max(len(self._classes), 1)

    def _code(self, label: Label) -> int:
        """Number a label. Past the limit, a hash tells labels apart without storing them."""
        code = self._codes.get(key := label_key(label))
        if code is not None:
            return code
        if len(self._classes) == MAX_CLASSES:
            return MAX_CLASSES + zlib.crc32(key.encode())
        if self._ranked is None:
            self._ranked = key
        self._classes.append(label)
        return self._codes.setdefault(key, len(self._codes))

    def _row(self, label: Any, answer: Answer) -> tuple[float, ...]:
        code, probabilities = self._code(label), answer.probabilities
        guess = math.nan if answer.prediction is None else self._code(answer.prediction)
        if not probabilities:
            return code, guess, math.nan, math.nan
        ranked = 0.0
        if self._named is not None or len(self._classes) <= 2:
            for each in probabilities:
                if label_key(each) == self._ranked:
                    ranked = probabilities[each]
        return code, guess, probabilities.get(label, 0.0), ranked

    def _rows(self, outcome: Outcome) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        labelled = outcome.labels >= 0
        labelled[list(outcome.refused)] = False
        rows = np.flatnonzero(labelled)
        labels, predictions = outcome.labels[rows], outcome.predictions[rows]
        keys = list(map(label_key, outcome.classes))
        codes = np.array([*(self._codes.get(key, np.nan) for key in keys), np.nan])
        if np.isnan(codes[:-1]).any():
            # In the order in which single rows would bring them.
            met = np.column_stack([labels, predictions]).ravel()
            for index in dict.fromkeys(met[np.isnan(codes[met]) & (met >= 0)].tolist()):
                codes[index] = self._code(outcome.classes[index])
        table, own, ranked = outcome.probabilities, np.zeros(len(rows)), np.zeros(len(rows))
        known = labels < table.shape[1]  # a snapshot gives other labels no probability
        own[known] = np.nan_to_num(table[rows[known], labels[known]])
        if self._ranked in keys[: table.shape[1]]:
            ranked = np.nan_to_num(table[rows, keys.index(self._ranked)])
        return labelled, [codes[labels], codes[predictions], own, ranked]

    def _make_room(self) -> None:
        if new := len(self._classes) - len(self._counts):
            self._counts = np.pad(self._counts, (0, new))
            self._confusion = np.pad(self._confusion, (0, new))

    def _guesses(self, labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        self._make_room()
        previous = np.concatenate([[self._last], labels[:-1]])
        self._last = int(labels[-1])
        listed = labels < MAX_CLASSES
        leaders = self._leaders(labels[listed].astype(np.int16))
        return leaders[listed.cumsum() - listed], previous

    def _leaders(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Return the commonest label before each row and after all. On a tie the leader stays."""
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
        return leaders

    def _score(self, guesses: Any, labels: Any) -> NDArray[Any]:
        return guesses == labels

    def _count(self, rows: NDArray[Any], weight: int) -> None:
        pairs = rows[np.maximum(rows[:, 0], rows[:, 1]) < MAX_CLASSES, :2].astype(np.intp)
        np.add.at(self._confusion, tuple(pairs.T), weight)
        labels, _, own, ranked = rows[~np.isnan(rows[:, 2]), :4].T
        terms = np.column_stack([np.ones(len(own)), -np.log(np.maximum(own, LEAST_PROBABILITY))])
        self._loss = running_sums(self._loss, weight * terms)[-1].copy()
        if self._named is None and len(self._classes) > 2:
            self._ranking = Ranking()
        else:
            hits = labels == self._codes.get(self._ranked or "", -1)
            self._ranking.add(ranked.clip(0, 1), hits, weight)

    def _relabel(self, old: float, new: float) -> float:
        self._make_room()
        for code, change in ((old, -1), (new, 1)):
            if code < MAX_CLASSES:
                self._counts[int(code)] += change
        if self._counts.max() > self._counts[self._leader]:
            self._leader = int(self._counts.argmax())
        return self._leader

    def label_counts(self) -> dict[str, int]:
        """Return how often each label has come, by its key."""
        self._catch_up()
        return {key: n for key, n in zip(self._codes, self._counts.tolist(), strict=True) if n}

    def _positive(self) -> tuple[int | None, Ranking]:
        """Return the positive class's code, if there is such a class yet, and its ranking."""
        if self._named is not None:
            return self._codes.get(label_key(self._named)), self._ranking
        if len(self._classes) != 2:
            return None, self._ranking
        key = rarer(self._codes, self.label_counts())
        return self._codes[key], self._ranking if key == self._ranked else self._ranking.flipped()

    def _further_figures(self) -> dict[str, Any]:
        confusion, (count, loss) = self._confusion, self._loss.tolist()
        shares = confusion / max(int(confusion.sum()), 1)
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        figures: dict[str, Any] = {
            "log_loss": max(loss, 0.0) / count if count else None,
            "kappa": _ratio(shares.trace() - chance, 1 - chance) if self._scored else None,
        }
        code, ranking = self._positive()
        if code is None:
            return figures
        return figures | {
            "positive": self._classes[code],
            "precision": _ratio(confusion[code, code], confusion[:, code].sum()),
            "recall": _ratio(confusion[code, code], confusion[code].sum()),
            **ranking.figures(),
        }

    def details(self) -> dict[str, Any]:
        history = super().details()
        confusion = {"classes": list(self._classes), "counts": self._confusion.tolist()}
        code, ranking = self._positive()
        return history | {"confusion": confusion} | ({} if code is None else ranking.curves())

    def _saved(self) -> list[str]:
        own = ["classes", "counts", "confusion", "leader", "last", "loss"]
        return [*super()._saved(), *own]

    def state(self) -> dict[str, Any]:
        return super().state() | {"ranked": self._ranked, "ranking": vars(self._ranking)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._confusion = self._confusion.reshape(len(self._classes), len(self._classes))
        self._codes = {}
        for code, label in enumerate(self._classes):
            # Two classes of an older state may share a key; the first keeps it.
            self._codes[f"\0{code}" if label_key(label) in self._codes else label_key(label)] = code
        if self._named is None:
            self._ranked = next(iter(self._codes), None)
        # --positive may have changed. Of more than two classes, the new one's ranking starts here.
        ranking = Ranking(**state.get("ranking", {}))
        if state.get("ranked") == self._ranked:
            self._ranking = ranking
        elif self._codes.keys() == {state.get("ranked"), self._ranked}:
            self._ranking = ranking.flipped()


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole > 0 else None
