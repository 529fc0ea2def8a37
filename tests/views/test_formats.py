import copy
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from streamtree import views
from streamtree.base.escape import printable
from streamtree.errors import SettingsError
from tests.views import documents
from tests.views.documents import leaves, split, tree

SVG = "{http://www.w3.org/2000/svg}"
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def fitted(model, rows=400):
    rng = np.random.default_rng(0)
    X = rng.random((rows, 4))
    y = X[:, 0] * 2 + X[:, 1] + rng.normal(0, 0.3, rows)
    return model.fit(X, y.round() if isinstance(model, DecisionTreeClassifier) else y)


def mixed(seed=0):
    return documents.random_tree(documents.random_records(seed), seed)


KINDS = {
    "mixed": mixed,
    "regression": lambda: documents.from_sklearn(fitted(DecisionTreeRegressor(random_state=0))),
    "forest": lambda: documents.forest(mixed(1), mixed(2)),
    "hostile": documents.hostile,
    "empty": lambda: tree([{"counts": []}], []),
    "empty regression": lambda: tree([{"count": 0, "mean": 0.0}], [], task="regression"),
}


def size(document):
    return sum(len(member["nodes"]) for member in document.get("trees", [document]))


def second_version(document, weight=1, name=lambda feature: feature):
    """The same tree with only the classes that each node has, other weights and other names."""
    document = copy.deepcopy(document) | {"format": "streamtree.tree/2"}
    for node in document["nodes"]:
        held = [(place, n * weight) for place, n in enumerate(node["counts"]) if n]
        node["counts"] = {"class": [place for place, _ in held], "count": [n for _, n in held]}
        if "feature" in node:
            node["feature"] = name(node["feature"])
    return document


@pytest.mark.parametrize("max_nodes", [9, 10_000])
@pytest.mark.parametrize("format", views.FORMATS)
def test_sparse_counts_show_as_dense_ones_do(format, max_nodes):
    dense, sparse = (
        views.render(each, format, max_nodes=max_nodes)
        for each in (mixed(), second_version(mixed()))
    )
    assert sparse == dense


@pytest.mark.parametrize("sequence", [tuple, list])
def test_weights_may_be_fractions_and_names_tuples(sequence):
    document = second_version(documents.ages(), 0.1, lambda name: sequence([name, 2]))
    assert views.render(document).endswith("(age, 2) > 30.5 or missing: yes (75.0% of 0.4)\n")
    assert views.feature_importances(document) == {("age", 2): 1.0}
    assert [r.prediction for r in views.rules(document) if r.matches({("age", 2): 9})] == ["no"]
    assert views.node_table(document)[0]["stats"] == pytest.approx({"no": 0.5, "yes": 0.3})
    assert all("(age, 2)" in views.render(document, format) for format in views.FORMATS)


def test_the_unit_of_weight_does_not_change_what_is_pruned():
    whole, light = (
        {rule.conditions for rule in views.rules(second_version(mixed(), weight), max_nodes=15)}
        for weight in (1, 2**-12)
    )
    assert light == whole


def test_text_of_a_small_tree():
    assert views.render(documents.ages()) == (
        "Tree: 3 nodes, 8 records\n"
        "\n"
        "all records: no (62.5% of 8)\n"
        "├─ age <= 30.5: no (100.0% of 4)\n"
        "└─ age > 30.5 or missing: yes (75.0% of 4)\n"
    )


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("format", views.FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_view_leaves_the_document_alone_and_holds_no_control_character(kind, format, whole):
    document = KINDS[kind]()
    before = copy.deepcopy(document)
    shown = views.render(document, format, whole=whole, max_nodes=20)
    assert document == before
    assert shown.replace("\n", "").isprintable()
    assert ("pruned for reading" in shown) == (size(document) > 20 and not whole)


@pytest.mark.parametrize("format", views.FORMATS)
def test_the_view_of_a_deep_tree_grows_in_step_with_it(format):
    small, large = (views.render(documents.chain(n), format, whole=True) for n in (3000, 6000))
    assert "5999.5" in large
    assert len(large) < 2.2 * len(small)


def test_deep_text_goes_on_in_numbered_subtrees():
    lines = views.render(documents.chain(20)).splitlines()
    assert lines[lines.index("Subtree 1") - 2].endswith("x > 15.5: no (60.0% of 5) [see subtree 1]")
    assert lines[lines.index("Subtree 1") + 1] == "├─ x <= 16.5: no (100.0% of 1)"


@pytest.mark.parametrize("kind", KINDS)
def test_svg_boxes_lie_inside_the_picture_and_apart(kind):
    document = KINDS[kind]()
    picture = ElementTree.fromstring(views.render(document, "svg", whole=True))
    boxes = []
    for group in picture.iter(f"{SVG}g"):
        x, y = map(int, group.get("transform")[len("translate(") : -1].split())
        rect = group.find(f"{SVG}rect")
        boxes.append((x, y, x + int(rect.get("width")), y + int(rect.get("height"))))
    assert len(boxes) == size(document)
    for place, (left, top, right, bottom) in enumerate(boxes):
        assert right <= int(picture.get("width")) and bottom <= int(picture.get("height"))
        assert all(
            other[0] >= right or other[2] <= left or other[1] >= bottom or other[3] <= top
            for other in boxes[:place]
        )


def test_names_stay_text_in_svg():
    picture = ElementTree.fromstring(views.render(documents.hostile(), "svg"))
    tags = {element.tag.removeprefix(SVG) for element in picture.iter()}
    assert tags == {"svg", "g", "rect", "text", "path"}
    assert {printable(text) for text in documents.HOSTILE} <= set(picture.itertext())


def laid_out(document):
    source = views.render(document, "dot", whole=True)
    done = subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


@needs_graphviz
@pytest.mark.parametrize("kind", KINDS)
def test_graphviz_reads_one_node_for_each_of_ours(kind):
    document = KINDS[kind]()
    graph = laid_out(document)
    assert len(graph["objects"]) - graph["_subgraph_cnt"] == size(document)


@needs_graphviz
def test_graphviz_draws_names_as_the_text_view_prints_them():
    text = views.render(documents.hostile())
    drawn = [
        step["text"]
        for edge in laid_out(documents.hostile())["edges"]
        for step in edge["_ldraw_"]
        if step["op"] == "T"
    ]
    assert len(drawn) == len(documents.HOSTILE)
    assert all(f" {label}: " in text for label in drawn)


def test_printable_keeps_words_and_spells_out_controls():
    assert printable("größe 温度\u00a0°C") == "größe 温度\u00a0°C"
    assert printable("a\x1b[0m\n\u202e\ud800") == "a\\x1b[0m\\n\\u202e\\ud800"


def test_a_drawing_is_cut_at_its_depth_and_says_so():
    drawing = views.drawing(documents.chain(10), max_depth=2)
    assert drawing.source.count(" -> ") == 4
    assert "5 of 21 nodes shown, cut at depth 2." in drawing._repr_svg_()
    assert "+16 nodes" in drawing.source


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(criterion="entropy", random_state=0),
        DecisionTreeRegressor(random_state=0),
    ],
)
def test_importances_equal_scikit_learns(model):
    expected = {f"x{i}": share for i, share in enumerate(fitted(model).feature_importances_)}
    importances = views.feature_importances(documents.from_sklearn(model))
    assert importances == pytest.approx(expected)
    assert list(importances) == sorted(expected, key=expected.get, reverse=True)


def test_a_forests_trees_count_equally_and_an_untested_feature_gets_nothing():
    heavy = tree([split([500, 500], "height", 1.5, 1), *leaves([500, 0], [0, 500])])
    document = documents.forest(documents.ages(), heavy)
    document["features"] = [{"name": "idle", "kind": "numeric"}]
    assert views.feature_importances(document) == {"age": 0.5, "height": 0.5, "idle": 0.0}


def test_the_node_table_matches_scikit_learns_tree():
    model = fitted(DecisionTreeClassifier(random_state=0))
    table = views.node_table(documents.from_sklearn(model))
    assert [row["node"] for row in table] == list(range(model.tree_.node_count))
    assert sum(row["is_leaf"] for row in table) == model.get_n_leaves()
    assert max(row["depth"] for row in table) == model.get_depth()
    assert (table[0]["parent"], table[0]["threshold"]) == (None, model.tree_.threshold[0])
    assert all(table[row["parent"]]["depth"] == row["depth"] - 1 for row in table[1:])


def test_a_path_is_described_step_by_step():
    steps = [
        {"feature": "age", "op": ">", "value": 30.5, "counts": {"no": 5, "yes": 3}},
        {"feature": "job", "op": "missing", "value": None, "counts": {"no": 1, "yes": 3}},
        {"counts": {"no": 0, "yes": 2}},
    ]
    assert views.describe_path(steps).splitlines() == [
        "no (62.5% of 8), then age > 30.5",
        "yes (75.0% of 4), then job is missing",
        "yes (100.0% of 2)",
        "  no: 0",
        "  yes: 2",
    ]
    assert views.describe_path([{"count": 4, "mean": 2.5}]) == "2.5 (mean of 4)\n"


def test_wrong_arguments_are_named():
    with pytest.raises(SettingsError, match="'png'; choose from text, rules, dot, svg, html"):
        views.render(documents.ages(), "png")
    with pytest.raises(SettingsError, match="max_nodes"):
        views.render(documents.ages(), max_nodes=0)


def test_views_import_nothing_heavy():
    check = "import sys, streamtree.views; print({'numba', 'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
