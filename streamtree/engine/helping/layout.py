"""The helpers' structs, and where their numbers lie."""

from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.memory import Span, Struct, f32, f64, flag, i32, i64, struct
from streamtree.engine.jit.primitives import part
from streamtree.engine.jit.singles import SINGLES

# Each input has a row of weights, in groups of eight lanes:
#
#     | to the hidden units | LINEAR ENERGY TALLY EVIDENCE | LINEAR ENERGY TALLY EVIDENCE | ...
#                             classes 0 to 7                 classes 8 to 15
#
# The first two of the four are the network's, and the others are Bayes's. All four start at 0.
HIDDEN = 32
HIDDEN_GROUPS = HIDDEN // SINGLES
LINEAR, ENERGY, TALLY, EVIDENCE = range(4)
PARTS = 4
# Input 0 is present in every record. No key leads to it, so 0 also means "no input".
BIAS = 0

# Planes of `Helpers.by_class`. The mixer weighs the first five; odds are logs, against the prior.
TREE_ODDS, NETWORK_ODDS, BAYES_ODDS, LOG_PRIOR, TREE = range(5)
TERMS = 5
PRIOR, SCORES, NETWORK, BAYES, MIXED, ERRORS = range(5, 11)
PLANES = 11
# The sources of an answer. The third is Bayes or the last target.
FROM_TREE, FROM_NETWORK, FROM_THIRD = range(3)


@struct
class Scale(Struct):
    """Where a number usually lies."""

    centre: f64
    spread: f64  # the mean distance from the centre; 0 until the number has varied
    lean: f64  # the mean of those distances with their signs
    outliers: i64  # how many values in a row lay far out


@struct
class Input(Struct):
    """A numeric feature's presence, a nominal value, or one of a number's two curves."""

    key: i64  # 0 for the bias and for curves
    feature: i32  # the hash of the feature's name
    scale: Scale
    mass: f32  # records that had it, halved at each ageing
    energy: f32  # the sum of its squared gradients at the hidden units
    effect: f32  # the sum of how far it moved sampled answers, halved likewise
    curves: i32  # the input for a number's standard score, followed by that for its square; or 0
    owner: i32  # of a curve, only while inputs are moved; else 0
    is_common: flag  # only common inputs reach the hidden units


@struct
class Clue(Struct):
    """One entry of the record in hand."""

    key: i64
    feature: i64
    value: f64  # NaN for a nominal one
    score: f32  # the standard score, if `curves`
    effect: f32  # on the answer, once it is explained
    input: i32  # or 0, if the key has none yet
    curves: i32


@struct
class Signal(Struct):
    """An input that the record in hand excites."""

    input: i32
    clue: i32
    strength: f32
    is_common: flag


@struct
class Duty(Struct):
    """Whether a helper earns its cost."""

    use: f64  # how much it has done for the answers since the last review
    rest: i64  # reviews that it sits out
    weight: f64  # in the mix, as last reported


@struct
class Run(Struct):
    """The latest records, as far as they are of one class."""

    label: i64
    chance: f64  # of that many in a row, if records came in random order


@struct
class Helpers(Struct):
    is_on: flag
    is_regressor: flag
    is_late: flag  # the trees had learned before the helpers began
    ageing_period: i64  # in records
    # What has been learned.
    learned: i64  # records
    until_ageing: i64
    mass: f64  # records, halved at each ageing
    mean_weight: f64  # weights count relative to this, so their unit does not matter
    n_classes: i64  # 1 for regression
    n_groups: i64  # of eight classes
    n_inputs: i64
    n_keyed: i64  # inputs with a key
    n_guests: i64
    inputs: Span[Input]
    rows: Span[f32]  # by input
    guests: Span[i64]  # keys met once, each with its class, oldest first
    outputs: Span[f32]  # by class: the weights from the hidden units, then their energies
    class_masses: Span[f32]  # weight of records, halved at each ageing
    clue_masses: Span[f32]  # by class: weight of the clues that Bayes counted
    # Mixing. A classifier has a weight for each term; a regressor a share and score for each blend.
    mix: Span[f64]
    doubts: Span[f64]  # the covariance of the weights, or the blends' scores
    target: Scale
    last_target: f64
    mean_error: f64
    leash: f64  # regression: how far a helper may pull the tree's answer
    run: Run
    sorted_share: f64  # of the recent records, those in unlikely runs
    calm: f64  # how much the prior missed of the latest records, while the tree was sure and right
    surprise: f64  # since the last review
    network: Duty
    bayes: Duty  # or the last target's
    # Derived from the above, or about the record in hand. None of it is saved.
    index: Span[i64]  # open addressing, from key to input or guest
    n_clues: i64
    n_signals: i64
    clues: Span[Clue]
    signals: Span[Signal]
    hidden: Span[f32]  # the units' activity, then their errors
    by_class: Span[f32]
    slopes: Span[f64]  # of the loss, by term or blend
    steps: Span[f64]
    tree_weight: f64
    tree_number: f64  # regression: the answers of the tree and of the network
    network_number: f64


@inlined
def row_length(n_groups: int) -> int:
    return HIDDEN + n_groups * PARTS * SINGLES


@inlined
def row_of_input(helpers: Helpers, number: int) -> Span[f32]:
    length = row_length(helpers.n_groups)
    return part(helpers.rows, number * length, length)


@inlined
def group_of(group: int, which: int) -> int:
    """Return where a row has one of the four parts for a group of classes."""
    return HIDDEN_GROUPS + PARTS * group + which


@inlined
def cell_of(label: int, which: int) -> int:
    return group_of(label // SINGLES, which) * SINGLES + label % SINGLES


@inlined
def plane(helpers: Helpers, which: int) -> Span[f32]:
    length = helpers.n_groups * SINGLES
    return part(helpers.by_class, which * length, length)
