"""Failing a run that is plainly set up wrong, where it would otherwise learn nothing quietly."""

import logging

from streamtree.base.limits import MAX_FEATURES
from streamtree.base.locations import is_kafka
from streamtree.base.records import Batch
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.formats.decoded import field_names
from streamtree.loop.feed import LABELS, RECORDS, Feed
from streamtree.loop.identity import is_endless
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step

# A run fails if more than this share of its rows are rejected.
MAX_REJECTED = 0.9
# A stream that has no end is judged once, on this many rows. A restart goes on past them.
EARLY_ROWS = 1_000

log = logging.getLogger(__name__)


def check_rejected_share(rejected: int, rows: int) -> None:
    if rejected > MAX_REJECTED * rows:
        raise StreamtreeError(
            f"{rejected:,} of {rows:,} records were rejected; their reasons are with the rejects"
        )


class Sanity:
    def __init__(self, settings: Settings, step: Step, feed: Feed) -> None:
        self._settings = settings
        self._step = step
        self._endless = is_endless(settings)
        self._seen: dict[str, None] = {}  # names of fields, in order
        self._rows_seen = 0
        self._judged = False
        self._names_checked = not step.learns or self._check_names(feed)

    def _check_names(self, feed: Feed) -> bool:
        """Check the named fields against the input's, if those are known before it is read."""
        names: list[str] = []
        for source in feed.sources.values():
            known = source.field_names() if hasattr(source, "field_names") else None
            if known is None:
                return False
            names += known
        has_header = feed.sources[RECORDS].has_fixed_fields
        # A record with an id may get its label from a later line of the same file.
        if self._settings.id and LABELS not in feed.sources and not has_header:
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

    def see(self, batch: Batch) -> None:
        if not self._rows_seen:
            self._judged = self._step.counts.rows >= EARLY_ROWS
        self._rows_seen += len(batch.records)
        if len(self._seen) < MAX_FEATURES:
            self._seen.update(dict.fromkeys(field_names(batch.records.fields)))

    def check_early(self) -> None:
        if self._endless and not self._judged and self._step.counts.rows >= EARLY_ROWS:
            self._judged = True
            self._check_rejects()
            self._warn_of_absent_fields()

    def check_end(self) -> None:
        # Records that wait in a checkpoint or journal can still get their labels in a later run.
        lasting = self._settings.checkpoint or is_kafka(self._settings.source[0])
        if self._never_learned() and self._seen and not (lasting and self._step.late.counts.waited):
            self._step.fields.check(list(self._seen))
        self._check_rejects()
        self._warn_of_absent_fields()
        if self._never_learned():
            log.warning("nothing was learned: no record had a label in %s", self._settings.target)

    def _never_learned(self) -> bool:
        return self._step.learns and self._step.counts.learned == 0

    def _check_rejects(self) -> None:
        check_rejected_share(self._step.counts.rejected, self._step.counts.rows)
