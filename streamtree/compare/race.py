"""Models that see the same records in the same order, through river's one-record methods."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from streamtree.compare import peers
from streamtree.compare.results import Result
from streamtree.compare.scores import ClassCard, ErrorCard
from streamtree.errors import SettingsError
from streamtree.estimators.registry import MODELS, build_model
from streamtree.views.chart import rolling

Record = dict[str, Any]
_BASELINES = ("majority", "mean", "repeat-last")
# The peers that take about as long as our tree, so that a first comparison is quick.
_BY_DEFAULT = ("hoeffding", "adaptive-hoeffding", "naive-bayes", "logistic", "linear")
_WARM_UP_RECORDS = 20


class Entrant:
    """One model, with its scores and the processor time that it has used."""

    def __init__(self, name: str, origin: str, build: peers.Builder, regression: bool) -> None:
        self.name = name
        self.origin = origin
        self.failure: str | None = None
        self._build = build
        self._regression = regression
        self._card: Any = ErrorCard() if regression else ClassCard()
        self._model: Any = None
        self._seconds = 0.0
        self._records = 0

    def take(self, records: list[Record], labels: list[Any], numbers: NDArray[Any]) -> None:
        """Predict, then learn, each record. A model that raises is out, and the others go on."""
        if self.failure:
            return
        answers: list[Any] = []
        try:
            if self._model is None:
                self._model = self._start(records, labels)
            predict, learn = self._predictor(self._model), self._model.learn_one
            started = time.process_time()
            for record, label in zip(records, labels, strict=True):
                answer = predict(record)
                learn(record, label)
                answers.append(answer)
            self._seconds += time.process_time() - started
            if not self._records:
                answers[0] = None  # an empty regressor says 0, which `run` does not score either
            self._records += len(records)
            self._card.add(labels, answers, numbers)
        except Exception as error:
            at = numbers[min(len(answers), len(numbers) - 1)]
            self.failure = f"failed at record {at:,}: {type(error).__name__}: {error}"

    def _predictor(self, model: Any) -> Callable[[Record], Any]:
        return model.predict_one if self._regression else model.predict_proba_one

    def _start(self, records: list[Record], labels: list[Any]) -> Any:
        """Build the model, after a spare one has paid for imports and loading compiled code."""
        words = {name for x in records for name, value in x.items() if isinstance(value, str)}
        spare = self._build(sorted(words))
        with contextlib.suppress(Exception):  # the real one will meet the same error, and report it
            for record, label in zip(records[:_WARM_UP_RECORDS], labels, strict=False):
                self._predictor(spare)(record)
                spare.learn_one(record, label)
        return self._build(sorted(words))

    def result(self) -> Result:
        scores = self._card.scores
        if self.failure or not scores.scored:
            return Result(self.name, self.origin, {}, [], self.failure or "made no prediction")
        figures = self._card.figures()
        if self.name == "repeat-last" and "log_loss" in figures:
            figures["log_loss"] = None  # it gives no probabilities worth the name
        if self.origin != "baseline":
            figures["records_per_second"] = self._records / self._seconds if self._seconds else None
            figures["memory_bytes"] = self._model._raw_memory_usage
        curve = rolling(scores.details()["history"], scores.names[0])
        return Result(self.name, self.origin, figures, curve, None)


def enter(model: str, parameters: dict[str, Any], against: Sequence[str]) -> list[Entrant]:
    """Return our `model`, then the models named in `against`, then the two baselines."""
    regression = build_model(model, parameters).is_regressor
    theirs = peers.REGRESSORS if regression else peers.CLASSIFIERS
    ours = [name for name in MODELS if build_model(name, {}).is_regressor == regression]
    choices = [name for name in (*ours, *theirs) if name not in _BASELINES]
    baselines = [name for name in _BASELINES if name in theirs]
    if not against:
        against = [name for name in _BY_DEFAULT if name in theirs]
    elif list(against) == ["all"]:
        against = choices
    entrants = []
    for name in dict.fromkeys([model, *against, *baselines]):
        if name in ours:
            build = functools.partial(_build_ours, name, parameters if name == model else {})
            entrants.append(Entrant(name, "streamtree", build, regression))
        elif name in theirs:
            origin = "baseline" if name in baselines else "river"
            entrants.append(Entrant(name, origin, theirs[name], regression))
        else:
            raise SettingsError(
                f"--against takes all, or some of {', '.join(choices)}; not {name!r}"
            )
    return entrants


def _build_ours(name: str, parameters: dict[str, Any], nominal: list[Any]) -> Any:
    return build_model(name, parameters)  # strings are nominal without being declared
