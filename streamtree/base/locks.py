"""Keeping two processes from writing the same files."""

import sys
import time
from typing import BinaryIO

from streamtree.errors import StreamtreeError


def lock(file: BinaryIO, what: object, patience: float) -> None:
    """Lock an open file until it is closed, waiting up to `patience` seconds for its holder.

    The system releases the lock however its process ends. Windows has no such advisory lock.
    """
    if sys.platform == "win32":
        return
    import fcntl

    deadline = time.monotonic() + patience
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise StreamtreeError(f"another process is using {what}") from None
            time.sleep(0.1)
