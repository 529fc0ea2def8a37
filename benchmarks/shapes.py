"""Streams of many shapes through every interface, beside a peer that is used in the same way.

python -m benchmarks.shapes [--only python files kafka frozen] [--seconds S]
"""

import csv
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from river.datasets import synth

from benchmarks import harness
from benchmarks.harness import Data, hoeffding, noisy, print_table
from benchmarks.kafka import LIBRARIES, our_rate, plain_rate
from streamtree import ITIClassifier
from streamtree.loop.job import run_job
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step
from tests.kafka.broker import shared_broker


def shaped_streams(count=100_000):
    generator, plain = np.random.default_rng(1), noisy(count)
    values = plain.X.to_numpy()
    yield "10 numbers", plain
    yield "500 numbers", noisy(count // 10, features=500)
    gaps = noisy(count // 10, features=500)
    sparse = np.where(generator.random(gaps.X.shape) < 0.02, gaps.X.to_numpy(), np.nan)
    sparse[:, :4] = gaps.X.to_numpy()[:, :4]
    yield "500 numbers, 98% missing", Data("", pl.DataFrame(sparse).fill_nan(None), gaps.y)
    present = generator.random((count // 10, 2000)) < 1 / np.arange(3, 2003)
    moods = present @ generator.normal(size=2000)
    words = pl.DataFrame(np.where(present, 1.0, np.nan)).fill_nan(None)
    yield "2,000 words", Data("", words, pl.Series(moods > np.median(moods)))
    ids = pl.Series(generator.permutation(count)).cast(pl.String)
    yield "a unique id", Data("", plain.X.with_columns(user=ids), plain.y)
    cells = (values[:, 0] * 10).astype(int) * 10 + (values[:, 1] * 10).astype(int)
    yield "100 classes", Data("", plain.X, pl.Series(cells))
    shops = generator.zipf(1.2, count) % 10_000
    X = plain.X.with_columns(shop=pl.Series(shops).cast(pl.String))
    yield "10,000 categories", Data("", X, plain.y ^ pl.Series(shops % 7 == 0))
    rare = (values[:, 0] > 0.95) & (values[:, 1] < 0.04)
    yield "one class in 500", Data("", plain.X, pl.Series(rare))
    order = np.argsort(values[:, 0])
    yield "sorted by a feature", Data("", plain.X[order], plain.y[order])
    tilt = np.linspace(0, 1, count)
    yield (
        "drifting",
        Data("", plain.X, pl.Series(tilt * values[:, 0] + (1 - tilt) * values[:, 1] > 0.5)),
    )
    for stream in (synth.Waveform(seed=1), synth.LED(1, 0.1, True), synth.RandomTree(1, 1)):
        yield f"river's {type(stream).__name__}", Data.of_records("", stream.take(count // 2))


def beside(ours, theirs):
    return f"{harness.cell(ours)} / {harness.cell(theirs)}"


def table(header, cells):
    print_table(["stream", *header], ([name, *cells(data)] for name, data in shaped_streams()))


def messages(data):
    """One JSON object a record, with missing values left out."""
    return [json.dumps({**x, "label": y}).encode() for x, y in data.records]


def python(arguments):
    def cells(data):
        ours = harness.one_by_one(ITIClassifier(), data)
        theirs = harness.one_by_one(hoeffding(data.nominal), data, arguments.seconds)
        yield beside(ours.microseconds, theirs.microseconds)
        peer = harness.in_rivers_loop(hoeffding(data.nominal), data, arguments.seconds)
        yield beside(harness.in_rivers_loop(ITIClassifier(), data), peer)
        yield harness.as_frame(ITIClassifier(), data)
        yield harness.microseconds(lambda: ITIClassifier().learn_many(data.X, data.y), len(data.y))
        yield beside(ours.accuracy(data, len(theirs.predictions)), theirs.accuracy(data))

    table(["one by one", "river's loop", "frames", "learn_many", "accuracy"], cells)


def write_files(data, folder):
    paths = Path(folder, "records.csv"), Path(folder, "records.jsonl")
    data.X.with_columns(label=data.y).write_csv(paths[0])
    paths[1].write_bytes(b"\n".join(messages(data)) + b"\n")
    return paths


def our_replay(path, data):
    output = str(path.with_name("predictions.jsonl"))
    settings = Settings(
        source=(str(path),),
        target="label",
        nominal=tuple(data.nominal),
        predictions=output,
        overwrite=True,
    )

    def replay():
        assert run_job(settings, Step.from_settings(settings))["learned"] == len(data.y)

    return harness.microseconds(replay, len(data.y), time.perf_counter)


def plain_replay(path, data, seconds):
    model, texts = hoeffding(data.nominal), {"label", *data.nominal}

    def typed(row):
        return {name: cell if name in texts else float(cell) for name, cell in row.items() if cell}

    def replay(chunk):
        for x in chunk:
            y = x.pop("label")
            output.write(harness.plain_step(model, x, y) + b"\n")

    with path.open() as file, path.with_name("plain.jsonl").open("wb") as output:
        rows = map(typed, csv.DictReader(file)) if path.suffix == ".csv" else map(json.loads, file)
        return harness.timed_chunks(replay, rows, seconds, time.perf_counter)


def files(arguments):
    def cells(data):
        with tempfile.TemporaryDirectory() as folder:
            for path in write_files(data, folder):
                yield beside(our_replay(path, data), plain_replay(path, data, arguments.seconds))

    table(["CSV", "JSON Lines"], cells)


def kafka(arguments):
    broker = shared_broker()

    def topic(values):
        name = broker.topic()
        broker.send(name, values, **{"queue.buffering.max.messages": 0})
        return name

    def cells(data):
        values = messages(data)
        # The peer gets the records that it can learn in the time allowed.
        done = len(harness.one_by_one(hoeffding(data.nominal), data, arguments.seconds).predictions)
        whole, start = topic(values), topic(values[:done])
        for library in LIBRARIES:
            theirs = plain_rate(library, broker, start, done, data.nominal)
            yield beside(1e6 / our_rate(library, broker, whole, id=None), 1e6 / theirs)

    for library in LIBRARIES:
        our_rate(library, broker, topic(messages(noisy(20_000))), id=None)  # warms the broker
    table(LIBRARIES, cells)


def frozen(arguments):
    def singly(model, data):
        def predict(chunk):
            for x, _ in chunk:
                model.predict_proba_one(x)

        return harness.timed_chunks(predict, data.records, arguments.seconds)

    def cells(data):
        model, peer = ITIClassifier(), hoeffding(data.nominal)
        model.learn_many(data.X, data.y)
        snapshot = model.snapshot()
        snapshot.predict_proba_many(data.X[:1])  # loads its nodes
        harness.one_by_one(peer, data, arguments.seconds)
        yield beside(singly(snapshot, data), singly(peer, data))

    table(["frozen, one by one"], cells)


if __name__ == "__main__":
    harness.as_frame(ITIClassifier(), noisy(100))  # loads the engine
    parts = {part.__name__: part for part in (python, files, kafka, frozen)}
    harness.run_parts(__doc__, parts, needs_data=False)
