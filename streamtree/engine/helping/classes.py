"""Mixing probabilities: a softmax over a weighted sum of log odds.

The weights follow the log loss by a Kalman filter. Its steps are in units of what the records have
told so far, so one positive in a thousand calibrates it as well as even classes do.
"""

from streamtree.engine.helping import bayes, network
from streamtree.engine.helping.layout import (
    BAYES,
    BAYES_ODDS,
    ERRORS,
    FROM_NETWORK,
    FROM_THIRD,
    LOG_PRIOR,
    MIXED,
    NETWORK,
    NETWORK_ODDS,
    PRIOR,
    SCORES,
    TERMS,
    TREE,
    TREE_ODDS,
    Helpers,
    plane,
)
from streamtree.engine.helping.runs import is_sorted
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import least, most, resized
from streamtree.engine.jit.singles import (
    SINGLES,
    exp,
    filled,
    get,
    higher,
    highest,
    if_positive,
    log,
    only_at,
    put,
    summed,
)

# The weights at first: of a new model, and of one whose tree has learned without helpers.
FIRST_MIX, TREE_ALONE = (0.4, 0.35, 0.25, 1.0, 0.0), (1.0, 0.0, 0.0, 1.0, 0.0)
# Their variance at first. Each unit of surprise takes it this share of the way back there.
FIRST_DOUBT, FORGETTING = 1 / 16, 3e-4
# The share of a record's information that is read from its gradient, not from the probabilities.
# It keeps a confident mistake from throwing the weights far.
CAUTION = 0.4
# No source may put a class below this multiple of its prior.
LEAST_ODDS, LEAST_BAYES_ODDS = 0.01, 0.002
USE_OF_PULL = 8.0  # puts a helper's use on the scale of a share of the surprise
SORTED_HORIZON = 8192  # records
LOWEST_SCORE = -30.0  # below the highest
# The network skips a record whose error is less than this share of the prior's.
LEAST_SURPRISE = 0.15
# This share of the network's error is that of the mix, so it learns most what the others miss.
JOINT = 0.25


@kernel
def _softmax(helpers: Helpers, into: int, prior_weight: float) -> None:
    """Turn the SCORES into probabilities. A class with no prior gets none."""
    scores, result, prior = plane(helpers, SCORES), plane(helpers, into), plane(helpers, PRIOR)
    tops = filled(-1e30)
    for group in range(helpers.n_groups):
        whole = get(scores, group) + get(plane(helpers, LOG_PRIOR), group) * prior_weight
        whole = if_positive(get(prior, group), whole, -1e30)
        put(result, group, whole)
        tops = higher(tops, whole)
    top, masses = highest(tops), filled(0.0)
    for group in range(helpers.n_groups):
        mass = exp(higher(get(result, group) - top, LOWEST_SCORE))
        mass = if_positive(get(prior, group), mass, 0.0)
        put(result, group, mass)
        masses = masses + mass
    mass_of_all = most(summed(masses), 1.0)
    for group in range(helpers.n_groups):
        put(result, group, get(result, group) / mass_of_all)


@inlined
def _set_odds(helpers: Helpers, source: int, into: int, floor: float) -> None:
    for group in range(helpers.n_groups):
        prior = higher(get(plane(helpers, PRIOR), group), 1e-12)
        put(plane(helpers, into), group, log(get(plane(helpers, source), group) / prior + floor))


@inlined
def _take_tree(helpers: Helpers, answer: Span[f64]) -> None:
    """Set the tree's planes and the prior, which covers the classes that the tree allows."""
    tree, prior, masses = plane(helpers, TREE), plane(helpers, PRIOR), filled(0.0)
    put(tree, helpers.n_groups - 1, 0.0)
    for label in range(helpers.n_classes):
        tree[label] = most(answer[label], 1e-12) if answer[label] > 0 else 0.0
    for group in range(helpers.n_groups):
        mass = if_positive(get(tree, group), get(helpers.class_masses, group) + 0.5, 0.0)
        put(prior, group, mass)
        masses = masses + mass
    mass_of_all = most(summed(masses), 0.5)
    for group in range(helpers.n_groups):
        share = get(prior, group) / mass_of_all
        put(prior, group, share)
        put(plane(helpers, LOG_PRIOR), group, log(higher(share, 1e-12)))
    _set_odds(helpers, TREE, TREE_ODDS, LEAST_ODDS)


@kernel
def mix(helpers: Helpers, answer: Span[f64]) -> None:
    """Set the MIXED probabilities, given the tree's."""
    _take_tree(helpers, answer)
    for group in range(helpers.n_groups):
        put(plane(helpers, NETWORK_ODDS), group, 0.0)
        put(plane(helpers, BAYES_ODDS), group, 0.0)
    if not helpers.network.rest:
        network.score(helpers)
        _softmax(helpers, NETWORK, 1.0)
        _set_odds(helpers, NETWORK, NETWORK_ODDS, LEAST_ODDS)
    if not helpers.bayes.rest:
        bayes.score(helpers)
        _softmax(helpers, BAYES, 1.0)
        _set_odds(helpers, BAYES, BAYES_ODDS, LEAST_BAYES_ODDS)
    for group in range(helpers.n_groups):
        scores = filled(0.0)
        for term in range(TERMS):
            scores = scores + get(plane(helpers, term), group) * helpers.mix[term]
        put(plane(helpers, SCORES), group, scores)
    _softmax(helpers, MIXED, 0.0)


@inlined
def give(helpers: Helpers, answer: Span[f64]) -> None:
    """Replace the tree's probabilities with the mixed ones, which sum to 1 as 64-bit floats too."""
    mixed, mass = plane(helpers, MIXED), 0.0
    for label in range(helpers.n_classes):
        mass += mixed[label]
    for label in range(helpers.n_classes if mass else 0):
        answer[label] = mixed[label] / mass


@kernel
def _reweigh(helpers: Helpers, label: int, weight: float, surprise: float) -> None:
    mixed, doubts = plane(helpers, MIXED), helpers.doubts
    gradient, step = helpers.slopes, helpers.steps
    for term in range(TERMS):
        values, mean = plane(helpers, term), filled(0.0)
        for group in range(helpers.n_groups):
            mean = mean + get(mixed, group) * (values[label] - get(values, group))
        gradient[term] = summed(mean)
    # To second order, the loss that a helper saves. Its weight alone says little: that of a helper
    # with nothing to tell wanders freely.
    helpers.network.use += USE_OF_PULL * (helpers.mix[NETWORK_ODDS] * gradient[NETWORK_ODDS]) ** 2
    helpers.bayes.use += USE_OF_PULL * (helpers.mix[BAYES_ODDS] * gradient[BAYES_ODDS]) ** 2
    curvature, along = weight * (CAUTION + (1 - CAUTION) * (1 - surprise) / surprise), 0.0
    for term in range(TERMS):
        amount = 0.0
        for other in range(TERMS):
            amount += doubts[TERMS * term + other] * gradient[other]
        step[term] = amount
        along += amount * gradient[term]
    damping, forgotten = 1 / (1 + curvature * along), least(FORGETTING * weight * surprise, 1.0)
    for term in range(TERMS):
        helpers.mix[term] += weight * damping * step[term]
        for other in range(TERMS):
            doubt = doubts[TERMS * term + other] - curvature * damping * (step[term] * step[other])
            doubts[TERMS * term + other] = doubt * (1 - forgotten)
        doubts[(TERMS + 1) * term] += forgotten * FIRST_DOUBT


@inlined
def _train_network(helpers: Helpers, label: int, weight: float) -> None:
    own, mixed = plane(helpers, NETWORK), plane(helpers, MIXED)
    surprise = 1 - (own[label] * (1 - JOINT) + mixed[label] * JOINT)
    if surprise > LEAST_SURPRISE * (1 - plane(helpers, PRIOR)[label]):
        for group in range(helpers.n_groups):
            guess = get(own, group) * (1 - JOINT) + get(mixed, group) * JOINT
            errors = only_at(label - group * SINGLES) - guess
            put(plane(helpers, ERRORS), group, errors * weight)
        network.train(helpers, surprise * weight, 1.0)


@kernel
def train(helpers: Helpers, label: int, weight: float) -> float:
    """Learn the class of the last `mix`. Return the surprise: what its probability lacked of 1."""
    if not helpers.network.rest:
        _train_network(helpers, label, weight)
    if not helpers.bayes.rest:
        bayes.train(helpers, label, weight)
    helpers.class_masses[label] += weight
    surprise = 1 - plane(helpers, MIXED)[label]
    prior = plane(helpers, PRIOR)[label]
    in_run = is_sorted(helpers.run, label, prior)
    helpers.sorted_share += (in_run - helpers.sorted_share) / least(
        helpers.learned + 1, SORTED_HORIZON
    )
    if surprise > 1e-5 and prior and not in_run:
        _reweigh(helpers, label, weight, surprise)
    return surprise


@kernel
def take_back(helpers: Helpers, label: int, weight: float) -> None:
    """Make the next `train` a correction: from this class, which was learned for the record."""
    for group in range(helpers.n_groups):
        put(plane(helpers, NETWORK), group, only_at(label - group * SINGLES))
        put(plane(helpers, MIXED), group, only_at(label - group * SINGLES))
    helpers.class_masses[label] = most(helpers.class_masses[label] - weight, 0.0)
    if not helpers.bayes.rest:
        bayes.take_back(helpers, label, weight)


@inlined
def weight_of(helpers: Helpers, source: int) -> float:
    if source == FROM_NETWORK:
        return 0.0 if helpers.network.rest else helpers.mix[NETWORK_ODDS]
    if source == FROM_THIRD:
        return 0.0 if helpers.bayes.rest else helpers.mix[BAYES_ODDS]
    # Near even odds, a probability moves a quarter as far as its log odds.
    return helpers.mix[TREE_ODDS] + helpers.mix[TREE] / 4


@kernel
def start(helpers: Helpers) -> None:
    helpers.mix = resized(helpers.mix, TERMS)
    helpers.doubts = resized(helpers.doubts, TERMS**2)
    for term in range(TERMS):
        helpers.mix[term] = TREE_ALONE[term] if helpers.is_late else FIRST_MIX[term]
    doubt_again(helpers)


@kernel
def doubt_again(helpers: Helpers) -> None:
    for at in range(TERMS * TERMS):
        helpers.doubts[at] = 0.0 if at % (TERMS + 1) else FIRST_DOUBT


@kernel
def add_effects(helpers: Helpers) -> None:
    """Add to each clue how it moved the log odds of the likeliest class against the next."""
    mixed, first, second = plane(helpers, MIXED), 0, 0
    for label in range(1, helpers.n_classes):
        if mixed[label] > mixed[first]:
            first, second = label, first
        elif mixed[label] > mixed[second] or first == second:
            second = label
    for label, sign in ((first, 1.0), (second, -1.0)):
        if not helpers.network.rest:
            network.add_effects(helpers, label, sign * helpers.mix[NETWORK_ODDS])
        if not helpers.bayes.rest:
            bayes.add_effects(helpers, label, sign * helpers.mix[BAYES_ODDS])
