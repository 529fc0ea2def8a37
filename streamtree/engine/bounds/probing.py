"""Looking for features that help only together, as in XOR or on a checkerboard.

No test gains more than noise at such a node, so any test is within the bound. The rows at one end
of a feature are scored alone. A test that stands out among them is a good one for the node.
"""

import math

from streamtree.engine.bounds.floors import choose_all
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most, part, resized
from streamtree.engine.scoring.features import order_by, score_sample
from streamtree.engine.scoring.sampling import load_sample
from streamtree.engine.tree.costs import one_bit, required_gain, slack
from streamtree.engine.tree.layout import LEAF, NONE, Node, Tree
from streamtree.engine.tree.nodes import fetch_rows
from streamtree.engine.tree.records import column_value, feature_in, sparse_choice
from streamtree.engine.tree.sorting import sort_rows

# The least cost, in bits, of a node worth probing.
PROBE_COST = 64.0
# A node is probed again when its records have doubled, and have paid for this many values each.
VALUES_PER_RECORD = 32
# Rows that an end is taken from, and the fewest and most rows in an end.
POOL, SMALLEST_END, LARGEST_END = 2048, 32, 256
# Features whose ends are tried in one probe. Later probes start elsewhere.
ENDS = 32
# Bits that a test must gain, beyond those needed to name two features. Noise rarely gains 10.
CLEAR_GAIN = 12.0


@inlined
def _end_size(node: Node) -> int:
    return most(least(node.size, POOL) // 8, SMALLEST_END)


@inlined
def schedule_probe(node: Node) -> None:
    values = least(node.search.n_choices, ENDS) * node.search.n_choices * _end_size(node)
    node.search.probe_in = most(node.size, values // VALUES_PER_RECORD)


@inlined
def probe_is_due(tree: Tree, index: int, gain: float) -> bool:
    store, node = tree.store, tree.nodes[index]
    if node.search.probe_in > 0 or store.tolerance == 0 or store.bagging or node.search.penalty:
        return False
    if node.search.balanced or not sparse_choice(store):
        return False
    bit = one_bit(store, node)
    is_free = most(gain, required_gain(store, node)) <= slack(store, node)
    return is_free and gain < CLEAR_GAIN * bit and node.cost >= PROBE_COST * bit


@kernel
def _take_end(tree: Tree, column: int, wanted: int) -> int:
    """List the sample's rows with the lowest values, or with its first row's nominal value."""
    work, records = tree.work, tree.store.records
    if not feature_in(tree.store, column).nominal:
        count = least(order_by(tree, column), wanted)
        for at in range(count):
            work.end_rows[at] = work.sample.rows[work.sort.order[at]]
        return count
    count, first = 0, column_value(records, work.sample.rows[0], column)
    for at in range(work.sample.size):
        if count < wanted and column_value(records, work.sample.rows[at], column) == first:
            work.end_rows[count] = work.sample.rows[at]
            count += 1
    return count


@kernel
def probe(tree: Tree, index: int) -> int:
    """Return a column worth splitting a node on, with its test in `work.tests`, or NONE."""
    work, node = tree.work, tree.nodes[index]
    if work.end_rows.length < LARGEST_END:
        work.end_rows = resized(work.end_rows, LARGEST_END)
    rows = fetch_rows(tree, index)
    sort_rows(work, rows)
    n_chosen = least(choose_all(tree, index), sparse_choice(tree.store))
    clear_gain = (CLEAR_GAIN + 2 * math.log2(n_chosen)) * one_bit(tree.store, node)
    step = (node.size + POOL - 1) // POOL
    schedule_probe(node)
    for attempt in range(least(n_chosen, ENDS)):
        load_sample(tree, index, rows, step)
        count = _take_end(tree, work.chosen[(node.size + attempt) % n_chosen], _end_size(node))
        if count < SMALLEST_END:
            continue
        load_sample(tree, index, part(work.end_rows, 0, count), 1)
        work.pick_below, work.own_choice = work.sample.cost - clear_gain, NONE
        score_sample(tree, part(work.chosen, 0, n_chosen))
        for at in range(n_chosen):
            test = work.tests[work.chosen[at]]
            if test.kind != LEAF and test.cost <= work.pick_below + work.tie:
                return work.chosen[at]
    return NONE
