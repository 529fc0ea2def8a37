import pytest
from scipy.stats import beta

from streamtree import views
from streamtree.views.changes import changes_between
from streamtree.views.outline import outlines
from streamtree.views.pruning import pessimistic_errors, subtree_worths
from streamtree.views.tree import weight_of
from tests.views import documents
from tests.views.documents import leaves, split, tree


@pytest.mark.parametrize(("records", "errors"), [(1, 0), (6, 0), (16, 1), (50, 20), (5000, 300)])
def test_the_estimate_is_close_to_the_exact_binomial_limit(records, errors):
    exact = records * beta.ppf(0.75, errors + 1, records - errors)
    assert pessimistic_errors(records, errors) == pytest.approx(exact, rel=0.04)


def test_a_split_that_isolates_one_stray_record_is_pruned():
    branches = [{"op": "==", "value": v, "node": i + 1} for i, v in enumerate("abc")]
    root = {"counts": [15, 1], "feature": "f", "missing": None, "branches": branches}
    assert subtree_worths([root, *leaves([6, 0], [9, 0], [0, 1])])[0] == 0


def test_a_test_that_pays_only_further_down_is_kept_and_noise_is_not():
    nodes = [split([101, 100], "a", 0.5, 1), split([51, 50], "b", 0.5, 3)]
    nodes += [split([50, 50], "b", 0.5, 5), *leaves([50, 0]), split([1, 50], "noise", 0.5, 7)]
    nodes += leaves([0, 50], [50, 0], [1, 25], [0, 25])
    shown = views.render(tree(nodes), max_nodes=8)
    assert "7 of 9 nodes shown" in shown and "[+2 nodes]" in shown and "noise" not in shown


def test_a_rare_class_with_a_clean_rule_is_kept():
    nodes = [split([9980, 20], "a", 0.5, 1), split([9980, 0], "b", 0.5, 3)]
    nodes += leaves([0, 20], [4990, 0], [4990, 0])
    assert [rule.prediction for rule in views.rules(tree(nodes), max_nodes=4)] == ["no", "yes"]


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
    changes = changes_between(before["nodes"], after["nodes"])
    assert {index: change.kind for index, change in changes.items()} == expected
