"""A job's input: its records and its labels, taken in turns."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from streamtree.base.records import Batch
from streamtree.loop.late_labels import LateLabels

RECORDS, LABELS = "records", "labels"
# Rows in one turn of a job with two sources.
MAX_TURN = 8_192
# Seconds for which a source that had nothing is not asked again while the other is busy.
REST_SECONDS = 0.5


@dataclass
class Turn:
    side: str
    left: int  # rows
    joined: int  # the counts of `LateLabels` when the turn began
    waited: int


class Feed:
    """Merges the two sources by a fixed rule, so that files always give the same order.

    Labels are read a turn ahead of the records. Beyond that, the side that finds partners waiting
    is the one that is behind, and it keeps the turn. So neither runs far ahead of the other,
    whatever share of the records have labels.
    """

    def __init__(self, sources: dict[str, Any], late: LateLabels, *, checksums: bool) -> None:
        self.sources = sources
        self._late = late
        self._turn_rows = max(min(MAX_TURN, late.limit // 4), 1)
        self._turn = self._new_turn(LABELS if LABELS in sources else RECORDS)
        self._ended: set[str] = set()
        self._resting_until: dict[str, float] = {}
        self._checksums = checksums
        # For each side: how many rows were read, and a running checksum of their bytes.
        self._read = {side: {"count": 0, "checksum": 0} for side in sources}

    def read(self, limit: int) -> tuple[str, Batch] | None:
        """Return the next batch, perhaps empty, and its side; or None when both have ended."""
        while len(self._ended) < len(self.sources):
            side = self._choose_side()
            alone = len(self.sources) - len(self._ended) == 1
            batch = self.sources[side].read(limit if alone else min(limit, self._turn.left))
            if batch is None:
                self._ended.add(side)
                continue
            self._turn.left -= len(batch.records)
            if not alone and self._caught_up(side, batch):
                self._resting_until[side] = time.monotonic() + REST_SECONDS
                self._turn = self._new_turn(LABELS if side == RECORDS else RECORDS)
            return side, self._counted(side, batch)
        return None

    def _caught_up(self, side: str, batch: Batch) -> bool:
        """Tell whether a live source has no more for now. A plain file never says so."""
        source = self.sources[side]
        if _is_topic(source):
            # Some lag is normal, where the topic's writer has a transaction open.
            return source.caught_up(slack=self._turn_rows // 8)
        return not len(batch.records)

    def _choose_side(self) -> str:
        sides = [side for side in self.sources if side not in self._ended]
        if len(sides) == 1:
            return sides[0]
        if self._turn.left <= 0:
            side = self._side_behind()
            resting = time.monotonic() < self._resting_until.get(side, 0)
            self._turn = self._new_turn(self._turn.side if resting else side)
        return self._turn.side

    def _side_behind(self) -> str:
        counts, turn = self._late.counts, self._turn
        found_partners = counts.joined > turn.joined
        if len(self._late.labels) < self._turn_rows and turn.side == RECORDS:
            return LABELS
        if turn.side == LABELS:
            return LABELS if found_partners else RECORDS
        return LABELS if counts.waited > turn.waited and not found_partners else RECORDS

    def _new_turn(self, side: str) -> Turn:
        return Turn(side, self._turn_rows, self._late.counts.joined, self._late.counts.waited)

    def _counted(self, side: str, batch: Batch) -> Batch:
        read, records = self._read[side], batch.records
        read["count"] += len(records)
        if self._checksums and len(records):
            if records.raw.null_count() == len(records) and "key" not in batch.origin.columns:
                # A format without lines, such as Parquet.
                content = records.fields.write_ndjson().encode()
            else:
                content = b"".join(records.raw.drop_nulls().to_list())
            read["checksum"] = zlib.crc32(content, read["checksum"])
        return batch

    def marks(self) -> dict[str, Any]:
        """Return what a journal entry needs in order to find this place again."""
        return {
            side: {**self._read[side], "position": source.position() if _is_topic(source) else None}
            for side, source in self.sources.items()
        }

    def reread(self, side: str, marks: list[dict[str, Any]], limit: int) -> Iterator[Batch]:
        """Yield one side's records up to the last of these marks, in their first order."""
        source = self.sources[side]
        if _is_topic(source):
            for batch in source.reread([mark[side]["position"] for mark in marks]):
                yield self._counted(side, batch)
            return
        while (left := marks[-1][side]["count"] - self._read[side]["count"]) > 0:
            batch = source.read(min(left, limit))
            if batch is None or not len(batch.records):
                return
            yield self._counted(side, batch)

    def matches(self, side: str, mark: dict[str, Any]) -> bool:
        """Tell whether what was read is what had been read when the mark was made."""
        return all(value == mark[side][name] for name, value in self._read[side].items())

    def adopt(self, mark: dict[str, Any], *, seek: bool) -> None:
        """Count everything before a mark as read. With `seek`, move each topic there."""
        for side, source in self.sources.items():
            self._read[side] = {name: mark[side][name] for name in ("count", "checksum")}
            if seek and _is_topic(source):
                source.seek(mark[side]["position"])

    def has_pipe(self) -> bool:
        """Tell whether some input cannot be read a second time."""
        files = [source.paths for source in self.sources.values() if not _is_topic(source)]
        return not all(paths and all(path.is_file() for path in paths) for paths in files)

    def topics(self) -> list[Any]:
        """Return the `TopicReader` of each source that is a topic."""
        return [source.reader for source in self.sources.values() if _is_topic(source)]

    def state(self) -> dict[str, Any]:
        positions = {side: source.position() for side, source in self.sources.items()}
        return {"positions": positions, "read": self._read, "turn": asdict(self._turn)}

    def restore(self, state: dict[str, Any]) -> None:
        for side, source in self.sources.items():
            source.seek(state["positions"][side])
        self._read = state["read"]
        self._turn = Turn(**state["turn"])


def _is_topic(source: Any) -> bool:
    return hasattr(source, "reread")
