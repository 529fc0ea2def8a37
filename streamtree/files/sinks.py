"""Sinks for lines of JSON: a file that can be cut back, and a stream."""

import contextlib
import io
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from streamtree.base.locks import lock
from streamtree.base.output import Lines, Sink
from streamtree.errors import SettingsError, StreamtreeError

# Bytes at the end of a file that are compared to tell that it is the one a checkpoint knows.
TAIL_BYTES = 4096


def _join(lines: Lines) -> memoryview:
    buffer = io.BytesIO()
    lines.text.to_frame().write_csv(buffer, include_header=False, quote_style="never")
    return buffer.getbuffer()


class FileSink(Sink):
    """A JSON Lines file, cut back to its checkpointed length on a restart."""

    rewinds = True

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._length = 0
        self._file: BinaryIO | None = None

    def claim(self, progress: Any, overwrite: bool) -> None:
        size = self.path.stat().st_size if self.path.exists() else 0
        same_path = progress is not None and progress["path"] == str(self.path.resolve())
        # An empty prefix matches any file, so only the path can vouch for it.
        if (same_path or (progress and progress["length"])) and size >= progress["length"]:
            self._length = progress["length"]
            if self._tail_checksum() == progress["tail"]:
                return
        self._length = 0
        if overwrite:
            return
        if same_path:
            raise StreamtreeError(
                f"{self.path} no longer holds what the checkpoint wrote; put it back, or add "
                "--overwrite to start it afresh with the records after the checkpoint"
            )
        if size:
            raise SettingsError(f"{self.path} is not empty; add --overwrite to replace it")

    def continues(self, progress: Any) -> bool:
        self.claim(progress, overwrite=True)
        return progress is not None and self._length == progress["length"]

    def _tail_checksum(self) -> int:
        if not self._length:
            return 0
        with self.path.open("rb") as file:
            start = file.seek(max(self._length - TAIL_BYTES, 0))
            return zlib.crc32(file.read(self._length - start))

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamtreeError(f"cannot write {self.path}: {error.strerror}") from error

    def open(self, patience: float) -> None:
        with self._naming_errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab")
            lock(self._file, self.path, patience)
            self._file.truncate(self._length)

    def write(self, lines: Lines) -> None:
        assert self._file is not None
        with self._naming_errors():
            self._length += self._file.write(_join(lines))
            self._file.flush()

    def progress(self) -> Any:
        if self._file is not None:
            with self._naming_errors():
                os.fsync(self._file.fileno())
        path = str(self.path.resolve())
        return {"path": path, "length": self._length, "tail": self._tail_checksum()}

    def close(self) -> None:
        # Every write is flushed, so only one that has already failed can fail again here.
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()


class StreamSink(Sink):
    """Standard output (`-`), a pipe or a device."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._stack = contextlib.ExitStack()

    def open(self, patience: float) -> None:
        if self._path == "-":
            self._file = sys.stdout.buffer
        else:
            self._file = self._stack.enter_context(Path(self._path).open("ab"))  # noqa: SIM115

    def write(self, lines: Lines) -> None:
        self._file.write(_join(lines))
        self._file.flush()

    def close(self) -> None:
        self._stack.close()


class LazyFile(Sink):
    """A private file that is made when its first line comes."""

    def __init__(self, path: Path) -> None:
        self._sink = FileSink(path)
        self._is_open = False

    def write(self, lines: Lines) -> None:
        if not self._is_open:
            self._sink.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._sink.open(patience=0)
            self._is_open = True
        self._sink.write(lines)

    def close(self) -> None:
        self._sink.close()


def line_sink(destination: str) -> Sink:
    """Choose the sink for a path or `-`. Nothing is opened yet."""
    path = Path(destination)
    if destination == "-":
        return StreamSink(destination)
    if path.is_dir():
        raise SettingsError(f"{destination} is a folder; name a file to write")
    # /dev/stdout may lead to a regular file, which is the shell's to truncate, not ours.
    is_device = path.parent in (Path("/dev"), Path("/dev/fd"))
    if is_device or (path.exists() and not path.is_file()):
        return StreamSink(destination)
    return FileSink(destination)
