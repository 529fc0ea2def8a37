"""Log lines on standard error: plain for a terminal, with time and level elsewhere, or JSON."""

import contextlib
import datetime
import logging
import sys
from collections.abc import Iterator

from streamtree.base import jsonio
from streamtree.base.escape import printable

# Wipes the progress line, which would otherwise run into whatever is printed next.
CLEAR_LINE = "\r\x1b[K"


_logger = logging.getLogger("streamtree")
_warnings = logging.getLogger("py.warnings")


def _moment(record: logging.LogRecord, precision: str) -> str:
    moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


class _TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return CLEAR_LINE + level + printable(record.getMessage())


class _ServiceFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{_moment(record, 'seconds')} {record.levelname} {printable(record.getMessage())}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": _moment(record, "milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": printable(record.getMessage()),
        }
        if record.exc_info:
            lines = self.formatException(record.exc_info).splitlines()
            line["traceback"] = "\n".join(map(printable, lines))
        if summary := vars(record).get("summary"):
            line["summary"] = summary
        return jsonio.dumps(line).decode()


def use_json_logs() -> None:
    """Write one JSON object for each line, until `log_to_stderr` ends.

    Python's warnings and the logs of libraries would go to standard error too, as plain text.
    """
    for handler in _logger.handlers:
        handler.setFormatter(_JsonFormatter())
        _warnings.addHandler(handler)
        logging.lastResort = handler
    logging.captureWarnings(True)


def logs_json() -> bool:
    return any(isinstance(handler.formatter, _JsonFormatter) for handler in _logger.handlers)


def logs_to_terminal() -> bool:
    """Tell whether a person reads standard error, so that a live line may be drawn there."""
    return any(isinstance(handler.formatter, _TerminalFormatter) for handler in _logger.handlers)


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Send streamtree's log to standard error for the length of the block."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_TerminalFormatter() if sys.stderr.isatty() else _ServiceFormatter())
    _logger.setLevel(logging.INFO)
    _logger.addHandler(handler)
    last_resort = logging.lastResort
    try:
        yield
    finally:
        if logs_json():
            logging.captureWarnings(False)
            logging.lastResort = last_resort
            _warnings.removeHandler(handler)
        _logger.removeHandler(handler)
