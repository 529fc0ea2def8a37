"""What a job's features stand for: a part of a timestamp, or a word of a text."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamtree.base.feature_names import TIME_PARTS, face_of, word_of
from streamtree.errors import FormatError

# What the first feature of a timestamp holds, by the style in which the field is written.
_INSTANTS = {"no year": "day of the year", "no date": "time of day"}


class Meaning(NamedTuple):
    kind: str  # "date", "day of the year", "time of day", "hour", "weekday" or "word"
    field: str
    word: str = ""


@contextlib.contextmanager
def reading_extras() -> Iterator[None]:
    """Loading a snapshot checks its tree, but not what a job added beside it."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        fault = f'a snapshot\'s "run", "fields" or "helpers" is damaged ({error})'
        raise FormatError(fault) from error


class Meanings:
    """Looks features up in a snapshot's `fields`. A plain feature has no meaning here."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._times: dict[Any, Meaning] = {}
        with reading_extras():
            entries = document.get("fields", {}).get("fields", ())
            self._fields = {entry["field"] for entry in entries}
            for entry in entries:
                if entry["kind"] == "time":
                    kinds = _INSTANTS.get(entry.get("style"), "date"), "hour", "weekday"
                    for feature, kind in zip(entry["features"], kinds, strict=False):
                        self._times[feature] = Meaning(kind, entry["field"])

    def get(self, feature: Any) -> Meaning | None:
        if feature in self._times or feature in self._fields:
            return self._times.get(feature)
        if word := word_of(feature):
            return Meaning("word", *word)
        # A user's own name may end in "(hour)" too, so the field must be a known one.
        field, face = face_of(feature) or ("", "")
        if field in self._fields and face in TIME_PARTS:
            return Meaning("date" if face == "time" else face, field)
        return None
