"""Showing how a job is going: a live line on a terminal, log lines, metrics and health checks."""

import logging
import shutil
import sys
import time
from typing import Any

from streamtree.base.stop import Stop
from streamtree.loop.health import Health
from streamtree.loop.logs import CLEAR_LINE, logs_to_terminal
from streamtree.loop.settings import Settings
from streamtree.loop.summary import format_score
from streamtree.loop.totals import Totals

UPDATE_SECONDS = 0.2
RATE_SECONDS = 2
LOG_SECONDS = 30

log = logging.getLogger(__name__)


class Progress:
    """For a job of one model, and for a worker of many."""

    def __init__(self, settings: Settings, stop: Stop) -> None:
        self.health = Health(stop)
        self._terminal = logs_to_terminal()
        self._metrics = None
        if settings.metrics_port:
            from streamtree.loop.metrics import Metrics

            self._metrics = Metrics(settings.metrics_host, settings.metrics_port, self.health)
        self._warned: set[str] = set()
        self._update_at = 0.0
        self._measure_from(0)

    def start(self, totals: Totals) -> None:
        """The job is ready. Rates are measured from here: restored records took no time."""
        self._measure_from(totals.counts.records)
        self.health.hindrance = None
        self.health.beat()

    def _measure_from(self, records: int) -> None:
        self._started = self._rated = self._logged = (time.monotonic(), records)
        self._rate: float | None = None

    def checkpointed(self) -> None:
        if self._metrics:
            self._metrics.checkpoint_time = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() >= self._update_at

    def update(self, totals: Totals, lag: int | None, gauges: dict[str, int] | None = None) -> None:
        now, records = time.monotonic(), totals.counts.records
        self._update_at = now + UPDATE_SECONDS
        self.health.beat()
        rate = (records - self._rated[1]) / max(now - self._rated[0], 1e-9)
        if now >= self._rated[0] + RATE_SECONDS:
            self._rate, self._rated = rate, (now, records)
        rate = rate if self._rate is None else self._rate
        if self._metrics:
            self._metrics.values = (
                totals.gauges() | (gauges or {}) | {"lag": lag, "records_per_second": rate}
            )
        self._warn(totals.warnings())
        if self._terminal:
            width = shutil.get_terminal_size()[0] - 1
            sys.stderr.write(CLEAR_LINE + _line(totals, rate, lag)[:width])
            sys.stderr.flush()
        elif now >= self._logged[0] + LOG_SECONDS:
            if records > self._logged[1]:
                log.info("%s", _line(totals, rate, lag))
            self._logged = (now, records)

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)

    def summary(self, totals: Totals) -> dict[str, Any]:
        """Log the last warnings, and return this process's share of the run."""
        self._warn(totals.warnings(final=True))
        seconds = time.monotonic() - self._started[0]
        rate = (totals.counts.records - self._started[1]) / max(seconds, 1e-9)
        return {"seconds": round(seconds, 3), "records_per_second": round(rate)}

    def close(self) -> None:
        if self._terminal:
            sys.stderr.write(CLEAR_LINE)
            sys.stderr.flush()
        if self._metrics:
            self._metrics.close()


def _line(totals: Totals, rate: float, lag: int | None) -> str:
    counts, name = totals.counts, totals.scores.names[0]
    parts = [f"{counts.records:,} records", f"{rate:,.0f}/s"]
    if (overall := totals.figures()[name]) is not None:
        recent = format_score(name, totals.scores.rolling())
        parts.append(f"{name} {format_score(name, overall)} (lately {recent})")
    if counts.rejected:
        parts.append(f"{counts.rejected:,} rejected")
    if lag is not None:
        parts.append(f"lag {lag:,}")
    return ", ".join(parts)
