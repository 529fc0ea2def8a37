"""The online random forests."""

import random
from collections.abc import Iterable
from typing import Any

from streamtree.engine.tree.layout import SQUARED_ERROR
from streamtree.estimators.base import DEFAULT_WINDOW
from streamtree.estimators.classifiers import TreeClassifier
from streamtree.estimators.parameters import whole
from streamtree.estimators.regressor import TreeRegressor


def _engine_seed(seed: int | None) -> int:
    return random.Random(None if seed is None else whole("seed", seed, 0)).getrandbits(62)


class ITIForestClassifier(TreeClassifier):
    """An online random forest of ITI trees over one store of records.

    Each tree takes each record a Poisson number of times, and each node tests a random subset of
    the features. Batch calls use all cores. Other parameters are as in `ITIClassifier`.

    Parameters
    ----------
    n_models
        The number of trees.
    seed
        With the same seed and records, the answers are the same.

    References
    ----------
    [^1]: Oza, N. C. and Russell, S. (2001). Online bagging and boosting.

    Examples
    --------
    >>> from streamtree import ITIForestClassifier
    >>> model = ITIForestClassifier(n_models=5, seed=1)
    >>> for step in range(200):
    ...     model.learn_one({"load": step % 10}, step % 10 >= 8)
    >>> model.predict_one({"load": 9})
    True
    """

    _name = "forest"

    def __init__(
        self,
        *,
        n_models: int = 10,
        seed: int | None = None,
        criterion: str = "info_gain",
        tolerance: float = 0.1,
        min_gain: float = 2.0,
        smoothing: bool = True,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        nominal_attributes: Iterable[str | int] | None = None,
        window: int | None = DEFAULT_WINDOW,
        drift_detector: Any = None,
    ) -> None:
        self.n_models, self.seed, self.criterion = n_models, seed, criterion
        self.tolerance, self.min_gain, self.smoothing = tolerance, min_gain, smoothing
        self.max_depth, self.min_samples_split = max_depth, min_samples_split
        self.nominal_attributes, self.window = nominal_attributes, window
        self.drift_detector = drift_detector
        self._start(_engine_seed(seed), bagging=True)


class ITIForestRegressor(TreeRegressor):
    """An online random forest of regression trees, which predicts their mean with its helpers.

    The parameters are those of `ITIForestClassifier`, without `criterion`.

    Examples
    --------
    >>> from streamtree import ITIForestRegressor
    >>> model = ITIForestRegressor(n_models=5, seed=1)
    >>> for step in range(240):
    ...     model.learn_one({"hour": step % 24}, 30.0 if step % 24 >= 12 else 10.0)
    >>> round(model.predict_one({"hour": 20}))
    30
    """

    _name = "forest-regressor"

    def __init__(
        self,
        *,
        n_models: int = 10,
        seed: int | None = None,
        tolerance: float = 0.1,
        min_gain: float = 4.0,
        smoothing: bool = True,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        nominal_attributes: Iterable[str | int] | None = None,
        window: int | None = DEFAULT_WINDOW,
        drift_detector: Any = None,
    ) -> None:
        self.n_models, self.seed = n_models, seed
        self.tolerance, self.min_gain, self.smoothing = tolerance, min_gain, smoothing
        self.max_depth, self.min_samples_split = max_depth, min_samples_split
        self.nominal_attributes, self.window = nominal_attributes, window
        self.drift_detector = drift_detector
        self._start(_engine_seed(seed), bagging=True, criterion=SQUARED_ERROR)
