"""Keyed streams, a worker's models over a store in memory, and the oracle."""

import json
import random
from collections import defaultdict

import streamtree
from streamtree.cluster.models import Models
from streamtree.loop.settings import Settings
from tests.loop import support


def keyed_stream(count, keys, seed=0, start=0):
    """Return pairs of key and record. Half the keys follow the opposite rule."""
    rng = random.Random(seed)
    pairs = []
    for record in support.stream(count, seed, start):
        number = rng.randrange(len(keys))
        if number % 2:
            record["label"] = {"yes": "no", "no": "yes"}.get(record["label"], "rare")
        pairs.append((keys[number], record))
    return pairs


def check_against_oracle(predictions, pairs, **parameters):
    """Each id was predicted once, as by one model that was fed its key's records in order."""
    assert sorted(line["id"] for line in predictions) == sorted(r["id"] for _, r in pairs)
    lines = {line["id"]: line for line in predictions}
    models = defaultdict(lambda: streamtree.ITIClassifier(**parameters))
    counts = defaultdict(int)
    for key, record in pairs:
        model, line, features = models[key], lines[record["id"]], support.features(record)
        counts[key] += 1
        assert line["record"] == counts[key]
        assert line["probabilities"] == model.predict_proba_one(features)
        assert line["prediction"] == model.predict_one(features)
        model.learn_one(features, record["label"])
    return models


class Store(dict):
    written = 0

    def get_bytes(self, key, prefix):
        return self.get((prefix, key))

    def set_bytes(self, key, value, prefix):
        assert type(value) is bytes
        self[prefix, key] = value
        self.written += len(value)

    def delete(self, key, prefix):
        del self[prefix, key]

    @property
    def size(self):
        return sum(map(len, self.values()))


class Bench:
    """One partition, without Kafka."""

    def __init__(self, entry_bytes=2**19, **settings):
        defaults = {"target": "label", "id": "id", "predictions": "kafka://broker/out"}
        self.settings = Settings(source=("kafka://broker/in",), **defaults | settings)
        self.store, self.entry_bytes = Store(), entry_bytes
        self.predictions, self.rejects, self.offset = [], [], 0
        self.restart()

    def restart(self):
        topics = {"records": "in", "labels": "labels"}
        self.models = Models(self.settings, topics, lambda _: self.store, self.entry_bytes)

    def feed(self, pairs, side="records"):
        self.feed_events((side, key, record, 0) for key, record in pairs)

    def feed_events(self, events):
        """Each is a side, a key, a record and its timestamp."""
        inbox = defaultdict(list)
        for side, key, record, time in events:
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            inbox[0, key].append((side, (0, self.offset, key, value, time, None, None)))
            self.offset += 1
        output = self.models.process(inbox)
        self.predictions += map(json.loads, output.predictions.text)
        self.rejects += map(json.loads, output.rejects.text)
        self.models.evict()

    def feed_in_batches(self, pairs, sizes, seed=0, restarts=0.0):
        rng, done = random.Random(seed), 0
        while done < len(pairs):
            size = rng.choice(sizes)
            self.feed(pairs[done : done + size])
            done += size
            if rng.random() < restarts:
                self.restart()
