"""Estimators and drift detectors by name, for settings and saved models."""

import importlib
import inspect
from typing import Any, BinaryIO

from streamtree.errors import SettingsError

MODELS = {
    "iti": "ITIClassifier",
    "id5r": "ID5RClassifier",
    "regressor": "ITIRegressor",
    "forest": "ITIForestClassifier",
    "forest-regressor": "ITIForestRegressor",
}
DETECTORS = {
    "adwin": ("river.drift", "ADWIN"),
    "page_hinkley": ("river.drift", "PageHinkley"),
    "kswin": ("river.drift", "KSWIN"),
    "ddm": ("river.drift.binary", "DDM"),
    "eddm": ("river.drift.binary", "EDDM"),
    "fhddm": ("river.drift.binary", "FHDDM"),
    "hddm_a": ("river.drift.binary", "HDDMA"),
    "hddm_w": ("river.drift.binary", "HDDMW"),
}


def _choose(what: str, name: Any, choices: Any) -> None:
    if not isinstance(name, str) or name not in choices:
        raise SettingsError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")


def _construct(kind: Any, label: str, parameters: dict[str, Any]) -> Any:
    for name in parameters:
        _choose(f"parameter of {label}", name, inspect.signature(kind).parameters)
    return kind(**parameters)


def _detector_class(name: str) -> Any:
    module, attribute = DETECTORS[name]
    return getattr(importlib.import_module(module), attribute)


def build_detector(described: str | dict[str, Any]) -> Any:
    parameters = dict(described) if isinstance(described, dict) else {"name": described}
    name = parameters.pop("name", "")
    _choose("drift detector", name, DETECTORS)
    try:
        return _construct(_detector_class(name), name, parameters)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"drift_detector: {error}") from None


def describe_detector(detector: Any) -> dict[str, Any]:
    for name in DETECTORS:
        if type(detector) is _detector_class(name):
            parameters = detector._get_params()
            # KSWIN keeps its working window in the attribute of this parameter.
            parameters.pop("window", None)
            return {"name": name, **parameters}
    raise SettingsError(f"only river's own detectors can be saved, not {type(detector).__name__}")


def build_model(name: str, parameters: dict[str, Any]) -> Any:
    """Make an estimator from JSON data. A drift detector is a name, or a dict with a "name"."""
    _choose("model", name, MODELS)
    if parameters.get("drift_detector") is not None:
        parameters = parameters | {"drift_detector": build_detector(parameters["drift_detector"])}
    return _construct(
        getattr(importlib.import_module("streamtree"), MODELS[name]), name, parameters
    )


def read_model(file: BinaryIO) -> Any:
    """Read what an estimator's `write` wrote, and leave the file just after it."""
    from streamtree.model import storage

    header = storage.read_header(file)
    model = build_model(header["model"], header["parameters"])
    storage.fill(model._learner, header, file)
    return model
