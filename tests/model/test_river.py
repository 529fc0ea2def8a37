"""The estimators are river's own kind."""

import doctest

import pytest
from river import checks, datasets, ensemble, evaluate, metrics, model_selection, preprocessing

from streamtree import ID5RClassifier, ITIClassifier, ITIForestClassifier, ITIRegressor
from streamtree.estimators import classifiers, forest, regressor

WRAPPERS = {
    "alone": lambda model: model,
    "pipeline": lambda model: preprocessing.StandardScaler() | model,
    "bagging": lambda model: ensemble.BaggingClassifier(model, n_models=3, seed=1),
    "boosting": lambda model: ensemble.AdaBoostClassifier(model, n_models=3, seed=1),
    "leveraging": lambda model: ensemble.LeveragingBaggingClassifier(model, n_models=3, seed=1),
    "patches": lambda model: ensemble.SRPClassifier(model, n_models=3, seed=1),
    "voting": lambda model: ensemble.VotingClassifier([model, model.clone({"max_depth": 3})]),
    "halving": lambda model: model_selection.SuccessiveHalvingClassifier(
        [model.clone({"max_depth": depth}) for depth in (0, 4)], metrics.Accuracy(), budget=400
    ),
}


@pytest.mark.parametrize("make", [ITIClassifier, ID5RClassifier, ITIRegressor, ITIForestClassifier])
def test_check_estimator_passes_with_no_skips(make):
    assert not make()._unit_test_skips()
    checks.check_estimator(make())


def test_river_counts_a_models_own_memory_and_not_the_compilers():
    model = ITIClassifier()
    for x, y in datasets.Phishing():
        model.learn_one(x, y)
    assert 0 < model._raw_memory_usage - model.memory_bytes < 2**16


@pytest.mark.parametrize("make", [ITIClassifier, ID5RClassifier])
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_classifiers_learn_inside_rivers_wrappers(make, wrap):
    data = datasets.Phishing().take(600)
    assert evaluate.progressive_val_score(data, wrap(make()), metrics.Accuracy()).get() > 0.75


def test_the_regressor_learns_in_rivers_loop():
    error = evaluate.progressive_val_score(datasets.TrumpApproval(), ITIRegressor(), metrics.MAE())
    assert error.get() < 0.5


def test_a_forest_depends_on_its_seed_alone():
    def answers(seed):
        model = ITIForestClassifier(seed=seed)
        for x, y in datasets.Phishing().take(200):
            model.learn_one(x, y)
        return model.predict_proba_one(x)

    assert answers(1) == answers(1) != answers(2)


@pytest.mark.parametrize("module", [classifiers, regressor, forest])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
