"""Watching a model's errors with a river detector, and finding where they began to rise."""

import array
from typing import Any

import numpy as np

# Errors that the detector remembers. On reaching this it starts over from the newer half.
HISTORY = 2**16
# Standard errors by which the recent errors must stand above the earlier ones.
CLEAR_RISE = 4.0
# Errors needed on each side of a change.
SHORTEST_RUN = 16
# With no errors from before it, a rise just after a false alarm would pass unseen.
KEPT_AFTER_FALSE_ALARM = 300


def records_since_rise(errors: np.ndarray) -> int | None:
    """Return how many errors follow the likeliest change in their mean, if it is a clear rise."""
    count = len(errors)
    after = np.arange(SHORTEST_RUN, count - SHORTEST_RUN + 1)
    if not len(after) or not errors.std():
        return None
    excess = np.cumsum(errors[::-1] - errors.mean())[after - 1]
    standard_errors = excess / np.sqrt(after * (count - after) / count) / errors.std()
    likeliest = int(np.argmax(np.abs(standard_errors)))
    return int(after[likeliest]) if standard_errors[likeliest] > CLEAR_RISE else None


class DriftWatch:
    """A detector and the errors it has seen. Replaying those restores it, so it needs no pickle."""

    def __init__(self, detector: Any, scaled: bool) -> None:
        self._template, self._scaled = detector, scaled
        # Of river's detectors, this one alone watches for a fall in successes.
        self._wants_successes = any(kind.__name__ == "FHDDM" for kind in type(detector).__mro__)
        self.cuts = 0
        self.replay([])

    def replay(self, errors: Any) -> None:
        self.errors, self._total, self._count = array.array("d", errors), 0.0, 0
        self._detector = self._template.clone()
        for error in errors:
            self._show(error)

    def _show(self, error: float) -> None:
        self._count += 1
        self._total += error
        if self._scaled and error:
            # Detectors expect values between 0 and 1.
            error /= error + self._total / self._count
        self._detector.update(1 - error if self._wants_successes else error)

    def update(self, error: float) -> int | None:
        """Take one record's error. Return how many records to keep, if the model should be cut."""
        self.errors.append(error)
        self._show(float(error))
        if not self._detector.drift_detected:
            if len(self.errors) == HISTORY:
                self.replay(self.errors[HISTORY // 2 :])
            return None
        kept = records_since_rise(np.array(self.errors, np.float64))
        self.replay(self.errors[-KEPT_AFTER_FALSE_ALARM:] if kept is None else [])
        self.cuts += kept is not None
        return kept
