"""An incremental ID5R/ITI decision tree for river, Kafka and log files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamtree.estimators.classifiers import ID5RClassifier, ITIClassifier
    from streamtree.estimators.forest import ITIForestClassifier, ITIForestRegressor
    from streamtree.estimators.regressor import ITIRegressor
    from streamtree.estimators.snapshot import Snapshot
    from streamtree.loop.saved import load_job

__all__ = [
    "ID5RClassifier",
    "ITIClassifier",
    "ITIForestClassifier",
    "ITIForestRegressor",
    "ITIRegressor",
    "Snapshot",
    "load_job",
]
__version__ = "0.1.0"

# Imported on first use, so that `streamtree --help` does not wait for numba.
_MODULES = {
    "ID5RClassifier": "streamtree.estimators.classifiers",
    "ITIClassifier": "streamtree.estimators.classifiers",
    "ITIForestClassifier": "streamtree.estimators.forest",
    "ITIForestRegressor": "streamtree.estimators.forest",
    "ITIRegressor": "streamtree.estimators.regressor",
    "Snapshot": "streamtree.estimators.snapshot",
    "load_job": "streamtree.loop.saved",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'streamtree' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
