"""Predicting and learning a frame of records, with the answers that one at a time would give."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.base.limits import MAX_TARGET
from streamtree.base.outcome import Drift, Outcome
from streamtree.engine.tree.layout import NONE, UNSEEN
from streamtree.errors import RecordError
from streamtree.model.frames import Column, named_series, read_column
from streamtree.model.learner import Learner, check_target, check_weight
from streamtree.model.trail import last_path
from streamtree.model.vocabulary import Name, Value, Vocabulary, plain, sort_key

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Values, or answers, that cross into the engine at once: enough to repay the crossing, few enough
# to stay in cache and to let Ctrl-C through.
_CHUNK_CELLS, _CHUNK_ROWS = 2**21, 2**14


@dataclass
class _Chunk:
    """Consecutive rows of a frame, and what the model says about them."""

    columns: dict[Name, Column]
    labels: Column
    weights: NDArray[Any]  # 0 for rows not to learn
    asked: NDArray[Any]
    paths: list[Any] | None
    answers: NDArray[Any] = field(init=False)  # [row, class]; NaN for classes not yet known
    winners: NDArray[Any] = field(init=False)
    targets: NDArray[Any] = field(init=False)  # NaN if there is no label or it is of no class
    refused: dict[int, str] = field(default_factory=dict)
    drifts: list[Drift] = field(default_factory=list)


def _is_missing(value: Any) -> bool:
    try:
        return plain(value) is None
    except TypeError:
        return False


def _has_value(column: Column) -> NDArray[Any]:
    if column.distinct is None:
        return ~np.isnan(column.items)
    return np.array([not _is_missing(value) for value in column.distinct] + [False])[column.items]


def _in_order_of_use(codes: NDArray[Any], count: int) -> list[int]:
    first_rows = np.full(count + 1, len(codes))
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    used = np.flatnonzero(first_rows[:-1] < len(codes))
    return used[np.argsort(first_rows[used])].tolist()


def _check_column(vocabulary: Vocabulary, name: Name, column: Column) -> tuple[bool, list[Any]]:
    """Return whether a column is nominal, and its distinct values as the model takes them."""
    if column.distinct is None:
        return False, []
    known = vocabulary.categories[name].codes if name in vocabulary.categories else {}
    checked = [
        value if type(value) is str and value in known else vocabulary.check_value(name, value)
        for value in column.distinct
    ]
    kinds = {vocabulary.is_nominal(name, value) for value in checked if value is not None}
    if len(kinds) > 1:
        raise RecordError("the feature's kind depends on which row comes first")
    return any(kinds), checked


def _add_features(vocabulary: Vocabulary, chunk: _Chunk, checked: dict[Name, Any]) -> None:
    arrivals, learned = [], chunk.weights > 0
    for name, (nominal, distinct) in checked.items():
        if name not in vocabulary.numbers:
            column = chunk.columns[name]
            rows = _has_value(Column(column.items, column.distinct and distinct)) & learned
            if rows.any():
                arrivals.append((int(rows.argmax()), sort_key(name), name, nominal))
    vocabulary.check_room(len(arrivals), 0)
    if arrivals:
        vocabulary.add_features([(name, nominal) for *_, name, nominal in sorted(arrivals)])


def _encode(vocabulary: Vocabulary, name: Name, chunk: _Chunk, distinct: list[Value]) -> Any:
    column = chunk.columns[name]
    if column.distinct is None:
        return column.items
    numbers: list[Any] = distinct
    if name in vocabulary.categories:
        categories = vocabulary.categories[name]
        if any(value not in categories.codes for value in distinct):
            learned = _in_order_of_use(column.items[chunk.weights > 0], len(distinct))
            values = dict.fromkeys(distinct[code] for code in learned)
            categories.add([v for v in values if v is not None and v not in categories.codes])
        numbers = [v if v is None else categories.codes.get(v, UNSEEN) for v in distinct]
    return np.array([*numbers, None], np.float64)[column.items]


def _check_labels(learner: Learner, chunk: _Chunk) -> list[Any]:
    """Return the distinct labels as the model takes them, with None for missing."""
    labels = chunk.labels
    if labels.distinct is None:
        if (np.abs(labels.items) > MAX_TARGET).any():
            raise RecordError("a target is too large")
        return []
    check = check_target if learner.is_regressor else learner.vocabulary.check_label
    checked = [None if _is_missing(label) else check(label) for label in labels.distinct]
    if not learner.is_regressor:
        new = [label for label in checked if label not in learner.vocabulary.class_numbers]
        learner.vocabulary.check_room(0, len(new) - new.count(None))
    return checked


def _encode_labels(learner: Learner, chunk: _Chunk, distinct: list[Any]) -> Any:
    vocabulary, labels = learner.vocabulary, chunk.labels
    if labels.distinct is None:
        return np.ascontiguousarray(labels.items)
    if not learner.is_regressor:
        for code in _in_order_of_use(labels.items[chunk.weights > 0], len(distinct)):
            if vocabulary.find_class(distinct[code]) is None:
                vocabulary.add_classes([distinct[code]])
        distinct = [None if label is None else vocabulary.find_class(label) for label in distinct]
    return np.array([*distinct, None], np.float64)[labels.items]


def _run_as_columns(learner: Learner, chunk: _Chunk) -> None:
    """Run a chunk in the engine. Raise RecordError, with nothing learned, if any row is odd."""
    vocabulary, engine, size = learner.vocabulary, learner.engine, len(chunk.asked)
    learner.make_room(int(np.count_nonzero(chunk.weights)))
    checked = {name: _check_column(vocabulary, name, each) for name, each in chunk.columns.items()}
    labels = _check_labels(learner, chunk)
    _add_features(vocabulary, chunk, checked)
    known_before = engine.store.n_classes
    chunk.targets = _encode_labels(learner, chunk, labels)
    names = [name for name in chunk.columns if name in vocabulary.numbers]
    values = np.empty((len(names), size))
    for at, name in enumerate(names):
        values[at] = _encode(vocabulary, name, chunk, checked[name][1])
    features = np.array([vocabulary.numbers[name] for name in names], np.int32)
    answers = np.empty((size * len(engine.trees), max(engine.store.n_classes, 1)))
    chunk.winners = np.full(size, NONE, np.int32)
    chunk.answers = answers[:: len(engine.trees), : engine.store.n_classes]
    asked = chunk.asked | (chunk.weights > 0) if learner.drift else chunk.asked
    engine.load_batch(values=values, features=features, targets=chunk.targets, asked=asked)
    engine.load_batch(weights=chunk.weights, answers=answers, winners=chunk.winners)
    if learner.drift is None and chunk.paths is None:
        engine.run_batch(0, size)
    else:
        _step_through(learner, chunk)
    for label in range(known_before, engine.store.n_classes):
        first_learned = int(((chunk.targets == label) & (chunk.weights > 0)).argmax())
        chunk.answers[: first_learned + 1, label] = np.nan


def _step_through(learner: Learner, chunk: _Chunk) -> None:
    """Run the loaded batch a row at a time, for what must look at the model between rows."""
    answers = chunk.answers[:, 0] if learner.is_regressor else chunk.winners
    targets = chunk.targets.tolist()
    for row, weight in enumerate(chunk.weights.tolist()):
        if chunk.paths is not None and chunk.asked[row]:
            record = {name: column.cell(row) for name, column in chunk.columns.items()}
            learner.predict(record)
            chunk.paths[row] = last_path(learner)
        learner.engine.run_batch(row, row + 1)
        if weight and (dropped := learner.watch(answers.item(row), targets[row])):
            chunk.drifts.append(Drift(row, dropped))


def _run_as_records(learner: Learner, chunk: _Chunk, stop_at_refusal: bool) -> None:
    vocabulary, size = learner.vocabulary, len(chunk.asked)
    chunk.winners, chunk.targets = np.full(size, NONE), np.full(size, np.nan)
    answers: dict[int, NDArray[Any]] = {}
    for row, weight in enumerate(chunk.weights.tolist()):
        record = {name: column.cell(row) for name, column in chunk.columns.items()}
        label = chunk.labels.cell(row)
        try:
            winner, store = learner.predict(record), learner.engine.store
            answer = learner.engine.model.answers.view()[: store.n_classes].copy()
            path = last_path(learner) if chunk.paths is not None and chunk.asked[row] else None
            if weight and (dropped := learner.learn(record, label, weight)):
                chunk.drifts.append(Drift(row, dropped))
            if learner.is_regressor and not _is_missing(label):
                chunk.targets[row] = check_target(label)
            elif not _is_missing(label):
                chunk.targets[row] = vocabulary.find_class(vocabulary.check_label(label))
        except RecordError as error:
            chunk.refused[row] = str(error)
            if stop_at_refusal:
                break
            continue
        chunk.winners[row], answers[row] = winner, answer
        if chunk.paths is not None:
            chunk.paths[row] = path
    chunk.answers = np.full((size, learner.engine.store.n_classes), np.nan)
    for row, answer in answers.items():
        chunk.answers[row, : len(answer)] = answer


def _read_frame(learner: Learner, X: Any, y: Any) -> tuple[dict[Name, Column], Column]:
    vocabulary = learner.vocabulary
    series, size = named_series(X)
    learns = y is not None and not learner.engine.rules.frozen
    columns = {
        vocabulary.check_name(name): read_column(
            each, as_numbers=not vocabulary.is_nominal(name, 0)
        )
        for name, each in series
        if learns or name in vocabulary.numbers
    }
    if y is None:
        return columns, Column(np.full(size, -1), [])
    labels = read_column(y, as_numbers=learner.is_regressor)
    if series and len(labels.items) != size:
        raise RecordError(f"X has {size:,} rows, but y has {len(labels.items):,}")
    return columns, labels


def _weights(learner: Learner, labels: Column, w: Any, strict: bool) -> NDArray[Any]:
    has_label = _has_value(labels)
    if strict and not has_label.all():
        raise RecordError(f"row {has_label.argmin()} has no label; nothing was learned")
    weights = np.asarray(w)
    if weights.ndim and weights.shape != has_label.shape:
        raise RecordError(f"y has {len(has_label):,} rows, but w has {len(weights):,}")
    for weight in np.unique(weights).tolist() if weights.ndim else [w]:
        check_weight(weight)
    return (has_label * weights * (not learner.engine.rules.frozen)).astype(np.uint16)


def _outcome(learner: Learner, chunks: dict[int, _Chunk], asked: Any, explain: bool) -> Outcome:
    size = len(asked)
    answers = np.full((size, learner.engine.store.n_classes), np.nan)
    winners, targets = np.empty(size, np.intp), np.empty(size)
    refused: dict[int, str] = {}
    drifts, paths = [], []
    for start, chunk in chunks.items():
        rows = slice(start, start + len(chunk.asked))
        answers[rows, : chunk.answers.shape[1]] = chunk.answers
        winners[rows], targets[rows] = chunk.winners, chunk.targets
        refused |= {start + row: reason for row, reason in chunk.refused.items()}
        drifts += [Drift(start + row, dropped) for row, dropped in chunk.drifts]
        paths += chunk.paths or []
    winners[~asked] = NONE
    answers[~asked if learner.is_regressor else winners == NONE] = np.nan
    explained = paths if explain else None
    if learner.is_regressor:
        return Outcome([], answers[:, :0], answers[:, 0], targets, refused, drifts, explained)
    labels = np.fmax(targets, NONE).astype(np.intp)
    classes = list(learner.vocabulary.classes)
    return Outcome(classes, answers, winners, labels, refused, drifts, explained)


def process(
    learner: Learner, X: Any, y: Any, *, w: Any = 1, predict: Any = True, explain: bool = False,
    strict: bool = True,
) -> Outcome:  # fmt: skip
    """Predict, then learn, each row. Without `y`, only predict.

    With `strict`, the first refused row raises; otherwise the outcome lists them all.
    """
    with learner.lock:
        columns, labels = _read_frame(learner, X, y)
        weights = _weights(learner, labels, w, strict and y is not None)
        asked = np.broadcast_to(np.asarray(predict, bool), len(weights)).copy()
        engine = learner.engine
        width = max(len(columns), len(engine.trees) * engine.store.n_classes, 1)
        step, chunks = min(_CHUNK_CELLS // width + 1, _CHUNK_ROWS), {}
        for start in range(0, len(weights), step):
            stop = min(start + step, len(weights))
            chunk = chunks[start] = _Chunk(
                {name: column.cut(start, stop) for name, column in columns.items()},
                labels.cut(start, stop),
                weights[start:stop],
                asked[start:stop],
                [None] * (stop - start) if explain else None,
            )
            try:
                _run_as_columns(learner, chunk)
            except RecordError:
                _run_as_records(learner, chunk, strict)
            engine.release_scratch()
            for row, reason in chunk.refused.items() if strict else ():
                learned = "" if y is None else "; only the rows before it were learned"
                raise RecordError(f"row {start + row}: {reason}{learned}")
            if predict is False:
                chunk.answers = np.empty((stop - start, 0))
        return _outcome(learner, chunks, asked, explain)
