"""What the step asks of a model, whether it is ours, a snapshot or the user's own."""

from typing import Any, BinaryIO, Protocol, runtime_checkable

from streamtree.base.outcome import Answer, Outcome


class Predictor(Protocol):
    @property
    def is_regressor(self) -> bool: ...

    def process_one(
        self, x: dict[Any, Any], y: Any, *, predict: bool = True, explain: bool = False
    ) -> Answer:
        """Predict a record, then learn it if it has a label. A refusal is a RecordError."""


@runtime_checkable
class TakesFrames(Protocol):
    """A quicker way to the same answers, which a predictor may offer."""

    def process_many(
        self, X: Any, y: Any, *, predict: Any = None, explain: bool = False
    ) -> Outcome: ...


class Model(Predictor, Protocol):
    """A predictor that learns."""

    @property
    def window(self) -> int | None:
        """How many of the newest records a correction can still reach. None is all."""

    @property
    def classes(self) -> list[Any]: ...

    @property
    def stats(self) -> dict[str, int]: ...

    @property
    def memory_bytes(self) -> int: ...

    def relabel_one(self, x: dict[Any, Any], old: Any, new: Any) -> bool:
        """Change the label of a learned record. Return False if it is no longer held."""

    def snapshot(self, extras: dict[str, Any] | None = None) -> Any:
        """Return a frozen copy, with `extras` as further keys of its document."""

    def write(self, file: BinaryIO) -> None: ...
