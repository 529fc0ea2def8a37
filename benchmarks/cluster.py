"""`streamtree cluster`, beside a Quix application that keeps river's Hoeffding tree in a dict.

    python -m benchmarks.cluster [--records N] [--held N] [--keys N] [--quick]

Starts its own broker, as the tests do, and reads /proc, so it runs on Linux. A worker's CPU time
covers all its threads, from after a warm-up to the commit of the last record.
"""

import argparse
import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.kafka import messages
from tests.kafka.broker import shared_broker, wait_until

PARTITIONS = 4
RECORDS_PER_SMALL_KEY = 20
HOUR = 3_600
LABEL_DELAY = 5_000  # records

# Exactly-once like ours, but it keeps no state: a dead worker's models are gone.
PEER = """
import collections, sys, tempfile
from quixstreams import Application
from river.tree import HoeffdingTreeClassifier

servers, name, source, output = sys.argv[1:]
app = Application(servers, consumer_group=name, processing_guarantee="exactly-once", loglevel=None,
                  auto_offset_reset="earliest", commit_interval=0.5,
                  state_dir=tempfile.gettempdir())
models = collections.defaultdict(lambda: HoeffdingTreeClassifier(nominal_attributes=["region"]))

def step(record, key, timestamp, headers):
    id, label, model = record.pop("id"), record.pop("label"), models[key]
    probabilities = model.predict_proba_one(record)
    model.learn_one(record, label)
    return {"id": id, "probabilities": probabilities, "label": label}

app.dataframe(app.topic(source)).apply(step, metadata=True).to_topic(app.topic(output))
app.run()
"""


class Job:
    def __init__(self, broker, partitions=PARTITIONS, late=False):
        self.broker, self.name, self.sent = broker, broker.name("benchmark"), 0
        topics = (broker.topic(stem, partitions) for stem in ("in", "labels", "out"))
        self.source, self.labels, self.output = topics
        self.late = late
        self.running = []
        self.started = int(time.time() - HOUR) * 1_000  # a record for each millisecond since

    def worker(self, *flags):
        address = self.broker.address
        return [
            *("-m", "streamtree", "cluster", address(self.source), "--name", self.name),
            *("--target", "label", "--id", "id", "--predictions", address(self.output), *flags),
            *(("--labels", address(self.labels)) if self.late else ()),
        ]

    def peer(self):
        return ["-c", PEER, self.broker.servers, self.name, self.source, self.output]

    @contextlib.contextmanager
    def run(self, words, count=1):
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        quiet = {"stdout": log, "stderr": log}
        self.running = [subprocess.Popen([sys.executable, *words], **quiet) for _ in range(count)]
        try:
            yield
        finally:
            for process in self.running:
                process.terminate()
            for process in self.running:
                process.wait()
            with log:
                if any(process.returncode for process in self.running):
                    log.seek(0)
                    sys.stderr.write(log.read())

    def await_members(self):
        def all_have_partitions():
            group = self.broker.admin.describe_consumer_groups([self.name])[self.name]
            members = [] if group.exception() else group.result().members
            return sum(bool(m.assignment.topic_partitions) for m in members) == len(self.running)

        wait_until(all_have_partitions, "the workers to join")

    def send(self, values, keys):
        """Deal the records out over so many keys, and the keys over the partitions."""
        producer, partitions = self.broker.producer(), len(self.broker.partitions(self.source))
        for number, value in enumerate(values):
            key = number % keys
            send = functools.partial(producer.produce, key=b"tenant-%d" % key)
            stamp = self.started + self.sent + number
            if self.late:
                record = json.loads(value) | {"id": self.sent + number}
                label = json.dumps({"id": record["id"], "label": record.pop("label")})
                send(self.labels, label, partition=key % partitions, timestamp=stamp + LABEL_DELAY)
                value = json.dumps(record)
            send(self.source, value, partition=key % partitions, timestamp=stamp)
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()
        self.sent += len(values)

    def await_commits(self):
        def done():
            assert all(process.poll() is None for process in self.running), "a worker has failed"
            topics = (self.source, self.labels) if self.late else (self.source,)
            counts = (sum(self.broker.committed(self.name, topic).values()) for topic in topics)
            return min(counts) >= self.sent

        wait_until(done, "the last commit", HOUR)

    def cpu_seconds(self):
        stats = (Path(f"/proc/{each.pid}/stat").read_text() for each in self.running)
        ticks = (int(n) for stat in stats for n in stat.rpartition(")")[2].split()[11:13])
        return sum(ticks) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self):
        status = Path(f"/proc/{self.running[0].pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def rates(job, words, workers, keys, values):
    """Return records per CPU second, and per second, once the models are made."""
    with job.run(words, workers):
        job.await_members()
        job.send(values[: max(2 * keys, 1_000)], keys)
        job.await_commits()
        cpu, start = job.cpu_seconds(), time.monotonic()
        job.send(values, keys)
        job.await_commits()
        return len(values) / (job.cpu_seconds() - cpu), len(values) / (time.monotonic() - start)


def takeover_seconds(broker, held):
    """Time a new worker with an empty disk, from its start to its first committed prediction."""
    job, values = Job(broker, partitions=1), list(messages(held + 1))
    with job.run(job.worker()):
        job.send(values[:-1], keys=1)
        job.await_commits()
    job.send(values[-1:], keys=1)
    start = time.monotonic()
    with job.run(job.worker()):
        job.await_commits()
        return time.monotonic() - start


def peak_mib(broker, keys):
    job = Job(broker)
    job.send(list(messages(keys * RECORDS_PER_SMALL_KEY)), keys)
    with job.run(job.worker()):
        job.await_commits()
        return job.peak_mib()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=400_000, help="for each rate")
    parser.add_argument("--held", type=int, default=1_000_000, help="in the partition taken over")
    parser.add_argument("--keys", type=int, default=10_000, help="in the cases of many keys")
    parser.add_argument("--quick", action="store_true", help="only many keys against few")
    arguments = parser.parse_args()
    broker, values = shared_broker(), list(messages(arguments.records))

    print("| learner | labels | keys | workers | records per CPU second | records/s |")
    print("|---|---|--:|--:|--:|--:|")
    ours, few, many = "streamtree cluster", PARTITIONS, arguments.keys
    cases = [(ours, late, keys, 1) for late in (False, True) for keys in (few, many)]
    if not arguments.quick:
        cases += [(ours, False, few, 2), (ours, False, 100, 1)]
        cases += [("Quix with river's tree, no recovery", False, few, 1)]
    for name, late, keys, workers in cases:
        job = Job(broker, late=late)
        words = job.worker() if name == ours else job.peer()
        per_cpu, per_second = rates(job, words, workers, keys, values)
        case = f"{name} | {'late' if late else 'in the record'} | {keys:,} | {workers}"
        print(f"| {case} | {per_cpu:,.0f} | {per_second:,.0f} |", flush=True)
    if arguments.quick:
        return

    print("\n| measure | result |\n|---|--:|")
    for held in (1, arguments.held):
        seconds = takeover_seconds(broker, held)
        print(f"| start and take over a partition; records held: {held:,} | {seconds:.1f} s |")
    keys = f"{arguments.keys:,} keys of {RECORDS_PER_SMALL_KEY} records"
    print(f"| a worker's peak memory with {keys} | {peak_mib(broker, arguments.keys):,.0f} MiB |")


if __name__ == "__main__":
    main()
