"""The snapshots of a topic's partitions, averaged into one predictor."""

import functools
from typing import Any

import numpy as np

from streamtree.base.labels import label_text
from streamtree.base.outcome import Answer, Label, Outcome
from streamtree.base.snapshot_format import FOREST_FORMATS, trees_of
from streamtree.errors import FormatError, SettingsError
from streamtree.estimators.snapshot import Snapshot
from streamtree.kafka.model_names import is_partition_model


class Members:
    """The newest snapshot of each partition."""

    def __init__(self) -> None:
        self._snapshots: dict[str, Snapshot] = {}

    def take(self, models: dict[str, bytes]) -> bool:
        """Take new snapshots, by name. Return False if the topic is not one of partitions."""
        keyed = [name for name in models if not is_partition_model(name)]
        if keyed and not self._snapshots:
            return False
        for name in models.keys() - keyed:
            self._snapshots[name] = Snapshot.from_bytes(models[name])
        if keyed:
            raise SettingsError("the topic now has models for keys as well; choose one with --key")
        return True

    def ensemble(self) -> Snapshot:
        members = [self._snapshots[name] for name in sorted(self._snapshots)]
        return members[0] if len(members) == 1 else Ensemble(members)


class Ensemble(Snapshot):
    """Every member that has learned anything has an equal say, and reads records in its own way."""

    def __init__(self, members: list[Snapshot]) -> None:
        documents = [member._document() for member in members]
        runs = [document["run"] for document in documents]
        busiest = max(runs, key=lambda run: run["records"])
        spellings: dict[str, Label] = {}
        for label in (label for member in members for label in member.classes):
            spellings.setdefault(label_text(label), label)
        own = {
            "format": FOREST_FORMATS[-1],
            "classes": sorted(spellings.values(), key=_tie_order),
            "trees": [tree for document in documents for tree in trees_of(document)],
            "fields": _merged_fields([document["fields"] for document in documents]),
            "run": {"records": sum(run["records"] for run in runs)}
            | {name: busiest.get(name) for name in ("positive", "threshold")},
        }
        super().__init__({key: documents[0].get(key) for key in ("task", "read")} | own)
        self._spellings = spellings
        self._all = members
        roots = [trees_of(document)[0]["nodes"][0] for document in documents]
        self._members = [
            member
            for member, root in zip(members, roots, strict=True)
            if root.get("count") or member.classes
        ] or members[:1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self._all,)

    @functools.cached_property
    def features_only(self) -> Snapshot:
        _check_same_kinds([member.extras["fields"] for member in self._members])
        return Ensemble([member.features_only for member in self._all])

    def process_one(self, x: dict[Any, Any], y: Any, **options: Any) -> Answer:
        _refuse_to_explain(options)
        answers = [member.process_one(x, y, **options) for member in self._members]
        if not options.get("predict", True):
            return Answer(None, {}, self._spellings.get(label_text(y), answers[0].label))
        if self.is_regressor:
            shares = [answer.prediction / len(answers) for answer in answers]
            return Answer(functools.reduce(float.__add__, shares, 0.0), {}, answers[0].label)
        probabilities = dict.fromkeys(self.classes, 0.0)
        for answer in answers:
            for label, share in answer.probabilities.items():
                probabilities[self._spellings[label_text(label)]] += share / len(answers)
        known = (label_text(answer.label) for answer in answers if answer.label is not None)
        winner = max(probabilities, key=probabilities.__getitem__, default=None)
        return Answer(winner, probabilities, self._spellings.get(next(known, "")))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self.process_one(x, None).prediction

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Label, float]:
        return self.process_one(x, None).probabilities

    def process_many(self, X: Any, y: Any, **options: Any) -> Outcome:
        _refuse_to_explain(options)
        outcomes = [member.process_many(X, y, **options) for member in self._members]
        refused = {row: why for outcome in outcomes for row, why in outcome.refused.items()}
        first, classes = outcomes[0], self.classes
        if self.is_regressor:
            mean = sum(outcome.predictions / len(outcomes) for outcome in outcomes)
            return Outcome([], first.probabilities, np.asarray(mean), first.labels, refused)
        codes = {label_text(label): code for code, label in enumerate(classes)}
        table, labels = np.zeros((len(first.labels), len(codes))), np.full(len(first.labels), -1)
        for outcome in outcomes:
            columns = np.array([*(codes[label_text(label)] for label in outcome.classes), -1])
            table[:, columns[:-1]] += outcome.probabilities / len(outcomes)
            labels = np.where(labels < 0, columns[outcome.labels], labels)
        answered = first.predictions >= 0
        table[~answered] = np.nan
        winners = np.where(answered, table.argmax(axis=1) if codes else -1, -1)
        return Outcome(classes, table, winners, labels, refused)


def _tie_order(label: Label) -> Any:
    """The first of the likeliest classes wins, in the order that a snapshot has them in."""
    from streamtree.model.values import sort_key

    return sort_key(label)


def _refuse_to_explain(options: dict[str, Any]) -> None:
    if options.get("explain"):
        raise SettingsError("an average has no one path; --explain needs a --key")


def _merged_fields(states: list[dict[str, Any]]) -> dict[str, Any]:
    """Each partition judged its fields alone. One input must now serve them all."""
    fields: dict[str, dict[str, Any]] = {}
    for state in states:
        if any(state[role] != states[0][role] for role in ("target", "regression")):
            raise FormatError("the partitions' snapshots predict different things")
        for entry in state["fields"]:
            fields.setdefault(entry["field"], entry)
    return states[0] | {"fields": list(fields.values())}


def _check_same_kinds(states: list[dict[str, Any]]) -> None:
    kinds: dict[str, str] = {}
    for entry in (entry for state in states for entry in state["fields"]):
        if kinds.setdefault(entry["field"], entry["kind"]) != entry["kind"]:
            raise FormatError(
                f"the partitions disagree on the kind of the field {entry['field']}; "
                "learn with it in --nominal or --numeric, or choose one with --key"
            )
