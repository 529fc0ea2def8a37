"""Quix's own buffer, fed in polls of any length, gives the order that `run` would take."""

import random

import numpy as np
import pytest
from confluent_kafka import Message, TopicPartition
from quixstreams.internal_consumer.buffering import InternalConsumerBuffer

from streamtree.base.merging import LABEL_LANES, Lane, merge_order
from streamtree.cluster.ordering import RankedBuffer
from tests.cluster.support import Bench

SIDES, MINUTE = ("records", "labels"), 60_000
PARTITIONS = [TopicPartition(side, 0) for side in SIDES]


class Polled:
    """One partition of two topics, whose messages have these timestamps."""

    def __init__(self, records, labels):
        reader = Bench(labels=("kafka://broker/labels",)).models.reader
        self.stamps, self.read = {"records": records, "labels": labels}, dict.fromkeys(SIDES, 0)

        def ranks(side, own):
            return reader.ranks(
                side, [(0, 0, None, b"", m.timestamp()[1], None, None) for m in own]
            )

        self.buffer = RankedBuffer(InternalConsumerBuffer(), ranks, lambda places: {})
        self.buffer.assign_partitions(PARTITIONS)

    def poll(self, side, count, *, markers=0):
        """Read messages, and then transaction markers. Return all that can then be taken."""
        offsets = range(len(self.stamps[side]))[self.read[side] :][:count]
        self.read[side] += len(offsets) + markers
        messages = [
            Message(side, 0, at, value=b"", timestamp=(1, self.stamps[side][at])) for at in offsets
        ]
        ends = {(each, 0): len(self.stamps[each]) for each in SIDES}
        self.buffer.feed(messages, ends, {(each, 0): self.read[each] for each in SIDES})
        return [(m.topic(), m.offset()) for m in iter(self.buffer.pop, None)]


@pytest.mark.parametrize("seed", range(5))
def test_a_misdated_record_lets_no_label_overtake_wherever_a_poll_ends(seed):
    rng = random.Random(seed)
    records = [(at + 900 * (at % 7 == 3)) * MINUTE for at in range(1, 60)]
    labels = sorted(rng.randrange(1, 70) * MINUTE for _ in range(40))
    polled, taken = Polled(records, labels), []
    for _ in range(400):
        taken += polled.poll(rng.choice(SIDES), rng.randrange(4))
    lanes = [Lane(0, np.array(records) * 1_000), Lane(LABEL_LANES, np.array(labels) * 1_000)]
    assert [side == "labels" for side, _ in taken] == (merge_order(lanes) > 0).tolist()
    for side in SIDES:
        assert [at for own, at in taken if own == side] == [*range(len(polled.stamps[side]))]


def test_a_record_that_only_a_marker_follows_is_not_kept_waiting():
    polled = Polled([1, 2, None], [])
    assert polled.poll("records", 2) == [("records", 0)]
    assert polled.poll("records", 0, markers=1) == [("records", 1)]


@pytest.mark.parametrize("why", ["seek", "rebalance"])
def test_a_held_record_that_is_read_again_comes_once(why):
    polled = Polled([1, 2, 3], [])
    assert polled.poll("records", 2) == [("records", 0)]
    assert polled.buffer.first_offsets() == {("records", 0): 1}
    if why == "seek":
        polled.buffer.clear("records", 0)
    else:
        polled.buffer.revoke_partitions(PARTITIONS)
        polled.buffer.assign_partitions(PARTITIONS)
    assert polled.buffer.first_offsets() == {}
    polled.read["records"] = 1
    assert polled.poll("records", 2) == [("records", 1), ("records", 2)]
