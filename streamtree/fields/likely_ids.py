"""Noticing a field in which each record has a value of its own that measures nothing."""

import re

import polars as pl

from streamtree.fields.field import Field
from streamtree.fields.kinds import NUMERIC, TEXT, TIME
from streamtree.formats.cells import as_text

# So many values would repeat, 99 times in 100, even if drawn evenly from 100,000.
_ENOUGH = 1_000
# The first records of a file may be all that there are. Fewer than this may differ by chance.
_FEWEST = 50
_MAX_WATCHED = 200
_ID_NAME = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid|guid))$|[a-z]I[dD]$")


class LikelyIds:
    def __init__(self) -> None:
        self.watched: dict[Field, list[str]] = {}

    def watch(self, field: Field) -> None:
        if field.kind.name not in (TIME, TEXT) and len(self.watched) < _MAX_WATCHED:
            self.watched[field] = []

    def is_id(self, field: Field, column: pl.Series, *, is_sample: bool) -> bool:
        """Take more values of a watched field. Watching ends as soon as the answer is clear."""
        values = self.watched.pop(field)
        values += [text for text in as_text(column.head(_ENOUGH)).to_list() if text is not None]
        if len(set(values)) < len(values):
            return False
        if (
            field.kind.name == NUMERIC
            and not _ID_NAME.search(field.name)
            and not _counts_up(values)
        ):
            return False
        if len(values) >= (_FEWEST if is_sample else _ENOUGH):
            return True
        if not is_sample:
            self.watched[field] = values
        return False


def _counts_up(values: list[str]) -> bool:
    if not values or not re.fullmatch(" *[0-9]{1,18} *", values[0]):
        return not values
    return all(text.strip() == str(n) for n, text in enumerate(values, int(values[0])))
