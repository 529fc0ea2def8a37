"""Gathering the answers to a batch's parts into one outcome."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.base.outcome import Answer, Drift, Label, Outcome
from streamtree.engine.tree.layout import NONE
from streamtree.model.intake import Loaded

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Outcomes:
    """A class keeps one column for the whole batch, even if it loses its slot in the model."""

    def __init__(
        self, asked: NDArray[Any], is_regressor: bool, explain: bool, shares: bool
    ) -> None:
        self.asked, self._is_regressor, self._keeps_shares = asked, is_regressor, shares
        self._predictions = np.full(len(asked), np.nan if is_regressor else NONE)
        self._labels = self._predictions.copy()
        self._places: dict[Label, int] = {}
        # Column by column, as frames hold it. Rows are NaN unless they are filled.
        self._table, self._is_filled = np.empty((len(asked), 0)), np.zeros(len(asked), bool)
        self.refused: dict[int, str] = {}
        self.drifts: list[Drift] = []
        self.paths: list[Any] | None = [None] * len(asked) if explain else None

    def place(self, classes: Any) -> list[int]:
        return [self._places.setdefault(label, len(self._places)) for label in classes]

    def _shares(self) -> NDArray[Any]:
        """Return the table, with room for each class so far."""
        old, width = self._table, len(self._places) * self._keeps_shares
        if (n_old := old.shape[1]) < width:
            self._table = np.empty((len(old), max(width, 2 * n_old)), order="F")
            self._table[:, :n_old], self._table[self._is_filled, n_old:] = old, np.nan
        return self._table

    def _fill(self, rows: slice, columns: list[int], shares: Any) -> None:
        table = self._shares()
        if len(columns) < table.shape[1]:
            table[rows] = np.nan
        are_first = columns == list(range(len(columns)))
        table[rows, slice(len(columns)) if are_first else columns] = shares
        self._is_filled[rows] = True

    def add_run(self, start: int, loaded: Loaded, classes: list[Label]) -> None:
        rows = slice(start, start + len(loaded.winners))
        asked = self.asked[rows]
        if self._is_regressor:
            self._predictions[rows] = np.where(asked, loaded.answers[:, 0], np.nan)
            self._labels[rows] = loaded.targets
            return
        columns = self.place(classes)
        places, winners = np.array([*columns, NONE]), np.where(asked, loaded.winners, NONE)
        self._predictions[rows] = places[winners]
        self._labels[rows] = places[np.fmax(loaded.targets, NONE).astype(np.intp)]
        if self._keeps_shares:
            loaded.answers[winners == NONE] = np.nan
            for label, row in loaded.new_classes.items():
                loaded.answers[: row + 1, label] = np.nan
            self._fill(rows, columns, loaded.answers)

    def add_answer(self, row: int, answer: Answer) -> None:
        for items, item in ((self._predictions, answer.prediction), (self._labels, answer.label)):
            if item is not None:
                items[row] = item if self._is_regressor else self.place([item])[0]
        if self._keeps_shares and (shares := answer.probabilities):
            self._fill(slice(row, row + 1), self.place(shares), [[*shares.values()]])
        if answer.dropped:
            self.drifts.append(Drift(row, answer.dropped))
        if self.paths is not None:
            self.paths[row] = answer.path

    def outcome(self) -> Outcome:
        table = self._shares()[:, : len(self._places)]
        table[~self._is_filled] = np.nan
        classes, predictions = list(self._places), self._predictions
        return Outcome(
            classes, table, predictions, self._labels, self.refused, self.drifts, self.paths
        )
