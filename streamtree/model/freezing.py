"""Loading a snapshot's JSON data into an engine, to predict."""

from typing import Any

import numpy as np

from streamtree.base.snapshot_format import trees_of
from streamtree.engine.count_blocks import FlatCounts, from_tables, write_counts
from streamtree.engine.handle import UNLIMITED, Rules
from streamtree.engine.tree import layout
from streamtree.engine.tree.layout import EQUALS, MISSING, MULTIWAY, NONE, PRESENT, THRESHOLD, Tree
from streamtree.model import helpers
from streamtree.model.census import set_columns
from streamtree.model.documents import LIST_FIELDS, TEST_FIELDS, Document
from streamtree.model.learner import Learner
from streamtree.model.values import Name
from streamtree.model.vocabulary import Vocabulary

# Each leaf's answer is remembered if those of all nodes would take no more numbers than this.
_MOST_ANSWERS = 2**23


def _add_vocabulary(learner: Learner, document: Document) -> None:
    vocabulary = learner.vocabulary
    nominal: dict[Name, bool] = {
        feature["name"]: feature["kind"] == "nominal" for feature in document.get("features", ())
    }
    values: dict[Name, dict[Any, None]] = {}
    presence_tested = []
    for tree in trees_of(document):
        for node in tree["nodes"]:
            if "feature" not in node:
                continue
            name, op = node["feature"], node["branches"][0]["op"]
            if op == "present":
                presence_tested.append(name)
                continue
            nominal[name] = op == "=="
            if op == "==":
                values.setdefault(name, {}).update((b["value"], None) for b in node["branches"])
    # A nominal feature takes values of any type, as a presence test does.
    nominal |= {name: True for name in presence_tested if name not in nominal}
    if "helpers" not in document:  # then the others need not be read
        tested = {node.get("feature") for tree in trees_of(document) for node in tree["nodes"]}
        nominal = {name: kind for name, kind in nominal.items() if name in tested}
    known = {at: list(values.get(name, ())) for at, name in enumerate(nominal) if nominal[name]}
    vocabulary.restore_features(list(nominal), known)
    sparse = {each["name"] for each in document.get("features", ()) if each.get("sparse")}
    columns = [number for name, number in vocabulary.numbers.items() if name not in sparse]
    set_columns(learner.engine, vocabulary, columns)
    if classes := document.get("known_classes", document["classes"]):
        vocabulary.set_classes(list(classes))


def _load_tests(vocabulary: Vocabulary, nodes: list[Document]) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {name: [0] * len(nodes) for name in TEST_FIELDS}
    fields |= {name: [NONE] * len(nodes) for name in LIST_FIELDS}
    for index, node in enumerate(nodes):
        if "feature" not in node:
            continue
        name, branches, missing = node["feature"], node["branches"], node.get("missing") or 0
        first, last = branches[0], branches[-1]
        fields["feature"][index] = vocabulary.numbers[name]
        fields["n_missing"][index] = missing > 0
        if last["op"] == "==":
            fields["kind"][index], codes = MULTIWAY, vocabulary.categories[name].codes
            children = {branch["node"]: codes[branch["value"]] for branch in branches}
            for child, branch in (children | ({missing: MISSING} if missing else {})).items():
                fields["branch"][child], fields["sibling"][child] = branch, fields["child"][index]
                fields["child"][index] = child
            continue
        kind = {"present": PRESENT, "<=": THRESHOLD, "==": EQUALS}[first["op"]]
        left, right = first["node"], missing if kind == PRESENT else last["node"]
        fields["kind"][index], fields["left"][index], fields["right"][index] = kind, left, right
        fields["branch"][left], fields["branch"][right] = 0, 1
        fields["missing_side"][index] = missing == right
        if kind != PRESENT:
            is_code = kind == EQUALS
            value = vocabulary.categories[name].codes[first["value"]] if is_code else first["value"]
            fields["value"][index] = value
    return fields


def _held_counts(learner: Learner, document: Document) -> FlatCounts:
    counts = [] if learner.is_regressor else [node["counts"] for node in document["nodes"]]
    listed = [
        (index, place, count)
        for index, each in enumerate(counts)
        for place, count in (
            zip(each["class"], each["count"], strict=True)
            if isinstance(each, dict)
            else enumerate(each)
        )
        if count
    ]
    nodes, places, weights = np.array(listed, np.float64).reshape(-1, 3).T
    numbers = np.array(
        [learner.vocabulary.class_numbers[label] for label in document["classes"]], np.intp
    )
    units, zeros = np.rint(weights * learner.engine.store.unit), np.zeros(len(listed))
    return FlatCounts(nodes.astype(np.intp), numbers[places.astype(np.intp)], units, zeros, zeros)


def _recent_counts(smoothing: Document, recent: Any) -> FlatCounts:
    if "listed" not in smoothing:
        return from_tables(np.zeros_like(recent[:, 2::2]), recent[:, 2:])
    listed = smoothing["listed"]
    nodes, labels = (np.array(listed[name], np.intp) for name in ("node", "label"))
    return FlatCounts(
        nodes, labels, np.zeros(len(nodes)), np.array(listed["fast"]), np.array(listed["slow"])
    )


def _merged(parts: list[FlatCounts]) -> FlatCounts:
    nodes, labels, *amounts = map(np.concatenate, zip(*parts, strict=True))
    keys, places = np.unique(nodes << 32 | labels, return_inverse=True)
    sums = (np.bincount(places, each, len(keys)) for each in amounts)
    return FlatCounts(keys >> 32, keys & 2**32 - 1, *sums)


def _load_tree(learner: Learner, tree: Tree, document: Document) -> None:
    described, store = document["nodes"], learner.engine.store
    nodes, counts = np.zeros(len(described), tree.nodes.dtype), [_held_counts(learner, document)]
    for name, column in _load_tests(learner.vocabulary, described).items():
        nodes[name] = column
    if learner.vocabulary.names:
        columns = store.features.view()["column"][nodes["feature"]]
        nodes["choice"] = np.where(columns == NONE, store.records.table.width, columns)
    if learner.is_regressor:
        nodes["weight"] = np.rint(np.array([node["count"] for node in described]) * store.unit)
        nodes["mean"] = [node["mean"] for node in described]
    else:
        nodes["weight"] = np.bincount(counts[0].node, counts[0].weight, len(nodes))
    if smoothing := document.get("smoothing"):
        recent = np.array(smoothing["recent"], np.float64).reshape(len(nodes), -1)
        nodes["fast_mass"], nodes["slow_mass"] = recent[:, 0], recent[:, 1]
        counts.append(_recent_counts(smoothing, recent))
        tree.mix.view()[:] = smoothing["mix"]
        store.strengths.view()[:] = smoothing["strengths"]
    tree.nodes.assign(nodes)
    tree.n_nodes = len(nodes)
    write_counts(tree, _merged(counts))
    if 0 < len(nodes) * store.n_classes <= _MOST_ANSWERS:
        tree.answers.assign(np.full((len(nodes), store.n_classes), np.nan))


def freeze(document: Document) -> Learner:
    """Return a learner that predicts as a checked document's model did, and never learns."""
    trees = trees_of(document)
    criterion = layout.SQUARED_ERROR if document.get("task") == "regression" else layout.INFO_GAIN
    smoothing, unhelped = "smoothing" in trees[0], "helpers" not in document
    rules = Rules(
        criterion, smoothing=smoothing, unhelped=unhelped, frozen=True, n_trees=len(trees)
    )
    learner = Learner(rules, (), None, 0)
    learner.engine.store.unit, learner.engine.model.next_census = document.get("unit", 1), UNLIMITED
    _add_vocabulary(learner, document)
    for tree, described in zip(learner.engine.trees, trees, strict=True):
        _load_tree(learner, tree, described)
    if not unhelped:
        helpers.load(learner.engine, document["helpers"])
    return learner
