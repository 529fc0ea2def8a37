"""river's models, at their default settings, and the baselines.

Each is built from the names of the nominal features. Where a model takes only numbers, river's
own scaler and one-hot encoder go in front of it.
"""

import math
from collections.abc import Callable
from typing import Any

from river import (
    base,
    compose,
    dummy,
    ensemble,
    forest,
    linear_model,
    naive_bayes,
    neighbors,
    preprocessing,
    stats,
    tree,
    utils,
)

Builder = Callable[[list[Any]], Any]
SEED = 0


class MixedNaiveBayes(base.Classifier):
    """river's Gaussian naive Bayes on the numbers, and its categorical one on the rest."""

    def __init__(self) -> None:
        self.numeric = naive_bayes.GaussianNB()
        self.nominal = naive_bayes.CategoricalNB()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        numbers, words = _by_kind(x)
        self.numeric.learn_one(numbers, y)
        self.nominal.learn_one(words, y)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        numbers, words = _by_kind(x)
        scores = self.numeric.joint_log_likelihood(numbers)
        for label, score in self.nominal.joint_log_likelihood(words).items():
            scores[label] += score - math.log(self.nominal.p_class(label))  # the prior counts once
        return dict(utils.math.softmax(scores))


class RepeatLastValue(base.Regressor):
    def __init__(self) -> None:
        self.last = 0.0

    def learn_one(self, x: dict[Any, Any], y: float) -> None:
        self.last = y

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self.last


def _by_kind(x: dict[Any, Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    words = {name: value for name, value in x.items() if isinstance(value, str)}
    return {name: value for name, value in x.items() if name not in words}, words


def _on_numbers(model: Any, nominal: list[Any]) -> Any:
    scaler: Any = preprocessing.StandardScaler()
    if not nominal:
        return scaler | model
    numbers = compose.SelectType(float) | scaler
    words = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    return (numbers + words) | model


def _tree(kind: Any, **settings: Any) -> Builder:
    return lambda nominal: kind(nominal_attributes=nominal or None, **settings)


def _regression_tree(kind: Any, **settings: Any) -> Builder:
    # Their leaves hold linear models, which diverge on unscaled numbers and refuse strings.
    return lambda nominal: _on_numbers(kind(**settings), nominal)


_hoeffding = _tree(tree.HoeffdingTreeClassifier)

CLASSIFIERS: dict[str, Builder] = {
    "hoeffding": _hoeffding,
    "adaptive-hoeffding": _tree(tree.HoeffdingAdaptiveTreeClassifier, seed=SEED),
    "efdt": _tree(tree.ExtremelyFastDecisionTreeClassifier),
    "naive-bayes": lambda nominal: MixedNaiveBayes(),
    "knn": lambda nominal: _on_numbers(
        neighbors.KNNClassifier(engine=neighbors.SWINN(seed=SEED)), nominal
    ),
    "logistic": lambda nominal: _on_numbers(linear_model.SoftmaxRegression(), nominal),
    "boosting": lambda nominal: ensemble.AdaBoostClassifier(_hoeffding(nominal), seed=SEED),
    "adaptive-forest": _tree(forest.ARFClassifier, seed=SEED),
    "majority": lambda nominal: dummy.PriorClassifier(),
    "repeat-last": lambda nominal: dummy.NoChangeClassifier(),
}
REGRESSORS: dict[str, Builder] = {
    "hoeffding": _regression_tree(tree.HoeffdingTreeRegressor),
    "adaptive-hoeffding": _regression_tree(tree.HoeffdingAdaptiveTreeRegressor, seed=SEED),
    "knn": lambda nominal: _on_numbers(
        neighbors.KNNRegressor(engine=neighbors.SWINN(seed=SEED)), nominal
    ),
    "linear": lambda nominal: _on_numbers(linear_model.LinearRegression(), nominal),
    "adaptive-forest": _regression_tree(forest.ARFRegressor, seed=SEED),
    "mean": lambda nominal: dummy.StatisticRegressor(stats.Mean()),
    "repeat-last": lambda nominal: RepeatLastValue(),
}
