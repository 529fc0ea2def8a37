"""Reading records as the job that learned a snapshot did."""

import dataclasses
import logging
from typing import Any

import polars as pl

from streamtree.base.labels import label_text
from streamtree.base.snapshot_format import trees_of
from streamtree.errors import FormatError, SettingsError
from streamtree.estimators.snapshot import Snapshot
from streamtree.fields import Fields
from streamtree.fields.categories import read_categories
from streamtree.formats import ReadOptions
from streamtree.loop.settings import Settings

# Read options that say what a value means, and so hold in any format. The rest describe a format.
_VALUE_OPTIONS = ("missing", "dates", "text", "features", "unwrap")
_FILE_OPTIONS = {"table", "header_line"}
_TABLE_OPTIONS = {*_FILE_OPTIONS, "delimiter", "no_header"}
_TABLE_FORMATS = ("csv", "tsv", "parquet", "arff")
# For a snapshot saved from Python, which has no target. No input can have a field of this name.
_NO_TARGET = "\0"

log = logging.getLogger(__name__)


def read_options(snapshot: Snapshot, given: ReadOptions, *, of_topic: bool) -> ReadOptions:
    """Put the options given over the learner's.

    The learner's format is dropped if another is named, or if a topic's messages cannot have it.
    """
    learned = dict(snapshot.extras.get("read", {}))
    learned.pop("numeric", None)  # the stored fields say which are numbers
    is_table = learned.get("format") in _TABLE_FORMATS or learned.keys() & _TABLE_OPTIONS
    needs_header = is_table and not (given.columns or "columns" in learned)
    if given.format or given.pattern or (of_topic and needs_header):
        learned = {name: learned[name] for name in _VALUE_OPTIONS if name in learned}
    elif of_topic:
        learned = {name: learned[name] for name in learned.keys() - _FILE_OPTIONS}
    own = {name: value for name, value in dataclasses.asdict(given).items() if value is not None}
    if inherited := sorted(learned.keys() - own.keys()):
        flags = ", ".join("--" + name.replace("_", "-") for name in inherited)
        log.info("reading with the learner's %s", flags)
    try:
        return ReadOptions(**learned | own)
    except TypeError:
        raise FormatError("the snapshot has reading options unknown to this release") from None


def fields_of(snapshot: Snapshot, settings: Settings) -> Fields:
    """Return the learner's fields. The input may have its label and id under other names."""
    state = Fields.from_state(snapshot.extras["fields"]).state()
    renamed = {"target": settings.target, "id": settings.id}
    for entry in state["fields"]:
        if entry["field"] in renamed.values():
            raise SettingsError(f"{entry['field']} is a feature; it cannot be the id or the target")
    return Fields.from_state(state | {role: name for role, name in renamed.items() if name})


def with_fields(snapshot: Snapshot) -> Snapshot:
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
