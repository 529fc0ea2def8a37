"""Workers of one job on the test broker, and a steady load for them."""

import json
import re
import sys
import threading

from tests.cluster.support import keyed_stream
from tests.kafka.broker import wait_until
from tests.kafka.jobs import Process
from tests.loop import support

KEYS = [b"tenant-%d" % number for number in range(24)]
# The shortest session that a broker allows. A dead worker's transaction outlasts it, so that its
# successor meets that transaction still open.
QUICK = ["--kafka", "session.timeout.ms=6000", "--kafka", "transaction.timeout.ms=12000"]


class Cluster:
    def __init__(self, broker, folder):
        self.broker, self.folder = broker, folder
        self.name = broker.name("job")
        self.input = broker.topic("in", partitions=4)
        self.output = broker.topic("out", partitions=2)
        self.snapshots = broker.name("snapshots")
        self.changelog = f"changelog__{self.name}--{self.input}--models"
        self.pairs, self.workers = [], []
        self._loading, self._load = threading.Event(), None

    def arguments(self, *more):
        address = self.broker.address
        return [
            *("cluster", address(self.input), "--target", "label", "--id", "id", "--json"),
            *("--name", self.name, "--predictions", address(self.output)),
            *("--snapshots", address(self.snapshots), *QUICK, *map(str, more)),
        ]

    def run(self, *more):
        """Run one worker to the topic's end, in this process."""
        return support.command(*self.arguments("--until-end", *more))

    def start(self, *more, fault=None):
        stem = self.folder / f"worker-{len(self.workers)}"
        entry = ["-m", "tests.cluster.faults", fault] if fault else ["-m", "streamtree"]
        worker = Process(
            [sys.executable, *entry, *self.arguments("--checkpoint", stem, *more)], stem
        )
        worker.state = stem
        self.workers.append(worker)
        return worker

    def launch(self, *arguments):
        """Start any command, which `close` ends."""
        words = [sys.executable, "-m", "streamtree", *map(str, arguments)]
        self.workers.append(Process(words, self.folder / "launched"))

    def send(self, pairs, topic=None, **options):
        values = [json.dumps(record).encode() for _, record in pairs]
        self.broker.send(topic or self.input, values, [key for key, _ in pairs], **options)

    def feed(self, count, keys=KEYS):
        pairs = keyed_stream(count, keys, seed=len(self.pairs), start=len(self.pairs))
        self.send(pairs)
        self.pairs += pairs

    def start_load(self):
        def load():
            while not self._loading.wait(0.1):
                self.feed(150)

        self._load = threading.Thread(target=load)
        self._load.start()

    def stop_load(self):
        self._loading.set()
        if self._load:
            self._load.join()

    def await_progress(self):
        """Wait until more records are committed than have been sent so far."""
        sent = len(self.pairs) + 1

        def passed():
            return sum(self.broker.committed(self.name, self.input).values()) >= sent

        self._wait(passed, "the workers to catch up")

    def await_shares(self, *workers):
        """Wait until exactly these workers share the four partitions."""

        def shared():
            shares = [re.findall(r"has the partitions (\[.*\])", each.log) for each in workers]
            last = [json.loads(share[-1]) if share else [] for share in shares]
            return all(last) and sorted(sum(last, [])) == [0, 1, 2, 3]  # noqa: RUF017

        self._wait(shared, "the partitions to be shared out")

    def _wait(self, condition, what):
        try:
            wait_until(condition, what, 90)
        except AssertionError:
            print(*(worker.log for worker in self.workers), sep="\n----\n")
            raise

    def read(self, topic, count):
        """A commit returns just before readers can see its messages, so this waits for `count`."""
        found = []

        def arrived():
            found[:] = self.broker.read(topic)
            return len(found) >= count

        self._wait(arrived, f"{count} messages")
        return [json.loads(message.value()) for message in found]

    def predictions(self, count=None):
        return self.read(self.output, len(self.pairs) if count is None else count)

    def close(self):
        self.stop_load()
        for worker in self.workers:
            worker.handle.kill()
            worker.handle.wait()
