"""A tree's scratch memory, by the stage that owns it. None of it is saved.

Where spans grow together, the one whose length is checked grows last, so that a failed allocation
never leaves the others too short.
"""

from streamtree.engine.jit.memory import Span, Struct, f64, flag, i32, i64, struct, u8, u16
from streamtree.engine.tree.parts import Band, Records


@struct
class Test(Struct):
    """The best test of one choice."""

    kind: u8
    missing_side: u8
    solved: flag  # scored on all the node's rows in this review
    has_mirror: flag  # EQUALS on one of just two values
    feature: i32
    n_branches: i32
    split_cost: f64  # gain ratio: the split information, in bits
    value: f64
    cost: f64  # the lowest of the choice's tests
    ranking: f64  # the cost, adjusted where the number of branches counts too
    band: Band  # if it has one, `runner_up` leaves those thresholds out
    runner_up: f64  # the lowest cost of the choice's other tests, "no split" included
    floor: f64  # the sum of lowest costs over chunks of rows


@struct
class Entries(Struct):
    """One feature's values on a sample, without the missing ones."""

    count: i64
    values: Span[f64]  # ascending, then NaN
    order: Span[i32]  # where each value's label, weight and amount are
    labels: Span[u16]
    weights: Span[i64]
    amounts: Span[f64]


@struct
class Sample(Struct):
    """The rows being scored, with their classes renumbered from 0."""

    owner: i64  # the node that holds them
    rows: Span[i32]
    labels: Span[u16]
    weights: Span[i64]
    amounts: Span[f64]  # the weight, or for regression the weight times the centred target
    size: i64
    weight: i64
    n_classes: i64
    cost: f64  # with no split
    is_plain: flag  # cost is entropy with no penalty, and `xlogx` has every count
    base: f64  # what a sum-of-squares cost is subtracted from
    local_class: Span[i32]  # [class] -> class in the sample
    classes: Span[i32]  # the reverse
    totals: Span[i64]  # weight by class
    sums: Span[f64]  # amount by class
    factors: Span[f64]  # weight of each class in a sum of squares


@struct
class Sort(Struct):
    columns: Span[f64]  # [row, lane], or one feature alone
    origins: Span[f64]
    lane_keys: Span[i32]
    lane_features: Span[i32]  # the column in each lane
    keys: Span[f64]  # bits for the radix sort
    digits: Span[i32]
    ordered: Span[f64]
    order: Span[i32]


@struct
class Sweep(Struct):
    costs: Span[f64]  # of each candidate test
    missing_totals: Span[i64]  # as the sample's `totals` and `sums`, for rows lacking the feature
    missing_sums: Span[f64]
    left_totals: Span[i64]  # and for rows left of the threshold
    left_sums: Span[f64]
    has_steps: flag  # all weights are 1, so each step of a sweep can be looked up
    size_terms: Span[f64]  # [rows moved - 1]
    class_terms: Span[f64]  # [class_starts[class] + rows of the class moved]
    class_starts: Span[i64]
    places: Span[i32]  # 0, 1, 2 and so on


@struct
class Tallies(Struct):
    """Weight by value and class."""

    cells: Span[i32]  # of some values, about to be counted
    starts: Span[i32]  # of each column's table
    totals: Span[i64]
    sums: Span[f64]
    labels: Span[u16]


@struct
class Item(Struct):
    """A listed value in the sample."""

    value: f64
    entry: i32  # its row's place in the sample
    next: i32  # the next item of the same key, or NONE


@struct
class Thread(Struct):
    """The sample's items of one key."""

    key: i32
    first: i32  # item
    value: f64  # of all its items, unless they are mixed
    weight: i64
    later_weight: i64  # that of each item times its class: with two classes, that of the second
    cost: f64  # the lowest of its tests
    ranking: f64  # of its best test; infinite if it has none
    mixed: flag


@struct
class Threads(Struct):
    count: i64
    threads: Span[Thread]
    items: Span[Item]
    number_of: Span[i32]  # [key] -> its thread, if that thread has the key; never initialised


@struct
class Trail(Struct):
    """The nodes that the last prediction reached, parents first."""

    length: i64
    nodes: Span[i32]
    parents: Span[i32]  # each one's parent, as a place in `nodes`
    shares: Span[f64]  # of the record that reached each
    carried: Span[f64]  # of each expert's vote, still to be cast above each
    votes: Span[f64]  # [class, expert]


@struct
class Workspace(Struct):
    borrowed = ("entries",)

    # Restructuring.
    rows: Span[i32]  # of the node under review
    rows_of: i64  # the node that `fetch_rows` last filled them for, or NONE
    moved: Span[i32]  # rows that change sides
    end_rows: Span[i32]  # rows at one end of a feature, when probing
    queue: Span[i32]  # nodes still to visit in a subtree
    slots: Span[i32]  # [branch + 1] -> child, while children are being made; else NONE
    # What `bounds` asks of `scoring`, and the answers.
    chosen: Span[i32]  # choices to score
    batched: Span[i32]  # those of them that are scored in one way
    penalty: f64  # per bit of split information
    tie: f64  # costs this close are equal
    pick_below: f64  # a choice's best test is identified only if it costs no more than this
    own_choice: i64  # or if it is this choice
    keep_below: f64  # a column that costs less than this gets a ledger
    spent: f64  # what the rows that `expiry` last left out cost the node's own test
    tests: Span[Test]  # by choice
    # Scoring.
    sample: Sample
    entries: Entries
    sort: Sort
    sweep: Sweep
    tally: Tallies
    listed: Threads
    # Predicting.
    record: Records  # of a frame
    trail: Trail
