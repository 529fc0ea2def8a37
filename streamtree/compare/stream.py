"""Reading a source as `streamtree run` does, and handing its labelled records to the entrants."""

import logging
import time
from dataclasses import dataclass

import numpy as np

from streamtree.base.records import Prepared, Source
from streamtree.base.stop import Stop
from streamtree.compare.race import Entrant
from streamtree.errors import StreamtreeError
from streamtree.fields import Fields
from streamtree.loop.scores import label_text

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
    source: Source, fields: Fields, entrants: list[Entrant], limit: int | None, stop: Stop
) -> Tally:
    """Go on until the source ends, `limit` records are read, or a stop is requested."""
    tally = Tally()
    log_at = time.monotonic() + _LOG_SECONDS
    while not stop.requested and tally.records != limit:
        batch = source.read(min(_BATCH_RECORDS, limit - tally.records if limit else _BATCH_RECORDS))
        if batch is None:
            break
        if len(batch.records):
            _hand_out(fields.prepare(batch.records), fields.regression, entrants, tally)
        for line in fields.describe():
            log.info("%s", line)
        if time.monotonic() > log_at:
            log.info("compared on %d records; Ctrl-C stops and shows the results", tally.records)
            log_at = time.monotonic() + _LOG_SECONDS
    if tally.records - tally.rejected - tally.unlabelled < 2:
        raise StreamtreeError(
            f"too few records have the target {fields.target}: of {tally.records:,} read, "
            f"{tally.rejected:,} were rejected and {tally.unlabelled:,} had no label"
        )
    return tally


def _hand_out(prepared: Prepared, regression: bool, entrants: list[Entrant], tally: Tally) -> None:
    errors, labels = prepared.errors.to_list(), prepared.labels.to_list()
    bad = [row for row, error in enumerate(errors) if error is not None]
    if bad and not tally.rejected:
        log.warning(
            "record %d is the first rejected: %s", tally.records + bad[0] + 1, errors[bad[0]]
        )
    rows = [row for row, label in enumerate(labels) if label is not None and errors[row] is None]
    numbers = tally.records + 1 + np.array(rows, dtype=np.int64)
    tally.records += len(errors)
    tally.rejected += len(bad)
    tally.unlabelled += len(errors) - len(bad) - len(rows)
    if not rows:
        return
    columns = prepared.features.to_dict(as_series=False).items()
    # river's models take a missing value as an absent key. NaN is the value unequal to itself.
    records = [
        {
            name: value
            for name, cells in columns
            if (value := cells[row]) is not None and value == value
        }
        for row in rows
    ]
    answers = [labels[row] if regression else label_text(labels[row]) for row in rows]
    for entrant in entrants:
        entrant.take(records, answers, numbers)
