"""What passes from the step to sinks: lines of JSON, and snapshots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import polars as pl

from streamtree.base.records import Headers


@dataclass(frozen=True)
class Lines:
    """Lines of JSON, each with the key and headers that it takes on Kafka."""

    text: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    keys: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.Binary))
    headers: Sequence[Headers] | None = None  # None: no line has any

    def __len__(self) -> int:
        return len(self.text)


@dataclass(frozen=True)
class Output:
    """What a batch gives to publish."""

    predictions: Lines = field(default_factory=Lines)
    rejects: Lines = field(default_factory=Lines)
    # One for each cut by the drift detector: the records read by then, and the snapshot's JSON.
    snapshots: Sequence[tuple[int, bytes]] = ()


class Sink(Protocol):
    """Takes lines outside any transaction. The loop calls these methods in this order."""

    # Whether lines that were written after the last checkpoint are taken back on a restart.
    # A sink that cannot do so is not sent them again.
    rewinds: bool = False

    def claim(self, progress: Any, overwrite: bool) -> None:
        """Decide, from what `progress` gave for a checkpoint, where to go on. Change nothing."""
        return None

    def continues(self, progress: Any) -> bool:
        """Tell whether it still holds what `progress` says was written. Change nothing."""
        return True

    def open(self, patience: float) -> None:
        """Start writing, waiting up to `patience` seconds for another process to stop."""
        return None

    def write(self, lines: Lines) -> None: ...

    def progress(self) -> Any:
        """Make everything written durable, and return how far that is as JSON data."""
        return None

    def close(self) -> None:
        return None


class SnapshotStore(Protocol):
    """Gives the snapshots that a job has published, as JSON."""

    # Whether it can hold several models. A store of one names each snapshot by its file.
    has_models: bool

    def poll_models(self) -> dict[str, bytes]:
        """Return, by name, each model's newest snapshot, unless it was returned before."""

    def older(self) -> Iterator[tuple[str, bytes]]:
        """Yield those that are kept from before the last one returned, oldest first."""

    def close(self) -> None: ...
