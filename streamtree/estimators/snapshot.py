"""A frozen tree: small enough to publish, and all that is needed to read it and predict."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamtree.base import jsonio
from streamtree.base.atomic import write_atomically
from streamtree.base.outcome import Label
from streamtree.base.snapshot_format import check_document
from streamtree.errors import FormatError
from streamtree.estimators.predictors import ClassPredictor
from streamtree.estimators.readable import Readable

if TYPE_CHECKING:
    from streamtree.model.learner import Learner

_OWN_KEYS = {
    "format",
    "task",
    "classes",
    "nodes",
    "trees",
    "known_classes",
    "features",
    "smoothing",
    "helpers",
    "held",
    "unit",
}


class Snapshot(ClassPredictor, Readable):
    """Predicts exactly as its model did. Get one from `snapshot()`, `load` or `from_dict`."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._content = document

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._content,)

    def _document(self) -> dict[str, Any]:
        return self._content

    @functools.cached_property
    def _learner(self) -> Learner:  # type: ignore[override]
        # Reading a snapshot needs no engine, so it is loaded by the first prediction.
        from streamtree.model.freezing import freeze

        return freeze(self._content)

    @property
    def features_only(self) -> Snapshot:
        """This snapshot, for records that have been turned into features already."""
        return self

    @property
    def classes(self) -> list[Label]:
        return list(self._content["classes"])

    @property
    def is_regressor(self) -> bool:
        return self._content.get("task") == "regression"

    @property
    def extras(self) -> dict[str, Any]:
        """The keys that a job added, such as its field settings and its metrics."""
        return {key: value for key, value in self._content.items() if key not in _OWN_KEYS}

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        """Return the likeliest class, or the number."""
        learner = self._learner
        return learner.predict_number(x) if learner.is_regressor else learner.predict_label(x)

    def to_bytes(self) -> bytes:
        return jsonio.dumps(self._content)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the document."""
        return jsonio.loads(self.to_bytes())

    def save(self, path: str | os.PathLike[str]) -> None:
        with write_atomically(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> Snapshot:
        try:
            document = jsonio.loads(content)
        except jsonio.UNREADABLE as error:
            raise FormatError(f"the snapshot is damaged, or is not JSON: {error}") from None
        check_document(document)
        return cls(document)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Snapshot:
        try:
            return cls.from_bytes(jsonio.dumps(document))
        except (TypeError, UnicodeError, RecursionError) as error:
            raise FormatError(f"the snapshot is not JSON data: {error}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Snapshot:
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except FormatError as error:
            raise FormatError(f"{path}: {error}") from None
