"""How a worker is doing: log lines, metrics, its summary, and whether it has reached the end."""

import logging
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import TopicPartition
from prometheus_client.core import GaugeMetricFamily, Metric
from quixstreams.kafka import BaseConsumer

from streamtree.cluster.handover import REQUEST_SECONDS
from streamtree.cluster.keyed_step import Origins
from streamtree.cluster.models import Models
from streamtree.cluster.totals import WorkerTotals
from streamtree.loop.metrics import Metrics
from streamtree.loop.progress import LOG_SECONDS, RATE_SECONDS
from streamtree.loop.sanity import EARLY_ROWS, check_rejected_share
from streamtree.loop.settings import Settings

Place = tuple[str, int]  # a topic and a partition

log = logging.getLogger(__name__)


class WorkerMetrics(Metrics):
    def show(self, values: dict[str, Any]) -> None:
        self._values = values

    def collect(self) -> Iterator[Metric]:
        yield from super().collect()
        for name, text in (("models", "Models in memory"), ("partitions", "Partitions assigned")):
            yield GaugeMetricFamily(f"streamtree_{name}", text, value=self._values.get(name) or 0)


class Status:
    """Counts what this process has done. Each model's own totals are in its snapshots."""

    def __init__(self, settings: Settings) -> None:
        origins = Origins(settings)
        self.totals = WorkerTotals(origins.settings, regression=origins.is_regression)
        self._warned: set[str] = set()
        self._started = self._rated_at = self._logged_at = time.monotonic()
        self._rated_records = self._logged_records = 0
        self._judged = False
        self._metrics = None
        if settings.metrics_port:
            host, port = settings.metrics_host, settings.metrics_port
            self._metrics = WorkerMetrics(host, port, checkpoints=False)

    def is_due(self) -> bool:
        return time.monotonic() >= self._rated_at + RATE_SECONDS

    def update(self, models: Models, consumer: BaseConsumer, places: list[Place]) -> None:
        now, totals = time.monotonic(), self.totals.counts
        rate = (totals.records - self._rated_records) / (now - self._rated_at)
        self._rated_at, self._rated_records = now, totals.records
        lag = _lag(consumer, places)
        if self._metrics:
            partitions = len({partition for _, partition in places})
            gauges = {"models": len(models.held), "partitions": partitions, "lag": lag}
            self._metrics.show(self.totals.gauges() | gauges | {"records_per_second": rate})
        if now >= self._logged_at + LOG_SECONDS and totals.records > self._logged_records:
            self._logged_at, self._logged_records = now, totals.records
            counts = f"{totals.records:,} records, {rate:,.0f}/s, {totals.rejected:,} rejected"
            log.info("%s, %s models in memory, lag %s", counts, f"{len(models.held):,}", f"{lag:,}")
        self._warn(final=False)
        if not self._judged and totals.rows >= EARLY_ROWS:
            self.check_rejects()

    def _warn(self, *, final: bool) -> None:
        for warning in self.totals.warnings(final=final):
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)

    def check_rejects(self) -> None:
        self._judged = True
        check_rejected_share(self.totals.counts.rejected, self.totals.counts.rows)

    def summary(self) -> dict[str, Any]:
        self._warn(final=True)
        seconds = time.monotonic() - self._started
        rate = round(self.totals.counts.records / seconds)
        return self.totals.summary() | {"seconds": round(seconds, 3), "records_per_second": rate}

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()


def _positions(consumer: BaseConsumer, places: list[Place]) -> list[TopicPartition]:
    return consumer.position([TopicPartition(*place) for place in places])


def _lag(consumer: BaseConsumer, places: list[Place]) -> int:
    started = [at for at in _positions(consumer, places) if at.offset >= 0]
    return sum(
        max(consumer.get_watermark_offsets(at, cached=True)[1] - at.offset, 0) for at in started
    )


class Ends:
    """For --until-end: where the input's partitions ended when the worker started."""

    def __init__(self, ends: dict[Place, int]) -> None:
        self._ends = ends
        self.seen: dict[Place, int] = {}  # the last offset that was handed to the stage

    def reached(self, consumer: BaseConsumer, places: list[Place], *, idle: bool) -> bool:
        behind = [at for at in places if self.seen.get(at, -1) + 1 < self._ends.get(at, 0)]
        if not behind or not idle:
            return not behind
        # The rest may be transaction markers, or have been read by another worker.
        positions = _positions(consumer, behind)
        committed = consumer.committed(_positions(consumer, behind), REQUEST_SECONDS)
        return all(
            max(at.offset, done.offset) >= self._ends[place]
            for place, at, done in zip(behind, positions, committed, strict=True)
        )
