"""Writing a model's trees as a snapshot's JSON data. See docs/snapshots.md."""

import itertools
from typing import Any

import numpy as np

from streamtree.base.snapshot_format import FOREST_FORMATS, TREE_FORMATS
from streamtree.engine.count_blocks import FlatCounts, read_counts
from streamtree.engine.operations import SETTLE
from streamtree.engine.tree.layout import EQUALS, LEAF, MISSING, MULTIWAY, NONE, PRESENT, Tree
from streamtree.model import helpers
from streamtree.model.learner import Learner
from streamtree.model.values import sort_key
from streamtree.model.vocabulary import Vocabulary

type Document = dict[str, Any]
TEST_FIELDS = ("kind", "feature", "value", "left", "right", "n_missing", "missing_side")
LIST_FIELDS = ("child", "sibling", "branch")
# With more classes than this, a node lists only those that it has.
_FEW_CLASSES = 32
# With more features than this, only the columns and the tested ones are listed.
_FEW_FEATURES = 1000


def _multiway_children(lists: dict[str, list[int]], index: int) -> dict[int, int]:
    children, child = {}, lists["child"][index]
    while child != NONE:
        children[lists["branch"][child]] = child
        child = lists["sibling"][child]
    return children


def _describe_tests(vocabulary: Vocabulary, tree: Tree) -> tuple[list[int], list[Document]]:
    """Return the nodes in canonical order, and each one's test."""
    nodes = tree.nodes.view()[: tree.n_nodes]
    fields = list(zip(*(nodes[name].tolist() for name in TEST_FIELDS), strict=True))
    lists = {name: nodes[name].tolist() for name in LIST_FIELDS}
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


def _class_counts(
    learner: Learner, flat: FlatCounts, n_nodes: int, classes: list[Any]
) -> list[Any]:
    vocabulary, is_held = learner.vocabulary, flat.weight > 0
    columns = np.zeros(len(vocabulary.classes), np.intp)
    columns[[vocabulary.class_numbers[label] for label in classes]] = np.arange(len(classes))
    nodes, places, weights = flat.node[is_held], columns[flat.label[is_held]], flat.weight[is_held]
    if len(vocabulary.classes) <= _FEW_CLASSES:
        table = np.zeros((n_nodes, len(classes)), np.int64)
        table[nodes, places] = weights
        return learner.engine.as_weights(table)
    order = np.lexsort((places, nodes))
    listed, counts = places[order].tolist(), learner.engine.as_weights(weights[order])
    extents = itertools.pairwise(np.searchsorted(nodes, np.arange(n_nodes + 1)).tolist())
    return [{"class": listed[start:stop], "count": counts[start:stop]} for start, stop in extents]


def _smoothing(learner: Learner, tree: Tree, nodes: Any, flat: FlatCounts) -> Document:
    store = learner.engine.store
    smoothing = {"strengths": store.strengths.view().tolist(), "mix": tree.mix.view().tolist()}
    is_dense = store.n_classes <= _FEW_CLASSES
    recent = np.zeros((len(nodes), 1 + store.n_classes * is_dense, 2))
    recent[:, 0, 0], recent[:, 0, 1] = nodes["fast_mass"], nodes["slow_mass"]
    if is_dense:
        recent[flat.node, 1 + flat.label] = np.column_stack([flat.fast, flat.slow])
    else:
        kept = flat.slow != 0
        names = ("node", "label", "fast", "slow")
        smoothing["listed"] = {name: getattr(flat, name)[kept].tolist() for name in names}
    return smoothing | {"recent": recent.ravel().tolist()}


def _describe_tree(learner: Learner, tree: Tree, classes: list[Any]) -> Document:
    order, tests = _describe_tests(learner.vocabulary, tree)
    nodes, flat = tree.nodes.view()[order], read_counts(tree, order)
    document: Document = {"format": None, "classes": classes}
    if learner.is_regressor:
        weights = learner.engine.as_weights(nodes["weight"])
        sizes = zip(weights, nodes["mean"].tolist(), tests, strict=True)
        document["nodes"] = [{"count": count, "mean": mean, **test} for count, mean, test in sizes]
        document["task"] = "regression"
    else:
        counts = zip(_class_counts(learner, flat, len(order), classes), tests, strict=True)
        document["nodes"] = [{"counts": row, **test} for row, test in counts]
    if learner.engine.store.smoothing:
        document["smoothing"] = _smoothing(learner, tree, nodes, flat)
    return document


def _describe_features(learner: Learner, trees: list[Document]) -> list[Document]:
    vocabulary, columns = learner.vocabulary, set(learner.engine.column_features().tolist())
    listed = set(vocabulary.numbers.values()) if len(vocabulary.numbers) <= _FEW_FEATURES else None
    if listed is None:
        tested = {node["feature"] for tree in trees for node in tree["nodes"] if "feature" in node}
        listed = columns | {vocabulary.numbers[name] for name in tested}
    features = []
    for number in sorted(listed):
        name = vocabulary.names[number]
        kind = "nominal" if name in vocabulary.categories else "numeric"
        features.append(
            {"name": name, "kind": kind} | ({} if number in columns else {"sparse": True})
        )
    return features


def _describe(learner: Learner) -> Document:
    engine, vocabulary = learner.engine, learner.vocabulary
    engine.call(SETTLE)
    engine.release_scratch()
    held = vocabulary.held_classes()
    classes = [
        label for label in vocabulary.sorted_classes if vocabulary.class_numbers[label] in held
    ]
    trees = [_describe_tree(learner, tree, classes) for tree in engine.trees]
    features, unit = _describe_features(learner, trees), engine.store.unit
    # The first format is kept wherever it can say all, so that older readers go on working.
    has_tuples = any(isinstance(feature["name"], tuple) for feature in features)
    helping = helpers.describe(engine, vocabulary)
    is_newer = bool(helping) or has_tuples or unit != 1 or len(vocabulary.classes) > _FEW_CLASSES
    for tree in trees:
        tree["format"] = TREE_FORMATS[is_newer]
    forest = {"format": FOREST_FORMATS[is_newer], "classes": classes, "trees": trees}
    document: Document = (forest if engine.rules.bagging else trees[0]) | (
        {} if unit == 1 else {"unit": unit}
    )
    if learner.is_regressor:
        document["task"] = "regression"
    if helping:
        document["helpers"] = helping
    known = list(vocabulary.classes)
    return document | {"known_classes": known, "features": features, "held": engine.now.held}


def describe(learner: Learner) -> Document:
    return learner.alone(_describe, learner)
