"""The snapshots that a job has published in a file, a folder or a Kafka topic."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from streamtree.base.locations import Address, locate
from streamtree.base.output import SnapshotStore
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.estimators.snapshot import Snapshot
from streamtree.files.snapshots import SnapshotFiles
from streamtree.kafka.model_names import is_partition_model
from streamtree.serving.ensemble import Members

_KEYS_LISTED = 10

log = logging.getLogger(__name__)


def open_published(
    address: str,
    *,
    key: str | None = None,
    library: str = "kafka-python",
    options: Mapping[str, Any] | None = None,
    average: bool = False,
) -> Published:
    """`key` picks one model of a topic. `library` and `options` set up the Kafka client.

    With `average` and no key, a topic with a model for each partition gives their ensemble.
    """
    if isinstance(locate(address), Address):
        from streamtree.kafka.snapshots import SnapshotReader

        reader = SnapshotReader(address, library=library, options=options, model=key)
        return Published(address, reader, average=average and key is None)
    if key is not None:
        raise SettingsError("--key picks a model from a Kafka topic; files hold only one")
    return Published(address, SnapshotFiles(address))


class Published:
    """Keeps each model's newest snapshot. One thread refreshes it, and any may call `get`."""

    def __init__(self, name: str, store: SnapshotStore, *, average: bool = False) -> None:
        self.name = name
        self._store = store
        self._members = Members() if average else None
        # A cluster may have many thousands of models, so each is parsed when it is asked for.
        self._contents: dict[str, bytes] = {}
        self._parsed: dict[str, tuple[bytes, Snapshot]] = {}
        self._followed: str | None = None  # the name of the first model, if it came alone
        self._sole: Snapshot | None = None

    def refresh(self) -> bool:
        """Tell whether anything new has come. After an error, the earlier snapshot stays."""
        models = self._store.poll_models()
        if not models:
            return False
        if not self._store.has_models:
            self._follow(_parse(*models.popitem()))
            return True
        if not self._contents and len(models) == 1:
            self._followed = next(iter(models))
        self._contents |= models
        if self._members and self._members.take(models):
            self._follow(self._members.ensemble())
        elif self._followed is not None and self._followed in models:
            self._follow(_parse(self.name, models[self._followed]))
        return True

    def _follow(self, snapshot: Snapshot) -> None:
        if self._sole is not None:
            check_same_task(self._sole, snapshot, self.name)
        self._sole = snapshot

    def get(self, key: str | None = None) -> Snapshot | None:
        """Return the snapshot of the model with this name, or else of the one that is followed."""
        if key is None:
            if self._sole is None and len(self._contents) > 1:
                keys = ", ".join(sorted(self._contents)[:_KEYS_LISTED])
                count = f"{self.name} holds {len(self._contents):,} models"
                raise SettingsError(f"{count}; choose one with --key, such as {keys}")
            return self._sole
        if (content := self._contents.get(key)) is None:
            return None
        parsed = self._parsed.get(key)
        if parsed is None or parsed[0] is not content:
            parsed = self._parsed[key] = content, _parse(f"{key} in {self.name}", content)
        return parsed[1]

    def of_some_key(self) -> Snapshot | None:
        """Return any key's snapshot, if a cluster with a model for each key writes here."""
        name = next((name for name in self._contents if not is_partition_model(name)), None)
        snapshot = None if name is None else self.get(name)
        position = snapshot and snapshot.extras.get("run", {}).get("position")
        return snapshot if isinstance(position, dict) and "partition" in position else None

    def stop_averaging(self) -> None:
        self._members = None

    def newest(self) -> Snapshot:
        self.refresh()
        snapshot = self.get()
        if snapshot is None:
            raise StreamtreeError(f"{self.name} holds no snapshot yet")
        return snapshot

    def history(self) -> Iterator[Snapshot]:
        """Yield all the snapshots that are kept, oldest first."""
        newest = self.newest()
        for name, content in self._store.older():
            try:
                yield _parse(name, content)
            except FormatError as error:
                log.warning("left out of the report: %s", error)
        yield newest

    def close(self) -> None:
        self._store.close()


def described(snapshot: Snapshot) -> str:
    records = snapshot.extras.get("run", {}).get("records")
    return "the snapshot" if records is None else f"the snapshot of {records:,} records"


def check_same_task(old: Snapshot, new: Snapshot, where: str) -> None:
    old_task, new_task = (
        (each.is_regressor, each.extras.get("fields", {}).get("target")) for each in (old, new)
    )
    if old_task != new_task:
        raise FormatError(f"the new snapshot in {where} predicts something else")


def _parse(name: str, content: bytes) -> Snapshot:
    try:
        return Snapshot.from_bytes(content)
    except FormatError as error:
        raise FormatError(f"{name}: {error}") from None
