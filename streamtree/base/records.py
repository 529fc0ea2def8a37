"""What passes from sources to the step: batches of records, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

# The two sides of a job's input.
RECORDS, LABELS = "records", "labels"
# The time of a row that states none. It is before all others, so it never moves a clock.
NO_TIME = -(2**63)

type Headers = Sequence[tuple[str, bytes | None]] | None  # of one Kafka message


@dataclass(frozen=True)
class Decoded:
    """Records split into named fields: one row each, the bad ones included."""

    fields: pl.DataFrame  # as the format gives them; only `Fields.prepare` interprets them
    errors: pl.Series  # String: why the record cannot be read, or null
    raw: pl.Series  # Binary: the record as it came; may be null where the format has no lines

    def __len__(self) -> int:
        return len(self.errors)

    def unreadable(self) -> NDArray[np.bool_]:
        """Mark the records whose bytes make no sense. A tombstone has none, and does."""
        return (self.errors.is_not_null() & self.raw.is_not_null()).to_numpy()


@dataclass(frozen=True)
class Batch:
    """Consecutive records of a source."""

    records: Decoded
    # Where each record came from: `file` and `line`, or `topic`, `partition`, `offset` and `key`.
    origin: pl.DataFrame
    # When each happened, in microseconds since 1970, or `NO_TIME`. They need not ascend.
    times: NDArray[np.int64] | None = None  # None: files without --time
    headers: Sequence[Headers] | None = None  # None: no record has any


@dataclass(frozen=True)
class Merged:
    """Records and labels, each in their own order, and how the two interleave."""

    records: Batch | None
    labels: Batch | None
    is_label: NDArray[np.bool_]  # for each row of both, in the order in which to take them

    def __len__(self) -> int:
        return len(self.is_label)


@dataclass(frozen=True)
class Prepared:
    """Records as a model takes them: one row for each row of the `Decoded`."""

    features: pl.DataFrame  # Float64 columns are numeric, String ones nominal; null is missing
    labels: pl.Series  # null where there is none; see `process_many` for the types
    ids: pl.Series | None  # None when the job has no id field
    errors: pl.Series  # String: why the record is rejected, or null


class Source(Protocol):
    """Gives batches in one order, with positions, and resumes from a position."""

    @property
    def paths(self) -> Sequence[Path]:
        """The files that it reads, which no output may replace."""

    @property
    def has_fixed_fields(self) -> bool:
        """Whether `field_names` is complete, as a header is and the first JSON records are not."""

    def field_names(self) -> list[str] | None:
        """Return the fields that are known before any record is read, or None."""

    def read(self, limit: int) -> Batch | None:
        """Return up to `limit` records, an empty batch after a short wait, or None at the end."""

    def position(self) -> Any:
        """Return, as JSON data, the place just after the last record read."""

    def seek(self, position: Any) -> None:
        """Go on from a place that `position` gave, perhaps in another process."""

    def close(self) -> None: ...
