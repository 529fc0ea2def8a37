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
from streamtree.engine.scoring.sparse import score_sparse
from streamtree.engine.scoring.tabulated import tabulate_steps
from streamtree.engine.scoring.tallying import score_tallied
from streamtree.engine.scoring.unusual import lists_pay, score_listed
from streamtree.engine.tree.class_counts import class_weight
from streamtree.engine.tree.criteria import is_entropy, is_regression
from streamtree.engine.tree.layout import LEAF, Feature, Tree
from streamtree.engine.tree.ledgers import IDLE_ONE_IN, consolidate, find_ledger
from streamtree.engine.tree.records import column_value, feature_in, sparse_choice
from streamtree.engine.tree.sorting import NETWORK_LIMIT, read_lane, sort_column, sort_lanes
from streamtree.engine.tree.workspace import Sample


@inlined
def _score_ordered(tree: Tree, column: int, count: int) -> None:
    work, entries = tree.work, tree.work.entries
    entries.count, entries.order, entries.values = count, work.sort.order, work.sort.ordered
    entries.labels, entries.weights, entries.amounts = (
        work.sample.labels,
        work.sample.weights,
        work.sample.amounts,
    )
    score_entries(tree, column, tree.store.columns[column].feature, count < work.sample.size)


@kernel
def _score_in_lanes(tree: Tree, columns: Span[i32]) -> None:
    """Sort and score up to `KEY_LANES` columns together."""
    work, lanes = tree.work, part(tree.work.sort.lane_features, 0, KEY_LANES)
    for lane in range(KEY_LANES):
        work.sort.lane_features[lane] = columns[least(lane, columns.length - 1)]
    for at in range(work.sample.size):
        record = sampled_record(tree, at, lanes, 4)
        for lane in range(KEY_LANES):
            work.sort.columns[at * KEY_LANES + lane] = record[work.sort.lane_features[lane]]
    sort_lanes(work)
    for lane in range(columns.length):
        _score_ordered(tree, columns[lane], read_lane(work, lane))


@kernel
def order_by(tree: Tree, column: int) -> int:
    """Fill `work.sort.order` and `.ordered` for one column. Return how many values it has."""
    work, records = tree.work, tree.store.records
    for at in range(work.sample.size):
        work.sort.columns[at] = column_value(records, work.sample.rows[at], column)
    return sort_column(work, work.sample.size)


@inlined
def _fits_a_table(feature: Feature, sample: Sample) -> bool:
    return feature.nominal and feature.n_codes * sample.n_classes <= most_cells(sample.size)


@kernel
def score_sample(tree: Tree, choices: Span[i32]) -> None:
    """Set each choice's lowest cost on the sample in `work.tests`."""
    store, work, sample = tree.store, tree.work, tree.work.sample
    if sample.n_classes == 1 and not is_regression(store):
        for at in range(choices.length):
            work.tests[choices[at]].kind, work.tests[choices[at]].cost = LEAF, 0.0
        return
    tree.counters.features_scored += choices.length
    tree.counters.count_additions += choices.length * sample.size
    n_sorted, n_tallied, uses_lists = 0, 0, lists_pay(store, choices)
    if uses_lists:
        score_listed(tree, choices)
    for at in range(choices.length):
        choice = choices[at]
        if choice == sparse_choice(store):
            score_sparse(tree)
        elif uses_lists and store.columns[choice].is_listed:
            continue
        elif _fits_a_table(feature_in(store, choice), sample):
            n_tallied += 1
            work.batched[choices.length - n_tallied] = choice
        else:
            work.batched[n_sorted] = choice
            n_sorted += 1
    is_small = sample.size <= NETWORK_LIMIT
    work.sweep.has_steps = n_sorted > 0 and is_small and sample.weight == sample.size
    work.sweep.has_steps &= is_entropy(store) or is_regression(store)
    if work.sweep.has_steps:
        tabulate_steps(tree)
    if n_tallied:
        score_tallied(tree, part(work.batched, choices.length - n_tallied, n_tallied))
    for at in range(0, n_sorted, KEY_LANES if is_small else 1):
        if is_small:
            _score_in_lanes(tree, part(work.batched, at, least(KEY_LANES, n_sorted - at)))
        else:
            _score_ordered(tree, work.batched[at], order_by(tree, work.batched[at]))


@kernel
def score_ledgers(tree: Tree, index: int, columns: Span[i32]) -> None:
    """Do as `score_sample` does on all a node's rows, for columns that it has ledgers of."""
    store, work, node, entries = tree.store, tree.work, tree.nodes[index], tree.work.entries
    for label in range(store.n_classes):
        work.sample.classes[label], work.sample.totals[label] = (
            label,
            class_weight(tree, node, label),
        )
    work.sample.size, work.sample.weight, work.sample.n_classes = 0, node.weight, store.n_classes
    price_sample(tree, index)
    for at in range(columns.length):
        ledger = tree.ledgers[find_ledger(tree, node, columns[at])]
        consolidate(tree, ledger)
        count, weight, ledger.patience = ledger.count, 0, node.size // IDLE_ONE_IN
        if work.sample.rows.length < count:
            reserve_sample(tree, count + count // 4)
        if work.sweep.places.length < count:
            work.sweep.places = resized(work.sweep.places, 2 * count)
            for place in range(2 * count):
                work.sweep.places[place] = place
        for cell in range(count):
            weight += ledger.weights[cell]
        for cell in range(count if not is_entropy(store) else 0):
            work.sample.amounts[cell] = ledger.weights[cell]
        entries.count, entries.order, entries.values = count, work.sweep.places, ledger.values
        entries.labels, entries.weights = ledger.labels, ledger.weights
        entries.amounts = work.sample.amounts
        score_entries(tree, columns[at], store.columns[columns[at]].feature, weight < node.weight)
        tree.counters.count_additions += count
    tree.counters.features_scored += columns.length
