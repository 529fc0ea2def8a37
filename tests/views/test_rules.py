import pickle
from collections import Counter

import pytest

from streamtree import views
from tests.views import documents
from tests.views.documents import leaves, split, tree


@pytest.mark.parametrize("max_nodes", [None, 40, 9])
@pytest.mark.parametrize("seed", range(8))
def test_rules_partition_the_records_with_their_support_and_confidence(seed, max_nodes):
    records = documents.random_records(seed)
    rules = views.rules(documents.random_tree(records, seed), max_nodes=max_nodes)
    covered = [Counter() for _ in rules]
    for x, y in records:
        (place,) = [place for place, rule in enumerate(rules) if rule.matches(x)]
        covered[place][y] += 1
    for rule, labels in zip(rules, covered, strict=True):
        assert rule.support == labels.total()
        assert labels[rule.prediction] == max(labels.values())
        assert rule.confidence == labels[rule.prediction] / labels.total()
        assert len({condition.feature for condition in rule.conditions}) == len(rule.conditions)


@pytest.mark.parametrize("seed", range(8))
def test_a_new_record_meets_the_rule_of_its_leaf_or_none(seed):
    document = documents.random_tree(documents.random_records(seed), seed)
    rules = views.rules(document)
    for x, _ in documents.random_records(seed + 100, 150):
        leaf = documents.leaf_reached(document, x)
        expected = [] if leaf is None else [sum(document["nodes"][leaf]["counts"])]
        assert [rule.support for rule in rules if rule.matches(x)] == expected


def test_conditions_on_one_feature_are_merged_and_say_where_missing_values_go():
    nodes = [split([9, 6], "age", 30.5, 1, missing=2), *leaves([6, 0])]
    nodes += [split([3, 6], "age", 60.0, 3, missing=3), *leaves([1, 4], [2, 2])]
    assert list(map(str, views.rules(tree(nodes)))) == [
        "if age <= 30.5 then no  [support 6, confidence 100.0%]",
        "if (30.5 < age <= 60 or missing) then yes  [support 5, confidence 80.0%]",
        "if age > 60 then no  [support 4, confidence 50.0%]",
    ]


def test_excluded_values_are_gathered_and_dropped_once_the_value_is_known():
    premises = [str(rule.conditions[0]) for rule in views.rules(documents.chain(3, nominal=True))]
    assert premises == ["x = v0", "x = v1", "x = v2", "x not in {v0, v1, v2}"]


@pytest.mark.parametrize(
    ("threshold", "text"),
    [(0.1 + 0.2, "0.3"), (1700000000.5, "1700000000.5"), (1.7e15 + 0.5, "1700000000000000.5")],
)
def test_thresholds_keep_the_digits_that_matter(threshold, text):
    assert f"age <= {text} then" in views.render(documents.ages(threshold), "rules")


def test_a_value_cannot_pass_for_part_of_the_rule():
    assert 'age = "red or missing" then' in views.render(documents.ages("red or missing"), "rules")


def test_nan_is_missing():
    rules = views.rules(documents.ages())
    assert [rule.prediction for rule in rules if rule.matches({"age": float("nan")})] == ["yes"]


def test_rules_of_a_leaf_an_empty_model_and_a_regression():
    assert str(views.rules(tree(leaves([1, 3])))[0]).startswith("always yes")
    assert views.rules(tree([{"counts": []}], [])) == []
    (rule,) = views.rules(tree([{"count": 4, "mean": 2.5}], [], task="regression"))
    assert (str(rule), rule.confidence) == ("always 2.5  [support 4]", None)


def test_a_forests_rules_name_their_tree():
    rules = views.rules(documents.forest(documents.ages(), documents.ages(40.0)))
    assert [(rule.tree, rule.conditions[0].at_most) for rule in rules if rule.confidence == 1] == [
        (0, 30.5),
        (1, 40.0),
    ]


def test_the_rules_of_a_deep_tree_can_be_pickled_and_compared():
    rules = views.rules(documents.chain(3000, nominal=True))
    assert len(rules) == 3001
    assert pickle.loads(pickle.dumps(rules)) == rules
