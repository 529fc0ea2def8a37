"""Showing how a job is going: a live line on a terminal, log lines and metrics elsewhere."""

import logging
import shutil
import sys
import time
from typing import Any

from streamtree.loop.feed import Feed
from streamtree.loop.logs import CLEAR_LINE
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step
from streamtree.loop.summary import format_score

UPDATE_SECONDS = 0.2
RATE_SECONDS = 2
LOG_SECONDS = 30

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, settings: Settings, step: Step, feed: Feed) -> None:
        self._step = step
        self._feed = feed
        self._terminal = sys.stderr.isatty()
        self._metrics = None
        if settings.metrics_port:
            from streamtree.loop.metrics import Metrics

            self._metrics = Metrics(
                settings.metrics_host, settings.metrics_port, checkpoints=bool(settings.checkpoint)
            )
        self._update_at = 0.0
        self.start()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._terminal:
            sys.stderr.write(CLEAR_LINE)
            sys.stderr.flush()
        if self._metrics:
            self._metrics.close()

    def start(self) -> None:
        """Measure rates from here: records restored from a checkpoint took no time."""
        self._started = self._rated = self._logged = (time.monotonic(), self._step.counts.records)
        self._rate: float | None = None

    def checkpointed(self) -> None:
        if self._metrics:
            self._metrics.checkpoint_time = time.monotonic()

    def update(self) -> None:
        now, records = time.monotonic(), self._step.counts.records
        if now < self._update_at:
            return
        self._update_at = now + UPDATE_SECONDS
        rate = (records - self._rated[1]) / max(now - self._rated[0], 1e-9)
        if now >= self._rated[0] + RATE_SECONDS:
            self._rate, self._rated = rate, (now, records)
        rate = rate if self._rate is None else self._rate
        lags = [lag for topic in self._feed.topics() if (lag := topic.lag()) is not None]
        lag = sum(lags) if lags else None
        if self._metrics:
            self._metrics.update(self._step, rate, lag)
        if self._terminal:
            sys.stderr.write(
                CLEAR_LINE + self._line(rate, lag)[: shutil.get_terminal_size()[0] - 1]
            )
            sys.stderr.flush()
        if now >= self._logged[0] + LOG_SECONDS:
            if not self._terminal and records > self._logged[1]:
                log.info("%s", self._line(rate, lag))
            self._logged = (now, records)

    def _line(self, rate: float, lag: int | None) -> str:
        counts, scores = self._step.counts, self._step.scores
        parts = [f"{counts.records:,} records", f"{rate:,.0f}/s"]
        if scores.rolling() is not None:
            name = scores.names[0]
            overall, recent = (
                format_score(name, x) for x in (scores.figures()[name], scores.rolling())
            )
            parts.append(f"{name} {overall} (lately {recent})")
        if counts.rejected:
            parts.append(f"{counts.rejected:,} rejected")
        if lag is not None:
            parts.append(f"lag {lag:,}")
        return ", ".join(parts)

    def summary(self) -> dict[str, Any]:
        """Return this process's share of the run, from the end of its recovery."""
        seconds = time.monotonic() - self._started[0]
        rate = (self._step.counts.records - self._started[1]) / max(seconds, 1e-9)
        return {"seconds": round(seconds, 3), "records_per_second": round(rate)}
