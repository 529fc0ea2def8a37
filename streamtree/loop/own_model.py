"""`--model MODULE:FUNCTION`: any river estimator or pipeline, as a model for the step."""

import importlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn

from streamtree.base.blocks import read_block, read_bytes, write_block, write_bytes
from streamtree.base.labels import label_key, label_text
from streamtree.base.limits import MAX_CLASSES, MAX_TARGET
from streamtree.base.outcome import Answer
from streamtree.errors import RecordError, SettingsError, StreamtreeError

MAGIC = b"streamtree.pickled-model/1\n"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TRUTHS = {"true": True, "false": False}


def is_own(name: str | None) -> bool:
    return name is not None and ":" in name


def call_function(name: str, arguments: dict[str, Any]) -> Any:
    """Return what the user's function returns. Its module may be in the working folder."""
    function = _find_function(name)
    try:
        return function(**arguments)
    except Exception as error:
        raise SettingsError(f"--model {name} failed: {_described(error)}") from error


def _find_function(name: str) -> Callable[..., Any]:
    module, _, function = name.partition(":")
    # Last, so that a stray file there cannot stand in for a library.
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)
        importlib.invalidate_caches()
    try:
        return getattr(importlib.import_module(module), function)
    except Exception as error:
        raise SettingsError(
            f"--model {name} must name a function in an importable module, as "
            f"my_models:build does in my_models.py: {_described(error)}"
        ) from error


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class OwnModel:
    """A record on which the estimator raises is refused, so that it cannot stop the stream."""

    # A river estimator cannot unlearn. This many corrections still reach the scores.
    window = 100_000

    def __init__(self, estimator: Any, name: str, arguments: dict[str, Any]) -> None:
        from river import base, compose

        last = estimator
        while isinstance(last, compose.Pipeline) and last.steps:
            last = [*last.steps.values()][-1]
        if not isinstance(last, base.Classifier | base.Regressor):
            raise SettingsError(
                f"--model {name} must return a river classifier or regressor, or a pipeline "
                f"that ends in one; it returned {type(last).__name__}"
            )
        self.estimator = estimator
        self.name = name
        self.arguments = arguments
        self.is_regressor = isinstance(last, base.Regressor)
        self._gives_probabilities = not self.is_regressor
        self._is_binary = isinstance(last, base.Classifier) and not last._multiclass
        self._taught: dict[str, Any] = {}  # what the estimator is told for each label's text
        self._labels: dict[Any, Any] = {}  # and the way back, to the label's first spelling

    @property
    def classes(self) -> list[Any]:
        return list(self._labels.values())

    @property
    def stats(self) -> dict[str, int]:
        return {}

    @property
    def memory_bytes(self) -> int:
        return self.estimator._raw_memory_usage

    def process_one(
        self, x: dict[Any, Any], y: Any, *, predict: bool = True, explain: bool = False
    ) -> Answer:
        taught = y if y is None or self.is_regressor else self._teach_as(y)
        try:
            # Copies, since a step of a pipeline may change the dict in place.
            prediction, probabilities = self._predict(dict(x)) if predict else (None, {})
            if taught is not None:
                self.estimator.learn_one(dict(x), taught)
        except MemoryError:
            raise
        except Exception as error:
            raise RecordError(_described(error)) from error
        return Answer(prediction, probabilities, self._labels.get(taught, taught))

    def _teach_as(self, label: Any) -> Any:
        if (taught := self._taught.get(text := label_text(label))) is None:
            taught = self._new_class(label)
            self._taught[text] = taught
            self._labels.setdefault(taught, label)
        return taught

    def _new_class(self, label: Any) -> Any:
        """A file's `1` or `true` is text, and river's models and aggregates want the value."""
        if len(self._taught) >= MAX_CLASSES:
            raise RecordError(f"a model has at most {MAX_CLASSES:,} classes")
        key = label_key(label)
        value = int(key) if _WHOLE_NUMBER.fullmatch(key) else _TRUTHS.get(key, label)
        if not self._is_binary or (value in (0, 1) and value not in self._labels):
            return value
        for side in (False, True):
            if side not in self._labels:
                return side
        raise RecordError(f"{self.name} takes two classes, and {label_text(label)!r} is a third")

    def _predict(self, x: dict[Any, Any]) -> tuple[Any, dict[Any, float]]:
        if self._gives_probabilities:
            try:
                return self._likeliest(self.estimator.predict_proba_one(x))
            except NotImplementedError:
                self._gives_probabilities = False
        prediction = self.estimator.predict_one(x)
        if prediction is None:
            return None, {}
        if self.is_regressor:
            return float(prediction) if abs(prediction) <= MAX_TARGET else None, {}
        return self._as_label(prediction), {}

    def _likeliest(self, given: dict[Any, Any]) -> tuple[Any, dict[Any, float]]:
        shares = {self._as_label(taught): float(p) for taught, p in given.items() if p == p}
        return max(shares, key=shares.__getitem__, default=None), shares

    def _as_label(self, answer: Any) -> Any:
        """A binary classifier answers True and False even before it has met them."""
        if answer in self._labels:
            return self._labels[answer]
        answer = answer.item() if hasattr(answer, "item") else answer
        other: Any = self._labels.get(not answer) if isinstance(answer, bool) else None
        return type(other)(int(answer)) if label_text(other) in ("0", "1") else answer

    def relabel_one(self, x: dict[Any, Any], old: Any, new: Any) -> bool:
        return False

    def snapshot(self, extras: dict[str, Any] | None = None) -> NoReturn:
        raise SettingsError(f"--snapshots needs one of our trees; {self.name} cannot be frozen")

    def write(self, file: BinaryIO) -> None:
        try:
            content = pickle.dumps(self.estimator, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise SettingsError(
                f"--model {self.name} cannot be saved, since it cannot be pickled: {error}; "
                "in place of a lambda or an inner function, use a function of the module"
            ) from error
        file.write(MAGIC)
        write_block(file, {"name": self.name, "arguments": self.arguments, "labels": self.classes})
        write_bytes(file, content)

    @classmethod
    def read(cls, file: BinaryIO, trusted: str | None) -> OwnModel:
        """Read what follows `MAGIC`. Unpickling runs code, so the job must have named the model."""
        header = read_block(file)
        if header["name"] != trusted:
            raise SettingsError(
                f"the saved model is a pickle made by --model {header['name']!r}, and opening it "
                "runs code; give that flag too if you trust whoever could write it"
            )
        _find_function(header["name"])
        content = read_bytes(file)
        try:
            estimator = pickle.loads(content)
        except Exception as error:
            # Not a FormatError: its checksum is right, so an older checkpoint would do no better.
            raise StreamtreeError(
                f"the saved state of --model {trusted} does not fit its code: {_described(error)}"
            ) from error
        model = cls(estimator, header["name"], header["arguments"])
        for label in header["labels"]:
            model._teach_as(label)
        return model
