"""Everything that one job writes outside Kafka."""

from typing import TYPE_CHECKING, Any

from streamtree.base.locations import is_kafka
from streamtree.base.output import Sink
from streamtree.files.sinks import RejectLog, line_sink
from streamtree.files.snapshots import SnapshotFolder
from streamtree.loop.settings import Settings

if TYPE_CHECKING:
    from streamtree.loop.step import Output


class Outputs:
    def __init__(self, settings: Settings, *, has_reject_topic: bool) -> None:
        self._overwrite = settings.overwrite
        named = {"predictions": settings.predictions, "rejects": settings.rejects}
        self._sinks: dict[str, Sink] = {
            role: line_sink(place) for role, place in named.items() if place and not is_kafka(place)
        }
        if settings.rejects is None and not has_reject_topic:
            self._sinks["rejects"] = RejectLog()
        self.folder = None
        if settings.snapshots and not is_kafka(settings.snapshots):
            self.folder = SnapshotFolder(settings.snapshots, settings.keep_snapshots)
        self.has_files = any(sink.rewinds for sink in self._sinks.values())

    def claim(self, progress: dict[str, Any], job: str, *, resumes: bool) -> None:
        """Refuse to touch what an earlier run left, unless it is this job's. Change nothing."""
        for role, sink in self._sinks.items():
            sink.claim(progress.get(role), self._overwrite)
        if self.folder:
            self.folder.claim(job, resumes=resumes, overwrite=self._overwrite)

    def open(self, patience: float) -> None:
        for sink in self._sinks.values():
            sink.open(patience)
        if self.folder:
            self.folder.open()

    def write(self, output: Output, *, replaying: bool = False) -> None:
        for role, sink in self._sinks.items():
            lines = getattr(output, role)
            if len(lines) and (sink.rewinds or not replaying):
                sink.write(lines)

    def progress(self) -> dict[str, Any]:
        return {role: sink.progress() for role, sink in self._sinks.items()}

    def close(self) -> None:
        for sink in self._sinks.values():
            sink.close()
