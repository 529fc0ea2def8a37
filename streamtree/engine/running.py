"""Running the intake's records through the engine, with a forest's trees on all cores."""

import contextlib
import os
import threading
import time

from streamtree.base.task import Task
from streamtree.engine.handle import Engine
from streamtree.engine.operations import ADMIT, COMBINE, MEND, RUN, RUN_TREE

# Records times trees in a batch, from which threads repay their start.
_THREADED_WORK = 2000
# A batch runs in slices of about this long, and of so many records, to let Ctrl-C through.
_SLICE_SECONDS, _FIRST_SLICE, _LONGEST_SLICE = 0.1, 256, 4096


class Runner:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._slice = engine, _FIRST_SLICE
        self._steps_lock = threading.Lock()
        self._turn: object = None  # steps that have not begun by `mend` never do

    def run_row(self, row: int) -> None:
        intake = self._engine.model.intake
        intake.start, intake.stop = row, row + 1
        self._engine.call(RUN)

    def run_batch(self, count: int) -> None:
        """Predict and learn the intake's records. The store must have room for them."""
        engine, intake, start = self._engine, self._engine.model.intake, 0
        while start < count:
            began, size = time.perf_counter(), min(self._slice, count - start)
            intake.start, intake.stop = start, start + size
            if len(engine.trees) > 1 and size * len(engine.trees) >= _THREADED_WORK:
                # In a thread of their own, Ctrl-C cannot come between the steps.
                turn = self._turn = object()
                Task(self._run_steps, turn, daemon=False).finish()
            elif size < _FIRST_SLICE:
                engine.call(RUN)
            else:
                engine.call_unlocked(RUN)
            fitting = int(size * _SLICE_SECONDS / (time.perf_counter() - began + 1e-9))
            start, self._slice = intake.stop, min(fitting + 1, 4 * self._slice, _LONGEST_SLICE)

    def _run_steps(self, turn: object) -> None:
        engine, intake = self._engine, self._engine.model.intake
        with self._steps_lock:
            if self._turn is not turn:
                return
            engine.call(ADMIT)
            self._run_trees()
            engine.call(COMBINE)
            if intake.stop == intake.start:  # this record's weight needs another unit
                self.run_row(intake.start)

    def _run_trees(self) -> None:
        trees = self._engine.trees
        numbers = iter(range(len(trees)))

        def work() -> None:
            for number in numbers:
                self._engine.call_unlocked(RUN_TREE, number)

        with contextlib.ExitStack() as others:
            for _ in range(1, min(len(trees), os.process_cpu_count() or 1)):
                others.callback(Task(work, daemon=False).finish)
            work()

    def mend(self) -> None:
        """Make the trees whole after a call that was interrupted or ran out of memory."""
        self._turn = None
        with self._steps_lock:
            self._engine.call(MEND)
