"""Mixing bits, and hashes of names and values that are the same in every process.

Saved models and snapshots hold these hashes, so they must never change.
"""

from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.objects import byte_at, text_of
from streamtree.engine.jit.primitives import bits_of

# Small enough that sums of seeds never overflow, which LLVM assumes that they do not.
SEED_RANGE = 2**60
# A hash is from 1 to this, so that a record's 32-bit keys have room for one and a flag.
LARGEST_HASH = 2**30 - 1


@inlined
def scramble(seed: int) -> int:
    """Return the next of a sequence of well-mixed numbers below `SEED_RANGE`."""
    seed = (seed + 0x1E3779B97F4A7C15) & (SEED_RANGE - 1)
    seed = ((seed ^ seed >> 30) * 0x3F58476D1CE4E5B9) & (SEED_RANGE - 1)
    seed = ((seed ^ seed >> 27) * 0x14D049BB133111EB) & (SEED_RANGE - 1)
    return seed ^ seed >> 31


@inlined
def hash_number(number: float) -> int:
    bits = bits_of(number + 0.0)  # which turns -0.0 into 0.0
    return scramble(scramble(bits >> 32 & 2**32 - 1) ^ bits & 2**32 - 1) % LARGEST_HASH + 1


@kernel
def hash_text(text: int) -> int:
    """Return the hash of the Python string at an address, or 0 if it is not valid Unicode."""
    start, length = text_of(text)
    if not start:
        return 0
    state = length
    for at in range(length):
        state ^= byte_at(start + at) << 8 * (at & 3)
        if at & 3 == 3:
            state = scramble(state)
    return scramble(state) % LARGEST_HASH + 1
