"""Typing the fields of many models at once.

Each model judges its fields from its own records, so one tenant cannot change how another's are
read. Most end up with the same judgement, here called a layout. Those are prepared in one call.
"""

import functools
import hashlib
import logging
from collections.abc import Iterator
from typing import Any

from streamtree.base import jsonio
from streamtree.base.records import RECORDS, Decoded, Prepared
from streamtree.fields import Fields
from streamtree.formats.decoded import take

# Lines on how fields are read, beyond which tenants with fields of their own are not described.
MAX_DESCRIBED = 200
MAX_SHAPES = 1_000

log = logging.getLogger(__name__)


def layout_of(fields: Fields) -> bytes:
    state = fields.state()
    # The check for a continuous target counts labels, which would set every model apart. It is
    # made on a partition's first batch instead; later, one tenant could stop all the others.
    state["labels"]["watched"] = 2**31
    return jsonio.dumps_sorted(state)


@functools.lru_cache(maxsize=1024)
def shared_fields(layout: bytes) -> tuple[bytes, Fields]:
    """Return one copy of a layout and its fields, for all its models. They are only to be read."""
    return layout, Fields.from_state(jsonio.loads(layout))


class Layouts:
    def __init__(self, blank: bytes) -> None:
        self._blank = blank
        self._described: set[str] = set()
        self._by_shape: dict[tuple[Any, ...], bytes] = {}

    def after_first(self, side: str, records: Decoded) -> Iterator[bytes]:
        """Yield, for each record, the layout of a model whose first record it is.

        Judging fields takes a millisecond each, so it is done once for records of one shape.
        """
        impressions = shared_fields(self._blank)[1].first_impressions(records)
        for row, impression in enumerate(impressions):
            shape = side, _digest(impression)
            if shape not in self._by_shape:
                if len(self._by_shape) >= MAX_SHAPES:
                    self._by_shape.clear()
                first = take(records, slice(row, row + 1))
                self._by_shape[shape] = self.prepare(self._blank, side, first)[1]
            yield self._by_shape[shape]

    def prepare(self, layout: bytes, side: str, records: Decoded) -> tuple[Prepared, bytes]:
        """Return the prepared records, and the layout after them."""
        fields = Fields.from_state(jsonio.loads(layout))
        prepared = fields.prepare(records) if side == RECORDS else fields.prepare_labels(records)
        for line in fields.describe():
            if line not in self._described and len(self._described) < MAX_DESCRIBED:
                self._described.add(line)
                log.info("%s", line)
        return prepared, layout_of(fields)


def _digest(cell: Any) -> bytes:
    return hashlib.sha256(repr(cell).encode()).digest()
