"""A frozen tree: small enough to publish, and all that is needed to read it and predict."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamtree.base import jsonio
from streamtree.base.atomic import write_atomically
from streamtree.base.outcome import Answer, Label, Outcome
from streamtree.base.snapshot_format import check_document
from streamtree.errors import FormatError, RecordError
from streamtree.estimators import checksum
from streamtree.estimators.predictors import ClassPredictor
from streamtree.estimators.readable import Readable
from streamtree.views.meanings import reading_extras

if TYPE_CHECKING:
    from streamtree.base.threshold import Threshold
    from streamtree.fields.raw import RawReader
    from streamtree.model.frames import Frame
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
    """Predicts exactly as its model did. Get one from `snapshot()`, `load` or `from_dict`.

    A job's snapshot reads raw records and frames as that job did, and takes features by name too.
    It decides by the job's threshold, if there was one.
    """

    def __init__(self, document: dict[str, Any]) -> None:
        self._content = document
        self._converts = "fields" in document

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._content,), {"_converts": self._converts}

    def _document(self) -> dict[str, Any]:
        return self._content

    _job_document = _document

    @functools.cached_property
    def _learner(self) -> Learner:  # type: ignore[override]
        # Reading a snapshot needs no engine, so it is loaded by the first prediction.
        from streamtree.model.freezing import freeze

        twin = self.features_only
        return freeze(self._content) if twin is self else twin._learner

    @functools.cached_property
    def _reader(self) -> RawReader | None:
        if not self._converts:
            return None
        from streamtree.fields.raw import RawReader

        return RawReader(self._content["fields"], self._content.get("read") or {})

    @functools.cached_property
    def _threshold(self) -> Threshold | None:
        from streamtree.base.threshold import Threshold

        with reading_extras():
            return Threshold.of_run(self._content.get("run", {})) if self._converts else None

    @property
    def features_only(self) -> Snapshot:
        """The model alone: it takes features, and predicts the likeliest class."""
        return self._twin if self._converts else self

    @functools.cached_property
    def _twin(self) -> Snapshot:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _converts=False, _reader=None, _threshold=None)
        return twin

    def features_of(self, record: dict[Any, Any]) -> dict[Any, Any]:
        """Return the features that the job would have made of a record."""
        reader = self._reader
        return record if reader is None else reader.features_of(record)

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
        """Return the class, or the number."""
        if self._threshold:
            return self.process_one(x, None).prediction
        learner, x = self._learner, self.features_of(x)
        return learner.predict_number(x) if learner.is_regressor else learner.predict_label(x)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Label, float]:
        """Return each known class's probability, or an empty dict if no record was held."""
        return self._learner.predict_probabilities(self.features_of(x))

    def process_one(self, x: dict[Any, Any], y: Any, **options: Any) -> Answer:
        answer = super().process_one(self.features_of(x), y, **options)
        return self._threshold.apply_one(answer) if self._threshold else answer

    def debug_one(self, x: dict[Any, Any]) -> str:
        return super().debug_one(self.features_of(x))

    def _process(self, X: Any, y: Any = None, **options: Any) -> tuple[Frame, Outcome]:
        if self._reader is None:
            return super()._process(X, y, **options)
        from streamtree.model.frames import Frame

        given = Frame(X)
        features, reasons = self._reader.frame_of(X)
        if reasons and options.get("strict", True):
            raise RecordError(f"row {min(reasons)}: {reasons[min(reasons)]}")
        if self._threshold:
            options["shares"] = True
        _, outcome = super()._process(features, y, **options)
        outcome = self._threshold.apply(outcome) if self._threshold else outcome
        return given, dataclasses.replace(outcome, refused=outcome.refused | reasons)

    def to_bytes(self) -> bytes:
        return jsonio.dumps(self._content | {checksum.KEY: checksum.checksum(self._content)})

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the document. It has no checksum, so it may be changed."""
        return jsonio.loads(jsonio.dumps(self._content))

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
        checksum.verify(document)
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
