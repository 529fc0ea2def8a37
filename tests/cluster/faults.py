"""`python -m tests.cluster.faults SIGNAL ARGUMENTS`: a worker that can be struck in mid-commit.

After SIGUSR1, it sends itself SIGNAL at its next commit, when the predictions and the changelog's
entries have reached the broker and the transaction is still open.
"""

import signal
import sys

from quixstreams.internal_producer import InternalProducer

from streamtree.cli.main import main

armed = []
commit = InternalProducer.commit_transaction


def strike_then_commit(producer, positions, *args, **kwargs):
    if armed and positions:
        armed.clear()
        print("struck", file=sys.stderr, flush=True)
        signal.raise_signal(signal.Signals[sys.argv[1]])
    commit(producer, positions, *args, **kwargs)


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: armed.append(True))
    InternalProducer.commit_transaction = strike_then_commit
    sys.exit(main(sys.argv[2:]))
