"""Predicting a batch with a snapshot's tree, whose answer depends only on the leaf.

One record's walk is a chain of loads, each waiting for the last. Taking many records down a level
at a time lets their loads overlap.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, part, resized, row_of
from streamtree.engine.predicting.walking import child_that_fits, forecast, recall
from streamtree.engine.tree.layout import LEAF, NONE, Intake, Tree
from streamtree.engine.tree.records import finish_row, put_value, start_row

# Records that walk together: enough to overlap, and few enough for their values to stay in cache.
ABREAST = 256


@inlined
def _put(tree: Tree, feature: int, value: float) -> None:
    column = NONE if feature < 0 else tree.store.features[feature].column
    put_value(tree.work.record, 0, column, feature, value)


@inlined
def take_record(tree: Tree, intake: Intake, at: int) -> None:
    """Put a record of the intake in `work.record`."""
    record, entries = tree.work.record, intake.entries
    start_row(record, 0)
    for series in range(intake.features.length):
        _put(tree, intake.features[series], intake.values[series, at])
    if entries.starts.length:
        for item in range(entries.starts[at], entries.starts[at + 1]):
            _put(tree, entries.keys[item], entries.values[item])
    finish_row(record, 0)


@kernel
def _find_leaves(tree: Tree, intake: Intake, first: int, count: int) -> None:
    """Put each record's leaf in `work.rows`, or NONE if it meets a node where no branch fits."""
    reached = tree.work.rows
    walking, goes_on = tree.work.queue, part(tree.work.queue, ABREAST, ABREAST)
    for at in range(count):
        reached[at], walking[at] = 0, at
    n_walking = count if tree.nodes[0].kind != LEAF else 0
    while n_walking:
        for place in range(n_walking):
            at = walking[place]
            node = tree.nodes[reached[at]]
            series = intake.places[node.feature]
            value = math.nan if series == NONE else intake.values[series, first + at]
            child = reached[at] = child_that_fits(tree, node, value)
            goes_on[place] = child != NONE and tree.nodes[child].kind != LEAF
        # In the loop above, this would make each step wait for the last.
        n_started, n_walking = n_walking, 0
        for place in range(n_started):
            walking[n_walking] = walking[place]
            n_walking += goes_on[place]


@kernel
def answer_batch(tree: Tree, intake: Intake, number: int) -> None:
    """Set the answers of tree `number` of a snapshot."""
    work = tree.work
    if work.queue.length < 2 * ABREAST:
        work.queue = resized(work.queue, 2 * ABREAST)
    if work.rows.length < ABREAST:
        work.rows = resized(work.rows, ABREAST)
    walks_abreast = tree.answers.length > 0 and intake.entries.starts.length == 0
    for first in range(intake.start, intake.stop, ABREAST):
        count = least(ABREAST, intake.stop - first)
        if walks_abreast:
            _find_leaves(tree, intake, first, count)
        for at in range(first, first + count):
            answer = row_of(intake.answers, at * tree.store.n_trees + number)
            leaf = work.rows[at - first] if walks_abreast else NONE
            if intake.asked[at] and (leaf == NONE or not recall(tree, leaf, answer)):
                take_record(tree, intake, at)
                forecast(tree, work.record, 0, answer)
