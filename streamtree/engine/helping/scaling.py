"""Standard scores of numbers of any size, which outliers disturb little."""

import math

from streamtree.engine.helping.layout import Scale
from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.primitives import least, likely, most

# A scale follows about this many of the latest values.
HORIZON = 8192.0
# Spreads from the centre beyond which a value pulls no harder.
REACH = 10.0
LARGEST_SCORE = 3.0
LARGEST_LEAN = 0.9  # in spreads
# Numbers are cut to this size, so that their differences are finite.
LARGEST_NUMBER = 1e300


@inlined
def clipped(number: float, size: float) -> float:
    return most(-size, least(size, number))


@inlined
def is_steady(scale: Scale) -> bool:
    """Return whether a number varies around its centre, where a clock or a counter runs ahead.

    What was learned of one that runs ahead would mislead on any record later than the next.
    """
    return abs(scale.lean) < LARGEST_LEAN * scale.spread


@inlined
def standard_score(scale: Scale, value: float) -> float:
    """Return a value's distance from the centre, in spreads near it and in their root far out."""
    distance = clipped((value - scale.centre) / scale.spread, 100.0)
    return clipped(2 * distance / (1 + math.sqrt(1 + abs(distance))), LARGEST_SCORE)


@inlined
def follow(scale: Scale, value: float, count: float) -> None:
    """Move a scale toward the latest of `count` values."""
    distance = value - scale.centre
    if likely(abs(distance) <= REACH * scale.spread) or scale.spread == 0:
        scale.outliers = 0
    else:
        # A run of far values is a change of scale, so each may pull twice as hard as the last.
        distance = clipped(distance, REACH * scale.spread * (1 << least(scale.outliers, 60)))
        scale.outliers += 1
    rate = 1 / least(most(count, 2.0), HORIZON)
    scale.centre += rate * distance
    scale.spread += rate * (abs(distance) - scale.spread)
    scale.lean += rate * (distance - scale.lean)
