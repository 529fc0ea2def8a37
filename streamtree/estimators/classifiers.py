"""The two single-tree classifiers."""

from collections.abc import Iterable
from typing import Any

from river import base

from streamtree.base.outcome import Label
from streamtree.estimators.base import DEFAULT_WINDOW, TreeEstimator
from streamtree.estimators.predictors import ClassPredictor, probability_frame


class TreeClassifier(ClassPredictor, TreeEstimator, base.Classifier):
    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Label | None:
        """Return the likeliest class, or None before any record is held."""
        return self._learner.predict_label(x)

    def predict_then_learn_many(self, X: Any, y: Any, *, w: Any = 1) -> Any:
        """Predict each row and then learn it. Return the probabilities, a column for each class."""
        return probability_frame(*self._process(X, y, w=w))


class ITIClassifier(TreeClassifier):
    """An incremental decision tree with binary tests, within a bound of the batch tree.

    After every record, each node's test costs at most `tolerance * (cost(node) + 80)` bits more
    than the best test there. Strings and bools are nominal. Absent keys, None and NaN are missing.

    Parameters
    ----------
    criterion
        "info_gain", "gain_ratio", "gini", "weighted_gain" or "chi_square".
    tolerance
        How far a test may fall behind the best. With 0 the tree is the batch tree.
    min_gain
        Bits that a split must save. With 0 the tree is grown in full.
    smoothing
        Whether predictions draw on the whole path, on recent records and on two helpers (a small
        network and naive Bayes), or on the leaf alone.
    max_depth
        The most tests on a path.
    min_samples_split
        The least weight of a node that splits.
    nominal_attributes
        Features whose numbers are categories.
    window
        How many of the newest records are held. None holds all.
    drift_detector
        A river detector. When it finds that the errors rose, the records before that are dropped.

    References
    ----------
    [^1]: Utgoff, P. E. (1994). An improved algorithm for incremental induction of decision trees.

    Examples
    --------
    >>> from streamtree import ITIClassifier
    >>> model = ITIClassifier()
    >>> for age in range(18, 70):
    ...     model.learn_one({"age": age}, "senior" if age >= 60 else "adult")
    >>> model.predict_one({"age": 25})
    'adult'
    """

    _name = "iti"

    def __init__(
        self,
        *,
        criterion: str = "info_gain",
        tolerance: float = 0.16,
        min_gain: float = 2.0,
        smoothing: bool = True,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        nominal_attributes: Iterable[str | int] | None = None,
        window: int | None = DEFAULT_WINDOW,
        drift_detector: Any = None,
    ) -> None:
        self.criterion, self.tolerance, self.min_gain = criterion, tolerance, min_gain
        self.smoothing, self.max_depth = smoothing, max_depth
        self.min_samples_split, self.nominal_attributes = min_samples_split, nominal_attributes
        self.window, self.drift_detector = window, drift_detector
        self._start()


class ID5RClassifier(TreeClassifier):
    """ID3's tree after every record: a branch for each nominal value, and thresholds on numbers.

    It predicts from the leaf's counts. The parameters are those of `ITIClassifier`.

    References
    ----------
    [^1]: Utgoff, P. E. (1989). Incremental induction of decision trees.

    Examples
    --------
    >>> from streamtree import ID5RClassifier
    >>> model = ID5RClassifier()
    >>> for sky, play in [("sun", True), ("rain", False), ("cloud", True)]:
    ...     model.learn_one({"sky": sky}, play)
    >>> model.n_leaves, model.predict_one({"sky": "rain"})
    (3, False)
    """

    _name = "id5r"

    @property
    def tolerance(self) -> float:
        return 0.0

    def __init__(
        self,
        *,
        criterion: str = "info_gain",
        min_gain: float = 0.0,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        nominal_attributes: Iterable[str | int] | None = None,
        window: int | None = DEFAULT_WINDOW,
        drift_detector: Any = None,
    ) -> None:
        self.criterion, self.min_gain, self.max_depth = criterion, min_gain, max_depth
        self.min_samples_split, self.nominal_attributes = min_samples_split, nominal_attributes
        self.window, self.drift_detector = window, drift_detector
        self._start(multiway=True)
