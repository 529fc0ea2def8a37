"""Typing the fields of many models at once.

Each model judges its fields from its own records, so one tenant cannot change how another's are
read. Most end up with the same judgement, here called a layout. Those are prepared in one call.
"""

from __future__ import annotations

import functools
import logging

import orjson

from streamtree.fields import Fields
from streamtree.loop.feed import RECORDS
from streamtree.records import Decoded, Prepared

# Lines on how fields are read, beyond which tenants with fields of their own are not described.
MAX_DESCRIBED = 200

log = logging.getLogger(__name__)


def layout_of(fields: Fields) -> bytes:
    state = fields.state()
    # The check for a continuous target counts labels, which would set every model apart. It is
    # made on a partition's first batch instead; later, one tenant could stop all the others.
    state["labels"]["watched"] = 2**31
    return orjson.dumps(state, option=orjson.OPT_SORT_KEYS)


@functools.lru_cache(maxsize=1024)
def shared_fields(layout: bytes) -> tuple[bytes, Fields]:
    """Return one copy of a layout and its fields, for all its models. They are only to be read."""
    return layout, Fields.from_state(orjson.loads(layout))


class Layouts:
    def __init__(self) -> None:
        self._described: set[str] = set()

    def prepare(self, layout: bytes, side: str, records: Decoded) -> tuple[Prepared, bytes]:
        """Return the prepared records, and the layout after them."""
        fields = Fields.from_state(orjson.loads(layout))
        prepared = fields.prepare(records) if side == RECORDS else fields.prepare_labels(records)
        for line in fields.describe():
            if line not in self._described and len(self._described) < MAX_DESCRIBED:
                self._described.add(line)
                log.info("%s", line)
        return prepared, layout_of(fields)
