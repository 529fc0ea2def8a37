"""Mixing numbers: eight blends of the tree, the network and the last target.

Each blend's share follows its recent absolute error, so the answer lies between the three.
"""

import math

from streamtree.engine.helping import network
from streamtree.engine.helping.layout import (
    ERRORS,
    FROM_NETWORK,
    FROM_THIRD,
    SCORES,
    Helpers,
    plane,
)
from streamtree.engine.helping.scaling import REACH, clipped, follow
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import least, most, resized
from streamtree.engine.jit.singles import (
    SINGLES,
    exp,
    get,
    higher,
    highest,
    if_positive,
    only_at,
    put,
    summed,
)

BLENDS = SINGLES
NETWORK_PARTS = (0.0, 0.25, 0.5, 0.75, 1.0, 0.0, 0.125, 0.0)
LAST_PARTS = (0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.75, 1.0)
# A blend's score keeps this share with each record, and loses this multiple of its relative error.
MEMORY, LEARNING_RATE = 0.99, 0.5
# A blend whose score is this far behind the best has no share.
LARGEST_LAG = 12.0
# The most that one record counts for, in mean errors.
LARGEST_LOSS = 20.0
# Helpers mend errors of up to this multiple of the tree's largest, which fades by this share a
# record. A larger gap means that the record is unlike the latest ones, as when a model that learned
# sorted records is asked about the first, and then only the tree knows.
LEASH, LEASH_MEMORY = 2.0, 0.999
# Errors on numbers do not shrink as those on classes do, so the network takes smaller steps.
PACE = 1 / 3
# The surprise of a record, which times the reviews.
SURPRISE = 1 / 8


@kernel
def start(helpers: Helpers) -> None:
    helpers.mix = resized(helpers.mix, BLENDS)
    helpers.doubts = resized(helpers.doubts, BLENDS)
    for blend in range(BLENDS):
        helpers.mix[blend] = 0.0 if blend else 1.0
        helpers.doubts[blend] = -2 * LARGEST_LAG if blend and helpers.is_late else 0.0


@inlined
def weight_of(helpers: Helpers, source: int) -> float:
    of_network = of_last = 0.0
    for blend in range(BLENDS):
        of_network += helpers.mix[blend] * NETWORK_PARTS[blend]
        of_last += helpers.mix[blend] * LAST_PARTS[blend]
    if helpers.network.rest:
        of_network = 0.0
    if source == FROM_NETWORK:
        return of_network
    return of_last if source == FROM_THIRD else 1 - of_network - of_last


@inlined
def _pull(helpers: Helpers, number: float) -> float:
    """Return how far a helper's number draws the tree's. Past the leash, ever less."""
    gap, leash = number - helpers.tree_number, helpers.leash
    return gap if abs(gap) <= leash else leash * (leash / gap)


@inlined
def _blend(helpers: Helpers, of_network: float, of_last: float) -> float:
    toward_network = of_network * _pull(helpers, helpers.network_number)
    return helpers.tree_number + toward_network + of_last * _pull(helpers, helpers.last_target)


@kernel
def mix(helpers: Helpers, tree_number: float) -> float:
    helpers.tree_number = helpers.network_number = tree_number
    if not helpers.network.rest:
        network.score(helpers)
        scale = helpers.target
        helpers.network_number = scale.centre + scale.spread * plane(helpers, SCORES)[0]
    return _blend(helpers, weight_of(helpers, FROM_NETWORK), weight_of(helpers, FROM_THIRD))


@inlined
def _miss(helpers: Helpers, blend: int, target: float) -> float:
    return abs(_blend(helpers, NETWORK_PARTS[blend], LAST_PARTS[blend]) - target)


@inlined
def _penalty(helpers: Helpers, miss: float, weight: float) -> float:
    return LEARNING_RATE * least(miss * (weight / most(helpers.mean_error, 1e-200)), LARGEST_LOSS)


@kernel
def _share_out(helpers: Helpers) -> None:
    shares = plane(helpers, SCORES)
    for blend in range(BLENDS):
        shares[blend] = helpers.doubts[blend]
    lags = higher(get(shares, 0) - highest(get(shares, 0)), -LARGEST_LAG)
    put(shares, 0, if_positive(lags + LARGEST_LAG, exp(lags), 0.0))
    each = 1 / summed(get(shares, 0))
    for blend in range(BLENDS):
        helpers.mix[blend] = shares[blend] * each


@inlined
def _reweigh(helpers: Helpers, target: float, weight: float) -> None:
    mean_error, scores, misses = 0.0, helpers.doubts, helpers.slopes
    for blend in range(BLENDS):
        misses[blend] = _miss(helpers, blend, target)
        mean_error += helpers.mix[blend] * misses[blend]
    if helpers.mean_error:
        mean_error = least(mean_error, LARGEST_LOSS * helpers.mean_error)
    helpers.mean_error += (mean_error - helpers.mean_error) * most(1 / helpers.learned, 1 - MEMORY)
    helpers.leash = most(LEASH_MEMORY * helpers.leash, LEASH * abs(helpers.tree_number - target))
    for blend in range(BLENDS):
        scores[blend] = MEMORY * scores[blend] - _penalty(helpers, misses[blend], weight)
    _share_out(helpers)


@inlined
def _network_error(helpers: Helpers, target: float) -> float:
    return clipped((target - helpers.network_number) / helpers.target.spread, 1.0)


@inlined
def _train_network(helpers: Helpers, error: float) -> None:
    if helpers.target.spread and not helpers.network.rest:
        put(plane(helpers, ERRORS), 0, only_at(0) * error)
        network.train(helpers, 0.0, PACE)


@kernel
def train(helpers: Helpers, target: float, weight: float) -> float:
    """Learn the target of the last `mix`, and return the surprise."""
    if not helpers.learned:
        helpers.target.centre = target
    else:
        _train_network(helpers, weight * _network_error(helpers, target))
        _reweigh(helpers, target, weight)
        helpers.network.use += SURPRISE * weight_of(helpers, FROM_NETWORK)
        follow(helpers.target, target, helpers.mass + 1)
    helpers.last_target = target
    return SURPRISE


@kernel
def correct(helpers: Helpers, old: float, new: float, weight: float) -> None:
    """Learn the difference between two targets of the last `mix`."""
    _train_network(helpers, weight * (_network_error(helpers, new) - _network_error(helpers, old)))
    # `take_back` may just have drawn the leash in, which would make all blends alike.
    leash, helpers.leash = helpers.leash, math.inf
    for blend in range(BLENDS):
        refund = _penalty(helpers, _miss(helpers, blend, old), weight)
        helpers.doubts[blend] += refund - _penalty(helpers, _miss(helpers, blend, new), weight)
    helpers.leash = most(leash, LEASH * abs(helpers.tree_number - new)) if leash else 0.0
    _share_out(helpers)
    follow(helpers.target, new, helpers.mass + 1)


@inlined
def take_back(helpers: Helpers, target: float) -> None:
    """Keep a target that was withdrawn from pulling the next answer, if it was the last or wild."""
    if not (helpers.is_regressor and helpers.learned):
        return
    scale, is_followed = helpers.target, weight_of(helpers, FROM_THIRD) > 0
    if (is_followed and target == helpers.last_target) or abs(
        target - scale.centre
    ) > REACH * scale.spread:
        helpers.leash = 0.0


@inlined
def add_effects(helpers: Helpers) -> None:
    """Add to each clue how it moved the answer, in spreads of the target."""
    if not helpers.network.rest:
        network.add_effects(helpers, 0, weight_of(helpers, FROM_NETWORK))
