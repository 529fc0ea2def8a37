"""The loop's step, as one of many in a worker."""

from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from streamtree.base.records import Batch, Prepared
from streamtree.cluster.layouts import layout_of, shared_fields
from streamtree.loop.feed import RECORDS
from streamtree.loop.step import Output, Step

if TYPE_CHECKING:
    from streamtree.estimators.snapshot import Snapshot

# Scoring has a fixed cost for each call, so single records are scored once this many have come.
SCORED_TOGETHER = 64


class Tally(NamedTuple):
    """Totals that can be summed over models."""

    records: int = 0
    labels: int = 0
    predicted: int = 0
    learned: int = 0
    rejected: int = 0
    drifts: int = 0
    scored: int = 0
    score: float = 0.0  # right predictions, or the sum of absolute errors


class KeyedStep(Step):
    """Takes records that were prepared together with other models'."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.adopt(layout_of(self.fields))
        self._unscored: list[tuple[float, float, int]] = []
        self._scored, self._score_sum = 0, 0.0  # of those in `_unscored`

    def adopt(self, layout: bytes) -> None:
        self.layout, self.fields = shared_fields(layout)

    def process_prepared(self, side: str, batch: Batch, prepared: Prepared) -> Output:
        self._catch_up_scores()
        if side == RECORDS:
            return self._process_records(batch, prepared)
        return self._join_labels(batch, prepared)

    def score_one(self, label: float, prediction: float) -> None:
        """Score the newest record. Both values are coded as in an `Outcome`."""
        self._unscored.append((label, prediction, self.counts.records))
        if self.model.is_regressor:
            self._scored += 1
            self._score_sum += abs(label - prediction)
        elif prediction >= 0:
            self._scored += 1
            self._score_sum += label == prediction
        if len(self._unscored) >= SCORED_TOGETHER:
            self._catch_up_scores()

    def _catch_up_scores(self) -> None:
        if self._unscored:
            labels, predictions, numbers = map(np.array, zip(*self._unscored, strict=True))
            classes, code = self.model._learner.vocabulary.classes, self.scores.code
            self.scores.add(code(labels, classes), code(predictions, classes), numbers)
            self._unscored, self._scored, self._score_sum = [], 0, 0.0

    def tally(self) -> Tally:
        scores = self.scores
        return Tally(
            **vars(self.counts),
            scored=scores.scored + self._scored,
            score=scores._totals.item(0) + self._score_sum,
        )

    def snapshot(self, position: Any = None) -> Snapshot:
        self._catch_up_scores()
        return super().snapshot(position)

    def write(self, file: BinaryIO) -> None:
        self._catch_up_scores()
        super().write(file)

    def restore(self, file: BinaryIO) -> None:
        super().restore(file)
        self.adopt(layout_of(self.fields))
