"""Running one batch of messages through the many models that it is for.

Decoding, preparing and encoding cost milliseconds a call, so each is done once for all models.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamtree.base.records import LABELS, RECORDS, Batch, Prepared
from streamtree.cluster.keyed_step import KeyedStep
from streamtree.cluster.layouts import Layouts
from streamtree.cluster.messages import Arrival, Reader
from streamtree.formats import take
from streamtree.kafka.client import Message
from streamtree.loop.sheet import Row, Sheet, cut_batch
from streamtree.loop.step import MANY_RECORDS

Work = list[tuple[KeyedStep, list[Arrival]]]


class Share(NamedTuple):
    """A model's consecutive rows of a batch."""

    step: KeyedStep
    start: int
    stop: int


class Runner:
    def __init__(self, reader: Reader, blank_layout: bytes) -> None:
        self._reader = reader
        self._blank_layout = blank_layout
        self._layouts = Layouts(blank_layout)

    def run(self, work: Work) -> list[Sheet]:
        """Give each model its messages in their order, and return the sheets of their answers."""
        sheets: list[Sheet] = []
        # For each side and model: its rows, and the sheets that it has to itself.
        parts: dict[str, dict[KeyedStep, list[list[Row] | Sheet]]] = {}
        for side in (RECORDS, LABELS):
            own = parts.setdefault(side, defaultdict(list))
            for sheet, shares in self._sheets(side, work):
                sheets.append(sheet)
                if len(shares) == 1:
                    own[shares[0].step].append(sheet)
                    continue
                rows, first = list(sheet.rows()), shares[0].start
                for step, start, stop in shares:
                    own[step].append(rows[start - first : stop - first])
        for step, arrivals in work:
            records, labels = parts[RECORDS].get(step, ()), parts[LABELS].get(step)
            if labels:
                sides = {RECORDS: _rows(records), LABELS: _rows(labels)}
                step.take_rows(next(sides[side]) for side, _ in arrivals)
                continue
            for part in records:
                if isinstance(part, Sheet):
                    step.take_sheet(part)
                else:
                    step.take_rows(part)
        return sheets

    def _sheets(self, side: str, work: Work) -> Iterator[tuple[Sheet, list[Share]]]:
        inboxes = [
            (step, own)
            for step, arrivals in work
            if (own := [message for its_side, message in arrivals if its_side == side])
        ]
        self._judge_new_models(side, inboxes)
        inboxes.sort(key=lambda item: (item[0].layout, len(item[1]) >= MANY_RECORDS))
        messages = [message for _, own in inboxes for message in own]
        steps = [step for step, own in inboxes for _ in own]
        for rows, batch in self._reader.batches(side, messages):
            for group, prepared in self._prepare(side, batch, _shares(steps[rows])):
                first, last = group[0].start, group[-1].stop
                whole = Sheet(
                    cut_batch(batch, first, last), prepared, group[0].step.fields, side == LABELS
                )
                for _, run in itertools.groupby(group, _owner_of_sheet):
                    shares = list(run)
                    yield whole.cut(shares[0].start - first, shares[-1].stop - first), shares

    def _judge_new_models(self, side: str, inboxes: list[tuple[KeyedStep, list[Message]]]) -> None:
        """Give each the layout that its first record leads to, so that it can join a group."""
        new = [(step, own[0]) for step, own in inboxes if step.layout == self._blank_layout]
        for rows, batch in self._reader.batches(side, [first for _, first in new]):
            layouts = self._layouts.after_first(side, batch.records)
            for (step, _), layout in zip(new[rows], layouts, strict=True):
                step.adopt(layout)

    def _prepare(
        self, side: str, batch: Batch, shares: list[Share]
    ) -> Iterator[tuple[list[Share], Prepared]]:
        groups = [list(run) for _, run in itertools.groupby(shares, lambda s: s.step.layout)]
        while groups:
            group = groups.pop()
            layout = group[0].step.layout
            records = take(batch.records, slice(group[0].start, group[-1].stop))
            prepared, after = self._layouts.prepare(layout, side, records)
            if len(group) == 1:
                group[0].step.adopt(after)
            elif after != layout:
                # Some record brought a new field, which only its own model may learn of.
                groups += group[: len(group) // 2], group[len(group) // 2 :]
                continue
            yield group, prepared


def _owner_of_sheet(share: Share) -> KeyedStep | None:
    return share.step if share.stop - share.start >= MANY_RECORDS else None


def _rows(parts: Iterable[list[Row] | Sheet]) -> Iterator[Row]:
    return itertools.chain.from_iterable(p.rows() if isinstance(p, Sheet) else p for p in parts)


def _shares(steps: list[KeyedStep]) -> list[Share]:
    shares, start = [], 0
    for step, rows in itertools.groupby(steps):
        shares.append(Share(step, start, start := start + len(list(rows))))
    return shares
