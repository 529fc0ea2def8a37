"""The table of inputs: finding them, admitting new ones, and letting old ones go.

Keys are hashes of names and values, so nothing here depends on the store's slots and codes.
A key met once is only a guest. It gets a row when it comes again, which an id never does.
"""

from streamtree.engine.helping.layout import (
    BIAS,
    HIDDEN,
    PARTS,
    PLANES,
    TERMS,
    Helpers,
    cell_of,
    row_length,
    row_of_input,
)
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import SEED_RANGE, scramble
from streamtree.engine.jit.memory import Span, f32
from streamtree.engine.jit.primitives import clear, least, most, move, part, resized
from streamtree.engine.jit.singles import SINGLES

# An item of the index is a key above these bits, which hold an input, or GUEST and a class.
PLACE_BITS = 20
GUEST = 1 << PLACE_BITS - 1
KEY_RANGE = 1 << 43
# Floats in all rows together: 16 MiB, which is 65,536 inputs with up to eight classes.
MOST_FLOATS = 2**22
MOST_GUESTS = 2**16
# Past this many inputs, a guest that returns gets a row ever more rarely. Frequent values still
# get theirs soon, and ids that come a few times each do not fill the table and the snapshots.
FREE_INPUTS = 4096
# An input is common once it has been in this many records, and in this share of them.
COMMON_MASS, COMMON_SHARE = 4.0, 1 / 512
# At an ageing, an input with less mass than this is let go.
LEAST_MASS = 0.75
FIRST_WEIGHT = 0.4  # the most that a weight to a hidden unit starts at


@inlined
def key_of(feature: int, value: int) -> int:
    """Return the key for the hashes of a feature and its nominal value, or 0 for a number."""
    return scramble(feature << 30 | value) & KEY_RANGE - 1 | 1


@inlined
def _place(helpers: Helpers, key: int) -> int:
    """Return where the index has a key, or would have it."""
    index, mask = helpers.index, helpers.index.length - 1
    at = key >> 1 & mask
    while index[at] and index[at] >> PLACE_BITS != key:
        at = at + 1 & mask
    return at


@inlined
def find(helpers: Helpers, key: int) -> int:
    """Return a key's input, or 0."""
    item = helpers.index[_place(helpers, key)]
    return 0 if item & GUEST else item & GUEST - 1


@kernel
def fill_index(helpers: Helpers) -> None:
    index = helpers.index
    if not index.length:  # they have just been loaded, and `reserve` will make one
        return
    for at in range(index.length):
        index[at] = 0
    for at in range(helpers.n_guests):
        index[_place(helpers, helpers.guests[at] >> PLACE_BITS)] = helpers.guests[at]
    for number in range(helpers.n_inputs):
        key = helpers.inputs[number].key
        if key:
            index[_place(helpers, key)] = key << PLACE_BITS | number


@kernel
def _reserve_index(helpers: Helpers, more: int) -> None:
    length = most(helpers.index.length, 16)
    while length < 2 * (helpers.n_keyed + helpers.n_guests + more):
        length *= 2
    if length > helpers.index.length:
        helpers.index = resized(helpers.index, length)
        fill_index(helpers)


@inlined
def _most_inputs(n_groups: int) -> int:
    return MOST_FLOATS // row_length(n_groups)


@kernel
def _at_least(floats: Span[f32], length: int) -> Span[f32]:
    return resized(floats, length) if floats.length < length else floats


@inlined
def has_reserved(helpers: Helpers, n_new: int, n_classes: int) -> bool:
    n_inputs = helpers.n_inputs + n_new + 1
    return (
        (n_classes == helpers.n_classes)
        & (n_inputs <= helpers.inputs.length)
        & (n_inputs * row_length(helpers.n_groups) <= helpers.rows.length)
        & (helpers.n_guests + n_new <= helpers.guests.length)
        & (2 * (helpers.n_keyed + helpers.n_guests + n_new) <= helpers.index.length)
    )


@kernel
def reserve(helpers: Helpers, n_new: int, n_classes: int) -> None:
    """Make room for `n_new` more inputs or guests, and for the classes. Nothing else changes."""
    n_groups = (n_classes + SINGLES - 1) // SINGLES
    n_inputs = least(helpers.n_inputs + n_new + 1, _most_inputs(n_groups))
    if n_inputs > helpers.inputs.length:
        helpers.inputs = resized(helpers.inputs, n_inputs + n_inputs // 8)
    if n_inputs * row_length(n_groups) > helpers.rows.length:
        roomy = (n_inputs + n_inputs // 8) * row_length(n_groups)
        helpers.rows = resized(helpers.rows, least(roomy, MOST_FLOATS))
    if helpers.n_guests + n_new > helpers.guests.length:
        helpers.guests = resized(helpers.guests, (helpers.n_guests + n_new) * 3 // 2)
    helpers.outputs = _at_least(helpers.outputs, n_classes * 2 * HIDDEN)
    helpers.class_masses = _at_least(helpers.class_masses, n_groups * SINGLES)
    helpers.clue_masses = _at_least(helpers.clue_masses, n_groups * SINGLES)
    helpers.by_class = _at_least(helpers.by_class, PLANES * n_groups * SINGLES)
    if not helpers.hidden.length:
        helpers.slopes = resized(helpers.slopes, SINGLES)
        helpers.steps = resized(helpers.steps, TERMS)
        helpers.hidden = resized(helpers.hidden, 2 * HIDDEN)
    _reserve_index(helpers, n_new)  # last, so that an index shows that all else is there


@kernel
def zero(floats: Span[f32], start: int, stop: int) -> None:
    for at in range(start, stop):
        floats[at] = 0.0


@inlined
def has_room(helpers: Helpers, count: int) -> bool:
    return (helpers.n_inputs + count) * row_length(helpers.n_groups) <= MOST_FLOATS


@kernel
def add_input(helpers: Helpers, seed: int) -> int:
    """Return a new input. `seed` draws its weights to the hidden units."""
    number = helpers.n_inputs
    helpers.n_inputs = number + 1
    clear(helpers.inputs[number])
    row = row_of_input(helpers, number)
    for unit in range(HIDDEN):
        row[unit] = FIRST_WEIGHT * (2 * scramble(seed * HIDDEN + unit) / SEED_RANGE - 1)
    zero(row, HIDDEN, row.length)
    return number


@inlined
def _is_lucky(helpers: Helpers, key: int) -> bool:
    chance = (FREE_INPUTS / most(helpers.n_keyed, 1)) ** 4
    return scramble(key + helpers.learned) < chance * SEED_RANGE


@kernel
def admit(helpers: Helpers, at: int, label: int) -> int:
    """Take in a clue that has no input. If it gets one, return the class it came with before."""
    clue = helpers.clues[at]
    place = _place(helpers, clue.key)
    item = helpers.index[place]
    if not item:
        item = clue.key << PLACE_BITS | GUEST | label
        helpers.index[place] = helpers.guests[helpers.n_guests] = item
        helpers.n_guests += 1
    elif item & GUEST and has_room(helpers, 1) and _is_lucky(helpers, clue.key):
        clue.input = add_input(helpers, 3 * clue.key)
        helpers.index[place] = clue.key << PLACE_BITS | clue.input
        helpers.n_keyed += 1
        new = helpers.inputs[clue.input]
        new.key, new.feature, new.mass = clue.key, clue.feature, 1.0
        new.scale.centre = clue.value if clue.value == clue.value else 0.0
    return item & GUEST - 1


@kernel
def _drop_guests(helpers: Helpers, kept: int) -> None:
    move(helpers.guests, 0, helpers.n_guests - kept, kept)
    helpers.n_guests = kept
    fill_index(helpers)


@inlined
def limit_guests(helpers: Helpers) -> None:
    if helpers.n_guests >= MOST_GUESTS:
        _drop_guests(helpers, MOST_GUESTS // 2)


@inlined
def is_common(helpers: Helpers, mass: float) -> bool:
    return mass >= COMMON_MASS and mass >= COMMON_SHARE * helpers.mass


@kernel
def _keep_heavy(helpers: Helpers, count: int) -> None:
    """Keep those of the first `count` inputs that have the mass, in order."""
    inputs, length = helpers.inputs, row_length(helpers.n_groups)
    kept, helpers.n_keyed = BIAS + 1, 0
    for number in range(BIAS + 1, count):
        each = inputs[number]
        if not (each.mass >= LEAST_MASS if each.key else each.owner):
            continue
        # Curves come after their owner, which tells them where it has moved.
        if each.curves + 2 > count:
            each.curves = 0
        if each.curves:
            inputs[each.curves].owner = inputs[each.curves + 1].owner = kept
        if each.owner:
            inputs[each.owner].curves, each.owner = kept - 1, 0
        helpers.n_keyed += each.key != 0
        move(inputs, kept, number, 1)
        move(helpers.rows, kept * length, number * length, length)
        kept += 1
    helpers.n_inputs = kept
    _drop_guests(helpers, helpers.n_guests // 2)


@kernel
def age_inputs(helpers: Helpers, share: float) -> None:
    """Keep a share of each input's mass, and let the light ones go with the older guests."""
    helpers.mass *= share
    for number in range(BIAS + 1, helpers.n_inputs):
        each = helpers.inputs[number]
        each.mass *= share
        each.effect *= share
        each.is_common &= each.mass >= COMMON_SHARE * helpers.mass
    _keep_heavy(helpers, helpers.n_inputs)


@kernel
def add_classes(helpers: Helpers, n_classes: int) -> None:
    """Widen the rows, for which `reserve` made room. The newest inputs go if they do not fit."""
    zero(helpers.outputs, helpers.n_classes * 2 * HIDDEN, n_classes * 2 * HIDDEN)
    helpers.n_classes, n_groups = n_classes, (n_classes + SINGLES - 1) // SINGLES
    if n_groups == helpers.n_groups:
        return
    if helpers.n_inputs > _most_inputs(n_groups):
        _keep_heavy(helpers, _most_inputs(n_groups))
    old, new = row_length(helpers.n_groups), row_length(n_groups)
    for number in range(helpers.n_inputs - 1, -1, -1):
        move(helpers.rows, number * new, number * old, old)
        zero(part(helpers.rows, number * new, new), old, new)
    zero(helpers.class_masses, helpers.n_groups * SINGLES, n_groups * SINGLES)
    zero(helpers.clue_masses, helpers.n_groups * SINGLES, n_groups * SINGLES)
    helpers.n_groups = n_groups
    if not helpers.n_inputs:
        add_input(helpers, 0)


@kernel
def clear_class(helpers: Helpers, label: int) -> None:
    """Forget a class, whose number another will take."""
    if label >= helpers.n_classes:
        return
    zero(helpers.outputs, label * 2 * HIDDEN, (label + 1) * 2 * HIDDEN)
    helpers.class_masses[label] = helpers.clue_masses[label] = 0.0
    for number in range(helpers.n_inputs):
        for which in range(PARTS):
            row_of_input(helpers, number)[cell_of(label, which)] = 0.0
