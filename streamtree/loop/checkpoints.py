"""A folder that holds a job's two newest checkpoints."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from streamtree.base.atomic import write_atomically
from streamtree.base.blocks import read_block, write_block
from streamtree.base.locks import lock
from streamtree.errors import FormatError, StreamtreeError

MAGIC = b"streamtree.checkpoint\n"
VERSION = 1
KEPT = 2
_NAME = re.compile(r"checkpoint-([0-9]{12})\.bin")

log = logging.getLogger(__name__)


class Restorable(Protocol):
    def write(self, file: BinaryIO) -> None: ...

    def restore(self, file: BinaryIO) -> None:
        """Take on what `write` saved. After a FormatError, nothing has changed."""


class Checkpoints:
    """Each file is `MAGIC`, a header (settings and positions), then the step's state."""

    def __init__(self, folder: str | Path, *, private: bool = False) -> None:
        self.folder = Path(folder)
        self._private = private

    @contextlib.contextmanager
    def locked(self, patience: float) -> Iterator[None]:
        """Keep other processes out, waiting up to `patience` seconds for one to leave."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("ab") as file:
            lock(file, f"the checkpoint {self.folder}", patience)
            yield

    def peek(self) -> dict[str, Any] | None:
        """Return the newest header that can be read."""
        paths = _paths(self.folder)
        for path in paths:
            # A process that still runs may replace them meanwhile.
            with contextlib.suppress(FormatError, FileNotFoundError), path.open("rb") as file:
                return _read_header(file)
        if paths:
            raise self._all_damaged()
        return None

    def load(self, step: Restorable) -> dict[str, Any] | None:
        """Restore `step` from the newest sound checkpoint, and return its header."""
        damaged: list[Path] = []
        for path in _paths(self.folder):
            try:
                with path.open("rb") as file:
                    header = _read_header(file)
                    if header["started"]:
                        step.restore(file)
            except FormatError as error:
                log.warning("the checkpoint %s is damaged: %s", path, error)
                damaged.append(path)
                continue
            # Out of the way, or a damaged file would count as one of the two that are kept.
            for other in damaged:
                other.replace(other.with_suffix(".damaged"))
            return header
        if damaged:
            raise self._all_damaged()
        return None

    def _all_damaged(self) -> FormatError:
        return FormatError(
            f"every checkpoint in {self.folder} is damaged; move the folder away and run "
            "with --overwrite to learn the stream again from its start"
        )

    def save(self, header: dict[str, Any], step: Restorable) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        older = _paths(self.folder)
        number = int(older[0].stem.partition("-")[2]) + 1 if older else 1
        try:
            for left_by_crash in self.folder.glob(".checkpoint-*.bin.*.partial"):
                left_by_crash.unlink(missing_ok=True)
            path = self.folder / f"checkpoint-{number:012d}.bin"
            with write_atomically(path, private=self._private) as file:
                file.write(MAGIC)
                write_block(file, {"version": VERSION, **header})
                step.write(file)
        except OSError as error:
            raise StreamtreeError(
                f"cannot write a checkpoint in {self.folder}: {error.strerror}; "
                "nothing is lost, and the same command goes on from the last one"
            ) from error
        for path in older[KEPT - 1 :]:
            path.unlink(missing_ok=True)


def state_folder() -> Path:
    """Return where jobs keep what they were given no place for."""
    given = Path(os.environ.get("XDG_STATE_HOME", ""))
    home = given if given.is_absolute() else Path(os.path.expanduser("~/.local/state"))
    return home / "streamtree"


@contextlib.contextmanager
def newest_state(folder: str | Path) -> Iterator[BinaryIO]:
    """Open a job's newest checkpoint where its step's state begins. The job may be running."""
    for path in _paths(Path(folder)):
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
                started = _read_header(file)["started"]
            except FormatError, FileNotFoundError:
                continue
            if started:
                yield file
                return
    raise StreamtreeError(f"{folder} holds no checkpoint of a job that has read anything")


def _paths(folder: Path) -> list[Path]:
    """List the checkpoints, newest first."""
    paths = folder.glob("checkpoint-*.bin")
    return sorted((path for path in paths if _NAME.fullmatch(path.name)), reverse=True)


def _read_header(file: BinaryIO) -> dict[str, Any]:
    if file.read(len(MAGIC)) != MAGIC:
        raise FormatError("it does not start as a checkpoint does")
    header = read_block(file)
    if header["version"] != VERSION:
        # Not a FormatError: falling back on an older checkpoint would hide this.
        raise StreamtreeError(f"{file.name} has version {header['version']}; upgrade streamtree")
    return header
