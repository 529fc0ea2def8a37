"""What is done with each record, whatever it came from and wherever it goes."""

import copy
import dataclasses
import datetime
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from streamtree.base.blocks import write_block
from streamtree.base.labels import is_same_label, label_text
from streamtree.base.model import Model, TakesFrames
from streamtree.base.outcome import Answer
from streamtree.base.output import Output
from streamtree.base.records import NO_TIME, Merged
from streamtree.base.threshold import Threshold
from streamtree.errors import RecordError
from streamtree.fields import Fields
from streamtree.loop import saved, starting
from streamtree.loop.class_scores import ClassScores
from streamtree.loop.encode import Encoder
from streamtree.loop.late_labels import Features, JoinCounts, LateLabels, means_default
from streamtree.loop.own_model import OwnModel, is_own
from streamtree.loop.scores import Scores
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Answered, Row, Sheet, interleaved, sheets_of, with_unknown_labels
from streamtree.loop.totals import Counts, Totals

if TYPE_CHECKING:
    from streamtree.estimators.snapshot import Snapshot

# Large enough that a batch's fixed costs, a transaction above all, vanish beside its records.
BATCH_RECORDS = 32_768
# Batches start at this size and double, and stay at it when each prediction carries its path.
SMALL_BATCH = 1_024
# Records times classes in a batch: about 50 MB of predictions.
BATCH_PROBABILITIES = 2_000_000
# From this many records of one model, a frame repays its fixed cost.
MANY_RECORDS = 200
# A snapshot lists the latest drift events only.
MAX_DRIFTS = 1_000
# Parameters whose defaults differ between releases. A job keeps those that it was begun with.
_RETUNED = ("tolerance", "min_gain", "min_samples_split")

log = logging.getLogger(__name__)


class Step(Totals):
    """Predicts each record, joins it with its label, learns it and scores the prediction.

    Records go to the model one by one, or as a frame where nothing has to happen between them.
    No result depends on which, or on how the stream is cut into batches. With `learns=False` the
    model is a snapshot.
    """

    def __init__(
        self,
        model: Any,
        fields: Fields,
        settings: Settings,
        *,
        learns: bool = True,
        late: LateLabels | None = None,
    ) -> None:
        super().__init__(settings, regression=model.is_regressor)
        self.learns = learns
        self.explain = settings.explain
        self.pooled: Scores | None = None  # scores that this step shares with others
        self.cuts: list[tuple[int, bytes]] = []  # snapshots taken at drifts, not yet handed over
        self._drifts: list[dict[str, Any]] = []
        self._time = NO_TIME  # of the row in hand
        self.late = late or LateLabels(settings)
        self.swap(model, fields)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Start a job. Run it with the step's `settings`, which --from-model may complete."""
        if settings.save_model:
            saved.check_destination(settings)
        if not settings.from_model:
            model = starting.new_model(settings)
            starting.check_fit(settings, model)
            return cls(model, starting.new_fields(settings, model), settings)
        start, fields, settings = starting.warm_start(settings)
        starting.check_fit(settings, start.model)
        step = cls(start.model, fields, settings)
        step._inherit_waiting(start)
        return step

    def _inherit_waiting(self, start: saved.SavedJob) -> None:
        """Let the records that waited in the first job get their labels in this one."""
        if "late" not in start.state:
            return
        late = LateLabels(self.settings)
        late.serve(self.model)
        late.restore(start.state, start.queues)
        had_default = start.state["late"].get("has_default", False)
        if self.settings.id and (late.default is not None or not had_default):
            late.counts, self.late = JoinCounts(), late
        elif late.records:
            needed = "--id and --default-label" if had_default else "--id"
            log.warning(
                "without %s, %d records that waited are left out", needed, len(late.records)
            )

    def swap(self, model: Any, fields: Fields) -> None:
        """Go on with another model. A snapshot brings its threshold, unless one was given."""
        self.model: Model = model
        self.fields = fields
        if self.learns:
            self.late.serve(model)
        run = {} if self.learns else model.extras.get("run", {})
        threshold, positive = (
            run.get(name) if getattr(self.settings, name) is None else getattr(self.settings, name)
            for name in ("threshold", "positive")
        )
        self._threshold = None
        if threshold is not None and isinstance(self.scores, ClassScores):
            self._threshold = Threshold(threshold, positive, self.scores.label_counts())
        self._stops_at_drifts = bool(
            self.settings.snapshots and getattr(model, "drift_detector", None) is not None
        )

    def width(self) -> int:
        """Return how many numbers a prediction holds."""
        return max(self.scores.width(), len(self.model.classes))

    def batch_limit(self) -> int:
        """Return how many records the next batch should hold at most."""
        roomy = min(self.counts.rows, BATCH_PROBABILITIES // self.width())
        return min(BATCH_RECORDS, max(SMALL_BATCH, 0 if self.explain else roomy))

    def process(self, merged: Merged) -> Output:
        """Take records and labels in their order, and return what there is to publish."""
        sheets = self.prepare(merged)
        cuts = self.take(sheets, merged)
        output = Encoder.of(self.settings).merged_output(sheets, merged.is_label)
        return dataclasses.replace(output, snapshots=cuts)

    def prepare(self, merged: Merged) -> list[Sheet]:
        return sheets_of(merged, self.fields)

    def take(self, sheets: list[Sheet], merged: Merged) -> list[tuple[int, bytes]]:
        """Fill in the sheets, and return the snapshots that were taken at drifts."""
        if len(sheets) == 1:
            self.take_sheet(sheets[0])
        else:
            self.take_rows(interleaved(sheets, merged.is_label))
        cuts, self.cuts = self.cuts, []
        return cuts

    def works_alone(self, sheets: list[Sheet]) -> bool:
        """Tell whether `take` will leave the fields alone, and the GIL mostly free."""
        return self.learns and len(sheets) == 1 and self._takes_frame(sheets[0])

    def take_sheet(self, sheet: Sheet) -> None:
        if self._takes_frame(sheet):
            self._take_frame(sheet)
        else:
            self.take_rows(sheet.rows())

    def _takes_frame(self, sheet: Sheet) -> bool:
        """Tell whether nothing has to happen between these records."""
        if len(sheet) < MANY_RECORDS or not isinstance(self.model, TakesFrames):
            return False
        if self._threshold and self._threshold.positive is None:
            return False
        if not self.learns:
            return True
        return not (sheet.has_labels_only or self._stops_at_drifts or self.late.concerns(sheet))

    def _take_frame(self, sheet: Sheet) -> None:
        assert isinstance(self.model, TakesFrames)
        prepared, counts = sheet.prepared, self.counts
        rows = np.flatnonzero(prepared.errors.is_null().to_numpy())
        features, labels, numbers = prepared.features, prepared.labels, counts.records + 1 + rows
        if len(rows) < len(sheet):
            features, labels = features[rows] if features.width else features, labels.gather(rows)
        outcome = self.model.process_many(features, labels, explain=self.explain)
        if not (self.learns or self.model.is_regressor):
            outcome = with_unknown_labels(outcome, labels)
        outcome = self._threshold.apply(outcome) if self._threshold else outcome
        sheet.answered = Answered(rows, numbers, outcome)
        sheet.refused = {int(rows[entry]): why for entry, why in outcome.refused.items()}
        counts.learned += self.scores.add(outcome, numbers) * self.learns
        if self.pooled:
            self.pooled.add(outcome, numbers)
        for entry, dropped in outcome.drifts:
            times = sheet.batch.times
            self._time = NO_TIME if times is None else int(times[rows[entry]])
            self._note_drift(int(numbers[entry]), dropped)
        counts.records += len(sheet)
        counts.predicted += len(rows) - len(outcome.refused)
        counts.rejected += len(sheet) - len(rows) + len(outcome.refused)

    def take_rows(self, rows: Iterable[Row]) -> None:
        counts, late = self.counts, self.late
        for sheet, at, features, label, id, self._time, error in rows:
            if sheet.has_labels_only:
                counts.labels += 1
            else:
                counts.records += 1
            if error is not None:
                counts.rejected += 1
                continue
            late.advance(self._time, self)
            id = label_text(id) if id is not None and self.learns else None
            if label is not None:
                label = self._spelled(label)
            try:
                if sheet.has_labels_only or (
                    label is not None and id is not None and late.is_label(id, features, label)
                ):
                    late.take_label(id, label, self)
                else:
                    sheet.answers.append((at, counts.records, self._take(id, features, label)))
            except RecordError as refusal:
                counts.rejected += 1
                sheet.refused[at] = str(refusal)

    def _spelled(self, label: Any) -> Any:
        default = self.late.default
        return default if means_default(label, default) else label

    def _take(self, id: str | None, features: Features, label: Any) -> Answer:
        """Predict a record, and learn it now or let it wait."""
        late = self.late
        if (early := late.early_label(id)) is not None:
            label = self._spelled(early)
        waits = late.default is not None
        answer = self.model.process_one(features, None if waits else label, explain=self.explain)
        if self._threshold:
            answer = self._threshold.apply_one(answer)
        self.counts.predicted += 1
        if label is not None:
            if answer.label is None:
                answer = copy.replace(answer, label=label)
            if not waits:
                self._score(answer.label, answer, answer.dropped)
        if self.learns:
            late.take_record(id, features, answer)
        return answer

    def learn_late(self, features: Features, label: Any, answer: Answer) -> Any:
        lesson = self.model.process_one(features, self._spelled(label), predict=False)
        self._score(lesson.label, answer, lesson.dropped)
        return lesson.label

    def correct(self, features: Features, old: Any, new: Any, answer: Answer) -> Any:
        self.model.relabel_one(features, old, new)
        new = next((each for each in answer.probabilities if is_same_label(each, new)), new)
        for scores in filter(None, (self.scores, self.pooled)):
            scores.correct(old, new, answer)
        if self._threshold:
            self._threshold.count(old, -1)
            self._threshold.count(new)
        return new

    def _score(self, label: Any, answer: Answer, dropped: int) -> None:
        """Score the answer that was published, now that its record has been learned."""
        self.counts.learned += self.learns
        self.scores.add_one(label, answer, self.counts.records)
        if self.pooled:
            self.pooled.add_one(label, answer, self.counts.records)
        if self._threshold:
            self._threshold.count(label)
        if dropped:
            self._note_drift(self.counts.records, dropped)
            if self._stops_at_drifts:
                self.cuts.append((self.counts.records, self.snapshot().to_bytes()))

    def _note_drift(self, record: int, dropped: int) -> None:
        log.info("drift at record %d: dropped the %d records before it", record, dropped)
        drift: dict[str, Any] = {"record": record, "dropped": dropped}
        if self._time != NO_TIME:
            drift["time"] = f"{np.datetime64(self._time // 10**6, 's')}+00:00"
        self._drifts = [*self._drifts, drift][-MAX_DRIFTS:]
        self.counts.drifts += 1

    def late_counts(self) -> dict[str, int]:
        return self.late.summary()

    def gauges(self) -> dict[str, float]:
        gauges = super().gauges() | {"waiting_bytes": self.late.memory_bytes}
        if self.learns and (stats := self.model.stats):
            gauges["records_held"] = stats["records_held"]
            gauges["restructurings"] = stats["transpositions"] + stats["regrowths"]
        return gauges

    def meaning(self, stored: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return, by flag, the settings that shape what is learned.

        `stored` is what an earlier run of the job returned. Defaults are taken from it.
        """
        if not self.learns:
            return {"--model": "a snapshot"}
        if stored:
            self._keep_defaults(stored)
        settings, parameters = self.settings, self._parameters()
        if stored:
            names = [
                name for name in parameters if f"--set {name}" in stored or name in settings.set
            ]
            parameters = {name: parameters[name] for name in names}
        timing = {"--time": settings.time, "--default-label": settings.default_label}
        return {
            "--model": settings.model or starting.DEFAULT_MODEL,
            "--target": settings.target,
            "--id": settings.id,
            **{flag: value for flag, value in timing.items() if value is not None},
            "--ignore": sorted(settings.ignore),
            "--nominal": sorted(settings.nominal),
            **{f"--{k.replace('_', '-')}": v for k, v in settings.read_options().items()},
            **{f"--set {name}": value for name, value in parameters.items()},
        }

    def _parameters(self) -> dict[str, Any]:
        model: Any = self.model
        return model.arguments if isinstance(model, OwnModel) else model._get_params()

    def _keep_defaults(self, stored: dict[str, Any]) -> None:
        settings, present = self.settings, self._parameters()
        if settings.from_model or is_own(settings.model) or self.counts.rows:
            return
        if stored.get("--model") != (settings.model or starting.DEFAULT_MODEL):
            return
        names = (present.keys() & _RETUNED) - settings.set.keys()
        kept = {name: stored.get(f"--set {name}", present[name]) for name in sorted(names)}
        if kept := {name: value for name, value in kept.items() if value != present[name]}:
            self.settings = dataclasses.replace(settings, set=settings.set | kept)
            self.model = starting.new_model(self.settings)

    def snapshot(self, position: Any = None) -> Snapshot:
        """Freeze the model, with how its fields are read and how the run has gone."""
        run = {
            "records": self.counts.records,
            "learned": self.counts.learned,
            "rejected": self.counts.rejected,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "position": position,
            **self.figures(),
            "positive": self._positive(),
            "threshold": self.settings.threshold,
            **self.scores.details(),
            "drifts": self._drifts,
        }
        read = self.settings.read_options()
        return self.model.snapshot({"fields": self._fields_state(), "read": read, "run": run})

    def _fields_state(self) -> dict[str, Any]:
        return self.fields.state()

    def _positive(self) -> Any:
        return self.scores.figures().get("positive", self.settings.positive)

    def _state(self) -> dict[str, Any]:
        """Return what another job needs in order to go on from this one."""
        return {
            "version": saved.STATE_VERSION,
            "fields": self._fields_state(),
            "read": self.settings.read_options(),
            "positive": self._positive(),
            "late": self.late.state(),
        }

    def save(self, path: str | Path) -> None:
        saved.save_job(path, self.model, self._state(), self.late)

    def finish(self) -> None:
        if self.settings.save_model:
            self.save(self.settings.save_model)

    def write(self, file: BinaryIO) -> None:
        """Write all the state, checksummed. Only the user's own model is pickled."""
        own = {"counts": vars(self.counts), "scores": self.scores.state(), "drifts": self._drifts}
        write_block(file, self._state() | own)
        if self.learns:
            self.model.write(file)
        self.late.write(file)

    def restore(self, file: BinaryIO) -> None:
        """Take on the state that `write` saved. After a FormatError, nothing has changed."""
        job = saved.read_state(file, self.settings.model, has_model=self.learns)
        state, model, fields = job.state, self.model, self.fields
        if self.learns:
            model, fields = job.model, Fields.from_state(state["fields"])
        self.late.restore(state, job.queues)
        self.counts, self._drifts = Counts(**state["counts"]), state["drifts"]
        self.scores.restore(state["scores"])
        self.swap(model, fields)
