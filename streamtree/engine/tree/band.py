"""A closer bound on the thresholds near a node's own, for exact mode.

These rivals trail by a bit or so, and a floor, which never rises, would fail at almost every
record. But a record outside the band joins nearly the same branch under each of them, so it costs
them nearly what it costs the node's test. Only the difference is charged.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import clear, least, most
from streamtree.engine.tree.class_counts import class_weight
from streamtree.engine.tree.costs import tie_margin
from streamtree.engine.tree.criteria import xlogx
from streamtree.engine.tree.layout import Tree
from streamtree.engine.tree.parts import Band
from streamtree.engine.tree.records import tested_value
from streamtree.engine.tree.workspace import Test, Workspace

# A band reaches over one in this many of a node's values on each side, and at least two. A wider
# one takes more records, and a narrower one leaves closer rivals to the floor.
ONE_IN = 96


@inlined
def _lowest(costs: Span[f64], start: int, stop: int) -> float:
    lowest = math.inf
    for at in range(start, stop):
        lowest = least(costs[at], lowest)
    return lowest


@kernel
def measure_band(work: Workspace, test: Test, costs: Span[f64], best: int) -> bool:
    """Give the test at entry `best` a band, if one helps, and leave that out of `runner_up`."""
    entries, band = work.entries, test.band
    reach = entries.count // ONE_IN
    first, last = most(best - reach, 0), least(best + reach, entries.count - 1)
    near = least(_lowest(costs, first, best), _lowest(costs, best + 1, last))
    if reach < 2 or near - costs[best] <= 8 * work.tie:
        return False
    left, right = 0, 0
    for at in range(first, last):
        left += entries.weights[entries.order[at + 1]] * (at < best)
        right += entries.weights[entries.order[at]] * (at > best)
    band.weight, band.lead = most(most(left, right), 1), near - costs[best]
    band.low, band.high = entries.values[first], entries.values[last]
    far = least(_lowest(costs, 0, first), _lowest(costs, last, costs.length))
    test.runner_up = least(far, work.sample.cost)
    return True


@inlined
def copy_band(band: Band, source: Band) -> None:
    band.weight, band.lead, band.low, band.high = (
        source.weight,
        source.lead,
        source.low,
        source.high,
    )


@inlined
def doubt_own_choice(tree: Tree, index: int) -> None:
    """Give up all bounds on the other tests of a node's choice, so that it is scored again."""
    node = tree.nodes[index]
    tree.floors[index, node.choice], node.search.limit = 0.0, least(node.search.limit, 0.0)
    clear(node.search.band)


@inlined
def _rise(tree: Tree, count: int, weight: int) -> float:
    return xlogx(tree.store.xlogx, count + weight) - xlogx(tree.store.xlogx, count)


@kernel
def charge_band(tree: Tree, index: int, child: int, row: int) -> None:
    """Lower the lead by the most that a row, about to enter `child`, can favour a rival."""
    node, band, weight = tree.nodes[index], tree.nodes[index].search.band, tree.links[row].weight
    total = tree.nodes[child].weight
    alike = class_weight(tree, tree.nodes[child], tree.store.labels[row])
    charge = _rise(tree, total, weight) - _rise(tree, alike, weight)
    if band.low < tested_value(tree.store.records, row, node) < band.high:
        band.weight += weight
    else:
        # Under a rival, the row's branch is smaller or has more of its class, by the band at most.
        smaller = _rise(tree, total, weight) - _rise(tree, most(total - band.weight, 0), weight)
        larger = _rise(tree, alike + band.weight, weight) - _rise(tree, alike, weight)
        charge = least(charge, most(smaller, larger))
    band.lead -= charge
    if band.lead <= 4 * tie_margin(tree.store, node):
        doubt_own_choice(tree, index)
