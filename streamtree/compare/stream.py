"""Reading a source as `streamtree run` does, and handing its rows to the entrants."""

import logging
import time
from dataclasses import dataclass

from streamtree.base.records import Merged
from streamtree.base.stop import Stop
from streamtree.compare.race import Entrant
from streamtree.errors import StreamtreeError
from streamtree.fields import Fields
from streamtree.loop.feed import Feed
from streamtree.loop.sheet import interleaved, sheets_of

# Few enough that the slowest peers finish a batch, and so notice Ctrl-C, within seconds.
_BATCH_RECORDS = 500
_LOG_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass
class Tally:
    records: int = 0
    rejected: int = 0
    unlabelled: int = 0


def run_contest(
    feed: Feed, fields: Fields, entrants: list[Entrant], limit: int | None, stop: Stop
) -> Tally:
    """Go on until the source ends, `limit` records are read, or a stop is requested."""
    tally = Tally()
    log_at = time.monotonic() + _LOG_SECONDS
    while not stop.requested and tally.records != limit:
        merged = feed.read(min(_BATCH_RECORDS, limit - tally.records if limit else _BATCH_RECORDS))
        if merged is None:
            break
        if len(merged):
            _hand_out(merged, fields, entrants, tally)
        for line in fields.describe():
            log.info("%s", line)
        if time.monotonic() > log_at:
            log.info("compared on %d records; Ctrl-C stops and shows the results", tally.records)
            log_at = time.monotonic() + _LOG_SECONDS
    steps = [entrant.step for entrant in entrants if entrant.step]
    learned = max((step.counts.learned for step in steps), default=0)
    predicted = max((step.counts.predicted for step in steps), default=0)
    tally.unlabelled = predicted - learned
    if learned < 2:
        raise StreamtreeError(
            f"too few records have the target {fields.target}: of {tally.records:,} read, "
            f"{tally.rejected:,} were rejected and {tally.unlabelled:,} had no label"
        )
    return tally


def _hand_out(merged: Merged, fields: Fields, entrants: list[Entrant], tally: Tally) -> None:
    sheets = sheets_of(merged, fields)
    rows = list(interleaved(sheets, merged.is_label))
    for row in rows:
        tally.records += not row.sheet.has_labels_only
        if row.error is not None and not tally.rejected:
            log.warning("record %d is the first rejected: %s", tally.records, row.error)
        tally.rejected += row.error is not None
    for entrant in entrants:
        entrant.take(rows)
