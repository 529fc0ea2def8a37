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
        self.joining()

    def joining(self) -> None:
        self._progress.health.hindrance = _JOINING

    def update(self, models: Models, partitions: set[int] | None, lag: int | None) -> None:
        self._progress.health.hindrance = _JOINING if partitions is None else None
        gauges = {"models": len(models.held), "partitions": len(partitions or ())}
        self._progress.update(self.totals, lag, gauges)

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


class Standing:
    """How far a worker has got in its partitions. `buffered` are offsets read but not yet taken."""

    def __init__(
        self, consumer: BaseConsumer, places: list[Place], buffered: dict[Place, int]
    ) -> None:
        self._consumer, self._places = consumer, places
        read = _offsets(consumer.position([TopicPartition(*place) for place in places]))
        self._next = read | buffered  # lacks the partitions that have given no message

    def lag(self) -> int:
        watermarks = self._consumer.get_watermark_offsets
        return sum(
            max(watermarks(TopicPartition(*place), cached=True)[1] - offset, 0)
            for place, offset in self._next.items()
        )

    def has_reached(self, ends: dict[Place, int]) -> bool:
        behind = [at for at in self._places if self._next.get(at, 0) < ends.get(at, 0)]
        if not behind or any(at in self._next for at in behind):
            return not behind
        # An earlier worker may have read these.
        asked = [TopicPartition(*place) for place in behind]
        committed = _offsets(self._consumer.committed(asked, REQUEST_SECONDS))
        return all(committed.get(at, 0) >= ends[at] for at in behind)


def _offsets(places: list[TopicPartition]) -> dict[Place, int]:
    return {(at.topic, at.partition): at.offset for at in places if at.offset >= 0}
