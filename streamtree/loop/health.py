"""Whether a job is alive and ready, for a thread other than the loop's to tell."""

import time

from streamtree.base.stop import Stop

# Seconds without a turn of the loop after which a job is not ready, and then taken for dead. The
# second must outlast a first compilation, or the checkpoint of a large model.
STALLED_SECONDS, DEAD_SECONDS = 60, 900


class Health:
    def __init__(self, stop: Stop) -> None:
        self.hindrance: str | None = "starting"  # why the job takes no new records, if it knows
        self.is_cut_off = False  # from Kafka, while reading
        self._stop = stop
        self._beat = time.monotonic()

    def beat(self) -> None:
        self._beat = time.monotonic()

    @property
    def waiting_for(self) -> str | None:
        return self._stop.waiting_for or ("Kafka" if self.is_cut_off else None)

    def why_dead(self) -> str | None:
        """A job that waits for a service is alive: a restart would not help it."""
        if self._stop.waiting_for:
            self.beat()
            return None
        return self._silence(DEAD_SECONDS)

    def why_unready(self) -> str | None:
        if self._stop.requested:
            return "stopping"
        if service := self.waiting_for:
            return f"waiting for {service}"
        return self.hindrance or self._silence(STALLED_SECONDS)

    def _silence(self, limit: float) -> str | None:
        seconds = time.monotonic() - self._beat
        return f"stuck for {seconds:.0f} s" if seconds > limit else None
