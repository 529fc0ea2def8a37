"""What the engine asks of the helpers. For each record, in this order:

1. `open_record`, then `add_clue` for each of its entries.
2. `advise`, which turns the trees' answer into the model's. It changes nothing learned.
3. To learn it: `prepare`, which may fail for lack of memory, and then `teach`, which cannot.
"""

import math

from streamtree.engine.helping import bayes, classes, inputs, network, numbers
from streamtree.engine.helping.layout import (
    FROM_NETWORK,
    FROM_THIRD,
    FROM_TREE,
    PRIOR,
    Duty,
    Helpers,
    plane,
)
from streamtree.engine.helping.scaling import (
    LARGEST_NUMBER,
    clipped,
    follow,
    is_steady,
    standard_score,
)
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import hash_number
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import clear, least, likely, most, resized
from streamtree.engine.jit.singles import get, put

# Entries of one record that the helpers read.
MOST_CLUES = 2**14
# Records that they learn before they have a say.
WARM_UP, REGRESSION_WARM_UP = 32, 8
# With this share of the records sorted by class, the network knows little but the last class.
MOSTLY_SORTED = 1 / 3
# After records in a row to which the tree gave this probability, they wait for one that it is less
# sure of. Each counts for what its prior lacks of 1, but at least this: rare classes hide long.
SURE, CALM, LEAST_CALMING = 0.99, 256.0, 1 / 32
# A review comes after this much surprise. A helper with less use than this share sits some out.
REVIEW_SURPRISE, LEAST_USE, RESTED_REVIEWS = 256.0, 0.04, 7
# The heaviest record, in mean weights, and the records that their mean follows.
LARGEST_WEIGHT, WEIGHT_HORIZON = 1000.0, 8192.0
# Counts are halved once in each window, but within these numbers of records.
SHORTEST_AGEING, LONGEST_AGEING = 256, 2**16
# One record in this many is explained as it is learned, to find the strongest features.
SAMPLED = 32


@inlined
def is_calm(helpers: Helpers) -> bool:
    return helpers.calm >= CALM


@inlined
def reads_clues(helpers: Helpers) -> bool:
    return not (helpers.network.rest and (helpers.is_regressor or helpers.bayes.rest))


@inlined
def has_say(helpers: Helpers) -> bool:
    warm_up = REGRESSION_WARM_UP if helpers.is_regressor else WARM_UP
    is_trusted = helpers.learned >= warm_up and helpers.sorted_share < MOSTLY_SORTED
    return is_trusted and not is_calm(helpers)


@inlined
def open_record(helpers: Helpers, n_entries: int) -> None:
    if helpers.n_classes and not helpers.index.length:  # they have just been loaded
        inputs.reserve(helpers, 0, helpers.n_classes)
    helpers.n_clues, count = 0, least(n_entries, MOST_CLUES)
    if 3 * count >= helpers.signals.length:
        helpers.clues = resized(helpers.clues, count + 1)
        helpers.signals = resized(helpers.signals, 3 * count + 1)


@inlined
def add_clue(helpers: Helpers, feature: int, nominal_value: int, number: float) -> None:
    """Add an entry by its hashes. A number has `nominal_value` 0, and a nominal value NaN."""
    if helpers.n_clues < MOST_CLUES:
        clue = helpers.clues[helpers.n_clues]
        clue.key, clue.feature = inputs.key_of(feature, nominal_value), feature
        clue.value = clipped(number, LARGEST_NUMBER) if number == number else math.nan
        helpers.n_clues += 1


@kernel
def add_stranger(helpers: Helpers, feature: int, number: float) -> None:
    """Add a number under a name that the trees do not know, and so may be a nominal feature's."""
    if helpers.n_classes and not inputs.find(helpers, inputs.key_of(feature, 0)):
        add_clue(helpers, feature, hash_number(number), math.nan)
    else:
        add_clue(helpers, feature, 0, number)


@kernel
def _think(helpers: Helpers, answer: Span[f64]) -> float:
    """Look the clues up and mix the answers. Return a regressor's number."""
    for at in range(helpers.n_clues):
        clue = helpers.clues[at]
        clue.input = inputs.find(helpers, clue.key)
        known = helpers.inputs[clue.input]
        clue.curves = known.curves if is_steady(known.scale) and clue.value == clue.value else 0
        if clue.curves:
            clue.score = standard_score(known.scale, clue.value)
    if helpers.is_regressor:
        return numbers.mix(helpers, answer[0])
    classes.mix(helpers, answer)
    return 0.0


@inlined
def advise(helpers: Helpers, own: Span[f64], answer: Span[f64]) -> None:
    """Given the trees' `own` answer, and a copy of it, make the copy the model's answer."""
    number = _think(helpers, own)
    if helpers.is_regressor:
        answer[0] = number
    else:
        classes.give(helpers, answer)


@inlined
def _weight_of(helpers: Helpers, source: int) -> float:
    if helpers.is_regressor:
        return numbers.weight_of(helpers, source)
    return classes.weight_of(helpers, source)


@kernel
def report_weights(helpers: Helpers) -> None:
    helpers.tree_weight = _weight_of(helpers, FROM_TREE)
    helpers.network.weight = _weight_of(helpers, FROM_NETWORK)
    helpers.bayes.weight = _weight_of(helpers, FROM_THIRD)


@kernel
def explain(helpers: Helpers) -> None:
    """Set each clue's effect on the answer that the helpers last mixed."""
    for at in range(helpers.n_clues):
        helpers.clues[at].effect = 0.0
    if helpers.is_regressor:
        numbers.add_effects(helpers)
    else:
        classes.add_effects(helpers)


@inlined
def _is_sure(helpers: Helpers, own: Span[f64], target: float) -> bool:
    return not helpers.is_regressor and own[int(target)] >= SURE


@inlined
def wants(helpers: Helpers, own: Span[f64], target: float) -> bool:
    return helpers.is_on and not (is_calm(helpers) and _is_sure(helpers, own, target))


@inlined
def _classes_needed(helpers: Helpers, own: Span[f64], target: float) -> int:
    """A frame names its classes ahead of time. Only those that were learned may count."""
    n_classes = 1 if helpers.is_regressor else most(helpers.n_classes, int(target) + 1)
    for later in range(n_classes, own.length):
        if own[later] > 0:
            n_classes = later + 1
    return n_classes


@inlined
def prepare(helpers: Helpers, own: Span[f64], target: float) -> None:
    """Make room to learn the record in hand, each of whose clues may bring three inputs."""
    n_new, n_classes = 3 * helpers.n_clues, _classes_needed(helpers, own, target)
    if not likely(inputs.has_reserved(helpers, n_new, n_classes)):
        inputs.reserve(helpers, n_new, n_classes)
    if not helpers.learned and helpers.is_regressor:
        numbers.start(helpers)
    elif not helpers.learned:
        classes.start(helpers)


@kernel
def _meet_clues(helpers: Helpers) -> None:
    """Count the record's inputs, and follow its numbers."""
    for at in range(helpers.n_clues):
        clue = helpers.clues[at]
        known = helpers.inputs[clue.input]
        if not clue.input:
            continue
        known.mass += 1
        known.is_common = inputs.is_common(helpers, known.mass)
        if clue.value == clue.value:
            follow(known.scale, clue.value, known.mass - 1)
            if not known.curves and known.scale.spread and inputs.has_room(helpers, 2):
                known.curves = inputs.add_input(helpers, 3 * clue.key + 1)
                inputs.add_input(helpers, 3 * clue.key + 2)


@kernel
def _admit_clues(helpers: Helpers, label: int) -> None:
    for at in range(helpers.n_clues):
        clue = helpers.clues[at]
        if not clue.input:
            earlier_label = inputs.admit(helpers, at, label)
            if clue.input and not (helpers.is_regressor or helpers.bayes.rest):
                bayes.count(helpers, clue.input, earlier_label, 1.0)


@inlined
def _review(duty: Duty, surprise: float) -> None:
    if duty.rest:
        duty.rest -= 1
    elif duty.use < LEAST_USE * surprise:
        duty.rest = RESTED_REVIEWS
    duty.use = 0.0


@inlined
def _keep_watch(helpers: Helpers, surprise: float) -> None:
    helpers.surprise += surprise
    if helpers.surprise >= REVIEW_SURPRISE:
        _review(helpers.network, helpers.surprise)
        _review(helpers.bayes, helpers.surprise)
        helpers.surprise = 0.0


@kernel
def _age(helpers: Helpers, share: float) -> None:
    helpers.until_ageing = helpers.ageing_period
    inputs.age_inputs(helpers, share)
    bayes.age(helpers, share)
    for group in range(helpers.n_groups):
        put(helpers.class_masses, group, get(helpers.class_masses, group) * share)


@kernel
def follow_cut(helpers: Helpers, n_kept: int) -> None:
    """Let all that was learned weigh as much as the records that a drift cut keeps."""
    if not helpers.learned:
        return
    _age(helpers, least(n_kept / helpers.mass, 1.0))
    network.refresh(helpers)
    helpers.network.rest, helpers.bayes.rest, helpers.calm = 0, 0, 0.0
    if not helpers.is_regressor:
        classes.doubt_again(helpers)


@kernel
def start_over(helpers: Helpers) -> None:
    """Forget all. Whatever is read of the spans later is written first."""
    helpers.learned = helpers.n_classes = helpers.n_groups = 0
    helpers.n_inputs = helpers.n_keyed = helpers.n_guests = 0
    helpers.mass = helpers.mean_weight = helpers.surprise = helpers.calm = 0.0
    helpers.last_target = helpers.mean_error = helpers.leash = helpers.sorted_share = 0.0
    helpers.until_ageing, helpers.is_late = helpers.ageing_period, False
    clear(helpers.target)
    clear(helpers.run)
    clear(helpers.network)
    clear(helpers.bayes)
    inputs.fill_index(helpers)


@inlined
def _relative_weight(helpers: Helpers, weight: float) -> float:
    rate = 1 / least(helpers.learned + 1.0, WEIGHT_HORIZON)
    helpers.mean_weight += rate * (weight - helpers.mean_weight)
    return least(weight / helpers.mean_weight, LARGEST_WEIGHT)


@kernel
def teach(helpers: Helpers, own: Span[f64], target: float, weight: float, advised: bool) -> None:
    """Learn the record in hand. `advised` says that `advise` has just been given it."""
    label, n_classes = (
        0 if helpers.is_regressor else int(target),
        _classes_needed(helpers, own, target),
    )
    if n_classes > helpers.n_classes:
        inputs.add_classes(helpers, n_classes)
        advised = False
    if not advised:
        _think(helpers, own)
    if _is_sure(helpers, own, target):
        helpers.calm += most(1 - plane(helpers, PRIOR)[label], LEAST_CALMING)
    else:
        helpers.calm = 0.0
    if helpers.learned % SAMPLED == SAMPLED - 1:
        explain(helpers)
        for at in range(helpers.n_clues):
            helpers.inputs[helpers.clues[at].input].effect += abs(helpers.clues[at].effect)
    _admit_clues(helpers, label)
    weight, was_read = _relative_weight(helpers, weight), reads_clues(helpers)
    if helpers.is_regressor:
        _keep_watch(helpers, numbers.train(helpers, target, weight))
    else:
        _keep_watch(helpers, classes.train(helpers, label, weight))
    helpers.learned += 1
    if was_read:
        helpers.mass += 1
        _meet_clues(helpers)
        inputs.limit_guests(helpers)
        helpers.until_ageing -= 1
        if helpers.until_ageing <= 0:
            _age(helpers, 0.5)


@kernel
def correct(helpers: Helpers, own: Span[f64], old: float, new: float, weight: float) -> None:
    """Learn that the record in hand, which was learned with the target `old`, has `new`."""
    if not helpers.learned or old == new:
        return
    n_classes = _classes_needed(helpers, own, new)
    if n_classes > helpers.n_classes:
        inputs.add_classes(helpers, n_classes)
    _think(helpers, own)
    weight, helpers.calm = least(weight / helpers.mean_weight, LARGEST_WEIGHT), 0.0
    if helpers.is_regressor:
        numbers.correct(helpers, old, new, weight)
        return
    if old < helpers.n_classes:
        classes.take_back(helpers, int(old), weight)
    classes.train(helpers, int(new), weight)
