"""One source made of several files, read one after another."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamtree.base.escape import printable
from streamtree.base.records import Batch
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.files.backups import is_backup
from streamtree.files.content import is_packed
from streamtree.files.followed_file import FollowedFile
from streamtree.files.globs import STANDARD_INPUT, fingerprint, resolve
from streamtree.files.parquet_file import ParquetFile, is_parquet
from streamtree.files.partitions import partition_of, with_partition
from streamtree.files.text_file import TextFile
from streamtree.formats.cells import shown
from streamtree.formats.options import ReadOptions

log = logging.getLogger(__name__)

_POSITION_FORMAT = "streamtree.files/1"
_IDLE_SECONDS = 0.05
_Reader = TextFile | ParquetFile | FollowedFile


def open_files(given: list[str], options: ReadOptions, *, follow: bool = False) -> FileSource:
    """Open files, globs or "-". With `follow`, the last file is read as it grows."""
    return FileSource(resolve([os.fspath(name) for name in given]), options, follow)


class FileSource:
    """A `Source`. A batch never spans two files, since each has its own header and format."""

    def __init__(self, names: list[str], options: ReadOptions, follow: bool) -> None:
        self.paths = [Path(name) for name in names if name != STANDARD_INPUT]
        self._names = names
        self._options = options
        self._index = len(names) - 1
        with self._explained():
            # A pipe is read until it is closed in any case.
            self._follow = follow and os.path.isfile(names[-1]) and self._can_follow()
        self._index = 0
        self._finished = 0  # a checksum of the files before the current one
        self._last_header: list[str] = []
        with self._explained():
            self._reader = self._open()

    def field_names(self) -> list[str] | None:
        """Return the fields of the header or the first records, or None if none has come yet."""
        with self._explained():
            names = self._reader.field_names()
        return None if names is None else list(dict.fromkeys([*names, *self._partition]))

    @property
    def has_fixed_fields(self) -> bool:
        """Whether `field_names` is complete, as a header is and the first JSON records are not."""
        with self._explained():
            return self._reader.has_fixed_fields()

    def read(self, limit: int) -> Batch | None:
        with self._explained():
            while (batch := self._reader.read(limit)) is None:
                if self._index + 1 == len(self._names):
                    return None
                self._open_next()
        if not len(batch.records):
            time.sleep(_IDLE_SECONDS)
        return with_partition(batch, self._partition)

    def position(self) -> dict[str, Any]:
        place = {"file": self._index, "earlier_files": self._finished, **self._reader.position()}
        return {"format": _POSITION_FORMAT, **place}

    def seek(self, position: Any) -> None:
        if not isinstance(position, dict) or position.get("format") != _POSITION_FORMAT:
            raise FormatError(
                "the checkpoint's position is not one in files that this release reads"
            )
        if not all(map(os.path.isfile, self._names)) or not self.paths:
            if position.get("line"):
                log.warning("a pipe cannot be resumed: every record that comes is taken as new")
            return
        self._finished = 0
        for name in self._names[: position["file"]]:
            self._finished = fingerprint(name, self._finished)
        if position["file"] >= len(self._names) or self._finished != position["earlier_files"]:
            raise StreamtreeError(
                "the files read before the checkpoint have been changed, added to or removed; "
                "restore them, or start again with an empty checkpoint folder"
            )
        self._reader.close()
        self._index = position["file"]
        with self._explained():
            self._reader = self._open()
            if not self._reader.seek(position):
                raise StreamtreeError(
                    "the file has been replaced or changed since the checkpoint; "
                    "restore it, or start again with an empty checkpoint folder"
                )

    def close(self) -> None:
        self._reader.close()

    def _can_follow(self) -> bool:
        last = self.paths[-1]
        if is_parquet(str(last), self._options):
            raise SettingsError("--follow reads text files; a Parquet file does not grow")
        for path in self.paths:
            if is_backup(last, path):
                raise SettingsError(
                    f"--follow keeps reading the last file, but {printable(last.name)} is a backup "
                    f"of {printable(path.name)}; name the live file last"
                )
        if is_packed(str(last)):
            log.warning("%s is compressed, so it is read to its end", printable(last.name))
            return False
        return True

    def _open(self) -> _Reader:
        name = self._names[self._index]
        self._partition = partition_of(name)
        if name == STANDARD_INPUT:
            file = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
            return TextFile(name, file, self._options)
        if self._follow and self._index + 1 == len(self._names):
            return FollowedFile(name, self._options)
        if is_parquet(name, self._options):
            return ParquetFile(name, self._options)
        return TextFile(name, open(name, "rb", buffering=0), self._options)

    def _open_next(self) -> None:
        self._last_header = self._header() or self._last_header
        self._finished = fingerprint(self._reader.name, self._finished)
        self._reader.close()
        self._index += 1
        self._reader = self._open()
        header = set(self._header() or self._last_header)
        if absent := [name for name in self._last_header if name not in header]:
            log.warning(
                "%s lacks the column %s of the file before it",
                printable(self._reader.name),
                ", ".join(map(shown, absent[:5])),
            )

    def _header(self) -> list[str] | None:
        return self._reader.field_names() if self._reader.has_fixed_fields() else None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Name the file in any error."""
        try:
            yield
        except (StreamtreeError, OSError) as error:
            name = self._names[self._index]
            label = "standard input" if name == STANDARD_INPUT else printable(name)
            if isinstance(error, OSError):
                raise StreamtreeError(f"{label}: {error.strerror or error}") from None
            raise type(error)(f"{label}: {error}") from None
