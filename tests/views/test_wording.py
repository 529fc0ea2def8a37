"""Rare classes, dates and words, in every view."""

import datetime
import html
import json
import random
from pathlib import Path

import pytest

from streamtree import Snapshot, views
from streamtree.base.feature_names import word_name
from streamtree.fields.words import words_in
from tests.views import documents
from tests.views.documents import leaves, tree


def readable(document, format, **options):
    """Return a view without the escapes of its format. A page holds a condition in two parts."""
    shown = views.render(document, format, **options)
    if format == "html":
        held = shown.split('id="data">')[1].split("</script>")[0]
        rows = json.loads(held)["frames"][0]["trees"][0]["rows"]
        return "\n".join(f"{row['subject']} {row['test']} {row.get('find')}" for row in rows)
    return html.unescape(shown).replace('\\"', '"')


@pytest.mark.parametrize("format", views.FORMATS)
def test_tests_that_save_no_error_but_find_a_rare_class_are_kept(format):
    shown = readable(documents.frauds(), format, max_nodes=5)
    assert "lift 23.1" in shown and "lift 4.1" in shown and "noise" not in shown


def test_rules_that_find_the_rare_class_come_first_with_their_lift():
    assert list(map(str, views.rules(documents.frauds(), max_nodes=5))) == [
        "if amount > 500 then true in 23.1%  [support 260, mostly false, lift 23.1, recall 60.0%]",
        "if amount <= 500 and shop = web then true in 4.1%  "
        "[support 730, mostly false, lift 4.1, recall 30.0%]",
        "if amount <= 500 and shop != web then false  [support 9,010, confidence 99.9%]",
    ]


def test_a_leaf_of_one_fraud_does_not_lead_the_rules():
    nodes = [documents.split([9900, 100], "a", 0.5, 1), *leaves([0, 1])]
    nodes += [documents.split([9900, 99], "b", 0.5, 3), *leaves([100, 50], [9800, 49])]
    assert [rule.support for rule in views.rules(tree(nodes))] == [150, 1, 9849]


def test_a_rare_class_is_not_rounded_away():
    assert "no (99.999% of 100,000)" in views.render(tree(leaves([99_999, 1])))


def dated(feature, threshold, **entry):
    features = ["day.time", "day.hour", "day.weekday"]
    field = {"field": "day", "kind": "time", "features": features} | entry
    return documents.ages(threshold, feature) | {"fields": {"fields": [field]}}


@pytest.mark.parametrize("format", views.FORMATS)
@pytest.mark.parametrize(
    ("document", "words"),
    [
        (dated("day.time", 1711756800.0), "<= 2024-03-30"),
        (dated("day.time", 1711760490.0), "<= 2024-03-30 01:01:30 UTC"),
        (dated("day.time", 45000.0, style="no date"), "<= 12:30"),
        (dated("day.hour", 4.5), "is 00:00 to 04:59 UTC"),
        (dated("day.weekday", 5.5), "is Saturday or Sunday"),
        (dated("day.time", 1e300), "<= 1e+300"),
    ],
)
def test_dates_hours_and_weekdays_are_written_as_people_write_them(document, words, format):
    assert words in readable(document, format)


def test_a_number_that_is_only_named_like_a_time_stays_a_number():
    assert '"sleep (hour)" <= 4.5' in views.render(documents.ages(4.5, "sleep (hour)"))


def test_a_word_is_had_or_lacked():
    branches = [{"op": "present", "node": 1}]
    root = {"counts": [5, 3], "feature": 'message has "timeout"', "missing": 2}
    document = tree([root | {"branches": branches}, *leaves([0, 3], [5, 0])])
    premises = [rule.premise for rule in views.rules(document)]
    assert premises == ['message lacks "timeout"', 'message has "timeout"']
    assert all('has "timeout"' in readable(document, format) for format in views.FORMATS)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("87121", "a number of 5 digits"),
        ("7", "a number of 1 digit"),
        ("7" * 20, "a number of 12 or more digits"),
        ("150p", 'a word like "000p"'),
    ],
)
def test_a_word_with_digits_is_told_as_the_shape_that_it_stands_for(text, words):
    root = {"counts": [5, 3], "feature": word_name("message", *words_in(text)), "missing": 2}
    root["branches"] = [{"op": "present", "node": 1}]
    rules = views.rules(tree([root, *leaves([0, 3], [5, 0])]))
    assert rules[1].premise == f"message has {words}"


@pytest.mark.slow
def test_a_jobs_rules_name_the_hours_and_days_of_its_records(command):
    rng, start = random.Random(0), datetime.datetime(2026, 3, 1)
    times = [start + datetime.timedelta(minutes=rng.randrange(40_000)) for _ in range(1500)]
    lines = [f"{at.isoformat()}Z,{at.hour < 6 and at.strftime('%a') in 'SatSun'}" for at in times]
    Path("in.csv").write_text("\n".join(["at,fraud", *lines]))
    command("run in.csv --target fraud --snapshots trees --set tolerance=0")
    first = command("show trees --format rules").out.split("\n\n")[1].splitlines()[0]
    assert "at is 00:00 to 05:59 UTC" in first and "at is Saturday or Sunday" in first
    snapshot = Snapshot.load(max(Path("trees").glob("snapshot-*")))
    explained = snapshot.debug_one({"at": "2026-03-08T02:10:00Z"})
    assert "then at is 00:00 to 05:59 UTC" in explained and "at.hour" not in explained


@pytest.mark.parametrize("format", ["text", "rules", "dot", "svg"])
def test_two_long_names_stay_apart(format):
    city, town = (documents.ages(feature="address_" * 30 + end) for end in ("city", "town"))
    assert views.render(city, format) != views.render(town, format)


def test_weighted_records_are_not_called_records():
    assert views.render(documents.ages() | {"held": 3}).splitlines()[:2] == [
        "Tree: 3 nodes, weight 8",
        "Counts are weights: the 3 held records did not all come with a weight of 1.",
    ]


def test_a_path_ends_with_what_the_helpers_made_of_it():
    helpers = {"shares": {"tree": 0.7, "bayes": 0.3}, "tree": {"no": 0.6, "yes": 0.4}}
    helpers["answer"] = {"no": 0.2, "yes": 0.8}
    helpers["strongest"] = [{"feature": "day.weekday", "value": 7.0, "effect": 1.25}]
    steps = [{"counts": {"no": 3, "yes": 2}, "helpers": helpers}]
    assert views.describe_path(steps, dated("day.time", 0.0)).splitlines()[-4:] == [
        "the tree says no (60.0%)",
        "with its helpers (tree 70%, naive Bayes 30%), yes (80.0%)",
        "what moved it most, in log odds of yes against no:",
        "  day is Sunday: +1.25",
    ]
    of_forest = views.describe_path(steps, n_trees=10).splitlines()
    assert of_forest[0].startswith("in tree 1 of 10") and "the forest says no (60.0%)" in of_forest


@pytest.mark.parametrize("format", views.FORMATS)
def test_every_view_says_how_much_of_the_answers_is_the_trees(format):
    helpers = {"summary": {"shares": {"tree": 0.7, "network": 0.3}, "strongest": []}}
    forest = documents.forest(documents.ages(), documents.ages())
    shown = views.render(forest | {"helpers": helpers}, format)
    assert shown.count("Answers are a mix: forest 70%, network 30%.") == 1
    assert "Answers are a mix" not in views.render(forest, format)
