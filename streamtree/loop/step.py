"""What the loop does with one batch, whatever it came from and wherever it goes."""

import dataclasses
import datetime
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.blocks import read_block, write_block
from streamtree.base.outcome import Outcome
from streamtree.base.output import Lines, Output
from streamtree.base.records import Batch, Prepared
from streamtree.errors import FormatError, SettingsError
from streamtree.fields import Fields
from streamtree.formats.decoded import with_reasons
from streamtree.loop.encode import encode_predictions, encode_rejects
from streamtree.loop.late_labels import LateLabels, Plan, plain_plan
from streamtree.loop.scores import ClassScores, ErrorScores, Scores

if TYPE_CHECKING:
    from streamtree.estimators.snapshot import Snapshot
    from streamtree.loop.settings import Settings

STATE_VERSION = 1
# Large enough that a batch's fixed costs, a transaction above all, vanish beside its records.
BATCH_RECORDS = 32_768
# Batches start at this size and double, and stay at it when each prediction carries its path.
SMALL_BATCH = 1_024
# Records times classes in a batch: about 50 MB of predictions.
BATCH_PROBABILITIES = 2_000_000
# A snapshot lists the latest drift events only.
MAX_DRIFTS = 1_000

log = logging.getLogger(__name__)


@dataclass
class Counts:
    """Totals since the start of the stream."""

    records: int = 0  # read from the source, good or bad
    labels: int = 0  # read from the source of labels
    predicted: int = 0
    learned: int = 0
    rejected: int = 0
    drifts: int = 0

    @property
    def rows(self) -> int:
        return self.records + self.labels


class Step:
    """Prepares records, joins late labels, predicts, learns, scores and encodes.

    With `learns=False` the model is a frozen `Snapshot`; the caller may then replace `model` and
    `fields` between batches. No result depends on how the stream is cut into batches.
    """

    def __init__(
        self,
        model: Any,
        fields: Fields,
        *,
        learns: bool = True,
        max_waiting: int = 100_000,
        explain: bool = False,
        encodes: bool = True,
        read: dict[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.fields = fields
        self.learns = learns
        self.explain = explain
        self.encodes = encodes  # False saves the work when predictions go nowhere
        self._read = read or {}  # the `ReadOptions` that were set, for whoever serves a snapshot
        self.counts = Counts()
        self.late = LateLabels(max_waiting)
        self.scores: Scores = ErrorScores() if model.is_regressor else ClassScores()
        self._drifts: list[dict[str, int]] = []

    @classmethod
    def from_settings(cls, settings: Settings) -> Step:
        """Start with an empty model."""
        from streamtree.estimators.registry import build_model

        if settings.target is None:
            raise SettingsError("name the field to predict with --target")
        model = build_model(settings.model, settings.set)
        fields = Fields(
            settings.target,
            id=settings.id,
            ignore=settings.ignore,
            nominal=settings.nominal,
            regression=model.is_regressor,
        )
        return cls(
            model,
            fields,
            max_waiting=settings.max_waiting,
            explain=settings.explain,
            encodes=settings.predictions is not None,
            read=settings.read_options(),
        )

    def batch_limit(self) -> int:
        """Return how many records the next batch should hold at most."""
        roomy = min(self.counts.records, BATCH_PROBABILITIES // self.scores.width())
        return min(BATCH_RECORDS, max(SMALL_BATCH, 0 if self.explain else roomy))

    def process(self, batch: Batch) -> Output:
        """Predict each record, then learn it or let it wait for its label."""
        return self._process_records(batch, self.fields.prepare(batch.records))

    def process_labels(self, batch: Batch) -> Output:
        """Learn the waiting records that these labels belong to."""
        return self._join_labels(batch, self.fields.prepare_labels(batch.records))

    def _process_records(self, batch: Batch, prepared: Prepared) -> Output:
        numbers = self.counts.records + 1 + np.arange(len(batch.records))
        output = self._process(batch, prepared, numbers)
        self.counts.records += len(numbers)
        return output

    def _join_labels(self, batch: Batch, prepared: Prepared) -> Output:
        numbers = np.full(len(batch.records), self.counts.records)
        output = self._process(batch, _require_id_and_label(prepared), numbers)
        self.counts.labels += len(numbers)
        return output

    def _process(self, batch: Batch, prepared: Prepared, numbers: NDArray[Any]) -> Output:
        good = np.flatnonzero(prepared.errors.is_null().to_numpy())
        plan = self.late.plan(prepared, good) if self.learns else plain_plan(prepared, good)
        reasons, predictions = prepared.errors, Lines()
        if len(plan.rows):
            outcome = self.model.process_many(
                plan.features,
                plan.labels,
                predict=plan.predict,
                explain=self.explain and self.encodes,
            )
            accepted = np.ones(len(plan.rows), dtype=bool)
            if outcome.refused:
                accepted[list(outcome.refused)] = False
                why = {int(plan.rows[entry]): text for entry, text in outcome.refused.items()}
                reasons = with_reasons(reasons, why)
            self._score(plan, outcome, accepted, numbers[plan.rows])
            shown = np.flatnonzero(plan.predict & accepted)
            self.counts.predicted += len(shown)
            if self.encodes and len(shown):
                predictions = _predictions(batch, prepared, plan.rows, numbers, outcome, shown)
        rejects = reject_lines(batch, reasons)
        self.counts.rejected += len(rejects)
        return Output(predictions, rejects)

    def _score(
        self, plan: Plan, outcome: Outcome, accepted: NDArray[Any], numbers: NDArray[Any]
    ) -> None:
        labels = self.scores.code(outcome.labels, outcome.classes)
        predictions = self.scores.code(outcome.predictions, outcome.classes)
        # A late label scores the prediction that was published, perhaps earlier in this batch.
        for entry, record in plan.started.items():
            record[1] = float(predictions[entry])
        for entry, record in plan.ended.items():
            predictions[entry] = np.nan if record[1] is None else record[1]
        labels[~accepted] = np.nan
        self.scores.add(labels, predictions, numbers)
        if self.learns:
            self.counts.learned += int(np.count_nonzero(~np.isnan(labels)))
        for drift in outcome.drifts:
            at = int(numbers[drift.row])
            log.info("drift at record %d: dropped the %d records before it", at, drift.dropped)
            self._drifts = [*self._drifts, {"record": at, "dropped": drift.dropped}][-MAX_DRIFTS:]
            self.counts.drifts += 1

    def summary(self) -> dict[str, Any]:
        """Return the totals since the start of the stream, as JSON data."""
        scores = self.scores.overall()
        score = self.scores.names[0]
        summary = {**dataclasses.asdict(self.counts), "scored": self.scores.scored}
        late = self.late.summary()
        return {
            **summary,
            score: scores.pop(score),
            "baselines": scores,
            **({"late_labels": late} if any(late.values()) else {}),
        }

    def snapshot(self, position: Any = None) -> Snapshot:
        """Freeze the model, with how its fields are read and how the run has gone."""
        run = {
            "records": self.counts.records,
            "learned": self.counts.learned,
            "rejected": self.counts.rejected,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "position": position,
            **self.scores.details(),
            "drifts": self._drifts,
        }
        return self.model.snapshot({"fields": self.fields.state(), "read": self._read, "run": run})

    def write(self, file: BinaryIO) -> None:
        """Write all the state, checksummed and without pickle."""
        state = {
            "version": STATE_VERSION,
            "counts": dataclasses.asdict(self.counts),
            "fields": self.fields.state(),
            "late": self.late.state(),
            "scores": self.scores.state(),
            "drifts": self._drifts,
        }
        write_block(file, state)
        if self.learns:
            self.model.write(file)

    def restore(self, file: BinaryIO) -> None:
        """Take on the state that `write` saved. After a FormatError, nothing has changed."""
        state = read_block(file)
        if state["version"] != STATE_VERSION:
            raise FormatError(f"its state has version {state['version']}; upgrade streamtree")
        if self.learns:
            from streamtree.model.storage import read_model

            self.model = read_model(file)
            self.fields = Fields.from_state(state["fields"])
        self.counts = Counts(**state["counts"])
        self.late.restore(state["late"])
        self.scores.restore(state["scores"])
        self._drifts = state["drifts"]


def _require_id_and_label(prepared: Prepared) -> Prepared:
    assert prepared.ids is not None
    reasons = dict.fromkeys(prepared.labels.is_null().arg_true(), "the label is missing")
    reasons |= dict.fromkeys(prepared.ids.is_null().arg_true(), "the label has no id")
    return dataclasses.replace(prepared, errors=with_reasons(prepared.errors, reasons))


def _predictions(
    batch: Batch,
    prepared: Prepared,
    rows: NDArray[Any],
    numbers: NDArray[Any],
    outcome: Outcome,
    shown: NDArray[Any],
) -> Lines:
    """Encode the outcome's entries `shown`. Entry i of the outcome is row `rows[i]`."""
    ids, origin = prepared.ids, batch.origin
    if len(shown) < len(numbers):
        rows = rows[shown]
        ids, origin, numbers = ids if ids is None else ids.gather(rows), origin[rows], numbers[rows]
        outcome = dataclasses.replace(
            outcome,
            probabilities=outcome.probabilities[shown],
            predictions=outcome.predictions[shown],
            labels=outcome.labels[shown],
            paths=outcome.paths and [outcome.paths[entry] for entry in shown],
        )
    return Lines(encode_predictions(outcome, ids, numbers, origin), _keys(origin, ids))


def reject_lines(batch: Batch, reasons: pl.Series) -> Lines:
    if reasons.null_count() == len(reasons):
        return Lines()
    bad = reasons.is_not_null()
    origin = batch.origin.filter(bad)
    text = encode_rejects(reasons.filter(bad), batch.records.raw.filter(bad), origin)
    return Lines(text, _keys(origin, None))


def _keys(origin: pl.DataFrame, ids: pl.Series | None) -> pl.Series:
    """A message keeps its key. A line of a file takes its id."""
    if "key" in origin.columns:
        return origin["key"]
    if ids is None:
        return pl.Series(dtype=pl.Binary).clear(origin.height)
    if ids.dtype == pl.Object:
        ids = pl.Series([None if id is None else str(id) for id in ids], dtype=pl.String)
    return ids.cast(pl.String).cast(pl.Binary)
