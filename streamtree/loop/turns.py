"""Reading records and labels that have no times: in turns, by a rule that files always repeat."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from streamtree.base.records import LABELS, RECORDS
from streamtree.loop.late_labels import LateLabels

MAX_TURN = 8_192
# Seconds for which a side that had nothing is not asked again while the other is busy.
REST_SECONDS = 0.5


@dataclass
class Turn:
    side: str
    left: int  # rows
    joined: int  # the counts of `LateLabels` when the turn began
    waited: int


class Turns:
    """Labels are read a turn ahead of the records.

    Beyond that, the side that finds partners waiting is the one that is behind, and it keeps the
    turn. So neither runs far ahead of the other, whatever share of the records have labels.
    """

    def __init__(self, late: LateLabels) -> None:
        self._late = late
        self._rows = max(min(MAX_TURN, late.limit // 4), 1)
        self._turn = self._new_turn(LABELS)
        self._resting_until: dict[str, float] = {}

    def choose(self) -> tuple[str, int]:
        """Return the side to read, and how many rows it may give."""
        if self._turn.left <= 0:
            side = self._side_behind()
            resting = time.monotonic() < self._resting_until.get(side, 0)
            self._turn = self._new_turn(self._turn.side if resting else side)
        return self._turn.side, self._turn.left

    def took(self, rows: int, *, is_dry: bool) -> None:
        """`is_dry` says that a live side has no more for now."""
        self._turn.left -= rows
        if is_dry:
            self._resting_until[self._turn.side] = time.monotonic() + REST_SECONDS
            self._turn = self._new_turn(LABELS if self._turn.side == RECORDS else RECORDS)

    def _side_behind(self) -> str:
        counts, turn = self._late.counts, self._turn
        found_partners = counts.joined > turn.joined
        if len(self._late.labels) < self._rows and turn.side == RECORDS:
            return LABELS
        if turn.side == LABELS:
            return LABELS if found_partners else RECORDS
        return LABELS if counts.waited > turn.waited and not found_partners else RECORDS

    def _new_turn(self, side: str) -> Turn:
        return Turn(side, self._rows, self._late.counts.joined, self._late.counts.waited)

    def state(self) -> dict[str, Any]:
        return asdict(self._turn)

    def restore(self, state: dict[str, Any]) -> None:
        self._turn = Turn(**state)
