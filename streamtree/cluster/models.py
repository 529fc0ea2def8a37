"""A worker's models: those in memory, and how they come from and go to the state store.

The store always holds everything, so a model can leave memory without being written.
"""

import itertools
import logging
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from streamtree.base import jsonio
from streamtree.base.output import Output
from streamtree.base.records import RECORDS
from streamtree.cluster.batches import Runner, Work
from streamtree.cluster.history import History, StateStore
from streamtree.cluster.keyed_step import KeyedStep, Origins, model_file
from streamtree.cluster.messages import Arrival, Reader
from streamtree.cluster.totals import Tally, WorkerTotals, tally
from streamtree.errors import SettingsError
from streamtree.formats.decoded import field_names
from streamtree.kafka.model_names import model_name
from streamtree.loop.encode import Encoder
from streamtree.loop.identity import check_meaning, job_name, meaning
from streamtree.loop.own_model import is_own
from streamtree.loop.settings import Settings
from streamtree.loop.starting import new_fields
from streamtree.loop.step import BATCH_PROBABILITIES, BATCH_RECORDS, SMALL_BATCH

# So many of a partition's first records are checked against the settings.
FIRST_RECORDS = 1_000
# Each model in a batch costs a changelog message and a trip to memory that no cache holds. So in a
# backlog a batch grows until its models have this many messages each, up to a limit.
MESSAGES_PER_MODEL, LONGEST_BATCH = 16, 4 * BATCH_RECORDS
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
Inbox = dict[ModelId, list[Arrival]]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Held:
    step: KeyedStep
    history: History
    tally: Tally = ()  # as far as the worker's totals have it
    needs_image: bool = False  # it came from --from-model, which may be gone by the next load
    used_at: float = 0.0
    size: int = 0
    has_news: bool = False  # since its last snapshot
    is_saved: bool = True  # by --save-model
    snapshot_records: int = 0  # its count of records at its last snapshot


class Models:
    """`stores` gives a partition's state within the open transaction."""

    def __init__(
        self,
        settings: Settings,
        topics: dict[str, str],
        stores: Callable[[int], StateStore],
        entry_bytes: int,
        *,
        emits: bool = False,  # whether predictions are wanted even without --predictions
    ) -> None:
        self._origins = Origins(settings)
        self._settings, self._save_to = self._origins.settings, settings.save_model
        self._topics = topics  # by side
        self._stores = stores
        self._entry_bytes = entry_bytes
        # A registry may find a message's schema in its headers.
        self._keeps_whole = settings.read.schema_registry is not None or any(
            name.startswith("kafka.") for name in settings.named_fields
        )
        self.reader = Reader(self._settings, topics)
        self._runner = Runner(self.reader)
        encoder = Encoder.of(settings)
        self._encoder = replace(encoder, predicts=encoder.predicts or emits)
        self.held: OrderedDict[ModelId, Held] = OrderedDict()  # the longest idle first
        self.size = 0
        self.totals = WorkerTotals(self._settings, regression=self._origins.is_regression)
        self._most_messages = SMALL_BATCH
        self._width = 1  # the most classes that a model had when it came into memory
        self._stamps: dict[int, bytes] = {}
        # A partition keeps the defaults of the release that began it.
        self._settings_of: dict[int, Settings] = {}
        self._snapshots: list[tuple[str, bytes]] = []

    def process(self, inbox: Inbox) -> Output:
        """Predict and learn a batch, and write it to the store."""
        stores = {partition: self._stores(partition) for partition in {id[0] for id in inbox}}
        for partition, store in stores.items():
            self._drop_if_outdated(partition)
            if partition not in self._stamps:
                self._open(partition, inbox)
            self._stamps[partition] = uuid.uuid4().bytes
            store.set_bytes(b"stamp", self._stamps[partition], _OWN)
        self._load(inbox, stores)
        models = list(map(self.held.__getitem__, inbox))
        before = [held.tally for held in models]
        sheets = self._runner.run([(self.held[id].step, own) for id, own in inbox.items()])
        output = self._encoder.output(sheets)
        arrived = list(itertools.chain.from_iterable(inbox.values()))
        for rejects, rows in self.reader.stretches(output.rejects, arrived):
            self.totals.rejects.add(rejects, rows)
            if len(rejects) and not self._settings.skip_bad:
                self.totals.rejects.check()
        now = time.monotonic()
        for (id, arrivals), held in zip(inbox.items(), models, strict=True):
            if held.needs_image:
                held.history.replace(stores[id[0]], held.step)
                held.needs_image = False
            else:
                held.history.append(stores[id[0]], held.step, arrivals)
            self._mark_used(id, held, now)
        self.totals.add(before, [held.tally for held in models])
        if not self._settings.explain:
            # As in `Step.batch_limit`: many classes make long lines, and so call for short batches.
            width = max(self._width, self.totals.scores.width())
            # The user's own model may be so slow that a longer batch would lose the partitions.
            longest = BATCH_RECORDS if is_own(self._settings.model) else LONGEST_BATCH
            self._most_messages = min(longest, BATCH_PROBABILITIES // width)
        return output

    def is_full(self, messages: int, models: int) -> bool:
        """Tell whether a batch of so many messages, for so many models, should end."""
        return messages >= self._most_messages or (
            messages >= BATCH_RECORDS and messages >= MESSAGES_PER_MODEL * models
        )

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
        store, blank = self._stores(partition), self._origins.blank(self._settings)
        stored = jsonio.loads(store.get_bytes(b"meaning", _OWN) or b"null")
        present = meaning(self._settings, blank, stored) | {"--per": self._settings.per}
        self._settings_of[partition] = blank.settings
        if stored:
            check_meaning(stored, present, f"the job {job_name(self._settings)}", "another --name")
            return
        own = [arrivals for id, arrivals in inbox.items() if id[0] == partition]
        self._check_first_records(blank, max(own, key=len))
        store.set_bytes(b"meaning", jsonio.dumps(present), _OWN)

    def _check_first_records(self, blank: KeyedStep, arrivals: list[Arrival]) -> None:
        """Catch wrong settings while nothing is committed under them."""
        messages = [message for side, message in arrivals[:FIRST_RECORDS] if side == RECORDS]
        fields = new_fields(self._settings, blank.model)
        for _, batch in self.reader.batches(RECORDS, messages):
            fields.prepare(batch.records)
            names = field_names(batch.records.fields)
            try:
                fields.check([*names, *[fields.target] * bool(fields.id)] if names else None)
            except SettingsError as error:
                log.warning("so far, %s", error)

    def _load(self, inbox: Inbox, stores: dict[int, StateStore]) -> None:
        ids = [id for id in inbox if id not in self.held]
        replays: Work = []
        for id in ids:
            store, settings = stores[id[0]], self._settings_of[id[0]]
            history = History(id[1], self._entry_bytes, whole=self._keeps_whole)
            is_stored = history.is_stored(store)
            warm = None if is_stored else self._origins.warm(settings, model_name(*id))
            step = warm or self._origins.blank(settings)
            if is_stored:
                replays.append((step, history.load(store, step)))
            self.totals.newcomers += not (is_stored or warm) and inbox[id][0][0] == RECORDS
            step.explain = False
            self.held[id] = Held(step, history, needs_image=warm is not None)
        self._runner.run(replays)  # their answers were published when the messages were first seen
        for held in map(self.held.__getitem__, ids):
            step = held.step
            step.explain, step.pooled, step.cuts = self._settings.explain, self.totals.scores, []
            held.tally, held.snapshot_records = tally(step), step.counts.records
            self._width = max(self._width, step.width())

    def _mark_used(self, id: ModelId, held: Held, now: float) -> None:
        step, every = held.step, self._settings.snapshot_every
        self.held.move_to_end(id)
        size = EMPTY_MODEL_BYTES + GROWTH * held.history.size
        self.size += size - held.size
        held.used_at, held.size, held.tally = now, size, tally(step)
        held.has_news, held.is_saved = True, False
        if step.cuts:
            self._snapshots += ((model_name(*id), snapshot) for _, snapshot in step.cuts)
            step.cuts = []
        period = every and every.records
        if period and step.counts.records // period > held.snapshot_records // period:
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
        self.save(leaving)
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
        self._snapshots.append((model_name(*id), held.step.snapshot(position).to_bytes()))
        held.has_news, held.snapshot_records = False, held.step.counts.records

    def take_snapshots(self) -> list[tuple[str, bytes]]:
        """Hand over the snapshots that are still to be published, each with its model's name."""
        snapshots, self._snapshots = self._snapshots, []
        return snapshots

    def save(self, ids: Iterable[ModelId]) -> None:
        """Write to the folder of --save-model those of these models that have changed."""
        if self._save_to is None:
            return
        changed = [id for id in ids if id in self.held and not self.held[id].is_saved]
        for partition in {partition for partition, _ in changed}:
            self._drop_if_outdated(partition)
        for id in changed:
            if held := self.held.get(id):
                held.step.save(model_file(self._save_to, model_name(*id)))
                held.is_saved = True
