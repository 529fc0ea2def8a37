"""Sorting a sample by feature values, and rows by age.

A sort key is a value with its place in the sample written over the lowest bits. The few values
that this makes equal are put right afterwards.
"""

from __future__ import annotations

import math

from streamtree.engine.compiling import inlined, kernel
from streamtree.engine.lanes import LANES, load, spread, store
from streamtree.engine.layout import Workspace
from streamtree.engine.lowering import bits_of, float_of, least, most, part, resized, select
from streamtree.engine.memory import Span, f64, i32

# Past this many values, the network's n log^2 n comparisons cost more than a radix sort.
NETWORK_LIMIT = 4096
# Keys in each lane that the network holds in registers at once, times two.
BLOCK = 4
_MAGNITUDE = 2**63 - 1


@inlined
def bit_length(number: int) -> int:
    length = 0
    while number >> length:
        length += 1
    return length


@inlined
def sort_key(value: float, place: int, mask: int) -> float:
    # Zero must not become subnormal: any library in the process can make the CPU flush those.
    return float_of(bits_of(select(abs(value) < 1e-300, 1e-300, value)) & ~mask | place)


@inlined
def _sort_block(keys: Span[f64], at: int) -> None:
    a, b, c, d = load(keys, at), load(keys, at + 1), load(keys, at + 2), load(keys, at + 3)
    a, b, c, d = least(a, b), most(a, b), least(c, d), most(c, d)
    a, c, b, d = least(a, c), most(a, c), least(b, d), most(b, d)
    store(keys, at, a)
    store(keys, at + 1, least(b, c))
    store(keys, at + 2, most(b, c))
    store(keys, at + 3, d)


@inlined
def _merge_blocks(keys: Span[f64], low: int, high: int) -> None:
    """Leave the lower half of two sorted blocks in `low` and the upper half in `high`."""
    a, b, c, d = load(keys, low), load(keys, low + 1), load(keys, low + 2), load(keys, low + 3)
    e, f, g, h = load(keys, high), load(keys, high + 1), load(keys, high + 2), load(keys, high + 3)
    a, e, b, f = least(a, e), most(a, e), least(b, f), most(b, f)
    c, g, d, h = least(c, g), most(c, g), least(d, h), most(d, h)
    c, e, d, f = least(c, e), most(c, e), least(d, f), most(d, f)
    store(keys, low, a)
    store(keys, low + 1, least(b, c))
    store(keys, low + 2, most(b, c))
    store(keys, low + 3, least(d, e))
    store(keys, high, most(d, e))
    store(keys, high + 1, least(f, g))
    store(keys, high + 2, most(f, g))
    store(keys, high + 3, h)


@inlined
def clear_lanes(keys: Span[f64], count: int) -> None:
    """Make the padding sort last."""
    for at in range(count + BLOCK):
        store(keys, at, spread(math.inf))


@kernel
def sort_lanes(keys: Span[f64], count: int) -> None:
    """Sort the keys of four features at once, with no branch that depends on them.

    This is Batcher's merge exchange (Knuth's algorithm 5.2.2M) over sorted blocks.
    """
    blocks = (count + BLOCK - 1) // BLOCK
    for block in range(blocks):
        _sort_block(keys, block * BLOCK)
    top = (1 << bit_length(blocks - 1)) >> 1 if blocks else 0
    bit = top
    while bit:
        reach, wanted, distance = top, 0, bit
        while True:
            block = wanted
            while block + distance < blocks:
                _merge_blocks(keys, block * BLOCK, (block + distance) * BLOCK)
                block += 1
                block += (block & bit) ^ wanted
            if reach == bit:
                break
            distance, reach, wanted = reach - bit, reach >> 1, bit
        bit >>= 1


@kernel
def _radix_sort(work: Workspace, count: int, low_bit: int, high_bit: int) -> int:
    """Sort `work.keys` by some of their bits, unsigned. Return where in it the result starts."""
    width = 11 if count > 2048 else 7
    n_digits = 1 << width
    if work.digits.length < n_digits:
        work.digits = resized(work.digits, n_digits)
    digits, start = work.digits, 0
    for shift in range(low_bit, high_bit, width):
        source, target = part(work.keys, start, count), part(work.keys, count - start, count)
        mask = least(n_digits, 1 << least(high_bit - shift, width)) - 1
        for digit in range(n_digits):
            digits[digit] = 0
        for at in range(count):
            digits[bits_of(source[at]) >> shift & mask] += 1
        if digits[bits_of(source[0]) >> shift & mask] == count:
            continue
        before = 0
        for digit in range(n_digits):
            digits[digit], before = before, before + digits[digit]
        for at in range(count):
            digit = bits_of(source[at]) >> shift & mask
            target[digits[digit]] = source[at]
            digits[digit] += 1
        start = count - start
    return start


@kernel
def _repair(order: Span[i32], values: Span[f64], count: int) -> None:
    """Shell sort: near linear, as only values with equal keys are out of order."""
    gap = count // 3 + 1
    while True:
        for at in range(gap, count):
            entry, to = order[at], at
            while to >= gap and values[order[to - gap]] > values[entry]:
                order[to] = order[to - gap]
                to -= gap
            order[to] = entry
        if gap == 1:
            return
        gap = gap // 3 + 1 if gap > 2 else 1


@inlined
def read_order(
    keys: Span[f64], step: int, mask: int, values: Span[f64], order: Span[i32], count: int
) -> None:
    """Turn sorted keys into the exact order of their values."""
    previous, disorder = -math.inf, False
    for at in range(count):
        entry = bits_of(keys[at * step]) & mask
        order[at] = entry
        disorder |= values[entry] < previous
        previous = values[entry]
    if disorder:
        _repair(order, values, count)


@kernel
def sort_column(work: Workspace, values: Span[f64], size: int) -> int:
    """Fill `work.order` for one feature of a large sample. Return how many values it has."""
    low_bit = bit_length(size)
    mask, keys, count = (1 << low_bit) - 1, work.keys, 0
    for at in range(size):
        bits = bits_of(values[at])
        ascending = bits ^ select(bits < 0, -1, ~_MAGNITUDE)
        keys[count] = float_of(ascending & ~mask | at)
        count += values[at] == values[at]
    if count:
        start = _radix_sort(work, count, low_bit, 64)
        read_order(part(keys, start, count), 1, mask, values, work.order, count)
    return count


@inlined
def reserve_keys(work: Workspace, count: int) -> None:
    needed = most(2 * count + 2, LANES * (least(count, NETWORK_LIMIT) + 2 * BLOCK))
    if work.keys.length < needed:
        work.keys = resized(work.keys, needed)


@kernel
def sort_rows(work: Workspace, count: int) -> None:
    """Put `work.rows` in order, newest first."""
    rows = work.rows
    newest, oldest, disorder = rows[0], rows[0], False
    for at in range(1, count):
        newest, oldest = most(newest, rows[at]), least(oldest, rows[at])
        disorder |= rows[at] > rows[at - 1]
    if not disorder:
        return
    reserve_keys(work, count)
    keys = work.keys
    for at in range(count):
        keys[at] = float_of(newest - rows[at])
    start = _radix_sort(work, count, 0, bit_length(newest - oldest))
    for at in range(count):
        rows[at] = newest - bits_of(keys[start + at])
