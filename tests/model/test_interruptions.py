"""After Ctrl-C or a failed allocation, each record was either learned or not."""

import contextlib
import copy
import ctypes
import io
import itertools
import random
import signal
import sys
import threading

import numba
import numpy as np
import polars as pl
import pytest
from river import drift

from streamtree import ITIClassifier, ITIForestClassifier, ITIRegressor
from streamtree.engine import running
from tests.model import oracle
from tests.model.streams import fed

pytestmark = pytest.mark.slow
MODELS = {
    "tree": lambda window: ITIClassifier(window=window),
    "watched": lambda window: ITIClassifier(window=window, drift_detector=drift.ADWIN(1e-9)),
    "regressor": lambda window: ITIRegressor(window=window),
    "forest": lambda window: ITIForestClassifier(n_models=3, seed=1, window=window),
}


@contextlib.contextmanager
def failing_line(number, error):
    """Raise `error` as the package reaches its line of this number, counting as it runs."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == number:
            raise error
        module = frame.f_globals.get("__name__", "")
        # Python itself swallows what a finaliser raises.
        if frame.f_code.co_name == "__del__" or frame.f_back.f_code.co_name == "__del__":
            return None
        return trace if module.startswith("streamtree") else None

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


class Allocator(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_void_p) for name in ("state", "malloc", "calloc", "realloc", "free")
    ]


@pytest.fixture(scope="module")
def failing_allocation():
    """Make one call of the raw `realloc`, through which the engine gets all its memory, fail."""
    realloc = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(
        ("realloc", ctypes.CDLL(None))
    )

    @numba.cfunc("int64(CPointer(int64), int64, int64)")
    def counted(calls_left, address, size):
        calls_left[0] -= 1
        return 0 if calls_left[0] == -1 else realloc(address, max(size, 1))

    @contextlib.contextmanager
    def failing(number):
        usual, calls_left = Allocator(), ctypes.c_int64(number)
        ctypes.pythonapi.PyMem_GetAllocator(0, ctypes.byref(usual))
        changed = Allocator.from_buffer_copy(usual)
        changed.state, changed.realloc = ctypes.addressof(calls_left), counted.address
        ctypes.pythonapi.PyMem_SetAllocator(0, ctypes.byref(changed))
        try:
            yield
        finally:
            ctypes.pythonapi.PyMem_SetAllocator(0, ctypes.byref(usual))

    return failing


def ever_new(count):
    """Records that keep bringing features, values and classes, and once a finer weight."""
    generator, records = random.Random(count), []
    for step in range(count):
        x = {"size": generator.randrange(3), "tag": f"t{step // 50}", f"late{step // 254}": "on"}
        x[f"rare{step // 127}"] = generator.choice([1, 2]) if step % 127 < 4 else None
        label = 2 + step // 255 if step % 255 < 3 else int(x["size"] + generator.random() > 1.5)
        records.append((x, label, 0.5 if step == 256 else 1))
    return records


def as_frame(records):
    X = pl.DataFrame([x for x, _, _ in records], infer_schema_length=None)
    return X, [y for _, y, _ in records], [w for _, _, w in records]


def learn_singly(model, records):
    for x, y, w in records:
        model.predict_one(x)
        model.learn_one(x, y, w=w)


def learn_frame(model, records):
    X, y, w = as_frame(records)
    model.predict_then_learn_many(X, y, w=w)


def learn_and_save(model, records):
    fed(model, records).write(io.BytesIO())


def batch_tree(model):
    """Return the tree that the held records make, whatever the model made of them."""
    exact = (ITIRegressor if model.is_regressor else ITIClassifier)(tolerance=0, min_gain=0)
    exact.learn_from(model)
    return exact.snapshot().to_dict()["nodes"]


def assert_whole_after_failures(make, act, failures, start, count=4):
    records, window = ever_new(start + count + 8), 100
    start_model, n_failed = fed(make(window), records[:start]), 0
    expected = batch_tree(fed(make(window), records))
    for failure in failures:
        model = copy.deepcopy(start_model)
        try:
            with failure:
                act(model, records[start : start + count])
        except KeyboardInterrupt, MemoryError:
            n_failed += 1
        else:
            break
        model.predict_one({})
        learned = model._learner.engine.now.learned
        assert start <= learned <= start + count
        fed(model, records[learned:])
        assert batch_tree(model) == expected, n_failed
        if isinstance(model, ITIClassifier):
            held = records[-window:]
            oracle.assert_within_bound(model.snapshot().to_dict(), held, 0.16, min_gain=2)
    return n_failed


@pytest.mark.parametrize("start", [0, 254], ids=["first", "census"])
@pytest.mark.parametrize("act", [learn_singly, learn_frame, learn_and_save])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_an_error_at_any_line_leaves_a_whole_model(make, act, start, seeds):
    gap = 31_000 // len(seeds(1000))  # lines between two failures
    errors = itertools.cycle([KeyboardInterrupt, MemoryError])
    numbers = itertools.count(random.Random(make.__code__.co_firstlineno).randrange(gap), gap)
    failures = map(failing_line, numbers, errors, strict=False)
    assert assert_whole_after_failures(make, act, failures, start)


@pytest.mark.parametrize("start", [0, 254], ids=["first", "census"])
@pytest.mark.parametrize("act", [learn_singly, learn_frame])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_any_failed_allocation_leaves_a_whole_model(make, act, start, failing_allocation):
    failures = map(failing_allocation, itertools.count())
    assert assert_whole_after_failures(make, act, failures, start)


# numba reports what a kernel raises when it runs without the GIL.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("start", [0, 254], ids=["first", "census"])
def test_a_failed_allocation_in_any_thread_leaves_a_whole_model(
    start, failing_allocation, monkeypatch
):
    monkeypatch.setattr(running, "_THREADED_WORK", 1)
    failures = map(failing_allocation, itertools.count())
    assert assert_whole_after_failures(MODELS["forest"], learn_frame, failures, start)


@pytest.mark.parametrize("make", [ITIClassifier, ITIForestClassifier])
def test_ctrl_c_ends_a_long_batch_between_rows(make):
    generator, model = np.random.default_rng(0), make()
    X, y = pl.DataFrame(generator.random((2_000_000, 3))), generator.integers(2, size=2_000_000)
    model.learn_many(X[:10], y[:10])
    timer = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.learn_many(X[10:], y[10:])
    finally:
        signal.signal(signal.SIGINT, usual)
    held = model.stats["records_held"]
    assert held < 1_000_000
    model.forget_one(X.row(held - 1, named=True), y[held - 1])
    with pytest.raises(KeyError):
        model.forget_one(X.row(held, named=True), y[held])
