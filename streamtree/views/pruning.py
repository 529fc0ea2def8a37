"""Virtual pruning: choosing the part of a large tree that is worth reading."""

import heapq

from streamtree.views.importances import gains
from streamtree.views.tree import Node, children_of, weight_of

# Tests that are worth opening together: their gain for each node, negated; their gain; their nodes.
_Group = tuple[float, float, int]


def worths(nodes: list[Node]) -> list[float]:
    """Return the most that opening each node can gain for each node that it adds to a view.

    The gain is information about the classes, not errors saved, so a test that makes a rare class
    ten times likelier counts though it changes no answer. The best tests below a node count with
    it, so one that pays only further down (XOR) is kept. Opening nodes in this order gives the
    subtrees of CART's cost-complexity pruning.
    """
    best = gains(nodes)
    below: dict[int, list[_Group]] = {}  # a heap for each subtree whose parent is still to come
    for index in reversed(range(len(nodes))):
        if not (children := children_of(nodes[index])):
            continue
        groups = _merged([below.pop(child) for child in children if child in below])
        gain, size = best[index], len(children)
        while groups and -groups[0][0] > gain / size:
            _, more_gain, more_nodes = heapq.heappop(groups)
            gain, size = gain + more_gain, size + more_nodes
        best[index] = gain / size
        heapq.heappush(groups, (-gain / size, gain, size))
        below[index] = groups
    return best


def _merged(heaps: list[list[_Group]]) -> list[_Group]:
    """Pour the smaller heaps into the largest, so that no group moves often."""
    largest = max(heaps, key=len, default=[])
    for heap in heaps:
        if heap is not largest:
            for group in heap:
                heapq.heappush(largest, group)
    return largest


def choose_children(nodes: list[Node], max_nodes: int) -> dict[int, set[int]]:
    """Return the children to show under each opened node, opening the worthiest nodes first.

    A test with very many values shows its largest branches, and needs one node for the rest.
    """
    worth = worths(nodes)
    widest = max(3, max_nodes // 3)
    chosen: dict[int, set[int]] = {}
    room = max_nodes - 1
    waiting = [(-worth[0], 0)]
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
            heapq.heappush(waiting, (-worth[child], child))
    return chosen
