"""Noticing records that come sorted by class.

Weights that follow the recent loss wait for the end of such a run. Otherwise they would all go to
whichever source forgets the other classes soonest.
"""

from streamtree.engine.helping.layout import Run
from streamtree.engine.jit.compiling import inlined
from streamtree.engine.jit.primitives import most, select

_NO_ACCIDENT = 1e-11


@inlined
def is_sorted(run: Run, label: int, share: float) -> bool:
    """Take a record whose class has this share. Return whether it goes on with an unlikely run."""
    earlier = select(label == run.label and run.chance > 0, run.chance, 1.0)
    run.label, run.chance = label, most(earlier * share, _NO_ACCIDENT)
    return earlier <= _NO_ACCIDENT
