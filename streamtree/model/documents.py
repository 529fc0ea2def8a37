"""Snapshot documents: writing a model's trees as JSON data, and loading them to predict."""

from typing import Any

import numpy as np

from streamtree.base.snapshot_format import FOREST_FORMAT, TREE_FORMAT, trees_of
from streamtree.engine.handle import Rules
from streamtree.engine.operations import SETTLE
from streamtree.engine.tree import layout
from streamtree.engine.tree.layout import (
    EQUALS,
    LEAF,
    MISSING,
    MULTIWAY,
    NONE,
    PRESENT,
    THRESHOLD,
    Tree,
)
from streamtree.model.learner import Learner
from streamtree.model.vocabulary import Name, Vocabulary, sort_key

Document = dict[str, Any]
_TEST_FIELDS = ("kind", "feature", "value", "left", "right", "n_missing", "missing_side")
_LIST_FIELDS = ("child", "sibling", "branch")


def _multiway_children(lists: dict[str, list[int]], index: int) -> dict[int, int]:
    children, child = {}, lists["child"][index]
    while child != NONE:
        children[lists["branch"][child]] = child
        child = lists["sibling"][child]
    return children


def _describe_tests(vocabulary: Vocabulary, tree: Tree) -> tuple[list[int], list[Document]]:
    """Return the nodes in canonical order, and each one's test."""
    nodes = tree.nodes.view()[: tree.n_nodes]
    fields = list(zip(*(nodes[name].tolist() for name in _TEST_FIELDS), strict=True))
    lists = {name: nodes[name].tolist() for name in _LIST_FIELDS}
    order = [0]
    tests: list[Document] = []
    for index in order:
        kind, feature, value, left, right, n_missing, missing_side = fields[index]
        if kind == LEAF:
            tests.append({})
            continue
        name, first = vocabulary.names[feature], len(order)
        values: Any = vocabulary.categories[name].values if kind in (EQUALS, MULTIWAY) else None
        if kind == MULTIWAY:
            children = _multiway_children(lists, index)
            codes = sorted(children.keys() - {MISSING}, key=lambda code: sort_key(values[code]))
            branches = [
                {"op": "==", "value": values[code], "node": first + at}
                for at, code in enumerate(codes)
            ]
            missing = first + len(codes) if MISSING in children else None
            order += [children[code] for code in [*codes, MISSING] if code in children]
        else:
            branches = [{"op": "present", "node": first}]
            if kind != PRESENT:
                ops, value = (
                    (("<=", ">"), value) if values is None else (("==", "!="), values[int(value)])
                )
                branches = [{"op": ops[at], "value": value, "node": first + at} for at in (0, 1)]
            missing = first + missing_side if n_missing else None
            order += (left, right)
        tests.append({"feature": name, "missing": missing, "branches": branches})
    return order, tests


def _describe_tree(learner: Learner, tree: Tree, classes: list[Any]) -> Document:
    vocabulary, store = learner.vocabulary, learner.engine.store
    order, tests = _describe_tests(vocabulary, tree)
    nodes = tree.nodes.view()[order]
    document: Document = {"format": TREE_FORMAT, "classes": classes}
    if learner.is_regressor:
        sizes = zip(nodes["weight"].tolist(), nodes["mean"].tolist(), tests, strict=True)
        document["nodes"] = [{"count": count, "mean": mean, **test} for count, mean, test in sizes]
        document["task"] = "regression"
    else:
        columns = [vocabulary.class_numbers[label] for label in classes]
        counts = tree.counts.table()[order][:, columns].tolist()
        document["nodes"] = [
            {"counts": row, **test} for row, test in zip(counts, tests, strict=True)
        ]
    if store.smoothing:
        masses = np.column_stack([nodes["fast_mass"], nodes["slow_mass"]])
        recent = np.hstack([masses, tree.recent.table()[order, : 2 * store.n_classes]])
        document["smoothing"] = {
            "strengths": store.strengths.view().tolist(),
            "mix": tree.mix.view().tolist(),
            "recent": recent.ravel().tolist(),
        }
    return document


def describe(learner: Learner) -> Document:
    with learner.lock:
        engine, vocabulary = learner.engine, learner.vocabulary
        engine.call(SETTLE)
        engine.release_scratch()
        held = sum(tree.counts.table()[0] for tree in engine.trees)
        numbers = vocabulary.class_numbers
        classes = [label for label in vocabulary.sorted_classes if held[numbers[label]]]  # type: ignore[index]
        trees = [_describe_tree(learner, tree, classes) for tree in engine.trees]
        forest = {"format": FOREST_FORMAT, "classes": classes, "trees": trees}
        return (forest if engine.rules.bagging else trees[0]) | {
            "known_classes": list(vocabulary.classes),
            "features": vocabulary.describe_features(),
        }


def _add_vocabulary(vocabulary: Vocabulary, document: Document) -> None:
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
    vocabulary.add_features(list((dict.fromkeys(presence_tested, True) | nominal).items()))
    for name, tested in values.items():
        vocabulary.categories[name].add(list(tested))
    if classes := document.get("known_classes", document["classes"]):
        vocabulary.add_classes(classes)


def _load_tests(vocabulary: Vocabulary, nodes: list[Document]) -> dict[str, list[Any]]:
    fields: dict[str, list[Any]] = {name: [0] * len(nodes) for name in _TEST_FIELDS}
    fields |= {name: [NONE] * len(nodes) for name in _LIST_FIELDS}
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


def _load_tree(learner: Learner, tree: Tree, document: Document) -> None:
    described, width = document["nodes"], tree.counts.width
    nodes = np.zeros(len(described), tree.nodes.dtype)
    for name, column in _load_tests(learner.vocabulary, described).items():
        nodes[name] = column
    counts, recent = np.zeros((len(nodes), width)), np.zeros((len(nodes), 2 * width))
    if learner.is_regressor:
        nodes["weight"] = [node["count"] for node in described]
        nodes["mean"] = [node["mean"] for node in described]
    else:
        columns = [learner.vocabulary.class_numbers[label] for label in document["classes"]]
        counts[:, columns] = [node["counts"] for node in described]
        nodes["weight"] = counts.sum(axis=1)
    if smoothing := document.get("smoothing"):
        saved = np.array(smoothing["recent"], np.float64).reshape(len(nodes), -1)
        nodes["fast_mass"], nodes["slow_mass"] = saved[:, 0], saved[:, 1]
        recent[:, : saved.shape[1] - 2] = saved[:, 2:]
        tree.mix.view()[:] = smoothing["mix"]
        learner.engine.store.strengths.view()[:] = smoothing["strengths"]
    tree.nodes.assign(nodes)
    tree.counts.assign(counts)
    tree.recent.assign(recent)
    tree.answers.assign(np.full(counts.shape, np.nan))
    tree.n_nodes = len(nodes)


def freeze(document: Document) -> Learner:
    """Return a learner that predicts as a checked document's model did, and never learns."""
    trees = trees_of(document)
    criterion = layout.SQUARED_ERROR if document.get("task") == "regression" else layout.INFO_GAIN
    rules = Rules(criterion, smoothing="smoothing" in trees[0], frozen=True, n_trees=len(trees))
    learner = Learner(rules, (), None, 0)
    _add_vocabulary(learner.vocabulary, document)
    for tree, described in zip(learner.engine.trees, trees, strict=True):
        _load_tree(learner, tree, described)
    return learner
