"""Every struct of the engine, with a line on each field."""

from streamtree.engine.jit.memory import (
    Ref,
    Span,
    Struct,
    f32,
    f64,
    flag,
    i32,
    i64,
    struct,
    u8,
    u16,
)

# Criteria. The first three cost entropy; the others cost a sum of squares.
INFO_GAIN, GAIN_RATIO, WEIGHTED_GAIN, GINI, CHI_SQUARE, SQUARED_ERROR = range(6)
# Kinds of test. A binary test sends `<=`, `==` or present records to branch 0.
LEAF, THRESHOLD, EQUALS, PRESENT, MULTIWAY = range(5)
# No node, row or feature.
NONE = -1
# The branch of a multiway test that takes records lacking the feature.
MISSING = -1
# The code of a nominal value that no held record has.
UNSEEN = -2


@struct
class Band(Struct):
    """Exact mode: the thresholds near a node's own, which `band` keeps a closer bound on."""

    weight: i64  # the most by which one of them splits differently; 0 if there is no band
    low: f64  # they lie between these two values
    high: f64
    lead: f64  # each costs at least this much more than the node's own


@struct
class Node(Struct):
    """Fields that walks and records read come first, to share a cache line."""

    child: i32  # the first of a list of all children
    sibling: i32  # the next in the parent's list, or in the list of free nodes
    newest: i32  # no row below is newer; a leaf's list of rows starts here
    kind: u8
    missing_side: u8  # the branch of a binary test that takes records lacking the feature
    fresh: flag  # holds its rows and counts, but has not chosen a test yet
    pending: flag  # it or a node below it failed its bound check
    value: f64  # the threshold, or the code that EQUALS tests for
    weight: i64  # of the records held below
    cost: f64  # of those records with no split
    left: i32  # branch 0 of a binary test
    right: i32  # branch 1
    feature: i32
    fast_mass: f64  # the sums of the node's two rows of recent counts
    slow_mass: f64
    parent: i32
    size: i32  # records held below
    patience: i32  # records that a leaf may take before it looks for a test again
    limit: f64  # the lowest floor, less the debt
    low: f64  # the values on either side of a threshold; for EQUALS, `high` is
    high: f64  # the code of all other records, or NaN if they have several
    n_low: i32  # records equal to `low`; for EQUALS and PRESENT, those with a value in branch 0
    n_high: i32  # records equal to `high`; for EQUALS, those with a value in branch 1
    n_missing: i32  # records lacking the feature
    depth: i32
    branch: i32  # which branch of the parent this is: 0 or 1, a code, or MISSING
    unmeasured: flag  # `low`, `high` and their counts must be taken again
    uniform: flag  # a leaf whose records agree on every feature
    scored: flag  # the node has floors
    debt: f64  # how far any floor may have fallen since it was set
    penalty: f64  # the gain ratio at which the floors were set
    covers_from: i32  # the floors cover the rows from here...
    covers_to: i32  # ...to just before here
    core_from: i32  # the same for the cores; NONE without them
    core_to: i32
    n_features: i32  # features known when the node was last written to
    probe_in: i32  # records that the node takes before it next looks for an interaction
    reserve: f32  # once the window drops its rows: the share of the slack that they may cost
    ledger: i32  # the first of its ledgers, or 0; not saved
    band: Band
    seed: i64  # draws the node's features in a forest
    mean: f64  # regression: the mean is `mean + mean_error`, to twice a float's precision
    mean_error: f64
    peak_cost: f64  # regression: the highest cost since the node was last counted afresh


@struct
class Link(Struct):
    """A row's place in one tree."""

    older: i32  # the next row in its leaf's list, which runs from newest to oldest
    much_older: i32  # a row further down that list, or any row: only a hint of what to fetch
    weight: i32  # 0 if this tree does not hold the row


@struct
class Ledger(Struct):
    """One feature's values at one node, as `ledgers` keeps them."""

    feature: i32
    next: i32  # the node's next ledger, or the next free one; 0 ends either list
    patience: i64  # rows that may come or go before it is closed, unless it is read
    count: i64  # cells in order
    changes_from: i64  # where the changes that are not merged in yet lie
    changes_to: i64
    has_gaps: flag  # some cells have no weight left
    values: Span[f64]
    labels: Span[u16]
    weights: Span[i64]


@struct
class Lists(Struct):
    """Each row's unusual values of the listed features, as `sparse` keeps them."""

    in_use: flag
    n_rows: i64  # that are listed
    n_features: i64  # that have been seen
    next_census: i64  # the number of rows at which features are chosen again
    usual: Span[f64]  # by feature
    starts: Span[i64]  # [row] -> its first item
    features: Span[i32]  # by item
    values: Span[f64]


@struct
class Item(Struct):
    """An unusual value in a sample."""

    value: f64
    entry: i32  # its row's place in the sample
    next: i32  # the next item of the same feature, or NONE


@struct
class Feature(Struct):
    nominal: flag
    is_listed: flag  # its unusual values are in `Lists`
    rank: i32  # of its name among all names; breaks ties
    name: i64  # address of the Python name, to recognise it without hashing
    codes: i64  # address of the Python dict from nominal value to code
    n_codes: i64  # nominal values are the codes below this
    spellings: Span[u8]  # values as bytes that sort as the values do; break ties
    extents: Span[i64]  # [code] -> start and end in `spellings`


@struct
class Test(Struct):
    """The best test on one feature."""

    kind: u8
    missing_side: u8
    solved: flag  # scored on all the node's rows in this review
    has_mirror: flag  # EQUALS on one of just two values
    n_branches: i32
    split_cost: f64  # gain ratio: the split information, in bits
    value: f64
    cost: f64
    band: Band  # if it has one, `runner_up` leaves those thresholds out
    runner_up: f64  # the lowest cost of the feature's other tests, "no split" included
    floor: f64  # the sum of lowest costs over chunks of rows


@struct
class Entries(Struct):
    """One feature's values on a sample, without the missing ones. All spans are borrowed."""

    count: i64
    values: Span[f64]  # ascending, then NaN
    order: Span[i32]  # where each value's label, weight and amount are
    labels: Span[u16]
    weights: Span[i64]
    amounts: Span[f64]


@struct
class Workspace(Struct):
    """A tree's scratch memory. Nothing here outlives a call, and none of it is saved."""

    rows: Span[i32]  # of the node under review
    rows_of: i64  # the node that `fetch_rows` last filled them for, or NONE
    moved: Span[i32]  # rows that change sides
    end_rows: Span[i32]  # rows at one end of a feature, when probing
    queue: Span[i32]  # nodes still to visit in a subtree
    slots: Span[i32]  # [branch + 1] -> child, while children are being made; else NONE
    chosen: Span[i32]  # features to score
    batched: Span[i32]  # those of them that are scored in one way
    tests: Span[Test]  # by feature
    # The sample: the rows being scored, with their classes renumbered from 0.
    sample: Span[i32]
    labels: Span[u16]
    weights: Span[i64]
    amounts: Span[f64]  # the weight, or for regression the weight times the centred target
    size: i64
    weight: i64
    n_classes: i64
    cost: f64  # with no split
    is_plain: flag  # cost is entropy with no penalty, and `xlogx` has every count
    base: f64  # what a sum-of-squares cost is subtracted from
    penalty: f64  # per bit of split information
    tie: f64  # costs this close are equal
    pick_below: f64  # a feature's best test is identified only if it costs no more than this
    own_feature: i64  # or if it is on this feature
    keep_below: f64  # a feature that costs less than this gets a ledger
    ledger_owner: i64  # at this node
    local_class: Span[i32]  # [class] -> class in the sample
    classes: Span[i32]  # the reverse
    totals: Span[i64]  # weight by class
    sums: Span[f64]  # amount by class
    factors: Span[f64]  # weight of each class in a sum of squares
    missing_totals: Span[i64]  # as `totals` and `sums`, for rows that lack the feature
    missing_sums: Span[f64]
    left_totals: Span[i64]  # and for rows left of the threshold
    left_sums: Span[f64]
    # When all weights are 1, each step of a sweep can be looked up.
    has_steps: flag
    size_terms: Span[f64]  # [rows moved - 1]
    class_terms: Span[f64]  # [class_starts[class] + rows of the class moved]
    class_starts: Span[i64]
    # Sorting and tallying.
    columns: Span[f64]  # [row, lane], or one feature alone
    origins: Span[f64]
    lane_keys: Span[i32]
    keys: Span[f64]  # bits for the radix sort
    ordered: Span[f64]
    costs: Span[f64]  # of each candidate test
    order: Span[i32]
    digits: Span[i32]
    lane_features: Span[i32]
    cells: Span[i32]  # of some values, about to be counted
    cell_starts: Span[i32]
    cell_totals: Span[i64]
    cell_sums: Span[f64]
    cell_labels: Span[u16]
    chain_starts: Span[i32]  # [feature] -> its first item
    chains: Span[Item]
    places: Span[i32]  # 0, 1, 2 and so on
    # Predicting.
    record: Span[f64]  # of a batch, by feature
    trail: Span[i32]  # nodes that the last prediction reached, parents first
    trail_parents: Span[i32]  # each one's parent, as a place in `trail`
    shares: Span[f64]  # of the record that reached each
    carried: Span[f64]  # of each expert's vote, still to be cast above each
    trail_length: i64
    votes: Span[f64]  # [class, expert]
    entries: Entries


@struct
class Counters(Struct):
    count_additions: i64
    features_scored: i64
    bound_checks_passed: i64
    reviews: i64
    transpositions: i64
    regrowths: i64
    reroutings: i64


@struct
class Store(Struct):
    """What the trees of a forest share: the settings, and the records in arrival order."""

    criterion: i64
    multiway: flag
    smoothing: flag
    frozen: flag  # a snapshot: no rows, and each leaf's answer is remembered
    bagging: flag  # Poisson weights and random features
    tolerance: f64
    min_gain: f64
    max_depth: i64
    min_weight: i64  # of a node that splits
    window: i64
    budget: i64  # bytes that the held records may take
    n_trees: i64
    n_features: i64  # in order of first appearance; a batch names its new ones in advance
    n_classes: i64  # 1 for regression
    end: i64  # the next row to fill
    values: Span[f64]  # [row, feature]; NaN is missing
    labels: Span[u16]
    targets: Span[f64]  # in place of labels, for regression
    weights: Span[u16]  # 0 once a row is forgotten
    features: Span[Feature]
    lists: Lists
    class_ranks: Span[i32]  # of each label among all labels; break ties
    xlogx: Span[f64]  # borrowed
    strengths: Span[f64]  # how much each expert trusts a node's parent
    fades: Span[f64]  # the fast and the slow rate, twice


@struct
class Tree(Struct):
    store: Ref[Store]
    number: i64  # in the forest
    seed: i64
    oldest: i64  # rows before this have left the window
    end: i64  # rows before this have been learned
    held: i64
    n_features: i64  # that the records learned so far have had
    learned: i64  # records ever learned
    n_nodes: i64  # slots ever used; the root is node 0
    free: i64  # the first free slot
    mean_loss: f64  # regression: the recent squared error, the unit of the experts' losses
    nodes: Span[Node]
    counts: Span[i64]  # [node, class]
    recent: Span[f64]  # [node, 2 * class + fast or slow]: counts that fade with each record
    floors: Span[f64]  # [node, feature]; infinite for a feature that a forest node did not draw
    cores: Span[f32]  # [node, feature]: floors that leave out enough old rows to last long
    answers: Span[f64]  # [node, class], when frozen; NaN until first asked for
    links: Span[Link]  # by row
    ledgers: Span[Ledger]  # number 0 is not used
    free_ledger: i64
    ledger_cells: i64  # that all ledgers have room for
    scores: Span[f64]  # each expert's recent success
    mix: Span[f64]  # and its resulting share of the vote
    counters: Counters
    work: Workspace


@struct
class Batch(Struct):
    """Records on their way in, and their answers. All spans are borrowed."""

    start: i64  # the records to run
    stop: i64
    values: Span[f64]  # [column, record]
    features: Span[i32]  # of each column
    targets: Span[f64]  # a class or a number
    weights: Span[u16]  # 0: do not learn
    asked: Span[flag]  # predict
    answers: Span[f64]  # [record * trees + tree, class]; the first tree's becomes the forest's
    winners: Span[i32]  # the likeliest class of each record


@struct
class PythonObjects(Struct):
    """Addresses that differ from one process to the next."""

    dict_type: i64
    float_type: i64
    numpy_float_type: i64
    int_type: i64
    bool_type: i64
    str_type: i64
    none: i64


@struct
class Model(Struct):
    store: Store
    batch: Batch
    trees: Span[Tree]
    record: Span[f64]  # the one record of a `_one` call
    predicted: Span[f64]  # the record that the trees last voted on
    busy: i64  # how many times over a thread holds the lock for work of several calls
    answered: flag  # and they have not changed since
    answers: Span[f64]  # [tree, class]
    answer: Span[f64]  # the probabilities by class rank, or the mean
    feature_numbers: i64  # address of the Python dict from name to feature
    last_order: Span[i32]  # the feature at each place of the last dict read
    python: PythonObjects
