"""The conditions and counts behind a prediction."""

import math
from typing import Any

from streamtree.engine.tree.layout import EQUALS, LEAF, MULTIWAY, PRESENT, THRESHOLD
from streamtree.model.learner import Learner


def _summary(learner: Learner, node: Any, counts: Any) -> dict[str, Any]:
    if learner.is_regressor:
        return {"count": int(node["weight"]), "mean": float(node["mean"])}
    by_class = dict(zip(learner.vocabulary.classes, counts.tolist(), strict=False))
    ordered = learner.vocabulary.sorted_classes
    return {"counts": {label: by_class[label] for label in ordered if by_class[label]}}


def _condition(learner: Learner, node: Any, child: Any) -> dict[str, Any]:
    name, kind = learner.vocabulary.names[node["feature"]], node["kind"]
    if math.isnan(learner.engine.model.record.view()[node["feature"]]):
        return {"feature": name, "op": "missing"}
    if kind == PRESENT:
        return {"feature": name, "op": "present"}
    if kind == THRESHOLD:
        op = ">" if child["branch"] else "<="
        return {"feature": name, "op": op, "value": float(node["value"])}
    code = int(child["branch"] if kind == MULTIWAY else node["value"])
    op = "!=" if kind == EQUALS and child["branch"] else "=="
    return {"feature": name, "op": op, "value": learner.vocabulary.categories[name].values[code]}


def last_path(learner: Learner) -> list[dict[str, Any]]:
    """Return the steps of the last `predict`, in a forest's first tree.

    Each step has a node's counts and the condition that the record met there. The last has only
    counts: those of the leaf, or of the node whose branches were blended.
    """
    tree = learner.engine.trees[0]
    nodes, counts, work = tree.nodes.view(), tree.counts.table(), tree.work
    trail = work.trail.view()[: work.trail_length].tolist() or [0]
    shares, steps = work.shares.view(), []
    for at, index in enumerate(trail):
        step = _summary(learner, nodes[index], counts[index])
        if nodes[index]["kind"] == LEAF or at + 1 == len(trail) or shares[at + 1] < 1:
            steps.append(step)
            break
        steps.append(_condition(learner, nodes[index], nodes[trail[at + 1]]) | step)
    return steps
