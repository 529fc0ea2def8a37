"""Virtual pruning: choosing the part of a large tree that is worth reading."""

import functools
import heapq
import math

from streamtree.views.importances import gains
from streamtree.views.tree import Node, children_of, weight_of

# C4.5's default confidence factor, and the normal deviate that has this much above it.
_CONFIDENCE = 0.25
_DEVIATE = 0.6744897501960817


@functools.lru_cache(maxsize=2**16)
def pessimistic_errors(records: int, errors: int) -> float:
    """Return C4.5's estimate for a leaf: the upper confidence limit of its number of errors."""
    if not records:
        return 0.0
    if not errors:
        return records * (1 - _CONFIDENCE ** (1 / records))
    rate = (errors + 0.5) / records
    square = _DEVIATE**2 / records
    spread = math.sqrt(square * (rate * (1 - rate) + square / 4))
    return records * (rate + square / 2 + spread) / (1 + square)


def subtree_worths(nodes: list[Node]) -> list[float]:
    """Return what each node's subtree saves over a leaf in its place; 0 where it is pruned.

    That is estimated errors for classes, and squared error for regression. The whole subtree
    counts, so a test that pays only further down (XOR) is kept. Children come after their
    parents, so one backward pass sees them first.
    """
    if "counts" in nodes[0]:
        as_leaf = [
            pessimistic_errors(total := sum(node["counts"]), total - max(node["counts"], default=0))
            for node in nodes
        ]
    else:
        saved = gains(nodes)
    worths = [0.0] * len(nodes)
    for index in reversed(range(len(nodes))):
        if children := children_of(nodes[index]):
            if "counts" in nodes[0]:
                worth = as_leaf[index] - sum([as_leaf[child] - worths[child] for child in children])
            else:
                worth = saved[index] + sum([worths[child] for child in children])
            worths[index] = max(0.0, worth)
    return worths


def choose_children(nodes: list[Node], max_nodes: int) -> dict[int, set[int]]:
    """Return the children to show under each opened node, opening the worthiest nodes first.

    A test with very many values shows its largest branches, and needs one node for the rest.
    """
    worths = subtree_worths(nodes)
    widest = max(3, max_nodes // 3)
    chosen: dict[int, set[int]] = {}
    room = max_nodes - 1
    waiting = [(-worths[0], 0)]
    while waiting and room >= 2:
        negative_worth, index = heapq.heappop(waiting)
        if not negative_worth:
            break
        children = children_of(nodes[index])
        width = min(len(children), widest, room)
        if width < len(children):
            # The branch for missing values stays apart: it is no "other value".
            missing = nodes[index].get("missing")
            children.sort(key=lambda child: (child != missing, -weight_of(nodes[child])))
            del children[width - 1 :]
        room -= width
        chosen[index] = set(children)
        for child in children:
            heapq.heappush(waiting, (-worths[child], child))
    return chosen
