"""Finding snapshots in a file, a folder or a Kafka topic."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamtree.base.locations import is_kafka
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.estimators.snapshot import Snapshot
from streamtree.files.snapshots import list_snapshots

_KEYS_LISTED = 10

log = logging.getLogger(__name__)


class Place:
    """Where snapshots are published."""

    def __init__(self, name: str) -> None:
        self.name = name

    def poll(self) -> Snapshot | None:
        """Return the newest snapshot, unless it was returned (or found damaged) before."""
        raise NotImplementedError

    def newest(self) -> Snapshot:
        snapshot = self.poll()
        if snapshot is None:
            raise StreamtreeError(f"{self.name} holds no snapshot yet")
        return snapshot

    def history(self) -> Iterator[Snapshot]:
        """Yield all the snapshots that are kept, oldest first."""
        yield self.newest()

    def close(self) -> None:
        pass


class _File(Place):
    _was_read = False

    def poll(self) -> Snapshot | None:
        if self._was_read:
            return None
        self._was_read = True
        return Snapshot.load(self.name)


class _Folder(Place):
    _seen: tuple[Path, int, int, int] | None = None

    def poll(self) -> Snapshot | None:
        while paths := list_snapshots(self.name):
            try:
                # A name can come twice: after late labels, or when a job starts afresh.
                status = paths[-1].stat()
                version = (paths[-1], status.st_ino, status.st_mtime_ns, status.st_size)
                if version == self._seen:
                    return None
                self._seen = version
                return Snapshot.load(paths[-1])
            except FileNotFoundError:
                if paths[-1].is_symlink():
                    raise
        return None

    def history(self) -> Iterator[Snapshot]:
        newest = self.newest()
        assert self._seen is not None
        for path in [path for path in list_snapshots(self.name) if path < self._seen[0]]:
            try:
                yield Snapshot.load(path)
            except FileNotFoundError:
                continue  # a running job has just thinned it out
            except FormatError as error:
                log.warning("left out of the report: %s", error)
        yield newest


class _Topic(Place):
    def __init__(
        self, name: str, key: str | None, library: str, options: Mapping[str, Any], average: bool
    ) -> None:
        from streamtree.kafka.snapshots import SnapshotReader
        from streamtree.serving.ensemble import Members

        super().__init__(name)
        self._reader = SnapshotReader(name, library=library, options=options, model=key)
        self._key = key
        self._members = Members() if average else None
        self._warned = False

    def poll(self) -> Snapshot | None:
        models = self._reader.poll_models()
        if self._key is None and self._members and self._members.take(models):
            return self._members.ensemble() if models else None
        if self._key is None and len(models) > 1:
            keys = ", ".join(sorted(models)[:_KEYS_LISTED])
            raise SettingsError(
                f"{self.name} holds {len(models):,} models; choose one with --key, such as {keys}"
            )
        if self._key is None:
            self._key = next(iter(models), None)
        if not self._warned and (others := models.keys() - {self._key}):
            self._warned = True
            log.warning("following %s in %s, and not the new %s", self._key, self.name, min(others))
        return Snapshot.from_bytes(models[self._key]) if self._key in models else None

    def close(self) -> None:
        self._reader.close()


def open_place(
    name: str, key: str | None, library: str, options: Mapping[str, Any], *, average: bool = False
) -> Place:
    """`key` picks one model of a topic. `library` and `options` set up the Kafka client.

    With `average` and no key, a topic with a model for each partition gives their ensemble.
    """
    if is_kafka(name):
        return _Topic(name, key, library, options, average)
    if key is not None:
        raise SettingsError("--key picks a model from a Kafka topic; files hold only one")
    return _Folder(name) if Path(name).is_dir() else _File(name)
