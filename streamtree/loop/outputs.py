"""Everything that one job writes outside Kafka."""

import os
import time
from pathlib import Path
from typing import Any

from streamtree.base.locations import Address, Local
from streamtree.base.output import Output, Sink
from streamtree.files.sinks import FileSink, LazyFile, line_sink
from streamtree.files.snapshots import SnapshotFolder
from streamtree.loop.checkpoints import state_folder
from streamtree.loop.identity import job_name
from streamtree.loop.settings import Settings

# The role of a file of rejects that the job chose for itself, and so may always start afresh.
OWN_REJECTS = "own_rejects"


class Outputs:
    """`can_repeat` says whether the same command would meet the same records again."""

    def __init__(self, settings: Settings, *, can_repeat: bool) -> None:
        at = settings.locations
        self._overwrite = settings.overwrite
        named = {"predictions": at.predictions, "rejects": at.rejects}
        self._sinks: dict[str, Sink] = {
            role: line_sink(str(place)) for role, place in named.items() if isinstance(place, Local)
        }
        self.has_files = any(sink.rewinds for sink in self._sinks.values())
        self.way_to_rejects = self._place_rejects(settings, can_repeat)
        self.folder = None
        if isinstance(at.snapshots, Local):
            self.folder = SnapshotFolder(str(at.snapshots), settings.keep_snapshots)

    def _place_rejects(self, settings: Settings, can_repeat: bool) -> str:
        """See that no reject is thrown away, and return how the user gets them."""
        at = settings.locations
        place: object = at.rejects
        if place is None and at.addresses:
            place = Address(at.addresses[0].servers, f"{job_name(settings)}.rejects")
        elif place is None and settings.checkpoint:
            place = Path(settings.checkpoint, "rejects.jsonl")
            self._sinks[OWN_REJECTS] = FileSink(place)
        elif place is None and can_repeat:
            return "run again with --rejects FILE to get them, each with its line and reason"
        elif place is None:
            moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
            place = state_folder() / "rejects" / f"{moment}-{os.getpid()}.jsonl"
            self._sinks[OWN_REJECTS] = LazyFile(place)
        return f"they are in {'standard output' if str(place) == '-' else place}"

    def claim(self, progress: dict[str, Any], job: str, *, resumes: bool) -> None:
        """Refuse to touch what an earlier run left, unless it is this job's. Change nothing."""
        for role, sink in self._sinks.items():
            sink.claim(progress.get(role), self._overwrite or role == OWN_REJECTS)
        if self.folder:
            self.folder.claim(job, resumes=resumes, overwrite=self._overwrite)

    def continues(self, progress: dict[str, Any]) -> bool:
        """Tell whether every file holds what was written up to a checkpoint."""
        return all(sink.continues(progress.get(role)) for role, sink in self._sinks.items())

    def open(self, patience: float) -> None:
        for sink in self._sinks.values():
            sink.open(patience)
        if self.folder:
            self.folder.open()

    def write(self, output: Output, *, replaying: bool = False) -> None:
        for role, sink in self._sinks.items():
            lines = output.predictions if role == "predictions" else output.rejects
            if len(lines) and (sink.rewinds or not replaying):
                sink.write(lines)
        for records, snapshot in output.snapshots if self.folder else ():
            self.write_snapshot(records, snapshot, at_drift=True)

    def write_snapshot(self, records: int, snapshot: bytes, *, at_drift: bool = False) -> None:
        if self.folder:
            self.folder.write(records, snapshot, at_drift=at_drift)

    def progress(self) -> dict[str, Any]:
        return {role: sink.progress() for role, sink in self._sinks.items()}

    def close(self) -> None:
        for sink in self._sinks.values():
            sink.close()
