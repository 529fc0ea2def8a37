"""The contract between sources and the loop: batches of records, as columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Decoded:
    """Records split into named fields: one row each, the bad ones included."""

    fields: pl.DataFrame  # as the format gives them; only `Fields.prepare` interprets them
    errors: pl.Series  # String: why the record cannot be read, or null
    raw: pl.Series  # Binary: the record as it came; may be null where the format has no lines

    def __len__(self) -> int:
        return len(self.errors)


@dataclass(frozen=True)
class Batch:
    """Consecutive records of a source."""

    records: Decoded
    # Where each record came from: `file` and `line`, or `topic`, `partition`, `offset` and `key`.
    origin: pl.DataFrame


@dataclass(frozen=True)
class Prepared:
    """Records as a model takes them: one row for each row of the `Decoded`."""

    features: pl.DataFrame  # Float64 columns are numeric, String ones nominal; null is missing
    labels: pl.Series  # null where there is none; see `process_many` for the types
    ids: pl.Series | None  # None when the job has no id field
    errors: pl.Series  # String: why the record is rejected, or null


class Source(Protocol):
    """Gives batches with positions, and resumes from a position."""

    def read(self, limit: int) -> Batch | None:
        """Return up to `limit` records, an empty batch after a short wait, or None at the end."""

    def position(self) -> Any:
        """Return, as JSON data, the place just after the last record read."""

    def seek(self, position: Any) -> None:
        """Go on from a place that `position` gave, perhaps in another process."""

    def close(self) -> None: ...
