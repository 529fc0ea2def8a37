"""The work that a record costs stays bounded on the streams that once stalled the engine.

Work is counted, in values scored for each value of a record. `benchmarks.hunt` finds such streams.
"""

import math

import pytest

from tests.model.shapes import Shape, random_shape, work_by_part, work_filling_and_full

STEADY = [
    Shape(window=200_000),
    Shape(window=500),
    Shape(noise=0.2),
    Shape(rare=0.002),
    Shape(rare=0.002, noise=0.02),
    Shape(concept="step"),
    Shape(concept="checkers", noise=0.001),
    Shape(estimator="gini"),
    Shape(estimator="forest"),
]
# Seeds of `random_shape`, with about twice the work that each was last seen to cost.
WORST_FINDS = {
    **{118: 1200, 19: 700, 68: 1300, 105: 400, 27: 1100, 106: 1000},
    **{2: 550, 97: 400, 72: 400, 56: 350, 7: 80, 95: 110},
}


@pytest.mark.parametrize("shape", STEADY, ids=str)
def test_a_full_window_costs_a_few_times_what_a_filling_one_does(shape):
    filling, full = work_filling_and_full(shape, 500)
    # Reading, predicting and the helpers are not counted, and cost about what 10 would.
    assert full + 10 < 3 * (filling + 10)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "limit"), WORST_FINDS.items())
def test_the_costliest_streams_found_stay_bounded(seed, limit):
    assert work_filling_and_full(random_shape(seed), limit)[1] < limit


@pytest.mark.parametrize("estimator", ["info_gain", "regressor", "forest"])
def test_labels_in_runs_grow_no_chain(estimator):
    shape = Shape(concept="runs", window=1_000_000, estimator=estimator)
    model = shape.model()
    parts = work_by_part(model, *shape.stream(100_000), 10_000, 5000)
    assert sum(parts) / len(parts) < 1.5 * parts[0]
    assert model.height < 5 * math.log2(100_000)
