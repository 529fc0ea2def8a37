"""What a model or snapshot says about a record, or a batch of them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

if TYPE_CHECKING:
    from numpy.typing import NDArray

Label = str | int | bool


class Answer(msgspec.Struct, frozen=True, gc=False):
    """What a model says about one record, as a row of an `Outcome` does."""

    prediction: Any  # a class or a number; None if not asked for, or if no class is known
    probabilities: dict[Label, float]  # a fresh dict; empty for regression, or with no prediction
    label: Any  # as the model spells it; None if there is none, or a snapshot lacks the class
    dropped: int = 0  # held records that the drift detector removed after this one
    path: list[dict[str, Any]] | None = None  # with `explain=True`


class Drift(NamedTuple):
    """A cut made by the drift detector."""

    row: int  # the record, within its batch, after which the cut was made
    dropped: int  # how many held records it removed


@dataclass(frozen=True)
class Outcome:
    """One entry per row of the batch. No entry depends on where the batch began or ended."""

    # The labels known at any row or after the last, in order of appearance. Empty for regression.
    classes: list[Label]
    # Shape (rows, classes). NaN where the class was not yet known or the row was not predicted.
    probabilities: NDArray[Any]
    # An index into `classes`, or -1 for no prediction. For regression a float, or NaN.
    predictions: NDArray[Any]
    # Each row's own label, coded as `predictions` is, so `1` and `"1"` have one index.
    labels: NDArray[Any]
    # The reason for each row that was neither predicted nor learned.
    refused: dict[int, str] = field(default_factory=dict)
    drifts: list[Drift] = field(default_factory=list)
    # With `explain=True`: for each row, the steps from the root that its prediction took.
    paths: list[list[dict[str, Any]] | None] | None = None
