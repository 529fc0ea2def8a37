"""One job on the test broker, and the checks that each failure must leave true."""

import json
import subprocess

from streamtree.kafka.snapshots import SnapshotReader
from tests.kafka.broker import wait_until
from tests.loop import support


class Process:
    def __init__(self, words, stem):
        self._out, self._log = stem.with_suffix(".out"), stem.with_suffix(".log")
        with self._out.open("wb") as out, self._log.open("wb") as log:
            self.handle = subprocess.Popen(words, stdout=out, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def await_log(self, text):
        wait_until(lambda: text in self.log or self.handle.poll() is not None, text)
        assert text in self.log

    def wait(self):
        return support.Result(self.handle.wait(120), self._out.read_text(), self.log)

    def stop(self):
        self.handle.terminate()
        return self.wait()


class KafkaJob:
    def __init__(self, broker, library, folder):
        self.broker, self.library, self.folder = broker, library, folder
        self.name = broker.name("job")
        self.input = broker.topic("in", partitions=3)
        self.output = broker.topic("out", partitions=2)
        self.snapshots = broker.name("snapshots")
        self.checkpoint = folder / "checkpoint"
        self.source = broker.address(self.input)
        self.flags = {
            "--target": "label",
            "--id": "id",
            "--name": self.name,
            "--kafka-client": library,
            "--predictions": broker.address(self.output),
            "--snapshots": broker.address(self.snapshots),
            "--checkpoint": self.checkpoint,
        }
        self.records = []
        self._processes = []

    def send(self, records, topic=None, **options):
        values = [json.dumps(record).encode() for record in records]
        self.broker.send(topic or self.input, values, **options)

    def feed(self, count, **options):
        records = support.stream(count, seed=len(self.records), start=len(self.records))
        self.send(records, **options)
        self.records += records

    def arguments(self, *more):
        flags = [word for flag in self.flags.items() if flag[1] is not None for word in flag]
        return [self.source, *flags, *more]

    def run(self, *more):
        """Run to the topic's end, in this process."""
        return support.run(*self.arguments("--until-end", *more))

    def run_with_fault(self, *fault, more=()):
        return support.run_process(*self.arguments("--until-end", *more), fault=fault)

    def start(self, *more, fault=None):
        words = support.command_line(*self.arguments(*more), fault=fault)
        self._processes.append(Process(words, self.folder / f"process-{len(self._processes)}"))
        return self._processes[-1]

    def kill_all(self):
        for process in self._processes:
            process.handle.kill()
            process.handle.wait()

    def predictions(self):
        return [json.loads(message.value()) for message in self.broker.read(self.output)]

    def await_predictions(self, count=None):
        count = len(self.records) if count is None else count
        wait_until(lambda: len(self.broker.read(self.output)) >= count, f"{count} predictions")

    def snapshot(self):
        reader = SnapshotReader(self.broker.address(self.snapshots), library=self.library)
        try:
            return json.loads(wait_until(reader.poll, "a snapshot"))
        finally:
            reader.close()

    def check(self, result, predictions=None):
        """Each id was predicted once and learned once, in the order that was published."""
        assert result.summary["learned"] == len(self.records)
        # A commit returns just before its markers let readers see the messages.
        if predictions is None:
            self.await_predictions()
        read = result.summary["records"]
        wait_until(lambda: self.snapshot()["run"]["records"] == read, "the last snapshot")
        support.check_against_oracle(
            predictions or self.predictions(), self.records, self.snapshot()
        )
