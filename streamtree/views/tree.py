"""Reading the nodes of a snapshot document, of either version. No other view reads their counts."""

from collections import defaultdict
from typing import Any, NamedTuple

from streamtree.views.meanings import Meaning, Meanings

Document = dict[str, Any]
Node = dict[str, Any]
Feature = str | int | tuple[Any, ...]


class Edge(NamedTuple):
    """The condition that leads from a node to one child."""

    feature: Feature
    # A snapshot's own operators, "missing", or "other": any value that is not in `value`.
    op: str
    value: Any
    or_missing: bool  # records that lack the feature come this way too
    child: int
    meaning: Meaning | None


def is_forest(document: Document) -> bool:
    return document["format"].startswith("streamtree.forest/")


def model_kind(document: Document) -> str:
    return "forest" if is_forest(document) else "tree"


def feature_named(name: Any) -> Feature:
    """Return a feature's name as the model has it. JSON holds a tuple as a list."""
    return tuple(map(feature_named, name)) if isinstance(name, list) else name


def feature_of(node: Node) -> Feature:
    return feature_named(node["feature"])


def edges_of(node: Node, meanings: Meanings) -> list[Edge]:
    if "branches" not in node:
        return []
    feature, missing = feature_of(node), node.get("missing")
    meaning = meanings.get(feature)
    edges = [
        Edge(feature, each["op"], each.get("value"), each["node"] == missing, each["node"], meaning)
        for each in node["branches"]
    ]
    if missing is not None and missing not in [edge.child for edge in edges]:
        edges.append(Edge(feature, "missing", None, False, missing, meaning))
    return edges


def children_of(node: Node) -> list[int]:
    """Return the children in the order of `edges_of`, at a fraction of its cost."""
    if "branches" not in node:
        return []
    children = [branch["node"] for branch in node["branches"]]
    missing = node.get("missing")
    if missing is not None and missing not in children:
        children.append(missing)
    return children


def classifies(node: Node) -> bool:
    return "counts" in node


def counts_of(node: Node) -> dict[int, float]:
    """Return the weight of each class that a node has, by the class's place in `classes`."""
    counts = node.get("counts", ())
    if isinstance(counts, dict):
        return {at: n for at, n in zip(counts["class"], counts["count"], strict=True) if n}
    return {at: n for at, n in enumerate(counts) if n}


def weights_in(node: Node) -> list[float]:
    """Return the weights of a node's classes, for sums that need not know which is which."""
    counts = node["counts"]
    return counts["count"] if isinstance(counts, dict) else counts


def weight_of(node: Node) -> float:
    """Return the number of records at a node, each counted by its weight."""
    return sum(weights_in(node)) if classifies(node) else node["count"]


def commonest(counts: dict[int, float]) -> int:
    """Return the place of the heaviest class. A tie goes to the first in `classes`."""
    return max(sorted(counts), key=counts.__getitem__)


def answer_of(node: Node, classes: list[Any]) -> tuple[Any, float | None]:
    """Return the commonest class and its share, or the mean and None. An empty node has neither."""
    weight = weight_of(node)
    if not weight:
        return None, None
    if not classifies(node):
        return node["mean"], None
    counts = counts_of(node)
    place = commonest(counts)
    return classes[place], counts[place] / weight


def pooled(nodes: list[Node]) -> Node:
    """Return a leaf that holds the records of all `nodes`."""
    if classifies(nodes[0]):
        totals: dict[int, float] = defaultdict(int)
        for node in nodes:
            for place, count in counts_of(node).items():
                totals[place] += count
        return {"counts": {"class": list(totals), "count": list(totals.values())}}
    count = sum(node["count"] for node in nodes)
    return {"count": count, "mean": sum(node["count"] / count * node["mean"] for node in nodes)}
