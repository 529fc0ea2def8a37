"""Predicting and learning a frame of records, with the answers that one at a time would give."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.base.outcome import Drift, Outcome
from streamtree.errors import RecordError
from streamtree.model import intake
from streamtree.model.frames import Frame, read_labels
from streamtree.model.learner import Learner
from streamtree.model.outcomes import Outcomes
from streamtree.model.tables import Column, Table, without_rare_columns
from streamtree.model.values import check_name, check_weight, is_missing

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Values, or answers, that cross into the engine at once: enough to repay the crossing, few enough
# to stay in cache.
_CHUNK_CELLS, _CHUNK_ROWS = 2**21, 2**14
_WIDE = 64  # columns


def _weights(learner: Learner, labels: Column, w: Any, strict: bool) -> NDArray[Any]:
    has_label = labels.has_value()
    if strict and not has_label.all():
        raise RecordError(f"row {has_label.argmin()} has no label; nothing was learned")
    weights = np.asarray(w)
    if weights.ndim and weights.shape != has_label.shape:
        raise RecordError(f"y has {len(has_label):,} rows, but w has {len(weights):,}")
    are_numbers = weights.dtype.kind in "iuf" and weights.size > 1
    for weight in [weights.min(), weights.max()] if are_numbers else weights.flat:
        check_weight(weight.item() if isinstance(weight, np.generic) else weight)
    return has_label * weights.astype(np.float64) * (not learner.engine.rules.frozen)


def _told_apart(learner: Learner, name: Any) -> list[str] | None:
    """A snapshot without helpers treats all the values that it does not test alike."""
    engine, categories = learner.engine, learner.vocabulary.categories.get(name)
    if categories is None or not engine.rules.frozen or engine.model.helpers.is_on:
        return None
    return [value for value in categories.codes if type(value) is str]


def read_table(learner: Learner, frame: Frame, y: Any, w: Any, strict: bool) -> Table:
    vocabulary, learns = learner.vocabulary, y is not None and not learner.engine.rules.frozen
    found = frame.columns(
        learner.engine,
        list if learns else vocabulary.used,
        lambda name: vocabulary.is_nominal(name, 0),
        functools.partial(_told_apart, learner),
    )
    named = ((check_name(name), column) for name, column in found)
    reads_all = learns or learner.engine.model.helpers.is_on
    if (entries := frame.entries(learner.engine)) is None and reads_all and frame.width >= _WIDE:
        columns, entries = without_rare_columns(named)
    else:
        columns = dict(named)
    if y is None:
        return Table(
            columns, entries, Column(np.full(frame.height, -1), []), np.zeros(frame.height)
        )
    labels = read_labels(y, learner.engine, as_numbers=learner.is_regressor)
    if frame.width and len(labels.items) != frame.height:
        raise RecordError(f"X has {frame.height:,} rows, but y has {len(labels.items):,}")
    return Table(columns, entries, labels, _weights(learner, labels, w, strict))


def _run_together(learner: Learner, chunk: Table, start: int, outcomes: Outcomes) -> None:
    size, engine = len(chunk.weights), learner.engine
    asked, paths = outcomes.asked[start : start + size], outcomes.paths
    loaded = intake.load(learner, chunk, asked | (chunk.weights > 0) if learner.drift else asked)
    if learner.drift is None and paths is None:
        learner.runner.run_batch(size)
    else:  # these look at the model between rows
        answers = loaded.answers[:, 0] if learner.is_regressor else loaded.winners
        targets = loaded.targets.tolist()
        for row, weight in enumerate(chunk.weights.tolist()):
            if paths is not None and asked[row]:
                paths[start + row] = learner.explain(chunk.record(row))
            learner.runner.run_row(row)
            if weight and (dropped := learner.watch(answers.item(row), targets[row])):
                outcomes.drifts.append(Drift(start + row, dropped))
    outcomes.add_run(start, loaded, learner.vocabulary.classes)
    engine.intake_arrays.clear()
    learner.keep_up()


def _run_apart(
    learner: Learner, chunk: Table, start: int, outcomes: Outcomes, strict: bool
) -> None:
    outcomes.place(learner.vocabulary.classes)
    for row, weight in enumerate(chunk.weights.tolist()):
        label, explain = chunk.labels.cell(row), outcomes.paths is not None
        label, asked = None if is_missing(label) else label, outcomes.asked.item(start + row)
        try:
            answer = learner.process(chunk.record(row), label, asked, explain, weight)
        except RecordError as error:
            if strict:
                learned = "; only the rows before it were learned" if weight else ""
                raise RecordError(f"row {start + row}: {error}{learned}") from None
            outcomes.refused[start + row] = str(error)
        else:
            outcomes.add_answer(start + row, answer)


def _chunk_end(learner: Learner, table: Table, start: int) -> int:
    engine = learner.engine
    width = max(len(table.columns), len(engine.trees) * engine.store.n_classes, 1)
    weights = table.weights[start : start + min(_CHUNK_CELLS // width + 1, _CHUNK_ROWS)]
    until_census = engine.model.next_census - engine.now.learned
    if until_census < len(weights) and len(learned := np.flatnonzero(weights)) >= until_census:
        return start + int(learned[until_census - 1]) + 1
    return start + len(weights)


def run_table(learner: Learner, table: Table, outcomes: Outcomes, strict: bool) -> None:
    """With `strict`, the first refused row raises; otherwise `outcomes` lists them all."""
    start = 0
    learner.alone(learner.keep_up)
    while start < len(table.weights):
        stop = _chunk_end(learner, table, start)
        chunk = table.cut(start, stop)
        try:
            learner.alone(_run_together, learner, chunk, start, outcomes)
        except RecordError:
            _run_apart(learner, chunk, start, outcomes, strict)
        start = stop
    outcomes.place(learner.vocabulary.classes)


def process(
    learner: Learner, frame: Frame, y: Any = None, *, w: Any = 1, predict: Any = True,
    explain: bool = False, strict: bool = True, shares: bool = True,
) -> Outcome:  # fmt: skip
    """Predict, then learn, each row. Without `y`, only predict. `shares` keeps probabilities."""
    with learner.lock:
        table = learner.alone(read_table, learner, frame, y, w, strict)
        asked = np.broadcast_to(np.asarray(predict, bool), len(table.weights)).copy()
        outcomes = Outcomes(asked, learner.is_regressor, explain, shares)
        run_table(learner, table, outcomes, strict)
        return outcomes.outcome()
