"""A tree as a table with one row for each node."""

from typing import Any

from streamtree.views import conditions
from streamtree.views.outline import Row, outlines
from streamtree.views.tree import (
    Document,
    answer_of,
    classifies,
    counts_of,
    feature_of,
    is_forest,
    weight_of,
)


def node_table(document: Document) -> list[dict[str, Any]]:
    """Return every node, breadth first, with river's columns and a few more.

    `feature`, `threshold` and `value` give the node's own test, and `condition` the edge that
    leads to it. A forest's rows start with `tree`.
    """
    table = []
    for place, outline in enumerate(outlines(document)):
        tree = {"tree": place} if is_forest(document) else {}
        for row in sorted(outline.rows, key=lambda row: row.number):
            parent = outline.rows[row.parent].number if row.depth else None
            table.append({**tree, **_columns(row, parent, outline.classes)})
    return table


def _columns(row: Row, parent: int | None, classes: list[Any]) -> dict[str, Any]:
    node = row.node
    tests = {branch["op"]: branch.get("value") for branch in node.get("branches", ())}
    if classifies(node):
        stats = {classes[place]: count for place, count in counts_of(node).items()}
    else:
        stats = {"count": node["count"], "mean": node["mean"]}
    return {
        "node": row.number,
        "parent": parent,
        "is_leaf": row.is_leaf,
        "depth": row.depth,
        "stats": stats,
        "feature": feature_of(node) if "branches" in node else None,
        "threshold": tests.get("<="),
        "value": tests.get("!="),
        "condition": conditions.condition(row.edge) if row.edge else None,
        "support": weight_of(node),
        "prediction": answer_of(node, classes)[0],
    }
