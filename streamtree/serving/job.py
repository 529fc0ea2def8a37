"""Serving snapshots: the learner's loop, with a frozen model that is swapped between batches."""

import contextlib
import dataclasses
import logging
import time
from pathlib import Path
from typing import Any

import polars as pl

from streamtree.base.labels import label_text
from streamtree.base.locations import is_kafka, parse_address
from streamtree.base.records import Merged
from streamtree.base.snapshot_format import trees_of
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.estimators.snapshot import Snapshot
from streamtree.fields import Fields
from streamtree.fields.categories import read_categories
from streamtree.fields.description import listed
from streamtree.formats import ReadOptions
from streamtree.formats.decoded import field_names
from streamtree.loop.identity import is_endless, places
from streamtree.loop.job import run_job
from streamtree.loop.places import check_outputs
from streamtree.loop.settings import Settings
from streamtree.loop.step import Output, Step
from streamtree.serving.finding import Place, open_place

# Read options that say what a value means, and so hold in any format. The rest describe a format.
_VALUE_OPTIONS = ("missing", "dates")
# For a snapshot saved from Python, which has no target. No input can have a field of this name.
_NO_TARGET = "\0"
_WAIT_SECONDS = 0.2

log = logging.getLogger(__name__)


def serve(snapshots: str, settings: Settings, *, key: str | None = None) -> dict[str, Any]:
    """Predict the records of `settings.source` until they end, and return the summary."""
    _check_apart(snapshots, settings)
    place = open_place(snapshots, key, settings.kafka_client, settings.kafka, average=True)
    with contextlib.closing(place):
        first = _wait_for_first(place) if is_endless(settings) else place.newest()
        settings = dataclasses.replace(settings, read=_read_options(first, settings.read))
        return run_job(settings, ServingStep(place, _with_fields(first), settings))


class ServingStep(Step):
    """Predicts each batch with the newest snapshot that was complete when the batch was read."""

    model: Any

    def __init__(self, place: Place, first: Snapshot, settings: Settings) -> None:
        super().__init__(first, _fields(first, settings), settings, learns=False)
        self._place = place
        self._settings = settings
        self._input_checked = False
        self._last_complaint = ""
        log.info("serving %s", _described(first))

    def process(self, merged: Merged) -> Output:
        batch = merged.records
        assert batch is not None
        try:
            if newer := self._place.poll():
                self._switch(_with_fields(newer))
        except (StreamtreeError, OSError) as error:
            if str(error) != self._last_complaint:
                log.warning("%s; still serving %s", error, _described(self.model))
            self._last_complaint = str(error)
        if not self._input_checked and batch.records.errors.null_count():
            self._input_checked = True
            self._check_input(field_names(batch.records.fields))
        return super().process(merged)

    def _switch(self, snapshot: Snapshot) -> None:
        fields = _fields(snapshot, self._settings)
        if (fields.target, fields.regression) != (self.fields.target, self.fields.regression):
            raise FormatError(f"the new snapshot in {self._place.name} predicts something else")
        if snapshot.extras.get("read") != self.model.extras.get("read"):
            raise FormatError(
                f"the new snapshot in {self._place.name} was learned with other reading options, "
                "which take a restart"
            )
        self.swap(snapshot, fields)
        self._last_complaint = ""
        log.info("serving %s, from record %d on", _described(snapshot), self.counts.records + 1)

    def _check_input(self, names: list[str]) -> None:
        """Absent fields count as missing, so the wrong input would get answers all the same."""
        trees = trees_of(self.model._document())
        tested = {node.get("feature") for tree in trees for node in tree["nodes"]}
        known = self.fields.state()["fields"]
        needed = [entry["field"] for entry in known if tested.intersection(entry["features"])]
        absent = sorted(set(needed) - set(names))
        if absent and len(absent) == len(needed) and not is_endless(self._settings):
            raise SettingsError(
                f"the input has none of the fields that the tree tests ({listed(absent)}); "
                f"its fields are {listed(names)}"
            )
        if absent:
            log.warning("the tree tests %s, which the first records lack", listed(absent))


def _check_apart(snapshots: str, settings: Settings) -> None:
    if not is_kafka(snapshots):
        check_outputs(settings, [Path(snapshots), *Path(snapshots).glob("snapshot-*.json")])
    elif parse_address(snapshots) in map(parse_address, filter(is_kafka, places(settings))):
        raise SettingsError(f"{snapshots} is named twice; snapshots need a topic of their own")


def _wait_for_first(place: Place) -> Snapshot:
    if (snapshot := place.poll()) is None:
        log.info("waiting for the first snapshot in %s", place.name)
    while snapshot is None:
        time.sleep(_WAIT_SECONDS)
        snapshot = place.poll()
    return snapshot


def _described(snapshot: Snapshot) -> str:
    records = snapshot.extras.get("run", {}).get("records")
    return "the snapshot" if records is None else f"the snapshot of {records:,} records"


def _read_options(snapshot: Snapshot, given: ReadOptions) -> ReadOptions:
    """Put the options given over the learner's. Naming a format drops the learner's format."""
    learned = dict(snapshot.extras.get("read", {}))
    learned.pop("numeric", None)  # the stored fields say which are numbers
    if given.format or given.pattern:
        learned = {name: learned[name] for name in _VALUE_OPTIONS if name in learned}
    own = {name: value for name, value in dataclasses.asdict(given).items() if value is not None}
    if inherited := sorted(learned.keys() - own.keys()):
        flags = ", ".join("--" + name.replace("_", "-") for name in inherited)
        log.info("reading with the learner's %s", flags)
    try:
        return ReadOptions(**learned | own)
    except TypeError:
        raise FormatError("the snapshot has reading options unknown to this release") from None


def _fields(snapshot: Snapshot, settings: Settings) -> Fields:
    """Return the learner's fields. The input may have its label and id under other names."""
    state = Fields.from_state(snapshot.extras["fields"]).state()
    renamed = {"target": settings.target, "id": settings.id}
    for entry in state["fields"]:
        if entry["field"] in renamed.values():
            raise SettingsError(f"{entry['field']} is a feature; it cannot be the id or the target")
    return Fields.from_state(state | {role: name for role, name in renamed.items() if name})


def _with_fields(snapshot: Snapshot) -> Snapshot:
    """Give fields to a model that learned in Python: each feature is the field of its name.

    Its names and categories may be numbers or booleans. They become the text that a file yields.
    """
    if "fields" in snapshot.extras:
        return snapshot
    document = snapshot.to_dict()
    kinds = {str(each["name"]): each["kind"] for each in document.pop("features", ())}
    tests = [node for tree in trees_of(document) for node in tree["nodes"] if "branches" in node]
    branches: list[dict[str, Any]] = []
    keep_na: set[str] = set()
    for node in tests:
        name = node["feature"] = str(node["feature"])
        op = node["branches"][0]["op"]
        if op == "==":
            branches += node["branches"]
            keep_na.update(name for branch in node["branches"] if branch["value"] == "NA")
        if op != "present":
            kinds[name] = "nominal" if op == "==" else "numeric"
    spelled = pl.Series([label_text(branch["value"]) for branch in branches], dtype=pl.String)
    for branch, value in zip(branches, read_categories(spelled, ()), strict=True):
        branch["value"] = value
    known = [
        {"field": name, "kind": kind, "features": [name], "keeps_na": name in keep_na}
        for name, kind in kinds.items()
    ]
    fields = Fields(_NO_TARGET, regression=snapshot.is_regressor).state() | {"fields": known}
    features = [{"name": name, "kind": kind} for name, kind in kinds.items()]
    return Snapshot.from_dict(document | {"features": features, "fields": fields})
