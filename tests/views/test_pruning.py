import re

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from streamtree import views
from streamtree.views.changes import changes_between, summary
from streamtree.views.meanings import Meanings
from streamtree.views.outline import outlines
from streamtree.views.tree import weight_of
from tests.views import documents
from tests.views.documents import leaves, split, tree


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(criterion="entropy", random_state=0),
        DecisionTreeRegressor(random_state=0),
    ],
)
def test_a_pruned_view_is_scikit_learns_cost_complexity_subtree(model):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 4))
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.2, len(X))
    y = y > 0.8 if isinstance(model, DecisionTreeClassifier) else y
    whole = documents.from_sklearn(model.fit(X, y))
    alphas = model.cost_complexity_pruning_path(X, y).ccp_alphas
    for alpha in (alphas[-12:-1] + alphas[-11:]) / 2:
        expected = documents.from_sklearn(model.set_params(ccp_alpha=alpha).fit(X, y))
        shown = views.rules(whole, max_nodes=len(expected["nodes"]))
        assert set(map(str, shown)) == set(map(str, views.rules(expected)))


def test_a_test_that_pays_only_further_down_is_kept_and_noise_is_not():
    nodes = [split([101, 100], "a", 0.5, 1), split([51, 50], "b", 0.5, 3)]
    nodes += [split([50, 50], "b", 0.5, 5), *leaves([50, 0]), split([1, 50], "noise", 0.5, 7)]
    nodes += leaves([0, 50], [50, 0], [1, 25], [0, 25])
    shown = views.render(tree(nodes), max_nodes=8)
    assert "7 of 9 nodes shown" in shown and "[+2 nodes]" in shown and "noise" not in shown


def test_a_rare_class_with_a_clean_rule_is_kept():
    nodes = [split([9980, 20], "a", 0.5, 1), split([9980, 0], "b", 0.5, 3)]
    nodes += leaves([0, 20], [4990, 0], [4990, 0])
    assert [rule.prediction for rule in views.rules(tree(nodes), max_nodes=4)] == ["yes", "no"]


@pytest.mark.parametrize("max_nodes", [1, 2, 3, 10, 60])
@pytest.mark.parametrize("seed", range(6))
def test_a_pruned_view_keeps_its_limit_and_accounts_for_every_record(seed, max_nodes):
    document = documents.random_tree(documents.random_records(seed), seed)
    (outline,) = outlines(document, max_nodes=max_nodes)
    assert len(outline.rows) <= max_nodes
    assert sum(1 + row.hidden for row in outline.rows) == len(document["nodes"])
    assert sum(weight_of(row.node) for row in outline.rows if row.is_leaf) == 300


def test_a_test_with_thousands_of_values_shows_the_largest():
    below = leaves(
        *(
            [0, 50] if value == 7 else [9 * (value % 2), 9 - 9 * (value % 2)]
            for value in range(5000)
        )
    )
    branches = [{"op": "==", "value": f"v{i}", "node": i + 1} for i in range(5000)]
    root = {"counts": [22491, 22550], "feature": "id", "missing": None, "branches": branches}
    lines = views.render(tree([root, *below])).splitlines()
    assert len(lines) < 100
    assert "├─ id = v7: yes (100.0% of 50)" in lines
    assert lines[-1].startswith("└─ id is any other value: no (50.0% of 44,712)")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (documents.ages(), documents.ages(), {}),
        (tree(leaves([5, 3])), documents.ages(), {0: "grown"}),
        (documents.ages(), tree(leaves([5, 3])), {0: "collapsed"}),
        (documents.ages(), documents.ages(40.0), {0: "moved"}),
        (documents.ages(), documents.ages(feature="height"), {0: "restructured"}),
        (documents.ages("red"), documents.ages("blue"), {0: "restructured"}),
        (documents.chain(3000), documents.chain(3001), {6000: "grown"}),
    ],
)
def test_changes_between_snapshots(before, after, expected):
    changes = changes_between(before["nodes"], after["nodes"], Meanings({}))
    assert {index: change.kind for index, change in changes.items()} == expected


def test_a_new_root_is_summed_up_as_a_new_tree():
    before, after = documents.chain(806)["nodes"], documents.chain(179, nominal=True)["nodes"]
    assert summary(before, after, changes_between(before, after, Meanings({}))) == (
        "Since the previous snapshot, 806 tests became 179: 806 removed, 179 new. "
        "The root has a new test, so the whole tree was rebuilt."
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_summary_of_changes_accounts_for_every_test_of_both_trees(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 8, (600, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(0, 2, len(X)) > 7
    models = [DecisionTreeClassifier(random_state=0).fit(X[:n], y[:n]) for n in (570, 600)]
    before, after = (documents.from_sklearn(model)["nodes"] for model in models)
    text = summary(before, after, changes_between(before, after, Meanings({})))
    fates = {fate: int(n) for n, fate in re.findall(r"(\d+) (unchanged|moved|removed|new)", text)}
    kept = fates.get("unchanged", 0) + fates.get("moved", 0)
    tests = [model.get_n_leaves() - 1 for model in models]
    assert [kept + fates["removed"], kept + fates["new"]] == tests
