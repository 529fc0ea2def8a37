"""Where each partition's reading goes on, kept in the changelog beside the state that it describes.

Quix trusts the group's offsets, but those expire, can be deleted, and say nothing of a log that was
cut and has grown again. So each transaction leaves a bookmark, and a worker that is given a
partition reads the newest from the end of the changelog and puts the group's offsets right.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition
from quixstreams import Application
from quixstreams.dataframe import StreamingDataFrame
from quixstreams.kafka import Consumer
from quixstreams.sinks import BaseSink
from quixstreams.state.metadata import CHANGELOG_PROCESSED_OFFSETS_MESSAGE_HEADER

from streamtree.base import jsonio
from streamtree.base.stop import patiently
from streamtree.cluster import quix
from streamtree.cluster.handover import REQUEST_SECONDS, await_transactions
from streamtree.errors import FormatError, Unavailable
from streamtree.kafka.client import REQUEST_SECONDS as QUIET_SECONDS
from streamtree.kafka.client import Client, Message, Offsets
from streamtree.kafka.epochs import Epochs, find_rewrites, look_back
from streamtree.kafka.reader import lost
from streamtree.loop.settings import Settings

VERSION = 1
PREFIX, KEY = b"bookmark", b"offsets"
CHANGELOG_KEY = PREFIX + b"|" + KEY


class Mark(NamedTuple):
    offset: int  # the next to read
    epoch: int | None = None  # of the leader that took the last message read
    topic_id: str | None = None


class Bookmarks(BaseSink):
    """A sink only so that it is flushed within each transaction. Make it after the store."""

    def __init__(
        self,
        app: Application,
        frame: StreamingDataFrame,
        store: str,
        client: Client,
        settings: Settings,
    ) -> None:
        super().__init__(on_client_connect_success=lambda: None)
        self._app, self._client, self._settings = app, client, settings
        self._context, self._stream_id, self._store = (
            frame.processing_context,
            frame.stream_id,
            store,
        )
        self._changelog = quix.changelog_name(app, frame, store)
        self._topics = {topic.name for topic in frame.topics}
        self._stop = quix.Stopping(app)
        self._marks: dict[int, dict[str, Mark]] = defaultdict(dict)  # by partition, then topic
        self._unmarked: set[int] = set()  # only the group knows where these begin
        self._context.sink_manager.register(self)
        quix.every_poll(frame, self._mark_beginnings)
        quix.recover_whole_changelogs(app)
        quix.wrap_rebalance(app, "assign", self._assign)

    def add(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("bookmarks take no messages")

    def flush(self) -> None:
        taken = {
            at: n for at, n in quix.processed_offsets(self._app).items() if at[0] in self._topics
        }
        for at in self._context.consumer.position([TopicPartition(*place) for place in taken]):
            last = self._marks[at.partition][at.topic]
            epoch = last.epoch if at.leader_epoch is None else at.leader_epoch
            if epoch != last.epoch and self._rewrites(at.topic, {at.partition: last}):
                raise Unavailable(f"partition {at.partition} of {at.topic} has been truncated")
            offset = taken[at.topic, at.partition] + 1
            self._marks[at.partition][at.topic] = Mark(offset, epoch, last.topic_id)
        self._write({partition for _, partition in taken})

    def _mark_beginnings(self) -> None:
        """A partition that stays quiet must not be given a later end when the group expires."""
        if self._unmarked and not self._context.state_manager.recovery_required:
            unmarked, self._unmarked = self._unmarked, set()
            self._write(unmarked & {at.partition for at in self._context.consumer.assignment()})

    def _write(self, partitions: set[int]) -> None:
        for partition in partitions:
            store = self._context.checkpoint.get_store_transaction(
                self._stream_id, partition, self._store
            )
            topics = {topic: mark._asdict() for topic, mark in self._marks[partition].items()}
            store.set_bytes(KEY, jsonio.dumps({"version": VERSION, "topics": topics}), PREFIX)

    def _rewrites(self, topic: str, marks: dict[int, Mark]) -> Offsets:
        epochs: Epochs = {p: mark.epoch for p, mark in marks.items() if mark.epoch is not None}
        offsets = {partition: mark.offset for partition, mark in marks.items()}
        return find_rewrites(self._client, topic, offsets, epochs, self._stop)

    def _assign(
        self, inner: quix.Rebalance, consumer: Consumer, places: list[TopicPartition]
    ) -> None:
        await_transactions(self._app, consumer, places)
        if inputs := [place for place in places if place.topic in self._topics]:
            group = _group_offsets(consumer, inputs)
            find = partial(self._find_marks, {place.partition for place in inputs}, group)
            self._marks = patiently(find, self._stop, quiet_seconds=QUIET_SECONDS)
            for place in inputs:
                place.offset = self._marks[place.partition][place.topic].offset
            if moved := [at for at in inputs if at.offset != group[at.topic].get(at.partition)]:
                _checked(consumer.commit(offsets=moved, asynchronous=False))
        changelogs = quix.changelog_names(self._app)
        for place in places:
            if place.topic in changelogs:  # the group never has their offsets
                place.offset = OFFSET_BEGINNING
        inner(consumer, places)

    def _find_marks(
        self, partitions: set[int], group: dict[str, Offsets]
    ) -> dict[int, dict[str, Mark]]:
        searches = {p: _Search({t for t in self._topics if p not in group[t]}) for p in partitions}
        ends = self._client.log_offsets(self._changelog, partitions, end=True)
        look_back(self._client, self._changelog, ends, lambda m: searches[m[0]].see(m), self._stop)
        self._unmarked = {p for p, each in searches.items() if not each.marks}
        found: dict[int, dict[str, Mark]] = defaultdict(dict)
        for topic in self._topics:
            marks = {p: each.marks[topic] for p, each in searches.items() if topic in each.marks}
            for partition, mark in self._resume(topic, partitions, marks, group[topic]).items():
                found[partition][topic] = mark
        return found

    def _resume(
        self, topic: str, partitions: set[int], marks: dict[int, Mark], group: Offsets
    ) -> dict[int, Mark]:
        """Return where to read on: the later of bookmark and group, if the log still allows it."""
        skip = self._settings.skip_lost
        if not (found := self._client.describe(topic)):
            raise Unavailable(f"the topic {topic} is missing")
        starts, ends = (self._client.log_offsets(topic, partitions, end=e) for e in (False, True))
        if remade := [p for p, mark in marks.items() if mark.topic_id not in (None, found.id)]:
            lost(f"the topic {topic} was deleted and made again", skip)
            marks |= {p: Mark(starts[p]) for p in remade}
        marks |= {p: Mark(at) for p, at in group.items() if p not in marks or at > marks[p].offset}
        if unread := partitions - marks.keys():
            first = self._first_offsets(topic, unread, starts, ends)
            marks |= {p: Mark(first[p]) for p in unread}
        cuts = {p: ends[p] for p, mark in marks.items() if mark.offset > ends[p]}
        for p, cut in sorted((cuts | self._rewrites(topic, marks)).items()):
            gone = f"offsets {cut} to {marks[p].offset - 1}, which the job had read"
            lost(f"partition {p} of {topic} was truncated, and has lost {gone}", skip)
            marks[p] = Mark(cut)
        for p in sorted(p for p, mark in marks.items() if mark.offset < starts[p]):
            gone = f"offsets {marks[p].offset} to {starts[p] - 1} of partition {p} of {topic}"
            lost(f"retention has deleted {gone}, which the job needs", skip)
            marks[p] = Mark(starts[p])
        return {p: mark._replace(topic_id=found.id) for p, mark in marks.items()}

    def _first_offsets(
        self, topic: str, partitions: set[int], starts: Offsets, ends: Offsets
    ) -> Offsets:
        start = self._settings.start
        if isinstance(start, datetime.datetime):
            found = self._client.offsets_at(
                topic, partitions, max(int(start.timestamp() * 1000), 0)
            )
            return {p: at if at >= 0 else ends[p] for p, at in found.items()}
        return ends if start == "end" or self._app.config.auto_offset_reset == "latest" else starts


class _Search:
    """Looks through the end of one partition's changelog for how far its inputs were read.

    Release 0.1.0 left no bookmarks. There, Quix's headers tell: each has the offsets that its
    transaction took. They are needed only for the topics that the group has `forgotten`.
    """

    def __init__(self, forgotten: set[str]) -> None:
        self.marks: dict[str, Mark] = {}
        self._forgotten = forgotten
        self._headers: set[bytes | None] = set()
        self._bookmark_at = -1

    def see(self, message: Message) -> bool:
        """Take a message, in any order. Return whether none before it can tell more."""
        _, offset, key, value, _, headers, _ = message
        if key == CHANGELOG_KEY and offset > self._bookmark_at:
            self._bookmark_at, self.marks = offset, _read_bookmark(value or b"")
        if self._bookmark_at >= 0:
            return True
        header = dict(headers or ()).get(CHANGELOG_PROCESSED_OFFSETS_MESSAGE_HEADER)
        if header not in self._headers and (taken := jsonio.loads(header or b"null")):
            self._headers.add(header)
            for topic, last in taken.items():
                if last >= self.marks.get(topic, Mark(0)).offset:
                    self.marks[topic] = Mark(last + 1)
        # With two, the whole of the last transaction is in view, and its bookmark if it has one.
        return len(self._headers) > 1 and self._forgotten <= self.marks.keys()


def _read_bookmark(value: bytes) -> dict[str, Mark]:
    bookmark = jsonio.loads(value)
    if bookmark["version"] != VERSION:
        raise FormatError(
            f"the job's bookmarks have version {bookmark['version']}; upgrade streamtree"
        )
    return {topic: Mark(**mark) for topic, mark in bookmark["topics"].items()}


def _group_offsets(consumer: Consumer, places: list[TopicPartition]) -> dict[str, Offsets]:
    asked = [TopicPartition(place.topic, place.partition) for place in places]
    group: dict[str, Offsets] = defaultdict(dict)
    for at in _checked(consumer.committed(asked, REQUEST_SECONDS)):
        if at.offset >= 0:
            group[at.topic][at.partition] = at.offset
    return group


def _checked(places: Iterable[TopicPartition] | None) -> list[TopicPartition]:
    for place in (places := list(places or ())):
        if place.error:
            raise KafkaException(place.error)
    return places
