"""A call on a thread of its own. A pool would refuse it once the main thread has ended."""

import threading
from collections.abc import Callable


class Task(threading.Thread):
    """Starts at once. The process does not wait for a `daemon`, so one can be left behind."""

    def __init__(self, work: Callable[..., object], *arguments: object, daemon: bool) -> None:
        super().__init__(target=work, args=arguments, daemon=daemon)
        self.failure: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            super().run()
        except BaseException as error:
            self.failure = error

    def finish(self) -> None:
        """Wait for the call, and raise what it raised."""
        self.join()
        if self.failure:
            raise self.failure
