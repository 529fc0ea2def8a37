"""Running one batch of messages through the many models that it is for.

Decoding, preparing and encoding cost milliseconds a call, so each is done once for all models.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from streamtree.base.records import LABELS, RECORDS, Batch
from streamtree.cluster.keyed_step import KeyedStep
from streamtree.cluster.layouts import Layouts
from streamtree.cluster.messages import Arrival, Reader
from streamtree.loop.sheet import Row, Sheet, some_rows
from streamtree.loop.step import MANY_RECORDS

Work = list[tuple[KeyedStep, list[Arrival]]]


class Share(NamedTuple):
    """A model's consecutive rows of a batch."""

    step: KeyedStep
    start: int
    stop: int


class Runner:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._layouts = Layouts()

    def run(self, work: Work) -> list[Sheet]:
        """Give each model its messages in their order, and return the sheets of their answers."""
        sheets: list[Sheet] = []
        # A model with labels in the batch takes its rows once both sides are prepared.
        joining = {
            step: {RECORDS: list[Row](), LABELS: list[Row]()}
            for step, arrivals in work
            if any(side == LABELS for side, _ in arrivals)
        }
        for side in (RECORDS, LABELS):
            for sheet, shares in self._sheets(side, work):
                sheets.append(sheet)
                if len(shares) == 1 and shares[0].step not in joining:
                    shares[0].step.take_sheet(sheet)
                    continue
                rows = sheet.rows()
                for step, start, stop in shares:
                    own = itertools.islice(rows, stop - start)
                    if step in joining:
                        joining[step][side] += own
                    else:
                        step.take_rows(own)
        for step, arrivals in work:
            if step in joining:
                sides = {side: iter(own) for side, own in joining.pop(step).items()}
                step.take_rows(next(sides[side]) for side, _ in arrivals)
        return sheets

    def _sheets(self, side: str, work: Work) -> Iterator[tuple[Sheet, list[Share]]]:
        inboxes = [
            (step, own)
            for step, arrivals in work
            if (own := [message for its_side, message in arrivals if its_side == side])
        ]
        inboxes.sort(key=lambda item: (item[0].layout, len(item[1]) >= MANY_RECORDS))
        messages = [message for _, own in inboxes for message in own]
        steps = [step for step, own in inboxes for _ in own]
        for rows, batch in self._reader.batches(side, messages):
            for whole, group in self._prepare(side, batch, _shares(steps[rows]), foreseen=False):
                for _, run in itertools.groupby(group, _owner_of_sheet):
                    shares = list(run)
                    yield whole.cut(shares[0].start, shares[-1].stop), shares

    def _prepare(
        self, side: str, batch: Batch, shares: list[Share], *, foreseen: bool
    ) -> Iterator[tuple[Sheet, list[Share]]]:
        """Yield a sheet for each group of models that read alike, and their shares of it."""
        groups: dict[bytes, list[Share]] = defaultdict(list)
        for share in shares:
            groups[share.step.layout].append(share)
        for layout, group in groups.items():
            part, group = _gathered(batch, group)
            prepared, after = self._layouts.prepare(layout, side, part.records)
            if len(group) == 1 or after == layout:
                group[0].step.adopt(after)
                yield Sheet(part, prepared, group[0].step.fields, side == LABELS), group
            # Else some row brought news of a field, which only its own model may learn of.
            elif not foreseen:
                ranges = (range(start, stop) for _, start, stop in group)
                layouts = self._layouts.foresee(layout, side, part.records, ranges)
                for share, own in zip(group, layouts, strict=True):
                    share.step.adopt(own)
                yield from self._prepare(side, part, group, foreseen=True)
            else:
                for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                    yield from self._prepare(side, part, half, foreseen=True)


def _gathered(batch: Batch, shares: list[Share]) -> tuple[Batch, list[Share]]:
    """Return a batch of these shares alone, and where they are in it."""
    ends = list(itertools.accumulate((stop - start for _, start, stop in shares), initial=0))
    if ends[-1] == len(batch.records):
        return batch, shares
    rows = [row for _, start, stop in shares for row in range(start, stop)]
    moved = [Share(share.step, *ends[at : at + 2]) for at, share in enumerate(shares)]
    return some_rows(batch, rows), moved


def _owner_of_sheet(share: Share) -> KeyedStep | None:
    return share.step if share.stop - share.start >= MANY_RECORDS else None


def _shares(steps: list[KeyedStep]) -> list[Share]:
    shares, start = [], 0
    for step, rows in itertools.groupby(steps):
        shares.append(Share(step, start, start := start + len(list(rows))))
    return shares
