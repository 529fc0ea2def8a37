"""The part of the helpers that predictions need, as arrays of fixed types for a snapshot.

Inputs come in this order: the bias, those with a key, and then each pair of curves. Guests, a
resting helper, and the scale of a number that is constant or a clock are left out.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine.helping import state
from streamtree.engine.helping.layout import (
    EVIDENCE,
    HIDDEN,
    LINEAR,
    PARTS,
    TALLY,
    TERMS,
    Helpers,
    cell_of,
    row_length,
)
from streamtree.engine.helping.numbers import BLENDS, LAST_PARTS
from streamtree.engine.helping.scaling import is_steady
from streamtree.engine.jit.singles import SINGLES

if TYPE_CHECKING:
    from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]

TYPES = {
    **{"keys": "<i8", "features": "<i4", "masses": "<f4", "flags": "u1"},
    **dict.fromkeys(["centres", "spreads", "mix"], "<f8"),
    **dict.fromkeys(["class_masses", "linear", "hidden", "outputs"], "<f4"),
    **dict.fromkeys(["evidence", "means", "clue_masses"], "<f4"),
}
_COMMON, _CURVED = 1, 2
_NUMBERS = ("learned", "mass", "n_classes", "target.centre", "target.spread", "leash")


def _weights(helpers: Helpers, flags: NDArray[Any], order: NDArray[Any]) -> dict[str, Any]:
    """Return where the rows of the inputs in `order` hold each array of weights."""
    is_common, is_curved = flags & _COMMON > 0, flags & _CURVED > 0
    have_hidden = np.concatenate([[True], is_common, is_common[is_curved].repeat(2)])
    labels: Any = np.arange(helpers.n_classes)
    cells, places = np.array([cell_of(labels, which) for which in range(PARTS)]), {}
    if not helpers.network.rest:
        places["linear"] = np.ix_(order, cells[LINEAR])
        places["hidden"] = np.ix_(order[have_hidden], np.arange(HIDDEN))
    if not (helpers.bayes.rest or helpers.is_regressor):
        places["evidence"] = np.ix_(order[1:], cells[EVIDENCE])
        places["means"] = np.ix_(order[1 + len(flags) :: 2], cells[TALLY])
    return places


def pack(helpers: Helpers) -> tuple[dict[str, Any], Arrays]:
    """Return the numbers and arrays of helpers that have a say."""
    held, saved, n_classes = state.arrays(helpers), state.numbers(helpers), helpers.n_classes
    keyed = np.flatnonzero(held["inputs.key"])
    inputs = helpers.inputs.view()[keyed]
    scales: Any = inputs["scale"].view(np.recarray)
    is_curved = (inputs["curves"] != 0) & is_steady(scales)
    curved, flags = inputs[is_curved], inputs["is_common"] * _COMMON + is_curved * _CURVED
    order = np.concatenate([[0], keyed, (curved["curves"][:, None] + [0, 1]).ravel()])
    rows = held["rows"].reshape(helpers.n_inputs, -1)
    arrays = {name: rows[places] for name, places in _weights(helpers, flags, order).items()}
    if "linear" in arrays:
        arrays["outputs"] = held["outputs"].reshape(n_classes, -1)[:, :HIDDEN]
    if "evidence" in arrays:
        arrays["clue_masses"] = held["clue_masses"][:n_classes]
    arrays |= {
        "keys": inputs["key"],
        "features": inputs["feature"],
        "masses": inputs["mass"],
        "flags": flags,
        "centres": curved["scale"]["centre"],
        "spreads": curved["scale"]["spread"],
        "class_masses": held["class_masses"][:n_classes],
        "mix": held["mix"],
    }
    uses_last = helpers.is_regressor and held["mix"] @ LAST_PARTS > 0
    numbers = {name: saved[name] for name in _NUMBERS}
    numbers["last_target"] = helpers.last_target if uses_last else 0.0
    return numbers, {name: items.astype(TYPES[name]) for name, items in arrays.items()}


def _unpack_inputs(helpers: Helpers, arrays: Arrays) -> None:
    flags = arrays["flags"]
    curved = np.flatnonzero(flags & _CURVED)
    inputs = np.zeros(1 + len(flags) + 2 * len(curved), helpers.inputs.dtype)
    keyed = inputs[1 : 1 + len(flags)]
    keyed["key"], keyed["feature"] = arrays["keys"], arrays["features"]
    keyed["mass"], keyed["is_common"] = arrays["masses"], flags & _COMMON
    keyed["curves"][curved] = 1 + len(flags) + 2 * np.arange(len(curved))
    keyed["scale"]["centre"][curved] = arrays["centres"]
    keyed["scale"]["spread"][curved] = arrays["spreads"]
    helpers.inputs.assign(inputs)
    helpers.n_inputs, helpers.n_keyed = len(inputs), len(flags)


def unpack(helpers: Helpers, numbers: dict[str, Any], arrays: Arrays) -> None:
    """Fill new helpers. Arrays that do not fit each other raise ValueError or KeyError."""
    if not all(np.isfinite(items).all() for items in arrays.values()):
        raise ValueError("a number is not finite")
    state.set_numbers(helpers, {name: numbers[name] for name in (*_NUMBERS, "last_target")})
    n_classes = helpers.n_classes
    helpers.n_groups = -(-n_classes // SINGLES)
    helpers.network.rest, helpers.bayes.rest = "linear" not in arrays, "evidence" not in arrays
    _unpack_inputs(helpers, arrays)
    rows = np.zeros((helpers.n_inputs, row_length(helpers.n_groups)), np.float32)
    for name, places in _weights(helpers, arrays["flags"], np.arange(len(rows))).items():
        rows[places] = arrays[name].reshape(places[0].size, places[1].size)
    helpers.rows.assign(rows)
    outputs = np.zeros((n_classes, 2 * HIDDEN))
    if not helpers.network.rest:
        outputs[:, :HIDDEN] = arrays["outputs"].reshape(n_classes, HIDDEN)
    helpers.outputs.assign(outputs)
    for name in ("class_masses", "clue_masses"):
        masses = np.zeros(helpers.n_groups * SINGLES)
        masses[:n_classes] = arrays.get(name, 0)
        getattr(helpers, name).assign(masses)
    helpers.mix.assign(arrays["mix"].reshape(BLENDS if helpers.is_regressor else TERMS))
