"""The families that criteria fall into, and the term that entropy is summed from."""

import math

import numpy as np

from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.memory import Span, f64
from streamtree.engine.jit.primitives import likely
from streamtree.engine.tree.layout import (
    CHI_SQUARE,
    GAIN_RATIO,
    INFO_GAIN,
    SQUARED_ERROR,
    WEIGHTED_GAIN,
    Store,
)

# Twice the nats in a bit. A chi-square statistic, or a squared error over the variance, is about
# this many times the information gain in bits.
SQUARES_PER_BIT = 2 * math.log(2)
_ENTROPIES = 1 << INFO_GAIN | 1 << GAIN_RATIO | 1 << WEIGHTED_GAIN


@inlined
def is_entropy(store: Store) -> bool:
    """Return whether cost is entropy. Otherwise it is a sum of squares, of classes or targets."""
    return _ENTROPIES >> store.criterion & 1 == 1


@inlined
def is_regression(store: Store) -> bool:
    return store.criterion == SQUARED_ERROR


@inlined
def is_ratio(store: Store) -> bool:
    return store.criterion == GAIN_RATIO


@inlined
def is_chi_square(store: Store) -> bool:
    return store.criterion == CHI_SQUARE


@inlined
def is_adjusted(store: Store) -> bool:
    """Return whether tests are ranked by their number of branches as well as their cost."""
    return store.multiway and store.criterion in (WEIGHTED_GAIN, CHI_SQUARE)


@inlined
def has_no_bound(store: Store) -> bool:
    """Return whether tests are ranked by p-values, which differ in their degrees of freedom."""
    return store.multiway and is_chi_square(store)


def xlogx_table() -> np.ndarray:
    """Return `x log2 x` for every count that the default window can hold."""
    table = np.arange(2**20, dtype=np.float64)
    table[1:] *= np.log2(table[1:])
    return table


@inlined
def xlogx(table: Span[f64], count: int) -> float:
    return table[count] if likely(count < table.length) else count * math.log2(count)
