"""The path for models that have only a few records in a batch.

`Step` costs milliseconds a call, whatever the number of records. Here each record goes to its model
alone, which takes microseconds, and the lines of all the models are encoded together.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamtree.base.outcome import Label, Outcome
from streamtree.base.records import Batch, Prepared
from streamtree.cluster.keyed_step import KeyedStep
from streamtree.errors import RecordError
from streamtree.formats.decoded import nulls, with_reasons
from streamtree.loop.encode import encode_predictions
from streamtree.loop.scores import label_text
from streamtree.loop.step import Lines, Output, reject_lines

# From this many records of one model, `Step`'s columns repay their fixed cost.
MANY_RECORDS = 200


class Row(NamedTuple):
    features: dict[str, Any]
    label: Any
    id: Any
    error: str | None


class Answer(NamedTuple):
    row: int  # in the batch
    number: int  # in the model's own stream
    id: Any
    probabilities: dict[Label, float]
    prediction: Any
    label: Any


def rows_of(prepared: Prepared) -> list[Row]:
    size, frame = len(prepared.errors), prepared.features
    features: Iterable[Any] = frame.iter_rows(named=True) if frame.width else [{}] * size
    ids = itertools.repeat(None) if prepared.ids is None else prepared.ids.to_list()
    return list(
        map(Row, features, prepared.labels.to_list(), ids, prepared.errors.to_list(), strict=False)
    )


def needs_join(step: KeyedStep, rows: list[Row]) -> bool:
    """Tell whether any of these rows waits for a label, or may be a label that comes late."""
    waiting = step.late.records
    for features, label, id, error in rows:
        if id is None or error is not None:
            continue
        if label is None or (waiting and label_text(id) in waiting):
            return True
        if all(value is None for value in features.values()):
            return True
    return False


@dataclass
class Singles:
    """Gathers the answers to one batch."""

    batch: Batch
    has_ids: bool
    _reasons: dict[int, str] = field(default_factory=dict)
    # By the text of the classes, since to a dict the classes 1 and True are the same.
    _answers: dict[str, tuple[list[Label], list[Answer]]] = field(default_factory=dict)

    def process(self, step: KeyedStep, start: int, rows: list[Row]) -> None:
        """Predict, then learn, a model's rows. The first is row `start` of the batch."""
        answers, counts = [], step.counts
        answer = _answer_number if step.model.is_regressor else _answer_class
        for at, row in enumerate(rows, start):
            counts.records += 1
            reason = row.error
            if reason is None:
                try:
                    answers.append(Answer(at, counts.records, row.id, *answer(step, row)))
                except RecordError as error:
                    reason = str(error)
            if reason is None:
                counts.predicted += 1
                counts.learned += row.label is not None
            else:
                counts.rejected += 1
                self._reasons[at] = reason
        if step.encodes and answers:
            classes = step.model._learner.vocabulary.sorted_classes
            self._answers.setdefault(repr(classes), (classes, []))[1].extend(answers)

    def outputs(self, *, regression: bool) -> Iterator[Output]:
        for classes, answers in self._answers.values():
            # Encoding costs a call whenever the known classes change. A model only gains them,
            # so this leaves its own lines in order.
            answers.sort(key=lambda answer: len(answer.probabilities))
            rows, numbers, ids, *said = zip(*answers, strict=True)
            outcome = _number_outcome(*said) if regression else _class_outcome(classes, *said)
            origin = self.batch.origin[list(rows)]
            id_column = pl.Series(ids, dtype=pl.Object) if self.has_ids else None
            text = encode_predictions(outcome, id_column, np.array(numbers), origin)
            yield Output(predictions=Lines(text, origin["key"]))
        if self._reasons:
            reasons = with_reasons(nulls(len(self.batch.records)), self._reasons)
            yield Output(rejects=reject_lines(self.batch, reasons))


def _answer_class(step: KeyedStep, row: Row) -> tuple[dict[Label, float], Any, Any]:
    learner = step.model._learner
    probabilities = learner.predict_probabilities(row.features)
    prediction = learner.predict_label(row.features)
    if row.label is None:
        return probabilities, prediction, None
    learner.learn(row.features, row.label, 1)
    vocabulary = learner.vocabulary
    label = vocabulary.find_class(vocabulary.check_label(row.label))
    step.score_one(label, vocabulary.class_numbers.get(prediction, -1))
    return probabilities, prediction, vocabulary.classes[label]


def _answer_number(step: KeyedStep, row: Row) -> tuple[dict[Label, float], Any, Any]:
    prediction = step.model.predict_one(row.features)
    if row.label is not None:
        step.model.learn_one(row.features, row.label)
        step.score_one(row.label, prediction)
    return {}, prediction, row.label


def _class_outcome(
    classes: list[Label], probabilities: Any, predictions: Any, labels: Any
) -> Outcome:
    table = np.array([[row.get(each, math.nan) for each in classes] for row in probabilities])
    codes = {label: code for code, label in enumerate(classes)} | {None: -1}
    said, true = (np.array([codes[label] for label in each]) for each in (predictions, labels))
    return Outcome(classes, table, said, true)


def _number_outcome(_: Any, predictions: Any, labels: Any) -> Outcome:
    empty = np.empty((len(labels), 0))
    return Outcome([], empty, np.array(predictions, np.float64), np.array(labels, np.float64))
