"""Streams, ways to run the command line, and the oracle: a model fed one record at a time."""

import contextlib
import csv
import io
import json
import random
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

import pytest

import streamtree
from streamtree.cli.main import main

ROOT = Path(__file__).parents[2]
FEATURES = ("x", "y", "colour")

# The loop's numbered steps, as faults.py names places. Step 4 is Kafka's.
FILE_STEPS = [
    ("before", "streamtree.loop.state:State.learn"),
    ("after", "streamtree.loop.state:State.learn"),
    ("after", "streamtree.loop.outputs:Outputs.write"),
    ("after", "streamtree.loop.outputs:Outputs.progress"),
    ("after", "streamtree.loop.step:Step.write"),
    ("after", "streamtree.loop.checkpoints:Checkpoints.save"),
]


def stream(count, seed=0, start=0):
    """Noisy records, so that the model depends on their order. One class comes late."""
    rng = random.Random(seed)
    records = []
    for number in range(start, start + count):
        x, y, colour = round(rng.random(), 3), round(rng.random(), 3), rng.choice("rgb")
        label = "yes" if (x > 0.5) ^ (colour == "r") ^ (rng.random() < 0.15) else "no"
        label = "rare" if number > 150 and y > 0.9 else label
        records.append({"id": f"r{number}", "x": x, "y": y, "colour": colour, "label": label})
    return records


def features(record):
    return {name: record[name] for name in FEATURES if name in record}


def unlabelled(record):
    return {name: value for name, value in record.items() if name != "label"}


def label_of(record):
    return {"id": record["id"], "label": record["label"]}


def write_jsonl(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_csv(path, records):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def tree_of(document):
    return document["classes"], document["nodes"]


def check_against_oracle(predictions, records, snapshot=None):
    """Every record was predicted once, just as a model fed them in the published order would."""
    assert sorted(line["id"] for line in predictions) == sorted(record["id"] for record in records)
    assert len({line["record"] for line in predictions}) == len(predictions)
    by_id, model = {record["id"]: record for record in records}, streamtree.ITIClassifier()
    for line in sorted(predictions, key=lambda line: line["record"]):
        record = by_id[line["id"]]
        assert line["probabilities"] == pytest.approx(model.predict_proba_one(features(record)))
        assert line["prediction"] == model.predict_one(features(record))
        model.learn_one(features(record), record["label"])
    if snapshot is not None:
        assert tree_of(snapshot) == tree_of(model.snapshot().to_dict())


class Result(NamedTuple):
    status: int
    out: str
    log: str

    @property
    def summary(self):
        assert self.status == 0, self.log
        return json.loads(self.out.splitlines()[-1])


def command(*arguments):
    """Run the command line in this process."""
    out, log = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(log):
        status = main(list(map(str, arguments)))
    return Result(status, out.buffer.getvalue().decode(), log.getvalue())


def run(*arguments):
    return command("run", *arguments, "--json")


def command_line(*arguments, fault=None):
    """Return the words that run `streamtree run` as a process, with a fault for faults.py."""
    entry = [str(ROOT / "tests/loop/faults.py"), *fault] if fault else ["-m", "streamtree"]
    return [sys.executable, *map(str, (*entry, "run", *arguments, "--json"))]


def run_process(*arguments, fault=None, **options):
    words = command_line(*arguments, fault=fault)
    done = subprocess.run(words, capture_output=True, text=True, timeout=240, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def tree_after(records):
    model = streamtree.ITIClassifier()
    for record in records:
        model.learn_one(features(record), record["label"])
    return tree_of(model.snapshot().to_dict())


def ask(port, path):
    """Return the status from a job's metrics port, and the page or the reason."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.loads(error.read())["error"]
    except OSError:
        return None, ""
