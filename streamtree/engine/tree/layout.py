"""The structs that last between calls, with a line on each field.

A *feature* is a slot that stands for a name. Common features are *columns* of the records' table,
and the others are *sparse*. A node chooses its test among *choices*: each column, and after them
one more that stands for all sparse features.
"""

from streamtree.engine.helping.layout import Helpers, Run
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
from streamtree.engine.tree.parts import Band, Lists, Records
from streamtree.engine.tree.workspace import Workspace

INFO_GAIN, GAIN_RATIO, WEIGHTED_GAIN, GINI, CHI_SQUARE, SQUARED_ERROR = range(6)
# Kinds of test. A binary test sends `<=`, `==` or present records to branch 0.
LEAF, THRESHOLD, EQUALS, PRESENT, MULTIWAY = range(5)
# No node, row, feature or choice.
NONE = -1
# The branch of a multiway test that takes records lacking the feature.
MISSING = -1
# The code of a nominal value that no held record has, less the value's hash.
UNSEEN = -2


@struct
class Gap(Struct):
    """The values around a node's test, as `routing` keeps them."""

    low: f64  # the values on either side of a threshold; for EQUALS, `high` is
    high: f64  # the code of all other records, or NaN if they have several
    n_low: i32  # records equal to `low`; for EQUALS and PRESENT, those with a value in branch 0
    n_high: i32  # records equal to `high`; for EQUALS, those with a value in branch 1
    unmeasured: flag  # all of this must be taken again


@struct
class Search(Struct):
    """What `bounds` knows of a node's rival tests. It can be discarded at the price of a review."""

    limit: f64  # the lowest floor, less the debt
    patience: i32  # records that a leaf may take before it looks for a test again
    probe_in: i32  # records that the node takes before it next looks for an interaction
    band: Band
    scored: flag  # the node has floors
    uniform: flag  # a leaf whose records agree on every feature
    balanced: flag  # its threshold is a median, taken to keep the tree shallow
    links_above: u8  # how many tests in a row, just above it, set few records apart
    precise_for: u8  # reviews in which it scores all rows at once, as chunks and cores fell short
    balance_at: i32  # the size from which it may next be balanced
    ledger: i32  # the first of its ledgers, or 0
    n_choices: i32  # that the tree had when the node was last reviewed
    covers_from: i32  # the floors cover the rows from here...
    covers_to: i32  # ...to just before here
    core_from: i32  # the same for the cores; NONE without them
    core_to: i32
    reserve: f32  # once the window drops its rows: the share of the slack that they may cost
    reach: f32  # and the share of its rows that it may leave out
    debt: f64  # how far any floor may have fallen since it was set
    penalty: f64  # the gain ratio at which the floors were set


@struct
class Node(Struct):
    """Fields that every walk reads come first, to share a cache line."""

    child: i32  # the first of a list of all children
    sibling: i32  # the next in the parent's list, or in the list of free nodes
    newest: i32  # no row below is newer; a leaf's list of rows starts here
    kind: u8
    missing_side: u8  # the branch of a binary test that takes records lacking the feature
    fresh: flag  # holds its rows and counts, but has not chosen a test yet
    pending: flag  # it or a node below it failed its bound check
    value: f64  # the threshold, or the code that EQUALS tests for
    left: i32  # branch 0 of a binary test
    right: i32  # branch 1
    choice: i32
    feature: i32
    weight: i64  # of the records held below
    cost: f64  # of those records with no split
    first_count: i32  # where its class counts start
    n_counts: u16
    count_room: u8  # their block has room for two to this power
    fast_mass: f64  # the sums of its fading counts
    slow_mass: f64
    parent: i32
    size: i32  # records held below
    depth: i32
    n_missing: i32  # records lacking the feature
    gap: Gap
    search: Search
    branch: i32  # which branch of the parent this is: 0 or 1, a code, or MISSING
    seed: i64  # draws the node's features in a forest
    mean: f64  # regression: the mean is `mean + mean_error`, to twice a float's precision
    mean_error: f64
    peak_cost: f64  # regression: the highest cost since the node was last counted afresh


@struct
class ClassCount(Struct):
    """One class at one node. For regression, the fading counts of class 0 are sums of targets."""

    fast: f64  # counts that fade with each record through the node
    slow: f64
    weight: i64
    label: i64  # in a free block: the next free block of that size, or NONE


@struct
class Link(Struct):
    """A row's place in one tree."""

    older: i32  # the next row in its leaf's list, which runs from newest to oldest
    much_older: i32  # a row further down that list, or any row: only a hint of what to fetch
    weight: i64  # 0 if this tree does not hold the row


@struct
class Ledger(Struct):
    """One column's values at one node, as `ledgers` keeps them."""

    column: i32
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
class Feature(Struct):
    nominal: flag
    column: i32  # NONE if it is sparse
    name: i64  # address of the Python name, to recognise it without hashing; 0 in a free slot
    n_held: i64  # records that had it at the last census
    hash: i64  # of its name, the same in every process
    codes: i64  # address of the Python dict from nominal value to code
    hashes: Span[i32]  # of the nominal values, by code; borrowed
    n_codes: i64  # nominal values are the codes below this
    spellings: i64  # address of a Python list, by code, of bytes that sort as the values do


@struct
class Column(Struct):
    feature: i32
    is_listed: flag  # it nearly always has one value, and the others are in `Store.unusual`
    usual: f64


@struct
class Unusual(Struct):
    """Each row's unusual values of the listed columns. It is a cache: no answer depends on it."""

    in_use: flag
    n_rows: i64  # that are listed
    next_vote: i64  # the number of rows at which columns are chosen again
    lists: Lists  # keyed by column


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

    borrowed = ("xlogx",)

    criterion: i64
    multiway: flag
    smoothing: flag
    frozen: flag  # a snapshot: no rows, and each leaf's answer is remembered
    bagging: flag  # Poisson weights and random features
    tolerance: f64
    min_gain: f64
    max_depth: i64
    min_weight: i64  # of a node that splits, as users count it
    unit: f64  # weights are whole numbers, so that sums are exact; this many make a user's 1
    heaviest: i64  # no held record weighs more
    window: i64
    budget: i64  # bytes that the held records may take
    n_trees: i64
    n_classes: i64  # 1 for regression
    end: i64  # the next row to fill
    records: Records
    labels: Span[u16]
    targets: Span[f64]  # in place of labels, for regression
    weights: Span[i64]  # 0 once a row is forgotten
    features: Span[Feature]
    spellings: i64  # address of a Python list, by feature, of bytes that sort as the names do
    columns: Span[Column]  # in order of name, which breaks ties
    unusual: Unusual
    class_ranks: Span[i32]  # of each label among all labels; break ties
    xlogx: Span[f64]
    strengths: Span[f64]  # how much each expert trusts a node's parent


@struct
class Progress(Struct):
    """How far a tree has come through the store."""

    oldest: i64  # rows before this have left the window
    end: i64  # rows before this have been learned
    held: i64
    held_items: i64  # sparse values in the held rows
    learned: i64  # records ever learned


@struct
class Tree(Struct):
    store: Ref[Store]
    number: i64  # in the forest
    seed: i64
    now: Progress
    before: Progress  # as it was before the record that the tree is `learning`
    learning: flag
    n_choices: i64  # the last choice counts once a record has had a sparse value
    n_nodes: i64  # slots ever used; the root is node 0
    free: i64  # the first free slot
    mean_loss: f64  # regression: the recent squared error, the unit of the experts' losses
    nodes: Span[Node]
    counts: Span[ClassCount]  # a block for each node
    counts_used: i64
    free_counts: Span[i32]  # [count_room] -> the first free block, or NONE
    floors: Span[f64]  # [node, choice]; infinite for a choice that a forest node did not draw
    cores: Span[f32]  # [node, choice]: floors that leave out enough old rows to last long
    answers: Span[f64]  # [node, class], if frozen and not too large; NaN until first asked for
    links: Span[Link]  # by row
    ledgers: Span[Ledger]  # number 0 is not used
    free_ledger: i64
    ledger_cells: i64  # that all ledgers have room for
    scores: Span[f64]  # each expert's recent success
    mix: Span[f64]  # and its resulting share of the vote
    run: Run
    counters: Counters
    work: Workspace


@struct
class Intake(Struct):
    """Rows of a frame on their way in, and their answers."""

    start: i64  # the records to run
    stop: i64
    values: Span[f64]  # [series, record]
    features: Span[i32]  # of each series
    places: Span[i32]  # by feature: its series when frozen, or its new column; else NONE
    entries: Lists  # further values of each record, by feature in any order; may have no starts
    targets: Span[f64]  # a class or a number
    weights: Span[f64]  # as users count them; 0: do not learn
    asked: Span[flag]  # predict
    answers: Span[f64]  # [record * trees + tree, class]; the first tree's becomes the forest's
    winners: Span[i32]  # the likeliest class of each record


@struct
class Numbering(Struct):
    """A column whose distinct values are being numbered."""

    hashes: Span[i64]  # by row
    codes: Span[i64]  # by row
    first_rows: Span[i64]  # by code
    table: Span[i64]  # a power of two of zeros, and then of first rows plus 1


@struct
class PythonObjects(Struct):
    """Addresses that differ from one process to the next."""

    dict_type: i64
    float_type: i64
    numpy_float_type: i64
    int_type: i64
    bool_type: i64
    str_type: i64
    tuple_type: i64
    none: i64


@struct
class Model(Struct):
    borrowed = ("answer", "intake", "numbering")

    store: Store
    intake: Intake
    numbering: Numbering
    trees: Span[Tree]
    record: Records  # the one record of a `_one` call
    predicted: Records  # the record that the trees last voted on
    answered: flag  # and they have not changed since
    busy: flag  # a thread is doing work of several calls, or was interrupted in it
    unfinished: flag  # an operation on the trees is running, or ran out of memory
    next_census: i64  # the count of records learned at which Python must look at the features
    spare: Records  # the new layout of the records, while it is built
    answers: Span[f64]  # [tree, class]
    answer: Span[f64]  # the probabilities by class rank, or the mean
    helpers: Helpers
    own: Span[f64]  # the trees' last answer, by class, before the helpers' was mixed in
    advised: flag  # it was, so they have that record in hand
    column_order: Lists  # the columns, by their names' hashes
    n_ordered: i64
    entry_order: Lists  # the same for a record that has sparse values
    feature_numbers: i64  # address of the Python dict from name to feature
    last_order: Span[i32]  # the feature at each place of the last dict read
    python: PythonObjects
