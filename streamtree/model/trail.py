"""The conditions and counts behind a prediction."""

import math
from typing import Any

from streamtree.engine.count_blocks import read_counts
from streamtree.engine.handle import Engine
from streamtree.engine.tree.layout import (
    EQUALS,
    LEAF,
    MULTIWAY,
    NONE,
    PRESENT,
    SQUARED_ERROR,
    THRESHOLD,
)
from streamtree.model.values import sort_key
from streamtree.model.vocabulary import Vocabulary


def _summaries(engine: Engine, vocabulary: Vocabulary, trail: list[int]) -> list[dict[str, Any]]:
    tree = engine.trees[0]
    if engine.rules.criterion == SQUARED_ERROR:
        nodes = tree.nodes.view()[trail]
        pairs = zip(engine.as_weights(nodes["weight"]), nodes["mean"].tolist(), strict=True)
        return [{"count": count, "mean": mean} for count, mean in pairs]
    flat = read_counts(tree, trail)
    labels = [vocabulary.classes[number] for number in flat.label.tolist()]
    entries = zip(flat.node.tolist(), labels, engine.as_weights(flat.weight), strict=True)
    steps: list[dict[str, Any]] = [{"counts": {}} for _ in trail]
    for at, label, weight in sorted(entries, key=lambda entry: sort_key(entry[1])):
        if weight:
            steps[at]["counts"][label] = weight
    return steps


def _is_missing(engine: Engine, feature: int) -> bool:
    record, column = engine.model.record, engine.feature(feature).column
    if column != NONE:
        return math.isnan(record.table.view()[column])
    return feature not in record.sparse.keys.view()[: record.sparse.starts.view()[1]]


def _condition(engine: Engine, vocabulary: Vocabulary, node: Any, child: Any) -> dict[str, Any]:
    name, kind = vocabulary.names[node["feature"]], node["kind"]
    if _is_missing(engine, int(node["feature"])):
        return {"feature": name, "op": "missing"}
    if kind == PRESENT:
        return {"feature": name, "op": "present"}
    if kind == THRESHOLD:
        op = ">" if child["branch"] else "<="
        return {"feature": name, "op": op, "value": float(node["value"])}
    code = int(child["branch"] if kind == MULTIWAY else node["value"])
    op = "!=" if kind == EQUALS and child["branch"] else "=="
    return {"feature": name, "op": op, "value": vocabulary.categories[name].values[code]}


def last_path(engine: Engine, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """Return the steps of the last answer, in a forest's first tree.

    Each step has a node's counts and the condition that the record met there. The last has only
    counts: those of the leaf, or of the node whose branches were blended.
    """
    tree = engine.trees[0]
    nodes, walked = tree.nodes.view(), tree.work.trail
    trail = walked.nodes.view()[: walked.length].tolist() or [0]
    shares, steps = walked.shares.view(), []
    for at, index in enumerate(trail):
        if nodes[index]["kind"] == LEAF or at + 1 == len(trail) or shares[at + 1] < 1:
            break
        steps.append(_condition(engine, vocabulary, nodes[index], nodes[trail[at + 1]]))
    summaries = _summaries(engine, vocabulary, trail[: len(steps) + 1])
    return [step | summary for step, summary in zip([*steps, {}], summaries, strict=True)]
