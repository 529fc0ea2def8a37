"""Run streamtree's command line with one fault injected.

    python tests/loop/faults.py ACTION WHEN PLACE CALL run ...

ACTION happens `before` or `after` call number CALL of PLACE, written `module:Class.method`. The
place `commit` is the client's own commit, with the messages already on the broker.
"""

import functools
import itertools
import os
import pkgutil
import resource
import signal
import sys

from streamtree.cli.main import main
from streamtree.errors import Unavailable


def fail():
    raise Unavailable("the answer was lost")


def fill_disk():
    """From here on the system refuses to write past a file's first few bytes."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))


def pause():
    """Signal this thread. A signal to the process goes to the main one, and a commit runs on."""
    signal.raise_signal(signal.SIGSTOP)


ACTIONS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "pause": pause,
    "terminate": lambda: os.kill(os.getpid(), signal.SIGTERM),
    "interrupt": lambda: os.kill(os.getpid(), signal.SIGINT),
    "fail": fail,
    "fill-disk": fill_disk,
}


def inject(owner, name, action, when, call):
    original, calls = getattr(owner, name), itertools.count(1)

    @functools.wraps(original)
    def faulty(*args, **kwargs):
        is_due = next(calls) == call
        if is_due and when == "before":
            action()
        result = original(*args, **kwargs)
        if is_due and when == "after":
            action()
        return result

    setattr(owner, name, faulty)


def producer_class(arguments):
    if "confluent-kafka" not in arguments:
        return pkgutil.resolve_name("kafka:KafkaProducer")
    import confluent_kafka

    # The class is written in C, so it cannot be patched in place.
    class Producer(confluent_kafka.Producer):
        def commit_transaction(self, *args):
            self.flush(60)
            self.commit_flushed(*args)

        def commit_flushed(self, *args):
            super().commit_transaction(*args)

    confluent_kafka.Producer = Producer
    return Producer


if __name__ == "__main__":
    action, when, place, call, *arguments = sys.argv[1:]
    if place == "commit":
        owner = producer_class(arguments)
        name = "commit_flushed" if hasattr(owner, "commit_flushed") else "commit_transaction"
    else:
        path, _, name = place.rpartition(".")
        owner = pkgutil.resolve_name(path)
    inject(owner, name, ACTIONS[action], when, int(call))
    sys.exit(main(arguments))
