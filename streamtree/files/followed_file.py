"""Following a log as it grows and is rotated, like `tail -F`.

A log is rotated in one of two ways. If it is renamed, the open file is read to its end. If it is
copied and truncated, or rotated while no process was running, the rest is read from whichever
backup beside it begins with the lines already read. Later backups come next, then the live file.
"""

import contextlib
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from streamtree.base.escape import printable
from streamtree.base.records import Batch
from streamtree.errors import StreamtreeError
from streamtree.files.backups import (
    COMPARED_BYTES,
    Backup,
    beginning_of,
    list_backups,
    open_chosen,
)
from streamtree.files.chunks import CHUNK_BYTES
from streamtree.files.text_file import TextFile, empty_batch
from streamtree.formats.options import ReadOptions

log = logging.getLogger(__name__)

# How long a renamed log must be quiet, once its successor has begun, before it is left.
# A server's workers reopen their log one by one.
QUIET_SECONDS = 1.0
_REMEMBERED_FILES = 100


class _Growth:
    """The chunks of a file that is still being written. They stop if it is truncated."""

    def __init__(self, file: BinaryIO) -> None:
        self.truncated = False
        self.beginning = b""
        self.quiet_since: float | None = None  # set once the file is found renamed
        self.offset = 0
        self._file = file
        self._recent = b""

    def __iter__(self) -> Iterator[bytes]:
        while True:
            self._file.seek(self.offset - len(self._recent))
            # The size alone would miss a file that has been truncated and has grown back.
            read = self._file.read(len(self._recent) + CHUNK_BYTES)
            self.truncated = self.truncated or not read.startswith(self._recent)
            chunk = b"" if self.truncated else read[len(self._recent) :]
            if chunk:
                self.offset += len(chunk)
                self._recent = read[-COMPARED_BYTES:]
                self.beginning += chunk[: COMPARED_BYTES - len(self.beginning)]
                self.quiet_since = None
            yield chunk


class FollowedFile:
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name
        self._path = Path(name)
        self._options = options
        self._read_before: deque[bytes] = deque(maxlen=_REMEMBERED_FILES)  # how each file began
        self._growth: _Growth | None = None  # None while a backup is read
        self._current = self._open_live()
        # When the file before the current one was last written. Older backups are not wanted.
        self._previous_written = max(
            (backup.written for backup in list_backups(self._path)), default=0
        )
        self._last_written = os.fstat(self._current.file.fileno()).st_mtime_ns

    def field_names(self) -> list[str] | None:
        return self._current.field_names()

    def has_fixed_fields(self) -> bool:
        return self._current.has_fixed_fields()

    def read(self, limit: int) -> Batch:
        while True:
            if self._growth and not self._current.has_begun():
                self._catch_up()
            batch = self._current.read(limit)
            if batch is None:
                if not self._move_on():
                    return empty_batch()
            elif len(batch.records) or not self._notice_rotation():
                return batch

    def position(self) -> dict[str, Any]:
        if self._current.has_begun():
            return self._current.position()
        return {"line": 0, "checksum": 0, "head": 0, "after": self._previous_written}

    def seek(self, position: dict[str, Any]) -> bool:
        if "after" in position:
            self._previous_written = position["after"]
            return True
        with contextlib.suppress(StreamtreeError):
            if self._current.seek(position):
                return True
        if not self._enter_backup(partial(self._open_at, position)):
            self._warn_of_loss("was replaced or rotated since the checkpoint", position["line"])
            self._switch(self._open_live())
        return True

    def close(self) -> None:
        self._current.close()

    def _open_live(self) -> TextFile:
        file = self._path.open("rb", buffering=0)
        self._growth = _Growth(file)
        return TextFile(self.name, file, self._options, iter(self._growth))

    def _open_backup(self, path: Path) -> TextFile:
        # Under the live name, so that a record's origin is the same however late it is read.
        return TextFile(self.name, open(str(path), "rb", buffering=0), self._options)

    def _switch(self, following: TextFile) -> None:
        self._current.close()
        self._current = following

    def _catch_up(self) -> None:
        """With no record read from the live file, only new backups show that it was rotated."""
        if self._is_live():
            self._enter_backup(partial(self._open_unread, self._previous_written + 1))

    def _is_live(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._current.file.fileno()), self._path.stat())
        except FileNotFoundError:
            return False

    def _notice_rotation(self) -> bool:
        """Called when the live file has no more for now. Return whether there is more to do."""
        growth, current = self._growth, self._current
        if growth is None or current.lines.ended:
            return False
        held = os.fstat(current.file.fileno())
        if growth.truncated:
            if not self._enter_backup(partial(self._open_at, current.position())):
                self._warn_of_loss("was truncated", current.lines.count)
                current.lines.finish()
            return True
        self._last_written = held.st_mtime_ns
        if self._is_live() or not self._has_successor():
            return False
        growth.quiet_since = growth.quiet_since or time.monotonic()
        if time.monotonic() - growth.quiet_since < QUIET_SECONDS:
            return False
        if os.fstat(current.file.fileno()).st_size > growth.offset:
            return False
        current.lines.finish()
        return True

    def _has_successor(self) -> bool:
        """Until a newer file has content, the writer may still be using the current one."""
        with contextlib.suppress(FileNotFoundError):
            if self._path.stat().st_size:
                return True
        newer = open_chosen(self._path, partial(self._open_unread, self._last_written))
        if newer:
            newer.close()
        return newer is not None

    def _move_on(self) -> bool:
        """Open the file that follows the one just finished. Return False if there is none yet."""
        file = self._current.file
        if self._growth is None:
            self._last_written = os.fstat(file.fileno()).st_mtime_ns
            has_successor = self._has_successor()
            has_grown = os.fstat(file.fileno()).st_size > file.tell()
            if has_grown and self._enter_backup(partial(self._open_at, self._current.position())):
                return True
            if not has_successor:
                return False
        beginning = self._growth.beginning if self._growth else beginning_of(file)
        self._previous_written = self._last_written
        if beginning not in self._read_before:
            self._read_before.append(beginning)
        if self._enter_backup(partial(self._open_unread, self._last_written)):
            return True
        try:
            self._switch(self._open_live())
        except FileNotFoundError:
            return False
        log.info("%s was rotated; reading the new file", printable(self.name))
        return True

    def _enter_backup(self, choose: Callable[[list[Backup]], TextFile | None]) -> bool:
        """Go on in the backup that `choose` opens. Return False if it opens none."""
        backup = open_chosen(self._path, choose)
        if backup is not None:
            log.info(
                "%s was rotated; reading %s", printable(self.name), printable(backup.file.name)
            )
            self._growth = None
            self._switch(backup)
        return backup is not None

    def _open_at(self, position: dict[str, Any], backups: list[Backup]) -> TextFile | None:
        """Open the newest backup that begins with the lines read so far, just after them."""
        for backup in reversed(backups if position["line"] else []):
            with contextlib.suppress(OSError, StreamtreeError), contextlib.ExitStack() as undo:
                opened = self._open_backup(backup.path)
                undo.callback(opened.close)
                if opened.seek(position):
                    undo.pop_all()
                    return opened
        return None

    def _open_unread(self, since: int, backups: list[Backup]) -> TextFile | None:
        """Open the oldest backup that was written at this time or later and has not been read."""
        inodes = [backup.inode for backup in backups]
        if (held := os.fstat(self._current.file.fileno()).st_ino) in inodes:
            backups = backups[inodes.index(held) + 1 :]
        known = [b"", *self._read_before]
        # A copy of the live file is about to be truncated: its lines are read from there.
        with contextlib.suppress(FileNotFoundError), self._path.open("rb", buffering=0) as live:
            known.append(beginning_of(live))
        for backup in backups:
            if backup.written >= since:
                with backup.path.open("rb", buffering=0) as file:
                    beginning = beginning_of(file)
                # A copy may stop short of the file that it was made from.
                if not any(seen.startswith(beginning) for seen in known):
                    return self._open_backup(backup.path)
        return None

    def _warn_of_loss(self, event: str, line: int) -> None:
        log.warning(
            "%s %s, and no backup beside it holds the lines read so far: "
            "anything written after line %d is lost; reading the new content from its start",
            printable(self.name),
            event,
            line,
        )
