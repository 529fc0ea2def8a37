"""Snapshots as files: a folder that keeps a bounded number, spread over the run."""

import contextlib
import logging
import os
import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from streamtree.base import jsonio
from streamtree.base.atomic import write_atomically
from streamtree.errors import SettingsError, StreamtreeError

# Lists the files written here, with their checksums. No other file is replaced or deleted.
MANIFEST = ".streamtree-snapshots"
VERSION = 2
_NAME = re.compile(r"snapshot-[0-9]{12}\.json")

log = logging.getLogger(__name__)


def list_snapshots(folder: str | os.PathLike[str]) -> list[Path]:
    """Return the snapshots in a folder, oldest first."""
    return sorted(path for path in Path(folder).iterdir() if _NAME.fullmatch(path.name))


class SnapshotFolder:
    """Writes `snapshot-<records>.json` atomically, and thins the older ones to `keep`."""

    def __init__(self, folder: str | os.PathLike[str], keep: int) -> None:
        self.folder = Path(folder)
        self._keep = keep
        self._job: str | None = None
        self._written: dict[int, list[int]] = {}  # by records: checksums the file may have
        self._drifts: set[int] = set()  # those of them that were taken at a drift
        self._stale = False

    def claim(self, job: str, *, resumes: bool, overwrite: bool) -> None:
        """Check that an earlier run's snapshots are this job's own, or may go. Change nothing."""
        if self.folder.exists() and not self.folder.is_dir():
            raise SettingsError(f"{self.folder} is a file; --snapshots takes a folder")
        self._job = job
        earlier_job = self._read_manifest()
        self._stale = not (resumes and earlier_job == job)
        if self._stale and not overwrite and not self.is_empty():
            raise SettingsError(
                f"{self.folder} holds an earlier run's snapshots; add --overwrite to replace them"
            )

    def open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for left_by_crash in self.folder.glob(".*snapshot*.[0-9]*.partial"):
            if _NAME.match(left_by_crash.name, 1) or left_by_crash.name[1:].startswith(MANIFEST):
                left_by_crash.unlink()
        if self._stale:
            for records in list(self._written):
                self._delete(records)
        own = {self._path(records) for records in self._written}
        others = [path for path in list_snapshots(self.folder) if path not in own]
        if others:
            log.warning("%s is not this job's, but readers will take it for one", others[-1])

    def is_empty(self) -> bool:
        return not any(map(self._is_ours, self._written))

    def write(self, records: int, snapshot: bytes, *, at_drift: bool = False) -> None:
        path = self._path(records)
        if path.exists() and not self._is_ours(records):
            raise StreamtreeError(f"{path} is in the way, and streamtree did not write it; move it")
        # Listed first, beside the file it replaces, so a crash leaves nothing unaccounted for.
        replaced = [zlib.crc32(path.read_bytes())] if path.exists() else []
        self._written[records] = [*replaced, zlib.crc32(snapshot)]
        if at_drift:
            self._drifts.add(records)
        try:
            self._write_manifest()
            with write_atomically(path) as file:
                file.write(snapshot)
        except OSError as error:
            raise StreamtreeError(f"cannot write {path}: {error.strerror}") from error
        while len(self._written) > self._keep:
            self._delete(_least_missed(sorted(self._written), self._drifts))

    def _path(self, records: int) -> Path:
        return self.folder / f"snapshot-{records:012d}.json"

    def _is_ours(self, records: int) -> bool:
        path = self._path(records)
        return path.is_file() and zlib.crc32(path.read_bytes()) in self._written.get(records, [])

    def _delete(self, records: int) -> None:
        if self._is_ours(records):
            self._path(records).unlink()
        del self._written[records]
        self._drifts.discard(records)

    def _read_manifest(self) -> str | None:
        path = self.folder / MANIFEST
        if not path.exists():
            return None
        try:
            manifest = jsonio.loads(path.read_bytes())
            if manifest["version"] > VERSION:
                raise ValueError("a newer release wrote it")
            self._written = {int(records): sums for records, sums in manifest["files"].items()}
            self._drifts = set(manifest.get("drifts", ()))
            return manifest["job"]
        except (ValueError, KeyError, TypeError) as error:
            raise StreamtreeError(f"cannot read {path} ({error}); use another folder") from None

    def _write_manifest(self) -> None:
        drifts = sorted(self._drifts)
        manifest = {"version": VERSION, "job": self._job, "files": self._written, "drifts": drifts}
        with write_atomically(self.folder / MANIFEST) as file:
            file.write(jsonio.dumps(manifest))


def _least_missed(counts: list[int], drifts: Collection[int]) -> int:
    """Pick the snapshot whose loss leaves the smallest gap.

    The first stays, and so do the last two: a reader may be opening the one that was newest.
    Those taken at drifts stay while they fill no more than half of the folder.
    """
    inner = range(1, len(counts) - 2)
    too_many = 2 * len(drifts) > len(counts)
    choice = [i for i in inner if (counts[i] in drifts) == too_many] or inner
    return counts[min(choice, key=lambda i: counts[i + 1] - counts[i - 1], default=0)]


class SnapshotFiles:
    """A `SnapshotStore` of one file, or of a folder that a job may be writing."""

    has_models = False

    def __init__(self, name: str) -> None:
        self._path = Path(name)
        self._is_folder = self._path.is_dir()
        self._newest: Path | None = None
        self._version: tuple[int, ...] = ()

    def poll_models(self) -> dict[str, bytes]:
        while paths := list_snapshots(self._path) if self._is_folder else [self._path]:
            try:
                return self._read_if_new(paths[-1])
            except FileNotFoundError:
                # In a folder, a job that starts afresh has just deleted it.
                if not self._is_folder or paths[-1].is_symlink():
                    raise
        return {}

    def _read_if_new(self, path: Path) -> dict[str, bytes]:
        # A name can come twice: after late labels, or when a job starts afresh.
        status = path.stat()
        version = (status.st_ino, status.st_mtime_ns, status.st_size)
        if path == self._newest and (version == self._version or not path.is_file()):
            return {}
        content = path.read_bytes()
        self._newest, self._version = path, version
        return {str(path): content}

    def older(self) -> Iterator[tuple[str, bytes]]:
        for path in list_snapshots(self._path) if self._is_folder else ():
            if self._newest and path < self._newest:
                # A running job may just have thinned it out.
                with contextlib.suppress(FileNotFoundError):
                    yield str(path), path.read_bytes()

    def close(self) -> None:
        pass
