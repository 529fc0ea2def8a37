"""A long frame, which runs in slices and threads, gives what single records give."""

import subprocess
import sys

import numpy as np
import pytest

from streamtree import ITIClassifier, ITIForestClassifier, ITIRegressor
from tests.model.streams import awkward_stream, sparse_stream
from tests.model.test_promises import answer, answers_then_learns, frame_of

MODELS = {
    "default": ITIClassifier,
    "regressor": lambda: ITIRegressor(window=3000),
    "forest": lambda: ITIForestClassifier(n_models=3, seed=1, window=500),
}


@pytest.mark.parametrize("stream", [awkward_stream, sparse_stream])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_slices_and_threads_change_no_answer(make, stream, seeds):
    for seed in seeds(2):
        single, batched = make(), make()
        finer = {1500: 0.5, 6000: 0.25, 6001: 0.125}
        records = [
            ({str(name): value for name, value in x.items()}, y, finer.get(at, w))
            for at, (x, y, w) in enumerate(stream(seed, 9000, single.is_regressor))
        ]
        expected = answers_then_learns(single, records)
        X, y = frame_of("pandas", records)
        result = np.asarray(batched.predict_then_learn_many(X, y, w=[w for _, _, w in records]))
        if not single.is_regressor:
            classes = list(answer(single, {}))
            expected = [[each.get(label, 0.0) for label in classes] for each in expected]
        assert result.tolist() == expected
        assert batched.snapshot().to_dict() == single.snapshot().to_dict()


@pytest.mark.slow
def test_a_consumer_thread_may_outlive_the_main_thread():
    program = """if True:
        import threading, numpy, polars, streamtree
        X, y = polars.DataFrame(numpy.random.rand(9000, 2)), numpy.arange(9000) % 2
        models = streamtree.ITIClassifier(), streamtree.ITIForestClassifier(n_models=2)

        def consume():
            threading.main_thread().join()
            for model in models:
                model.learn_many(X, y)
                print(model.stats["records_held"])

        threading.Thread(target=consume).start()
    """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["9000", "9000"], result.stderr
