"""Numbering a column's distinct values by their hashes, which is quicker than a library's cast."""

from streamtree.engine.jit.compiling import kernel
from streamtree.engine.tree.layout import Numbering


@kernel
def number_hashes(numbering: Numbering) -> int:
    """Set the codes, from 0 in order of appearance, and return how many there are."""
    hashes, codes, table = numbering.hashes, numbering.codes, numbering.table
    count, mask = 0, table.length - 1
    for row in range(hashes.length):
        at = hashes[row] & mask
        while table[at] and hashes[table[at] - 1] != hashes[row]:
            at = at + 1 & mask
        if not table[at]:
            table[at], codes[row], numbering.first_rows[count] = row + 1, count, row
            count += 1
        codes[row] = codes[table[at] - 1]
    return count
