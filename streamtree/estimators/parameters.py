"""Checking estimators' parameters, and turning them into the engine's rules."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

from streamtree.base.limits import MAX_TREES, MEMORY_BUDGET
from streamtree.base.snapshot_format import as_name
from streamtree.engine.handle import UNLIMITED, Rules
from streamtree.engine.tree import layout
from streamtree.errors import RecordError, SettingsError
from streamtree.model.values import Name, check_name

CRITERIA = {
    "info_gain": layout.INFO_GAIN,
    "gain_ratio": layout.GAIN_RATIO,
    "gini": layout.GINI,
    "weighted_gain": layout.WEIGHTED_GAIN,
    "chi_square": layout.CHI_SQUARE,
}


def _wrong(name: str, value: Any, wanted: str) -> SettingsError:
    return SettingsError(f"{name} must be {wanted}, not {value!r}")


def _real(name: str, value: Any, highest: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        value_is_valid = False
    else:
        value_is_valid = 0 <= float(value) <= highest and math.isfinite(value)
    if not value_is_valid:
        raise _wrong(
            name, value, f"a number from 0 {'up' if highest == math.inf else f'to {highest}'}"
        )
    return float(value)


def whole(name: str, value: Any, lowest: int, highest: int = UNLIMITED) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not lowest <= int(value) <= highest:
        upper = "up" if highest == UNLIMITED else f"to {highest:,}"
        raise _wrong(name, value, f"a whole number from {lowest} {upper}")
    return int(value)


def nominal_names(value: Any) -> list[Name]:
    if value is None:
        return []
    try:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            return [check_name(as_name(name)) for name in value]
    except RecordError:
        pass
    raise _wrong("nominal_attributes", value, "a list of feature names")


def check_detector(detector: Any, is_regressor: bool) -> None:
    if detector is None:
        return
    from river import base

    takes_numbers = isinstance(detector, base.DriftDetector)
    if not takes_numbers and (is_regressor or not isinstance(detector, base.BinaryDriftDetector)):
        kind = "a river drift detector for numbers" if is_regressor else "a river drift detector"
        raise _wrong("drift_detector", detector, f"{kind}, such as drift.ADWIN()")
    if detector._is_stochastic:
        raise SettingsError("drift_detector needs a seed, or a saved model could not resume")


def make_rules(model: Any, **fixed: Any) -> Rules:
    """Read the rules from an estimator's parameters. `fixed` holds those that its class decides."""
    if "criterion" not in fixed:
        if not isinstance(model.criterion, str) or model.criterion not in CRITERIA:
            raise _wrong("criterion", model.criterion, f"one of {', '.join(CRITERIA)}")
        fixed["criterion"] = CRITERIA[model.criterion]
    if not isinstance(smoothing := getattr(model, "smoothing", False), bool):
        raise _wrong("smoothing", smoothing, "True or False")
    return Rules(
        smoothing=smoothing,
        tolerance=_real("tolerance", model.tolerance, 1),
        min_gain=_real("min_gain", model.min_gain, math.inf),
        max_depth=UNLIMITED if model.max_depth is None else whole("max_depth", model.max_depth, 0),
        min_weight=whole("min_samples_split", model.min_samples_split, 2),
        window=UNLIMITED if model.window is None else whole("window", model.window, 1),
        budget=UNLIMITED if model.window is None else MEMORY_BUDGET,
        n_trees=whole("n_models", getattr(model, "n_models", 1), 1, MAX_TREES),
        **fixed,
    )
