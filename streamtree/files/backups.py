"""The files that rotation leaves beside a live log."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from streamtree.errors import StreamtreeError
from streamtree.files.content import unpack
from streamtree.files.text_file import TextFile
from streamtree.formats.detect import COMPRESSED_SUFFIX
from streamtree.formats.options import ReadOptions

# The bytes compared to tell whether two files, or two states of one, have the same content.
COMPARED_BYTES = 4096


class Backup(NamedTuple):
    """Backups sort from the oldest to the newest."""

    written: int  # nanoseconds
    # Clocks are coarse. Of two files written together, app.log.2 is the older.
    minus_number: int
    path: Path
    inode: int


def is_backup(path: Path, live: Path) -> bool:
    """Whether the name is one that rotation gives: app.log.1, app.log-20240102.gz, app.1.log."""
    stamp = r"[-._](?:[0-9][-0-9_.T:]*|old|bak)"
    stem, suffix = re.escape(live.stem), re.escape(live.suffix)
    pattern = rf"{stem}(?:{suffix}{stamp}|{stamp}{suffix})(?:{COMPRESSED_SUFFIX})?"
    return re.fullmatch(pattern, path.name) is not None and path.parent == live.parent


def list_backups(live: Path) -> list[Backup]:
    backups = []
    for path in live.parent.iterdir():
        if is_backup(path, live):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                number = re.search(r"\.([0-9]{1,4})(?:\.[a-z][a-z0-9]*)*$", path.name)
                minus_number = -int(number[1]) if number else 0
                backups.append(Backup(status.st_mtime_ns, minus_number, path, status.st_ino))
    return sorted(backups)


def open_chosen(live: Path, choose: Callable[[list[Backup]], TextFile | None]) -> TextFile | None:
    """Let `choose` open one of the backups, again if a rotation renamed them meanwhile."""
    while True:
        backups = list_backups(live)
        chosen = None
        with contextlib.suppress(FileNotFoundError):
            chosen = choose(backups)
        if {backup[2:] for backup in list_backups(live)} == {backup[2:] for backup in backups}:
            return chosen
        if chosen:
            chosen.close()


def beginning_of(file: BinaryIO) -> bytes:
    """Return a file's first bytes, which stay the same when it is renamed or compressed."""
    file.seek(0)
    start = b""
    with contextlib.suppress(StreamtreeError):
        for chunk in unpack(file, ReadOptions()).chunks:
            if len(start := start + chunk) >= COMPARED_BYTES:
                break
    return start[:COMPARED_BYTES]
