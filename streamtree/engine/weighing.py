"""Turning a user's weight into whole units, so that a record can be taken out again exactly.

The unit is a power of ten. It changes, and the trees start over, when a weight needs that.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import likely, most
from streamtree.engine.tree.layout import Model, Store
from streamtree.engine.updating.planting import replant

# The most units in one record, so that no sum overflows.
MOST_UNITS = 1e9
# A weight is rounded only if it keeps four digits, or if the heaviest record leaves no room.
_FINE_ENOUGH = 1e4
_FINEST_UNIT = 1e100


@inlined
def to_units(weight: float, unit: float) -> int:
    return most(int(weight * unit + 0.5), 1)


@kernel
def _better_unit(store: Store, weight: float) -> float:
    unit = store.unit
    while weight * unit > MOST_UNITS:
        unit /= 10
    while weight * unit < _FINE_ENOUGH and unit < _FINEST_UNIT:
        is_whole = abs(to_units(weight, unit) - weight * unit) <= 1e-9 * weight * unit
        if is_whole or 10 * store.heaviest * (unit / store.unit) > MOST_UNITS:
            break
        unit *= 10
    return unit


@inlined
def fits_unit(store: Store, weight: float) -> bool:
    return likely(weight * store.unit == 1) or _better_unit(store, weight) == store.unit


@kernel
def change_unit(model: Model, weight: float) -> None:
    store, unit = model.store, _better_unit(model.store, weight)
    factor = unit / store.unit
    for row in range(model.trees[0].now.oldest, store.end):
        old = store.weights[row]
        if old:
            store.weights[row] = to_units(float(old), factor)
            for number in range(store.n_trees):
                link = model.trees[number].links[row]
                link.weight = link.weight // old * store.weights[row]
    store.unit, store.heaviest = unit, int(store.heaviest * factor + 0.5)
    for number in range(store.n_trees):
        replant(model.trees[number])
