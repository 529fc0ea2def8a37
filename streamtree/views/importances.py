"""How much each feature's tests gain."""

import functools
import math
from collections import defaultdict

from streamtree.base.snapshot_format import trees_of
from streamtree.views.tree import (
    Document,
    Feature,
    Node,
    children_of,
    classifies,
    feature_named,
    feature_of,
    weights_in,
)


@functools.lru_cache(maxsize=2**16)
def _x_log_x(count: float) -> float:
    return count * math.log2(count) if count else 0.0


def gains(nodes: list[Node]) -> list[float]:
    """Return what each node's test saves: bits of entropy, or squared error. A leaf saves 0."""
    saved = [0.0] * len(nodes)
    inner = [(index, children_of(node)) for index, node in enumerate(nodes) if "branches" in node]
    if classifies(nodes[0]):
        bits = [_x_log_x(sum(each)) - sum(map(_x_log_x, each)) for each in map(weights_in, nodes)]
        for index, children in inner:
            saved[index] = max(0.0, bits[index] - sum([bits[child] for child in children]))
    elif inner:
        # In units of the largest mean, so that no square overflows. Only ratios are used.
        unit = max(abs(node["mean"]) for node in nodes) or 1.0
        for index, children in inner:
            mean = nodes[index]["mean"] / unit
            for child in children:
                saved[index] += nodes[child]["count"] * (nodes[child]["mean"] / unit - mean) ** 2
    return saved


def feature_importances(document: Document) -> dict[Feature, float]:
    """Return each feature's share of the total gain, largest first.

    The gain is information gain, or squared error saved, whichever criterion grew the tree.
    The trees of a forest count equally. The shares sum to 1 unless no test gains anything.
    """
    totals: dict[Feature, float] = defaultdict(float)
    totals.update((feature_named(each["name"]), 0.0) for each in document.get("features", ()))
    for tree in trees_of(document):
        saved = gains(tree["nodes"])
        whole = sum(saved) or 1.0
        for node, gain in zip(tree["nodes"], saved, strict=True):
            if "branches" in node:
                totals[feature_of(node)] += gain / whole
    whole = sum(totals.values()) or 1.0
    ranked = sorted(totals, key=lambda feature: (-totals[feature], str(feature)))
    return {feature: totals[feature] / whole for feature in ranked}
