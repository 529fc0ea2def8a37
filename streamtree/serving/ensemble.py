"""The snapshots of a topic's partitions, averaged into one predictor."""

from typing import Any

import numpy as np

from streamtree.base.labels import label_text
from streamtree.base.outcome import Label, Outcome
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
    """For `process_many` only. Every member that has learned anything has an equal say."""

    def __init__(self, members: list[Snapshot]) -> None:
        documents = [member._document() for member in members]
        records = sum(document["run"]["records"] for document in documents)
        own = {
            "format": FOREST_FORMATS[-1],
            "trees": [tree for document in documents for tree in trees_of(document)],
            "fields": _merged_fields([document["fields"] for document in documents]),
            "run": {"records": records},
        }
        super().__init__({key: documents[0].get(key) for key in ("task", "read")} | own)
        roots = [trees_of(document)[0]["nodes"][0] for document in documents]
        self._members = [
            member
            for member, root in zip(members, roots, strict=True)
            if root.get("count") or member.classes
        ] or members[:1]

    def process_many(
        self, X: Any, y: Any, *, predict: Any = None, explain: bool = False
    ) -> Outcome:
        if explain:
            raise SettingsError("an average has no one path; --explain needs a --key")
        outcomes = [member.process_many(X, y, predict=predict) for member in self._members]
        refused = {row: why for outcome in outcomes for row, why in outcome.refused.items()}
        if self.is_regressor:
            mean = np.mean([outcome.predictions for outcome in outcomes], axis=0)
            return Outcome([], outcomes[0].probabilities, mean, outcomes[0].labels, refused)
        spellings: dict[str, Label] = {}
        for label in (label for outcome in outcomes for label in outcome.classes):
            spellings.setdefault(label_text(label), label)
        codes = {text: code for code, text in enumerate(sorted(spellings))}
        table, labels = np.zeros((len(y), len(codes))), np.full(len(y), -1)
        for outcome in outcomes:
            columns = np.array([*(codes[label_text(label)] for label in outcome.classes), -1])
            table[:, columns[:-1]] += outcome.probabilities / len(outcomes)
            labels = np.maximum(labels, columns[outcome.labels])
        answered = outcomes[0].predictions >= 0
        table[~answered] = np.nan
        winners = np.where(answered, table.argmax(axis=1) if codes else -1, -1)
        return Outcome([spellings[text] for text in codes], table, winners, labels, refused)


def _merged_fields(states: list[dict[str, Any]]) -> dict[str, Any]:
    """Each partition judged its fields alone. One input must now serve them all."""
    fields: dict[str, dict[str, Any]] = {}
    for state in states:
        if any(state[role] != states[0][role] for role in ("target", "regression")):
            raise FormatError("the partitions' snapshots predict different things")
        for entry in state["fields"]:
            if fields.setdefault(entry["field"], entry)["kind"] != entry["kind"]:
                raise FormatError(
                    f"the partitions disagree on the kind of the field {entry['field']}; "
                    "learn with it in --nominal or --numeric, or choose one with --key"
                )
    return states[0] | {"fields": list(fields.values())}
