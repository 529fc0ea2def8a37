"""Models that see the same rows in the same order, each through a step of its own."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

from streamtree.base.labels import label_text
from streamtree.base.outcome import Answer
from streamtree.compare import peers
from streamtree.compare.results import Result
from streamtree.errors import RecordError, SettingsError
from streamtree.estimators.registry import MODELS, build_model
from streamtree.loop.late_labels import LateLabels
from streamtree.loop.own_model import OwnModel
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Row
from streamtree.loop.starting import DEFAULT_MODEL, new_model
from streamtree.loop.step import Step
from streamtree.views.chart import rolling

_BASELINES = ("majority", "mean", "repeat-last")
# The peers that take about as long as our tree, so that a first comparison is quick.
_BY_DEFAULT = ("hoeffding", "adaptive-hoeffding", "naive-bayes", "logistic", "linear")
_WARM_UP_RECORDS = 20
_NO_SCORES = ("scored", "baselines", "positive")


class _Out(Exception):
    """A model has refused a record, so its scores would not be over the same records."""


class _Timed:
    """A model that adds up the time spent in it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.seconds = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def process_one(
        self, x: dict[Any, Any], y: Any, *, predict: bool = True, explain: bool = False
    ) -> Answer:
        started = time.perf_counter()
        try:
            answer = self._model.process_one(x, y, predict=predict)
        except RecordError as error:
            raise _Out(error) from error
        self.seconds += time.perf_counter() - started
        return answer


class _Peer(OwnModel):
    def _new_class(self, label: Any) -> str:
        """river's trees sort their classes, which must then be of one type."""
        return label_text(label)


class Entrant:
    """`build` makes the model from the names of the nominal features."""

    def __init__(self, name: str, origin: str, build: peers.Builder, settings: Settings) -> None:
        self.name = name
        self.origin = origin
        self.failure: str | None = None
        self.step: Step | None = None
        self.late = LateLabels(settings)
        self._build = build
        self._settings = settings

    def take(self, rows: list[Row]) -> None:
        """Predict and learn these rows. A model that raises is out, and the others go on."""
        if self.failure or not rows:
            return
        self.step = self.step or self._start(rows)
        try:
            self.step.take_rows(rows)
        except _Out as error:
            self.failure = f"failed at record {self.step.counts.records:,}: {error}"

    def _start(self, rows: list[Row]) -> Step:
        """Build the model, after a spare one has paid for imports and loading compiled code."""
        words = {name for row in rows for name, x in row.features.items() if isinstance(x, str)}
        spare = self._build(sorted(words))
        with contextlib.suppress(RecordError):  # the real one will meet it too, and report it
            for row in rows[:_WARM_UP_RECORDS]:
                spare.process_one(row.features, row.label)
        model = _Timed(self._build(sorted(words)))
        return Step(model, rows[0].sheet.fields, self._settings, late=self.late)

    def result(self) -> Result:
        step = self.step
        if self.failure or step is None or not (scores := step.figures())["scored"]:
            return Result(self.name, self.origin, {}, [], self.failure or "made no prediction")
        figures = {name: value for name, value in scores.items() if name not in _NO_SCORES}
        if self.name == "repeat-last":  # it gives no probabilities worth the name
            figures |= dict.fromkeys(figures.keys() & {"log_loss", "roc_auc", "average_precision"})
        if self.origin != "baseline":
            timed: Any = step.model
            figures["records_per_second"] = step.counts.predicted / timed.seconds
            figures["memory_bytes"] = timed.memory_bytes
        curve = rolling(step.scores.details()["history"], step.scores.names[0])
        return Result(self.name, self.origin, figures, curve, None)


def enter(settings: Settings, against: Sequence[str]) -> list[Entrant]:
    """Return the model of the settings, then those named in `against`, then the two baselines."""
    model, regression = settings.model or DEFAULT_MODEL, new_model(settings).is_regressor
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
        if name in ours or ":" in name:
            own = settings if name == model else dataclasses.replace(settings, model=name, set={})
            if new_model(own).is_regressor != regression:
                raise SettingsError(f"of {model} and {name}, one predicts numbers and one classes")
            origin, build = "streamtree" if name in ours else "yours", _named(own)
        elif name in theirs:
            origin = "baseline" if name in baselines else "river"
            build = functools.partial(_peer, name, theirs[name])
        else:
            raise SettingsError(
                f"--against takes all, or some of {', '.join(choices)} and MODULE:FUNCTION; "
                f"not {name!r}"
            )
        entrants.append(Entrant(name, origin, build, settings))
    return entrants


def _named(settings: Settings) -> Callable[[list[Any]], Any]:
    return lambda nominal: new_model(settings)  # strings are nominal without being declared


def _peer(name: str, build: peers.Builder, nominal: list[Any]) -> OwnModel:
    return _Peer(build(nominal), name, {})
