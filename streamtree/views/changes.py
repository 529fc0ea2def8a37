"""What was restructured between two snapshots of a tree."""

from typing import Any, NamedTuple

from streamtree.views import phrases
from streamtree.views.tree import Edge, Node, edges_of


class Change(NamedTuple):
    kind: str  # "grown", "moved", "restructured" or "collapsed"
    detail: str


def changes_between(before: list[Node], after: list[Node]) -> dict[int, Change]:
    """Return the changed nodes of `after`, by index.

    The trees are walked together from the root. Below a replaced test the nodes hold other
    records and have no counterparts, so only the top of that subtree is listed.
    """
    changes = {}
    pairs = [(0, 0)]
    while pairs:
        earlier, index = pairs.pop()
        old, new = edges_of(before[earlier]), edges_of(after[index])
        if not old and not new:
            continue
        if not old:
            changes[index] = Change("grown", "was a leaf")
        elif not new or _test(old) != _test(new):
            kind = "restructured" if new else "collapsed"
            changes[index] = Change(kind, f"tested {phrases.condition(old[0])}")
        else:
            children = {_branch(edge): edge.child for edge in old}
            pairs += [(children[_branch(e)], e.child) for e in new if _branch(e) in children]
            if old[0].op == "<=" and old[0].value != new[0].value:
                changes[index] = Change("moved", f"threshold was {phrases.number(old[0].value)}")
            elif [edge[:-1] for edge in old] != [edge[:-1] for edge in new]:
                changes[index] = Change("moved", "a value, or missing values, took another branch")
    return changes


def _test(edges: list[Edge]) -> tuple[Any, ...]:
    """Return what two tests must share for their branches to correspond."""
    against_the_rest = edges[-1].op == "!="
    return edges[0].feature, edges[0].op, (edges[0].value,) if against_the_rest else ()


def _branch(edge: Edge) -> tuple[str, Any]:
    return edge.op, edge.value if edge.op == "==" else None
