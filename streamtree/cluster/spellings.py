"""Reading `YES` as a model's own `yes`, while its fields are shared with other models."""

import copy
import functools
from typing import Any

from streamtree.base.records import Prepared
from streamtree.fields import Fields
from streamtree.fields.frames import SPARSE_FEATURES
from streamtree.fields.letter_case import LetterCase
from streamtree.formats.decoded import entries_of


class Spellings:
    """The words that one model has met, which fields of its own would remember."""

    def __init__(self, fields_state: dict[str, Any]) -> None:
        self._folds = fields_state["folds_case"]
        self._labels = _case(fields_state["labels"]["capitals"])
        self._cases = {
            entry["field"]: _case(entry["capitals"])
            for entry in fields_state["fields"]
            if "capitals" in entry
        }

    def added_to(self, state: dict[str, Any]) -> dict[str, Any]:
        """Return the state of shared fields as the model's own."""
        for entry in state["fields"]:
            if (case := self._cases.get(entry["field"])) and case.capitals:
                entry["capitals"] = dict(case.capitals)
        labels = state["labels"] | {"capitals": copy.copy(self._labels.capitals)}
        return state | {"folds_case": self._folds, "labels": labels}

    def label(self, label: Any) -> Any:
        is_word = type(label) is str and label.lower() not in ("true", "false")
        return _respell(self._labels, label) if is_word else label

    def respell(self, features: dict[str, Any], fields: Fields) -> None:
        if self._folds:
            owners = _owners(fields)
            for feature in features.keys() & owners.keys():
                features[feature] = self._respelled(owners[feature], features[feature])

    def leave_alone(self, prepared: Prepared, fields: Fields) -> bool:
        """Meet a frame's words, and tell whether each is spelled as it was first seen."""
        owners = _owners(fields) if self._folds else {}
        words: list[tuple[str, str | None]] = []
        for name, column in prepared.features.to_dict().items():
            if column.dtype == SPARSE_FEATURES:
                table = entries_of(column.alias(""))[1].select("name", "category")
                words += table.drop_nulls().unique(maintain_order=True).iter_rows()
            elif name in owners:
                words += ((name, word) for word in column.unique(maintain_order=True).to_list())
        labels = () if prepared.labels.dtype.is_numeric() else prepared.labels.to_list()
        return all(self.label(label) == label for label in dict.fromkeys(labels)) and all(
            self._respelled(owners[name], word) == word
            for name, word in words
            if name in owners and word is not None
        )

    def _respelled(self, field: str, word: str) -> str:
        if (case := self._cases.get(field)) is None:
            case = self._cases[field] = _case({})
        return _respell(case, word)


def _respell(case: LetterCase, word: str) -> str:
    """Nearly every word is spelled as it was at first, which one look-up shows."""
    entry, capitals = _entry(word), case.capitals
    if entry is None or capitals is None or entry in capitals.items():
        return word
    return case.respell(word)


@functools.lru_cache(maxsize=8192)
def _entry(word: str) -> tuple[str, int] | None:
    """Return what is remembered of a word that is met first, unless its case is always kept."""
    (case := _case({})).respell(word)
    return next(iter((case.capitals or {}).items()), None)


def _case(capitals: dict[str, int] | None) -> LetterCase:
    return LetterCase(copy.copy(capitals), _keep_quiet)


def _keep_quiet(*_: Any) -> None:
    """A line for each tenant's spelling would flood the log."""


@functools.lru_cache(maxsize=1024)
def _owners(fields: Fields) -> dict[str, str]:
    """Return, for each feature whose case is folded, the name of its field."""
    known = fields.features.fields.values()
    return {field.category: field.name for field in known if field.kind.judged}
