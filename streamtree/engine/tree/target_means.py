"""Regression's statistics: a node has the mean of its targets, and their squared error as cost."""

from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.primitives import most
from streamtree.engine.tree.layout import Node

# A squared error that has fallen below this share of its peak has lost too many digits.
_CANCELLED = 1e-3


@inlined
def centred(node: Node, target: float) -> float:
    return target - node.mean - node.mean_error


@inlined
def add_target(node: Node, target: float, weight: int) -> None:
    """Add a signed weight by Welford's rule. `node.weight` already includes it."""
    if node.weight == weight or node.weight == 0:
        node.mean = target if node.weight else 0.0
        node.mean_error = node.cost = node.peak_cost = 0.0
        return
    distance = centred(node, target)
    step = distance * weight / node.weight
    node.cost += weight * distance * (distance - step)
    node.peak_cost = most(node.peak_cost, node.cost)
    low_part = node.mean_error + step
    mean = node.mean + low_part
    node.mean, node.mean_error = mean, low_part - (mean - node.mean)


@inlined
def has_lost_digits(node: Node) -> bool:
    return node.cost < _CANCELLED * node.peak_cost
