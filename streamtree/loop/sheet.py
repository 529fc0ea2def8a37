"""A prepared batch, on which one or many models leave their answers."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamtree.base.outcome import Answer, Outcome
from streamtree.base.records import NO_TIME, Batch, Merged, Prepared
from streamtree.fields import Fields, feature_dicts
from streamtree.formats.decoded import take

# Few enough that a record's dict is made, used and freed while the processor's cache holds it.
DICTS_AT_ONCE = 1_024


class Row(NamedTuple):
    sheet: Sheet
    at: int  # in its sheet
    features: dict[str, Any]
    label: Any
    id: Any
    time: int
    error: str | None


class Answered(NamedTuple):
    """A sheet's rows that a model took as a frame."""

    rows: NDArray[Any]
    numbers: NDArray[Any]  # in the model's own stream, from 1
    outcome: Outcome


@dataclass(eq=False)
class Sheet:
    batch: Batch
    prepared: Prepared
    fields: Fields
    has_labels_only: bool = False  # it came from --labels
    # Filled either way, never both: by a row, its number and its answer, or all at once.
    answers: list[tuple[int, int, Answer]] = field(default_factory=list)
    answered: Answered | None = None
    refused: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.prepared.errors)

    def rows(self) -> Iterator[Row]:
        prepared, times = self.prepared, self.batch.times
        columns = zip(
            itertools.repeat(self),
            itertools.count(),
            itertools.chain.from_iterable(map(self._dicts, range(0, len(self), DICTS_AT_ONCE))),
            prepared.labels.to_list(),
            itertools.repeat(None) if prepared.ids is None else prepared.ids.to_list(),
            itertools.repeat(NO_TIME) if times is None else times.tolist(),
            prepared.errors.to_list(),
        )
        return map(functools.partial(tuple.__new__, Row), columns)

    def _dicts(self, start: int) -> list[dict[str, Any]]:
        features, count = self.prepared.features, min(DICTS_AT_ONCE, len(self) - start)
        return feature_dicts(features.slice(start, count), count)

    def cut(self, start: int, stop: int) -> Sheet:
        """Return a blank sheet of some of the rows."""
        features, ids = self.prepared.features, self.prepared.ids
        prepared = Prepared(
            features[start:stop] if features.width else features,
            self.prepared.labels[start:stop],
            None if ids is None else ids[start:stop],
            self.prepared.errors[start:stop],
        )
        batch = cut_batch(self.batch, start, stop)
        return Sheet(batch, prepared, self.fields, self.has_labels_only)


def cut_batch(batch: Batch, start: int, stop: int) -> Batch:
    return some_rows(batch, slice(start, stop))


def some_rows(batch: Batch, rows: slice | list[int]) -> Batch:
    times, headers = None if batch.times is None else batch.times[rows], batch.headers
    if headers:
        headers = headers[rows] if isinstance(rows, slice) else [headers[row] for row in rows]
    return Batch(take(batch.records, rows), batch.origin[rows], times, headers)


def sheets_of(merged: Merged, fields: Fields) -> list[Sheet]:
    """Prepare the records, then the labels, as far as there are any."""
    sheets = []
    if (batch := merged.records) and len(batch.records):
        sheets.append(Sheet(batch, fields.prepare(batch.records), fields))
    if (batch := merged.labels) and len(batch.records):
        sheets.append(Sheet(batch, fields.prepare_labels(batch.records), fields, True))
    return sheets


def interleaved(sheets: list[Sheet], is_label: NDArray[Any]) -> Iterator[Row]:
    sides = {sheet.has_labels_only: sheet.rows() for sheet in sheets}
    return map(next, map(sides.__getitem__, is_label.tolist()))


def with_unknown_labels(outcome: Outcome, labels: pl.Series) -> Outcome:
    """List the labels that a snapshot has no class for, so that its misses of them are scored."""
    rows = np.flatnonzero((outcome.labels < 0) & labels.is_not_null().to_numpy())
    if not len(rows):
        return outcome
    codes = outcome.labels.copy()
    numbers: dict[Any, int] = {}
    for row, label in zip(rows.tolist(), labels.gather(rows).to_list(), strict=True):
        codes[row] = numbers.setdefault(label, len(outcome.classes) + len(numbers))
    return replace(outcome, classes=[*outcome.classes, *numbers], labels=codes)
