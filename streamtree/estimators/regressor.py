"""The regression tree, and what it shares with the regression forest."""

from collections.abc import Iterable
from typing import Any

from river import base

from streamtree.engine.tree.layout import SQUARED_ERROR
from streamtree.estimators.base import DEFAULT_WINDOW, TreeEstimator


class TreeRegressor(TreeEstimator, base.Regressor):
    is_regressor = True

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> float:
        """Return the predicted number, or 0.0 before any record is held."""
        return self._learner.predict_number(x)

    def predict_then_learn_many(self, X: Any, y: Any, *, w: Any = 1) -> Any:
        """Predict each row and then learn it. Return the predictions, as a series."""
        frame, outcome = self._process(X, y, w=w)
        return frame.with_series(outcome.predictions, None)


class ITIRegressor(TreeRegressor):
    """CART's regression tree, kept within a bound of the batch tree after every record.

    Cost is squared error. One bit, for `min_gain` and for the slack, is `2 ln 2` times the node's
    variance, so no setting depends on the target's unit. The parameters are those of
    `ITIClassifier`, without `criterion`.

    Examples
    --------
    >>> from streamtree import ITIRegressor
    >>> model = ITIRegressor(smoothing=False)
    >>> for hour in range(24):
    ...     model.learn_one({"hour": hour}, 30.0 if hour >= 12 else 10.0)
    >>> model.predict_one({"hour": 20})
    30.0
    """

    _name = "regressor"

    def __init__(
        self,
        *,
        tolerance: float = 0.08,
        min_gain: float = 4.0,
        smoothing: bool = True,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        nominal_attributes: Iterable[str | int] | None = None,
        window: int | None = DEFAULT_WINDOW,
        drift_detector: Any = None,
    ) -> None:
        self.tolerance, self.min_gain, self.smoothing = tolerance, min_gain, smoothing
        self.max_depth, self.min_samples_split = max_depth, min_samples_split
        self.nominal_attributes, self.window = nominal_attributes, window
        self.drift_detector = drift_detector
        self._start(criterion=SQUARED_ERROR)
