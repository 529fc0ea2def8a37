"""Running one batch of messages through the many models that it is for."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from streamtree.base.records import Batch, Decoded, Prepared
from streamtree.cluster.keyed_step import KeyedStep
from streamtree.cluster.layouts import Layouts
from streamtree.cluster.singles import MANY_RECORDS, Singles, needs_join, rows_of
from streamtree.formats import ReadOptions, take
from streamtree.formats.messages import MessageDecoder
from streamtree.kafka.client import Message
from streamtree.kafka.source import message_origin
from streamtree.loop.feed import RECORDS
from streamtree.loop.step import BATCH_RECORDS, Lines, Output

Work = list[tuple[KeyedStep, list[Message]]]


class Share(NamedTuple):
    """A model's consecutive rows of a batch."""

    step: KeyedStep
    start: int
    stop: int


class Runner:
    """Decodes once for all models, and prepares once for all that read their fields alike."""

    def __init__(self, options: ReadOptions, blank: KeyedStep) -> None:
        self._decoder = MessageDecoder(options)
        self._blank = blank
        self._layouts = Layouts(blank.layout)
        # Paths and drift events are reported by `process_many` alone.
        self._allows_singles = not blank.explain and blank.model.drift_detector is None

    def run(self, side: str, topic: str, work: Work) -> Iterator[Output]:
        """Yield what there is to publish. Each model's lines come in the order of its messages."""
        self._judge_new_models(side, work)
        work = sorted(work, key=lambda item: item[0].layout)
        messages = [message for _, own in work for message in own]
        steps = [step for step, own in work for _ in own]
        for rows, records in self._decode(messages):
            batch = Batch(records, message_origin(topic, messages[rows]))
            yield from self._run_batch(side, batch, _shares(steps[rows]))

    def _decode(self, messages: list[Message]) -> Iterator[tuple[slice, Decoded]]:
        done = 0
        while done < len(messages):
            values = (message[3] for message in messages[done : done + BATCH_RECORDS])
            records = self._decoder.decode_some(values)
            yield slice(done, done := done + len(records)), records

    def _judge_new_models(self, side: str, work: Work) -> None:
        """Give each the layout that its first record leads to, so that it can join a group."""
        new = [(step, own[0]) for step, own in work if step.layout == self._blank.layout]
        for rows, records in self._decode([first for _, first in new]):
            layouts = self._layouts.after_first(side, records)
            for (step, _), layout in zip(new[rows], layouts, strict=True):
                step.adopt(layout)

    def _run_batch(self, side: str, batch: Batch, shares: list[Share]) -> Iterator[Output]:
        singles = Singles(batch, has_ids=self._blank.fields.id is not None)
        may_go_alone = self._allows_singles and side == RECORDS
        for group, prepared in self._prepare(side, batch, shares):
            first = group[0].start
            rows = None
            for step, start, stop in group:
                if may_go_alone and stop - start < MANY_RECORDS:
                    rows = rows or rows_of(prepared)
                    if not needs_join(step, own := rows[start - first : stop - first]):
                        singles.process(step, start, own)
                        continue
                part = Batch(take(batch.records, slice(start, stop)), batch.origin[start:stop])
                yield step.process_prepared(side, part, _cut(prepared, start - first, stop - first))
        yield from singles.outputs(regression=self._blank.model.is_regressor)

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


def _shares(steps: list[KeyedStep]) -> list[Share]:
    shares, start = [], 0
    for step, rows in itertools.groupby(steps):
        shares.append(Share(step, start, start := start + len(list(rows))))
    return shares


def _cut(prepared: Prepared, start: int, stop: int) -> Prepared:
    features, ids = prepared.features, prepared.ids
    return Prepared(
        features[start:stop] if features.width else features,
        prepared.labels[start:stop],
        None if ids is None else ids[start:stop],
        prepared.errors[start:stop],
    )


def merge(outputs: list[Output]) -> Output:
    return Output(_join([o.predictions for o in outputs]), _join([o.rejects for o in outputs]))


def _join(parts: list[Lines]) -> Lines:
    parts = [part for part in parts if len(part)]
    if not parts:
        return Lines()
    return Lines(pl.concat([part.text for part in parts]), pl.concat([part.keys for part in parts]))
