"""Sorting a sample by feature values, and rows by age.

A sort key is a shortened value followed by its place in the sample. The few values that shortening
makes equal are put right when the keys are read back.
"""

import math

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.lanes import KEY_LANES, LAST_KEY, load, ordered, sort_keys, store
from streamtree.engine.jit.memory import Span, f64, i32
from streamtree.engine.jit.primitives import (
    aligned,
    bits_of,
    float_of,
    leading_zeros,
    least,
    likely,
    most,
    part,
    resized,
    select,
)
from streamtree.engine.tree.workspace import Workspace

# Past this many values, the network's n log^2 n comparisons cost more than a radix sort, and
# its 32-bit keys have too few bits left for the value.
NETWORK_LIMIT = 2048
# Keys in each lane that the network holds in registers at once, times two.
BLOCK = 4
# So few values are sorted fastest by insertion alone.
_FEW_VALUES = 24
_MAGNITUDE = 2**63 - 1


@inlined
def bit_length(number: int) -> int:
    return 64 - leading_zeros(number)


@inlined
def _sort_block(keys: Span[i32], at: int) -> None:
    a, b = ordered(load(keys, at), load(keys, at + 1))
    c, d = ordered(load(keys, at + 2), load(keys, at + 3))
    (a, c), (b, d) = ordered(a, c), ordered(b, d)
    b, c = ordered(b, c)
    store(keys, at, a)
    store(keys, at + 1, b)
    store(keys, at + 2, c)
    store(keys, at + 3, d)


@inlined
def _merge_blocks(keys: Span[i32], low: int, high: int) -> None:
    """Leave the lower half of two sorted blocks in `low` and the upper half in `high`."""
    a, e = ordered(load(keys, low), load(keys, high))
    b, f = ordered(load(keys, low + 1), load(keys, high + 1))
    c, g = ordered(load(keys, low + 2), load(keys, high + 2))
    d, h = ordered(load(keys, low + 3), load(keys, high + 3))
    (c, e), (d, f) = ordered(c, e), ordered(d, f)
    (b, c), (d, e), (f, g) = ordered(b, c), ordered(d, e), ordered(f, g)
    store(keys, low, a)
    store(keys, low + 1, b)
    store(keys, low + 2, c)
    store(keys, low + 3, d)
    store(keys, high, e)
    store(keys, high + 1, f)
    store(keys, high + 2, g)
    store(keys, high + 3, h)


@kernel
def _run_network(keys: Span[i32], count: int) -> None:
    """Run Batcher's merge exchange (Knuth's algorithm 5.2.2M) over sorted blocks."""
    blocks = (count + BLOCK - 1) // BLOCK
    for block in range(blocks):
        _sort_block(keys, block * BLOCK)
    top = (1 << bit_length(blocks - 1)) >> 1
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


@inlined
def place_mask(count: int) -> int:
    return (1 << bit_length(count - 1)) - 1


@inlined
def _origin(values: Span[f64], at: int, step: int, stop: int) -> float:
    """Return a number from which the values' distances differ in their first digits.

    That is the first value present, unless the values are of different sizes.
    """
    last = values[at + (stop - 1 - at) // step * step]
    while math.isnan(values[at]) and at + step < stop:
        at += step
    return select(abs(last - values[at]) > 0.9 * abs(values[at]), 0.0, values[at])


@kernel
def sort_lanes(work: Workspace) -> None:
    """Sort the eight lanes of `work.sort.columns` at once, with no branch that depends on them."""
    columns, keys, origins, count = (
        work.sort.columns,
        aligned(work.sort.lane_keys),
        work.sort.origins,
        work.sample.size,
    )
    for lane in range(KEY_LANES):
        origins[lane] = _origin(columns, lane, KEY_LANES, count * KEY_LANES)
    low, high, mask = load(origins, 0), load(origins, 1), place_mask(count)
    for at in range(count):
        distances = load(columns, 2 * at) - low, load(columns, 2 * at + 1) - high
        store(keys, at, sort_keys(distances[0], distances[1], at, mask))
    for at in range((BLOCK - 1) * KEY_LANES):
        keys[count * KEY_LANES + at] = LAST_KEY
    _run_network(keys, count)


@kernel
def _radix_sort(work: Workspace, count: int, low_bit: int, high_bit: int) -> int:
    """Sort `work.sort.keys` by some of their bits, unsigned. Return where the result starts."""
    passes = (high_bit - low_bit - 1) // least(most(bit_length(count), 4), 11) + 1
    width = (high_bit - low_bit - 1) // passes + 1
    n_digits = 1 << width
    if work.sort.digits.length < n_digits:
        work.sort.digits = resized(work.sort.digits, n_digits)
    digits, start = work.sort.digits, 0
    for shift in range(low_bit, high_bit, width):
        source, target = (
            part(work.sort.keys, start, count),
            part(work.sort.keys, count - start, count),
        )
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
def _repair(work: Workspace, count: int) -> None:
    """Shell sort `work.sort.order` by `work.sort.ordered`, when many keys were equal."""
    order, values, gap = work.sort.order, work.sort.ordered, count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for at in range(gap, count):
            entry, value, to = order[at], values[at], at
            while to >= gap and values[to - gap] > value:
                order[to], values[to] = order[to - gap], values[to - gap]
                to -= gap
            order[to], values[to] = entry, value


@kernel
def _insert(work: Workspace, at: int, moves_left: int) -> int:
    """Move an entry back to its place, or some way there. Return how many moves are then left."""
    order, values = work.sort.order, work.sort.ordered
    entry, value = order[at], values[at]
    while at and moves_left and values[at - 1] > value:
        order[at], values[at] = order[at - 1], values[at - 1]
        at, moves_left = at - 1, moves_left - 1
    order[at], values[at] = entry, value
    return moves_left


@inlined
def _read_order(
    work: Workspace, keys: Span[i32], columns: Span[f64], step: int, size: int, mask: int
) -> int:
    """Fill `work.sort.order` and `.ordered` from sorted keys. Return how many are not missing."""
    order, values = work.sort.order, work.sort.ordered
    highest, moves_left, count = -math.inf, 8 * size, size
    for at in range(size):
        entry = keys[at * step] & mask
        value = columns[entry * step]
        order[at], values[at] = entry, value
        if likely(value >= highest):
            highest = value
        elif value == value:
            moves_left = _insert(work, at, moves_left)
        else:
            count = at
            break
    if not moves_left:
        _repair(work, count)
    values[count] = math.nan
    return count


@kernel
def read_lane(work: Workspace, lane: int) -> int:
    length = work.sample.size * KEY_LANES - lane
    keys, columns = (
        part(aligned(work.sort.lane_keys), lane, length),
        part(work.sort.columns, lane, length),
    )
    return _read_order(
        work, keys, columns, KEY_LANES, work.sample.size, place_mask(work.sample.size)
    )


@kernel
def sort_column(work: Workspace, size: int) -> int:
    """Order one feature's values in `work.sort.columns`, and return how many are not missing."""
    values, count = work.sort.columns, 0
    if size <= _FEW_VALUES:
        for at in range(size):
            work.sort.order[count] = at
            count += values[at] == values[at]
        return _read_order(work, work.sort.order, values, 1, count, -1)
    reserve_keys(work, size)
    mask, keys, origin = place_mask(size), work.sort.keys, _origin(values, 0, 1, size)
    for at in range(size):
        bits = bits_of(values[at] - origin)
        keys[count] = float_of((bits ^ select(bits < 0, -1, ~_MAGNITUDE)) & ~mask | at)
        count += values[at] == values[at]
    if count:
        # The sign, the exponent, and enough digits to leave few values equal.
        start = _radix_sort(
            work, count, 64 - least(bit_length(mask) + 18, 64 - bit_length(mask)), 64
        )
        for at in range(count):
            work.sort.order[at] = bits_of(keys[start + at]) & mask
    return _read_order(work, work.sort.order, values, 1, count, mask)


@inlined
def reserve_keys(work: Workspace, count: int) -> None:
    if work.sort.keys.length < 2 * count:
        work.sort.keys = resized(work.sort.keys, 2 * count)


@kernel
def sort_rows(work: Workspace, rows: Span[i32]) -> None:
    """Put rows in order, newest first."""
    count = rows.length
    if not count:
        return
    newest, oldest, disorder = rows[0], rows[0], False
    for at in range(1, count):
        newest, oldest = most(newest, rows[at]), least(oldest, rows[at])
        disorder |= rows[at] > rows[at - 1]
    if not disorder:
        return
    reserve_keys(work, count)
    keys = work.sort.keys
    for at in range(count):
        keys[at] = float_of(newest - rows[at])
    start = _radix_sort(work, count, 0, bit_length(newest - oldest))
    for at in range(count):
        rows[at] = newest - bits_of(keys[start + at])


@kernel
def partition_rows(work: Workspace, rows: Span[i32], low: int, high: int) -> int:
    """Move the rows from `low` to just before `high` to the front, and return their number."""
    reserve_keys(work, rows.length)
    others, count = work.sort.keys, 0
    for at in range(rows.length):  # swapping in place would make each step wait for the last
        row = rows[at]
        rows[count], others[at - count] = row, float_of(row)
        count += (low <= row) & (row < high)
    for at in range(count, rows.length):
        rows[at] = bits_of(others[at - count])
    return count


@kernel
def select_newest(work: Workspace, rows: Span[i32], wanted: int, low: int, high: int) -> int:
    """Move the newest rows to the front, and return the row just after all the others.

    All rows lie from `low` to just before `high`. This is quickselect, with pivots interpolated.
    """
    start, stop = 0, rows.length
    while start < wanted < stop:
        # Aim a little toward the middle, so that the smaller part is the one that remains.
        share = 0.5 + 0.9 * ((wanted - start) / (stop - start) - 0.5)
        pivot = least(high - int(share * (high - low)), high - 1)
        found = start + partition_rows(work, part(rows, start, stop - start), pivot, high)
        if found <= wanted:
            start, high = found, pivot
        else:
            stop, low = found, pivot
    boundary = 0
    for at in range(wanted, rows.length):
        boundary = most(boundary, rows[at] + 1)
    return boundary
