"""A linear model and one hidden layer over the same inputs, learned by AdaGrad.

    score = linear . signals + outputs . max(0, hidden . signals)

The outputs start at 0, so it is linear at first. An energy is a sum of squared gradients, and a
step is divided by its root.
"""

from streamtree.engine.helping.layout import (
    BIAS,
    ENERGY,
    ERRORS,
    HIDDEN,
    HIDDEN_GROUPS,
    LINEAR,
    SCORES,
    Helpers,
    cell_of,
    group_of,
    plane,
    row_of_input,
)
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.memory import Span, f32
from streamtree.engine.jit.primitives import least, part
from streamtree.engine.jit.singles import (
    SINGLES,
    filled,
    get,
    higher,
    if_positive,
    lower,
    put,
    rough_inverse_root,
    summed,
)

LINEAR_RATE, HIDDEN_RATE, OUTPUT_RATE = 0.15, 0.17, 0.25
# Added to energies, so that the first small gradients make small steps.
FIRST_ENERGY, FIRST_HIDDEN_ENERGY = 2.0, 0.03
# Energies stop here, so that steps stay large enough to follow drift.
MOST_ENERGY = 400.0
# A presence weaker than this is in nearly every record, where the bias does its work.
WEAKEST = 1 / 64
# Classes with less than this share of the error do not learn from the hidden units.
LEAST_ERROR = 1 / 256


@inlined
def _signal(helpers: Helpers, clue: int, number: int, strength: float, is_common: bool) -> None:
    signal = helpers.signals[helpers.n_signals]
    signal.clue, signal.input, signal.strength, signal.is_common = clue, number, strength, is_common
    helpers.n_signals += 1


@inlined
def _excite(helpers: Helpers) -> None:
    helpers.n_signals, share = 0, 1 / helpers.mass if helpers.mass else 0.0
    _signal(helpers, 0, BIAS, 1.0, True)
    for at in range(helpers.n_clues):
        clue = helpers.clues[at]
        if not clue.input:
            continue
        known = helpers.inputs[clue.input]
        rarity = 1 - known.mass * share
        if rarity > WEAKEST:
            _signal(helpers, at, clue.input, rarity, known.is_common)
        if clue.curves:
            _signal(helpers, at, clue.curves, clue.score, known.is_common)
            _signal(helpers, at, clue.curves + 1, (clue.score**2 - 1) / 2, known.is_common)


@inlined
def _outputs(helpers: Helpers, label: int) -> Span[f32]:
    return part(helpers.outputs, label * 2 * HIDDEN, 2 * HIDDEN)


@kernel
def score(helpers: Helpers) -> None:
    """Set the signals, the hidden units and the SCORES."""
    _excite(helpers)
    signals, scores = helpers.signals, plane(helpers, SCORES)
    a = b = c = d = filled(0.0)
    for at in range(helpers.n_signals):
        if signals[at].is_common:
            row, strength = row_of_input(helpers, signals[at].input), signals[at].strength
            a, b = a + get(row, 0) * strength, b + get(row, 1) * strength
            c, d = c + get(row, 2) * strength, d + get(row, 3) * strength
    a, b, c, d = higher(a, 0.0), higher(b, 0.0), higher(c, 0.0), higher(d, 0.0)
    put(helpers.hidden, 0, a)
    put(helpers.hidden, 1, b)
    put(helpers.hidden, 2, c)
    put(helpers.hidden, 3, d)
    for group in range(helpers.n_groups):
        linear = filled(0.0)
        for at in range(helpers.n_signals):
            weights = get(row_of_input(helpers, signals[at].input), group_of(group, LINEAR))
            linear = linear + weights * signals[at].strength
        put(scores, group, linear)
    for label in range(helpers.n_classes):
        out = _outputs(helpers, label)
        scores[label] += summed(
            (get(out, 0) * a + get(out, 1) * b) + (get(out, 2) * c + get(out, 3) * d)
        )


@inlined
def _step(row: Span[f32], apart: int, directions: Span[f32], size: float, rate: float) -> None:
    """Move a row's first lanes along `size * directions`. Their energies are `apart` groups on."""
    gradient = get(directions, 0) * size
    energy = get(row, apart) + gradient * gradient
    put(row, apart, lower(energy, MOST_ENERGY))
    put(row, 0, get(row, 0) + gradient * rate * rough_inverse_root(energy + FIRST_ENERGY))


@inlined
def _from_group(floats: Span[f32], group: int) -> Span[f32]:
    return part(floats, group * SINGLES, floats.length - group * SINGLES)


@inlined
def _pass_back(helpers: Helpers, label: int, error: float) -> None:
    """Add a class's error to those of the active hidden units."""
    hidden, out = helpers.hidden, _outputs(helpers, label)
    for group in range(HIDDEN_GROUPS):
        blame = if_positive(get(hidden, group), get(out, group) * error, 0.0)
        put(hidden, HIDDEN_GROUPS + group, get(hidden, HIDDEN_GROUPS + group) + blame)


@inlined
def _clear_blame(helpers: Helpers) -> None:
    for group in range(HIDDEN_GROUPS):
        put(helpers.hidden, HIDDEN_GROUPS + group, 0.0)


@kernel
def train(helpers: Helpers, largest_error: float, pace: float) -> None:
    """Learn from the ERRORS of the last `score`. `pace` multiplies the rates."""
    errors, hidden = plane(helpers, ERRORS), helpers.hidden
    _clear_blame(helpers)
    for label in range(helpers.n_classes):
        if abs(errors[label]) > LEAST_ERROR * largest_error:
            _pass_back(helpers, label, errors[label])
            for group in range(HIDDEN_GROUPS):
                out, active = (
                    _from_group(_outputs(helpers, label), group),
                    _from_group(hidden, group),
                )
                _step(out, HIDDEN_GROUPS, active, errors[label], pace * OUTPUT_RATE)
    a, b = get(hidden, HIDDEN_GROUPS), get(hidden, HIDDEN_GROUPS + 1)
    c, d = get(hidden, HIDDEN_GROUPS + 2), get(hidden, HIDDEN_GROUPS + 3)
    mean_square = summed((a * a + b * b) + (c * c + d * d)) / HIDDEN
    for at in range(helpers.n_signals):
        signal = helpers.signals[at]
        row, strength = row_of_input(helpers, signal.input), signal.strength
        for group in range(helpers.n_groups):
            linear = _from_group(row, group_of(group, LINEAR))
            _step(linear, ENERGY - LINEAR, _from_group(errors, group), strength, pace * LINEAR_RATE)
        if signal.is_common:
            # One energy serves all of an input's hidden weights.
            excited = helpers.inputs[signal.input]
            energy = excited.energy + mean_square * strength * strength
            excited.energy = least(energy, MOST_ENERGY)
            size = rough_inverse_root(energy + FIRST_HIDDEN_ENERGY) * (
                pace * HIDDEN_RATE * strength
            )
            put(row, 0, get(row, 0) + a * size)
            put(row, 1, get(row, 1) + b * size)
            put(row, 2, get(row, 2) + c * size)
            put(row, 3, get(row, 3) + d * size)


@kernel
def add_effects(helpers: Helpers, label: int, factor: float) -> None:
    """Add to each clue's effect its part of a class's score. The active units make it a sum."""
    _clear_blame(helpers)
    _pass_back(helpers, label, 1.0)
    for at in range(1, helpers.n_signals):
        signal = helpers.signals[at]
        row, through = row_of_input(helpers, signal.input), filled(0.0)
        for group in range(HIDDEN_GROUPS if signal.is_common else 0):
            through = through + get(row, group) * get(helpers.hidden, HIDDEN_GROUPS + group)
        slope = row[cell_of(label, LINEAR)] + summed(through)
        helpers.clues[signal.clue].effect += factor * signal.strength * slope


@kernel
def refresh(helpers: Helpers) -> None:
    """Take the large steps of a new network again."""
    for label in range(helpers.n_classes):
        for group in range(HIDDEN_GROUPS):
            put(_outputs(helpers, label), HIDDEN_GROUPS + group, 0.0)
    for number in range(helpers.n_inputs):
        for group in range(helpers.n_groups):
            put(row_of_input(helpers, number), group_of(group, ENERGY), 0.0)
