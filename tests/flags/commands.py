"""Run any command on the same small input, so that one test of a flag serves all that take it."""

import json
import sys
from pathlib import Path

from streamtree.kafka.snapshots import SnapshotReader
from tests.kafka.broker import wait_until
from tests.kafka.jobs import Process
from tests.loop import support

RECORDS = [
    record | {"label": "yes" if (record["x"] > 0.5) ^ (number % 9 == 0) else "no"}
    for number, record in enumerate(support.stream(120))
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def without_ids(records):
    return [{name: value for name, value in row.items() if name != "id"} for row in records]


class Command:
    """Its input and outputs are files, until `use_kafka`. Each `go` is a new job."""

    def __init__(self, name, request):
        self.name, self.passed = name, set()
        self.broker = self.snapshot_path = None
        self._request, self._jobs, self._processes = request, 0, []
        if name == "cluster":
            self.use_kafka()

    def use_kafka(self):
        self.broker = self._request.getfixturevalue("broker")

    def place(self, stem, content=None):
        """Return a new file's path or a new topic's address, which holds the lines of `content`."""
        if self.broker:
            place = self.broker.address(self.broker.topic(stem))
        else:
            self._jobs += 1
            place = f"{stem}-{self._jobs}"
        if content is not None:
            self.append(place, content)
        return place

    def append(self, place, content):
        content = content if isinstance(content, bytes) else lines(content)
        if place.startswith("kafka://"):
            messages = content.splitlines()
            self.broker.send(topic_of(place), messages, [b"key"] * len(messages))
        else:
            with open(place, "ab") as file:
                file.write(content)

    def read(self, place, count=1):
        if not place.startswith("kafka://"):
            return support.read_jsonl(place)
        wait_until(lambda: len(self.broker.read(topic_of(place))) >= count, f"{count} messages")
        return [json.loads(message.value()) for message in self.broker.read(topic_of(place))]

    def teach(self, records=RECORDS, *flags):
        """Make the snapshot that the commands which learn nothing start from."""
        self._jobs += 1
        self.snapshot_path = f"taught-{self._jobs}"
        source = support.write_jsonl(f"{self.snapshot_path}.jsonl", without_ids(records))
        taught = support.run(source, "--target", "label", "--snapshots", self.snapshot_path, *flags)
        assert taught.status == 0, taught.log
        return self.snapshot_path

    def words(self, content, *flags):
        """Return a new job's command line. `content` is records, bytes or a place."""
        self.source = content if isinstance(content, str) else self.place("in", content)
        words = [self.source, "--json"]
        if self.name == "predict":
            words.insert(0, self.snapshot_path or self.teach())
        else:
            words += ["--target", "label"]
        if self.name == "compare":
            words += ["--against", "id5r"]
        else:
            self.output = self.place("out")
            words += ["--predictions", self.output]
        return [*words, *flags]

    def go(self, content=RECORDS, *flags):
        ending = ["--until-end"] if self.broker and self.name != "compare" else []
        self._last = self.words(content, *ending, *flags)
        return self.again()

    def again(self, *flags):
        return self.exactly(*self._last, *flags)

    def exactly(self, *words):
        self.passed.update(map(str, words))
        return support.command(self.name, *words)

    def start(self, *words):
        self.passed.update(map(str, words))
        line = [sys.executable, "-m", "streamtree", self.name, *map(str, words)]
        self._processes.append(Process(line, Path(f"process-{len(self._processes)}")))
        return self._processes[-1]

    def scores(self, content=RECORDS, *flags):
        """Return the main model's figures, or None if the command fails."""
        result = self.go(content, *flags)
        if result.status:
            return None
        summary = result.summary
        figures = summary["models"][0] if self.name == "compare" else summary
        return {name: figures.get(name) for name in ("accuracy", "log_loss", "recall", "mae")}

    def predictions(self, content=RECORDS, *flags):
        return self.read(self.output_of(content, *flags), self.summary["predicted"])

    def output_of(self, content, *flags):
        self.summary = self.go(content, *flags).summary
        return self.output

    def newest_snapshot(self, place):
        if not place.startswith("kafka://"):
            return json.loads(max(Path(place).glob("snapshot-*.json")).read_bytes())
        reader = SnapshotReader(place)
        try:
            return json.loads(wait_until(reader.poll, "a snapshot"))
        finally:
            reader.close()

    def undone(self, switch, opposite=None):
        """Return flags that turn a switch on in a file, and off again on the command line."""
        Path("switch.toml").write_text(f"{switch[2:]} = true")
        return "--config", "switch.toml", opposite or f"--no-{switch[2:]}"

    def close(self):
        for process in self._processes:
            process.handle.kill()
            process.handle.wait()


def topic_of(address):
    return address.rpartition("/")[2]
