"""Why rows were rejected, how often, and whether so many were that the job should stop."""

import logging
import re
from typing import Any

from streamtree.base import jsonio
from streamtree.base.output import Lines
from streamtree.loop import doubt

# Reasons that are counted apart. Later ones are counted together.
MAX_REASONS = 20
OTHER_REASONS = "other reasons"
# What differs between rejects for one reason: quoted values after the first, and numbers.
_VALUE = re.compile(r"""(?<= )(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|[0-9][0-9,.]*""")
# Messages that say that something is gone make sense, however many come together.
_DELETION = re.compile("the message is a tombstone|the change event is a")

log = logging.getLogger(__name__)


class Rejects:
    def __init__(self) -> None:
        self._kinds: dict[str, list[Any]] = {}  # each kind's first reason, and its count
        self._doubt = 0
        self._latest = ""

    def add(self, lines: Lines, rows: int) -> None:
        """Count the rejects of a batch of so many rows, and log the first of each kind."""
        bad = 0
        if len(lines):
            reasons = lines.text.str.json_path_match("$.reason").alias("reason").to_frame()
            table = reasons.with_row_index().group_by("reason", maintain_order=True)
            for reason, own in table.agg("index").iter_rows():
                self._count(reason, len(own), lines.text[own[0]])
                if not _DELETION.match(reason):
                    bad, self._latest = bad + len(own), reason
        self._doubt = min(doubt.doubt_after(self._doubt, bad, rows - len(lines)), doubt.LIMIT)

    def _count(self, reason: str, count: int, line: str) -> None:
        kind = _VALUE.sub("", reason)
        if kind not in self._kinds and len(self._kinds) >= MAX_REASONS:
            kind = reason = OTHER_REASONS
        elif kind not in self._kinds:
            log.warning("rejected %s: %s", _place(jsonio.loads(line)), reason)
        self._kinds.setdefault(kind, [reason, 0])[1] += count

    def check(self) -> None:
        """Call this before the batch is committed."""
        if self._doubt >= doubt.LIMIT:
            raise doubt.Nonsense("nearly all of the latest records were rejected", self._latest)

    def reasons(self) -> dict[str, int]:
        """Return the counts, largest first, each under the first reason of its kind."""
        return dict(sorted(map(tuple, self._kinds.values()), key=lambda kind: -kind[1]))

    def state(self) -> dict[str, Any]:
        return {"kinds": self._kinds, "doubt": self._doubt, "latest": self._latest}

    def restore(self, state: dict[str, Any]) -> None:
        self._kinds, self._doubt, self._latest = state["kinds"], state["doubt"], state["latest"]


def _place(reject: dict[str, Any]) -> str:
    if "file" in reject:
        return f"{reject['file']} line {reject['line']}"
    return f"offset {reject['offset']} of partition {reject['partition']} of {reject['topic']}"
