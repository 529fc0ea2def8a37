"""What the helpers have learned, as named numbers and arrays for a saved model."""

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtree.engine.helping.layout import HIDDEN, Helpers, row_length
from streamtree.engine.jit.singles import SINGLES

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NUMBERS = (
    *("is_late", "learned", "until_ageing", "mass", "mean_weight", "calm", "surprise"),
    *("run.label", "run.chance", "sorted_share"),
    *("n_classes", "n_groups", "n_inputs", "n_keyed", "n_guests"),
    *("target.centre", "target.spread", "target.lean", "target.outliers"),
    *("last_target", "mean_error", "leash"),
    *("network.use", "network.rest", "bayes.use", "bayes.rest"),
)
_INPUT_FIELDS = (
    *("key", "feature", "mass", "energy", "effect", "curves", "is_common"),
    *("scale.centre", "scale.spread", "scale.lean", "scale.outliers"),
)


def _lengths(helpers: Helpers) -> dict[str, int]:
    """Return how many items each span of plain numbers has in use."""
    lanes = helpers.n_groups * SINGLES
    return {
        "rows": helpers.n_inputs * row_length(helpers.n_groups),
        "guests": helpers.n_guests,
        "outputs": helpers.n_classes * 2 * HIDDEN,
        "class_masses": lanes,
        "clue_masses": lanes,
        "mix": helpers.mix.length if helpers.learned else 0,
        "doubts": helpers.doubts.length if helpers.learned else 0,
    }


def _input_fields(helpers: Helpers) -> dict[str, NDArray[Any]]:
    inputs: Any = helpers.inputs.view()[: helpers.n_inputs]
    return {
        f"inputs.{name}": functools.reduce(operator.getitem, name.split("."), inputs)
        for name in _INPUT_FIELDS
    }


def numbers(helpers: Helpers) -> dict[str, Any]:
    return {name: operator.attrgetter(name)(helpers) for name in _NUMBERS}


def arrays(helpers: Helpers) -> dict[str, NDArray[Any]]:
    spans = {name: getattr(helpers, name).view()[:used] for name, used in _lengths(helpers).items()}
    return spans | _input_fields(helpers)


def set_numbers(helpers: Helpers, saved: dict[str, Any]) -> None:
    for name, number in saved.items():
        *owners, field = name.split(".")
        setattr(functools.reduce(getattr, owners, helpers), field, number)


def restore(helpers: Helpers, saved: dict[str, Any], items: dict[str, NDArray[Any]]) -> None:
    set_numbers(helpers, saved)
    for name in _lengths(helpers):
        getattr(helpers, name).assign(items[name])
    helpers.inputs.assign(np.zeros(helpers.n_inputs, helpers.inputs.dtype))
    for name, field in _input_fields(helpers).items():
        field[:] = items[name]
