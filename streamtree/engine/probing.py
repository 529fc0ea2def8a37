"""Looking for features that help only together, as in XOR or on a checkerboard.

No test gains anything at such a leaf, so any test is within the bound. The rows at one end of a
feature are scored alone. A test that stands out among them is a good one to split the leaf on.
"""

from __future__ import annotations

import math

from streamtree.engine.compiling import kernel
from streamtree.engine.costs import one_bit
from streamtree.engine.floors import choose_all
from streamtree.engine.layout import LEAF, NONE, Tree
from streamtree.engine.lowering import least, most, part, resized
from streamtree.engine.scoring import load_sample, order_by, score_sample
from streamtree.engine.sorting import sort_rows

# A leaf is first probed at this cost in bits, and again each time its records have doubled.
PROBE_COST = 64.0
# Rows that an end is taken from, and the fewest and most rows in an end.
POOL, SMALLEST_END, LARGEST_END = 2048, 24, 256
# Features whose ends are tried in one probe. Later probes start elsewhere.
ENDS = 32
# Bits that a test must gain, beyond those needed to name two features. Noise rarely gains 10.
CLEAR_GAIN = 12.0


@kernel
def _take_end(tree: Tree, index: int, feature: int) -> int:
    """Put in `work.end_rows` rows with the lowest values, or with the newest row's nominal value."""
    work, size = tree.work, tree.nodes[index].size
    load_sample(tree, index, part(work.rows, 0, size), (size + POOL - 1) // POOL)
    present, count = order_by(tree, feature), 0
    if tree.store.features[feature].nominal:
        for at in range(work.size):
            if count < LARGEST_END and work.columns[at] == work.columns[0]:
                work.end_rows[count] = work.sample[at]
                count += 1
        return count
    count = least(present, most(present // 8, SMALLEST_END))
    for at in range(count):
        work.end_rows[at] = work.sample[work.order[at]]
    return count


@kernel
def probe(tree: Tree, index: int) -> int:
    """Return a feature worth splitting a leaf on, with its test in `work.tests`, or NONE."""
    work, node = tree.work, tree.nodes[index]
    if work.end_rows.length < LARGEST_END:
        work.end_rows = resized(work.end_rows, LARGEST_END)
    sort_rows(work, node.size)
    n_chosen = choose_all(tree, index)
    clear_gain = (CLEAR_GAIN + 2 * math.log2(n_chosen)) * one_bit(tree.store, node)
    for attempt in range(least(n_chosen, ENDS)):
        count = _take_end(tree, index, work.chosen[(node.weight + attempt) % n_chosen])
        if count < SMALLEST_END:
            continue
        load_sample(tree, index, part(work.end_rows, 0, count), 1)
        work.pick_below, work.own_feature = work.cost - clear_gain, NONE
        score_sample(tree, part(work.chosen, 0, n_chosen))
        for at in range(n_chosen):
            test = work.tests[work.chosen[at]]
            if test.kind != LEAF and test.cost <= work.pick_below + work.tie:
                return work.chosen[at]
    return NONE
