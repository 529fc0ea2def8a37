"""Typing the fields of many models at once.

Each model judges its fields from its own records, so one tenant cannot change how another's are
read. Most end up with the same judgement, here called a layout. Those are prepared in one call.
"""

import functools
import hashlib
import logging
from collections.abc import Iterable
from typing import Any

from streamtree.base import jsonio
from streamtree.base.records import RECORDS, Decoded, Prepared
from streamtree.fields import Fields
from streamtree.formats.decoded import take

# Lines on how fields are read, beyond which tenants with fields of their own are not described.
MAX_DESCRIBED = 200
MAX_CHANGES = 10_000

log = logging.getLogger(__name__)


def layout_of(fields: Fields) -> bytes:
    state = fields.state()
    # The check for a continuous target counts labels, which would set every model apart. It is
    # made on a partition's first batch instead; later, one tenant could stop all the others.
    state["labels"]["watched"] = 2**31
    # So would the words that each has met. `KeyedStep` folds their case itself.
    state["labels"]["capitals"] = None
    state["folds_case"] = False
    for entry in state["fields"]:
        entry.pop("capitals", None)
    return jsonio.dumps_sorted(state)


@functools.lru_cache(maxsize=1024)
def shared_fields(layout: bytes) -> tuple[bytes, Fields]:
    """Return one copy of a layout and its fields, for all its models. They are only to be read."""
    return layout, Fields.from_state(jsonio.loads(layout))


class Layouts:
    def __init__(self) -> None:
        self._described: set[str] = set()
        self._changes: dict[tuple[bytes, bytes], bytes] = {}  # by layout, and what a row brings

    def foresee(
        self, layout: bytes, side: str, records: Decoded, shares: Iterable[range]
    ) -> list[bytes]:
        """Return for each model's rows a layout under which they read as they would from this one.

        It is the layout after them, where that can be told. Judging fields takes milliseconds, so
        it is done once for all rows that bring the same news.
        """
        impressions = shared_fields(layout)[1].first_impressions(records)
        return [self._after(layout, side, records, rows, impressions) for rows in shares]

    def _after(
        self, start: bytes, side: str, records: Decoded, rows: range, impressions: list[Any]
    ) -> bytes:
        layout, is_open = start, False
        for row in rows:
            is_good, *cells = impressions[row]
            news = _news(layout, side, cells)
            change = layout, hashlib.sha256(repr((side, is_good, news)).encode()).digest()
            if change not in self._changes:
                if len(self._changes) >= MAX_CHANGES:
                    self._changes.clear()
                one = take(records, slice(row, row + 1))
                self._changes[change] = self.prepare(layout, side, one)[1]
            if is_open and self._changes[change] != layout:
                return start
            layout = self._changes[change]
            # A value that settled nothing, such as NA, may read otherwise once a later one has.
            is_open = is_open or (is_good and _leaves_open(layout, side, news))
        return layout

    def prepare(self, layout: bytes, side: str, records: Decoded) -> tuple[Prepared, bytes]:
        """Return the prepared records, and the layout after them."""
        fields = Fields.from_state(jsonio.loads(layout))
        prepared = fields.prepare(records) if side == RECORDS else fields.prepare_labels(records)
        for line in fields.describe():
            if line not in self._described and len(self._described) < MAX_DESCRIBED:
                self._described.add(line)
                log.info("%s", line)
        return prepared, layout_of(fields)


def _news(layout: bytes, side: str, cells: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the impressions of the target, the id and the fields that a layout does not know."""
    fields = shared_fields(layout)[1]
    roles, features = (fields.target.lower(), (fields.id or "").lower()), fields.features
    return [
        (name, impression)
        for name, impression in cells
        if name.lower() in roles
        or (side == RECORDS and name not in features.fields and features.is_read(name))
    ]


def _leaves_open(layout: bytes, side: str, news: list[tuple[str, Any]]) -> bool:
    fields = shared_fields(layout)[1]
    for name, _ in _news(layout, side, news):
        if name.lower() == fields.target.lower():
            if not (fields.regression or _has_met_a_label(layout)):
                return True
        elif name.lower() != (fields.id or "").lower():
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _has_met_a_label(layout: bytes) -> bool:
    return jsonio.loads(layout)["labels"]["keeps_na"] is not None
