"""Noticing that a log was cut below our offset and has grown again.

A replica that lacks the newest messages can become a partition's leader. New messages then take
offsets that we have already passed. Each leader stamps its messages with a higher epoch, so the log
has been rewritten exactly if a message below our offset has a later epoch than the last we read.

The client libraries check this only for as long as one consumer lives, and ours must hold across
restarts, so it is checked here from the messages themselves.
"""

import bisect
import contextlib
from collections.abc import Callable, Iterator
from operator import itemgetter

from streamtree.base.stop import Stop, give_up_after_grace, patiently
from streamtree.errors import Unavailable
from streamtree.kafka.client import Client, Message, OffsetGone, Offsets

type Epochs = dict[int, int]  # by partition: the epoch of the last message that was read

# Offsets to look back over at first, and the factor by which a fruitless look is widened.
FIRST_SPAN, WIDENING = 16, 32
LOOK_MESSAGES = 1_000


class EpochTrail:
    """The epoch that goes with each offset of one partition, as far as it has been fetched."""

    def __init__(self, offset: int = 0, epoch: int | None = None) -> None:
        self._changes = [(offset, epoch)]  # from this offset on, the last message has this epoch

    def at(self, offset: int) -> int | None:
        index = bisect.bisect_right(self._changes, offset, key=itemgetter(0))
        return self._changes[index - 1][1] if index else None

    def changes_with(self, message: Message) -> bool:
        return message[6] != self._changes[-1][1]

    def follow(self, run: list[Message]) -> None:
        if self.changes_with(run[-1]):
            for message in filter(self.changes_with, run):
                self._changes.append((message[1] + 1, message[6]))


def find_rewrites(
    client: Client, topic: str, offsets: Offsets, epochs: Epochs, stop: Stop
) -> Offsets:
    """Return, for each partition that was rewritten below its offset, the first new message's."""

    def attempt() -> Offsets:
        found: Offsets = {}

        def is_as_we_read_it(message: Message) -> bool:
            partition, offset, *_, epoch = message
            if epoch is None or epoch <= epochs[partition]:
                return True
            found[partition] = min(offset, found.get(partition, offset))
            return False

        ends = client.log_offsets(topic, epochs, end=True)
        tops = {p: min(offsets[p], ends[p]) for p in epochs}
        look_back(client, topic, tops, is_as_we_read_it, stop)
        return found

    return patiently(attempt, stop) if epochs else {}


def look_back(
    client: Client, topic: str, tops: Offsets, suffices: Callable[[Message], bool], stop: Stop
) -> None:
    """Show `suffices` ever longer runs of the messages below `tops`, until one of them does."""
    starts = client.log_offsets(topic, tops, end=False)
    unsettled, span = set(tops), FIRST_SPAN
    while unsettled := {p for p in unsettled if tops[p] > starts[p]}:
        bottoms = {p: max(tops[p] - span, starts[p]) for p in unsettled}
        for message in _messages(client, topic, bottoms, tops, stop):
            if suffices(message):
                unsettled.discard(message[0])
        tops, span = bottoms, span * WIDENING


def _messages(
    client: Client, topic: str, bottoms: Offsets, tops: Offsets, stop: Stop
) -> Iterator[Message]:
    with contextlib.closing(client.consumer(topic, bottoms)) as consumer:
        while len(done := {p for p in bottoms if consumer.position(p) >= tops[p]}) < len(bottoms):
            give_up_after_grace(stop)
            consumer.pause_only(done)
            try:
                messages = consumer.poll(LOOK_MESSAGES, 0.1)
            except OffsetGone as error:
                raise Unavailable(f"the log of {topic} has just been cut") from error
            yield from (message for message in messages if message[1] < tops[message[0]])
