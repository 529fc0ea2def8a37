"""Failing a run that is plainly set up wrong, where it would otherwise learn nothing quietly."""

import logging
from typing import Any

import numpy as np

from streamtree.base.limits import MAX_FEATURES
from streamtree.base.records import LABELS, NO_TIME, RECORDS, Batch, Merged
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.formats.cells import shown
from streamtree.formats.decoded import field_names
from streamtree.loop import doubt
from streamtree.loop.feed import Feed
from streamtree.loop.step import Step

# A run fails if more than this share of its rows are rejected.
MAX_REJECTED = 0.9
# A stream that has no end is judged on this many rows.
EARLY_ROWS = 1_000

log = logging.getLogger(__name__)


def check_rejected_share(rejected: int, rows: int) -> None:
    if rejected > MAX_REJECTED * rows:
        raise StreamtreeError(
            f"{rejected:,} of {rows:,} records were rejected; their reasons are with the rejects"
        )


class Sanity:
    def __init__(self, step: Step, feed: Feed) -> None:
        self._settings = step.settings
        self._step = step
        self._feed = feed
        self._seen: dict[str, None] = {}  # names of fields, in order
        self._rows_seen = 0
        self._names_checked = not step.learns or self._check_names()

    def _check_names(self) -> bool:
        """Check the named fields against the input's, if those are known before it is read."""
        inputs, names = self._feed.inputs, []
        for each in inputs.values():
            if (known := each.field_names()) is None:
                return False
            names += known
        # A record with an id may get its label from a later line of the same file.
        if self._settings.id and LABELS not in inputs and not inputs[RECORDS].has_fixed_fields:
            names.append(self._step.fields.target)
        self._step.fields.check(list(dict.fromkeys(names)))
        return True

    def _warn_of_absent_fields(self) -> None:
        """A stream may yet bring the field, so this is no error."""
        if not self._names_checked and self._seen:
            self._names_checked = True
            try:
                late = [self._step.fields.target] if self._step.late.counts.waited else []
                self._step.fields.check([*self._seen, *late])
            except SettingsError as error:
                log.warning("so far, %s", error)

    def see(self, merged: Merged) -> None:
        self._rows_seen += len(merged)
        if (time := self._settings.time) and RECORDS in self._feed.topics and merged.records:
            self._check_first_times(merged.records, time)
        is_needed = not self._names_checked or self._never_learned()
        for batch in filter(None, (merged.records, merged.labels)):
            if is_needed and len(self._seen) < MAX_FEATURES:
                self._seen.update(dict.fromkeys(field_names(batch.records.fields)))

    def _check_first_times(self, batch: Batch, time: str) -> None:
        """Once a batch is committed, the job is tied to its --time."""
        is_first = self._feed.passed[RECORDS].count == len(batch.records)
        if is_first and batch.records.errors.null_count() and np.all(batch.times == NO_TIME):
            raise SettingsError(
                f"--time {shown(time)} holds no time in the first messages of "
                f"{self._settings.locations.source}; leave it out to go by their timestamps"
            )

    def check_early(self) -> None:
        if self._settings.is_endless and self._rows_seen >= EARLY_ROWS:
            self._warn_of_absent_fields()

    def check_end(self, rejects: dict[str, Any] | None) -> None:
        """`rejects` is that part of the summary."""
        # Records that wait in a checkpoint or journal can still get their labels in a later run.
        may_learn_later = self._settings.is_lasting and self._step.late.counts.waited
        if self._never_learned() and self._seen and not may_learn_later:
            self._step.fields.check(list(self._seen))
        if rejects and self._rows_seen and not self._settings.skip_bad:
            self._check_rejects(rejects)
        self._warn_of_absent_fields()
        if self._never_learned():
            log.warning("nothing was learned: no record had a label in %s", self._settings.target)

    def _never_learned(self) -> bool:
        return self._step.learns and self._step.counts.learned == 0

    def _check_rejects(self, rejects: dict[str, Any]) -> None:
        counts = self._step.counts
        ends_badly = any(passed.doubt >= doubt.LIMIT for passed in self._feed.passed.values())
        if ends_badly or counts.rejected > MAX_REJECTED * counts.rows:
            reason, count = next(iter(rejects["reasons"].items()))
            raise StreamtreeError(
                f"{counts.rejected:,} of {counts.rows:,} records were rejected"
                f"{', and nearly all of the last ones' * ends_badly} ({count:,} times: {reason}); "
                f"{rejects['records']}. Mend the settings, or accept this with --skip-bad"
            )
