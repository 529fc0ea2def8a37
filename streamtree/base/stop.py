"""Turning SIGTERM and Ctrl-C into a request to stop after the present batch."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stop:
    """A plain flag: a signal handler must not take the lock inside a `threading.Event`."""

    requested = False


@contextlib.contextmanager
def stop_on_signals() -> Iterator[Stop]:
    """Yield a flag that the first signal raises. A second one ends the process at once."""
    stop = Stop()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def request(number: int, frame: object) -> None:
        stop.requested = True
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
