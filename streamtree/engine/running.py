"""Running the intake's records through the engine, on as many cores as they repay.

No tree depends on another, or on the helpers. So in a large batch each tree has a thread, and the
helpers follow one slice behind on another. The answers are those that a single thread gives.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from streamtree.engine.handle import Engine
from streamtree.engine.operations import ADMIT, COMBINE, MEND, RUN, RUN_TREE

# Records times trees in a batch, from which threads repay their start.
_THREADED_WORK = 2000
# A batch runs in slices of about this long, and of so many records, to let Ctrl-C through.
_SLICE_SECONDS, _FIRST_SLICE, _LONGEST_SLICE = 0.1, 256, 4096
# The first slice and the last overlap with nothing, so a batch is cut into at least this many.
_FEWEST_SLICES = 8


class _Task(threading.Thread):
    """A call that starts at once. A pool would refuse it after the main thread has ended."""

    def __init__(self, work: Callable[..., None], *arguments: object) -> None:
        super().__init__(target=work, args=arguments, name="streamtree-engine")
        self._failure: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            super().run()
        except BaseException as error:
            self._failure = error

    def finish(self) -> None:
        self.join()
        if self._failure:
            raise self._failure


class Runner:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._slice = engine, _FIRST_SLICE
        self._steps_lock = threading.Lock()
        self._turn: object = None  # of the batch that may begin another slice

    def run_row(self, row: int) -> None:
        intake = self._engine.model.intake
        intake.start, intake.stop = row, row + 1
        self._engine.call(RUN)

    def run_batch(self, count: int) -> None:
        """Predict and learn the intake's records. The store must have room for them."""
        if self._gains_by_threads(count):
            return self._run_in_threads(count)
        run = self._engine.call if count < _FIRST_SLICE else self._engine.call_unlocked
        for _ in self._slices(count, count):
            run(RUN)

    def _gains_by_threads(self, count: int) -> bool:
        rules = self._engine.rules
        # An exact tree tells the helpers which records to skip, so they cannot lag behind it.
        is_helped = self._engine.model.helpers.is_on and rules.tolerance > 0
        return (rules.n_trees > 1 or is_helped) and count * rules.n_trees >= _THREADED_WORK

    def _slices(self, count: int, longest: int) -> Iterator[int]:
        """Set the intake to each slice in turn, and yield its size. Its runner may shorten it."""
        intake, start = self._engine.model.intake, 0
        while start < count:
            began, size = time.perf_counter(), min(self._slice, longest, count - start)
            intake.start, intake.stop = start, start + size
            yield size
            fitting = int(size * _SLICE_SECONDS / (time.perf_counter() - began + 1e-9))
            start, self._slice = intake.stop, min(fitting + 1, 4 * self._slice, _LONGEST_SLICE)

    def _run_trees(self) -> None:
        trees = self._engine.trees
        numbers = iter(range(len(trees)))

        def work() -> None:
            for number in numbers:
                self._engine.call_unlocked(RUN_TREE, number)

        with contextlib.ExitStack() as others:
            for _ in range(1, min(len(trees), os.process_cpu_count() or 1)):
                others.callback(_Task(work).finish)
            work()

    def _run_steps(self, count: int, turn: object) -> None:
        engine, intake = self._engine, self._engine.model.intake
        with self._steps_lock, contextlib.ExitStack() as lesson:
            slices = self._slices(count, max(count // _FEWEST_SLICES, _FIRST_SLICE))
            while self._turn is turn and next(slices, 0):
                engine.call(ADMIT)
                self._run_trees()
                engine.model.unfinished = False
                lesson.close()
                if intake.stop > intake.start:
                    task = _Task(engine.call_unlocked, COMBINE, intake.stop, intake.start)
                    lesson.callback(task.finish)
                else:  # this record's weight needs another unit
                    self.run_row(intake.start)

    def _run_in_threads(self, count: int) -> None:
        """Run the steps in a thread of their own, where Ctrl-C cannot come between them."""
        try:
            turn = self._turn = object()
            _Task(self._run_steps, count, turn).finish()
        finally:
            self._turn = None

    def mend(self) -> None:
        """Make the trees whole after a call that was interrupted or ran out of memory."""
        self._turn = None
        with self._steps_lock:
            self._engine.call(MEND)
