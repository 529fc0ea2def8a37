"""Naive Bayes: multinomial over the inputs present, and Gaussian over numbers' standard scores.

What an input's row holds for each class, all 0 at first:

    input          TALLY           EVIDENCE
    a key's own    its count       log(1 + count / PSEUDOCOUNT)
    first curve    the mean        1 / variance - 1
    second curve   variance - 1    -log(variance) / 2
"""

from streamtree.engine.helping.layout import (
    EVIDENCE,
    PRIOR,
    SCORES,
    TALLY,
    Helpers,
    cell_of,
    group_of,
    plane,
    row_of_input,
)
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import scramble
from streamtree.engine.jit.memory import Span, f32
from streamtree.engine.jit.primitives import least, most
from streamtree.engine.jit.singles import SINGLES, get, higher, log, lower, only_at, put

PSEUDOCOUNT = 0.03
# A class's mean and variance start as those of all records, with the weight of this many.
BORROWED = 2.0
# They follow about this many of the rarest class's latest records, and the same stretch of the
# stream for the others. Otherwise whatever was not seen lately would count for the rarest.
HORIZON = 200.0
# An input with this count for a class learns only one in STRIDE of its records, as that many.
WELL_KNOWN, STRIDE = 128.0, 4
LEAST_VARIANCE = 0.01
LARGEST_SQUARE = 25.0  # of a distance in standard deviations
# Features are never independent, so their evidence counts for only this much.
TRUST = 0.4


@inlined
def _add_evidence(helpers: Helpers, at: int, group: int, into: Span[f32]) -> None:
    """Add a clue's log likelihood, without the part that `_normalise` takes."""
    clue, evidence = helpers.clues[at], group_of(group, EVIDENCE)
    amount = get(row_of_input(helpers, clue.input), evidence)
    if clue.curves:
        first, second = row_of_input(helpers, clue.curves), row_of_input(helpers, clue.curves + 1)
        distance = clue.score - get(first, group_of(group, TALLY))
        square = lower(distance * distance * (get(first, evidence) + 1.0), LARGEST_SQUARE)
        amount = amount + (get(second, evidence) - square * 0.5)
    put(into, group, get(into, group) + amount)


@inlined
def _normalise(helpers: Helpers, group: int, n_clues: int, into: Span[f32]) -> None:
    masses = get(helpers.clue_masses, group) + PSEUDOCOUNT * (helpers.n_keyed + 1)
    put(into, group, (get(into, group) - log(masses) * float(n_clues)) * TRUST)


@kernel
def score(helpers: Helpers) -> None:
    """Set the SCORES to the trusted log likelihoods."""
    scores = plane(helpers, SCORES)
    for group in range(helpers.n_groups):
        put(scores, group, 0.0)
        n_known = 0
        for at in range(helpers.n_clues):
            if helpers.clues[at].input:
                _add_evidence(helpers, at, group, scores)
                n_known += 1
        _normalise(helpers, group, n_known, scores)


@kernel
def add_effects(helpers: Helpers, label: int, factor: float) -> None:
    """Add to each clue's effect its part of a class's score."""
    scores, group = plane(helpers, SCORES), label // SINGLES
    for at in range(helpers.n_clues):
        if helpers.clues[at].input:
            put(scores, group, 0.0)
            _add_evidence(helpers, at, group, scores)
            _normalise(helpers, group, 1, scores)
            helpers.clues[at].effect += factor * scores[label]


@inlined
def count(helpers: Helpers, number: int, label: int, weight: float) -> float:
    """Count an input for a class, and return its count."""
    row, group = row_of_input(helpers, number), label // SINGLES
    before = row[cell_of(label, TALLY)]
    counts = get(row, group_of(group, TALLY)) + only_at(label % SINGLES) * weight
    put(row, group_of(group, TALLY), counts)
    put(row, group_of(group, EVIDENCE), log(counts * (1 / PSEUDOCOUNT) + 1.0))
    helpers.clue_masses[label] += weight
    return before + weight


@inlined
def _horizon(helpers: Helpers, label: int) -> float:
    rarest = own = helpers.class_masses[label] + 1
    for other in range(helpers.n_classes):
        if plane(helpers, PRIOR)[other]:
            rarest = least(rarest, helpers.class_masses[other] + 1)
    return HORIZON * own / rarest


@kernel
def train(helpers: Helpers, label: int, record_weight: float) -> None:
    horizon = _horizon(helpers, label)
    # Drawn, as a fixed beat could fall in with the stream's.
    sampled_weight = 0.0 if scramble(helpers.learned) % STRIDE else STRIDE * record_weight
    tally, evidence = group_of(label // SINGLES, TALLY), group_of(label // SINGLES, EVIDENCE)
    for at in range(helpers.n_clues):
        clue = helpers.clues[at]
        held = row_of_input(helpers, clue.input)[cell_of(label, TALLY)]
        weight = record_weight if held < WELL_KNOWN * record_weight else sampled_weight
        if not (clue.input and weight):
            continue
        mass = count(helpers, clue.input, label, weight)
        if clue.curves:
            first, second = (
                row_of_input(helpers, clue.curves),
                row_of_input(helpers, clue.curves + 1),
            )
            rate = only_at(label % SINGLES) * (
                weight / most(least(mass + BORROWED, horizon), weight + BORROWED)
            )
            distance = clue.score - get(first, tally)
            variance = (1.0 - rate) * (get(second, tally) + 1.0 + rate * distance * distance)
            variance = higher(variance, LEAST_VARIANCE)
            put(first, tally, get(first, tally) + rate * distance)
            put(first, evidence, 1.0 / variance - 1.0)
            put(second, tally, variance - 1.0)
            put(second, evidence, log(variance) * -0.5)


@kernel
def take_back(helpers: Helpers, label: int, weight: float) -> None:
    """Take the record in hand out of a class's counts, as far as they still have it."""
    for at in range(helpers.n_clues):
        number = helpers.clues[at].input
        if number:
            held = row_of_input(helpers, number)[cell_of(label, TALLY)]
            count(helpers, number, label, -least(weight, held))
    helpers.clue_masses[label] = most(helpers.clue_masses[label], 0.0)


@kernel
def age(helpers: Helpers, share: float) -> None:
    """Keep a share of each count of the inputs that are left."""
    for group in range(helpers.n_groups):
        put(helpers.clue_masses, group, 0.0)
        for number in range(helpers.n_inputs):
            if helpers.inputs[number].key:
                row = row_of_input(helpers, number)
                counts = get(row, group_of(group, TALLY)) * share
                put(row, group_of(group, TALLY), counts)
                put(row, group_of(group, EVIDENCE), log(counts * (1 / PSEUDOCOUNT) + 1.0))
                put(helpers.clue_masses, group, get(helpers.clue_masses, group) + counts)
