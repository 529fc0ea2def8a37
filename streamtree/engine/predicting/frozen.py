"""Predicting a batch with a snapshot's tree, whose answer depends only on the leaf.

One record's walk is a chain of loads, each waiting for the last. Taking many records down a level
at a time lets their loads overlap.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, part, resized, row_of
from streamtree.engine.predicting.walking import child_that_fits, forecast, recall
from streamtree.engine.tree.layout import LEAF, NONE, Batch, Tree

# Records that walk together: enough to overlap, and few enough for their values to stay in cache.
ABREAST = 256


@inlined
def take_record(tree: Tree, batch: Batch, at: int) -> None:
    """Put a record of the batch in `work.record`, whose other features must be NaN."""
    for column in range(batch.features.length):
        tree.work.record[batch.features[column]] = batch.values[column, at]


@kernel
def _find_leaves(tree: Tree, batch: Batch, first: int, count: int) -> None:
    """Put each record's leaf in `work.rows`, or NONE if it meets a node where no branch fits."""
    reached, column_of = tree.work.rows, tree.work.chosen
    walking, goes_on = tree.work.queue, part(tree.work.queue, ABREAST, ABREAST)
    for at in range(count):
        reached[at], walking[at] = 0, at
    n_walking = count if tree.nodes[0].kind != LEAF else 0
    while n_walking:
        for place in range(n_walking):
            at = walking[place]
            node = tree.nodes[reached[at]]
            column = column_of[node.feature]
            value = math.nan if column == NONE else batch.values[column, first + at]
            child = reached[at] = child_that_fits(tree, node, value)
            goes_on[place] = child != NONE and tree.nodes[child].kind != LEAF
        # In the loop above, this would make each step wait for the last.
        n_started, n_walking = n_walking, 0
        for place in range(n_started):
            walking[n_walking] = walking[place]
            n_walking += goes_on[place]


@kernel
def answer_batch(tree: Tree, batch: Batch, number: int) -> None:
    """Set the answers of tree `number` of a snapshot."""
    work = tree.work
    if work.queue.length < 2 * ABREAST:
        work.queue = resized(work.queue, 2 * ABREAST)
    if work.rows.length < ABREAST:
        work.rows = resized(work.rows, ABREAST)
    for feature in range(tree.store.n_features):
        work.chosen[feature], work.record[feature] = NONE, math.nan
    for column in range(batch.features.length):
        work.chosen[batch.features[column]] = column
    for first in range(batch.start, batch.stop, ABREAST):
        count = least(ABREAST, batch.stop - first)
        _find_leaves(tree, batch, first, count)
        for at in range(first, first + count):
            answer = row_of(batch.answers, at * tree.store.n_trees + number)
            leaf = work.rows[at - first]
            if batch.asked[at] and (leaf == NONE or not recall(tree, leaf, answer)):
                take_record(tree, batch, at)
                forecast(tree, work.record, answer)
