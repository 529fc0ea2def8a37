"""How a worker is doing: log lines, metrics, its summary, and whether it has reached the end."""

from typing import Any

from confluent_kafka import TopicPartition
from quixstreams.kafka import BaseConsumer

from streamtree.base.locations import Address
from streamtree.base.stop import Stop
from streamtree.cluster.handover import REQUEST_SECONDS
from streamtree.cluster.keyed_step import Origins
from streamtree.cluster.models import Models
from streamtree.cluster.totals import WorkerTotals
from streamtree.loop.identity import job_name
from streamtree.loop.progress import Progress
from streamtree.loop.sanity import check_rejected_share
from streamtree.loop.settings import Settings

Place = tuple[str, int]  # a topic and a partition
_JOINING = "joining its group"


class Status:
    """Counts what this process has done. Each model's own totals are in its snapshots."""

    def __init__(self, settings: Settings, stop: Stop) -> None:
        origins = Origins(settings)
        self.totals = WorkerTotals(origins.settings, regression=origins.is_regression)
        self._name = job_name(settings)
        self._progress = Progress(settings, stop)
        self._progress.start(self.totals)
        self._progress.health.hindrance = _JOINING

    def is_due(self) -> bool:
        return self._progress.is_due()

    def update(self, models: Models, consumer: BaseConsumer, places: list[Place]) -> None:
        self._progress.health.hindrance = None
        gauges = {"models": len(models.held), "partitions": len({at[1] for at in places})}
        self._progress.update(self.totals, _lag(consumer, places), gauges)

    def check_rejects(self) -> None:
        if not self.totals.settings.skip_bad:
            check_rejected_share(self.totals.counts.rejected, self.totals.counts.rows)

    def summary(self) -> dict[str, Any]:
        summary = self.totals.summary() | self._progress.summary(self.totals)
        if reasons := self.totals.rejects.reasons():
            where = self.totals.settings.locations.rejects
            topic = where.topic if isinstance(where, Address) else f"{self._name}.rejects"
            summary["rejects"] = {"reasons": reasons, "records": f"they are in the topic {topic}"}
        return summary

    def close(self) -> None:
        self._progress.close()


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
