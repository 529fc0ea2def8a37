"""Following a log as it grows and is rotated, like `tail -F`.

A log is rotated in one of two ways. If it is renamed, the open file is read to its end. If it is
copied and truncated, or rotated while no process was running, the rest is read from whichever
backup beside it begins with the lines already read. Later backups come next, then the live file.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from streamtree.errors import StreamtreeError
from streamtree.formats.options import ReadOptions
from streamtree.records import Batch
from streamtree.sources.chunks import CHUNK_BYTES, as_utf8, read_to_end
from streamtree.sources.text_file import TextFile, empty_batch
from streamtree.views.escape import printable

log = logging.getLogger(__name__)

# How long a renamed log must be quiet, once its successor has begun, before it is left.
# A server's workers reopen their log one by one.
QUIET_SECONDS = 1.0
# The bytes compared to tell whether two files, or two states of one, have the same content.
_COMPARED_BYTES = 4096
_REMEMBERED_FILES = 100


def is_backup(path: Path, live: Path) -> bool:
    """Whether the name is one that rotation gives: app.log.1, app.log-20240102.gz, app.1.log."""
    stamp = r"[-._](?:[0-9][-0-9_.T:]*|old|bak)"
    stem, suffix = re.escape(live.stem), re.escape(live.suffix)
    pattern = rf"{stem}(?:{suffix}{stamp}|{stamp}{suffix})(?:\.gz|\.zst)?"
    return path.parent == live.parent and re.fullmatch(pattern, path.name) is not None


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
                self._recent = read[-_COMPARED_BYTES:]
                self.beginning += chunk[: _COMPARED_BYTES - len(self.beginning)]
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
            (path.stat().st_mtime_ns for path in self._backups()), default=0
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
        if not self._continue_in_backup(position):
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
        return TextFile(self.name, path.open("rb", buffering=0), self._options)

    def _switch(self, following: TextFile) -> None:
        self._current.close()
        self._current = following

    def _catch_up(self) -> None:
        """With no record read from the live file, only new backups show that it was rotated."""
        with contextlib.suppress(FileNotFoundError):
            is_live = os.path.samestat(os.fstat(self._current.file.fileno()), self._path.stat())
            if is_live and (later := self._backups_since(self._previous_written + 1)):
                self._switch(self._open_backup(later[0]))
                self._growth = None

    def _notice_rotation(self) -> bool:
        """Called when the live file has no more for now. Return whether there is more to do."""
        growth, current = self._growth, self._current
        if growth is None or current.lines.ended:
            return False
        held = os.fstat(current.file.fileno())
        if growth.truncated:
            if not self._continue_in_backup(current.position()):
                self._warn_of_loss("was truncated", current.lines.count)
                current.lines.finish()
            return True
        self._last_written = held.st_mtime_ns
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        # Until the new file has content, the writer may still be using the old one.
        if os.path.samestat(held, named) or not (
            named.st_size or self._backups_since(self._last_written)
        ):
            return False
        growth.quiet_since = growth.quiet_since or time.monotonic()
        if time.monotonic() - growth.quiet_since < QUIET_SECONDS:
            return False
        if os.fstat(current.file.fileno()).st_size > growth.offset:
            return False
        current.lines.finish()
        return True

    def _continue_in_backup(self, position: dict[str, Any]) -> bool:
        for path in reversed(self._backups()):
            with contextlib.suppress(OSError, StreamtreeError), contextlib.ExitStack() as undo:
                backup = self._open_backup(path)
                undo.callback(backup.close)
                if position["line"] and backup.seek(position):
                    undo.pop_all()
                    log.info(
                        "%s was rotated; reading the rest from %s",
                        *map(printable, (self.name, path.name)),
                    )
                    self._growth = None
                    self._switch(backup)
                    return True
        return False

    def _move_on(self) -> bool:
        """Open the file that follows the one just finished. Return False if there is none yet."""
        file = self._current.file
        if self._growth and self._growth.truncated:
            beginning = self._growth.beginning
        else:
            beginning = self._beginning(file)
            self._last_written = os.fstat(file.fileno()).st_mtime_ns
        self._previous_written = self._last_written
        if beginning not in self._read_before:
            self._read_before.append(beginning)
        try:
            if later := self._backups_since(self._last_written):
                self._switch(self._open_backup(later[0]))
                self._growth = None
            else:
                self._switch(self._open_live())
        except FileNotFoundError:
            return False
        log.info(
            "%s was rotated; reading %s",
            printable(self.name),
            printable(later[0].name) if later else "the new file",
        )
        return True

    def _backups(self) -> list[Path]:
        """Return the backups beside the live file, oldest first."""
        ages = {}
        for path in self._path.parent.iterdir():
            if is_backup(path, self._path):
                with contextlib.suppress(FileNotFoundError):
                    # Clocks are coarse. Of two files written together, app.log.2 is the older.
                    number = re.search(r"\.([0-9]{1,4})(?:\.[a-z]+)*$", path.name)
                    ages[path] = (path.stat().st_mtime_ns, -int(number[1]) if number else 0, path)
        return sorted(ages, key=ages.__getitem__)

    def _backups_since(self, written: int) -> list[Path]:
        """Return the unread backups, oldest first, that were written at this time or later."""
        known = {b"", *self._read_before}
        # A copy of the live file is about to be truncated: its lines are read from there.
        with contextlib.suppress(FileNotFoundError), self._path.open("rb", buffering=0) as live:
            known.add(self._beginning(live))
        held = os.fstat(self._current.file.fileno())
        later: list[Path] = []
        for path in self._backups():
            with contextlib.suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if os.path.samestat(status, held):
                    later.clear()
                elif status.st_mtime_ns >= written:
                    # A copy may stop short of the file that it was made from.
                    beginning = self._beginning(file)
                    if not any(seen.startswith(beginning) for seen in known):
                        later.append(path)
        return later

    def _beginning(self, file: BinaryIO) -> bytes:
        """Return a file's first bytes, which stay the same when it is renamed or compressed."""
        file.seek(0)
        start = b""
        with contextlib.suppress(StreamtreeError):
            for chunk in as_utf8(read_to_end(file), None):
                if len(start := start + chunk) >= _COMPARED_BYTES:
                    break
        return start[:_COMPARED_BYTES]

    def _warn_of_loss(self, event: str, line: int) -> None:
        log.warning(
            "%s %s, and no backup beside it holds the lines read so far: "
            "anything written after line %d is lost; reading the new content from its start",
            printable(self.name),
            event,
            line,
        )
