"""A worker's models: those in memory, and how they come from and go to the state store.

The store always holds everything, so a model can leave memory without being written.
"""

import itertools
import logging
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, cast

from streamtree.base import jsonio
from streamtree.cluster.batches import Runner, Work, merge
from streamtree.cluster.history import History, Run, StateStore
from streamtree.cluster.keyed_step import KeyedStep, Tally
from streamtree.errors import SettingsError
from streamtree.formats import decode_messages
from streamtree.kafka.client import Message
from streamtree.kafka.model_names import model_name
from streamtree.loop.feed import LABELS, RECORDS
from streamtree.loop.identity import check_meaning, job_name, meaning
from streamtree.loop.sanity import EARLY_ROWS
from streamtree.loop.settings import Settings
from streamtree.loop.step import BATCH_PROBABILITIES, BATCH_RECORDS, SMALL_BATCH, Output, Step

# A model that has had no message for this long leaves memory, even if there is room.
IDLE_SECONDS = 600
# Memory that a model takes: this much when empty, and this many times its size in the store.
EMPTY_MODEL_BYTES, GROWTH = 40_000, 2
# A model stays for a second of idleness for each of this many bytes. Large models that take turns
# would otherwise push each other out, and spend all their time being loaded.
BYTES_PER_SECOND_KEPT = 2**20

_OWN = b"partition"  # the prefix of entries that belong to no model

# A partition and a key. The key is empty for the partition's own model.
ModelId = tuple[int, bytes]
Inbox = dict[ModelId, list[Message]]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Held:
    step: KeyedStep
    history: History
    used_at: float = 0.0
    size: int = 0
    has_news: bool = False  # since its last snapshot
    snapshot_records: int = 0  # its count of records at that time


class Models:
    """`stores` gives a partition's state within the open transaction."""

    def __init__(
        self,
        settings: Settings,
        topics: dict[str, str],
        stores: Callable[[int], StateStore],
        entry_bytes: int,
    ) -> None:
        self._settings = settings
        self._topics = topics  # by side
        self._stores = stores
        self._entry_bytes = entry_bytes
        self.blank = self._new_step()
        self._runner = Runner(settings.read, self.blank)
        self._meaning = meaning(settings, self.blank) | {"--per": settings.per}
        self.held: OrderedDict[ModelId, Held] = OrderedDict()  # the longest idle first
        self.size = 0
        self.totals = Tally()
        self.batch_limit = SMALL_BATCH
        self._stamps: dict[int, bytes] = {}
        self._snapshots: dict[str, bytes] = {}

    def _new_step(self) -> KeyedStep:
        return cast(KeyedStep, KeyedStep.from_settings(self._settings))

    def process(self, inboxes: dict[str, Inbox]) -> Output:
        """Predict and learn a batch, records before labels, and write it to the store."""
        ids = list(dict.fromkeys(id for inbox in inboxes.values() for id in inbox))
        stores = {partition: self._stores(partition) for partition, _ in ids}
        for partition, store in stores.items():
            self._drop_if_outdated(partition)
            if partition not in self._stamps:
                self._open(partition, inboxes.get(RECORDS, {}))
            self._stamps[partition] = uuid.uuid4().bytes
            store.set_bytes(b"stamp", self._stamps[partition], _OWN)
        self._load([id for id in ids if id not in self.held], stores)
        steps = [self.held[id].step for id in ids]
        before = _sum(step.tally() for step in steps)
        outputs: list[Output] = []
        for side in (RECORDS, LABELS):
            if inbox := inboxes.get(side):
                work = [(self.held[id].step, messages) for id, messages in inbox.items()]
                outputs += self._runner.run(side, self._topics[side], work)
                for id, messages in inbox.items():
                    held = self.held[id]
                    held.history.append(stores[id[0]], held.step, side, [m[3] for m in messages])
        self.totals = _sum([self.totals, *(s.tally() for s in steps), [-n for n in before]])
        self._mark_used(ids)
        if not self.blank.explain:
            # As in `Step.batch_limit`: many classes make long lines, and so call for short batches.
            width = max(len(step.model._learner.vocabulary.classes) for step in steps)
            self.batch_limit = min(BATCH_RECORDS, BATCH_PROBABILITIES // max(width, 1))
        return merge(outputs)

    def _drop_if_outdated(self, partition: int) -> None:
        """Each batch leaves a new stamp in the store.

        Any other stamp there means that our transaction was aborted, or that another worker has
        had the partition meanwhile. Either way, the models in memory are not those of the store.
        """
        ours = self._stamps.get(partition)
        if ours is not None and ours != self._stores(partition).get_bytes(b"stamp", _OWN):
            self.keep_only(self._stamps.keys() - {partition})

    def keep_only(self, partitions: Collection[int]) -> None:
        self._stamps = {p: stamp for p, stamp in self._stamps.items() if p in partitions}
        for id in [id for id in self.held if id[0] not in partitions]:
            self.size -= self.held.pop(id).size

    def _open(self, partition: int, inbox: Inbox) -> None:
        store = self._stores(partition)
        if stored := store.get_bytes(b"meaning", _OWN):
            where = f"the job {job_name(self._settings)}"
            check_meaning(jsonio.loads(stored), self._meaning, where, "another --name")
            return
        own = [messages for id, messages in inbox.items() if id[0] == partition]
        self._check_first_records(max(own, key=len, default=[]))
        store.set_bytes(b"meaning", jsonio.dumps(self._meaning), _OWN)

    def _check_first_records(self, messages: list[Message]) -> None:
        """Catch wrong settings while nothing is committed under them."""
        values = [message[3] for message in messages[:EARLY_ROWS]]
        records = decode_messages(values, self._settings.read, partial=True)
        fields = Step.from_settings(self._settings).fields
        fields.prepare(records)
        late = [fields.target] if fields.id else []
        try:
            fields.check([*records.fields.columns, *late] if records.fields.width else None)
        except SettingsError as error:
            log.warning("so far, %s", error)

    def _load(self, ids: list[ModelId], stores: dict[int, StateStore]) -> None:
        replays: list[list[tuple[KeyedStep, Run]]] = []
        for id in ids:
            held = self.held[id] = Held(self._new_step(), History(id[1], self._entry_bytes))
            held.step.encodes = held.step.explain = False
            replays.append(
                [(held.step, run) for run in held.history.load(stores[id[0]], held.step)]
            )
        for turn in itertools.zip_longest(*replays):
            for side, topic in self._topics.items():
                work: Work = [
                    (step, [(0, 0, None, value) for value in values])
                    for step, (own_side, values) in filter(None, turn)
                    if own_side == side
                ]
                for _ in self._runner.run(side, topic, work):
                    pass  # published when the messages were first seen
        for held in map(self.held.__getitem__, ids):
            held.step.encodes, held.step.explain = self.blank.encodes, self.blank.explain
            held.snapshot_records = held.step.counts.records

    def _mark_used(self, ids: list[ModelId]) -> None:
        now, every = time.monotonic(), self._settings.snapshot_every
        period = every and every.records
        for id in ids:
            held = self.held[id]
            self.held.move_to_end(id)
            size = EMPTY_MODEL_BYTES + GROWTH * held.history.size
            self.size += size - held.size
            held.used_at, held.size, held.has_news = now, size, True
            if period and held.step.counts.records // period > held.snapshot_records // period:
                self._snapshot(id, held)

    def evict(self) -> None:
        """Let go of the models that are long idle, or that memory has no room for."""
        now, budget, leaving = time.monotonic(), self._settings.model_memory * 2**20, []
        size = self.size
        for id, held in self.held.items():
            idle = now - held.used_at
            if size <= budget and idle < IDLE_SECONDS:
                break
            if idle >= held.history.size // BYTES_PER_SECOND_KEPT:
                leaving.append(id)
                size -= held.size
        self.snapshot(leaving)
        for id in leaving:
            if gone := self.held.pop(id, None):
                self.size -= gone.size

    def snapshot(self, ids: Iterable[ModelId]) -> None:
        """Take a snapshot of those of these models that have changed since their last."""
        if not self._settings.snapshots:
            return
        changed = [id for id in ids if self.held[id].has_news]
        for partition in {partition for partition, _ in changed}:
            self._drop_if_outdated(partition)
            # Quix commits a transaction only if it has read a message or changed some state.
            self._stores(partition).set_bytes(b"snapshots", b"", _OWN)
        for id in changed:
            if id in self.held:
                self._snapshot(id, self.held[id])

    def _snapshot(self, id: ModelId, held: Held) -> None:
        position = {"topic": self._topics[RECORDS], "partition": id[0]}
        self._snapshots[model_name(*id)] = held.step.snapshot(position).to_bytes()
        held.has_news, held.snapshot_records = False, held.step.counts.records

    def take_snapshots(self) -> dict[str, bytes]:
        """Hand over the snapshots that are still to be published, by name."""
        snapshots, self._snapshots = self._snapshots, {}
        return snapshots


def _sum(tallies: Iterable[Iterable[Any]]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))
