"""Scoring features on a sample or from ledgers, each in the way that is quickest for it."""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import KEY_LANES
from streamtree.engine.jit.memory import Span, i32
from streamtree.engine.jit.primitives import least, part, resized
from streamtree.engine.scoring.picking import score_entries
from streamtree.engine.scoring.sampling import (
    most_cells,
    price_sample,
    reserve_sample,
    sampled_record,
)
from streamtree.engine.scoring.sparse import lists_pay, score_listed
from streamtree.engine.scoring.tabulated import tabulate_steps
from streamtree.engine.scoring.tallying import score_tallied
from streamtree.engine.tree.layout import GINI, LEAF, SQUARED_ERROR, Tree
from streamtree.engine.tree.ledgers import IDLE_ONE_IN, consolidate, find_ledger
from streamtree.engine.tree.sorting import NETWORK_LIMIT, read_lane, sort_column, sort_lanes


@inlined
def _score_ordered(tree: Tree, feature: int, count: int) -> None:
    work, entries = tree.work, tree.work.entries
    entries.count, entries.order, entries.values = count, work.order, work.ordered
    entries.labels, entries.weights, entries.amounts = work.labels, work.weights, work.amounts
    score_entries(tree, feature, count < work.size)


@kernel
def _score_in_lanes(tree: Tree, features: Span[i32]) -> None:
    """Sort and score up to `KEY_LANES` features together."""
    work, lanes = tree.work, part(tree.work.lane_features, 0, KEY_LANES)
    for lane in range(KEY_LANES):
        work.lane_features[lane] = features[least(lane, features.length - 1)]
    for at in range(work.size):
        record = sampled_record(tree, at, lanes, 4)
        for lane in range(KEY_LANES):
            work.columns[at * KEY_LANES + lane] = record[work.lane_features[lane]]
    sort_lanes(work)
    for lane in range(features.length):
        _score_ordered(tree, features[lane], read_lane(work, lane))


@kernel
def order_by(tree: Tree, feature: int) -> int:
    """Fill `work.order` and `work.ordered` for one feature. Return how many values it has."""
    work, values = tree.work, tree.store.values
    for at in range(work.size):
        work.columns[at] = values[work.sample[at], feature]
    return sort_column(work, work.size)


@kernel
def score_sample(tree: Tree, features: Span[i32]) -> None:
    """Set each feature's lowest cost on the sample in `work.tests`."""
    work = tree.work
    if work.n_classes == 1 and tree.store.criterion != SQUARED_ERROR:
        for at in range(features.length):
            work.tests[features[at]].kind, work.tests[features[at]].cost = LEAF, 0.0
        return
    tree.counters.features_scored += features.length
    tree.counters.count_additions += features.length * work.size
    n_sorted, n_tallied, uses_lists = 0, 0, lists_pay(tree.store, features)
    if uses_lists:
        score_listed(tree, features)
    for at in range(features.length):
        feature = tree.store.features[features[at]]
        if uses_lists and feature.is_listed:
            continue
        if feature.nominal and feature.n_codes * work.n_classes <= most_cells(work.size):
            n_tallied += 1
            work.batched[features.length - n_tallied] = features[at]
        else:
            work.batched[n_sorted] = features[at]
            n_sorted += 1
    is_small = work.size <= NETWORK_LIMIT
    work.has_steps = n_sorted > 0 and is_small and work.weight == work.size
    work.has_steps &= tree.store.criterion < GINI or tree.store.criterion == SQUARED_ERROR
    if work.has_steps:
        tabulate_steps(tree)
    if n_tallied:
        score_tallied(tree, part(work.batched, features.length - n_tallied, n_tallied))
    for at in range(0, n_sorted, KEY_LANES if is_small else 1):
        if is_small:
            _score_in_lanes(tree, part(work.batched, at, least(KEY_LANES, n_sorted - at)))
        else:
            _score_ordered(tree, work.batched[at], order_by(tree, work.batched[at]))


@kernel
def score_ledgers(tree: Tree, index: int, features: Span[i32]) -> None:
    """Do as `score_sample` does on all a node's rows, for features that it has ledgers of."""
    store, work, node, entries = tree.store, tree.work, tree.nodes[index], tree.work.entries
    for label in range(store.n_classes):
        work.classes[label], work.totals[label] = label, tree.counts[index, label]
    work.size, work.weight, work.n_classes = 0, node.weight, store.n_classes
    price_sample(tree, index)
    for at in range(features.length):
        ledger = tree.ledgers[find_ledger(tree, node, features[at])]
        consolidate(tree, ledger)
        count, weight, ledger.patience = ledger.count, 0, node.size // IDLE_ONE_IN
        if work.sample.length < count:
            reserve_sample(tree, count + count // 4)
        if work.places.length < count:
            work.places = resized(work.places, 2 * count)
            for place in range(2 * count):
                work.places[place] = place
        for cell in range(count):
            weight += ledger.weights[cell]
        for cell in range(count if store.criterion >= GINI else 0):
            work.amounts[cell] = ledger.weights[cell]
        entries.count, entries.order, entries.values = count, work.places, ledger.values
        entries.labels, entries.weights = ledger.labels, ledger.weights
        entries.amounts = work.amounts
        score_entries(tree, features[at], weight < node.weight)
        tree.counters.count_additions += count
    tree.counters.features_scored += features.length
