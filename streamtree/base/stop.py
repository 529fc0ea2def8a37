"""Stopping after the present batch on SIGTERM or Ctrl-C, and waiting in a way that allows it."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator

from streamtree.errors import StreamtreeError, Unavailable

LONGEST_PAUSE_SECONDS = 5
# Seconds that work on a healthy broker is given to finish once the job has been told to stop.
GRACE_SECONDS = 8

log = logging.getLogger(__name__)


class Stop:
    """A plain flag: a signal handler must not take the lock inside a `threading.Event`."""

    requested = False
    waiting_for: str | None = None  # the service that holds the job up, for its readiness check
    grace_ends: float | None = None


@contextlib.contextmanager
def stop_on_signals(stop: Stop | None = None) -> Iterator[Stop]:
    """Yield a flag that the first signal raises. A second one ends the process at once."""
    stop = stop or Stop()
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


def patiently[T](
    attempt: Callable[[], T], stop: Stop, *, service: str = "Kafka", quiet_seconds: float = 0
) -> T:
    """Repeat an attempt until the service is there for it, however long that takes."""
    pause, quiet_until = 0.1, time.monotonic() + quiet_seconds
    while True:
        try:
            result = attempt()
        except Unavailable as error:
            if time.monotonic() >= quiet_until:
                stop.waiting_for = service
                log.warning("waiting for %s: %s", service, error)
        else:
            stop.waiting_for = None
            return result
        resume = time.monotonic() + pause
        while time.monotonic() < resume:
            give_up_if(stop, service)
            time.sleep(0.05)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


def give_up_if(stop: Stop, service: str = "Kafka") -> None:
    if stop.requested:
        raise StreamtreeError(f"stopped while waiting for {service}; a restart loses nothing")


def give_up_after_grace(stop: Stop) -> None:
    """For a read that nothing has gone wrong with: a signal that falls in it is no failure."""
    if stop.requested and stop.grace_ends is None:
        stop.grace_ends = time.monotonic() + GRACE_SECONDS
    if stop.grace_ends is not None and time.monotonic() > stop.grace_ends:
        give_up_if(stop)
