"""Reading the nodes of a snapshot document."""

from typing import Any, NamedTuple

from streamtree.base.snapshot_format import FOREST_FORMAT, trees_of

Document = dict[str, Any]
Node = dict[str, Any]
Feature = str | int


class Edge(NamedTuple):
    """The condition that leads from a node to one child."""

    feature: Feature
    # A snapshot's own operators, "missing", or "other": any value that is not in `value`.
    op: str
    value: Any
    or_missing: bool  # records that lack the feature come this way too
    child: int


def is_forest(document: Document) -> bool:
    return document["format"] == FOREST_FORMAT


def is_regression(document: Document) -> bool:
    return any(tree.get("task") == "regression" for tree in trees_of(document))


def edges_of(node: Node) -> list[Edge]:
    if "branches" not in node:
        return []
    feature, missing = node["feature"], node.get("missing")
    edges = [
        Edge(feature, branch["op"], branch.get("value"), branch["node"] == missing, branch["node"])
        for branch in node["branches"]
    ]
    if missing is not None and missing not in [edge.child for edge in edges]:
        edges.append(Edge(feature, "missing", None, False, missing))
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


def weight_of(node: Node) -> int:
    """Return the number of records at a node, each counted by its weight."""
    return sum(node["counts"]) if "counts" in node else node["count"]


def answer_of(node: Node, classes: list[Any]) -> tuple[Any, float | None]:
    """Return the commonest class and its share, or the mean and None. An empty node has neither."""
    weight = weight_of(node)
    if not weight:
        return None, None
    if "counts" not in node:
        return node["mean"], None
    most = max(node["counts"])
    return classes[node["counts"].index(most)], most / weight


def pooled(nodes: list[Node]) -> Node:
    """Return a leaf that holds the records of all `nodes`."""
    if "counts" in nodes[0]:
        columns = zip(*(node["counts"] for node in nodes), strict=True)
        return {"counts": [sum(column) for column in columns]}
    count = sum(node["count"] for node in nodes)
    return {"count": count, "mean": sum(node["count"] / count * node["mean"] for node in nodes)}
