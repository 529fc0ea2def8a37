"""Log lines on standard error: plain for a terminal, with time and level for a service."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from streamtree.base.escape import printable

# Wipes the progress line, which would otherwise run into whatever is printed next.
CLEAR_LINE = "\r\x1b[K"


class _Formatter(logging.Formatter):
    def __init__(self, terminal: bool) -> None:
        super().__init__()
        self._terminal = terminal

    def format(self, record: logging.LogRecord) -> str:
        message = printable(record.getMessage())
        if not self._terminal:
            moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
            return f"{moment} {record.levelname} {message}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return CLEAR_LINE + level + message


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Send streamtree's log to standard error for the length of the block."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(sys.stderr.isatty()))
    logger = logging.getLogger("streamtree")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
