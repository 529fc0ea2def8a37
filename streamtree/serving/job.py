"""Serving snapshots: the learner's loop, with frozen models that are swapped between batches."""

import contextlib
import dataclasses
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamtree.base import jsonio
from streamtree.base.locations import Address, Local, locate
from streamtree.base.outcome import Answer
from streamtree.base.records import Batch, Merged
from streamtree.base.snapshot_format import trees_of
from streamtree.base.stop import Stop, give_up_if, stop_on_signals
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.estimators.snapshot import Snapshot
from streamtree.fields import Fields
from streamtree.fields.description import listed
from streamtree.formats.decoded import field_names, take
from streamtree.kafka.model_names import model_name
from streamtree.loop.job import run_step
from streamtree.loop.places import check_outputs
from streamtree.loop.progress import Progress
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Sheet
from streamtree.loop.step import Step
from streamtree.serving.published import Published, check_same_task, described, open_published
from streamtree.serving.reading import fields_of, read_options, with_fields

_WAIT_SECONDS = 0.2
_FIRST_SNAPSHOT = "the first snapshot"

log = logging.getLogger(__name__)


def serve(snapshots: str, settings: Settings, *, key: str | None = None) -> dict[str, Any]:
    """Predict the records of `settings.source` until they end, and return the summary."""
    _check_apart(snapshots, settings)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())
        progress = stack.enter_context(contextlib.closing(Progress(settings, stop)))
        published = open_published(
            snapshots, key=key, library=settings.kafka_client, options=settings.kafka, average=True
        )
        stack.callback(published.close)
        if not published.refresh() and settings.is_endless:
            _wait_for_first(published, stop)
        has_keys = key is None and isinstance(settings.locations.source, Address)
        of_a_key = published.of_some_key() if has_keys else None
        first = with_fields(of_a_key or published.newest())
        kind = KeyedServingStep if of_a_key else SoleServingStep
        return run_step(kind(published, first, _as_learned(first, settings)), stop, progress)


class ServingStep(Step):
    """Predicts each batch with what was complete in the store when the batch was read."""

    def __init__(self, published: Published, first: Snapshot, settings: Settings) -> None:
        super().__init__(first.features_only, fields_of(first, settings), settings, learns=False)
        self._published = published
        self._snapshot = first
        self._last_complaint = ""

    @contextlib.contextmanager
    def _keeping_the_old(self) -> Iterator[None]:
        try:
            yield
        except (StreamtreeError, OSError) as error:
            if str(error) != self._last_complaint:
                log.warning("%s; still serving %s", error, described(self._snapshot))
            self._last_complaint = str(error)

    def _checked(self, snapshot: Snapshot) -> Snapshot:
        snapshot, where = with_fields(snapshot), self._published.name
        check_same_task(self._snapshot, snapshot, where)
        if snapshot.extras.get("read") != self._snapshot.extras.get("read"):
            raise FormatError(
                f"the new snapshot in {where} was learned with other reading options, "
                "which take a restart"
            )
        return snapshot


class SoleServingStep(ServingStep):
    def __init__(self, published: Published, first: Snapshot, settings: Settings) -> None:
        super().__init__(published, first, settings)
        self._newest = published.get()
        self._input_checked = False
        log.info("serving %s", described(first))

    def prepare(self, merged: Merged) -> list[Sheet]:
        assert merged.records is not None
        with self._keeping_the_old():
            self._published.refresh()
            if (newest := self._published.get()) and newest is not self._newest:
                self._newest = newest
                self._switch(self._checked(newest))
        records = merged.records.records
        if not self._input_checked and records.errors.null_count():
            self._input_checked = True
            self._check_input(field_names(self.fields.unwrapped(records).fields))
        return super().prepare(merged)

    def _switch(self, snapshot: Snapshot) -> None:
        self.swap(snapshot.features_only, fields_of(snapshot, self.settings))
        self._snapshot, self._last_complaint = snapshot, ""
        log.info("serving %s, from record %d on", described(snapshot), self.counts.records + 1)

    def _check_input(self, names: list[str]) -> None:
        """Absent fields count as missing, so the wrong input would get answers all the same."""
        trees = trees_of(self._snapshot._document())
        tested = {node.get("feature") for tree in trees for node in tree["nodes"]}
        known = self.fields.state()["fields"]
        needed = [entry["field"] for entry in known if tested.intersection(entry["features"])]
        absent = sorted(set(needed) - set(names))
        if absent and len(absent) == len(needed) and not self.settings.is_endless:
            raise SettingsError(
                f"the input has none of the fields that the tree tests ({listed(absent)}); "
                f"its fields are {listed(names)}"
            )
        if absent:
            log.warning("the tree tests %s, which the first records lack", listed(absent))


@dataclasses.dataclass
class _Untaught:
    """Stands in for a key that has no snapshot yet, and answers as an empty model does."""

    is_regressor: bool
    classes: tuple[()] = ()
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)

    def process_one(self, x: dict[Any, Any], y: Any, **options: Any) -> Answer:
        return Answer(None, {}, y)


class KeyedServingStep(ServingStep):
    """Gives each message the model that a cluster has learned for its key."""

    def __init__(self, published: Published, first: Snapshot, settings: Settings) -> None:
        super().__init__(published, first, settings)
        published.stop_averaging()
        self._layouts: dict[bytes, Fields] = {}  # models that read alike share their fields
        self._untaught = _Untaught(first.is_regressor), self._shared(self.fields)
        self._models: dict[str, tuple[Snapshot | None, tuple[Any, Fields]]] = {}
        self._chosen: list[tuple[Any, Fields]] = []  # for each row of the batch in hand
        log.info("serving each record with its key's model in %s", published.name)

    def _shared(self, fields: Fields) -> Fields:
        return self._layouts.setdefault(jsonio.dumps(fields.state()), fields)

    def _model_of(self, name: str) -> tuple[Any, Fields]:
        known, model = self._models.get(name, (None, self._untaught))
        with self._keeping_the_old():
            if (newest := self._published.get(name)) and newest is not known:
                snapshot = self._checked(newest)
                model = snapshot.features_only, self._shared(fields_of(snapshot, self.settings))
                self._models[name] = newest, model
        return model

    def prepare(self, merged: Merged) -> list[Sheet]:
        batch = merged.records
        assert batch is not None
        with self._keeping_the_old():
            self._published.refresh()
        places = batch.origin.select("partition", "key").rows()
        models = {at: self._model_of(model_name(at[0], at[1] or b"")) for at in set(places)}
        self._chosen = [models[at] for at in places]
        groups: dict[Fields, list[int]] = defaultdict(list)
        for row, (_, fields) in enumerate(self._chosen):
            groups[fields].append(row)
        parts = ((fields, _some_rows(batch, rows)) for fields, rows in groups.items())
        return [Sheet(part, fields.prepare(part.records), fields) for fields, part in parts]

    def take(self, sheets: list[Sheet], merged: Merged) -> list[tuple[int, bytes]]:
        rows = {sheet.fields: sheet.rows() for sheet in sheets}
        for model, fields in self._chosen:
            if model is not self.model:
                self.swap(model, fields)
            self.take_rows([next(rows[fields])])
        return []


def _some_rows(batch: Batch, rows: list[int]) -> Batch:
    times = None if batch.times is None else batch.times[rows]
    headers = batch.headers and [batch.headers[row] for row in rows]
    return Batch(take(batch.records, rows), batch.origin[rows], times, headers)


def _as_learned(snapshot: Snapshot, settings: Settings) -> Settings:
    """Take over the learner's reading options, and the parts of a message that it named."""
    learned = snapshot.extras["fields"]
    parts = {
        role: learned[role]
        for role in ("id", "target")
        if getattr(settings, role) is None and (learned[role] or "").startswith("kafka.")
    }
    of_topic = isinstance(settings.locations.source, Address)
    read = read_options(snapshot, settings.read, of_topic=of_topic)
    return dataclasses.replace(settings, read=read, **parts)


def _check_apart(snapshots: str, settings: Settings) -> None:
    location = locate(snapshots)
    if isinstance(location, Local):
        check_outputs(settings, [Path(snapshots), *Path(snapshots).glob("snapshot-*.json")])
    elif location in settings.locations.addresses:
        raise SettingsError(f"{snapshots} is named twice; snapshots need a topic of their own")


def _wait_for_first(published: Published, stop: Stop) -> None:
    log.info("waiting for %s in %s", _FIRST_SNAPSHOT, published.name)
    stop.waiting_for = _FIRST_SNAPSHOT
    while not published.refresh():
        give_up_if(stop, _FIRST_SNAPSHOT)
        time.sleep(_WAIT_SECONDS)
    stop.waiting_for = None
